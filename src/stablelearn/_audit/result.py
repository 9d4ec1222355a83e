"""What an audit found, as tables; and the same as text, plain data and HTML."""

import os
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from stablelearn._audit.scoring import SUMMARIES
from stablelearn._core.output import plain_data, printable, replacing, wrapped

LINE_WIDTH = 100


@dataclass(frozen=True, repr=False, eq=False)
class Audit:
    """The result of `audit`. It prints as text, and shows as HTML in a notebook.

    Every score is a Brier score on held-out rows unless it is named otherwise: lower is better.

    Attributes
    ----------
    verdict : str
        Which model to use, what it costs today, and what it saves at worst.
    recommended : str
        That model's name in the tables.
    estimator : estimator
        That model, unfitted, to be fitted on all of your rows.
    scores : pandas.DataFrame
        By model, over the what-if shifts that count: ``unshifted``, ``mean`` and ``worst``, each with a 95%
        interval in ``*_low`` and ``*_high``; and the error rates ``unshifted_error`` and ``worst_error``.
    shifts : pandas.DataFrame
        Every model's score under every what-if shift, indexed by kind, column, setting and whether it counts.
    environment_scores, environments : pandas.DataFrame or None
        The same two tables for held-out environments.
    fragility : pandas.DataFrame
        The rise in each model's score when each influential column is cut loose. Established causes are last.
    fragile : list
        The columns that are not established causes, and whose loss clearly hurts the best ordinary model.
    roles : pandas.DataFrame
        As from `discover_roles`, on the fitted rows.
    trade_off : pandas.DataFrame or None
        `StableClassifier`'s what-if scores by ``robustness``.
    bias_curve : pandas.DataFrame or None
        Scores by bias rate, under selection on `bias_column`, whose rate was `training_rate` in training.
    balance, weights
        `CRLRClassifier`'s ``balance_`` and ``sample_weight_``, or None.
    relevance : pandas.DataFrame or None
        From `relevance_path`.
    warnings : list of str
        What to know about the data.
    target : str or None
        The label's name.
    n_fitted, n_scored : int
        The numbers of rows on each side of the split.
    """

    verdict: str
    recommended: str
    estimator: Any
    scores: pd.DataFrame
    shifts: pd.DataFrame
    environment_scores: pd.DataFrame | None
    environments: pd.DataFrame | None
    fragility: pd.DataFrame
    fragile: list
    roles: pd.DataFrame
    trade_off: pd.DataFrame | None
    bias_curve: pd.DataFrame | None
    bias_column: Any
    training_rate: float | None
    balance: Any
    weights: np.ndarray | None
    relevance: pd.DataFrame | None
    warnings: list[str]
    target: str | None
    n_fitted: int
    n_scored: int

    def to_html(self, path: str | os.PathLike[str] | None = None) -> str | None:
        """Write the report, one file that needs no network. With no `path`, return it as a string."""
        from stablelearn._audit.report import page

        if path is None:
            return page(self)
        with replacing(path) as file:
            file.write(page(self).encode())
        return None

    def to_dict(self) -> dict[str, Any]:
        """Every figure as plain data for `json.dumps`. A table is a list of rows, and a gap is None."""
        plain = {
            name: _records(value) if isinstance(value, pd.DataFrame) else value
            for name, value in vars(self).items()
            if name not in ("estimator", "weights", "balance")
        }
        for name in ("shifts", "environments", "fragility", "bias_curve", "relevance"):
            if (table := getattr(self, name)) is not None:
                plain[name] = _records(table, under="relevance" if name == "relevance" else "brier")
        plain["balance"] = self.balance and {
            "effective_size": self.balance.effective_size,
            "columns": _records(self.balance.table.rename_axis("column")),
        }
        return plain_data(plain)

    def __repr__(self) -> str:
        parts = [wrapped(self.verdict, LINE_WIDTH)]
        if self.environment_scores is not None:
            parts.append(f"Real evidence: held-out environments\n{self._text_table(self.environment_scores)}")
        parts.append(f"What-if evidence: simulated shifts\n{self._text_table(self.scores)}")
        parts.append("Brier scores with 95% intervals; lower is better. * marks the model to use.")
        if self.fragile:
            roles = [f"{name} ({self.roles['role'][name]})" for name in self.fragile]
            parts.append(wrapped(f"Fragile columns, worst first: {', '.join(roles)}", LINE_WIDTH))
        if self.warnings:
            parts.append("\n".join(wrapped(f"Warning: {warning}", LINE_WIDTH) for warning in self.warnings))
        return "\n\n".join(parts)

    def _repr_html_(self) -> str:
        from stablelearn._audit.report import summary

        return summary(self)

    def _text_table(self, scores: pd.DataFrame) -> str:
        names = [f"{'*' if name == self.recommended else ' '} {printable(name)}" for name in scores.index]
        width, span = max(map(len, names)), "{:.3f} [{:.3f}, {:.3f}]".format
        lines = [["", *SUMMARIES]]
        for name, (_, row) in zip(names, scores.iterrows(), strict=True):
            lines.append([name, *(span(row[k], row[f"{k}_low"], row[f"{k}_high"]) for k in SUMMARIES)])
        return "\n".join(f"{a:{width}}  {b:20}  {c:20}  {d}" for a, b, c, d in lines)


def _records(table: pd.DataFrame, under: str | None = None) -> list[dict]:
    """Rows with their index. Cells go `under` a key where the user chose their names, so that none clash."""
    keys = table.index.to_frame().to_dict("records")
    cells = table.rename(columns=str).to_dict("records")
    return [key | ({under: row} if under else row) for key, row in zip(keys, cells, strict=True)]
