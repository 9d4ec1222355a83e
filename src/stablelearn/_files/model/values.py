"""Plain values as JSON. Anything that JSON lacks is an object with one key, which says what it is."""

import io
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

# None, a boolean, number or text; a list, tuple or dict; an array, index, series or frame; or a `Record`.
Value: TypeAlias = Any
Json: TypeAlias = Any


@dataclass(frozen=True)
class Record:
    """A stored part of a model, under the names that the format declares."""

    part: str
    fields: dict[str, Value]


class UnknownType(Exception):
    """A type that a model file cannot hold."""


def encode(value: Value, members: dict[str, bytes]) -> Json:
    """`value` as JSON data. Arrays are added to `members`, and named in the result."""

    def each(items: Iterable[Value]) -> list[Json]:
        return [encode(item, members) for item in items]

    kind = type(value)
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
    if kind is Record:
        return {"object": [value.part, dict(zip(value.fields, each(value.fields.values()), strict=True))]}
    if isinstance(value, np.ndarray):
        if value.dtype == object:
            return {"cells": [list(value.shape), each(value.flat)]}
        np.save(buffer := io.BytesIO(), value, allow_pickle=False)
        members[name := f"{len(members)}.npy"] = buffer.getvalue()
        return {"array": name}
    if isinstance(value, pd.Index):
        return {"index": each([value.tolist(), value.name])}
    if isinstance(value, pd.Series):
        return {"series": each([value.to_numpy(), value.index, str(value.dtype), value.name])}
    if isinstance(value, pd.DataFrame):
        columns = [(column.to_numpy(), str(column.dtype)) for _, column in value.items()]
        return {"frame": each([columns, value.index, value.columns])}
    raise UnknownType(kind.__name__)


def decode(data: Json, take: Callable[[str], bytes]) -> Value:
    """The inverse of `encode`. `take(name)` gives a member's bytes."""
    if isinstance(data, list):
        return [decode(item, take) for item in data]
    if not isinstance(data, dict):
        return data
    ((tag, content),) = data.items()
    if tag == "object":
        part, fields = content
        return Record(part, {name: decode(field, take) for name, field in fields.items()})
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
    raise ValueError(f"Malformed {tag!r} entry.")
