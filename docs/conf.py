"""Sphinx configuration. Build with `sphinx-build -W --keep-going -b html docs OUTPUT_DIRECTORY`."""

import sys
from importlib import import_module
from pathlib import Path

from jinja2 import Template
from sphinx.application import Sphinx

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "python"))

project = "stbridge"
author = "The stbridge developers"
copyright = author
release = import_module("stbridge").__version__

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "sphinx.ext.napoleon"]
default_role = "literal"
highlight_language = "text"
myst_heading_anchors = 3

autodoc_default_options = {"members": True, "inherited-members": "BaseException,tuple"}
autodoc_member_order = "bysource"
# The reference has no stub pages, so a build writes nothing into the source tree.
autosummary_generate = False
napoleon_google_docstring = False
napoleon_use_ivar = True
napoleon_use_param = False
maximum_signature_line_length = 88
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = f"{project} {release}"


def render_reference(app: Sphinx, document_name: str, source: list[str]) -> None:
    """Render reference.rst as a Jinja template, with the callables in each module's `__all__`."""
    if document_name == "reference":
        public_names = {
            module.__name__: sorted(
                (name for name in module.__all__ if callable(getattr(module, name))), key=str.lower
            )
            for module in map(import_module, ["stbridge", "stbridge.pl"])
        }
        source[0] = Template(source[0]).render(public_names=public_names)


def setup(app: Sphinx) -> None:
    app.connect("source-read", render_reference)
