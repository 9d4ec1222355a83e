"""Learn a column's new link with the label from a batch that has no labels.

The columns that still hold predict the label, and a changed column's regression on that prediction gives its
new difference between the classes (compare Eastwood et al. 2023, "Spuriosity didn't kill the classifier").
The Gaussian likelihood ratio that this implies is added to the margins.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.special import softmax

from stablelearn._batches.correction import Correction, Regressions, intercept_for
from stablelearn._batches.evidence import PRIORS
from stablelearn._batches.links import Evidence
from stablelearn._core.arrays import to_dense
from stablelearn._core.types import Array, Matrix
from stablelearn._tables.design import GAP

# With more classes, a batch cannot show each one's mean; and no more columns than the second are relearned.
MAX_CLASSES, MAX_RELEARNED = 32, 24
# The label explains at most this share of what is left in the columns, and a link grows by the second.
MOST_EXPLAINED, MOST_GROWTH = 0.85, 1.15
# Keeps near copies of one column from turning their small differences into evidence.
RIDGE = 0.05


def relearned(
    start: Correction, old: Regressions, encoded: Matrix, Z: Array, margins: Array, links: Evidence
) -> Correction:
    """`start`, whose `margins` these rows get, with the new links of the columns `old.relearned`."""
    loss, reference, n_predicted = start.loss, old.reference, margins.shape[1]
    directions = list(_label_directions(old, Z))
    if not directions:
        return start
    columns = reference.columns[[j for j, _ in directions]]
    projection = np.array([weights for _, weights in directions]).T
    Y, predicted = Z @ projection, loss.predictions_of(margins)
    D = np.c_[Z[:, old.is_witness], predicted]
    centre, mean = D.mean(axis=0), Y.mean(axis=0)
    D -= centre
    gram, cross = D.T @ D, D.T @ (Y - mean)
    fits = np.zeros((len(gram), len(columns)))
    for i, (j, weights) in enumerate(directions):
        shares = min(links.least[j], 0), max(links.share[j] + links.error[j], 0)
        fits[:, i] = _new_regression(old, weights, gram, cross[:, i], Y[:, i], shares)
    direct, by_class = fits[:-n_predicted], fits[-n_predicted:] - centre[-n_predicted:] @ fits[-n_predicted:]

    # A gap counts as a score of 0, which has weakened each regression by the share of gaps.
    is_present = ~np.isnan(to_dense(encoded[:, columns]))
    present = is_present.mean(axis=0)
    residual_coef = projection.copy()
    residual_coef[old.is_witness] -= direct / present
    residual_base = -((Z @ residual_coef) * is_present).mean(axis=0) / present
    residuals = (Z @ residual_coef + residual_base) * is_present
    unforeseen = residuals - predicted @ by_class
    total = unforeseen.T @ unforeseen / len(Z) + RIDGE * np.diag(Y.var(axis=0))
    between = by_class.T @ loss.covariance(predicted) @ by_class
    explained = np.linalg.eigvals(np.linalg.solve(total, between)).real.max()
    new_coef = np.linalg.solve(total - between * min(1, MOST_EXPLAINED / max(explained, 1e-9)), by_class.T)
    kept, gain, intercept = loss.with_evidence(by_class @ new_coef)
    new_coef *= gain
    intercept = intercept_for(loss, kept * margins + residuals @ new_coef, centre[-n_predicted:], intercept)
    return replace(
        start,
        loss=loss.with_noise(kept * np.trace(loss.covariance(predicted))),
        slope=kept * start.slope,
        coef=kept * start.coef,
        relearned=columns,
        residual_coef=residual_coef,
        residual_base=residual_base,
        new_coef=new_coef,
        intercept=kept * start.intercept + intercept,
    )


def _label_directions(old: Regressions, Z: Array) -> Iterator[tuple[int, Array]]:
    """Each column's scores that told the classes apart in training, as weights on the features of `Z`."""
    reference = old.reference
    C, design, size = reference.moments.covariance, reference.scores.design, len(reference.scores.owner)
    for j in np.flatnonzero(old.relearned).tolist():
        own = np.flatnonzero((design.source[old.at] == j) & (design.level[old.at] != GAP))
        features = old.at[own]
        root = np.linalg.cholesky(C[np.ix_(features, features)] + 2e-3 * np.eye(len(own)))
        by_class = old.coef[size - len(C) :, features]
        links = np.linalg.solve(root, by_class.T @ C[size:, size:])
        axes, strengths, _ = np.linalg.svd(links, full_matrices=False)
        for axis in axes.T[strengths >= 0.3 * strengths[0]]:
            weights = np.zeros(len(old.at))
            weights[own] = np.linalg.solve(root.T, axis)
            if (Z @ weights).std() > 0.05:
                yield j, weights


def _new_regression(
    old: Regressions, weights: Array, gram: Array, cross: Array, y: Array, shares: tuple[float, float]
) -> Array:
    """A score's coefficients on the witnesses and the label in the batch, averaged over kinds of change.

    The witnesses and their prediction of the label nearly determine each other, so the priors matter. And
    the prediction may rest on the score's relatives, so the share of the link is held within `shares`.
    """
    moments, n = old.reference.moments, len(y)
    size = len(old.reference.scores.owner)
    is_label, before = old.given >= size, old.coef[:, old.at] @ weights
    explained = cross @ np.linalg.solve(gram + 1e-3 * np.eye(len(gram)), cross) / n
    noise = max(y.var() - explained, 0.02 * y.var()) * (1 + n / PRIORS.relearning_rows)
    unexplained = max(1 - before @ moments.covariance[np.ix_(old.given, old.at)] @ weights, 0.02)
    error = old.precision * np.outer(~is_label, ~is_label) * unexplained / moments.n
    direct, link = before * ~is_label, before * is_label
    new_link = error + np.outer(link, link) + np.diag(0.1**2 * is_label)
    new_direct = np.outer(direct, direct) / 2 + np.diag((0.15 * direct) ** 2 + 0.03**2 * ~is_label)
    priors = [
        (before, error + 0.01 * np.outer(link, link)),  # unchanged
        (0 * before, 0 * error),  # cut off
        (0 * before, error + np.outer(before, before)),  # scaled as a whole
        (direct, new_link),  # a new link with the label
        (direct / 2, new_link + new_direct),  # anything
    ]
    evidence, means = [], []
    for mean, covariance in priors:
        left, system = (cross - gram @ mean) / noise, np.eye(len(mean)) + covariance @ gram / noise
        step = np.linalg.solve(system, covariance @ left)
        at_mean = mean @ (cross - gram @ mean / 2) / noise
        evidence.append(at_mean + (left @ step - np.linalg.slogdet(system)[1]) / 2)
        means.append(mean + step)
    after = softmax(evidence) @ np.array(means)
    label = moments.covariance[size:, size:]
    was, now = (np.sqrt(abs(coef[is_label] @ label @ coef[is_label])) for coef in (before, after))
    after[is_label] *= min(1, (MOST_GROWTH * was + 0.03) / (now + 1e-12))
    share = after[is_label] @ label @ before[is_label] / (was**2 + 1e-12)
    if (held := np.clip(share, *shares)) != share:
        after[is_label] *= held / share
    return after
