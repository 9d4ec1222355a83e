"""Show where on an image a model looks: Figure 3 of the CRLR paper."""

from collections.abc import Hashable, Mapping
from typing import TYPE_CHECKING

import numpy as np

from stablelearn._core.output import printable
from stablelearn.vision._classifier import ImageClassifier
from stablelearn.vision._images import Picture, load

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PANEL_INCHES, SHOWN_SIDE = 3.2, 1024
# A SIFT descriptor covers six times its keypoint's size, but weights the middle half of that most.
BOX_PER_SIZE = 3


def draw_top_words(
    image: Picture, models: Mapping[str, ImageClassifier], label: Hashable = None, *, n_words: int = 5
) -> "Figure":
    """Draw a box wherever one of a model's top words occurs in an image, for several models side by side.

    Parameters
    ----------
    image : path or array
    models : mapping of str to ImageClassifier
        Fitted models, by the title of their panel.
    label : class, optional
        The class whose words to draw. The default is the one that the first model predicts.
    n_words : int, default=5
        How many of each model's `top_words` to draw. A word may occur several times, or not at all.

    Returns
    -------
    matplotlib.figure.Figure
    """
    from matplotlib.patches import Rectangle

    from stablelearn.plots import AS_TYPED, GREEN, ORANGE, PINK, RED, SKY, NotebookFigure

    if not models:
        raise ValueError("Give at least one model, as {'title': model}.")
    if label is None:
        label = next(iter(models.values())).predict([image])[0]
    pixels, shrink = load(image, "RGB", SHOWN_SIDE)
    height, width = np.multiply(pixels.shape[:2], shrink)
    size = PANEL_INCHES * len(models), PANEL_INCHES * np.clip(height / width, 0.3, 2) + 0.6
    figure, colours = NotebookFigure(size, layout="constrained"), (GREEN, RED, SKY, ORANGE, PINK)
    for panel, (title, model) in enumerate(models.items()):
        ax = figure.add_subplot(1, len(models), panel + 1)
        ax.imshow(pixels, extent=(0, width, height, 0))
        found = model.words_.locate(image)
        found = found[found["word"].isin(model.top_words(label, n_words))]
        for x, y, side in zip(found["x"], found["y"], BOX_PER_SIZE * found["size"], strict=True):
            corner, colour = (x - side / 2, y - side / 2), colours[panel % len(colours)]
            ax.add_patch(Rectangle(corner, side, side, fill=False, edgecolor=colour, linewidth=1.5))
        ax.set(xlim=(0, width), ylim=(height, 0), xticks=[], yticks=[])
        ax.set_title(printable(title), fontsize="medium", **AS_TYPED)
    figure.suptitle(f"Top {n_words} words for {printable(label)}", **AS_TYPED)
    return figure
