"""Sphinx's settings. `python run.py docs` builds the manual."""

from skpathica import __version__

project, release = "skpathica", __version__
extensions = ["myst_parser", "numpydoc", "sphinx.ext.autodoc", "sphinx.ext.autosummary"]
default_role = "code"
myst_heading_anchors = 3
autodoc_typehints = "none"
# scikit-learn's inherited docstrings refer to labels in its own manual.
INHERITED = "get_metadata_routing, get_params, set_output, set_params, set_score_request"
autodoc_default_options = {"members": True, "inherited-members": True, "exclude-members": INHERITED}
numpydoc_show_class_members = False
templates_path = ["templates"]
exclude_patterns = ["templates"]
html_theme = "pydata_sphinx_theme"
html_title = f"skpathica {release}"
html_show_copyright = html_show_sourcelink = False
html_sidebars = {"[!g]*": [], "guide": [], "gallery": []}
