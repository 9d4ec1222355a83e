"""The audit as HTML: a whole page with inline figures, or its summary for a notebook."""

import io
import warnings
from collections.abc import Iterator

import matplotlib.style
import pandas as pd
from markupsafe import Markup
from matplotlib.figure import Figure

from stablelearn import plots
from stablelearn._audit import captions
from stablelearn._audit.evidence import BASE_RATE
from stablelearn._audit.html import TEMPLATES
from stablelearn._audit.stress import KINDS
from stablelearn._audit.tables import QUANTITY_KEY, AuditTables

# More lines than this cannot be told apart in one figure.
MAX_DRAWN_MODELS = 4

TEMPLATES.globals["BASE_RATE"] = BASE_RATE
TEMPLATES.globals["QUANTITY_KEY"] = QUANTITY_KEY


def summary(audit: AuditTables) -> str:
    return TEMPLATES.get_template("notebook.html").render(audit=audit)


def page(audit: AuditTables) -> str:
    roles = audit.roles[audit.roles["role"] != "irrelevant"].sort_values("confidence", ascending=False)
    order = list(dict.fromkeys([*audit.fragility.index, *roles.index]))
    return TEMPLATES.get_template("report.html").render(
        audit=audit,
        figures=_svgs(audit),
        captions=captions,
        roles=audit.roles.loc[order],
        threats=_threats(audit),
        kinds={kind: KINDS[kind] for kind in KINDS if kind in audit.shifts.index.get_level_values("kind")},
    )


def _threats(audit: AuditTables, count: int = 5) -> pd.DataFrame:
    """The shifts with the largest expected harm to the ordinary model, one for each column.

    A shift that hurts the base rate as much only makes the rows harder.
    """
    rises = audit.shifts - audit.scores["unshifted"]
    harm = rises[audit.ordinary] - rises[BASE_RATE].clip(lower=0)
    expected = (harm * audit.plausibility).sort_values(ascending=False, kind="stable")
    expected = expected[expected >= captions.UNSEEN]
    return audit.shifts.loc[expected.index[~expected.index.get_level_values("column").duplicated()][:count]]


def _figures(audit: AuditTables) -> Iterator[tuple[str, Figure]]:
    safest = audit.scores["worst"].drop(BASE_RATE).sort_values().index
    models = list(dict.fromkeys([audit.ordinary, audit.recommended, *safest]))[:MAX_DRAWN_MODELS]
    yield "roles", plots.roles(audit.roles)
    yield "calibration", plots.calibration(audit.calibration.loc[models[:2]])
    if len(audit.fragility):
        yield "fragility", plots.fragility(audit.fragility[models])
    if audit.trade_off is not None:
        yield "trade_off", plots.trade_off(audit.trade_off)
    if audit.bias_curve is not None:
        curve = audit.bias_curve[[*models, BASE_RATE]]
        yield "bias_curve", plots.bias_curve(curve, training_rate=audit.training_rate)
    if audit.balance is not None and audit.weights is not None:
        yield "love", plots.love(audit.balance)
        yield "weights", plots.weights(audit.weights)
    if audit.relevance is not None:
        yield "relevance", plots.relevance_profile(audit.relevance)


def _svgs(audit: AuditTables) -> dict[str, Markup]:
    settings = {"svg.fonttype": "none", "svg.hashsalt": "stablelearn"}
    with matplotlib.style.context(["default", settings]), warnings.catch_warnings():
        # The browser draws the text, so it does not matter which scripts matplotlib's font lacks.
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        return {name: _svg(figure) for name, figure in _figures(audit)}


def _svg(figure: Figure) -> Markup:
    text = io.StringIO()
    figure.savefig(text, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"]))
    return Markup("<svg" + text.getvalue().partition("<svg")[2])
