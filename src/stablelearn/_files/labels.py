"""Turn a file's target or environment column into labels, spelled as the user spelled them."""

import re
import warnings
from collections import Counter
from collections.abc import Collection, Hashable, Mapping

import numpy as np
import pandas as pd

from stablelearn._core.exceptions import StableLearnWarning
from stablelearn._core.output import listing
from stablelearn._core.types import Task
from stablelearn._tables.cells import BLANKS, GAPS, fold, read_numbers
from stablelearn._tables.columns import CATEGORY, FEW_LEVELS, NUMBER, cell_counts, factorize, place
from stablelearn._tables.levels import (
    LevelMatcher,
    group_levels,
    is_boolean,
    truth_values,
    value_key,
    word_key,
)
from stablelearn._tables.quantity import suits_regression
from stablelearn._tables.target import Classes, Target

_INTEGER = re.compile(r"0|-?[1-9]\d{0,17}")
_PADDED = re.compile(r"0\d")
_NO_LABEL = GAPS | BLANKS
# Where this share of a target's distinct cells are numbers, the rest are slips and not further classes.
MOSTLY_NUMBERS = 0.9


def count_cells(column: pd.Series) -> Counter[Hashable]:
    """The rows of each distinct cell. The counts of a table's parts add up."""
    rows, distinct = factorize(column)
    return Counter(dict(zip(distinct, cell_counts(rows, distinct).tolist(), strict=True)))


def choose_task(counts: Mapping[Hashable, int], declared: str | None = None) -> Task:
    """Regression for a target of many numbers that are no codes, even if a few cells are not numbers."""
    cells = [cell for cell in counts if not _is_gap(cell)]
    numbers = _as_numbers(cells)
    if declared == CATEGORY or (declared != NUMBER and len(numbers) < MOSTLY_NUMBERS * len(cells)):
        return "classification"
    values, position = np.unique(list(numbers.values()), return_inverse=True)
    rows = np.bincount(position, [counts[cell] for cell in numbers])
    are_codes = not (values % 1).any() and any(_PADDED.match(str(cell)) for cell in numbers)
    return "regression" if suits_regression(values, rows) and not are_codes else "classification"


def read_quantities(counts: Mapping[Hashable, int], name: str, declared: str | None = None) -> dict:
    """The number in each cell of a target. A cell that is left out is a missing label."""
    numbers = _as_numbers([cell for cell in counts if not _is_gap(cell)])
    for cell in counts:
        if cell not in numbers and declared != NUMBER and not _is_gap(cell):
            raise ValueError(
                f"The target {name!r} is a quantity, but it holds {str(cell)[:80]!r}. Correct that cell, or "
                "leave it empty."
            )
    return numbers


def _is_gap(cell: Hashable) -> bool:
    return fold(cell) in _NO_LABEL


def spell_labels(
    counts: Mapping[Hashable, int], name: str, declared: str | None = None
) -> dict[Hashable, object]:
    """The label that each cell of a target stands for. A cell that is left out is a missing label."""
    if declared == NUMBER:
        return _as_numbers(list(counts))
    labels = _spell(counts, {""} if declared == CATEGORY else _gaps(list(counts)))
    classes = list(dict.fromkeys(labels.values()))
    if declared == CATEGORY:
        return {cell: str(label) for cell, label in labels.items()}
    if "na" in map(fold, classes):
        message = f"NA is taken for a class of {name!r}. If it marks a missing label, empty those cells."
        warnings.warn(message, StableLearnWarning, stacklevel=2)
    values = read_numbers(classes).values
    are_whole = (values % 1 == 0).all() and not any(_PADDED.match(str(label)) for label in classes)
    if len(classes) > FEW_LEVELS and are_whole:
        return {cell: int(value) for cell, value in _as_numbers(list(labels)).items()}
    if any(isinstance(label, float) and label % 1 for label in classes):
        return {cell: str(label) for cell, label in labels.items()}
    return labels


def spell_sites(counts: Mapping[Hashable, int]) -> dict[Hashable, object]:
    """The environment that each cell stands for."""
    return _spell(counts, _gaps(list(counts)))


def _as_numbers(cells: list[Hashable]) -> dict:
    pairs = zip(cells, read_numbers(cells).values.tolist(), strict=True)
    return {cell: value for cell, value in pairs if np.isfinite(value)}


def _gaps(cells: list[Hashable]) -> frozenset[str]:
    """What marks a missing label. Among codes such as EU and AS, NA is one more; elsewhere R wrote it."""
    others = [str(cell).strip() for cell in cells if fold(cell) not in GAPS | BLANKS]
    if not np.isnan(read_numbers(others).values).any():
        return GAPS | BLANKS
    are_codes = all(text.isupper() or len(text) <= 2 for text in others)
    return GAPS - {"na"} if are_codes and not is_boolean(map(word_key, others)) else GAPS


def _spell(counts: Mapping[Hashable, int], gaps: Collection[str]) -> dict[Hashable, object]:
    """For each cell that is no gap, the commonest spelling of its level. Whole numbers are int."""
    cells = list(counts)
    levels = group_levels(cells, np.array(list(counts.values())), gaps)
    labels = [level.cell for level in levels]
    if not all(isinstance(label, bool | int | float) for label in labels):
        texts = [str(label).strip() for label in labels]
        labels = list(map(int, texts) if all(map(_INTEGER.fullmatch, texts)) else texts)
    return {cells[at]: label for level, label in zip(levels, labels, strict=True) for at in level.members}


def relabel(column: pd.Series, labels: Mapping[Hashable, object]) -> pd.Series:
    """The column with each cell's label, and None for a cell that has none."""
    rows, distinct = factorize(column)
    cells = np.array([*map(labels.get, distinct), None], dtype=object)[rows]
    return pd.Series(cells, index=column.index, name=column.name, dtype=object)


def encoded_labels(cells: pd.Series, target: Target) -> np.ndarray:
    """Each cell as a fitted model's target encodes it, however it is spelled; NaN for a missing label."""
    if isinstance(target, Classes):
        return np.where((codes := class_codes(cells, target.labels)) < 0, np.nan, codes)
    values = relabel(cells, read_quantities(count_cells(cells), str(cells.name))).to_numpy().astype(float)
    is_known = ~np.isnan(values)
    values[is_known] = target.encode(values[is_known])
    return values


def class_codes(cells: pd.Series, classes: np.ndarray) -> np.ndarray:
    """Each cell's position among a model's classes, however it is spelled; -1 for a missing label."""
    levels, (rows, distinct) = list(map(str, classes.tolist())), factorize(cells)
    codes = np.array(list(map(LevelMatcher(levels).code, distinct)), dtype=float)
    if is_boolean(map(value_key, levels)):
        of_truth = np.r_[np.argsort(truth_values(levels, levels, False)), np.nan]
        truths = np.nan_to_num(truth_values(distinct, levels, False), nan=-1).astype(int)
        codes = np.where(np.isnan(codes), of_truth[truths], codes)
    for at in np.flatnonzero(np.isnan(codes)).tolist():
        if not _is_gap(distinct[at]):
            raise ValueError(
                f"The label {cells.name!r} is {str(distinct[at])[:80]!r} in "
                f"{place(cells.index, int(np.argmax(rows == at)))}, but the model's classes are "
                f"{listing(levels)}."
            )
    return np.nan_to_num(np.r_[codes, np.nan], nan=-1).astype(int)[rows]
