"""One booster's trees as arrays, read from LightGBM's text format."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from stablelearn._core.arrays import sum_columns, to_dense
from stablelearn._core.blocks import row_slices
from stablelearn._core.losses import Loss
from stablelearn._core.parallel import in_threads
from stablelearn._core.rearrange import take_columns
from stablelearn._core.types import Array, DType, Matrix

# Bits of LightGBM's `decision_type`.
_BY_LEVEL, _GAPS_GO_LEFT, _SAW_GAPS = 1, 2, 8
# The rows that a thread takes at a time: a few milliseconds of work, in cache.
_BLOCK_GROWTH, _SHAPLEY_ROWS = 0.25, 1024


def shared_settings(loss: Loss) -> dict[str, Any]:
    """LightGBM's settings for a quiet, repeatable model."""
    return {**loss.lightgbm_objective, "force_col_wise": True, "deterministic": True, "verbosity": -1}


@dataclass(frozen=True)
class Trees:
    """The trees of one booster. Tree t adds to output `t % n_outputs`.

    Tree t owns the rows `first_splits[t]:first_splits[t + 1]` of `splits` and `thresholds`, and one more of
    `leaves` than that. A row of `splits` holds the split's position in `columns`; its left child, its right
    child and the child that gaps go to; and, for a category, its first word in `level_bits` and its number of
    words. As in LightGBM's text, a child is a later split of the same tree, or `~k` for the tree's leaf k.
    `left_shares` has the share of each split's training rows that went left.
    """

    n_outputs: int
    columns: Array
    first_splits: Array
    splits: Array
    thresholds: Array
    level_bits: Array
    leaves: Array
    left_shares: Array

    @classmethod
    def from_text(cls, text: str) -> Self:
        lines = defaultdict(list)
        for line in text.partition("end of trees")[0].split("\n"):
            key, _, values = line.partition("=")
            lines[key].append(values)

        def numbers(key: str, dtype: type = np.int32) -> Array:
            return np.fromstring(" ".join(lines[key]).strip(), dtype, sep=" ")

        (n_outputs,) = numbers("num_tree_per_iteration").tolist()
        first_splits, kind = np.r_[0, (numbers("num_leaves") - 1).cumsum()], numbers("decision_type")
        columns, position = np.unique(numbers("split_feature"), return_inverse=True)
        left, right, thresholds = numbers("left_child"), numbers("right_child"), numbers("threshold", float)
        # A split that met no gap in training takes one for zero.
        gap_side = np.where(np.where(kind & _SAW_GAPS, kind & _GAPS_GO_LEFT, thresholds >= 0), left, right)

        # The sets of levels follow each other in the order of their splits. Each tree's bounds start at 0.
        steps, n_words = np.diff(numbers("cat_boundaries")), np.zeros_like(kind)
        n_words[(kind & _BY_LEVEL) > 0] = steps[steps > 0]
        fields = position, left, right, gap_side, n_words.cumsum() - n_words, n_words
        splits, level_bits = np.column_stack(fields).astype(np.int32), numbers("cat_threshold", np.uint32)
        leaves, of_splits, of_leaves = (
            numbers(key, float) for key in ("leaf_value", "internal_count", "leaf_count")
        )
        tree = np.repeat(np.arange(len(first_splits) - 1), np.diff(first_splits).clip(0, len(left)))
        at = first_splits[tree] + np.where(left < 0, len(of_splits) + tree + ~left, left)
        shares = np.r_[of_splits, of_leaves].take(at, mode="clip") / of_splits
        return cls(n_outputs, columns, first_splits, splits, thresholds, level_bits, leaves, shares)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """The trees of several boosters, one after another."""
        columns = np.unique(np.concatenate([part.columns for part in parts]))
        splits, n_words = [part.splits.copy() for part in parts], 0
        for part, own in zip(parts, splits, strict=True):
            own[:, 0] = np.searchsorted(columns, part.columns)[own[:, 0]]
            own[:, 4] += n_words
            n_words += len(part.level_bits)
        first_splits = np.r_[0, np.concatenate([np.diff(part.first_splits) for part in parts]).cumsum()]
        others = (
            np.concatenate([getattr(part, name) for part in parts])
            for name in ("thresholds", "level_bits", "leaves", "left_shares")
        )
        return cls(parts[0].n_outputs, columns, first_splits, np.vstack(splits), *others)

    def __post_init__(self) -> None:
        if not self._is_sound():
            raise ValueError("The trees are malformed.")

    def _is_sound(self) -> bool:
        """Whether every index is in range. The kernel trusts them, and a file may come from anywhere."""
        n_splits, total = np.diff(self.first_splits), len(self.splits)
        if not (
            0 < self.n_outputs <= len(n_splits)
            and (self.first_splits[0], self.first_splits[-1]) == (0, total)
            and n_splits.min() >= 0
            and self.splits.shape == (len(self.thresholds), 6)
            and len(self.left_shares) == total
            and len(self.leaves) == total + len(n_splits)
        ):
            return False
        position, children, words = self.splits[:, 0], self.splits[:, 1:4], self.splits[:, 4:]
        size = np.repeat(n_splits, n_splits)[:, None]
        node = (np.arange(total) - np.repeat(self.first_splits[:-1], n_splits))[:, None]
        return bool(
            np.where(children < 0, ~children <= size, (node < children) & (children < size)).all()
            and ((position >= 0) & (position < len(self.columns))).all()
            and (words >= 0).all()
            and (words.sum(axis=1, dtype=int) <= len(self.level_bits)).all()
        )

    @cached_property
    def _single_thresholds(self) -> Array:
        rounded = self.thresholds.clip(-3e38, 3e38).astype(np.float32)
        # A float32 is at most the threshold exactly if it is at most the threshold rounded down.
        return np.where(rounded > self.thresholds, np.nextafter(rounded, -np.inf), rounded)

    def margins(self, X: Matrix) -> Array:
        """The summed leaves of dense or sparse rows of floats, of shape (n_rows, n_outputs)."""
        from stablelearn._learners.tree_kernel import add_leaves

        thresholds = self._single_thresholds if X.dtype == np.float32 else self.thresholds
        arrays = self.splits, thresholds, self.level_bits, self.first_splits, self.leaves

        def of_rows(rows: slice) -> Array:
            cells = self._cells(X[rows])
            add_leaves(cells, *arrays, margins := np.zeros((self.n_outputs, cells.shape[1])))
            return margins

        parts = in_threads(of_rows, row_slices(X, len(self.columns), _BLOCK_GROWTH))
        return np.hstack([np.zeros((self.n_outputs, 0)), *parts]).T

    def contributions(self, X: Matrix, direction: Array) -> Array:
        """Each column's Shapley value in `(margins(X) * direction).sum(axis=1)`, of the shape of `X`."""
        from stablelearn._learners.shapley_kernel import quadrature, shapley_values

        rules = quadrature(min(int(np.diff(self.first_splits).max()), len(self.columns)))
        arrays = self.splits, self.thresholds, self.level_bits, self.first_splits, self.leaves

        def of_rows(rows: slice) -> Array:
            cells, weights = self._cells(X[rows], float), np.ascontiguousarray(direction[rows].T)
            return shapley_values(cells, *arrays, self.left_shares, rules, weights)

        runs = [slice(start, start + _SHAPLEY_ROWS) for start in range(0, X.shape[0], _SHAPLEY_ROWS)]
        values = np.hstack([np.zeros((len(self.columns), 0)), *in_threads(of_rows, runs)])
        return sum_columns(values.T, self.columns, X.shape[1])

    def _cells(self, X: Matrix, dtype: DType | None = None) -> Array:
        """The columns that the trees read, of shape (n_columns, n_rows)."""
        return np.ascontiguousarray(to_dense(take_columns(X, self.columns)).T, dtype)
