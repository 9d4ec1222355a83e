"""The audit as HTML: a whole page with inline figures, or its summary for a notebook."""

import io
import warnings
from typing import TYPE_CHECKING, Any

import jinja2
import matplotlib.style
from markupsafe import Markup
from matplotlib.figure import Figure

from stablelearn import plots
from stablelearn._audit.stress import CUT, KINDS
from stablelearn._core.output import printable

if TYPE_CHECKING:
    from stablelearn._audit.result import Audit

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    finalize=lambda value: value if isinstance(value, Markup) else printable(value),
    trim_blocks=True,
    lstrip_blocks=True,
)


def summary(audit: "Audit") -> str:
    return _TEMPLATES.get_template("notebook.html").render(audit=audit)


def page(audit: "Audit") -> str:
    roles = audit.roles[audit.roles["role"] != "irrelevant"].sort_values("confidence", ascending=False)
    order = list(dict.fromkeys([*audit.fragility.index, *roles.index]))
    worst = audit.shifts.groupby(["counted", "kind"], sort=False).max()
    return _TEMPLATES.get_template("report.html").render(
        audit=audit,
        figures=_figures(audit),
        roles=audit.roles.loc[order],
        causes=_causes(audit),
        worst_by_kind=worst.sort_index(ascending=False, level=0, sort_remaining=False),
        kinds=KINDS,
    )


def _causes(audit: "Audit") -> list:
    """The stressed columns whose cut does not count."""
    return [column for kind, column, _, counted in audit.shifts.index if kind == CUT and not counted]


def _figures(audit: "Audit") -> dict[str, Markup]:
    fragility = audit.fragility.rename(index={name: f"{name} (cause)" for name in _causes(audit)})
    drawings: dict[str, tuple[Any, Any, dict]] = {
        "roles": (plots.roles, audit.roles, {}),
        "fragility": (plots.fragility, fragility if len(fragility) else None, {}),
        "trade_off": (plots.trade_off, audit.trade_off, {}),
        "bias_curve": (plots.bias_curve, audit.bias_curve, {"training_rate": audit.training_rate}),
        "love": (plots.love, audit.balance, {}),
        "weights": (plots.weights, audit.weights, {}),
        "relevance": (plots.relevance_profile, audit.relevance, {}),
    }
    settings = {"svg.fonttype": "none", "svg.hashsalt": "stablelearn"}
    with matplotlib.style.context(["default", settings]), warnings.catch_warnings():
        # The browser draws the text, so it does not matter which scripts matplotlib's font lacks.
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        return {
            name: _svg(draw(data, **options))
            for name, (draw, data, options) in drawings.items()
            if data is not None
        }


def _svg(figure: Figure) -> Markup:
    text = io.StringIO()
    figure.savefig(text, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"]))
    return Markup("<svg" + text.getvalue().partition("<svg")[2])
