"""Read a user's `class_weight`."""

from collections.abc import Hashable, Mapping
from typing import Literal, TypeAlias

import numpy as np

from stablelearn._core.arrays import reciprocal, to_host
from stablelearn._core.blocks import Block
from stablelearn._core.parameters import check_number
from stablelearn._core.types import Array

ClassWeight: TypeAlias = Mapping[Hashable, float] | Literal["balanced"] | None


def class_factors(class_weight: ClassWeight, labels: Array, totals: Array) -> Array:
    """What each class's rows are multiplied by, given their `totals` of weight."""
    if class_weight is None:
        return np.ones(len(labels))
    if isinstance(class_weight, str) and class_weight == "balanced":
        return totals.sum() / np.count_nonzero(totals) * reciprocal(totals)
    if not isinstance(class_weight, Mapping):
        raise ValueError(f"class_weight must be a mapping or 'balanced', not {class_weight!r}.")
    classes = labels.tolist()
    # A fold may lack a class. If a class also lacks a weight, the name is more likely misspelled.
    unknown = [label for label in class_weight if label not in classes]
    if unknown and any(label not in class_weight for label in classes):
        raise ValueError(f"class_weight names the class {unknown[0]!r}, but the classes are {classes}.")
    factors = np.array([check_number("class_weight", class_weight.get(label, 1)) for label in classes], float)
    if not factors.any():
        raise ValueError("class_weight is zero for every class.")
    return factors


def class_totals(block: Block, n_classes: int) -> tuple[Array]:
    return (np.bincount(to_host(block.y), to_host(block.weight), n_classes),)
