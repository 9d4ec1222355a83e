"""Find the images in a folder, and read their classes and contexts from the subfolders' names."""

import os
import re
from collections.abc import Hashable, Iterable, Iterator
from pathlib import Path
from typing import Literal, TypeAlias

import pandas as pd

from stablelearn._core.output import listing

# HEIC cannot be decoded, but is listed so that such photographs are named in an error and not passed over.
SUFFIXES = re.compile(r"\.(avif|bmp|gif|hei[cf]|jfif|jp2|jpe?g|p[gp]m|png|tiff?|webp)", re.IGNORECASE)

Layout: TypeAlias = Literal["class/context", "context/class"]


def read_image_folder(
    folder: str | os.PathLike, layout: Layout | None = None, *, classes: Iterable[Hashable] = ()
) -> pd.DataFrame:
    """List the images under a folder laid out as ``CLASS/``, ``CLASS/CONTEXT/`` or ``CONTEXT/CLASS/``.

    Hidden files, and files whose suffix is not an image's, are passed over. Nothing is decoded yet.

    Parameters
    ----------
    folder : path
    layout : {"class/context", "context/class"}, optional
        The order of two levels of subfolders. By default the classes come first, unless only the second
        level has several names, or that level holds more of the `classes`.
    classes : list, optional
        The classes, if they are known, as from a fitted model.

    Returns
    -------
    pandas.DataFrame
        One row per image, sorted by path, with the columns ``path``, ``label`` and ``context``. The last two
        are missing where the image lies in no such subfolder. ``attrs["layout"]`` is the order that was
        taken. If the other order would fit as well, ``attrs["assumed"]`` says so in a sentence.
    """
    if layout not in (None, "class/context", "context/class"):
        raise ValueError(f"layout must be 'class/context' or 'context/class', not {layout!r}.")
    root = Path(folder)
    rows = [(str(path), *(*path.relative_to(root).parts[:-1], None, None)[:2]) for path in _walk(root, set())]
    if not rows:
        raise ValueError(f"{root} holds no images (JPEG, PNG, TIFF, WebP, AVIF, GIF or BMP).")
    images, assumed = pd.DataFrame(rows, columns=["path", "label", "context"]), None
    outer, inner = images["label"], images["context"]
    layout = layout or _evident_layout(outer, inner, set(map(str, classes)))
    if layout is None:
        first, second = (listing(names.dropna().unique(), 4) for names in (outer, inner))
        assumed = f"Assumed that the classes are {first}, and that the contexts are {second}."
    elif layout == "context/class":
        images = images.assign(label=inner, context=outer)
    images.attrs = {"layout": layout or "class/context", "assumed": assumed}
    return images


def _evident_layout(outer: pd.Series, inner: pd.Series, classes: set[str]) -> Layout | None:
    in_outer, in_inner = (names.isin(classes).sum() for names in (outer, inner))
    if in_outer != in_inner:
        return "class/context" if in_outer > in_inner else "context/class"
    # Every image needs a class, and there must be two classes.
    if inner.isna().any() or inner.nunique() < 2:
        return "class/context"
    if outer.nunique() < 2:
        return "context/class"
    # Classes would recur from one context to the next.
    return None if outer.groupby(inner).nunique().max() > 1 else "class/context"


def _walk(folder: Path, above: set[Path]) -> Iterator[Path]:
    # A link back to a folder above would list its images again and again.
    if (real := folder.resolve()) in above:
        return
    for path in sorted(folder.iterdir()):
        if path.name.startswith((".", "__MACOSX")):
            continue
        if path.is_dir():
            yield from _walk(path, above | {real})
        elif SUFFIXES.fullmatch(path.suffix):
            yield path
