"""Bar charts with training on the left and a bar for each period, as data for `templates/timeline.html`.

The page draws them at the width of the screen, so their text is as legible for 200 periods as for one.
"""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from stablelearn._batches.reference import Reference
from stablelearn._core.types import Array
from stablelearn._tables.columns import DATE
from stablelearn._tables.schema import Schema

# Okabe and Ito's colours, which people with any common colour blindness can tell apart.
BLUE, SKY, RED, INK, GREY, PALE = "#0072b2", "#a9d6f2", "#d55e00", "#1c2430", "#7f8790", "#dde2e8"
LEVEL_COLOURS = (BLUE, "#e69f00", "#009e73", "#cc79a7", "#56b4e9")
QUANTILES = np.array([0.05, 0.25, 0.5, 0.75, 0.95])
# A number's gaps get a chart of their own if their share moves by this much.
NOTABLE_GAPS = 0.05


class Span(NamedTuple):
    """A piece of a bar, from `low` to `high` as shares of the chart's height. A line has no height."""

    low: float
    high: float
    colour: str


class Chart(NamedTuple):
    """`ticks` are labels by height, `key` is labels by colour, and `is_marked` flags faults that matter."""

    training: list[Span]
    periods: list[list[Span]]
    ticks: dict[float, str]
    key: dict[str, str]
    is_marked: Sequence[bool] = ()


def expected_scores(scores: Array, is_broken: list[bool]) -> Chart:
    """`scores`, of shape (n_periods, 2), has the scores as the model stands and after adapting."""
    _, top, ticks = _axis(0, scores.max())
    periods = [
        [Span(0, score / top, RED if broken else SKY), Span(after / top, after / top, INK)]
        for (score, after), broken in zip(scores, is_broken, strict=True)
    ]
    key = {SKY: "as it stands", RED: "with a fault that matters", INK: "after adapting"}
    return Chart([], periods, ticks, key)


def class_mix(classes: list[Hashable], training: Array | None, periods: Array) -> Chart:
    """`periods` has the shape (n_periods, n_classes). The second of two classes is drawn from the bottom."""
    usual = periods.mean(axis=0) if training is None else training
    shown = [1, 0] if len(classes) == 2 else np.argsort(-usual, kind="stable")[: len(LEVEL_COLOURS)].tolist()
    names = [str(classes[k]) for k in shown]
    chart = _stacked(names, np.vstack([usual, periods])[:, shown], np.zeros(len(periods) + 1))
    return chart._replace(training=[]) if training is None else chart


def label_means(means: Array) -> Chart:
    """A quantity's mean in training, and then in each period."""
    bottom, top, ticks = _axis(means.min(), means.max())
    training, *periods = ([Span(height, height, BLUE)] for height in (means - bottom) / (top - bottom))
    return Chart(training, periods, ticks, {BLUE: "mean"})


def distribution(
    schema: Schema, reference: Reference, position: int, periods: list[Array], is_faulty: list[bool]
) -> list[Chart]:
    """A summarised column in training, and its encoded cells in each period."""
    column = reference.columns[position]
    gaps = np.array([reference.gaps[position], *(np.isnan(cells).mean() for cells in periods)])
    if position not in reference.scores.curves and schema.kinds[column] != DATE:
        levels, shares = schema.levels(column), reference.level_shares(position)[: len(LEVEL_COLOURS)]
        codes = np.arange(len(shares)) if levels else reference.ends[position]
        names = list(levels[: len(shares)]) or [f"{value:g}" for value in codes]
        counted = [np.isclose(cells[:, None], codes).mean(axis=0) for cells in periods]
        return [_stacked(names, np.vstack([shares, *counted]), gaps)._replace(is_marked=is_faulty)]
    drawn = [] if schema.kinds[column] == DATE else [_boxes(reference.scores.curves[position], periods)]
    if np.ptp(gaps) > NOTABLE_GAPS or not drawn:
        training, *bars = ([Span(0, share, GREY)] if share else [] for share in gaps)
        drawn.append(Chart(training or [Span(0, 0, GREY)], bars, {0: "0%", 1: "100%"}, {GREY: "gaps"}))
    return [drawn[0]._replace(is_marked=is_faulty), *drawn[1:]]


def _stacked(names: list[str], shares: Array, gaps: Array) -> Chart:
    """`shares`, of shape (1 + n_periods, n_names), and `gaps` start with training's."""
    parts = np.c_[shares, (1 - shares.sum(axis=1) - gaps).clip(0), gaps]
    colours = [*LEVEL_COLOURS[: len(names)], GREY, PALE]
    training, *periods = (
        [
            Span(top - part, top, colour)
            for part, top, colour in zip(row, row.cumsum(), colours, strict=True)
            if part > 1e-3
        ]
        for row in parts
    )
    labels = zip(colours, [*names, "others", "a gap or a new level"], parts.max(axis=0), strict=True)
    key = {colour: label for colour, label, most in labels if most > 1e-3}
    return Chart(training, periods, {0: "0%", 0.5: "50%", 1: "100%"}, key)


def _boxes(curve: Array, periods: list[Array]) -> Chart:
    knots, scores = curve
    quantiles = np.array([np.interp(QUANTILES, ndtr(scores), knots), *map(_quantiles, periods)])
    bottom, top, ticks = _axis(np.nanmin(quantiles), np.nanmax(quantiles))
    training, *boxes = (
        []
        if np.isnan(middle)
        else [Span(low, high, SKY), Span(lower, upper, BLUE), Span(middle, middle, INK)]
        for low, lower, middle, upper, high in (quantiles - bottom) / (top - bottom)
    )
    return Chart(training, boxes, ticks, {INK: "median", BLUE: "middle half", SKY: "5% to 95%"})


def _quantiles(cells: Array) -> Array:
    """By middle ranks, as training's are, so that a column of few values is drawn alike in both."""
    values, counts = np.unique(cells[~np.isnan(cells)], return_counts=True)
    if not values.size:
        return QUANTILES * np.nan
    return np.interp(QUANTILES, (counts.cumsum() - counts / 2) / counts.sum(), values)


def _axis(low: float, high: float) -> tuple[float, float, dict[float, str]]:
    """Round ends that hold the range, and their ticks."""
    rough = (high - low or abs(high) or 1) / 4
    steps = np.array([1, 2, 5, 10]) * 10 ** np.floor(np.log10(rough))
    step = steps[steps >= rough][0]
    first = np.floor(low / step)
    values = step * np.arange(first, max(np.ceil(high / step), first + 1) + 1)
    labels = [f"{value + 0:,.10g}" for value in values]
    return values[0], values[-1], dict(zip(np.linspace(0, 1, len(values)).tolist(), labels, strict=True))
