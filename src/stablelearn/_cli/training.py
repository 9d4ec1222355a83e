"""Split a training file into features, labels and environments, in memory or on a cluster."""

import warnings
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from stablelearn._cli.options import Declared, Reading, named_columns, typed_names
from stablelearn._cli.terminal import note
from stablelearn._core.exceptions import StableLearnWarning
from stablelearn._core.types import Table, Task, Vector
from stablelearn._files.labels import (
    choose_task,
    count_cells,
    read_quantities,
    relabel,
    spell_labels,
    spell_sites,
)
from stablelearn._files.reading import read_whole, refuse_namesakes
from stablelearn._files.request import Request
from stablelearn._tables.cells import GAPS, fold
from stablelearn._tables.columns import CATEGORY, NUMBER, Column, factorize, place
from stablelearn._tables.declaring import declare
from stablelearn._tables.names import find_column

if TYPE_CHECKING:
    from stablelearn._cli.cluster import ClusterTable

# A table's number of rows, and the counts of the cells in its target and its environment.
Counts = tuple[int, list[Counter[Hashable]]]


class Training(NamedTuple):
    X: Table
    y: Vector
    environment: Vector = None
    weight: Vector = None
    groups: Vector = None
    task: Task = None

    def fit_arguments(self, with_environment: bool) -> dict[str, Vector]:
        """Weights are scaled to a mean of 1, so that a survey's do not pass for a census."""
        given = {
            "sample_weight": None if self.weight is None else self.weight / (self.weight.mean() + 1e-300),
            "environment": self.environment if with_environment else None,
            "groups": self.groups,
        }
        return {name: values for name, values in given.items() if values is not None}


class Choice(NamedTuple):
    """The columns that the user named, as typed."""

    target: str | None
    environment: str | None
    drop: Sequence[str]
    declared: Declared
    weight: str | None = None
    group: str | None = None

    def request(self, reading: Reading) -> Request:
        labels = [name for name in (self.target, self.environment, self.group) if name is not None]
        return Request(
            verbatim=[*labels, *typed_names(self.declared.category)],
            needed=[*typed_names(self.declared.number), self.weight or ""],
            **vars(reading),
        )


def in_memory(path: Path, choice: Choice, reading: Reading) -> Training:
    table = read_whole(path, choice.request(reading))
    plan = _plan(table.columns.tolist(), choice, lambda names: [_count(table[names])])
    return plan.split(plan(table))


def on_workers(table: "ClusterTable", choice: Choice) -> Training:
    plan = _plan(table.empty.columns.tolist(), choice, lambda names: table.each(_count, names))
    return plan.split(table.frame(plan))


def _count(labels: pd.DataFrame) -> Counts:
    return len(labels), [count_cells(column) for _, column in labels.items()]


@dataclass(frozen=True)
class _Plan:
    """What the whole table settles. Calling it prepares any part of the table."""

    features: list[str]
    label: str
    site: str | None
    weight: str | None
    group: str | None
    categories: list[str]
    numbers: list[str]
    labels: dict[Hashable, object]
    sites: dict[Hashable, object]
    n_unlabelled: int
    skip_unlabelled: bool
    task: Task

    def __call__(self, table: pd.DataFrame) -> pd.DataFrame:
        y = relabel(table[self.label], self.labels)
        if (missing := y.isna().to_numpy()).any():
            if not self.skip_unlabelled:
                raise ValueError(self._missing_label(table[self.label], int(missing.argmax())))
            table, y = table[~missing], y[~missing]
        prepared = declare(table[self.features], categories=self.categories, numbers=self.numbers)
        prepared[self.label] = y.to_numpy(dtype=pd.Series(self.labels.values()).to_numpy().dtype)
        if self.site is not None:
            prepared[self.site] = relabel(table[self.site], self.sites).infer_objects().to_numpy()
        if self.weight is not None:
            prepared[self.weight] = read_weights(table[self.weight])
        if self.group not in (None, self.site):
            prepared[self.group] = read_groups(table[self.group])
        return prepared

    def _missing_label(self, cells: pd.Series, row: int) -> str:
        others = f" and {self.n_unlabelled - 1:,} more" if self.n_unlabelled > 1 else ""
        cell = "" if pd.isna(cells.iloc[row]) else str(cells.iloc[row]).strip()
        return (
            f"The label {self.label!r} is missing in {place(cells.index, row)}{others}. Fill it in, or leave "
            "such rows out with --skip-unlabelled."
        ) + (
            f" If {cell!r} is a class, name the target in --category."
            if cell and self.task != "regression"
            else ""
        )

    def split(self, table: Table) -> Training:
        others = (self.label, self.site, self.weight, self.group)
        vectors = (None if name is None else table[name] for name in others)
        return Training(table[self.features], *vectors)._replace(task=self.task)


def read_weights(cells: pd.Series) -> np.ndarray:
    weights = Column(NUMBER, text_is_gap=True).encode(cells)
    if (is_wrong := ~np.isfinite(weights) | (weights < 0)).any():
        cell, where = cells.iloc[row := int(is_wrong.argmax())], place(cells.index, row)
        found = "is empty" if pd.isna(cell) or cell == "" else f"holds {str(cell)[:80]!r}"
        raise ValueError(f"The weight {cells.name!r} must be a number of 0 or more, but {where} {found}.")
    return weights


def read_groups(cells: pd.Series) -> np.ndarray:
    """Each row's group as it is written, without stray spaces; None for a gap."""
    rows, distinct = factorize(cells)
    names = [None if fold(cell) in GAPS else str(cell).strip() for cell in distinct]
    return np.array([*names, None], dtype=object)[rows]


def _plan(names: list[str], choice: Choice, count: Callable[[list[str]], Iterable[Counts]]) -> _Plan:
    if choice.target is None:
        raise ValueError(f"Name the column to predict with --target, such as --target {names[-1]!r}.")
    label = names[find_column(names, choice.target)]
    site, weight, group = (
        None if name is None else names[find_column(names, name)]
        for name in (choice.environment, choice.weight, choice.group)
    )
    # Rows may be grouped by their environment. No other column can serve twice.
    jobs = {"target": label, "environment": site, "weight": weight, "group": None if group == site else group}
    for (job, name), (other_job, other) in combinations(jobs.items(), 2):
        if name is not None and name == other:
            raise ValueError(f"{name!r} cannot be both the {job} and the {other_job}.")
    outcomes = [label] if site is None else [label, site]
    unused = {label, site, weight, group, *named_columns(names, choice.drop)}
    if not (features := [name for name in names if name not in unused]):
        raise ValueError(f"No column is left to predict {label!r} from.")
    refuse_namesakes(names, features)
    categories, numbers = (
        named_columns(names, typed) for typed in (choice.declared.category, choice.declared.number)
    )

    n_rows, totals = 0, [Counter[Hashable]() for _ in outcomes]
    for length, counts in count(outcomes):
        n_rows += length
        for total, part in zip(totals, counts, strict=True):
            total.update(part)
    kind = CATEGORY if label in categories else NUMBER if label in numbers else None
    found = choose_task(totals[0], kind)
    if (task := choice.declared.task or found) == "regression":
        labels = read_quantities(totals[0], label, kind)
    else:
        labels = spell_labels(totals[0], label, kind if found == task else CATEGORY)
    if not labels:
        raise ValueError(f"The label {label!r} is missing in every row.")
    n_unlabelled = n_rows - sum(totals[0][cell] for cell in labels)
    if n_unlabelled and choice.declared.skip_unlabelled:
        message = f"Skipped {n_unlabelled:,} of {n_rows:,} rows, which have no label."
        warnings.warn(message, StableLearnWarning, stacklevel=2)
    return _Plan(
        features=features,
        label=label,
        site=site,
        weight=weight,
        group=group,
        categories=[name for name in categories if name not in unused],
        numbers=[name for name in numbers if name not in unused],
        labels=labels,
        sites={} if site is None else spell_sites(totals[1]),
        n_unlabelled=n_unlabelled,
        skip_unlabelled=choice.declared.skip_unlabelled,
        task=task,
    )


def say_task(rows: Training, declared: Declared) -> None:
    """Say when numbers were taken for a quantity, unless the user chose."""
    if declared.task is None and rows.task == "regression":
        note(f"The task is regression, since {rows.y.name} has many numbers. --task overrides that.")
