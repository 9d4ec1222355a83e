"""The bag-of-visual-words transformer."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
import pandas as pd
from joblib import effective_n_jobs
from sklearn.base import TransformerMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from stablelearn._core.parameters import check_number
from stablelearn._core.progress import track
from stablelearn._core.threads import fork_safe_openmp, one_blas_thread
from stablelearn._core.types import Table, Vector
from stablelearn.vision._images import ImageEstimator, Picture, allowing_large_images, as_images, load

MOST_KEYPOINTS = 2_000
CODEBOOK_IMAGES, CODEBOOK_DESCRIPTORS = 500, 100_000


class VisualWords(TransformerMixin, ImageEstimator):
    """Count, in each image, how often each of a set of typical local patterns occurs.

    The patterns are k-means centres of SIFT descriptors, from at most 500 of the training images. The CRLR
    paper uses SURF, which is not free. An image is a path, a Pillow image, or an array of grey, RGB or RGBA
    pixels. It is turned upright by its EXIF tag, laid on white if transparent, and read in grey. A blank
    image counts no words. Each thread reads one image at a time, so memory holds only the counts.

    Parameters
    ----------
    n_words : int, default=500
        The number of words, if the training images have as many distinct keypoints.
    max_side : int, default=640
        A larger image is shrunk until its longer side has this many pixels.
    n_jobs : int, optional, default=-1
        The number of threads; -1 is one for each core. It does not affect the result.
    random_state : int or numpy.random.RandomState, optional, default=0
        Seed for the choice of images and for k-means.

    Attributes
    ----------
    codebook_ : ndarray of shape (n_words, 128)
        The words, as square roots of SIFT descriptors scaled to sum to 1.
    """

    def __init__(
        self,
        n_words: int = 500,
        *,
        max_side: int = 640,
        n_jobs: int | None = -1,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.n_words = n_words
        self.max_side = max_side
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Table, y: Vector = None) -> Self:
        """Learn the words from a sequence of images. `y` is ignored."""
        self._learn(as_images(X))
        return self

    def transform(self, X: Table) -> np.ndarray:
        """Each image's count of each word, of shape (n_images, n_words)."""
        check_is_fitted(self)
        return self._counts(as_images(X), {})

    def fit_transform(self, X: Table, y: Vector = None) -> np.ndarray:
        """`fit`, then `transform`, reading each image only once."""
        images = as_images(X)
        return self._counts(images, self._learn(images))

    def locate(self, image: Picture) -> pd.DataFrame:
        """One image's keypoints: their ``word``, and ``x``, ``y`` and ``size`` in its upright pixels."""
        check_is_fitted(self)
        keypoints, descriptors, shrink = _sift(image, self.max_side)
        places = np.reshape([(*point.pt, point.size) for point in keypoints], (-1, 3)) * shrink
        return pd.DataFrame(places, columns=["x", "y", "size"]).assign(word=self._nearest(descriptors))

    @property
    def description(self) -> str:
        """What the features are, for a sentence."""
        return f"counts of {len(self.codebook_):,} visual words"

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """``word_0``, ``word_1`` and so on."""
        check_is_fitted(self)
        return np.array([f"word_{i}" for i in range(len(self.codebook_))], dtype=object)

    @fork_safe_openmp()
    def _learn(self, images: list) -> dict[int, np.ndarray]:
        """Fit the codebook, and return the descriptors of the images that were read for it, by position."""
        from sklearn.cluster import MiniBatchKMeans

        check_number("n_words", self.n_words, 1, whole=True)
        check_number("max_side", self.max_side, 16, whole=True)
        rng = check_random_state(self.random_state)
        chosen = rng.permutation(len(images))[:CODEBOOK_IMAGES].tolist()
        found = self._each(lambda i: _sift(images[i], self.max_side)[1], chosen, "Finding visual words")
        descriptors = np.concatenate(found)
        descriptors = descriptors[rng.permutation(len(descriptors))[:CODEBOOK_DESCRIPTORS]]
        if not len(descriptors):
            raise ValueError("No keypoints were found: the training images are blank or too small.")
        points = _rooted(np.unique(descriptors.view("V128")).view(np.uint8).reshape(-1, 128))
        if len(points) > self.n_words:
            settings = {
                "init": "random",
                "n_init": 1,
                "batch_size": 2048,
                "max_iter": 10,
                "compute_labels": False,
            }
            points = MiniBatchKMeans(self.n_words, random_state=rng, **settings).fit(points).cluster_centers_
        self.codebook_ = points
        return dict(zip(chosen, found, strict=True))

    def _counts(self, images: list, known: dict[int, np.ndarray]) -> np.ndarray:
        counts = np.empty((len(images), len(self.codebook_)), np.float32)

        def count(i: int) -> None:
            descriptors = known[i] if i in known else _sift(images[i], self.max_side)[1]
            counts[i] = np.bincount(self._nearest(descriptors), minlength=counts.shape[1])

        self._each(count, range(len(images)), "Counting visual words")
        return counts

    def _nearest(self, descriptors: np.ndarray) -> np.ndarray:
        nearness = _rooted(descriptors) @ self.codebook_.T
        nearness -= np.einsum("ij,ij->i", self.codebook_, self.codebook_) / 2
        return nearness.argmax(axis=1)

    def _each(self, work: Callable[[int], Any], positions: Any, description: str) -> list:
        with allowing_large_images():
            if len(positions) == 1:
                return [work(positions[0])]
            with one_blas_thread(), _one_opencv_thread():
                # joblib's pool wakes a thread of its own for each image, which takes a core from the others.
                pool = ThreadPoolExecutor(effective_n_jobs(self.n_jobs))
                try:
                    return list(track(pool.map(work, positions), description, len(positions)))
                finally:
                    pool.shutdown(cancel_futures=True)


@contextmanager
def _one_opencv_thread() -> Iterator[None]:
    """Each image has a thread of its own, and OpenCV's pool would only compete with those."""
    import cv2

    n_threads = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        yield
    finally:
        cv2.setNumThreads(n_threads)


def _sift(image: Picture, max_side: int) -> tuple[Any, np.ndarray, float]:
    """An image's keypoints, their descriptors as bytes, and the factor by which it was shrunk."""
    import cv2

    pixels, shrink = load(image, "L", max_side)
    keypoints, descriptors = cv2.SIFT.create(MOST_KEYPOINTS).detectAndCompute(pixels, None)
    return keypoints, descriptors.astype(np.uint8) if keypoints else np.empty((0, 128), np.uint8), shrink


def _rooted(descriptors: np.ndarray) -> np.ndarray:
    """Scale descriptors so that Euclidean distance between them is the Hellinger distance."""
    points = descriptors.astype(np.float32)
    return np.sqrt(points / np.maximum(points.sum(axis=1, keepdims=True), 1))
