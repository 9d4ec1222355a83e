"""Where prototypes and relevances start."""

from dataclasses import replace

import numpy as np
from scipy.special import expit

from stablelearn._core.blocks import Block
from stablelearn._core.threads import fork_safe_openmp
from stablelearn._prototypes.codebook import Codebook, DiagonalCodebook
from stablelearn._prototypes.scaling import ClassSums

# Only this many axes are compared in pairs, so that the start stays linear in the number of columns.
PAIRED_AXES = 256
RIDGE, RIDGE_PER_ALPHA = 0.2, 5.0
# Half of 4 squared: a pair whose correlation is four standard errors from zero is not independent.
INDEPENDENCE_BOUND = 8.0


def place_prototypes(
    codebook: Codebook, sample: Block, class_means: np.ndarray, counts: np.ndarray, seed: int
) -> Codebook:
    """Give counts[c] prototypes to each class c that has none: its mean, or its k-means centres."""
    prototypes, labels = [codebook.prototypes], [codebook.labels]
    for label in np.flatnonzero((counts > 0) & (np.bincount(codebook.labels, minlength=len(counts)) == 0)):
        centres = class_means[label][None]
        if counts[label] > 1:
            own = sample.take(sample.y == label)
            centres = _clusters(np.where(np.isnan(own.X), centres, own.X), own.weight, counts[label], seed)
            centres = centres if len(centres) else class_means[label][None]
        prototypes.append(centres)
        labels.append(np.full(len(centres), label))
    by_label = np.argsort(np.concatenate(labels), kind="stable")
    return replace(
        codebook, prototypes=np.concatenate(prototypes)[by_label], labels=np.concatenate(labels)[by_label]
    )


def follow_means(codebook: Codebook, sums: ClassSums, added: np.ndarray, before: np.ndarray) -> Codebook:
    """Move each class's only prototype as its running mean moves, given the class weights of a new batch.

    A prototype that a few odd rows placed badly never wins, so the online update alone would not mend it.
    """
    labels = codebook.labels
    follows = (np.bincount(labels)[labels] == 1) & (before[labels] > 0)
    share = np.divide(added[labels], (added + before)[labels], out=np.zeros(len(labels)), where=follows)
    offsets = np.where(sums.known[labels] > 0, sums.class_means[labels] - codebook.prototypes, 0)
    return replace(codebook, prototypes=codebook.prototypes + share[:, None] * offsets)


@fork_safe_openmp()
def _clusters(points: np.ndarray, weight: np.ndarray, count: int, seed: int) -> np.ndarray:
    from sklearn.cluster import KMeans

    first_of_each = list({row.tobytes(): i for i, row in enumerate(points)}.values())
    if len(first_of_each) <= count:
        return points[first_of_each]
    return (
        KMeans(count, n_init=3, max_iter=30, random_state=seed)
        .fit(points, sample_weight=weight)
        .cluster_centers_
    )


def start_relevances(
    codebook: DiagonalCodebook, sample: Block, separation: np.ndarray, source: np.ndarray, alpha: float
) -> DiagonalCodebook:
    """Replace the relevances with ones fitted to the class means."""
    relevances = _least_squares(sample, separation, source, alpha)
    if codebook.has_clusters:
        # Class means do not show what several prototypes can use, so they count for half at most.
        trust = min((separation**2).sum(), 0.5)
        relevances = trust * relevances + (1 - trust) / len(source)
    return replace(codebook, relevances=relevances)


def _least_squares(sample: Block, separation: np.ndarray, source: np.ndarray, alpha: float) -> np.ndarray:
    """The relevances with which class means predict the label best, shrunk where no V-structure shows.

    With R the correlation of the standardised `sample` and B its part due to the label, least squares gives
    (R * B) relevances = diag(B). Each axis has a ridge, which grows with alpha unless it looks like a cause.
    """
    n_rows = sample.weight.sum()
    strength = (separation**2).sum(axis=0)
    top = np.argsort(-strength, kind="stable")[:PAIRED_AXES]
    points = sample.X.take(top, axis=1).astype(float, copy=False)
    points[np.isnan(points)] = 0
    points *= np.sqrt(sample.weight / n_rows)[:, None]
    correlation, shared = points.T @ points, separation[:, top].T @ separation[:, top]
    evidence = collider_evidence(correlation, shared, source[top], n_rows)
    ridge = RIDGE + RIDGE_PER_ALPHA * alpha * (evidence.max() - evidence)
    system = correlation * shared + np.diag(ridge * strength[top] + 1 / n_rows)
    # Noise alone separates the classes by about this much, which would add up over a category's indicators.
    chance = (len(separation) - 1 + np.sqrt(len(separation) - 1)) / n_rows
    solved = np.maximum(np.linalg.solve(system, np.maximum(strength[top] - chance, 0)), 0)
    relevances = np.full(len(source), np.median(solved[-len(solved) // 4 :]))
    relevances[top] = solved
    return relevances / relevances.sum() if relevances.sum() > 1e-9 else np.full(len(source), 1 / len(source))


def collider_evidence(
    correlation: np.ndarray, shared: np.ndarray, source: np.ndarray, n_rows: float, discount: float = 0
) -> np.ndarray:
    """From 0 to 1: whether each axis's column has an independent partner that also predicts the label.

    Two independent causes have correlation 0. Two effects, or a cause and an effect, have `shared`.
    `discount` is taken from the log likelihood ratio against the latter.
    """
    misfit = n_rows / 2 * correlation**2
    log_odds = np.minimum(n_rows / 2 * (correlation - shared) ** 2 - discount, INDEPENDENCE_BOUND) - misfit
    same_column = source[:, None] == source
    log_odds[same_column] = -np.inf
    best = np.where(same_column, log_odds.max(axis=1), -np.inf).max(axis=1)
    return expit(best - np.log(len(np.unique(source))) / 2)
