"""Sample weights that make columns independent of each other (Shen et al. 2018)."""

from stablelearn._balancing.report import Balance
from stablelearn._balancing.weights import balancing_weights

__all__ = ["Balance", "balancing_weights"]
