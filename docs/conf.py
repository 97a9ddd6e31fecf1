"""Sphinx settings. `make docs` builds the site into build/docs, with no network."""

from pygments.lexers import TextLexer

import sensmap

project, release = "sensmap", sensmap.__version__
author = "the sensmap developers"
copyright = f"2027, {author}"

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme = "furo"
html_title = f"sensmap {release}"
myst_heading_anchors = 4
highlight_language = "none"
smartquotes = False  # It would turn the two hyphens of an option into a dash.

default_role = "literal"
autodoc_typehints = "none"
autodoc_preserve_defaults = True
autodoc_member_order = "bysource"
napoleon_attr_annotations = False
napoleon_use_ivar = True
napoleon_use_rtype = False


def setup(app):
    app.add_lexer("csv", TextLexer)
