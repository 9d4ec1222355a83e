"""Count the cells of new rows that a model cannot use. The tallies of batches and partitions add up."""

from collections import Counter
from collections.abc import Collection, Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pandas as pd

from stablelearn._core.output import listing
from stablelearn._tables.outliers import describe_wild_values
from stablelearn._tables.schema import Schema

# A few new levels are normal. From this share of the rows, or this many, a column may have been recoded.
NOTABLE_SHARE, NOTABLE_ROWS = 0.05, 100


@dataclass(frozen=True)
class Tally:
    """By column: the cells that hold a value, those that hold an unknown one, and an example of those.

    `wild` counts the values that prediction took for gaps.
    """

    n_rows: int = 0
    filled: Counter[Hashable] = field(default_factory=Counter)
    unknown: Counter[Hashable] = field(default_factory=Counter)
    examples: dict[Hashable, str] = field(default_factory=dict)
    wild: Counter[Hashable] = field(default_factory=Counter)

    @classmethod
    def of(cls, schema: Schema, frame: pd.DataFrame, wild: Mapping[Hashable, int] | None = None) -> Self:
        tally = cls(len(frame), wild=Counter(wild))
        for j, series in schema.columns_in(frame):
            name, column = schema.names[j], schema.column(j)
            is_filled, is_unknown = column.filled_and_unknown(series)
            tally.filled[name] = int(is_filled.sum())
            if is_unknown.any():
                tally.unknown[name] = int(is_unknown.sum())
                tally.examples[name] = str(series.iloc[int(np.argmax(is_unknown))])[:80]
        return tally

    def __add__(self, other: Self) -> Self:
        return type(self)(
            self.n_rows + other.n_rows,
            self.filled + other.filled,
            self.unknown + other.unknown,
            other.examples | self.examples,
            self.wild + other.wild,
        )

    def warnings(self, schema: Schema, known: Collection[Hashable] = ()) -> Iterator[str]:
        """A sentence for each thing that the user should know, other than gaps in the columns `known`."""
        needed = (name for name, used in zip(schema.names, schema.used, strict=True) if used)
        if self.n_rows and (
            empty := [name for name in needed if not self.filled[name] and name not in known]
        ):
            yield f"All {self.n_rows:,} rows have a gap in {listing(empty)}, which the model uses."
        if self.wild:
            yield describe_wild_values(self.wild, self.n_rows)
        rare_shares = {schema.names[j]: share for j, share in schema.rare_shares.items()}
        for name, count in self.unknown.items():
            if name in known:
                continue
            # By Good and Turing's estimate, new levels are at most as common as training's rarest were.
            expected = rare_shares.get(name, 0) * self.n_rows
            if count - expected - 3 * expected**0.5 >= min(NOTABLE_SHARE * self.n_rows, NOTABLE_ROWS):
                yield (
                    f"In {count:,} of {self.n_rows:,} rows, column {name!r} holds a value that training "
                    f"never saw, such as {self.examples[name]!r}. These count as gaps."
                )
