"""Correct an adapted model by a few new labels.

The margins become `slope * margins + Z @ coef + intercept`. Explanations run from "nothing changed" through
"only the level did" to "every link did". Each is a slope and a Gaussian prior on the rest, and they are
averaged by their evidence, from Laplace's approximation. Few labels therefore move the model only as far as
they can show that it is wrong, and nothing needs cross-validation.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from stablelearn._batches.adaptation import MAX_SENTENCES, Adaptation, adaptation
from stablelearn._batches.correction import Correction, Regressions
from stablelearn._batches.explanation import Explanation
from stablelearn._batches.reference import Reference
from stablelearn._core.losses import Loss
from stablelearn._core.types import Array, Matrix
from stablelearn._roles.scores import Scores
from stablelearn._tables.schema import Schema
from stablelearn._tables.target import Target

# Named limits on time: the labelled rows that are used, and the columns' coefficients that are fitted.
MAX_LABELS, MAX_COEFFICIENTS = 10_000, 200
# The prior probability that the model is still right.
UNCHANGED = 0.5
# How much of the old margin is left, with the prior probability of each share.
SLOPES = {1.25: 0.1, 1.0: 0.4, 0.8: 0.2, 0.6: 0.12, 0.4: 0.08, 0.2: 0.05, 0.0: 0.05}
# The prior deviation that the columns' new effects add to a margin, all together; and that of a new level.
LINK_SIZES, LEVEL_SIZE = (0.0, 0.5, 1.0, 2.0, 4.0), 1.0
# The prior variance of a square's coefficient against a value's: a bend is half the size of a slope.
SQUARES = 0.125
# Labels overrule the unlabelled rows when they are this much likelier without them: 3 to 1, in nats.
OVERRULING = 1.1
MAX_STEPS, TOLERANCE = 30, 0.01


class Update(NamedTuple):
    """A correction, the log probability of the labels, and the probability that they needed none."""

    correction: Correction
    evidence: float
    unchanged: float


@dataclass(frozen=True)
class _Problem:
    """Labels `y`, their `margins` of shape (n_outputs, n_rows), and `features` that start with a constant."""

    loss: Loss
    margins: Array
    features: Array
    y: Array

    def solve(self, slope: float, precision: Array, start: Array) -> tuple[Array, float]:
        """The most probable coefficients of the first features, by Newton's method, and the evidence."""
        X, ones = self.features[:, : len(precision)], np.ones(len(self.y))
        prior = np.tile(precision, len(self.margins))

        def evaluate(coef: Array) -> tuple[float, Array, Array]:
            at = self.loss.derivatives(slope * self.margins + coef @ X.T, self.y)
            value = at.losses.sum() + (coef**2 @ precision).sum() / 2
            return value, (at.gradient @ X + coef * precision).ravel(), at.fitted

        coef = start[:, : len(precision)]
        value, gradient, fitted = evaluate(coef)
        for _ in range(MAX_STEPS):
            hessian = self.loss.hessian(X, fitted, ones) + np.diag(prior)
            step = np.linalg.solve(hessian, gradient).reshape(coef.shape)
            if gradient @ step.ravel() < TOLERANCE:
                break
            while (trial := evaluate(coef - step))[0] > value:
                step /= 2
            coef, (value, gradient, fitted) = coef - step, trial
        evidence = (np.log(prior).sum() - np.linalg.slogdet(hessian)[1]) / 2 - value
        return np.pad(coef, [(0, 0), (0, self.features.shape[1] - len(precision))]), float(evidence)

    def explanations(self, shares: Array) -> Iterator[tuple[float, Array, float]]:
        """Each one's slope, coefficients and log joint probability. `shares` divides the links' variance."""
        coef = np.zeros((len(self.margins), self.features.shape[1]))
        yield 1.0, coef, np.log(UNCHANGED) - self.loss.derivatives(self.margins, self.y).losses.sum()
        sizes = LINK_SIZES if len(shares) else LINK_SIZES[:1]
        for size in sizes:
            precision = np.r_[LEVEL_SIZE**-2, 1 / (size**2 * shares) if size else []]
            # Each sweep starts where the last one ended.
            for slope, chance in list(SLOPES.items())[:: -1 if sizes.index(size) % 2 else 1]:
                coef, evidence = self.solve(slope, precision, coef)
                yield slope, coef, evidence + np.log((1 - UNCHANGED) * chance / len(sizes))


def with_labels(
    found: Explanation, predicted: Callable[[Adaptation], tuple[Matrix, Array]], y: Array
) -> Adaptation:
    """The adaptation to a batch, some rows of which have the encoded labels `y`.

    `predicted` gives those rows, encoded and repaired, and their predictions, under any adaptation.
    """
    model, candidates = found.model, [adaptation(found)]
    if not len(y):
        return replace(candidates[0], summary=f"{candidates[0].summary} No row has a label.")
    is_guess = candidates[0].correction is not None or model.hedging is not None
    # The labels also judge what was made of links, the class mix and the hedge without them.
    if is_guess and (found.dropped == found.relinked).all() and not found.lacking.any():
        candidates.append(_repairs_alone(candidates[0], model.schema))
    distrusted = np.flatnonzero(model.distrusted)
    updates = [
        fit_update(model.reference, model.target, np.r_[each.ignored, distrusted], *predicted(each), y)
        for each in candidates
    ]
    best = int(updates[-1].evidence > updates[0].evidence + OVERRULING)
    adapted, update = candidates[best], updates[best]
    labels = f"{len(y):,} labels" if len(y) > 1 else "labels"
    verdict = "agree with the model, and hardly move it" if update.unchanged > 0.5 else "correct the model"
    return replace(adapted, update=update.correction, summary=f"{adapted.summary} The {labels} {verdict}.")


def _repairs_alone(adapted: Adaptation, schema: Schema) -> Adaptation:
    repaired = {schema.names[repair.column] for repair in adapted.repairs} - {
        schema.names[j] for j in adapted.ignored
    }
    actions = {name: sentence for name, sentence in adapted.actions.items() if name in repaired}
    verdict = "The labels favour the links and the robustness that the model was fitted with."
    return replace(
        adapted,
        summary=" ".join([*list(actions.values())[:MAX_SENTENCES], verdict]),
        actions=actions,
        rate=None,
        ignored=adapted.ignored[:0],
        robustness=None,
        correction=None,
    )


def fit_update(
    reference: Reference, target: Target, ignored: Array, encoded: Matrix, predictions: Array, y: Array
) -> Update:
    """From encoded rows, the adapted model's `predictions` of them, and their encoded labels."""
    n_predicted, errors = target.n_predicted, target.expand(y) - predictions
    # A few labels say little of their own noise, so it starts at the label's whole variance.
    loss = target.loss.with_noise((len(y) * errors.var() + 1) / len(y))
    start = _identity(reference, ignored, loss, n_predicted)
    Z, margins = start.features(encoded).astype(float), loss.margins_of(predictions)
    # Centred, so that a new link leaves the level as it is.
    centre = Z.mean(axis=0)
    problem = _Problem(loss, _as_outputs(margins, loss), np.c_[np.ones(len(y)), Z - centre], y)
    shares = _variance_shares(start.scores)
    slopes, coefs, joint = map(np.array, zip(*problem.explanations(shares), strict=True))
    chances = softmax(joint)
    coef = np.zeros((problem.features.shape[1], n_predicted))
    coef[:, -loss.n_outputs :] = np.tensordot(chances, coefs, 1).T
    correction = replace(
        start, slope=start.slope * (chances @ slopes), coef=coef[1:], intercept=coef[0] - centre @ coef[1:]
    )
    left = target.expand(y) - loss.predictions_of(margins * correction.slope + Z @ coef[1:])
    # Akaike's final prediction error, with one more row that has the label's whole variance.
    n_fitted = min(Z.shape[1] + 1, len(y) / 2)
    noise = (left.var() + 1 / len(y)) * (len(y) + n_fitted) / (len(y) - n_fitted)
    correction = replace(correction, loss=loss.with_noise(noise))
    return Update(correction, float(logsumexp(joint)), float(chances[0]))


def _as_outputs(margins: Array, loss: Loss) -> Array:
    """Margins of shape (n_rows, n_predicted) as the loss takes them, where a first class may be at zero."""
    return (margins if margins.shape[1] == loss.n_outputs else margins[:, 1:] - margins[:, :1]).T


def _identity(reference: Reference, ignored: Array, loss: Loss, n_predicted: int) -> Correction:
    """The correction that changes nothing, with the features of the columns most tied to the label."""
    order = np.argsort(-reference.relevance, kind="stable")
    order = order[~np.isin(reference.columns[order], ignored)]
    widths = np.bincount(reference.scores.owner, minlength=len(reference.columns))[order]
    none, read = np.zeros((2, len(reference.columns)), dtype=bool)
    read[order[widths.cumsum() <= MAX_COEFFICIENTS // loss.n_outputs]] = True
    regressions = Regressions(reference, none, read, none, none)
    linear = regressions.filling(none, loss, n_predicted)
    scores = replace(linear.scores, squared=np.flatnonzero(np.isin(regressions.at, reference.scores.squared)))
    empty = np.zeros((len(scores.owner), 0))
    coef = np.zeros((len(empty), n_predicted))
    return replace(linear, scores=scores, coef=coef, fill_coef=empty, residual_coef=empty)


def _variance_shares(scores: Scores) -> Array:
    """Each feature's part of a prior variance of 1, which the columns share evenly."""
    is_square = np.arange(len(scores.owner)) >= len(scores.design.source)
    return np.where(is_square, SQUARES, 1) / max(len(scores.columns), 1)
