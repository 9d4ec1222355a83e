"""Generated pictures of an object on a background, where the truth about each pixel is known.

The object is a grey disc with five marks. Each mark is of its class's kind four times in five, so even a
perfect reader of the object errs on 5.8% of the pictures, and a background that agrees is worth using.
"""

from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

SIDE, RADIUS = 128, 34
CLASSES, CONTEXTS = ("crosses", "triangles"), ("grass", "snow")
MARKS, FAITHFUL_MARKS = 5, 0.8


class Pictures(NamedTuple):
    images: list[np.ndarray]
    labels: np.ndarray
    contexts: np.ndarray
    centres: np.ndarray


def make_pictures(n_images: int, agreement: float, seed: int) -> Pictures:
    """Pictures in which crosses lie on grass, and triangles on snow, with chance `agreement`."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(2, size=n_images)
    contexts = np.where(rng.random(n_images) < agreement, labels, 1 - labels)
    centres = rng.uniform(RADIUS + 2, SIDE - RADIUS - 2, (n_images, 2))
    images = [_draw(*case, rng) for case in zip(labels, contexts, centres, strict=True)]
    return Pictures(images, np.take(CLASSES, labels), np.take(CONTEXTS, contexts), centres)


def write_pictures(pictures: Pictures, folder: Path) -> list[Path]:
    """Save them as CLASS/CONTEXT/NUMBER.png."""
    paths = [folder.joinpath(*names, f"{i}.png") for i, names in enumerate(zip(*pictures[1:3], strict=True))]
    for path, image in zip(paths, pictures.images, strict=True):
        path.parent.mkdir(parents=True, exist_ok=True)
        cv2.imwrite(str(path), image)
    return paths


def _draw(label: int, context: int, centre: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    image = np.full((SIDE, SIDE), 128, np.uint8)
    for place in rng.uniform(0, SIDE, (rng.integers(25, 50), 2)):
        if context:
            cv2.circle(image, _pixels(place).tolist(), int(rng.integers(2, 4)), 245, -1, cv2.LINE_AA)
        else:
            blade = _around(place, rng.uniform(4, 7), 2, rng.normal(np.pi / 2, 0.3))
            cv2.line(image, *_pixels(blade).tolist(), 30, 2, cv2.LINE_AA)
    cv2.circle(image, _pixels(centre).tolist(), RADIUS, 150, -1, cv2.LINE_AA)
    for place in _around(centre, 0.6 * RADIUS, MARKS, rng.uniform(0, 7)):
        size, turn = rng.uniform(7, 9), rng.uniform(0, 7)
        if (rng.random() < FAITHFUL_MARKS) == label:
            cv2.fillConvexPoly(image, _pixels(_around(place, size, 3, turn)), 20, cv2.LINE_AA)
        else:
            ends = _pixels(_around(place, size, 4, turn)).tolist()
            for arm in (ends[::2], ends[1::2]):
                cv2.line(image, *arm, 255, 2, cv2.LINE_AA)
    return np.clip(image + rng.normal(0, 4, image.shape), 0, 255).astype(np.uint8)


def _around(centre: np.ndarray, radius: float, count: int, turn: float) -> np.ndarray:
    angles = turn + np.arange(count) * 2 * np.pi / count
    return centre + radius * np.column_stack([np.cos(angles), np.sin(angles)])


def _pixels(points: np.ndarray) -> np.ndarray:
    return points.round().astype(np.int32)
