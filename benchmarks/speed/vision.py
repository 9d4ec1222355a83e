"""Counting visual words beside a plain OpenCV loop on one core, which only extracts the descriptors."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from benchmarks.papers.pictures import make_pictures
from benchmarks.speed.command_line import command
from benchmarks.timing import Comparison, seconds
from stablelearn.vision import VisualWords


def _plain_loop(paths: list[str]) -> None:
    threads, sift = cv2.getNumThreads(), cv2.SIFT.create()
    cv2.setNumThreads(1)
    try:
        for path in paths:
            sift.detectAndCompute(cv2.imread(path, cv2.IMREAD_GRAYSCALE), None)
    finally:
        cv2.setNumThreads(threads)


def _from_the_shell(n_images: int) -> Iterator[Comparison]:
    pictures = make_pictures(n_images, agreement=0.8, seed=0)
    with tempfile.TemporaryDirectory() as name:
        folder, model = Path(name, "images"), Path(name, "images.model")
        paths = [folder / label / f"{i}.png" for i, label in enumerate(pictures.labels)]
        for path, image in zip(paths, pictures.images, strict=True):
            path.parent.mkdir(parents=True, exist_ok=True)
            cv2.imwrite(str(path), image)
        plain = seconds(partial(_plain_loop, list(map(str, paths))), 1)
        for arguments in (("fit", folder, "--output", model), ("predict", model, folder)):
            ours = seconds(partial(command, *arguments), 1)
            job = f"`{arguments[0]}` from a shell, {n_images:,} PNGs of 128 x 128"
            yield Comparison(job, ours, "OpenCV loop on one core", plain)


def comparisons(quick: bool) -> Iterator[Comparison]:
    yield from _from_the_shell(20 if quick else 2_000)
    tiles = make_pictures(20, agreement=0.5, seed=0).images
    rng = np.random.default_rng(0)
    # The last size is shrunk to 640 pixels by us and not by the loop, so it shows what a user saves.
    for count, (width, height) in [(300, (200, 200)), (40, (640, 480)), (4, (2400, 1800))]:
        count = max(count // 20, 2) if quick else count
        with tempfile.TemporaryDirectory() as folder:
            paths = [str(Path(folder, f"{i}.jpg")) for i in range(count)]
            across = min(width // 160, 4)
            for path in paths:
                mosaic = np.block(
                    [[tiles[i] for i in row] for row in rng.integers(20, size=(across, across))]
                )
                cv2.imwrite(path, cv2.cvtColor(cv2.resize(mosaic, (width, height)), cv2.COLOR_GRAY2BGR))
            words = VisualWords(n_jobs=2).fit(paths[:20])
            ours, plain = (
                seconds(partial(work, paths), 1 if quick else 3) for work in (words.transform, _plain_loop)
            )
        job = f"Visual words on two cores, {count} JPEGs of {width} x {height}"
        yield Comparison(job, ours, "OpenCV loop on one core", plain, limit=1 / 1.6)
