"""Features on disk, by the content of the image file and the network that they came from."""

import hashlib
import os
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from stablelearn._core.types import Array
from stablelearn.vision._images import Picture

# Seconds to wait for another process that is writing.
PATIENCE = 60


@dataclass(frozen=True)
class FeatureCache:
    """Holds nothing without a `database`. Only files are cached: an array's hash would cost too much."""

    database: sqlite3.Connection | None

    def key(self, image: Picture) -> bytes | None:
        if self.database is None or not isinstance(image, str | os.PathLike) or not Path(image).is_file():
            return None
        with Path(image).open("rb") as file:
            return hashlib.file_digest(file, "sha256").digest()

    def get(self, key: bytes | None) -> Array | None:
        if self.database is None or key is None:
            return None
        row = self.database.execute("SELECT features FROM images WHERE digest = ?", [key]).fetchone()
        return row and np.frombuffer(row[0], "<f4")

    def put(self, features: Mapping[bytes | None, Array]) -> None:
        if self.database is not None:
            rows = [(key, row.astype("<f4").tobytes()) for key, row in features.items() if key]
            with self.database:
                self.database.executemany("INSERT OR REPLACE INTO images VALUES (?, ?)", rows)


@contextmanager
def open_cache(folder: str | os.PathLike[str] | None, name: str) -> Iterator[FeatureCache]:
    """The cache `name` in `folder`. Each batch is committed, so an interrupted run resumes."""
    if not folder:
        yield FeatureCache(None)
        return
    path = Path(folder).expanduser() / f"{name}.sqlite"
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with closing(sqlite3.connect(path, PATIENCE)) as database:
            database.execute("CREATE TABLE IF NOT EXISTS images (digest BLOB PRIMARY KEY, features BLOB)")
            yield FeatureCache(database)
    except sqlite3.Error as error:
        raise ValueError(f"Cannot use the cache {path} ({error}). Delete it, or name another.") from error
