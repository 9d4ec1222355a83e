"""A model's checks of successive batches, and the page that shows them side by side."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from stablelearn._audit import charts
from stablelearn._batches.adaptation import adaptation
from stablelearn._batches.expected import doubts
from stablelearn._batches.findings import MOVED, NO_FAULT
from stablelearn._core.output import listing
from stablelearn._core.types import Array, Estimator, Table

# More columns and periods than these are not drawn, and are folded away.
MAX_DRAWN_COLUMNS, MAX_OPEN_PERIODS = 12, 24
TITLES = {"brier": "Brier score", "accuracy": "accuracy", "auc": "AUC", "rmse": "RMSE"}


@dataclass(frozen=True)
class Period:
    """One batch's `check`, its expected scores as the model stands and once adapted, and its label's mean.

    `cells` holds the rows that were judged, as they came, in the columns that the model's reference covers.
    """

    name: str
    n_rows: int
    table: pd.DataFrame
    expected: dict[str, float]
    adapted: dict[str, float]
    doubts: list[str]
    rate: Array
    cells: Array

    @classmethod
    def of(cls, model: Estimator, name: str, rows: Table, n_rows: int, ignored: Array) -> Self:
        """`rows` stand for `n_rows`, and faults in the input columns `ignored` are known already."""
        found = model._explain(rows)
        after = adaptation(found)
        truth = model._truth(found, after)
        expected, adapted = (
            truth.scores(each._batch_predictions(found)) for each in (model, model._adapted_as(after))
        )
        table, rate = model._check_table(found, ignored), truth.predictions.mean(axis=0)
        return cls(name, n_rows, table, expected, adapted, doubts(found), rate, found.first.X)

    @property
    def broken(self) -> list[Hashable]:
        return self.table.index[self.table["matters"]].tolist()

    @property
    def summary(self) -> str:
        return str(self.table.attrs["summary"])


class Fault(NamedTuple):
    """One kind of fault in one column, over the periods in which it matters, or does not.

    `finding` describes the last.
    """

    column: Hashable
    status: str
    when: str
    cost: float
    matters: bool
    finding: str


@dataclass(frozen=True)
class Timeline:
    """The `periods` of the column `by`, or one batch if that is None."""

    model: Estimator
    by: str | None
    periods: list[Period]
    ignored: list[Hashable]

    @property
    def broken(self) -> list[Hashable]:
        return list(dict.fromkeys(name for period in self.periods for name in period.broken))

    @property
    def main_score(self) -> str:
        """The key of the expected score that is drawn. Lower is better."""
        return next(iter(self.periods[0].expected))

    @property
    def verdict(self) -> str:
        if len(self.periods) == 1:
            return self.periods[0].summary
        if not (count := sum(bool(period.broken) for period in self.periods)):
            return f"Nothing that matters has broken in any of the {len(self.periods):,} batches."
        return (
            f"Broken in {count:,} of {len(self.periods):,} batches: {listing(self.broken, 20, quoted=False)}."
        )

    def doubts(self) -> dict[str, str]:
        """Each reason to doubt the expected scores, with the periods that it applies to."""
        reasons = dict.fromkeys(reason for period in self.periods for reason in period.doubts)
        return {
            reason: self._runs([reason in period.doubts for period in self.periods]) for reason in reasons
        }

    def faults(self) -> list[Fault]:
        """The costliest first."""
        table, faults = self._stacked(), []
        faulty = table[~table["status"].isin(NO_FAULT)]
        for (column, status, matters), rows in faulty.groupby(["column", "status", "matters"], sort=False):
            when = self._runs(np.isin(np.arange(len(self.periods)), rows["period"]).tolist())
            cost, finding = rows["cost"].max(), rows["finding"].iloc[-1]
            faults.append(Fault(column, str(status), when, cost, bool(matters), finding))
        return sorted(faults, key=lambda fault: (not fault.matters, -np.nan_to_num(fault.cost)))

    def _stacked(self) -> pd.DataFrame:
        tables = [period.table.reset_index(names="column") for period in self.periods]
        return pd.concat([table.assign(period=k) for k, table in enumerate(tables)], ignore_index=True)

    def _runs(self, is_marked: list[bool]) -> str:
        """Some periods in words: 2024-01 to 2024-03 and 2024-07."""
        runs = []
        for marked, run in groupby(zip(is_marked, self.periods, strict=True), key=lambda pair: pair[0]):
            names = [period.name for _, period in run] if marked else []
            runs += [f"{names[0]} to {names[-1]}"] if len(names) > 2 else names
        return "every batch" if all(is_marked) and len(is_marked) > 1 else listing(runs, 4, quoted=False)

    def _changed(self, faults: list[Fault]) -> list[Hashable]:
        """The columns with a fault, and then those that moved, the furthest first."""
        table = self._stacked()
        moved = table[table["status"] == MOVED].sort_values("change", ascending=False)["column"]
        names = dict.fromkeys([*(fault.column for fault in faults), *moved])
        return [name for name in names if name not in self.ignored]

    def _column_charts(self, names: list[Hashable]) -> Iterator[tuple[Hashable, list[charts.Chart]]]:
        schema, reference = self.model.schema_, self.model.reference_
        positions = {schema.names[j]: position for position, j in enumerate(reference.columns)}
        for name in (name for name in names if name in positions):
            cells = [period.cells[:, positions[name]] for period in self.periods]
            is_faulty = [name in period.broken for period in self.periods]
            yield name, charts.distribution(schema, reference, positions[name], cells, is_faulty)

    def page(self) -> str:
        """One HTML file that needs no network."""
        from stablelearn._audit.html import TEMPLATES

        faults, periods, classes = self.faults(), self.periods, list(getattr(self.model, "classes_", ()))
        changed, base_rate = self._changed(faults), self.model.reference_.base_rate
        mixes = np.array([period.rate for period in periods])
        main, in_units = self.main_score, self.model.target_.labels_of
        scores = np.array([[period.expected[main], period.adapted[main]] for period in periods])
        if classes:
            mix = charts.class_mix(classes, base_rate if len(base_rate) == len(classes) else None, mixes)
        else:
            mix = charts.label_means(in_units(np.r_[base_rate, mixes[:, 0]]))
        return TEMPLATES.get_template("timeline.html").render(
            timeline=self,
            target=self.model.target_.name,
            faults=faults,
            scores=charts.expected_scores(scores, [bool(period.broken) for period in periods]),
            mix=mix,
            main_title=TITLES[main],
            classes=classes,
            columns=list(self._column_charts(changed[:MAX_DRAWN_COLUMNS])),
            undrawn=listing(changed[MAX_DRAWN_COLUMNS:], 20, quoted=False),
            is_folded=len(periods) > MAX_OPEN_PERIODS,
        )
