"""The manual as a site: `sphinx-build -W docs site`. Neither the build nor the pages use the network."""

import re

import stablelearn

project, release = "stablelearn", stablelearn.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "sphinx.ext.napoleon"]
templates_path = ["_templates"]
myst_heading_anchors = 3
smartquotes_action = "D"

default_role = "py:obj"
autodoc_default_options = {"members": True, "inherited-members": True}
autodoc_typehints = "none"
napoleon_custom_sections = [("Attributes", "params_style")]
napoleon_use_param = napoleon_use_rtype = False
strip_signature_backslash = True  # or names such as roles_ lose their underscore
toc_object_entries_show_parents = "hide"
# Some file systems would not tell this page from that of the function.
autosummary_filename_map = {"stablelearn.Audit": "stablelearn.Audit-class"}
add_module_names = False

html_theme = "furo"
html_title = project
html_static_path = ["_static"]
html_css_files = ["site.css"]
html_show_copyright = False
html_copy_source = False


def _skip_member(app, what, name, member, skip, options):
    """Leave out scikit-learn's own methods, and the attributes that a class's docstring lists."""
    home = getattr(getattr(member, "fget", member), "__module__", None) or ""
    is_listed = name.endswith("_") and name != "coef_names_"
    return True if is_listed or not home.startswith("stablelearn") else None


def _escape_names(app, what, name, member, options, lines):
    """To reStructuredText, a bare name such as n_features_in_ in a shape is a link."""
    lines[:] = [re.sub(r"(shape \([\w, ]*\w)_(?=[,)])", r"\1\\_", line) for line in lines]


def setup(app):
    app.connect("autodoc-process-docstring", _escape_names)
    app.connect("autodoc-skip-member", _skip_member)
