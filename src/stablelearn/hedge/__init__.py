"""The learners behind StableClassifier, and how their predictions are mixed."""
