"""The rule that picks a model from the evidence."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from stablelearn._audit.candidates import Candidates, adapts, default_model, is_ordinary, is_unhedged
from stablelearn._audit.evidence import Evidence, worthwhile

# A simulated shift may never come, so it cannot justify the risk of giving up more AUC than this today.
MAX_AUC_PRICE = 0.015
# With fewer independent rows, bootstrap intervals are too narrow to choose among models by.
MIN_GROUPS = 30


def ordinary_model(scores: pd.DataFrame, candidates: Candidates) -> str:
    """The ordinary model that is best today. If there is none, the first model stands in."""
    ordinary = [name for name, estimator in candidates.items() if is_ordinary(estimator)]
    return scores.loc[ordinary or list(candidates)[:1], "unshifted"].idxmin()


@dataclass(frozen=True)
class Choice:
    """Candidates and the evidence on them. `is_expected` says that the shifts were seen, or were named."""

    evidence: Evidence
    candidates: Candidates
    is_expected: bool

    @property
    def scores(self) -> pd.DataFrame:
        return self.evidence.scores

    @property
    def ordinary(self) -> str:
        return ordinary_model(self.scores, self.candidates)

    @property
    def reference(self) -> str:
        """The default model, or else the best ordinary one."""
        return default_model(self.candidates) or self.ordinary

    @property
    def favourite(self) -> str:
        """The advice where the evidence cannot tell the models apart.

        Adapting also meets the shifts that the roles did not foresee, and no simulated shift can show that.
        """
        return next((name for name, model in self.candidates.items() if adapts(model)), self.reference)

    def auc_price(self, model: str) -> float:
        """The most AUC that a model may give up today against the reference, or against its ordinary form."""
        forms = [name for name, estimator in self.candidates.items() if is_unhedged(estimator)]
        return min(self.evidence.most_excess("auc", form, model) for form in [self.reference, *forms])

    def is_too_dear(self, model: str) -> bool:
        return not self.is_expected and self.auc_price(model) > MAX_AUC_PRICE

    def loses_to_base_rate(self, model: str) -> bool:
        return self.scores.loc[model, "worst"] > self.scores.loc[model, "base_rate_at_worst"]

    @cached_property
    def best_today(self) -> str:
        """The ordinary model that is best today, of those that do not give up too much AUC if any."""
        affordable = {name: model for name, model in self.candidates.items() if not self.is_too_dear(name)}
        return ordinary_model(self.scores, affordable or self.candidates)

    def is_eligible(self, model: str) -> bool:
        """A worst case that the base rate beats is no reason to pay anything today."""
        price = self.scores.loc[model, "unshifted"] - self.scores.loc[self.best_today, "unshifted"]
        is_justified = price <= worthwhile(self.scores) / 2 or not self.loses_to_base_rate(model)
        return is_justified and not self.is_too_dear(model)

    def best(self) -> str:
        """The eligible model with the lowest risk, which is the mean of its score today and its regret.

        Regret (Savage 1951) is used, and not the worst score, since a shift that only makes the rows harder
        would be every model's worst, and hide their differences. A model is charged one standard error of its
        difference from the favourite, so that luck seldom moves the advice; and for the trouble, if it is not
        ordinary.
        """
        if self.evidence.n_groups < MIN_GROUPS:
            return self.reference
        eligible = list(filter(self.is_eligible, self.candidates)) or [self.best_today]
        risk = (self.evidence.resampled["unshifted"] + self.evidence.resampled["regret"]) / 2
        excess = risk[eligible].sub(risk[self.favourite], axis=0)
        trouble = worthwhile(self.scores) * np.array([not is_ordinary(self.candidates[n]) for n in eligible])
        return eligible[(excess.mean() + excess.std() + trouble).argmin()]
