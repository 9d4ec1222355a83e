"""Labelled prototypes, and the distances to them. Prediction needs nothing else, so it never loads numba."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Codebook:
    """`prototypes` has one row per entry of `labels`, which is sorted, and one column per relevance."""

    prototypes: np.ndarray
    labels: np.ndarray
    relevances: np.ndarray

    @property
    def has_clusters(self) -> bool:
        """Whether some class has several prototypes."""
        return bool((np.diff(self.labels) == 0).any())

    def class_distances(self, points: np.ndarray, n_classes: int) -> np.ndarray:
        """The distance from each class's nearest prototype to each point, of shape (n_classes, n_points).

        A gap adds nothing. A class without a prototype is infinitely far away.
        """
        # Measuring from among the prototypes keeps the expanded square exact on columns far from zero.
        origin = self.prototypes.mean(axis=0)
        points, prototypes = points - origin, self.prototypes - origin
        weighted = prototypes * self.relevances
        distances = (weighted * prototypes).sum(axis=1, keepdims=True)
        if (gaps := np.isnan(points)).any():
            points[gaps] = 0
            distances = (weighted * prototypes) @ ~gaps.T
        distances = distances - 2 * weighted @ points.T + np.square(points, out=points) @ self.relevances
        classes, first = np.unique(self.labels, return_index=True)
        nearest = np.full((n_classes, len(points)), np.inf)
        nearest[classes] = (
            distances if len(classes) == len(distances) else np.minimum.reduceat(distances, first)
        )
        return nearest
