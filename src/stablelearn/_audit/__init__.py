"""Judge models: the audit, scores on labelled rows, and checks over time.

The package is not called `audit`, which is the function.
"""
