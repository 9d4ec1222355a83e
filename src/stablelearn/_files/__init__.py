"""Read the user's tables, write predictions, and keep models in files."""
