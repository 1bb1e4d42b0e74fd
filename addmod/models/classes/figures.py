"""Figures with a line for each class."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import pandas as pd

from addmod.errors import OptionError, check_count
from addmod.report import component_plots
from addmod.report.figures import line_style, literal, panel_grid, single_axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_PANELS = 12
_MOST_BANDS = 8  # more classes than this would hide each other


def plot_by_class(
    effects: dict[str, tuple[pd.DataFrame, Sequence[str]]],
    ylabel: str,
    *,
    ax: Axes | None,
    bands: bool,
    columns: int | None,
    sharey: bool,
    ratio: bool,
) -> Figure:
    """`effects` has each term's table and its variables' names. Pairs get a panel by class."""
    panels: list[tuple[str, pd.DataFrame, Sequence[str]]] = []
    for label, (table, names) in effects.items():
        if "x2" in table:
            by_class = table.groupby("class", sort=False)
            panels += [(f"{label}: {name}", own, names) for name, own in by_class][:MOST_PANELS]
        else:
            panels.append((label, table, names))
    if ax is not None and len(panels) > 1:
        raise OptionError("ax= holds one panel: name one term of one variable.")
    if len(panels) <= 1:
        figure, only = single_axes(ax, (5.6, 3.4))
        axes = [only]
    else:
        columns = None if columns is None else check_count("columns", columns)
        figure, axes = panel_grid(len(panels), columns=columns)
    if not panels:
        component_plots.draw_message(axes[0], "No smooth term was selected")
    lines: dict[Axes, pd.DataFrame] = {}
    for panel, (label, table, names) in zip(axes, panels):
        if "x2" in table:
            own = table.drop(columns="class")
            component_plots.draw_surface(panel, own, xlabel=names[0], ylabel=names[1], title=label)
            continue
        # The variable's name does not tell the terms of one by= apart.
        _draw_classes(panel, table, label if "):" in label else names[0], ylabel, bands, ratio)
        lines[panel] = table.drop(columns="class")
    for some in [list(lines)] if sharey else [[panel] for panel in lines]:
        component_plots.share_scale(some, [lines[panel] for panel in some])
    if lines:
        handles = next(iter(lines)).get_legend_handles_labels()
        options: Any = {"frameon": False, "fontsize": "small", "ncols": 1 + len(handles[0]) // 16}
        if ax is None:
            figure.legend(*handles, loc="outside right upper", **options)
            figure.set_figwidth(figure.get_figwidth() + options["ncols"])
            component_plots.make_room_for_ticks(figure)
        else:
            ax.legend(**options)
    return figure


def _draw_classes(
    ax: Axes, table: pd.DataFrame, xlabel: str, ylabel: str, bands: bool, ratio: bool
) -> None:
    from matplotlib.collections import PolyCollection
    from matplotlib.transforms import ScaledTranslation

    classes = table.groupby("class", sort=False)
    shown = ["x", "estimate", *["lower", "upper"] * (bands and len(classes) <= _MOST_BANDS)]
    has_levels = table["x"].dtype.kind not in "fiuMm"
    for at, (name, own) in enumerate(classes):
        style, before = line_style(at), set(ax.get_children())
        texts = {"xlabel": xlabel, "ylabel": ylabel, "label": literal(name)}
        component_plots.draw_effect(ax, own[shown], ratio=ratio, **texts, **style)
        # At a level, the classes stand side by side.
        inches = (at - (len(classes) - 1) / 2) * min(0.06, 0.3 / len(classes)) * has_levels
        aside = ScaledTranslation(inches, 0, ax.figure.dpi_scale_trans)
        for artist in set(ax.get_children()) - before:
            if isinstance(artist, PolyCollection):
                artist.set(facecolor=style["color"], alpha=0.15)
            elif artist.get_zorder() > 0:
                artist.set_transform(artist.get_transform() + aside)
