"""The transformer from images to a pretrained network's features."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Self

import numpy as np
from sklearn.base import TransformerMixin
from sklearn.utils.validation import check_is_fitted

from stablelearn._core.parameters import check_number
from stablelearn._core.progress import track
from stablelearn._core.types import Array, Table, Vector
from stablelearn.vision._cache import open_cache
from stablelearn.vision._images import ImageEstimator, Picture, allowing_large_images, as_images, load
from stablelearn.vision._network import Network, checksum, load_network, locate

DEFAULT_NETWORK = "facebook/dinov2-small"
CACHE_VARIABLE = "STABLELEARN_CACHE"
# Networks read 224 to 518 pixels a side. A photograph is decoded no larger than this, which is far quicker.
DECODED_SIDE = 1024
# Resizing goes by the shorter side, so a longer strip than this would grow without bound.
MAX_ASPECT = 8


class PretrainedFeatures(TransformerMixin, ImageEstimator):
    """Describe each image by the last layer of a pretrained network. Needs the ``pretrained`` extra.

    An image is a path, a Pillow image, or an array of grey, RGB or RGBA pixels. It is turned upright by its
    EXIF tag, laid on white if transparent, and then resized and cropped as the network's own settings say.
    Images are read a batch at a time, so memory holds only the features.

    Parameters
    ----------
    network : str or path, default="facebook/dinov2-small"
        A name on the Hugging Face hub, or a folder, of a network in the format of Transformers with
        safetensors weights. It is downloaded once. The default is DINOv2 (Oquab et al. 2024).
    cache : path, optional
        A folder in which to keep the features of image files, so that none is computed twice. The default
        is the environment variable ``STABLELEARN_CACHE``; without that, nothing is kept.
    device : str, optional
        A PyTorch device, such as "cpu" or "cuda:1". The default is a GPU if there is one.
    exact : bool, default=False
        Always compute in 32 bits. Otherwise hardware that is faster in bfloat16 uses that.
    batch_size : int, default=16
        How many images go through the network at once.

    Attributes
    ----------
    checksum_ : str
        Of the network's files. `transform` refuses a network whose files have changed since `fit`.
    n_features_out_ : int
    """

    def __init__(
        self,
        network: str | os.PathLike[str] = DEFAULT_NETWORK,
        *,
        cache: str | os.PathLike[str] | None = None,
        device: str | None = None,
        exact: bool = False,
        batch_size: int = 16,
    ) -> None:
        self.network = network
        self.cache = cache
        self.device = device
        self.exact = exact
        self.batch_size = batch_size

    def fit(self, X: Table, y: Vector = None) -> Self:
        """Fetch the network and record its checksum. Nothing is learned from the images."""
        folder = locate(self.network)
        found = checksum(folder)
        self.n_features_out_ = self._extract(as_images(X)[:1], folder, found).shape[1]
        self.checksum_ = found
        return self

    def transform(self, X: Table) -> Array:
        """Each image's features, of shape (n_images, n_features_out_)."""
        check_is_fitted(self)
        images, folder = as_images(X), locate(self.network)
        if checksum(folder) != self.checksum_:
            raise ValueError(
                f"The files of the network {self.network} are not those that this model was fitted with: "
                "restore them, or fit the model again."
            )
        return self._extract(images, folder, self.checksum_)

    @property
    def description(self) -> str:
        """What the features are, for a sentence."""
        return f"{self.n_features_out_:,} outputs of the pretrained network {self.network}"

    def get_feature_names_out(self, input_features: object = None) -> Array:
        """``feature_0``, ``feature_1`` and so on."""
        check_is_fitted(self)
        return np.array([f"feature_{j}" for j in range(self.n_features_out_)], dtype=object)

    def _extract(self, images: list[Picture], folder: Path, digest: str) -> Array:
        size = int(check_number("batch_size", self.batch_size, 1, whole=True))
        features = np.empty((0, 0), np.float32)

        def record(at: int | list[int], found: Array) -> None:
            nonlocal features
            if not features.size:
                features = np.empty((len(images), found.shape[-1]), np.float32)
            features[at] = found

        name = digest[:32] + "-exact" * bool(self.exact)
        with open_cache(self.cache or os.environ.get(CACHE_VARIABLE), name) as cache:
            keys, unknown = [cache.key(image) for image in images], []
            for i, key in enumerate(keys):
                unknown.append(i) if (known := cache.get(key)) is None else record(i, known)
            # If the cache holds every image, PyTorch is not even imported.
            if batches := [unknown[start : start + size] for start in range(0, len(unknown), size)]:
                network = load_network(folder, digest, self.device, bool(self.exact))
                results = track(_run(network, images, batches), "Describing images", len(batches))
                for found, batch in zip(results, batches, strict=True):
                    record(batch, found)
                    cache.put({keys[i]: row for i, row in zip(batch, found, strict=True)})
        return features


def _run(network: Network, images: list[Picture], batches: list[list[int]]) -> Iterator[Array]:
    """Each batch's features. Threads decode the next batch meanwhile, so that a GPU does not wait."""
    with allowing_large_images(), ThreadPoolExecutor(min(os.cpu_count() or 1, len(batches[0]))) as pool:
        decoding = pool.map(_pixels, [images[i] for i in batches[0]])
        for following in [*batches[1:], []]:
            pixels, decoding = list(decoding), pool.map(_pixels, [images[i] for i in following])
            yield network.features(pixels)


def _pixels(image: Picture) -> Array:
    pixels = load(image, "RGB", DECODED_SIDE)[0]
    top, left = np.maximum(np.subtract(pixels.shape[:2], MAX_ASPECT * min(pixels.shape[:2])), 0) // 2
    return pixels[top : pixels.shape[0] - top, left : pixels.shape[1] - left]
