"""The figures of the report, as matplotlib functions.

Each draws the table that it is given and computes nothing of its own. It returns a figure that a notebook
displays and `savefig` writes, or draws on `ax` if you pass one. None touches pyplot or matplotlib's settings.
"""

import io
from collections.abc import Hashable, Iterable
from itertools import cycle
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from stablelearn._core.arrays import effective_size
from stablelearn._core.blocks import sample_positions
from stablelearn._core.output import printable
from stablelearn._core.types import Table, Vector

if TYPE_CHECKING:
    from stablelearn._balancing.report import Balance

__all__ = [
    "bias_curve",
    "calibration",
    "fragility",
    "love",
    "projection",
    "relevance_matrix",
    "relevance_profile",
    "roles",
    "trade_off",
    "weights",
]

# Okabe and Ito's palette, which colour-blind readers can tell apart; the markers differ too.
BLUE, SKY, GREEN, ORANGE, RED, PINK, GREY = (
    "#0072b2",
    "#56b4e9",
    "#009e73",
    "#e69f00",
    "#d55e00",
    "#cc79a7",
    "#7f8790",
)
SERIES_STYLES = list(zip((RED, BLUE, ORANGE, GREEN, GREY, PINK, SKY, "black"), "so^vDPX*", strict=True))
ROLE_COLOURS = {"cause": BLUE, "effect": RED, "proxy": ORANGE, "undecided": PINK, "irrelevant": GREY}
AS_TYPED: dict[str, Any] = {"parse_math": False, "usetex": False}
WIDTH, LABEL_LENGTH, BALANCED = 5.2, 26, 0.1
# More points than this only hide each other.
MOST_POINTS = 3_000
BRIER = "Brier score"


class NotebookFigure(Figure):
    """A figure that a notebook can show although pyplot has never seen it."""

    def _repr_png_(self) -> bytes:
        picture = io.BytesIO()
        self.savefig(picture, format="png")
        return picture.getvalue()


def roles(table: pd.DataFrame, *, max_columns: int = 20, ax: Axes | None = None) -> Figure:
    """Draw each column's role, as a bar whose length is the confidence in it.

    Parameters
    ----------
    table : pandas.DataFrame
        From `discover_roles`, or a model's ``roles_``.
    max_columns : int, default=20
        Irrelevant columns are the first to be left out, then the least confident.
    ax : matplotlib.axes.Axes, optional
    """
    table = table[table["role"].isin(ROLE_COLOURS)]
    rank = table["role"].astype(object).map({role: i for i, role in enumerate(ROLE_COLOURS)})
    ranked = table.assign(rank=rank, spare=table["role"] == "irrelevant")
    shown = ranked.sort_values(["spare", "confidence"], ascending=[True, False]).head(max_columns)
    shown = shown.sort_values("rank", kind="stable")
    ax = _rows_of_columns(ax, shown.index, len(table), "Confidence in the role")
    colours = [ROLE_COLOURS[role] for role in shown["role"]]
    bars = ax.barh(range(len(shown)), shown["confidence"], height=0.62, color=colours)
    ax.bar_label(bars, list(shown["role"]), padding=4)
    ax.set(xlim=(0, 1.3), xticks=[0, 0.25, 0.5, 0.75, 1])
    return _figure_of(ax)


def relevance_profile(profile: pd.DataFrame, *, max_columns: int = 12, ax: Axes | None = None) -> Figure:
    """Draw Causal-RLVQ's relevances as ``alpha`` grows, like Figures 3b and 5b of its paper.

    Parameters
    ----------
    profile : pandas.DataFrame
        From `relevance_path`: one row per column of the data, and one column per ``alpha``.
    max_columns : int, default=12
        Those with the largest relevance at any ``alpha`` are drawn.
    ax : matplotlib.axes.Axes, optional
    """
    shown = _largest(profile, profile.max(axis=1), max_columns)
    ax = _rows_of_columns(ax, shown.index, len(profile), "Share of the relevance", row_height=0.36)
    n_alphas = profile.shape[1]
    colours = colormaps["viridis_r"](np.linspace(0.12, 0.95, n_alphas))
    bars = [
        ax.barh(
            np.arange(len(shown)) + 0.8 * ((i + 0.5) / n_alphas - 0.5), values, 0.8 / n_alphas, color=colour
        )
        for i, (values, colour) in enumerate(zip(shown.to_numpy().T, colours, strict=True))
    ]
    _legend(ax, bars, [f"alpha {alpha:g}" for alpha in profile.columns])
    return _figure_of(ax)


def relevance_matrix(matrix: pd.DataFrame, *, max_columns: int = 12, ax: Axes | None = None) -> Figure:
    """Draw a prototype model's metric: relevances on the diagonal, and the weights of pairs off it.

    Parameters
    ----------
    matrix : pandas.DataFrame
        From a `CRLVQClassifier`'s ``relevance_matrix()``.
    max_columns : int, default=12
        The most relevant are drawn.
    ax : matplotlib.axes.Axes, optional
    """
    top = np.argsort(-np.diag(matrix), kind="stable")[:max_columns]
    shown = matrix.iloc[top, top]
    ax = _rows_of_columns(ax, shown.index, len(matrix), "Red: the sum counts. Blue: the difference.", 0.3)
    limit = np.abs(shown.to_numpy()).max(initial=0)
    cells = ax.imshow(shown, cmap="RdBu_r", vmin=-limit, vmax=limit, aspect="auto")
    names = [_label(name) for name in shown.columns]
    ax.set_xticks(range(len(names)), names, rotation=45, ha="right", rotation_mode="anchor", **AS_TYPED)
    ax.grid(False)
    figure = _figure_of(ax)
    figure.colorbar(cells, ax=ax, label="Relevance")
    return figure


def projection(
    points: Table, y: Vector, *, prototypes: tuple[Table, Vector] | None = None, ax: Axes | None = None
) -> Figure:
    """Draw rows by class along a prototype model's two most relevant directions.

    Parameters
    ----------
    points : array-like of shape (n_samples, n_coordinates)
        From a `CRLVQClassifier`'s ``transform``. Up to 3,000 are drawn. With one coordinate, each class gets
        a line of its own.
    y : array-like of shape (n_samples,)
    prototypes : tuple of (coordinates, labels), optional
        The model's ``prototype_coordinates_`` and ``prototype_labels_``, to be drawn larger.
    ax : matplotlib.axes.Axes, optional
    """
    points, y = np.asarray(points), np.asarray(y)
    if len(points) != len(y):
        raise ValueError(f"points has {len(points):,} rows, but y has {len(y):,} labels.")
    drawn = sample_positions(len(y), MOST_POINTS)
    layers = [(points[drawn], y[drawn], dict[str, Any](s=9, alpha=0.45, linewidths=0))]
    if prototypes is not None:
        outlined = {"s": 130, "edgecolors": "black", "linewidths": 1.3, "zorder": 3}
        layers.append((np.asarray(prototypes[0]), np.asarray(prototypes[1]), outlined))
    classes, is_flat = np.unique(np.concatenate([labels for _, labels, _ in layers])), points.shape[1] == 1
    ax, marks = _axes(ax, 4.4, "both"), []
    for i, label in enumerate(classes):
        # Past the last colour, the markers shift by one, so that no two of 64 classes look alike.
        lap, place = divmod(i, len(SERIES_STYLES))
        colour, marker = SERIES_STYLES[place][0], SERIES_STYLES[(place + lap) % len(SERIES_STYLES)][1]
        for coordinates, labels, style in layers:
            own = coordinates[labels == label]
            heights = np.full(len(own), i) if is_flat else own[:, 1]
            mark = ax.scatter(own[:, 0], heights, color=colour, marker=marker, **style)
        marks.append(mark)
    ax.set(xlabel="First direction", ylabel="" if is_flat else "Second direction")
    if is_flat:
        ax.set_yticks(range(len(classes)), [_label(label) for label in classes], **AS_TYPED)
    _legend(ax, marks, classes)
    return _figure_of(ax)


def trade_off(curve: pd.DataFrame, *, ax: Axes | None = None) -> Figure:
    """Draw what each ``robustness`` costs today and saves under shift.

    Parameters
    ----------
    curve : pandas.DataFrame
        An audit's ``trade_off``: scores by robustness, in columns ``unshifted``, ``mean`` and ``worst``.
    ax : matplotlib.axes.Axes, optional
    """
    names = {"unshifted": "no shift", "worst": "worst shift", "mean": "mean over shifts"}
    ax = _lines(ax, curve[list(names)].rename(columns=names))
    ax.set(xlabel="robustness (0 is the ordinary model)", ylabel=_score_label(curve))
    return _figure_of(ax)


def bias_curve(curve: pd.DataFrame, *, training_rate: float | None = None, ax: Axes | None = None) -> Figure:
    """Draw each model's error against the bias rate of the test rows, like Figure 2 of the CRLR paper.

    Parameters
    ----------
    curve : pandas.DataFrame
        An audit's ``bias_curve``: one row per rate, and one column of scores per model.
    training_rate : float, optional
        The rate of the training rows, to be marked.
    ax : matplotlib.axes.Axes, optional
    """
    ax = _lines(ax, curve)
    if training_rate is not None:
        ax.axvline(training_rate, color=GREY, linestyle=":", zorder=1)
        above = ax.get_xaxis_transform()
        ax.text(training_rate, 1.01, "training rows", transform=above, ha="center", va="bottom", color=GREY)
    ax.set(xlabel="Bias rate: how often the column agrees with the label", ylabel=_score_label(curve))
    return _figure_of(ax)


def calibration(bins: pd.DataFrame, *, ax: Axes | None = None) -> Figure:
    """Draw each model's observed rates against its predicted probabilities. On the diagonal they agree.

    Parameters
    ----------
    bins : pandas.DataFrame
        An audit's ``calibration``, or some models' part of it: ``predicted`` and ``observed``.
    ax : matplotlib.axes.Axes, optional
    """
    ax, models = _axes(ax, 3.8, "both"), bins.index.unique(level=0)
    ax.axline((0, 0), slope=1, color=GREY, linestyle=":")
    lines = [
        ax.plot(
            *bins.loc[model][["predicted", "observed"]].to_numpy().T,
            color=colour,
            marker=marker,
            markersize=4.5,
        )[0]
        for model, (colour, marker) in zip(models, cycle(SERIES_STYLES))
    ]
    if _score_name(bins) == BRIER:
        ax.set(xlabel="Predicted probability", ylabel="Observed rate")
    else:
        ax.set(xlabel="Predicted, in standard deviations from the mean", ylabel="Observed mean")
    _legend(ax, lines, models)
    return _figure_of(ax)


def fragility(damage: pd.DataFrame, *, max_columns: int = 16, ax: Axes | None = None) -> Figure:
    """Draw what each model loses when each column is cut loose.

    Parameters
    ----------
    damage : pandas.DataFrame
        An audit's ``fragility``: one row per column of the data, and one column of losses per model.
    max_columns : int, default=16
        The first rows are drawn.
    ax : matplotlib.axes.Axes, optional
    """
    shown = damage.head(max_columns)
    ax = _rows_of_columns(
        ax, shown.index, len(damage), f"Rise in {_score_name(damage)} when cut loose", row_height=0.34
    )
    offsets = 0.5 * ((np.arange(damage.shape[1]) + 0.5) / damage.shape[1] - 0.5)
    marks = [
        ax.plot(values, np.arange(len(shown)) + offset, marker, color=colour, markersize=5)[0]
        for values, offset, (colour, marker) in zip(shown.to_numpy().T, offsets, cycle(SERIES_STYLES))
    ]
    for row in range(0, len(shown), 2):
        ax.axhspan(row - 0.5, row + 0.5, color=GREY, alpha=0.08, linewidth=0)
    ax.axvline(0, color=GREY, linewidth=0.8)
    _legend(ax, marks, damage.columns)
    return _figure_of(ax)


def love(balance: "Balance", *, max_columns: int = 16, ax: Axes | None = None) -> Figure:
    """Draw each column's dependence on the others before and after weighting, with the customary 0.1 line.

    Parameters
    ----------
    balance : Balance
        A `CRLRClassifier`'s ``balance_``.
    max_columns : int, default=16
        Those that were most dependent before weighting are drawn.
    ax : matplotlib.axes.Axes, optional
    """
    table = balance.table
    shown = _largest(table, table["before"], max_columns)
    ax = _rows_of_columns(ax, shown.index, len(table), "Dependence on other columns")
    rows = np.arange(len(shown))
    ax.hlines(rows, shown["before"], shown["after"], color=GREY, linewidth=1)
    (before,) = ax.plot(shown["before"], rows, "o", color=RED, markerfacecolor="white")
    (after,) = ax.plot(shown["after"], rows, "o", color=BLUE)
    ax.axvline(BALANCED, color=GREY, linestyle=":")
    ax.set_xlim(left=0)
    _legend(ax, [before, after], ["before weighting", "after weighting"])
    return _figure_of(ax)


def weights(sample_weight: Vector, *, ax: Axes | None = None) -> Figure:
    """Draw the histogram of row weights, scaled to a mean of 1, and their effective size (Σw)² / Σw².

    Parameters
    ----------
    sample_weight : array-like of shape (n_samples,)
        From `balancing_weights`, or a `CRLRClassifier`'s ``sample_weight_``.
    ax : matplotlib.axes.Axes, optional
    """
    scaled = np.asarray(sample_weight, dtype=float) / np.mean(sample_weight)
    effective = effective_size(scaled)
    ax = _axes(ax, 2.9, "y")
    ax.stairs(*np.histogram(scaled, 40, (0, max(scaled.max(), 2))), fill=True, color=BLUE)
    ax.axvline(1, color=GREY, linestyle=":")
    ax.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    ax.set(xlabel="Row weight (1 is the mean)", ylabel="Rows")
    title = f"Effective size: {effective:,.0f} of {len(scaled):,} rows ({effective / len(scaled):.0%})"
    ax.set_title(title, loc="left", fontsize="medium")
    return _figure_of(ax)


def _axes(ax: Axes | None, height: float, grid: Literal["x", "y", "both"]) -> Axes:
    if ax is None:
        ax = NotebookFigure((WIDTH, height), layout="constrained").add_subplot()
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(axis=grid, color=GREY, alpha=0.2)
    ax.set_axisbelow(True)
    return ax


def _rows_of_columns(
    ax: Axes | None, names: pd.Index, total: int, label: str, row_height: float = 0.26
) -> Axes:
    """Axes with one row for each of the user's columns, from the top down."""
    ax = _axes(ax, 1.3 + row_height * max(len(names), 2), "x")
    ax.set_yticks(range(len(names)), [_label(name) for name in names], **AS_TYPED)
    ax.tick_params(axis="y", length=0)
    ax.set_ylim(max(len(names), 1) - 0.5, -0.5)
    ax.xaxis.set_major_locator(MaxNLocator(5))
    ax.set_xlabel(label if len(names) == total else f"{label}\n({len(names)} of {total:,} columns)")
    return ax


def _lines(ax: Axes | None, curves: pd.DataFrame) -> Axes:
    ax = _axes(ax, 3.8, "y")
    lines = [
        ax.plot(curves.index, values, color=colour, marker=marker, markersize=4.5)[0]
        for values, (colour, marker) in zip(curves.to_numpy().T, cycle(SERIES_STYLES))
    ]
    ax.set_ylim(bottom=0)
    _legend(ax, lines, curves.columns)
    return ax


def _legend(ax: Axes, handles: list, names: Iterable[Hashable]) -> None:
    """Put the key under a figure of ours, where it hides nothing, and inside a caller's axes."""
    labels = [_label(name) for name in names]
    if isinstance(ax.figure, NotebookFigure):
        per_line = max(1, 58 // max(max(map(len, labels)) + 4, 9))
        legend = ax.figure.legend(
            handles, labels, loc="outside lower center", ncols=per_line, frameon=False, columnspacing=1.2
        )
    else:
        legend = ax.legend(handles, labels)
    for text in legend.get_texts():
        text.set(**AS_TYPED)


def _score_name(table: pd.DataFrame) -> str:
    return str(table.attrs.get("score_name", BRIER))


def _score_label(table: pd.DataFrame) -> str:
    return f"{_score_name(table).capitalize()} (lower is better)"


def _label(name: Hashable) -> str:
    """A name cut in the middle, since long names tend to differ at their ends."""
    text, half = printable(name), LABEL_LENGTH // 2
    return text if len(text) <= LABEL_LENGTH else f"{text[:half]}…{text[1 - half :]}"


def _largest(table: pd.DataFrame, size: pd.Series, count: int) -> pd.DataFrame:
    return table.iloc[np.argsort(-size.to_numpy(), kind="stable")[:count]]


def _figure_of(ax: Axes) -> Figure:
    figure = ax.get_figure(root=True)
    assert figure is not None
    return figure
