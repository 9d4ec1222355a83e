"""Show where on an image a model looks: Figure 3 of the CRLR paper."""

from collections.abc import Hashable, Mapping
from itertools import product
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from stablelearn._core.output import printable
from stablelearn._core.types import Array
from stablelearn.vision._classifier import ImageClassifier
from stablelearn.vision._images import Picture, load

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

PANEL_INCHES, SHOWN_SIDE = 3.2, 1024
# A SIFT descriptor covers six times its keypoint's size, but weights the middle half of that most.
BOX_PER_SIZE = 3
# The image is cut into this many cells a side, and squares of this many cells a side are hidden in turn.
CELLS, HIDDEN, HIDDEN_SIDE = 8, 3, 512


def draw_evidence(image: Picture, models: Mapping[str, ImageClassifier], label: Hashable = None) -> "Figure":
    """Colour each part of an image by what it adds to the odds of a class, for several models side by side.

    A square of the image is hidden, in 100 places in turn, and each part gets the mean fall in the log odds
    while it is hidden (Zeiler and Fergus 2014). That suits any features and any classifier.

    Parameters
    ----------
    image : path or array
    models : mapping of str to ImageClassifier
        Fitted models, by the title of their panel.
    label : class, optional
        The default is the class that the first model predicts.

    Returns
    -------
    matplotlib.figure.Figure
    """
    from matplotlib import colormaps
    from matplotlib.colors import CenteredNorm, ListedColormap

    from stablelearn.plots import AS_TYPED

    label = _chosen_label(image, models, label)
    maps = evidence_maps(image, list(models.values()), label)
    figure, axes, extent = _panels(image, models, "L", margin=0.8)
    colours = colormaps["RdBu_r"](np.linspace(0, 1, 255))
    colours[:, 3] = 0.85 * np.abs(np.linspace(-1, 1, 255))
    scale = CenteredNorm(0, np.abs(maps).max() or 1)
    for ax, falls in zip(axes, maps, strict=True):
        shown = ax.imshow(falls, ListedColormap(colours), scale, extent=extent, interpolation="bicubic")
    figure.colorbar(shown, ax=axes, shrink=0.8, label="Log odds lost when hidden")
    figure.suptitle(f"Evidence for {printable(label)}", **AS_TYPED)
    return figure


def evidence_maps(image: Picture, models: list[ImageClassifier], label: Hashable) -> Array:
    """Each model's mean fall in the log odds of `label` by cell, of shape (n_models, CELLS, CELLS)."""
    positions, pixels = [model._position(label) for model in models], load(image, "RGB", HIDDEN_SIDE)[0]
    # Squares hang over the edges, so that every cell is hidden equally often.
    spans = [np.abs(np.arange(CELLS) - middle) <= HIDDEN // 2 for middle in range(-1, CELLS + 1)]
    squares = np.array([np.outer(down, across) for down, across in product(spans, spans)])
    cell_of = np.ix_(*(np.arange(size) * CELLS // size for size in pixels.shape[:2]))
    blank = pixels.mean(axis=(0, 1)).astype(np.uint8)
    versions = [pixels, *(np.where(square[cell_of][..., None], blank, pixels) for square in squares)]
    maps, tables = [], dict[object, pd.DataFrame]()
    for model, position in zip(models, positions, strict=True):
        # Models on the same network share the slow step.
        if (source := getattr(model.features_, "checksum_", model.features_)) not in tables:
            tables[source] = model.describe(versions)
        logs = np.log(model.predict_proba(tables[source]).astype(float).clip(1e-30))
        log_odds = logs[:, position] - logsumexp(np.delete(logs, position, axis=1), axis=1)
        maps.append(np.tensordot(log_odds[0] - log_odds[1:], squares, 1) / squares.sum(axis=0))
    return np.array(maps)


def draw_top_words(
    image: Picture, models: Mapping[str, ImageClassifier], label: Hashable = None, *, n_words: int = 5
) -> "Figure":
    """Draw a box wherever one of a model's top words occurs in an image, for several models side by side.

    Parameters
    ----------
    image : path or array
    models : mapping of str to ImageClassifier
        Fitted models of visual words, by the title of their panel.
    label : class, optional
        The class whose words to draw. The default is the one that the first model predicts.
    n_words : int, default=5
        How many of each model's `top_words` to draw. A word may occur several times, or not at all.

    Returns
    -------
    matplotlib.figure.Figure
    """
    from matplotlib.patches import Rectangle

    from stablelearn.plots import AS_TYPED, GREEN, ORANGE, PINK, RED, SKY

    label = _chosen_label(image, models, label)
    (figure, axes, _), colours = _panels(image, models, "RGB"), (GREEN, RED, SKY, ORANGE, PINK)
    for panel, (ax, model) in enumerate(zip(axes, models.values(), strict=True)):
        top, found = model.top_words(label, n_words), model.words_.locate(image)
        found = found[found["word"].isin(top)]
        for x, y, side in zip(found["x"], found["y"], BOX_PER_SIZE * found["size"], strict=True):
            corner, colour = (x - side / 2, y - side / 2), colours[panel % len(colours)]
            ax.add_patch(Rectangle(corner, side, side, fill=False, edgecolor=colour, linewidth=1.5))
    figure.suptitle(f"Top {n_words} words for {printable(label)}", **AS_TYPED)
    return figure


def _chosen_label(image: Picture, models: Mapping[str, ImageClassifier], label: Hashable) -> Hashable:
    if not models:
        raise ValueError("Give at least one model, as {'title': model}.")
    return next(iter(models.values())).predict([image])[0] if label is None else label


def _panels(
    image: Picture, titles: Mapping[str, object], mode: str, margin: float = 0
) -> tuple["Figure", list["Axes"], tuple[float, float, float, float]]:
    """The image under each title, and its extent in its own pixels. `margin` is extra width, in inches."""
    from stablelearn.plots import AS_TYPED, NotebookFigure

    pixels, shrink = load(image, mode, SHOWN_SIDE)
    height, width = np.multiply(pixels.shape[:2], shrink)
    size = PANEL_INCHES * len(titles) + margin, PANEL_INCHES * np.clip(height / width, 0.3, 2) + 0.6
    figure, extent = NotebookFigure(size, layout="constrained"), (0, width, height, 0)
    axes = list(figure.subplots(1, len(titles), squeeze=False)[0])
    for ax, title in zip(axes, titles, strict=True):
        ax.imshow(pixels, "gray", vmin=0, vmax=255, extent=extent)
        ax.set(xlim=(0, width), ylim=(height, 0), xticks=[], yticks=[])
        ax.set_title(printable(title), fontsize="medium", **AS_TYPED)
    return figure, axes, extent
