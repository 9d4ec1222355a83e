"""Stress-test models on training data alone. The package is not called `audit`, which is the function."""

from stablelearn.auditing.result import Audit
from stablelearn.auditing.run import audit

__all__ = ["Audit", "audit"]
