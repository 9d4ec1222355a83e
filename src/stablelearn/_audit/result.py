"""What an audit found, as tables; and the same as text, plain data and HTML."""

import os
from typing import Any

import pandas as pd

from stablelearn._audit.tables import QUANTITY_KEY, AuditTables
from stablelearn._core.output import plain_data, printable, replacing, wrapped

LINE_WIDTH = 100
KEY = (
    "The star marks the model to use. AUC (higher is better) and calibration error are with no shift. "
    "The rest are {}s (lower is better), with 95% intervals. Regret is the most that a model "
    "falls behind the best one under the same shift."
)


class Audit(AuditTables):
    """The result of `audit`. It prints as text, and shows as HTML in a notebook.

    Every score is a Brier score on held-out rows unless it is named otherwise: lower is better. For a
    quantity it is the mean squared error over the label's variance; errors and calibration are in its
    standard deviations; and AUC says how well the rows above its mean are ranked over the rest.

    Attributes
    ----------
    verdict : str
        Which model to use, what it scores today and at worst, and how to get it.
    recommended : str
        That model's name in the tables.
    estimator : estimator
        That model, unfitted, to be fitted on all of your rows. "stable with adapt" is a `StableClassifier`
        that adapts to each table that it predicts.
    ordinary : str
        The name of the ordinary model that is best today, which the others are compared with.
    scores : pandas.DataFrame
        By model, and last for the base rate: ``unshifted``, and the ``mean`` and ``worst`` over the what-if
        shifts, weighed by their plausibility. With no shift, the ``auc`` and the ``calibration_error``. All
        but the last have a 95% interval in ``*_low`` and ``*_high``. ``unshifted_error`` and ``worst_error``
        are error rates. ``base_rate_at_worst`` is the base rate's score in that model's worst case, and
        ``regret`` the most that the model falls behind the best one under the same shift.
    shifts : pandas.DataFrame
        Every model's score under every what-if shift, indexed by kind, column, setting and whether it counts.
    plausibility : pandas.Series
        For each of those shifts, the probability that the column's role allows it. It counts if above 0.
    calibration : pandas.DataFrame
        By model and bin of rows: the ``predicted`` probability, the ``observed`` rate, and its ``share``.
    environment_scores, environments : pandas.DataFrame or None
        Like `scores` and `shifts`, for held-out environments.
    fragility : pandas.DataFrame
        The rise in each model's score when each influential column is cut loose, in order of the `ordinary`
        model's rise times its plausibility.
    fragile : list
        The columns with a ``breaking`` of 0.5 or more whose loss clearly hurts the `ordinary` model.
    roles : pandas.DataFrame
        As from `discover_roles`, on the fitted rows. ``breaking`` is the probability that a column's link
        with the label can break.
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
    score_name : str
        "Brier score" or "relative squared error".
    """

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
            if name not in ("estimator", "weights", "balance", "plausibility")
        }
        score = "brier" if self.has_probabilities else "squared_error"
        for name in ("shifts", "environments", "fragility", "bias_curve", "relevance"):
            if (table := getattr(self, name)) is not None:
                plain[name] = _records(table, under="relevance" if name == "relevance" else score)
        for shift, plausibility in zip(plain["shifts"], self.plausibility, strict=True):
            shift["plausibility"] = plausibility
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
        parts.append(wrapped(KEY.format(self.score_name), LINE_WIDTH))
        if not self.has_probabilities:
            parts.append(wrapped(QUANTITY_KEY, LINE_WIDTH))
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
        lines = [f"{'':{width}}  AUC    calib.  {'unshifted':20}  mean   {'worst':20}  regret"]
        for name, (_, row) in zip(names, scores.iterrows(), strict=True):
            today, worst = (span(row[k], row[f"{k}_low"], row[f"{k}_high"]) for k in ("unshifted", "worst"))
            figures = (
                f"{row['auc']:<5.3f}  {row['calibration_error']:<6.3f}  {today}  {row['mean']:.3f}  {worst}"
            )
            lines.append(f"{name:{width}}  {figures}  {row['regret']:.3f}")
        return "\n".join(lines)


def _records(table: pd.DataFrame, under: str | None = None) -> list[dict]:
    """Rows with their index. Cells go `under` a key where the user chose their names, so that none clash."""
    keys = table.index.to_frame().to_dict("records")
    cells = table.rename(columns=str).to_dict("records")
    return [key | ({under: row} if under else row) for key, row in zip(keys, cells, strict=True)]
