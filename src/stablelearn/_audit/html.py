"""The templates of every page. Whatever they are given stays text, unless it is `Markup`."""

import jinja2
from markupsafe import Markup

from stablelearn._core.output import printable

TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    finalize=lambda value: value if isinstance(value, Markup) else printable(value),
    trim_blocks=True,
    lstrip_blocks=True,
)
