"""Labelled prototypes, and the distances to them. Prediction needs nothing else, so it never loads numba."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np


@dataclass(frozen=True)
class Codebook(ABC):
    """`prototypes` has one row per entry of `labels`, which is sorted. A subclass adds the metric."""

    prototypes: np.ndarray
    labels: np.ndarray

    @property
    def has_clusters(self) -> bool:
        """Whether some class has several prototypes."""
        return bool((np.diff(self.labels) == 0).any())

    def class_distances(self, points: np.ndarray, n_classes: int) -> np.ndarray:
        """The distance from each class's nearest prototype to each point, of shape (n_classes, n_points).

        A class without a prototype is infinitely far away.
        """
        distances = self.distances(points)
        classes, first = np.unique(self.labels, return_index=True)
        nearest = np.full((n_classes, len(points)), np.inf)
        nearest[classes] = (
            distances if len(classes) == len(distances) else np.minimum.reduceat(distances, first)
        )
        return nearest

    @abstractmethod
    def distances(self, points: np.ndarray) -> np.ndarray:
        """The distance from each prototype to each point, of shape (n_prototypes, n_points)."""

    @abstractmethod
    def coordinates(self, points: np.ndarray) -> np.ndarray:
        """The points along the metric's principal directions, largest first, where it is Euclidean."""

    @abstractmethod
    def relevance_matrix(self, axes: np.ndarray) -> np.ndarray:
        """Some rows and columns of the matrix L for which the distance is (x - w) L (x - w)."""

    @abstractmethod
    def weighted(self, vectors: np.ndarray) -> np.ndarray:
        """`vectors @ L`."""

    def as_read(self, points: np.ndarray) -> np.ndarray:
        """The points with the value that a gap counts as, or with NaN where it does not count."""
        return points

    @property
    @abstractmethod
    def diagonal(self) -> np.ndarray:
        """The diagonal of that matrix: each axis's relevance."""

    @property
    @abstractmethod
    def rank(self) -> int:
        """How many `coordinates` a point has."""


@dataclass(frozen=True)
class DiagonalCodebook(Codebook):
    """One relevance for each axis. A gap adds no distance."""

    relevances: np.ndarray

    def distances(self, points: np.ndarray) -> np.ndarray:
        prototypes, relevances = self.prototypes, self.relevances
        # Measuring from among the prototypes keeps the expanded square exact on columns far from zero.
        # Only standardised points come as float32.
        if points.dtype != np.float32:
            points, prototypes = points - prototypes.mean(axis=0), prototypes - prototypes.mean(axis=0)
        weighted = prototypes * relevances
        lengths = (weighted * prototypes).sum(axis=1, keepdims=True)
        if np.isnan(points.min(initial=0)):
            is_known = ~np.isnan(points)
            points, lengths = np.where(is_known, points, 0), (weighted * prototypes) @ is_known.T
        products = weighted.astype(points.dtype) @ points.T
        return lengths - 2 * products + np.square(points) @ relevances.astype(points.dtype)

    def coordinates(self, points: np.ndarray) -> np.ndarray:
        """A gap is placed at the prototypes' mean."""
        filled = np.where(np.isnan(points), self.prototypes.mean(axis=0), points)
        return (filled * np.sqrt(self.relevances))[:, np.argsort(-self.relevances, kind="stable")]

    def relevance_matrix(self, axes: np.ndarray) -> np.ndarray:
        return np.diag(self.relevances[axes])

    def weighted(self, vectors: np.ndarray) -> np.ndarray:
        return vectors * self.relevances

    @property
    def diagonal(self) -> np.ndarray:
        return self.relevances

    @property
    def rank(self) -> int:
        return len(self.relevances)


@dataclass(frozen=True)
class MatrixCodebook(Codebook):
    """The distance |omega (x - w)|^2, with omega of shape (rank, n_axes). A gap counts as 0, the axis's mean.

    Training guards against noise on each axis, whose variance is alpha times `effect_variance`.
    """

    omega: np.ndarray
    effect_variance: np.ndarray

    def distances(self, points: np.ndarray) -> np.ndarray:
        prototypes, images = self.prototypes @ self.omega.T, _images(points, self.omega)
        lengths = np.einsum("ij,ij->i", images, images)
        return (prototypes**2).sum(axis=1, keepdims=True) - 2 * prototypes @ images.T + lengths

    def coordinates(self, points: np.ndarray) -> np.ndarray:
        return _images(points, self._principal)

    def relevance_matrix(self, axes: np.ndarray) -> np.ndarray:
        return self.omega[:, axes].T @ self.omega[:, axes]

    def weighted(self, vectors: np.ndarray) -> np.ndarray:
        return vectors @ self.omega.T @ self.omega

    def as_read(self, points: np.ndarray) -> np.ndarray:
        return np.nan_to_num(points)

    @property
    def diagonal(self) -> np.ndarray:
        return (self.omega**2).sum(axis=0)

    @property
    def rank(self) -> int:
        return len(self.omega)

    @cached_property
    def _principal(self) -> np.ndarray:
        """This metric's omega with orthogonal rows, longest first, that rise towards the last class."""
        rotated = np.linalg.eigh(self.omega @ self.omega.T).eigenvectors[:, ::-1].T @ self.omega
        return rotated * np.copysign(1, rotated @ (self.prototypes[-1] - self.prototypes[0]))[:, None]


def _images(points: np.ndarray, omega: np.ndarray) -> np.ndarray:
    images = points @ omega.T
    if (has_gaps := np.isnan(images).any(axis=1)).any():
        images[has_gaps] = np.nan_to_num(points[has_gaps], copy=False) @ omega.T
    return images
