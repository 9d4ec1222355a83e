"""The largest inputs that stablelearn accepts. Past one, work is refused before it starts."""

from typing import NamedTuple


class Limit(NamedTuple):
    """The most of something, and what a user who has more can do."""

    most: int
    things: str
    way_out: str

    def check(self, count: int, owner: str) -> None:
        """Refuse if `owner`, such as "The table", has more than the limit."""
        if count > self.most:
            raise ValueError(
                f"{owner} has more {self.things} than the limit of {self.most:,}. {self.way_out}"
            )


COLUMNS = Limit(100_000, "dense columns", "Drop some, or pass a sparse matrix.")
SPARSE_COLUMNS = Limit(2**21, "sparse columns", "Drop rare columns, or hash them into fewer.")
CATEGORIES = Limit(100_000, "categories", "Group the rare ones, or drop the column.")
CLASSES = Limit(1_000, "classes", "Check that it is not an id or a measurement, or merge rare classes.")
PERIODS = Limit(1_000, "periods or groups", "Choose a coarser column, or a longer period with --every.")
CONTRIBUTIONS = Limit(2**28, "contributions (rows times columns)", "Explain fewer rows at a time.")
COEFFICIENTS = Limit(
    2**24, "coefficients (columns times classes)", "Drop rare columns, or merge rare classes."
)
