"""What an audit found, as data. `Audit` documents each member, and adds the ways to show them."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from stablelearn._balancing.report import Balance
from stablelearn._core.types import Estimator
from stablelearn._tables.target import Classes

QUANTITY_KEY = (
    "The relative squared error is the mean squared error over the label's variance, so 0 is perfect, and "
    "the base rate, which gives every row the mean, scores about 1. AUC says how well the rows above the "
    "mean are ranked over the rest, from 0.5 by chance to 1. Other errors are in standard deviations."
)


@dataclass(frozen=True, repr=False, eq=False)
class AuditTables:
    verdict: str
    recommended: str
    estimator: Estimator
    ordinary: str
    scores: pd.DataFrame
    shifts: pd.DataFrame
    plausibility: pd.Series
    calibration: pd.DataFrame
    environment_scores: pd.DataFrame | None
    environments: pd.DataFrame | None
    fragility: pd.DataFrame
    fragile: list[Hashable]
    roles: pd.DataFrame
    trade_off: pd.DataFrame | None
    bias_curve: pd.DataFrame | None
    bias_column: Hashable | None
    training_rate: float | None
    balance: Balance | None
    weights: np.ndarray | None
    relevance: pd.DataFrame | None
    warnings: list[str]
    target: str | None
    n_fitted: int
    n_scored: int
    score_name: str

    @property
    def has_probabilities(self) -> bool:
        return self.score_name == Classes.score_name
