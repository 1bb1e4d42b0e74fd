"""A pair of variables in one panel, where one or both of them have levels."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from addmod.report.component_plots import draw_colour_bar, draw_effect
from addmod.report.figures import line_style, literal
from addmod.report.path_plots import shortened

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_CURVES = 7
_MOST_TICKS = 16
_MARKERS = "os^Dv<>"


def draw_by_level(
    ax: Axes,
    effect: pd.DataFrame,
    *,
    xlabel: str,
    ylabel: str,
    legend: str,
    log_from: float | None = None,
    ratio: bool = False,
) -> None:
    """A curve in `x`, or a row of points, for each label in `x2`. NaN estimates are gaps."""
    groups = list(effect.groupby("x2", sort=False))
    has_levels = effect["x"].dtype.kind not in "iufMm"
    for at, (level, own) in enumerate(groups):
        style: dict[str, Any] = line_style(at) | {"label": literal(shortened(level, 16))}
        if has_levels:
            style |= {"marker": _MARKERS[at], "dodge": 0.5 * ((at + 0.5) / len(groups) - 0.5)}
        names: dict[str, Any] = {"xlabel": xlabel, "ylabel": ylabel}
        draw_effect(ax, own, log_from=log_from, ratio=ratio, **names, **style)
    title = literal(shortened(legend, 20))
    sizes: dict[str, Any] = {"fontsize": "x-small", "title_fontsize": "x-small"}
    above: dict[str, Any] = {"loc": "lower center", "bbox_to_anchor": (0.5, 1), "borderpad": 0}
    across = max(1, 32 // (6 + max(len(shortened(str(level), 16)) for level, _ in groups)))
    ax.legend(title=title, frameon=False, ncols=across, labelspacing=0.2, **above, **sizes)


def draw_tiles(
    ax: Axes, effect: pd.DataFrame, *, xlabel: str, ylabel: str, title: str, ratio: bool = False
) -> None:
    """A tile for each `x` and each label in `x2`, coloured by `estimate` and blank for NaN."""
    (across, columns), (up, rows) = (pd.factorize(effect[name]) for name in ("x", "x2"))
    values = np.full((len(rows), len(columns)), np.nan)
    values[up, across] = effect["estimate"]
    reach = np.nanmax(np.abs(values), initial=0.0) or 1.0
    look: dict[str, Any] = {
        "cmap": "RdBu_r",
        "vmin": -reach,
        "vmax": reach,
        "interpolation": "none",
    }
    ax.set_facecolor("0.85")
    draw_colour_bar(ax, ax.imshow(values, aspect="auto", origin="lower", **look), ratio=ratio)
    for axis, labels in (ax.xaxis, columns), (ax.yaxis, rows):
        is_number = labels.dtype.kind == "f"
        ticks = np.arange(0, len(labels), -(-len(labels) // (5 if is_number else _MOST_TICKS)))
        names = [f"{each:.3g}" if is_number else shortened(str(each), 14) for each in labels[ticks]]
        axis.set_ticks(ticks, [literal(name) for name in names], fontsize="x-small")
    if columns.dtype.kind != "f":
        ax.tick_params(axis="x", labelrotation=90)
    ax.set(xlabel=literal(shortened(xlabel, 30)), ylabel=literal(shortened(ylabel, 24)))
    ax.set_title(literal(shortened(title, 34)), fontsize="medium")
