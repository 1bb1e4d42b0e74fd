"""A canonical pair's curves and scores, and its correlation along the bounds."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from addmod.errors import OptionError
from addmod.report import component_plots as components
from addmod.report.figures import line_style, literal, panel_grid, single_axes
from addmod.report.path_plots import plot_norms

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_COLUMNS = 3
_MOST_NUMBERS_IN_LEGEND = 6
_MOST_LEVELS = 16
_MARKERS = "os^Dv"
_LEGEND: Any = {
    "loc": "upper left",
    "bbox_to_anchor": (1, 1),
    "frameon": False,
    "fontsize": "small",
}


class Curve(NamedTuple):
    effect: pd.DataFrame
    label: str
    variable: str
    partner: str  # the second variable of a surface
    rug: Any


def plot_pair(
    sides: Sequence[tuple[list[Curve], int]], scores: pd.DataFrame | None, remark: str
) -> Figure:
    """Each side has its curves and the count of its terms. Few curves share one row."""
    panels: list[tuple[Curve, str] | None] = []
    in_one_row = sum(len(curves) for curves, _ in sides) + (scores is not None) <= _COLUMNS
    columns = min(_COLUMNS, max(2, *(len(curves) for curves, _ in sides)))
    for name, (curves, count) in zip(("Left", "Right"), sides):
        part = f": the largest {len(curves)} of {count:,} terms" * (count > len(curves))
        if not in_one_row:
            panels += [None] * (-len(panels) % columns)
        panels += [(curve, f"{name} side{part}" * (at == 0)) for at, curve in enumerate(curves)]
    count = max(len(panels) + (scores is not None), 1)
    figure, axes = panel_grid(count, columns=count if in_one_row else columns)
    flat = []
    for ax, panel in zip(axes, panels):
        if panel is None:
            ax.remove()
            continue
        curve, heading = panel
        if "x2" in curve.effect:
            names: Any = {"xlabel": curve.variable, "ylabel": curve.partner, "title": curve.label}
            components.draw_surface(ax, curve.effect, rows=None, **names)
            heading = heading[: heading.find(" ")]
        else:
            components.draw_effect(
                ax, curve.effect, xlabel=curve.variable, ylabel=curve.label, rug=curve.rug
            )
            flat.append((ax, curve.effect))
        _heading(ax, heading)
    components.share_scale([ax for ax, _ in flat], [effect for _, effect in flat])
    if not panels:
        components.draw_message(axes[0], "No term is selected")
    elif scores is not None:
        plot_scores(scores, remark, axes[-1])
    return figure


def plot_scores(
    scores: pd.DataFrame, remark: str, ax: Axes | None = None, colours: pd.Series | None = None
) -> Figure:
    """Draw the column `left` against the column `right`."""
    figure, ax = single_axes(ax, (4.2 if colours is None else 5.4, 3.8))
    scores = scores.dropna()
    shown = scores.iloc[components.thinned(len(scores))]
    if colours is None:
        components.draw_points(ax, shown["right"].to_numpy(), shown["left"].to_numpy())
    else:
        _draw_coloured(ax, shown, colours.reindex(shown.index))
    if (scores.std() > 0).all():
        remark = f"r = {scores['left'].corr(scores['right']):.2f}, {remark}"
    ax.set(xlabel="Right score", ylabel="Left score")
    ax.tick_params(labelsize="small")
    _heading(ax, remark)
    return figure


def _draw_coloured(ax: Axes, scores: pd.DataFrame, colours: pd.Series) -> None:
    """A legend for a few values, and a colour bar for many numbers."""
    title = "" if colours.name is None else literal(colours.name)
    style: Any = {"s": 18 if len(scores) <= 500 else 6, "linewidths": 0}
    codes, levels = pd.factorize(colours, sort=True)
    gaps = scores[codes < 0]
    if len(gaps):
        ax.scatter(gaps["right"], gaps["left"], color="0.75", label="missing", **style)
    if colours.dtype.kind in "iuf" and len(levels) > _MOST_NUMBERS_IN_LEGEND:
        values = colours.to_numpy(float, na_value=np.nan)
        points = ax.scatter(scores["right"], scores["left"], c=values, **style)
        ax.figure.colorbar(points, ax=ax, label=title)
        return
    if len(levels) > _MOST_LEVELS:
        raise OptionError(
            f"color has {len(levels):,} labels, and a legend holds {_MOST_LEVELS}. Merge some."
        )
    for code, level in enumerate(levels):
        own, marker = scores[codes == code], _MARKERS[code % len(_MARKERS)]
        colour = line_style(code)["color"]
        ax.scatter(
            own["right"], own["left"], color=colour, marker=marker, label=literal(level), **style
        )
    ax.legend(title=title, **_LEGEND)


def plot_correlations(risk: pd.DataFrame, chosen: Sequence[float], ax: Axes | None) -> Figure:
    """Draw the training and cross-validated columns of `risk`, and the two chosen bounds."""
    figure, ax = single_axes(ax, (7.2, 3.8))
    forms = [name for name in risk if name.startswith("cv_") and name != "cv_se"]
    names = {name: f"cross-validated, {name[3:]}" for name in forms} or {"cv": "cross-validated"}
    for rank, (name, label) in enumerate((names | {"training": "training, bounded"}).items()):
        ax.plot(risk[name].to_numpy(), label=label, marker="o", markersize=3, **line_style(rank))
    marks = {chosen[0]: "left", chosen[1]: "right"} if chosen[0] != chosen[1] else {chosen[0]: ""}
    for bound, side in marks.items() if len(risk) > 1 else ():
        step = risk.index.get_loc(bound)
        ax.axvline(step, color="0.5", linewidth=0.8, linestyle=(0, (2, 2)), zorder=1)
        place: Any = {"xycoords": ("data", "axes fraction"), "textcoords": "offset points"}
        ax.annotate(side or "chosen", (step, 1), (0, 3), ha="center", size="small", **place)
    _bound_axis(ax, risk.index)
    ax.set_ylabel("Correlation")
    ax.legend(handlelength=3, **_LEGEND)
    return figure


def plot_bounded_norms(norms: pd.DataFrame, ax: Axes | None) -> Figure:
    """Draw a line for each column of `norms`, which is bound by term."""
    _, ax = single_axes(ax, (6.4, 4.0))
    figure = plot_norms(norms.reset_index(drop=True), ax)
    _bound_axis(ax, norms.index)
    return figure


def _bound_axis(ax: Axes, bounds: pd.Index) -> None:
    """The bounds stand at even steps, since they may run from zero to infinity."""
    steps = np.arange(0, len(bounds), -(-len(bounds) // 10))
    ax.set_xscale("linear")
    ax.set_xticks(steps, [f"{bound:.3g}" for bound in bounds[steps]])
    ax.set_xlim(-0.3, len(bounds) - 0.7)
    ax.minorticks_off()
    ax.set_xlabel("Bound")


def _heading(ax: Axes, text: str) -> None:
    ax.set_title(text, loc="left", fontsize="small", fontweight="bold")
