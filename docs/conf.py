"""Sphinx settings. Build with: sphinx-build -W docs docs/_build/html"""

import os
import warnings

import latentscore

# Progress bars would end up in the examples' output.
os.environ["TQDM_DISABLE"] = "1"
# And so would the builder's paths.
warnings.formatwarning = lambda message, category, *_, **__: f"{category.__name__}: {message}\n"

project = "latentscore"
author = "The latentscore developers"
release = latentscore.__version__

# No intersphinx: the build must work without a network.
extensions = [
    "myst_parser",
    "numpydoc",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx_gallery.gen_gallery",
]
exclude_patterns = ["_build", "_templates", "gallery_src"]
templates_path = ["_templates"]
default_role = "py:obj"

html_theme = "furo"
html_title = "latentscore"
html_show_copyright = False
html_static_path = ["_static"]
html_css_files = ["manual.css"]
# Quoted option values must stay as they are typed.
smartquotes = False

myst_enable_extensions = ["colon_fence", "dollarmath"]
myst_heading_anchors = 3

autosummary_ignore_module_all = False
autosummary_imported_members = True
autodoc_typehints = "none"
numpydoc_show_class_members = False

sphinx_gallery_conf = {
    "examples_dirs": "gallery_src",
    "gallery_dirs": "gallery",
    "within_subsection_order": "FileNameSortKey",
    "download_all_examples": False,
    "write_computation_times": False,
    "min_reported_time": 10**6,  # seconds; the builder's machine is not the reader's
    "abort_on_example_error": True,
    "capture_repr": (),
}
