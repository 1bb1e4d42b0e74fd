"""What all plots share: their canvas, their lines and their labels."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from addmod.errors import OptionError, check_count
from addmod.report.layout import visible

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Okabe and Ito's colours without their yellow, alternately dark and light. The counts of colours
# and dashes have no common factor, so neighbours differ in both and 35 lines are all distinct.
_COLOURS = ("#0072B2", "#D55E00", "#000000", "#009E73", "#CC79A7", "#56B4E9", "#E69F00")
_DASHES = ("-", "--", "-.", ":", (0, (6, 1.5, 1, 1.5, 1, 1.5)))
REFERENCE_LINE: dict[str, Any] = {"color": "0.3", "linewidth": 0.8, "linestyle": (0, (4, 3))}


def single_axes(
    ax: Axes | None = None, size: tuple[float, float] = (6.0, 3.8)
) -> tuple[Figure, Axes]:
    """The caller's axes and their figure, or a new figure of `size` inches."""
    from matplotlib.axes import Axes

    if ax is None:
        figure = _new_figure(size)
        return figure, _tidy(figure.add_subplot())
    if not isinstance(ax, Axes):
        raise OptionError(f"ax must be one matplotlib Axes, not {type(ax).__name__}.")
    return ax.figure.figure, ax


def panel_grid(
    count: int, *, sharey: bool = False, columns: int | None = None
) -> tuple[Figure, list[Axes]]:
    """A figure of `count` panels (at least one), in reading order."""
    count = max(1, count)
    columns = columns or (2 if count == 4 else min(count, 3) if count <= 9 else 4)
    rows = math.ceil(count / columns)
    width, height = {1: (4.8, 3.4), 2: (3.4, 2.7)}.get(columns, (2.7, 2.2))
    figure = _new_figure((width * columns, height * rows))
    axes = list(figure.subplots(rows, columns, sharey=sharey, squeeze=False).flat)
    for spare in axes[count:]:
        spare.remove()
    return figure, [_tidy(ax) for ax in axes[:count]]


def panels(
    count: int, ax: Axes | None, size: tuple[float, float], remedy: str, columns: int | None = None
) -> tuple[Figure, list[Axes]]:
    """One panel, on `ax` or of `size`, or else a grid. `remedy` says how to ask for one."""
    if count <= 1:
        figure, only = single_axes(ax, size)
        return figure, [only]
    if ax is not None:
        raise OptionError(f"ax= holds one panel: {remedy}.")
    return panel_grid(count, columns=None if columns is None else check_count("columns", columns))


def literal(text: object) -> str:
    """Text that matplotlib shows as typed."""
    shown = visible(text).replace("$", r"\$")
    # A legend skips labels that start with an underscore; a zero-width space keeps them.
    return f"\u200b{shown}" if shown.startswith("_") else shown


def line_style(position: int) -> dict[str, Any]:
    """Keywords for `Axes.plot` that tell lines apart in colour and in greyscale."""
    return {
        "color": _COLOURS[position % len(_COLOURS)],
        "linestyle": _DASHES[position % len(_DASHES)],
        "linewidth": 1.6,
    }


def _new_figure(size: tuple[float, float]) -> Figure:
    import matplotlib.pyplot as plt

    from addmod.report import notebook_figure

    return plt.figure(figsize=size, layout="constrained", FigureClass=notebook_figure.Figure)


def _tidy(ax: Axes) -> Axes:
    ax.spines[["top", "right"]].set_visible(False)
    return ax
