"""Boosted trees: LightGBM grows them, and a kernel of our own applies them to many rows at once."""
