"""Format 2: every stored part and its fields, in one module for each package that has fitted state."""
