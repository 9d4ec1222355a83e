"""Send a tile of rows through every split of a tree, in place of sending each row down its own path.

That is several times the comparisons, but they run in vector registers and nothing branches on the data.
"""

import numpy as np

from stablelearn._core.compiling import compiled

_TILE_ROWS = 256


@compiled(nogil=True)
def add_leaves(
    X: np.ndarray,
    splits: np.ndarray,
    thresholds: np.ndarray,
    level_bits: np.ndarray,
    first_splits: np.ndarray,
    leaves: np.ndarray,
    margins: np.ndarray,
) -> None:
    """Add the leaf that each row reaches in tree t to `margins[t % n_outputs]`. `Trees` has the layout.

    `X` has the shape (n_columns, n_rows).
    """
    tile, at = np.empty((len(X), _TILE_ROWS), X.dtype), np.empty(_TILE_ROWS, np.int32)
    for start in range(0, X.shape[1], _TILE_ROWS):
        n_rows = min(_TILE_ROWS, X.shape[1] - start)
        for j in range(len(X)):
            cells = X[j, start:]
            for i in range(n_rows):
                tile[j, i] = cells[i]
        for tree in range(len(first_splits) - 1):
            first, last = first_splits[tree], first_splits[tree + 1]
            root = np.int32(0 if last > first else ~0)
            for i in range(n_rows):
                at[i] = root
            for split in range(first, last):
                node, column = np.int32(split - first), splits[split, 0]
                left, right, gap_side = splits[split, 1], splits[split, 2], splits[split, 3]
                first_word, n_words, threshold = splits[split, 4], splits[split, 5], thresholds[split]
                if n_words == 0:
                    for i in range(n_rows):
                        x = tile[column, i]
                        side = gap_side if np.isnan(x) else left if x <= threshold else right
                        at[i] = side if at[i] == node else at[i]
                    continue
                # Looking up each row's own word would not vectorise, and at most 32 words have a bit set.
                for k in range(n_words):
                    word, low, high = level_bits[first_word + k], np.float32(32 * k), np.float32(32 * k + 32)
                    for i in range(n_rows if word else 0):
                        x = tile[column, i]
                        within = (low <= x) & (x < high)
                        bit = np.uint32(1 << (np.int32(x if within else low) & 31))
                        at[i] = left if (at[i] == node) & within & ((word & bit) != 0) else at[i]
                for i in range(n_rows):
                    at[i] = right if at[i] == node else at[i]
            own, total = leaves[first + tree :], margins[tree % len(margins), start:]
            for i in range(n_rows):
                total[i] += own[np.uint32(~at[i])]
