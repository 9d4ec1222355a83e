"""Visual words beside a plain OpenCV loop on one core, and a network's features beside a plain loop."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from benchmarks.papers.pictures import make_pictures, write_pictures
from benchmarks.speed.command_line import command
from benchmarks.timing import Comparison, compare, seconds
from stablelearn.vision import PretrainedFeatures, VisualWords
from stablelearn.vision._network import is_installed
from stablelearn.vision._pretrained import DEFAULT_NETWORK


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
        paths = write_pictures(pictures, folder)
        plain = seconds(partial(_plain_loop, list(map(str, paths))), 1)
        for arguments in (
            ("fit", folder, "--features", "words", "--output", model),
            ("predict", model, folder),
        ):
            ours = seconds(partial(command, *arguments), 1)
            job = f"`{arguments[0]}` from a shell, {n_images:,} PNGs of 128 x 128"
            yield Comparison(job, ours, "OpenCV loop on one core", plain)


def _photographs(folder: str, count: int, width: int, height: int) -> list[str]:
    tiles, rng = make_pictures(20, agreement=0.5, seed=0).images, np.random.default_rng(0)
    paths, across = [str(Path(folder, f"{i}.jpg")) for i in range(count)], min(width // 160, 4)
    for path in paths:
        mosaic = np.block([[tiles[i] for i in row] for row in rng.integers(20, size=(across, across))])
        cv2.imwrite(path, cv2.cvtColor(cv2.resize(mosaic, (width, height)), cv2.COLOR_GRAY2BGR))
    return paths


def _network_features() -> Iterator[Comparison]:
    import torch
    from transformers import AutoImageProcessor, AutoModel

    processor, network = (kind.from_pretrained(DEFAULT_NETWORK) for kind in (AutoImageProcessor, AutoModel))

    @torch.inference_mode()
    def plain_loop(paths: list[str]) -> None:
        for start in range(0, len(paths), 16):
            images = [Image.open(path).convert("RGB") for path in paths[start : start + 16]]
            network(**processor(images, return_tensors="pt")).pooler_output.numpy()

    for (width, height), exact in [((200, 200), False), ((200, 200), True), ((4000, 3000), False)]:
        with tempfile.TemporaryDirectory() as folder:
            paths = _photographs(folder, 16, width, height)
            ours = partial(PretrainedFeatures(exact=exact).fit(paths).transform, paths)
            job = f"DINOv2's features{', `exact=True`' * exact}, 16 JPEGs of {width} x {height}"
            # In 32 bits the arithmetic is the loop's own, so the limit allows for noise.
            yield compare(job, ours, "A plain batched loop", partial(plain_loop, paths), 1.05 if exact else 1)


def comparisons(quick: bool) -> Iterator[Comparison]:
    yield from _from_the_shell(20 if quick else 2_000)
    # The last size is shrunk to 640 pixels by us and not by the loop, so it shows what a user saves.
    for count, (width, height) in [(300, (200, 200)), (40, (640, 480)), (4, (2400, 1800))]:
        count = max(count // 20, 2) if quick else count
        with tempfile.TemporaryDirectory() as folder:
            paths = _photographs(folder, count, width, height)
            words = VisualWords(n_jobs=2).fit(paths[:20])
            ours, plain = (
                seconds(partial(work, paths), 1 if quick else 3) for work in (words.transform, _plain_loop)
            )
        job = f"Visual words on two cores, {count} JPEGs of {width} x {height}"
        yield Comparison(job, ours, "OpenCV loop on one core", plain, limit=1 / 1.6)
    if is_installed() and not quick:
        yield from _network_features()
