"""The estimators. Each validates its input, delegates the work and records the result."""
