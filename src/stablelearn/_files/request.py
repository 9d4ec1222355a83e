"""What a caller asks of the readers."""

from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from stablelearn._tables.names import name_key
from stablelearn._tables.times import DAY_FIRST, MONTH_FIRST

_MARKS = {"point": ".", "comma": ",", None: None}


@dataclass(frozen=True, kw_only=True)
class Request:
    """The options of `read_table`, and two that a model supplies.

    `needed` columns are read even from a Parquet file's index. `names` are those of a file that has no header
    and just as many columns.
    """

    verbatim: Collection[Hashable] = ()
    needed: Collection[Hashable] = ()
    names: Sequence[str] = ()
    encoding: str | None = None
    decimal: Literal["point", "comma"] | None = None
    date_order: Literal["day-first", "month-first"] | None = None
    sheet: str | None = None
    header: bool | None = None

    def __post_init__(self) -> None:
        if self.decimal not in _MARKS:
            raise ValueError(f"decimal must be 'point' or 'comma', not {self.decimal!r}.")
        if self.date_order not in (None, DAY_FIRST, MONTH_FIRST):
            raise ValueError(f"date_order must be {DAY_FIRST!r} or {MONTH_FIRST!r}, not {self.date_order!r}.")
        if not isinstance(self.header, bool | None):
            raise ValueError(f"header must be True, False or None, not {self.header!r}.")

    @property
    def mark(self) -> str | None:
        return _MARKS[self.decimal]

    def is_verbatim(self, name: str) -> bool:
        return name_key(name) in self._verbatim_keys

    def is_needed(self, name: str) -> bool:
        return self.is_verbatim(name) or name_key(name) in self._needed_keys

    @cached_property
    def _verbatim_keys(self) -> set[str]:
        return set(map(name_key, self.verbatim))

    @cached_property
    def _needed_keys(self) -> set[str]:
        return set(map(name_key, self.needed))
