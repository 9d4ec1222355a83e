"""Things that a data pipeline does to a table by mistake."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd


class Fault(NamedTuple):
    """A table after the fault, and the columns that it struck."""

    X: pd.DataFrame
    struck: list[str]


def _numbers(X: pd.DataFrame, columns: Sequence[str]) -> list[str]:
    return [name for name in columns if X[name].dtype.kind in "iuf" and X[name].nunique() > 2]


def _in_one_number(change: Callable[[pd.Series, np.random.Generator], pd.Series]) -> Callable:
    def fault(X: pd.DataFrame, columns: Sequence[str], rng: np.random.Generator) -> Fault | None:
        names = _numbers(X, columns)[:1]
        return Fault(X.assign(**{names[0]: change(X[names[0]].astype(float), rng)}), names) if names else None

    return fault


def _factor(rng: np.random.Generator) -> float:
    """A power of ten, another unit, or an exchange rate."""
    size = rng.choice([10, 100, 1000, 60, 2.54, 24, np.exp(rng.uniform(0.5, 5))])
    return size ** rng.choice([-1.0, 1.0])


def _in_some_rows(x: pd.Series, value: float, rng: np.random.Generator) -> pd.Series:
    return x.mask(rng.random(len(x)) < rng.uniform(0.1, 1.2), value)


def _family(X: pd.DataFrame, columns: Sequence[str], rng: np.random.Generator) -> Fault | None:
    """A column and those most like it, in one new unit."""
    if not (first := _numbers(X, columns)[:1]) or len(numbers := _numbers(X, X.columns)) < 2:
        return None
    likeness = X[numbers].rank().corrwith(X[first[0]].rank()).abs()
    names, factor = likeness.nlargest(rng.integers(2, 5)).index.tolist(), _factor(rng)
    return Fault(X.assign(**{name: X[name] * factor for name in names}), names)


def _swap(X: pd.DataFrame, columns: Sequence[str], rng: np.random.Generator) -> Fault | None:
    if len(names := _numbers(X, columns)[:2]) < 2:
        return None
    return Fault(X.assign(**{names[0]: X[names[1]], names[1]: X[names[0]]}), names)


def _renaming(X: pd.DataFrame, columns: Sequence[str], rng: np.random.Generator) -> Fault | None:
    for name in columns:
        counts = X[name].value_counts()
        # Numbers that are stored as text have no levels.
        are_words = pd.to_numeric(counts.index[:3].astype(str), errors="coerce").isna().all()
        if X[name].dtype.kind == "O" and len(counts) > 1 and are_words:
            old = counts.index[rng.integers(min(len(counts), 3))]
            return Fault(X.assign(**{name: X[name].astype(object).replace(old, "respelled")}), [name])
    return None


def _bad_join(X: pd.DataFrame, columns: Sequence[str], rng: np.random.Generator) -> Fault:
    return _from_other_rows(X, [columns[0]], rng)


def _bad_join_of_several(X: pd.DataFrame, columns: Sequence[str], rng: np.random.Generator) -> Fault | None:
    """A joined table of a few columns, which still agree with each other."""
    others = rng.permutation(X.columns.drop(columns[0]))[: rng.integers(1, 4)].tolist()
    return _from_other_rows(X, [columns[0], *others], rng) if 2 * (len(others) + 1) < X.shape[1] else None


def _from_other_rows(X: pd.DataFrame, names: list[str], rng: np.random.Generator) -> Fault:
    return Fault(X.assign(**X[names].sample(frac=1, random_state=rng).set_axis(X.index)), names)


# Each is `fault(X, columns, rng)`. It strikes the first of `columns` that it can, or returns None.
REVERSIBLE = {
    "unit": _in_one_number(lambda x, rng: x * _factor(rng)),
    "unit of a family": _family,
    "offset": _in_one_number(lambda x, rng: x + round(x.std() * rng.uniform(1, 6) * rng.choice([-1, 1]), 1)),
    "sign": _in_one_number(lambda x, rng: -x),
    "swap": _swap,
    "renamed level": _renaming,
}
FAULTS = REVERSIBLE | {
    "no-data code": _in_one_number(lambda x, rng: _in_some_rows(x, rng.choice([0, 0, -1, -99, 9999]), rng)),
    "bad join": _bad_join,
    "bad join of several": _bad_join_of_several,
}
