"""Predict a labelled file, and gather what `evaluate` says of it."""

import copy
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from stablelearn._audit.evaluation import Evaluation, Labelled, cheapest_threshold
from stablelearn._batches.evidence import MIN_ROWS
from stablelearn._cli import images, inputs
from stablelearn._cli.options import Every, Reading
from stablelearn._cli.periods import split_rows
from stablelearn._cli.terminal import note
from stablelearn._cli.training import read_groups, read_weights
from stablelearn._core.exceptions import StableLearnWarning
from stablelearn._core.parallel import in_threads
from stablelearn._core.progress import track
from stablelearn._core.rearrange import take_rows
from stablelearn._core.types import Array, Estimator, Table
from stablelearn._files.labels import encoded_labels
from stablelearn._files.reading import read_batches, read_whole
from stablelearn._tables.columns import place
from stablelearn._tables.groups import group_codes
from stablelearn._tables.outliers import collecting_wild_values
from stablelearn._tables.tally import Tally
from stablelearn._tables.target import Target


class Named(NamedTuple):
    """The columns that the user named, as typed."""

    target: str | None
    by: str | None
    weight: str | None
    group: str | None


@dataclass(frozen=True)
class Scored:
    """A file's predictions, as fitted and perhaps `adapted`. A row without a label has no weight."""

    target: Target
    base_rate: Array
    rows: Labelled
    periods: dict[str, Array] | None
    predictions: Array
    adapted: Array | None = None
    summaries: dict[str | None, str] | None = None

    @classmethod
    def of_table(
        cls,
        model: Estimator,
        path: Path,
        reading: Reading,
        named: Named,
        every: Every,
        adapt: bool,
        skip_unlabelled: bool,
    ) -> Self:
        """Only adapting needs the whole file in memory."""
        named = named._replace(target=inputs.target_name(model, named.target))
        request = inputs.request_for(model.schema_, reading, whole_names=[name for name in named if name])

        def split(table: pd.DataFrame) -> tuple[pd.DataFrame, dict[str, pd.Series]]:
            jobs = named._asdict().items()
            cells = {job: inputs.column(table, name, f"--{job}") for job, name in jobs if name}
            return inputs.features(model, table, [column.name for column in cells.values()]), cells

        def score(table: pd.DataFrame) -> tuple[Array, Tally, dict[str, pd.Series]]:
            X, cells = split(table)
            with collecting_wild_values() as wild:
                return model.target_.predictions_by(model, X), Tally.of(model.schema_, X, wild), cells

        whole = read_whole(path, request) if adapt else None
        tables = read_batches(path, request) if whole is None else [whole]
        predictions, tallies, kept = zip(*in_threads(score, tables), strict=True)
        for sentence in sum(tallies, Tally()).warnings(model.schema_):
            note(f"Warning: {sentence}")
        cells = {job: pd.concat([part[job] for part in kept]) for job in kept[0]}
        rows = _labelled(model.target_, cells, skip_unlabelled)
        periods = split_rows(cells["by"], every) if "by" in cells else None
        base_rate = model.reference_.base_rate
        if len(base_rate) != model.target_.n_predicted:
            base_rate = model.target_.base_rate(rows.y, rows.weight)
        adapted = () if whole is None else adapted_predictions(model, split(whole)[0], periods)
        return cls(model.target_, base_rate, rows, periods, np.vstack(predictions), *adapted)

    @classmethod
    def of_images(cls, model: Estimator, path: Path, named: Named, adapt: bool) -> Self:
        if named.target or named.weight or named.group or named.by not in (None, "context", "class"):
            raise ValueError("Images have no columns to name, but for --by context and --by class.")
        if adapt and named.by == "class":
            raise ValueError("--adapt with --by class would give each class's images away. Leave one out.")
        table = images.labelled_images(model, path)
        X, everyone = model.describe(table), np.arange(len(table))
        rows = Labelled(table["code"].to_numpy(), np.ones(len(table)), everyone)
        periods = split_rows(table[named.by]) if named.by else None
        adapted = adapted_predictions(model, X, periods) if adapt else ()
        counts = model.reference_.pairs.sum(axis=1)
        return cls(model.target_, counts / counts.sum(), rows, periods, model.predict_proba(X), *adapted)

    def summary(self, threshold: float | None, cost_ratio: float | None) -> dict[str, Any]:
        """The scores of all rows and of each period's, as plain data."""
        result = self._of_rows(None, np.arange(len(self.rows.y)), threshold) | {"threshold": threshold}
        if cost_ratio is not None:
            predictions = self.predictions if self.adapted is None else self.adapted
            result["costs"] = cheapest_threshold(predictions[:, 1], self.rows, cost_ratio)
        if self.periods is not None:
            scored = [(name, at) for name, at in self.periods.items() if self.rows.weight[at].any()]
            steps = track(scored, "Scoring", len(scored))
            result["by"] = [{"value": name, **self._of_rows(name, at, threshold)} for name, at in steps]
        return result

    def _of_rows(self, period: str | None, at: Array, threshold: float | None) -> dict[str, Any]:
        at = at[self.rows.weight[at] > 0]
        rows = self.rows.take(at)
        found = Evaluation.of(self.target, self.predictions[at], rows, threshold)
        # To a constant prediction, the rows with one label are one row.
        present, position = np.unique(rows.y, return_inverse=True)
        merged = Labelled(present, np.bincount(position, rows.weight), np.arange(len(present)))
        constant = Evaluation.of(self.target, np.tile(self.base_rate, (len(present), 1)), merged, threshold)
        result = {
            "rows": len(at),
            **found.scores,
            "intervals": found.intervals,
            "base_rate": constant.scores,
            **self.target.rate_data(found.rate),
            "calibration": found.calibration.to_dict("records"),
        }
        if self.adapted is not None and self.summaries is not None:
            after = Evaluation.of(self.target, self.adapted[at], rows, threshold)
            change, intervals = after.change_from(found)
            result["adapted"] = after.scores | {
                "intervals": after.intervals,
                "change": change,
                "change_intervals": intervals,
                "summary": self.summaries.get(period),
            }
        return result


def adapted_predictions(
    model: Estimator, X: Table, periods: dict[str, Array] | None
) -> tuple[Array, dict[str | None, str]]:
    """Each row's prediction after adapting to its period, or to all rows; and what each adaptation did."""
    parts: Iterable[tuple[str | None, Array]] = periods.items() if periods else [(None, np.arange(len(X)))]
    predictions, summaries = np.empty((len(X), model.target_.n_predicted)), {}
    # Each summary already says if its rows were too few, and wild values have been counted.
    with warnings.catch_warnings(action="ignore", category=StableLearnWarning):
        for name, at in track(parts, "Adapting", len(periods or [None])):
            rows = take_rows(X, at)
            adapted = copy.copy(model).adapt(rows)
            predictions[at] = model.target_.predictions_by(adapted, rows)
            summaries[name] = adapted.adaptation_.summary
    if periods and (n_small := sum(len(at) < MIN_ROWS for at in periods.values())):
        note(f"Warning: {n_small:,} periods have under {MIN_ROWS} rows, too few to adapt fully.")
    return predictions, summaries


def _labelled(target: Target, cells: dict[str, pd.Series], skip_unlabelled: bool) -> Labelled:
    labels = cells["target"]
    y = encoded_labels(labels, target)
    if (is_missing := np.isnan(y)).all():
        raise ValueError(f"The label {labels.name!r} is missing in every row.")
    if is_missing.any() and not skip_unlabelled:
        raise ValueError(
            f"The label {labels.name!r} is missing in {place(labels.index, int(is_missing.argmax()))}. Fill "
            "it in, or leave such rows out with --skip-unlabelled."
        )
    if is_missing.any():
        note(f"Warning: Skipped {is_missing.sum():,} of {len(y):,} rows, which have no label.")
    weight = np.where(is_missing, 0.0, 1.0)
    if "weight" in cells:
        weight[~is_missing] = read_weights(cells["weight"][~is_missing])
        if not weight.any():
            raise ValueError(f"The weight {cells['weight'].name!r} is 0 in every row.")
    groups = group_codes(read_groups(cells["group"])) if "group" in cells else np.arange(len(y))
    return Labelled(target.encode(target.labels_of(np.nan_to_num(y))), weight, groups)
