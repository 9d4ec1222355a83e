"""Where a matrix metric starts: at the discriminant directions, with likely effects counted as noisy."""

from dataclasses import replace
from typing import Literal, NamedTuple, Self

import numpy as np

from stablelearn._core.arrays import reciprocal
from stablelearn._core.blocks import Block
from stablelearn._prototypes.codebook import Codebook, DiagonalCodebook, MatrixCodebook
from stablelearn._prototypes.scaling import ClassSums
from stablelearn._prototypes.start import PAIRED_AXES, collider_evidence

Rank = int | Literal["auto", "full"]

# The start takes cubic time in the axes that it fits together, so it fits no more than this many.
JOINT_AXES = 1_024
# A row of omega that starts at zero stays there, so rows that nothing calls for share this much relevance.
SPARE_RELEVANCE = 0.01
# At alpha 1, a sure effect gets noise of this many times its variance, and keeps about 5% of its weight.
EFFECT_NOISE = 20.0
# Real effects have other links too, so a weak correlation with a cause within a class does not clear one.
WITHIN_CLASS_SLACK = 0.25
# Among this many axes, a pair seldom passes for two causes by chance. Pairs grow as the square of the axes.
FEW_AXES = 12
# Four to a decade, from just enough to invert exact copies to enough to ignore every correlation.
RIDGES = np.logspace(-6, 3, 37)
# With more degrees of freedom, a wide table's useless axes could fit the label in the noisy effects' place.
LEAST_ROWS_PER_FREEDOM = 4


def rank_of(rank: Rank, n_prototypes: int, n_axes: int) -> int:
    """The rows of omega. Prototypes differ in n_prototypes - 1 directions, and a picture needs two."""
    wanted = {"auto": min(max(n_prototypes - 1, 2), JOINT_AXES), "full": n_axes}
    n_rows = min(wanted[rank] if isinstance(rank, str) else rank, n_axes)
    if n_rows > JOINT_AXES:
        raise ValueError(
            f"rank={rank!r} asks for {n_rows:,} directions, and the most is {JOINT_AXES:,}. "
            "Lower rank, or set it to 'auto'."
        )
    return n_rows


def plain_matrix(
    codebook: Codebook, sample: Block, source: np.ndarray, rank: int, seed: int
) -> MatrixCodebook:
    """The usual start: the identity at full rank, and random directions below it (Bunte et al., 2012)."""
    n_axes = len(source)
    omega = np.eye(rank) if rank == n_axes else np.random.default_rng(seed).uniform(-1, 1, (rank, n_axes))
    variance = _effect_variance(sample, source)
    return MatrixCodebook(codebook.prototypes, codebook.labels, omega / np.linalg.norm(omega), variance)


class _Moments(NamedTuple):
    """Second moments of the `axes` that separate some groups of rows most, each scaled to variance 1.

    `separation` is as in `ClassSums`, and `scale` is each axis's standard deviation before.
    """

    axes: np.ndarray
    scale: np.ndarray
    correlation: np.ndarray
    separation: np.ndarray

    @classmethod
    def of(cls, sample: Block, groups: np.ndarray, most_axes: int) -> Self:
        present, groups = np.unique(groups, return_inverse=True)
        points = np.nan_to_num(sample.X) if np.isnan(sample.X).any() else sample.X
        sums = ClassSums.of(points, groups, sample.weight, len(present))
        varies = sums.variance > 1e-10 * sums.mean**2  # A fold or a sample can lack a rare level.
        strength = (sums.separation**2).sum(axis=0)
        axes = np.sort(np.argsort(-strength, kind="stable")[:most_axes])
        axes = axes[varies[axes]]
        sums = sums.take(axes)
        scale, points = np.sqrt(sums.variance), points[:, axes]
        points -= sums.mean
        points *= np.sqrt(sample.weight / sample.weight.sum())[:, None]
        return cls(axes, scale, points.T @ points / np.outer(scale, scale), sums.separation)


def _effect_variance(sample: Block, source: np.ndarray) -> np.ndarray:
    """The variance of the noise on each axis at alpha 1, which is large where the axis looks like an effect.

    An effect's correlation with a cause is just the part that the label explains. So each axis's correlations
    with the likely causes are regressed on those parts: an effect has the slope 1, an independent cause 0,
    and a column with links of its own can have any. Within a class, an effect must also be
    nearly uncorrelated with them.
    """
    variance, n_rows = np.zeros(len(source)), sample.weight.sum()
    axes, scale, correlation, separation = _Moments.of(sample, sample.y, PAIRED_AXES)
    if not len(axes):
        return variance
    shared = separation.T @ separation
    cause = collider_evidence(correlation, shared, source[axes], n_rows)
    # One chance pair would make effects of all other axes, so the evidence pays for the pairs that are tried.
    discount = 2 * np.log(max(len(axes) / FEW_AXES, 1))
    any_cause = collider_evidence(correlation, shared, source[axes], n_rows, discount).max()
    weighted = shared * cause * (source[axes][:, None] != source[axes])
    information = (weighted * shared).sum(axis=1)
    slope = (weighted * correlation).sum(axis=1) * reciprocal(information)
    # One less the likelihood ratio of the slopes 0 and 1, where 1 is true: small if the rows cannot tell.
    resolution = -np.expm1(-n_rows * information / 2)
    unexplained = np.maximum(1 - np.diag(shared), 1e-12)
    within = (correlation - shared) ** 2 / np.outer(unexplained, unexplained)
    misfit = (weighted * shared * within).sum(axis=1) * reciprocal(information)
    independence = np.exp(-misfit / (2 * (WITHIN_CLASS_SLACK**2 + 1 / n_rows)))
    effect = np.maximum(1 - abs(1 - slope), 0) * resolution * independence * np.maximum(any_cause - cause, 0)
    variance[axes] = EFFECT_NOISE * (effect * scale) ** 2
    return variance


def start_matrix(codebook: MatrixCodebook, sample: Block, alpha: float) -> MatrixCodebook:
    """Replace omega with the directions of Fisher's discriminant between the prototypes' own rows.

    They come from a ridge regression of the groups on the axes (Hastie, Buja and Tibshirani, 1995).
    """
    axes, scale, correlation, separation = _Moments.of(sample, _owners(codebook, sample), JOINT_AXES)
    if len(separation) < 2 or not (abs(separation) > 1e-9).any():
        return codebook
    variances, components = np.linalg.eigh(correlation)
    ridge = _ridge(variances, separation @ components, sample.weight.sum())
    noise = alpha * codebook.effect_variance[axes] / scale**2
    coef = np.linalg.solve(correlation + np.diag(noise + ridge), separation.T)
    # One step of adaptive ridge (Grandvalet, 1998), so that many useless axes do not add up.
    size = (coef**2).sum(axis=1)
    penalty = ridge * size.mean() / np.maximum(size, 1e-12 * size.mean())
    coef = np.linalg.solve(correlation + np.diag(noise + penalty), separation.T)

    explained, mixtures = np.linalg.eigh(separation @ coef)
    rank = len(codebook.omega)
    kept = np.flatnonzero(explained > 1e-9 * explained[-1])[::-1][:rank]
    explained, mixtures = explained[kept], mixtures[:, kept]
    # Along each direction, the rows of one prototype then have variance 1.
    fitted = (coef @ mixtures / np.sqrt(explained * np.maximum(1 - explained, 1e-12))).T
    # Spare rows see no difference between the prototypes, so they change no decision yet.
    differences = np.linalg.qr(separation.T @ mixtures).Q
    spare = components[:, ::-1].T[: rank - len(kept)]
    spare = spare - spare @ differences @ differences.T
    spare *= np.sqrt(SPARE_RELEVANCE / max(len(spare), 1)) * np.linalg.norm(fitted)
    omega = np.zeros_like(codebook.omega)
    omega[: len(fitted) + len(spare), axes] = np.vstack([fitted, spare]) / scale
    return replace(codebook, omega=omega / np.linalg.norm(omega))


def _owners(codebook: Codebook, sample: Block) -> np.ndarray:
    """For each row, a number for the nearest prototype of its class, in plain Euclidean distance."""
    if not codebook.has_clusters:
        return sample.y
    plain = DiagonalCodebook(codebook.prototypes, codebook.labels, np.ones(sample.X.shape[1]))
    return np.where(codebook.labels[:, None] == sample.y, plain.distances(sample.X), np.inf).argmin(axis=0)


def _ridge(variances: np.ndarray, separation: np.ndarray, n_rows: float) -> float:
    """The largest ridge whose residual variance is within one standard error of the likeliest ridge's.

    `variances` are those of the principal components, along which `separation` is measured.
    """
    ridges, signal = RIDGES[:, None], (separation**2).sum(axis=0) / (len(separation) - 1)
    shrunk = np.maximum(variances, 0) + ridges
    penalised = np.maximum(1 - (signal / shrunk).sum(axis=1), 1e-12)
    residual = np.maximum(1 - (signal * (shrunk + ridges) / shrunk**2).sum(axis=1), 1e-12)
    # Minus twice the log of the marginal likelihood, with the noise's variance at its best value.
    cost = (n_rows - 1) * np.log(penalised) + np.log(shrunk / ridges).sum(axis=1)
    freedom = (1 - ridges / shrunk).sum(axis=1)
    likeliest = np.where(freedom <= max(n_rows / LEAST_ROWS_PER_FREEDOM, freedom[-1]), cost, np.inf).argmin()
    return float(RIDGES[residual <= residual[likeliest] * (1 + np.sqrt(2 / n_rows))][-1])
