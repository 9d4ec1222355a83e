"""The language in which stored parts are declared: each field's stored name, its attribute and its kind.

The stored names are the format. Attributes and classes can be renamed freely, along with their declaration.
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from pkgutil import resolve_name
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from stablelearn._files.model.values import Record, UnknownType, Value

# The lengths of the named axes met so far in one record. Fields that name the same axis must agree.
Axes: TypeAlias = dict[str, int]


class Malformed(ValueError):
    """A stored value that is not of its declared kind."""


class Kind(NamedTuple):
    """How an attribute becomes a plain value, and how that value is checked and restored."""

    restore: Callable[[Value, Axes], Any]
    store: Callable[[Any], Value] = lambda value: value


def _checked(expected: str, holds: Callable[[Value, Axes], bool]) -> Kind:
    def restore(value: Value, axes: Axes) -> Value:
        if not holds(value, axes):
            raise Malformed(f"should be {expected}")
        return value

    return Kind(restore)


def _instance(expected: str, *types: type) -> Kind:
    return _checked(expected, lambda value, _: isinstance(value, types))


def _has_shape(actual: tuple[int, ...], declared: tuple[str | int, ...], axes: Axes) -> bool:
    return len(actual) == len(declared) and all(
        size == (axes.setdefault(axis, size) if isinstance(axis, str) else axis)
        for size, axis in zip(actual, declared, strict=True)
    )


def _array(expected: str, codes: str) -> Callable[..., Kind]:
    def of_shape(*shape: str | int) -> Kind:
        return _checked(
            f"an array of {expected}, of shape {shape}",
            lambda value, axes: (
                isinstance(value, np.ndarray)
                and value.dtype.kind in codes
                and _has_shape(value.shape, shape, axes)
            ),
        )

    return of_shape


FLAG, TEXT = _instance("true or false", bool), _instance("text", str)
WHOLE, NUMBER = _instance("a whole number", int), _instance("a number", int, float)
NAME = _checked("a column's name", lambda value, _: isinstance(value, Hashable) and type(value) is not Record)
# A parameter as the user gave it. `fit` checks it, as it would on a new estimator.
SETTING = _checked("a parameter", lambda value, _: type(value) is not Record)
# A fitted model draws nothing from the generator that it was given.
SEED = SETTING._replace(
    store=lambda seed: None if isinstance(seed, np.random.RandomState | np.random.Generator) else seed
)
floats, integers, flags = _array("floats", "f"), _array("integers", "iu"), _array("booleans", "b")
labels = _array("labels", "biufUSOMm")


def choice(*options: str) -> Kind:
    return _checked(f"one of {options}", lambda value, _: isinstance(value, str) and value in options)


def frame(*columns: str) -> Kind:
    return _checked(
        f"a table with the columns {columns}",
        lambda value, _: isinstance(value, pd.DataFrame) and tuple(value.columns) == columns,
    )


def series(axis: str) -> Kind:
    return _checked(
        f"a series of length {axis}",
        lambda value, axes: isinstance(value, pd.Series) and _has_shape(value.shape, (axis,), axes),
    )


def optional(kind: Kind) -> Kind:
    return Kind(
        lambda value, axes: None if value is None else kind.restore(value, axes),
        lambda value: None if value is None else kind.store(value),
    )


def sequence(kind: Kind, axis: str | None = None) -> Kind:
    """A tuple, as long as `axis` if that is given. Each item has axes of its own."""
    whole = _checked(
        "a sequence" if axis is None else f"a sequence of length {axis}",
        lambda value, axes: (
            isinstance(value, tuple) and (axis is None or _has_shape((len(value),), (axis,), axes))
        ),
    )
    return Kind(
        lambda value, axes: tuple(kind.restore(item, {}) for item in whole.restore(value, axes)),
        lambda value: tuple(map(kind.store, value)),
    )


def mapping(keys: Kind, values: Kind) -> Kind:
    whole = _instance("a mapping", dict)
    return Kind(
        lambda value, axes: {
            keys.restore(key, {}): values.restore(item, {})
            for key, item in whole.restore(value, axes).items()
        },
        lambda value: {keys.store(key): values.store(item) for key, item in value.items()},
    )


class Field(NamedTuple):
    """An `attribute` and its `kind`. Unless it is `required`, an object may lack it, which stores None."""

    attribute: str
    kind: Kind
    required: bool = True


@dataclass(frozen=True)
class Part:
    """The class `home`, written as "module:Class" within stablelearn, stored under `name`.

    Both mappings go by stored name. `fields` are passed to the constructor. An estimator's `fitted` fields
    are set afterwards, and an unfitted one stores none of them.
    """

    name: str
    home: str
    fields: dict[str, Field]
    fitted: dict[str, Field] = field(default_factory=dict)

    def holds(self, value: object) -> bool:
        return f"{type(value).__module__}:{type(value).__name__}" == f"stablelearn.{self.home}"

    def store(self, value: Any) -> Record:
        stored = {name: kind.store(getattr(value, at)) for name, (at, kind, _) in self.fields.items()}
        state = value.__getstate__() if self.fitted else {}
        if any(attribute in state for attribute, _, _ in self.fitted.values()):
            for name, (attribute, kind, required) in self.fitted.items():
                stored[name] = kind.store(state[attribute]) if required or attribute in state else None
        return Record(self.name, stored)

    def restore(self, record: Record) -> Any:
        is_fitted, axes = not self.fitted.keys().isdisjoint(record.fields), Axes()
        declared = self.fields | (self.fitted if is_fitted else {})
        for name in sorted(declared.keys() ^ record.fields.keys()):
            raise Malformed(f"{self.name}.{name} is {'missing' if name in declared else 'not a known field'}")

        def attributes(fields: dict[str, Field]) -> dict[str, Any]:
            restored = {}
            for name, (attribute, kind, required) in fields.items():
                try:
                    if required or record.fields[name] is not None:
                        restored[attribute] = kind.restore(record.fields[name], axes)
                except Malformed as error:
                    raise Malformed(f"{self.name}.{name}: {error}") from None
            return restored

        value = resolve_name(f"stablelearn.{self.home}")(**attributes(self.fields))
        for attribute, restored in attributes(self.fitted if is_fitted else {}).items():
            setattr(value, attribute, restored)
        return value


def one_of(*parts: Part) -> Kind:
    """A field that holds any one of these parts."""

    def store(value: object) -> Record:
        for part in parts:
            if part.holds(value):
                return part.store(value)
        raise UnknownType(type(value).__name__)

    def restore(record: Value, _: Axes) -> Any:
        if type(record) is not Record:
            raise Malformed(f"should be one of {[part.name for part in parts]}")
        for part in parts:
            if part.name == record.part:
                return part.restore(record)
        raise UnknownType(repr(record.part))

    return Kind(restore, store)
