"""What happened to a new, unlabelled batch, and how to predict despite it.

`explanation` weighs the explanations, each of which has a module: `levels` and `numbers` for recording
faults, `links` for changed links, `selection` for selected rows, and `means` for the population and the
label's rate. `decision` chooses among the last three. `report` puts the result in words, and `adaptation`
acts on it.
"""
