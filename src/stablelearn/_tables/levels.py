"""Which spellings are one level or class. Two become one only when they surely mean the same."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from stablelearn._tables.cells import GAPS, fold, tidy

TRUTH = {"false": 0, "no": 0, "n": 0, "f": 0, "0": 0, "true": 1, "yes": 1, "y": 1, "t": 1, "1": 1}
INITIALS = {"f": "false", "n": "no", "t": "true", "y": "yes"}
_PAIRS = ({"false", "true"}, {"no", "yes"}, {"0", "1"})
# In codes this short, case may be the meaning: a and A, Aa and AA, mW and MW.
_CODE_LETTERS, _SHORT_WORDS = 2, ("no", "ok")
# A spelling with less than this share of its level's rows is a slip of the keyboard.
_SLIP_SHARE = 0.1
_PLAIN_NUMBER = re.compile(r"[+-]?\d+([.,]\d+)?")
_WHOLE_NUMBER = re.compile(r"-?(?:0|[1-9]\d*)(?:\.0+|,0)?")


class Level(NamedTuple):
    """A level's commonest cell, its number of rows, and the positions of all its spellings."""

    cell: object
    n_rows: int
    members: list[int]


def word_key(cell: object) -> str:
    """A cell without its case, its stray spaces or a full stop after a word."""
    text = fold(cell)
    return text[:-1] if text[-1:] == "." and text[-2:-1].isalpha() and text not in GAPS else text


def value_key(cell: object) -> str:
    """`word_key`, but one for all spellings of a number: 7, 07, 7.0 and 7,0."""
    text = word_key(cell)
    if not _PLAIN_NUMBER.fullmatch(text):
        return text
    whole, _, part = text.replace(",", ".").partition(".")
    sign = "-" if whole[0] == "-" else ""
    return f"{sign}{whole.lstrip('+-').lstrip('0') or 0}.{part}".rstrip("0").rstrip(".")


def group_levels(cells: Sequence[object], counts: np.ndarray, gaps: Collection[str] = GAPS) -> list[Level]:
    """The levels among distinct cells that have `counts` rows each, the commonest first."""
    keys = {at: key for at, cell in enumerate(cells) if (key := word_key(cell)) not in gaps}
    numbers = [at for at, key in keys.items() if _PLAIN_NUMBER.fullmatch(key)]
    # 7.0 is a 7 that went through a float, unless it stands among codes such as 7.1 or 07.
    if all(_WHOLE_NUMBER.fullmatch(keys[at]) for at in numbers):
        keys |= {at: value_key(keys[at]) for at in numbers}
    if is_boolean(keys.values()):
        keys = {at: INITIALS.get(key, key) for at, key in keys.items()}
    else:
        keys |= _cased_codes(cells, counts, keys)
    members, sizes = defaultdict(list), counts.tolist()
    for at in sorted(keys, key=sizes.__getitem__, reverse=True):
        members[keys[at]].append(at)
    totals = {key: sum(map(sizes.__getitem__, found)) for key, found in members.items()}
    order = sorted(members, key=lambda key: (-totals[key], value_key(key), key))
    return [Level(cells[members[key][0]], totals[key], members[key]) for key in order]


def _cased_codes(cells: Sequence[object], counts: np.ndarray, keys: dict[int, str]) -> dict[int, str]:
    """Keys that keep their case, for short codes that are common in more than one."""
    codes = {at: key for at, key in keys.items() if len(key) <= _CODE_LETTERS and key.isalpha()}
    rows: dict[str, Counter[str]] = defaultdict(Counter)
    for at, key in codes.items():
        rows[key][tidy(cells[at]).rstrip(".")] += int(counts[at])
    cased = {}
    for at, key in codes.items():
        if len(rows[key]) > 1 and key not in _SHORT_WORDS:
            own = tidy(cells[at]).rstrip(".")
            is_slip = rows[key][own] < _SLIP_SHARE * rows[key].total()
            cased[at] = rows[key].most_common(1)[0][0] if is_slip else own
    return cased


def is_boolean(keys: Iterable[str]) -> bool:
    """Whether the keys are at most one true and its own false. Y is yes, but T, F and N are three."""
    words = {INITIALS.get(key, key) for key in keys}
    return bool(words) and any(words <= pair for pair in _PAIRS)


def has_rival_truths(keys: Iterable[str]) -> bool:
    """Whether a column holds both N and F, or both Y and T, so that its letters may mean other things."""
    words = {INITIALS.get(key, key) for key in keys}
    return {"no", "false"} <= words or {"yes", "true"} <= words


def truth_values(cells: Sequence[object], known: Sequence[str], has_rivals: bool) -> np.ndarray:
    """Each cell as 0, 1 or NaN. Among rivals, a letter counts only as the initial of a `known` level."""
    keys = [value_key(cell) for cell in cells]
    values = dict(TRUTH)
    if has_rivals or has_rival_truths(keys):
        own = {word_key(level)[:1] for level in known}
        values = {key: value for key, value in TRUTH.items() if key not in INITIALS or key in own}
    return np.array([values.get(key, np.nan) for key in keys], dtype=float)


class LevelMatcher:
    """Finds a new cell among a column's levels: as it is spelled, or else the one level that it can mean."""

    def __init__(self, levels: Sequence[str]) -> None:
        self._levels = levels
        self._exact = {tidy(level): code for code, level in enumerate(levels)}
        self._by_word, self._by_value = self._index(word_key), self._index(value_key)
        self._zeros_matter = len(self._by_value) < len(self._by_word)
        self._all_numbers = all(map(_PLAIN_NUMBER.fullmatch, self._by_word))

    def _index(self, key: Callable[[object], str]) -> dict[str, list[int]]:
        codes = defaultdict(list)
        for code, level in enumerate(self._levels):
            codes[key(level)].append(code)
        return dict(codes)

    def code(self, cell: object) -> float:
        """The cell's level, or NaN. A float that two levels would both turn into is an error."""
        if isinstance(cell, float) and len(rivals := self._by_value.get(value_key(cell), [])) > 1:
            first, second = (self._levels[code] for code in rivals[:2])
            raise ValueError(f"{cell} may be the level {first!r} or {second!r}. Read the column as text")
        if (text := tidy(cell)) in self._exact:
            return self._exact[text]
        if found := self._by_word.get(word_key(text)):
            return found[0]
        found = self._by_value.get(key := value_key(text), [])
        if len(found) == 1 and self._is_same_number(text, key, self._levels[found[0]]):
            return found[0]
        return np.nan

    def _is_same_number(self, text: str, key: str, level: str) -> bool:
        """Programs drop the zeros of what they take for a number, in a new cell or in the training cells."""
        if text.replace(",", ".") in (key, f"{key}.0"):
            return True
        if self._zeros_matter or tidy(level).replace(",", ".") not in (key, f"{key}.0"):
            return False
        # Levels that stand beside text were kept as written, so there 3.10 is not 3.1.
        return self._all_numbers or "." not in key
