"""Open what the user named: a table, a folder of images, or Parquet files on a Dask cluster."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from stablelearn._cli.options import Reading, named_columns
from stablelearn._files.labels import one_spelling, read_labels
from stablelearn._files.reading import parquet_files, read_sample, read_table
from stablelearn._tables.names import find_column

JUDGED_ROWS = 200_000
PARTITIONS_AT_ONCE = 8


class Training(NamedTuple):
    X: Any
    y: Any
    environment: Any


def is_image_folder(path: Path) -> bool:
    return path.is_dir() and not parquet_files(path)


def takes_images(model: Any) -> bool:
    return hasattr(model, "words_")


def stable_classifier(model: Any, path: Path, purpose: str) -> Any:
    """The `StableClassifier` in a loaded model, which is the only kind that can judge new rows."""
    classifier = model.classifier_ if takes_images(model) else model
    if not hasattr(classifier, "adapt"):
        kind = type(classifier).__name__
        raise ValueError(f"{purpose} needs a model fitted with --method stable, but {path} holds a {kind}.")
    return classifier


def training_table(
    path: Path, target: str | None, environment: str | None, drop: Sequence[str], reading: Reading
) -> Training:
    labels = [name for name in (target, environment) if name is not None]
    table = read_table(path, verbatim=labels, **vars(reading))
    X, y, sites = split_columns(table, target, environment, drop)
    return Training(X, read_labels(y), None if sites is None else one_spelling(sites))


def split_columns(table: Any, target: str | None, environment: str | None, drop: Sequence[str]) -> Training:
    names = list(table.columns)
    if target is None:
        raise ValueError(f"Name the column to predict with --target, such as --target {names[-1]!r}.")
    label = names[find_column(names, target)]
    site = None if environment is None else names[find_column(names, environment)]
    if site == label:
        raise ValueError(f"{label!r} cannot be both the target and the environment.")
    unused = {label, site, *named_columns(names, drop)}
    if not (features := [name for name in names if name not in unused]):
        raise ValueError(f"No column is left to predict {label!r} from.")
    return Training(table[features], table[label], None if site is None else table[site])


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


def rows_to_judge(model: Any, path: Path, reading: Reading) -> tuple[Any, int]:
    """The batch that `check` and `adapt` look at, and how many rows it stands for."""
    if takes_images(model):
        paths = image_table(path)["path"]
        return paths, len(paths)
    return read_sample(path, JUDGED_ROWS, **vars(reading))


@contextmanager
def on_cluster(path: Path, scheduler: str) -> Iterator[Any]:
    """Parquet files as a Dask frame, computed by `scheduler`, or by this process if that is "local"."""
    import dask.dataframe
    from distributed import Client

    if not (files := [str(file.resolve()) for file in parquet_files(path)]):
        raise ValueError(f"--scheduler needs a Parquet file or a folder of them, and {path} is neither.")
    if scheduler == "local":
        yield dask.dataframe.read_parquet(files)
        return
    try:
        client = Client(scheduler, timeout="10s")
    except OSError:
        raise ValueError(f"No Dask scheduler answers at {scheduler}.") from None
    with client:
        yield dask.dataframe.read_parquet(files)


def computed_in_order(table: Any, compute: Callable[..., Any], *args: Any) -> Iterator[Any]:
    """`compute(partition, *args)` for each partition of a Dask frame, gathered a few at a time."""
    import dask

    shared = [dask.delayed(arg, traverse=False) for arg in args]
    parts = [dask.delayed(compute)(partition, *shared) for partition in table.to_delayed()]
    for start in range(0, len(parts), PARTITIONS_AT_ONCE):
        yield from dask.compute(*parts[start : start + PARTITIONS_AT_ONCE])
