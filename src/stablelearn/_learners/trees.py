"""One booster's trees as arrays, read from LightGBM's text format."""

from collections import defaultdict
from typing import Any

import numpy as np

from stablelearn._core.arrays import dense
from stablelearn._core.blocks import row_slices
from stablelearn._core.rearrange import take_columns

# Bits of LightGBM's `decision_type`.
_BY_LEVEL, _GAPS_GO_LEFT, _SAW_GAPS = 1, 2, 8


def shared_settings(n_outputs: int) -> dict[str, Any]:
    """LightGBM's settings for a quiet, repeatable classifier."""
    objective = "binary" if n_outputs == 1 else "multiclass"
    return {
        "objective": objective,
        "num_class": n_outputs,
        "force_col_wise": True,
        "deterministic": True,
        "verbosity": -1,
    }


class Trees:
    """The trees of one booster. `text` is LightGBM's, and all that a model file keeps.

    A row of `splits` holds a split's position in `columns`; its left child, its right child and the child
    that gaps go to; and, for a category, its first word in `level_bits` and its number of words. As in the
    text, a child is a later split of the same tree, or `~k` for the tree's leaf k.
    """

    def __init__(self, text: str) -> None:
        self.text = text
        lines = defaultdict(list)
        for line in text.partition("end of trees")[0].split("\n"):
            key, _, values = line.partition("=")
            lines[key].append(values)

        def numbers(key: str, dtype: type = np.int32) -> np.ndarray:
            return np.fromstring(" ".join(lines[key]).strip(), dtype, sep=" ")

        (self.n_outputs,) = numbers("num_tree_per_iteration").tolist()
        n_splits, kind = numbers("num_leaves") - 1, numbers("decision_type")
        self.first_splits, self.leaves = np.r_[0, n_splits.cumsum()], numbers("leaf_value", float)
        self.columns, position = np.unique(numbers("split_feature"), return_inverse=True)
        left, right, thresholds = numbers("left_child"), numbers("right_child"), numbers("threshold", float)
        # A split that met no gap in training takes one for zero.
        gap_side = np.where(np.where(kind & _SAW_GAPS, kind & _GAPS_GO_LEFT, thresholds >= 0), left, right)

        # The sets of levels follow each other in the order of their splits. Each tree's bounds start at 0.
        steps, n_words = np.diff(numbers("cat_boundaries")), np.zeros_like(kind)
        n_words[(kind & _BY_LEVEL) > 0] = steps[steps > 0]
        self.level_bits = numbers("cat_threshold", np.uint32)
        fields = position, left, right, gap_side, n_words.cumsum() - n_words, n_words
        self.splits = np.column_stack(fields).astype(np.int32)
        rounded = thresholds.clip(-3e38, 3e38).astype(np.float32)
        # A float32 is at most the threshold exactly if it is at most the threshold rounded down.
        rounded = np.where(rounded > thresholds, np.nextafter(rounded, -np.inf), rounded)
        self.thresholds = {"float32": rounded, "float64": thresholds}
        if not self._is_sound(n_splits):
            raise ValueError("The trees are malformed.")

    def _is_sound(self, n_splits: np.ndarray) -> bool:
        """Whether every index is in range. The kernel trusts them, and the text may come from anywhere."""
        total = self.first_splits[-1]
        if not (
            total == len(self.splits) == len(self.thresholds["float64"]) == len(self.leaves) - len(n_splits)
            and len(self.level_bits) == self.splits[:, 5].sum(dtype=int)
            and 0 < self.n_outputs <= len(n_splits)
            and n_splits.min() >= 0
        ):
            return False
        size, children = np.repeat(n_splits, n_splits)[:, None], self.splits[:, 1:3]
        node = (np.arange(total) - np.repeat(self.first_splits[:-1], n_splits))[:, None]
        return bool(np.where(children < 0, ~children <= size, (node < children) & (children < size)).all())

    def margins(self, X: Any) -> np.ndarray:
        """The summed leaves of dense or sparse rows of floats, of shape (n_rows, n_outputs)."""
        from stablelearn._learners.tree_kernel import add_leaves

        arrays = self.splits, self.thresholds[X.dtype.name], self.level_bits, self.first_splits, self.leaves
        parts = [np.zeros((self.n_outputs, 0))]
        for rows in row_slices(X, len(self.columns)):
            cells = np.ascontiguousarray(dense(take_columns(X[rows], self.columns)))
            parts.append(margins := np.zeros((self.n_outputs, len(cells))))
            add_leaves(cells, *arrays, margins)
        return np.hstack(parts).T
