"""Open what the user named: a table or a folder of images."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from stablelearn._cli.options import UNDECLARED, Declared, Reading, typed_names
from stablelearn._cli.training import Choice, Training, in_memory
from stablelearn._core.types import Estimator, Table
from stablelearn._files.parquet import parquet_files
from stablelearn._files.reading import read_sample
from stablelearn._files.request import Request
from stablelearn._tables.columns import CATEGORY
from stablelearn._tables.schema import Schema

JUDGED_ROWS = 200_000


def is_image_folder(path: Path) -> bool:
    return path.is_dir() and not parquet_files(path)


def takes_images(model: Estimator) -> bool:
    return hasattr(model, "words_")


def stable_classifier(model: Estimator, path: Path, purpose: str) -> Estimator:
    """The `StableClassifier` in a loaded model, which is the only kind that can judge new rows."""
    classifier = model.classifier_ if takes_images(model) else model
    if not hasattr(classifier, "adapt"):
        kind = type(classifier).__name__
        raise ValueError(f"{purpose} needs a model fitted with --method stable, but {path} holds a {kind}.")
    return classifier


def training_table(
    path: Path,
    target: str | None,
    environment: str | None,
    drop: Sequence[str],
    reading: Reading,
    declared: Declared = UNDECLARED,
    *,
    weight: str | None = None,
    group: str | None = None,
) -> Training:
    return in_memory(path, Choice(target, environment, drop, declared, weight, group), reading)


def request_for(schema: Schema, reading: Reading, keep: Sequence[str] = ()) -> Request:
    """How to read new rows for a model: its categories as written, since 3.10 need not be 3.1."""
    categories = [name for name, kind in zip(schema.names, schema.kinds, strict=True) if kind == CATEGORY]
    return Request(
        verbatim=[*typed_names(keep), *categories],
        needed=[schema.names[j] for j in np.flatnonzero(schema.used)],
        names=list(map(str, schema.names)),
        **vars(reading),
    )


def training_images(folder: Path) -> Training:
    """Image paths, with their classes from `CLASS/` and their environments from `CLASS/CONTEXT/`."""
    from stablelearn._roles.environments import MIN_ROWS

    images = image_table(folder)
    if (loose := images["label"].isna()).any():
        raise ValueError(
            f"{images['path'][loose].iloc[0]} has no class. Put each image in its class's folder."
        )
    # Subfolders that are small, or that no two classes share, are only a way of filing images.
    contexts = images.groupby("context")["label"].agg(["size", "nunique"])
    is_evidence = ((contexts["size"] >= MIN_ROWS) & (contexts["nunique"] > 1)).sum() > 1
    return Training(images["path"], images["label"], images["context"] if is_evidence else None)


def image_table(path: Path) -> pd.DataFrame:
    """The images under a folder, or a single one."""
    from stablelearn.vision import read_image_folder

    if path.is_file():
        return pd.DataFrame({"path": [str(path)], "label": None, "context": None})
    return read_image_folder(path)


def rows_to_judge(model: Estimator, path: Path, reading: Reading) -> tuple[Table, int]:
    """The batch that `check` and `adapt` look at, and how many rows it stands for."""
    if takes_images(model):
        paths = image_table(path)["path"]
        return paths, len(paths)
    return read_sample(path, request_for(model.schema_, reading), JUDGED_ROWS)
