"""Stress-test models on training data alone. The package is not called `audit`, which is the function."""

from stablelearn._audit.result import Audit
from stablelearn._audit.run import audit

__all__ = ["Audit", "audit"]
