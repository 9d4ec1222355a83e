"""What changed between the training rows and a new, unlabelled batch, and how to predict despite it."""
