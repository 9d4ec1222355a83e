"""Decode images as a viewer would show them."""

import math
import os
import warnings
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TypeAlias

import numpy as np
from PIL import Image, ImageOps
from sklearn.base import BaseEstimator
from sklearn.utils import Tags

from stablelearn._core.types import Table

Picture: TypeAlias = str | os.PathLike | Image.Image | np.ndarray


class ImageEstimator(BaseEstimator):
    """An estimator whose input is a sequence of images, not a table."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.string = False, True
        return tags


def as_images(X: Table) -> list:
    if isinstance(X, str | os.PathLike | Image.Image):
        raise ValueError("Give a list of images. For a folder, give read_image_folder(folder)['path'].")
    if hasattr(X, "columns"):
        if len(X.columns) > 1 and "path" not in X.columns:
            raise ValueError("A table of images needs a single column, or one named 'path'.")
        X = X["path" if "path" in X.columns else X.columns[0]]
    if not (images := list(X)):
        raise ValueError("There are no images.")
    return images


def allowing_large_images() -> AbstractContextManager:
    """Pillow warns at half the size that it refuses, which a phone's photograph can reach."""
    return warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning)


def load(image: Picture, mode: str, max_side: int) -> tuple[np.ndarray, float]:
    """An upright, opaque 8-bit image in `mode` ("L" or "RGB") within `max_side`, and how much it shrank."""
    if not isinstance(image, str | os.PathLike):
        picture = image if isinstance(image, Image.Image) else _from_array(np.asarray(image))
        return _normalized(picture, mode, max_side, max(picture.size))
    try:
        # Given a name, Pillow maps an uncompressed TIFF into memory, and then turns it wrongly.
        with Path(image).open("rb") as file, Image.open(file) as picture:
            side = max(picture.size)
            # A JPEG can be decoded straight to a half, a quarter or an eighth of its size.
            picture.draft(
                mode, (max(picture.width * max_side // side, 1), max(picture.height * max_side // side, 1))
            )
            return _normalized(_at_full_depth(picture, image), mode, max_side, side)
    except Image.DecompressionBombError:
        limit = 2 * (Image.MAX_IMAGE_PIXELS or 0) / 1e6
        raise ValueError(f"{image} is over the limit of {limit:.0f} million pixels. Shrink it.") from None
    except (OSError, SyntaxError, ValueError) as error:
        reason = getattr(error, "strerror", None) or "it is damaged, or in a format that cannot be decoded"
        raise ValueError(f"Cannot read the image {image}: {reason}.") from error


def _at_full_depth(picture: Image.Image, path: str | os.PathLike) -> Image.Image:
    """Pillow keeps the high byte of 16-bit colour, which is nearly black if a camera filled only 12 bits."""
    if picture.format not in ("PNG", "TIFF") or picture.mode != "RGB" or np.asarray(picture).max() >= 64:
        return picture
    import cv2

    pixels = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_ANYDEPTH | cv2.IMREAD_COLOR)
    return picture if pixels is None else _from_array(pixels[..., ::-1])


def _from_array(pixels: np.ndarray) -> Image.Image:
    pixels = pixels[..., 0] if pixels.shape[2:] == (1,) else pixels
    if (
        pixels.dtype.kind not in "biuf"
        or pixels.ndim < 2
        or pixels.shape[2:] not in [(), (3,), (4,)]
        or not pixels.size
    ):
        raise ValueError(
            f"An image must be a path, or grey, RGB or RGBA pixels, not an array of shape {pixels.shape}."
        )
    return Image.fromarray(_eight_bit(pixels))


def _eight_bit(pixels: np.ndarray) -> np.ndarray:
    """Values up to 1 or up to 255 keep their scale. Any others are stretched over the whole range."""
    if pixels.dtype == np.uint8:
        return pixels
    pixels = np.nan_to_num(pixels.astype(np.float32), posinf=0, neginf=0)
    low, high = min(pixels.min(), 0), pixels.max()
    high = 1 if high <= 1 else max(high, 255)
    return ((pixels - low) * (255 / (high - low))).round().astype(np.uint8)


def _normalized(picture: Image.Image, mode: str, max_side: int, side: int) -> tuple[np.ndarray, float]:
    picture = ImageOps.exif_transpose(picture)
    if picture.mode.startswith(("I", "F")):
        picture = Image.fromarray(_eight_bit(np.asarray(picture)))
    if picture.has_transparency_data:
        picture = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.convert("RGBA"))
    # A thin strip is widened, or it would shrink to no pixels.
    least = math.ceil(max(picture.size) / max_side)
    picture = picture.convert(mode).resize((max(picture.width, least), max(picture.height, least)))
    picture.thumbnail((max_side, max_side))
    return np.asarray(picture), side / max(picture.size)
