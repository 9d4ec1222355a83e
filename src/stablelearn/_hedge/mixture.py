"""Mix the ordinary model with the trusted one."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from stablelearn._balancing import quick_weights
from stablelearn._core.arrays import effective_size
from stablelearn._core.blocks import Block, Rows
from stablelearn._core.types import Matrix
from stablelearn._hedge.trust import SUSPECT, looseness, shake, suspicion
from stablelearn._learners import Fitter, Learner
from stablelearn._learners.constant import BaseRate
from stablelearn._learners.importance import MAX_COLUMNS, permutation_importance
from stablelearn._roles.environments import independence_weights
from stablelearn._roles.findings import Findings
from stablelearn._tables.schema import Schema
from stablelearn._tables.splits import held_rows, make_folds
from stablelearn._tables.target import Target

# A share s costs about s**2 times the price in Brier score. Taking s**4 = PRICE_SCALE / price lets that cost
# grow only with the root of a high price. MAX_WEIGHT keeps it near 0.01 at the usual price of 0.04.
PRICE_SCALE, MAX_WEIGHT = 0.005, 0.48
# The chi-square at which a tie between two predictors is plain to see.
TELLING_POWER = 25


@dataclass(frozen=True)
class Hedge:
    """Two learners, and the trusted one's `mixture_weight` at the default robustness.

    `trusted` is None when every column is. `resampled`, of shape (n_columns,), is the share of rows in which
    each column was drawn from another row while the trusted learner was fitted; 1 means that it was dropped.
    `importances`, of shape (2, n_columns), is each learner's permutation importance.
    """

    ordinary: Learner
    trusted: Learner | None
    resampled: np.ndarray
    base_rate: np.ndarray
    mixture_weight: float
    importances: np.ndarray

    @property
    def is_trusted(self) -> np.ndarray:
        """Whether each column is still read at a robustness of 1."""
        return self.resampled < 1

    def importances_at(self, robustness: float) -> np.ndarray:
        weight = self._weight(robustness)
        return np.array([1 - weight, weight]) @ self.importances

    def predict(self, encoded: Matrix, robustness: float) -> np.ndarray:
        return self.predict_path(encoded, [robustness])[0]

    def predict_path(self, encoded: Matrix, levels: Sequence[float]) -> list[np.ndarray]:
        """The predictions at several levels of robustness. Each learner runs once at most."""
        weights = [self._weight(level) for level in levels]
        if self.trusted is None or max(weights) == 0:
            return [self.ordinary.predict(encoded)] * len(levels)
        trusted = self.trusted.predict(encoded)
        ordinary = trusted if min(weights) == 1 else self.ordinary.predict(encoded)
        return [
            trusted if weight == 1 else mix(ordinary, trusted, self.base_rate, weight) for weight in weights
        ]

    def _weight(self, robustness: float) -> float:
        """The trusted learner's weight: 0, `mixture_weight` and 1 at a robustness of 0, one half and 1."""
        towards = self.mixture_weight * robustness
        return towards / (towards + (1 - self.mixture_weight) * (1 - robustness))


def mix(ordinary: np.ndarray, trusted: np.ndarray, class_shares: np.ndarray, share: float) -> np.ndarray:
    """The Bayes prediction if the suspect columns were cut loose with prior probability `share`.

    A row whose suspects contradict its causes is likelier to be such a row. If suspects and causes are
    independent given the label, that likelihood ratio follows from the two predictions alone.
    """
    odds = share * ((ordinary + 1e-6) / (trusted + 1e-6)) @ class_shares
    return ordinary + (odds / (odds + 1 - share))[:, None] * (trusted - ordinary)


def fit_hedge(
    fit: Fitter,
    sample: Block,
    schema: Schema,
    target: Target,
    found: Findings,
    unstable: np.ndarray,
    environment: np.ndarray | None,
    seed: int,
) -> Hedge:
    """Fit both learners, and choose the mixture weight."""
    rng = np.random.default_rng(seed)
    folds = make_folds(target.strata(sample.y), rng)
    class_shares = target.base_rate(sample.y, sample.weight)
    ordinary, on_all = fit(sample, np.flatnonzero(schema.used), folds)
    resampled = np.zeros(len(schema.used))
    resampled[found.columns] = looseness(found)
    resampled[unstable] = 1
    # In order of relevance, so that nothing depends on the table's order.
    order = np.argsort(-found.relevance, kind="stable")
    ranked = found.columns[order]
    measured = ranked[:MAX_COLUMNS]
    of_ordinary = permutation_importance(ordinary.predict, sample.X, measured)
    if not (resampled.any() or found.tilted):
        return Hedge(ordinary, None, resampled, class_shares, 0.5, np.array([of_ordinary] * 2))

    partly = ranked[(resampled[ranked] > 0) & (resampled[ranked] < 1)]
    weight = sample.weight
    if environment is not None and found.vanishes.any():
        weight = weight * independence_weights(sample, environment)
    if found.tilted:
        weight = _balanced(sample._replace(weight=weight), schema, ranked[found.linked[order]], target)
    kept = np.flatnonzero(schema.used & (resampled < 1))
    if kept.size:
        shaken = Block(shake(sample.X, partly, resampled[partly], rng), sample.y, weight)
        trusted, on_trusted = fit(shaken, kept, folds)
    else:
        trusted = BaseRate(class_shares)
        on_trusted = trusted.predict(on_all)

    at = held_rows(folds)[: min(len(on_all), len(on_trusted))]
    on_all, on_trusted = on_all[: len(at)], on_trusted[: len(at)]
    price = np.average(((on_all - on_trusted) ** 2).sum(axis=1) / 2, weights=sample.weight[at])
    mixture_weight = (
        min((PRICE_SCALE / (price + 1e-12)) ** 0.25, MAX_WEIGHT)
        * _sureness(found, resampled[found.columns]) ** 0.5
    )
    if environment is not None:
        held = Block(None, sample.y[at], weight[at])
        seen = _best_in_worst_environment(on_all, on_trusted, class_shares, held, environment[at])
        # A link that the known environments can undo, a new one can reverse.
        odds = seen / (1 - seen) * (3 if found.vanishes.any() else 1)
        mixture_weight = max(mixture_weight, odds / (1 + odds))
    importances = np.array(
        [of_ordinary, permutation_importance(trusted.predict, sample.X, measured[resampled[measured] < 1])]
    )
    return Hedge(ordinary, trusted, resampled, class_shares, float(mixture_weight), importances)


def _balanced(sample: Block, schema: Schema, columns: np.ndarray, target: Target) -> np.ndarray:
    """CRLR's weights on some columns. They undo selection on the features, unless they keep too few rows."""
    rows = Rows(sample._replace(X=sample.X[:, columns]))
    weight = quick_weights(rows, schema.n_levels[columns], target) + 0.01 * sample.weight
    return weight if effective_size(weight) > 0.25 * effective_size(sample.weight) else sample.weight


def _sureness(found: Findings, resampled: np.ndarray) -> float:
    """How sure the suspects are, weighted by their relevance."""
    chance = suspicion(found)
    weight = found.relevance * resampled * (chance > SUSPECT)
    # Directions show in how the label ties two predictors together. If even the best two are too weak for
    # that to be seen, the chances are only the prior's.
    second, first = np.sort(np.r_[0, found.relevance])[-2:]
    power = min(found.moments.n * first * second / TELLING_POWER, 1) ** 2
    chance = np.maximum(chance * power, found.known_unstable)
    return (chance @ weight + 1e-3) / (weight.sum() + 1e-3)


def _best_in_worst_environment(
    ordinary: np.ndarray, trusted: np.ndarray, class_shares: np.ndarray, held: Block, environment: np.ndarray
) -> float:
    """The share whose Brier score on held-out rows is closest to the best in every environment."""
    truth = np.eye(len(class_shares))[held.y]
    sizes = np.maximum(np.bincount(environment, held.weight), 1e-12)
    shares = np.linspace(0.05, 0.95, 19)
    errors = [((mix(ordinary, trusted, class_shares, share) - truth) ** 2).sum(axis=1) for share in shares]
    scores = np.array([np.bincount(environment, held.weight * error) / sizes for error in errors])
    judged = np.bincount(environment) >= min(30, np.bincount(environment).max())
    # As regret, so that an environment which is merely noisy does not decide.
    return shares[(scores - scores.min(axis=0))[:, judged].max(axis=1).argmin()]
