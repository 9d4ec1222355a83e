"""What a set of balancing weights achieved, and what it cost."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from stablelearn._balancing.objective import TreatedRows, covariance
from stablelearn._balancing.solver import WeightSolver
from stablelearn._core.arrays import cast, reciprocal, sum_by_class
from stablelearn._core.blocks import Block

FLAT_SHARE, COLLAPSED_SHARE = 0.999, 0.1


@dataclass(frozen=True, repr=False)
class Balance:
    """The account of a set of balancing weights. Printing it gives `summary`.

    Attributes
    ----------
    table : DataFrame
        For each balanced source column, its dependence `before` and `after` weighting: the largest absolute
        correlation between one of its treatments and one of another column's.
    classes : DataFrame
        For each class, its `rows`, its `effective_size`, and its `share_before` and `share_after` weighting.
    n_rows : float
        The number of rows that have weight, whatever their weights sum to.
    effective_size : float
        (sum W)**2 / sum(W**2): the number of equally weighted rows that would be as informative. With
        `sample_weight`, it is the share of the information that balancing keeps, times `n_rows`.
    imbalance_before, imbalance_after : float
        Equation 2 of the paper.
    n_treatments : int
        The number of 0/1 treatments that were balanced.
    n_screened : int
        The number that were left out because there were too many.
    converged : bool
    n_iter : int
        The number of steps that the weights took.
    """

    table: pd.DataFrame
    classes: pd.DataFrame
    n_rows: float
    effective_size: float
    imbalance_before: float
    imbalance_after: float
    n_treatments: int
    n_screened: int
    converged: bool
    n_iter: int

    @classmethod
    def of(cls, solver: WeightSolver, names: pd.Index, classes: np.ndarray, converged: bool) -> Self:
        rows, point = solver.rows, solver.current
        dependence = {"before": _dependence(rows, rows.moments), "after": _dependence(rows, point.moments)}
        table = pd.DataFrame(dependence).groupby(rows.treatments.source).max()
        totals, squares = point.class_totals, point.class_squares
        (counts,) = rows.parts.sum(_count_rows, len(classes))
        by_class = {
            "rows": counts,
            "effective_size": counts * totals**2 * reciprocal(squares * rows.class_shares),
            "share_before": rows.class_shares,
            "share_after": totals / totals.sum(),
        }
        return cls(
            table=table.set_axis(names[table.index]),
            classes=pd.DataFrame(by_class, index=classes),
            n_rows=float(counts.sum()),
            effective_size=float(counts.sum() * totals.sum() ** 2 / squares.sum()),
            imbalance_before=rows.imbalance_before,
            imbalance_after=point.imbalance,
            n_treatments=rows.size,
            n_screened=rows.treatments.n_screened,
            converged=converged,
            n_iter=solver.n_iter,
        )

    @property
    def effective_share(self) -> float:
        """`effective_size` as a share of the rows."""
        return self.effective_size / self.n_rows

    @property
    def summary(self) -> str:
        """The main figures, in a few sentences."""
        if len(self.table) < 2:
            return "Fewer than two columns vary enough to be balanced."
        before, after = self.table.mean()
        sentences = [
            f"Weighting took the mean dependence of {len(self.table):,} columns from {before:.2f} to "
            f"{after:.2f}, and kept an effective sample of {self.effective_size:,.0f} of {self.n_rows:,.0f} "
            f"rows ({self.effective_share:.0%})."
        ]
        if self.n_screened:
            tied_to = "the label" if len(self.classes) > 1 else "the others"
            sentences.append(
                f"Of {self.n_treatments + self.n_screened:,} treatments, only the {self.n_treatments:,} "
                f"most tied to {tied_to} were balanced."
            )
        if not self.converged:
            sentences.append(f"The solver had not converged after {self.n_iter} steps.")
        return " ".join(sentences)

    def __repr__(self) -> str:
        return self.summary

    def complaint(self, setting: str) -> str | None:
        """A warning if the weights are flat or collapsed. `setting` is the parameter that flattens them."""
        if self.effective_share < COLLAPSED_SHARE:
            return (
                f"The weights collapsed to an effective sample of {self.effective_size:,.0f} of "
                f"{self.n_rows:,.0f} rows. Raise {setting}."
            )
        for label, (rows, size, before, after) in zip(
            self.classes.index, self.classes.to_numpy(), strict=True
        ):
            if after < before / 2:
                return (
                    f"The weight of class {label!r} collapsed from {before:.1%} to {after:.1%}. "
                    f"Set keep_class_shares=True, or raise {setting}."
                )
            if size < COLLAPSED_SHARE * rows:
                return (
                    f"The weights of class {label!r} collapsed to an effective sample of {size:,.0f} of "
                    f"{rows:,.0f} rows. Raise {setting}."
                )
        if self.effective_share <= FLAT_SHARE:
            return None
        if len(self.table) < 2:
            cause = "fewer than two columns vary enough to be balanced"
        elif self.table["before"].max() < 0.1:
            cause = "the columns are nearly independent already"
        else:
            cause = f"{setting} is too high, or the columns determine each other"
        return f"The weights are flat, so balancing changes nothing: {cause}."


def _count_rows(block: Block, n_classes: int) -> tuple[np.ndarray]:
    return (sum_by_class(cast(block.weight > 0, np.float64), block.y, n_classes),)


def _dependence(rows: TreatedRows, moments: np.ndarray) -> np.ndarray:
    _, cross = covariance(moments)
    inverse = reciprocal(np.sqrt(np.where(cross.diagonal() > 1e-7, cross.diagonal(), 0)))
    return np.minimum((abs(cross) * rows.paired * inverse).max(axis=1, initial=0) * inverse, 1)
