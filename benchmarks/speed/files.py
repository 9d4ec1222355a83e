"""Reading each kind of file, writing predictions, and the model file."""

import pickle
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import stablelearn
from benchmarks.speed.command_line import table
from benchmarks.timing import Comparison, compare
from stablelearn._files.writing import csv_lines, json_lines
from stablelearn._tables.schema import Schema


def comparisons(quick: bool) -> Iterator[Comparison]:
    with tempfile.TemporaryDirectory() as name:
        n_rows = 2_000 if quick else 1_000_000
        yield from reading(Path(name), table(n_rows))
        yield from writing(n_rows)
        yield model_file(Path(name))


def encoded(path: Path) -> np.ndarray:
    frame = stablelearn.read_table(path)
    return Schema.infer(frame.head(200_000)).encode(frame)


def reading(folder: Path, frame: pd.DataFrame) -> Iterator[Comparison]:
    read, size = stablelearn.read_table, f"{len(frame):,} x 12"
    frame.to_csv(path := folder / "plain.csv", index=False)
    plain = "`pandas.read_csv`", partial(pd.read_csv, path)
    yield compare(f"read a CSV, {size}", partial(read, path), *plain, limit=2)
    yield compare("read it, infer the schema, encode", partial(encoded, path), *plain)

    style = {"sep": ";", "decimal": ",", "encoding": "utf-16"}
    frame.to_csv(path := folder / "european.csv", index=False, **style)
    told = "`pandas.read_csv`, told the style", partial(pd.read_csv, path, **style)
    yield compare(
        "read it in UTF-16, with semicolons and decimal commas", partial(read, path), *told, limit=2
    )

    frame.to_parquet(path := folder / "table.parquet")
    plain = "`pandas.read_parquet`", partial(pd.read_parquet, path)
    yield compare(f"read Parquet, {size}", partial(read, path), *plain, limit=1.5)

    frame[::20].to_excel(path := folder / "book.xlsx", index=False)
    plain = "`pandas.read_excel`, calamine", partial(pd.read_excel, path, engine="calamine")
    yield compare(f"read xlsx, {len(frame) // 20:,} x 12", partial(read, path), *plain)


def writing(n_rows: int) -> Iterator[Comparison]:
    chance = np.random.default_rng(0).random(n_rows)
    scores = pd.DataFrame(
        {"prediction": np.where(chance > 0.5, "yes", "no"), "no": 1 - chance, "yes": chance}
    )
    plain = "`DataFrame.to_csv`", partial(scores.to_csv, index=False)
    yield compare(f"write {n_rows:,} predictions as CSV", partial(csv_lines, scores, ","), *plain)
    plain = (
        "`DataFrame.to_json`, 15 digits",
        partial(scores.to_json, orient="records", lines=True, double_precision=15),
    )
    yield compare("write them as JSON Lines", partial(json_lines, scores), *plain)


def model_file(folder: Path) -> Comparison:
    frame = table(2_000)
    model = stablelearn.StableClassifier().fit(frame.drop(columns="label"), frame["label"])

    def saved() -> None:
        stablelearn.save(model, folder / "saved.model")
        stablelearn.load(folder / "saved.model")

    def pickled() -> None:
        (folder / "saved.pickle").write_bytes(pickle.dumps(model))
        pickle.loads((folder / "saved.pickle").read_bytes())

    return compare("`save` and `load`, StableClassifier", saved, "pickle", pickled)
