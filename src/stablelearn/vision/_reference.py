"""What an image model remembers of its training images, so that it can judge a batch. It holds no image."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import softmax

from stablelearn._core.blocks import sample_positions
from stablelearn._core.types import Array, Vector
from stablelearn._learners.contexts import (
    AXIS_ROWS,
    UNSEEN,
    LinearScores,
    fit_across_contexts,
    pair_counts,
    principal_axes,
)
from stablelearn._tables.quantiles import MIN_SHARED_ROWS, anonymous_order_statistics
from stablelearn._tables.splits import hold_out, make_folds
from stablelearn._tables.target import as_vector

# An image is unfamiliar if it is further from the training images than all but this share of them.
UNFAMILIAR = 0.05
# The distance is measured on this share of the images, and at least this many, and learned from the rest.
HELD_SHARE, LEAST_HELD = 0.25, 20
# Named limits: the axes of the distance, each of which needs some images; and the contexts that are followed.
MAX_AXES, IMAGES_PER_AXIS, MAX_CONTEXTS = 32, 10, 32


@dataclass(frozen=True)
class Familiarity:
    """The Mahalanobis distance under probabilistic PCA (Tipping and Bishop 1999), and how far it usually is.

    `axes`, of shape (n_features, n_axes), have the `variances`, and every other direction has `residual`.
    Of `n_held` training images that took no part in these, `n_beyond` were further than `limit`.
    """

    centre: Array
    axes: Array
    variances: Array
    residual: float
    limit: float = np.inf
    n_held: int = 0
    n_beyond: int = 0

    @classmethod
    def of(cls, X: Array, y: Array, rng: np.random.Generator) -> Self | None:
        at = sample_positions(len(y), AXIS_ROWS)
        X, is_held = X[at], hold_out(y[at], HELD_SHARE, rng)
        if is_held.sum() < LEAST_HELD or X.shape[1] < 2:
            return None
        centre, axes = principal_axes(learned := X[~is_held])
        axes = axes[:, : min(MAX_AXES, len(learned) // IMAGES_PER_AXIS, X.shape[1] // 2)]
        axes = axes / np.linalg.norm(axes, axis=0)
        variances = ((learned - centre) @ axes).var(axis=0)
        residual = float(learned.var(axis=0).sum() - variances.sum()) / (X.shape[1] - len(variances))
        shape = centre, axes, variances.clip(1e-9), max(residual, 1e-9)
        distances = np.sort(cls(*shape).distances(X[is_held]))
        (limit,) = anonymous_order_statistics(distances, np.array([int((1 - UNFAMILIAR) * len(distances))]))
        return cls(*shape, float(limit), len(distances), int((distances > limit).sum()))

    def distances(self, X: Array) -> Array:
        along = ((centred := X - self.centre) @ self.axes) ** 2
        across = np.einsum("ij,ij->i", centred, centred) - along.sum(axis=1)
        return along @ (1 / self.variances) + across / self.residual


@dataclass(frozen=True)
class ImageReference:
    """`pairs`, of shape (n_classes, n_contexts), counts the training images.

    Without `contexts` it has one column, and there is no `recognizer` of them. `robustness` is how far the
    classifier has set those counts aside. `familiarity` is None if there were too few images.
    """

    pairs: Array
    contexts: Array
    recognizer: LinearScores | None
    familiarity: Familiarity | None
    robustness: float

    @classmethod
    def of(cls, X: Array, y: Array, weight: Array, environment: Vector, robustness: float) -> Self:
        rng, weight = np.random.default_rng(0), weight / weight.mean()
        names, contexts = _followed_contexts(environment, weight)
        familiarity = Familiarity.of(X, y, rng)
        if len(names) < 2:
            return cls(np.bincount(y, weight)[:, None], names[:0], None, familiarity, robustness)
        at = np.flatnonzero((contexts >= 0) & (weight > 0))
        pairs = np.zeros((y.max() + 1, len(names)))
        pairs[: y[at].max() + 1] = pair_counts(y[at], contexts[at], weight[at])
        # With the roles exchanged: it must not guess the context from the class either.
        folds = make_folds(contexts[at], rng)
        recognizer = fit_across_contexts(X[at], contexts[at], weight[at], y[at], folds, 1, 0)
        return cls(pairs, names, recognizer, familiarity, robustness)

    @property
    def assumed(self) -> Array:
        """The classes' shares within each context that the classifier's probabilities take for granted."""
        return softmax((1 - self.robustness) * np.log(self.pairs.clip(UNSEEN)), axis=0)

    def context_probabilities(self, X: Array) -> Array:
        return np.ones((len(X), 1)) if self.recognizer is None else self.recognizer.predict(X)


def _followed_contexts(environment: Vector, weight: Array) -> tuple[Array, Array]:
    """The commonest contexts' names as text, and each image's position among them, or -1.

    A name that only one or two images have could identify them.
    """
    given = pd.Series([] if environment is None else as_vector(environment), dtype=object)
    texts = given.map(str, na_action="ignore")
    sizes = texts[weight[: len(texts)] > 0].value_counts()
    names = np.sort(sizes.index[sizes >= MIN_SHARED_ROWS][:MAX_CONTEXTS].to_numpy(object))
    return names, pd.Index(names).get_indexer(texts)
