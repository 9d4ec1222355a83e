"""Mix the ordinary model with the trusted one."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from stablelearn._balancing import quick_weights
from stablelearn._core.arrays import effective_size
from stablelearn._core.blocks import Block, Rows
from stablelearn._hedge.trust import SUSPECT, looseness, shake, suspicion
from stablelearn._learners.folds import held_rows, make_folds
from stablelearn._learners.importance import MAX_COLUMNS, sway
from stablelearn._roles.environments import independence_weights
from stablelearn._roles.findings import Findings
from stablelearn._tables.schema import Schema

# A share s costs about s**2 times the price in Brier score. Taking s**4 = PRICE_SCALE / price lets that cost
# grow only with the root of a high price. MAX_LEAN keeps it near 0.01 at the usual price of 0.04.
PRICE_SCALE, MAX_LEAN = 0.005, 0.48
# The chi-square at which a tie between two predictors is plain to see.
TELLING_POWER = 25


@dataclass(frozen=True)
class ClassShares:
    """The model that is left when no column is trusted."""

    shares: np.ndarray

    def probabilities(self, encoded: Any) -> np.ndarray:
        return np.tile(self.shares, (encoded.shape[0], 1))


@dataclass(frozen=True)
class Hedge:
    """Two learners, and the trusted one's share at the default robustness, `lean`.

    `trusted` is None when every column is. `loose` holds, for each input column, the share of rows in which
    it was cut loose while the trusted learner was fitted; 1 means that it was dropped. `sway` has a row for
    each learner: how far shuffling each column moves its predictions.
    """

    ordinary: Any
    trusted: Any
    loose: np.ndarray
    class_shares: np.ndarray
    lean: float
    sway: np.ndarray

    def share(self, robustness: float) -> float:
        """The trusted learner's share: 0, `lean` and 1 at a robustness of 0, one half and 1."""
        towards = self.lean * robustness
        return towards / (towards + (1 - self.lean) * (1 - robustness))

    def probabilities(self, encoded: Any, share: float) -> np.ndarray:
        if self.trusted is None or share == 0:
            return self.ordinary.probabilities(encoded)
        trusted = self.trusted.probabilities(encoded)
        if share == 1:
            return trusted
        return mix(self.ordinary.probabilities(encoded), trusted, self.class_shares, share)


def mix(ordinary: np.ndarray, trusted: np.ndarray, class_shares: np.ndarray, share: float) -> np.ndarray:
    """The Bayes prediction if the suspect columns were cut loose with prior probability `share`.

    A row whose suspects contradict its causes is likelier to be such a row. If suspects and causes are
    independent given the label, that likelihood ratio follows from the two predictions alone.
    """
    odds = share * ((ordinary + 1e-6) / (trusted + 1e-6)) @ class_shares
    return ordinary + (odds / (odds + 1 - share))[:, None] * (trusted - ordinary)


def fit_hedge(
    fit: Callable[..., tuple[Any, np.ndarray]],
    sample: Block,
    schema: Schema,
    found: Findings,
    unstable: np.ndarray,
    environment: np.ndarray | None,
    seed: int,
) -> Hedge:
    """Fit both learners with `fit(sample, n_levels, columns, folds, seed)`, and choose the lean."""
    rng = np.random.default_rng(seed)
    folds = make_folds(sample.y, rng)
    class_shares = np.bincount(sample.y, sample.weight) / sample.weight.sum()
    ordinary, on_all = fit(sample, schema.n_levels, np.flatnonzero(schema.used), folds, seed)
    loose = np.zeros(len(schema.used))
    loose[found.columns] = looseness(found)
    loose[unstable] = 1
    # In order of relevance, so that nothing depends on the table's order.
    order = np.argsort(-found.relevance, kind="stable")
    ranked = found.columns[order]
    swaying = ranked[:MAX_COLUMNS]
    sway_of_all = sway(ordinary.probabilities, sample.X, swaying)
    if not (loose.any() or found.tilted):
        return Hedge(ordinary, None, loose, class_shares, 0.5, np.array([sway_of_all] * 2))

    partly = ranked[(loose[ranked] > 0) & (loose[ranked] < 1)]
    weight = sample.weight
    if environment is not None and found.vanishes.any():
        weight = weight * independence_weights(sample, environment)
    if found.tilted:
        weight = _balanced(
            sample._replace(weight=weight), schema, ranked[found.linked[order]], len(class_shares)
        )
    kept = np.flatnonzero(schema.used & (loose < 1))
    if kept.size:
        shaken = Block(shake(sample.X, partly, loose[partly], rng), sample.y, weight)
        trusted, on_trusted = fit(shaken, schema.n_levels, kept, folds, seed)
    else:
        trusted = ClassShares(class_shares)
        on_trusted = trusted.probabilities(on_all)

    at = held_rows(folds)[: min(len(on_all), len(on_trusted))]
    on_all, on_trusted = on_all[: len(at)], on_trusted[: len(at)]
    price = np.average(((on_all - on_trusted) ** 2).sum(axis=1) / 2, weights=sample.weight[at])
    lean = (
        min((PRICE_SCALE / (price + 1e-12)) ** 0.25, MAX_LEAN) * _sureness(found, loose[found.columns]) ** 0.5
    )
    if environment is not None:
        held = Block(None, sample.y[at], weight[at])
        seen = _best_in_worst_environment(on_all, on_trusted, class_shares, held, environment[at])
        # A link that the known environments can undo, a new one can reverse.
        odds = seen / (1 - seen) * (3 if found.vanishes.any() else 1)
        lean = max(lean, odds / (1 + odds))
    sways = np.array([sway_of_all, sway(trusted.probabilities, sample.X, swaying[loose[swaying] < 1])])
    return Hedge(ordinary, trusted, loose, class_shares, float(lean), sways)


def _balanced(sample: Block, schema: Schema, columns: np.ndarray, n_classes: int) -> np.ndarray:
    """CRLR's weights on some columns. They undo selection on the features, unless they keep too few rows."""
    rows = Rows(sample._replace(X=sample.X[:, columns]))
    weight = quick_weights(rows, schema.n_levels[columns], n_classes) + 0.01 * sample.weight
    return weight if effective_size(weight) > 0.25 * effective_size(sample.weight) else sample.weight


def _sureness(found: Findings, loose: np.ndarray) -> float:
    """How sure the suspects are, weighted by their relevance."""
    chance = suspicion(found)
    weight = found.relevance * loose * (chance > SUSPECT)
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
