"""The report: one HTML page that needs no other file and runs no script."""

from __future__ import annotations

import base64
import io
import warnings
from collections.abc import Iterable, Sequence
from importlib.resources import files

import jinja2
import matplotlib
import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure

from addmod.errors import OptionError
from addmod.files import FilePath, as_path, write_atomically
from addmod.report.citations import CITATIONS
from addmod.report.html import write_html
from addmod.report.layout import visible
from addmod.report.methods import Methods, software_sentence
from addmod.report.tables import Description, Table

# Beyond this many points or lines, a layer is smaller and quicker to show as pixels.
_MOST_VECTORS = 1500
_PIXELS_PER_INCH = 200
# Text stays text, so the browser finds a font for any name; the salt makes the file repeatable.
_SVG_STYLE = {"svg.fonttype": "none", "svg.hashsalt": "addmod"}


def check_path(path: FilePath) -> None:
    if as_path(path).suffix.lower() not in (".html", ".htm"):
        raise OptionError(
            f"A report is a web page, so {path} must end in .html. A browser prints it to PDF; "
            "summary() writes LaTeX, Markdown and CSV."
        )


def write_page(
    path: FilePath,
    *,
    description: Description,
    figures: Iterable[tuple[str, Figure]],
    diagnostics: Sequence[Table],
    methods: Methods,
    versions: dict[str, str],
    scores: Description | None = None,
) -> None:
    check_path(path)
    with plt.ioff():
        images = [(visible(caption), _image(figure)) for caption, figure in figures]
    source = files("addmod.report").joinpath("page.html").read_text(encoding="utf-8")
    template = jinja2.Template(source, autoescape=True, undefined=jinja2.StrictUndefined)
    page = template.render(
        title=visible(description.title),
        summary=write_html(Description("", description.blocks, description.notes)),
        scores=write_html(scores) if scores and scores.notes else "",
        images=images,
        diagnostics=write_html(Description("", diagnostics)) if diagnostics else "",
        methods=[*map(visible, methods.text.split("\n\n")), software_sentence(versions)],
        references=sorted({CITATIONS[key] for key in methods.citations}),
    )
    write_atomically(path, [page.encode()])


def _image(figure: Figure) -> str:
    """The figure as an SVG data address. The figure is closed."""
    drawing = io.BytesIO()
    try:
        _rasterize_dense_layers(figure)
        with matplotlib.rc_context(_SVG_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
            warnings.filterwarnings("ignore", "Glyph .* missing from")
            figure.savefig(drawing, format="svg", dpi=_PIXELS_PER_INCH, metadata={"Date": None})
    finally:
        plt.close(figure)
    return "data:image/svg+xml;base64," + base64.b64encode(drawing.getvalue()).decode()


def _rasterize_dense_layers(figure: Figure) -> None:
    for ax in figure.axes:
        for layer in ax.collections:
            if max(len(layer.get_paths()), np.shape(layer.get_offsets())[0]) > _MOST_VECTORS:
                layer.set_rasterized(True)
        for line in ax.lines:
            if np.size(line.get_xdata()) > _MOST_VECTORS:
                line.set_rasterized(True)
