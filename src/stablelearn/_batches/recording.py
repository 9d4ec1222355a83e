"""Put the faults in columns of numbers into words, and choose their repairs."""

from collections.abc import Iterator

import numpy as np

from stablelearn._batches import findings as status
from stablelearn._batches.comparison import Comparison
from stablelearn._batches.evidence import MIN_RECORDING_ROWS, REPAIR_ODDS
from stablelearn._batches.expectation import NINES, Expectation
from stablelearn._batches.findings import Finding, Repair
from stablelearn._batches.fitted import Fitted
from stablelearn._batches.numbers import Numbers
from stablelearn._batches.readings import Reading
from stablelearn._core.output import percent
from stablelearn._core.types import Array

# Deviations past the training range, from which a lone run of nines is a code, and any value is impossible.
CODE_DISTANCE, IMPOSSIBLE_DISTANCE = 3, 10
# If the others explain this much of a column, doing without it loses less than a roughly estimated repair.
REDUNDANT = 0.8
# A column that has lost this share of its values is done without.
ALL_GONE = 0.9


def plain_faults(model: Fitted, X: Array, columns: Array) -> Iterator[Finding]:
    """What needs no weighing, and shows in a single row: runs of nines, and impossible values."""
    for j in model.reference.marginals:
        values, knots = X[:, j], model.reference.scores.curves.get(j, [model.reference.ends[j]])[0]
        outside = values[(values < knots[0]) | (values > knots[-1])]
        if not (columns[j] and outside.size):
            continue
        expected, column = Expectation(model.reference, j), int(model.reference.columns[j])
        codes = (
            [
                float(code)
                for code, stored in zip(NINES, NINES.astype(X.dtype), strict=True)
                if stored in outside
                and abs(expected.beyond(code)) > CODE_DISTANCE
                and not (np.abs(outside[outside != stored] - code) < abs(code - expected.median) / 2).any()
            ]
            if np.isin(outside, NINES.astype(X.dtype)).any()
            else []
        )
        repair, filled = Repair(column, column, codes=tuple(codes)), np.count_nonzero(~np.isnan(values))
        if codes:
            gone = float(1 - np.count_nonzero(~np.isnan(repair.undo(values))) / filled)
            sentence = f"{percent(gone)} of {model.name(j)} is {' or '.join(map(number, codes))}"
            yield Finding(j, status.NO_DATA_CODE, sentence, repair, is_dropped=gone > ALL_GONE, gone=gone)
        elif filled < MIN_RECORDING_ROWS:
            wild = outside[np.abs(expected.beyond(outside)) > IMPOSSIBLE_DISTANCE]
            if len(wild) > filled / 2:
                sentence = f"{model.name(j)} holds values far outside training's, such as {number(wild[0])}"
                yield Finding(j, status.UNEXPLAINED, sentence, is_sure=False)


def weighed_faults(model: Fitted, comparison: Comparison, columns: Array) -> Iterator[Finding]:
    numbers = Numbers(comparison, columns)
    for j, reading in numbers.faults().items():
        column, is_sure = int(model.reference.columns[j]), bool(reading.odds > REPAIR_ODDS)
        source = column if reading.source is None else int(model.reference.columns[reading.source])
        codes = () if reading.code is None else (reading.code,)
        repair: Repair | None = Repair(column, source, reading.factor, reading.offset, codes)
        sentence = f"{_sentence(model, j, reading, is_sure)}"
        is_dropped = not reading.is_exact and numbers.context(j).explained > REDUNDANT
        if reading.status == status.UNEXPLAINED:
            repair, is_sure = None, False
        elif reading.code is not None:
            # If most rows hold the value by right, making gaps of them all would lose more than it mends.
            is_sure &= bool(reading.gone > np.mean(numbers.ranked[j] == reading.code) / 2)
            is_dropped = reading.gone > ALL_GONE
        yield Finding(j, reading.status, sentence, repair, is_sure, is_sure and is_dropped, reading.gone)


def _sentence(model: Fitted, j: int, reading: Reading, is_sure: bool) -> str:
    name, factor, offset = model.name(j), reading.factor, reading.offset
    verb, digits = "is" if is_sure else "may be", 6 if reading.is_exact else 3
    about = "" if reading.is_exact else "about "
    if reading.source is not None:
        return f"{name} holds the values of {model.name(reading.source)}"
    if reading.code is not None:
        part = "All" if reading.gone == 1 else f"About {percent(reading.gone)}"
        return f"{part} of {name} {verb} filled in with {number(reading.code)}"
    if reading.status == status.NEGATED:
        return f"{name} {verb} recorded with the opposite sign"
    if reading.status == status.UNEXPLAINED:
        return f"{name} is far from training's values, in a way that no known fault explains"
    if factor == 1:
        return f"{name} {verb} {about}{number(abs(offset), digits)} too {'high' if offset > 0 else 'low'}"
    if offset:
        added = f"{'plus' if offset > 0 else 'minus'} {number(abs(offset), digits)}"
        return f"{name} {verb} recorded as {about}{number(factor, digits)} times its value, {added}"
    times = number(max(factor, 1 / factor), digits)
    return f"{name} {verb} {about}{times} times {'larger' if factor > 1 else 'smaller'} than in training"


def number(value: float, digits: int = 12) -> str:
    return f"{float(f'{value:.{digits}g}'):,.15g}"
