import io
import subprocess
import sys
from types import SimpleNamespace
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from stablelearn import plots

NAMES = [r"$\nosuch{$ and $", "<script>&", "_hidden", "bell\a"]
SHOWN = [*NAMES[:3], r"bell\x07"]
SQUARE = pd.DataFrame(np.arange(16).reshape(4, 4) / 20, NAMES, NAMES)
ROLES = pd.DataFrame(
    {"role": ["effect", "cause", "irrelevant", "undecided"], "confidence": [0.8, 0.9, 1, 0.5]}, NAMES
)
BALANCE = SimpleNamespace(
    table=pd.DataFrame({"before": [0.2, 0.7, 0.4, 0.3], "after": [0.1, 0.2, 0.0, 0.3]}, NAMES)
)
NAMED = {
    plots.roles: ROLES,
    plots.relevance_profile: SQUARE.set_axis([0, 0.5, 1, 2], axis=1),
    plots.bias_curve: SQUARE.set_axis([0.2, 0.4, 0.6, 0.8]),
    plots.fragility: SQUARE,
    plots.relevance_matrix: SQUARE,
    plots.love: BALANCE,
}


def rows_of(figure):
    return [label.get_text() for label in figure.axes[0].get_yticklabels()]


@pytest.mark.parametrize("draw", NAMED)
def test_names_are_drawn_as_typed_and_no_setting_changes(draw):
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        settings = matplotlib.rcParams.copy()
        draw(NAMED[draw]).savefig(picture := io.BytesIO(), format="svg")
        assert dict.items(matplotlib.rcParams) == dict.items(settings)
    assert set(SHOWN) <= set(ElementTree.fromstring(picture.getvalue()).itertext())


def test_bars_and_marks_are_the_tables_numbers_beside_the_right_names():
    figure = plots.roles(ROLES, max_columns=3)
    bars = dict(zip(rows_of(figure), figure.axes[0].containers[0].datavalues, strict=True))
    assert bars == {SHOWN[1]: 0.9, SHOWN[0]: 0.8, SHOWN[3]: 0.5}
    assert "3 of 4 columns" in figure.axes[0].get_xlabel()

    figure = plots.love(BALANCE, max_columns=2)
    before, after = (line.get_xdata().tolist() for line in figure.axes[0].lines[:2])
    assert (rows_of(figure), before, after) == (SHOWN[1:3], [0.7, 0.4], [0.2, 0.0])

    figure = plots.relevance_profile(NAMED[plots.relevance_profile])
    assert rows_of(figure) == SHOWN[::-1]
    np.testing.assert_array_equal([bars.datavalues for bars in figure.axes[0].containers], SQUARE[::-1].T)

    np.testing.assert_array_equal(
        [line.get_xdata() for line in plots.fragility(SQUARE).axes[0].lines[:4]], SQUARE.T
    )


def test_curves_are_the_tables_numbers_under_the_right_key():
    curve = pd.DataFrame({"unshifted": [0.1, 0.2], "mean": [0.2, 0.25], "worst": [0.4, 0.3]}, [0, 1])
    figure = plots.trade_off(curve)
    keys = [text.get_text() for text in figure.legends[0].get_texts()]
    drawn = dict(zip(keys, (line.get_ydata().tolist() for line in figure.axes[0].lines), strict=True))
    assert drawn == {"no shift": [0.1, 0.2], "mean over shifts": [0.2, 0.25], "worst shift": [0.4, 0.3]}


def test_calibration_draws_observed_against_predicted_for_each_model():
    bins = {
        name: pd.DataFrame({"predicted": [0.1, 0.8], "observed": [i / 10, 0.9]})
        for i, name in enumerate(NAMES)
    }
    figure = plots.calibration(pd.concat(bins))
    assert [text.get_text() for text in figure.legends[0].get_texts()] == SHOWN
    assert figure.axes[0].lines[-1].get_xydata().tolist() == [[0.1, 0.3], [0.8, 0.9]]


def test_the_histogram_holds_every_row_and_states_the_effective_size():
    (ax,) = plots.weights([1, 1, 1, 9] * 21).axes
    assert ax.patches[0].get_data().values.sum() == 84
    assert "36 of 84 rows" in ax.get_title("left")  # (21 * 12)² / (21 * 84)


def test_a_plot_can_go_on_the_callers_axes_or_in_a_notebook():
    figure = Figure()
    left, right = figure.subplots(1, 2)
    assert plots.love(BALANCE, ax=right) is figure
    assert right.has_data() and not left.has_data()
    assert plots.weights([1, 2])._repr_png_().startswith(b"\x89PNG")


def test_pyplot_is_never_loaded():
    code = (
        "import sys, stablelearn.plots as p; p.weights([1, 2]); sys.exit('matplotlib.pyplot' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_relevance_matrix_keeps_the_most_relevant_rows_and_columns():
    figure = plots.relevance_matrix(SQUARE, max_columns=2)
    assert rows_of(figure) == SHOWN[:1:-1]
    np.testing.assert_array_equal(figure.axes[0].images[0].get_array(), SQUARE.iloc[:1:-1, :1:-1])


@pytest.mark.parametrize(("width", "heights"), [(3, [1, 7, 4, 7]), (1, [0, 0, 1, 1])])
def test_a_projection_draws_each_class_and_its_prototypes(width, heights):
    points = np.arange(9).reshape(3, 3)[:, :width]
    figure = plots.projection(points, ["a", "b", "a"], prototypes=(points[2:], ["b"]))
    drawn = np.vstack([marks.get_offsets() for marks in figure.axes[0].collections])
    assert drawn.T.tolist() == [[0, 6, 3, 6], heights]
    assert [text.get_text() for text in figure.legends[0].get_texts()] == ["a", "b"]
