"""Fitted state as JSON. Anything that JSON lacks is an object with one key, which says what it is."""

import dataclasses
import io
import math
from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from stablelearn._files.model.classes import HOMES
from stablelearn._learners.trees import Trees


class UnknownType(Exception):
    """A type that a model file cannot hold."""


def encode(value: Any, members: dict[str, bytes]) -> Any:
    """`value` as JSON data. Arrays and trees are added to `members`, and named in the result."""

    def each(items: Any) -> list[Any]:
        return [encode(item, members) for item in items]

    def store(suffix: str, content: bytes) -> str:
        members[name := f"{len(members)}.{suffix}"] = content
        return name

    kind = type(value)
    if kind.__name__ in HOMES and kind.__module__.startswith("stablelearn."):
        fields = {name: encode(field, members) for name, field in _fields(value).items()}
        return {"object": [kind.__name__, fields]}
    if isinstance(value, np.generic):
        return encode(value.item(), members)
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    if value is None or kind in (bool, int, float, str):
        return value
    if kind is list:
        return each(value)
    if kind is tuple:
        return {"tuple": each(value)}
    if kind is dict:
        return {"dict": [each(value), each(value.values())]}
    if isinstance(value, np.ndarray):
        if value.dtype == object:
            return {"cells": [list(value.shape), each(value.flat)]}
        np.save(buffer := io.BytesIO(), value, allow_pickle=False)
        return {"array": store("npy", buffer.getvalue())}
    if isinstance(value, pd.Index):
        return {"index": each([value.tolist(), value.name])}
    if isinstance(value, pd.Series):
        return {"series": each([value.to_numpy(), value.index, str(value.dtype), value.name])}
    if isinstance(value, pd.DataFrame):
        columns = [(column.to_numpy(), str(column.dtype)) for _, column in value.items()]
        return {"frame": each([columns, value.index, value.columns])}
    if isinstance(value, np.random.RandomState | np.random.Generator):
        return None  # a fitted model draws nothing from the `random_state` that it was given
    if isinstance(value, Trees):
        return {"trees": store("txt", value.text.encode())}
    raise UnknownType(kind.__name__)


def _fields(value: Any) -> dict[str, Any]:
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return dict(value._asdict() if hasattr(value, "_asdict") else value.__getstate__())


def decode(data: Any, take: Callable[[str], bytes]) -> Any:
    """The inverse of `encode`. `take(name)` gives a member's bytes."""
    if isinstance(data, list):
        return [decode(item, take) for item in data]
    if not isinstance(data, dict):
        return data
    ((tag, content),) = data.items()
    if tag == "object":
        name, fields = content
        return _build(name, {key: decode(field, take) for key, field in fields.items()})
    match tag, decode(content, take):
        case "float", str(text):
            return float(text)
        case "tuple", list(items):
            return tuple(items)
        case "dict", [keys, values]:
            return dict(zip(keys, values, strict=True))
        case "cells", [shape, cells]:
            return np.fromiter(cells, dtype=object).reshape(shape)
        case "array", str(member):
            return np.lib.format.read_array(io.BytesIO(take(member)), allow_pickle=False)
        case "index", [labels, name]:
            return pd.Index(labels, name=name, tupleize_cols=False)
        case "series", [values, index, dtype, name]:
            return pd.Series(values, index=index, dtype=dtype, name=name)
        case "frame", [columns, index, names]:
            cells = {j: pd.Series(values, dtype=dtype) for j, (values, dtype) in enumerate(columns)}
            return pd.DataFrame(cells, index=range(len(index))).set_axis(index).set_axis(names, axis=1)
        case "trees", str(member):
            return Trees(take(member).decode())
    raise ValueError(f"Malformed {tag!r} entry.")


def _build(name: str, fields: dict[str, Any]) -> Any:
    if name not in HOMES:
        raise UnknownType(repr(name))
    kind = getattr(import_module(f"stablelearn.{HOMES[name]}"), name)
    if not issubclass(kind, BaseEstimator):
        return kind(**fields)
    # Starting from the defaults lets an old file open after a parameter is added.
    estimator = kind()
    if any(callable(getattr(kind, key, None)) for key in fields):
        raise ValueError("Stored state cannot replace a method.")
    vars(estimator).update(fields)
    return estimator
