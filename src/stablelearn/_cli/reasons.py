"""The columns that `predict --explain` adds."""

import numpy as np
import pandas as pd

from stablelearn._core.blocks import BLOCK_CELLS
from stablelearn._core.types import Array, Estimator
from stablelearn._tables.outliers import collecting_wild_values


def main_reasons(
    model: Estimator, rows: pd.DataFrame, count: int, options: dict[str, list]
) -> dict[str, Array]:
    """For each row, the `count` columns that moved it most: their names, contributions and any roles."""
    step, used = max(8 * BLOCK_CELLS // model.n_features_in_, 1), np.flatnonzero(model.schema_.used)
    count, orders, sizes = min(count, len(used)), [], []
    # An adapting model must see the batch whole, and then stays adapted for each part.
    model = model._adapted_to(rows) if hasattr(model, "_adapted_to") else model
    for start in range(0, len(rows), step):
        with collecting_wild_values():  # predicting has counted them
            values = model.explain(rows.iloc[start : start + step], **options).to_numpy()[:, used]
        orders.append(np.argsort(-np.abs(values), axis=1, kind="stable")[:, :count])
        sizes.append(np.take_along_axis(values, orders[-1], axis=1))
    contributions = np.vstack(sizes)
    # A column that did nothing is no reason.
    positions = np.where(contributions == 0, -1, used[np.vstack(orders)])
    texts = {"reason": list(map(str, model.schema_.names))}
    if hasattr(model, "roles_"):
        texts["role"] = model.roles_["role"].tolist()
    cells = {kind: np.array([*names, None], dtype=object)[positions] for kind, names in texts.items()}
    cells = {"reason": cells.pop("reason"), "contribution": contributions, **cells}
    return {f"{kind}_{k + 1}": values[:, k] for k in range(count) for kind, values in cells.items()}
