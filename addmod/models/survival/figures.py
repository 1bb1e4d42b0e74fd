"""The figures of Cox's model."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from addmod.arrays import Floats
from addmod.errors import OptionError
from addmod.report import component_plots, diagnostic_plots
from addmod.report.figures import REFERENCE_LINE, line_style, literal, panel_grid, single_axes
from addmod.report.tables import pvalue

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_CURVES = 12


def plot_survival(curves: pd.DataFrame, times: int, xlabel: str, ax: Axes | None) -> Figure:
    """`curves` is a table of `get_survival`, with `times` rows for each curve."""
    if len(curves) > MOST_CURVES * times:
        raise OptionError(f"plot_survival draws a curve for each row, and at most {MOST_CURVES}.")
    figure, ax = single_axes(ax, (5.2, 3.6))
    for at, start in enumerate(range(0, len(curves), times)):
        own, style = curves.iloc[start : start + times], line_style(at)
        band = own["time"], own["lower"], own["upper"]
        ax.fill_between(*band, step="post", color=style["color"], alpha=0.15, linewidth=0)
        ax.step(own["time"], own["estimate"], where="post", label=literal(own.index[0]), **style)
    ax.set(xlabel=literal(xlabel), ylabel="Survival", ylim=(0, 1.02))
    if len(curves) > times:
        ax.legend(frameon=False, title=curves.index.name and literal(curves.index.name))
    return figure


def plot_hazards(
    multipliers: pd.DataFrame, times: Floats, scale: Floats, pvalues: pd.Series, xlabel: str
) -> Figure:
    """`multipliers` has a column for each term, and a row for each event at `times` and `scale`."""
    figure, axes = panel_grid(multipliers.shape[1])
    if multipliers.empty:
        component_plots.draw_message(axes[0], "The model has no term")
    grid, order = np.linspace(scale.min(), scale.max(), 50), np.argsort(scale)
    ticks = np.unique([float(f"{t:.2g}") for t in np.quantile(times, [0.05, 0.35, 0.65, 0.95])])
    # A cubic in the scale, which spreads the events evenly.
    degree = int(np.clip(len(np.unique(scale)) // 4, 0, 3))
    design, shown = (np.vander(2 * each - scale.max(), degree + 1) for each in (scale, grid))
    smoother = shown @ np.linalg.pinv(design)
    for ax, (label, values) in zip(axes, multipliers.items()):
        curve = smoother @ values.to_numpy()
        reach = 1.96 * values.std() * np.linalg.norm(smoother, axis=1)
        table = pd.DataFrame({"x": grid, "estimate": curve})
        table = table.assign(lower=curve - reach, upper=curve + reach)
        component_plots.draw_effect(
            ax, table, xlabel=xlabel, ylabel="Multiple of the fitted effect"
        )
        ax.axhline(1, **REFERENCE_LINE)
        ax.set_xticks(np.interp(ticks, times[order], scale[order]), [f"{t:g}" for t in ticks])
        found = pvalue(pvalues[label])
        title = f"{label}: p {found if found[:1] == '<' else '= ' + found}"
        ax.set_title(literal(title), fontsize="medium")
    return figure


def plot_residuals(eta: Floats, residuals: Floats, ax: Axes | None) -> Figure:
    figure, ax = single_axes(ax, (4.8, 3.6))
    names = {"xlabel": "Log relative hazard", "ylabel": "Martingale residual"}
    diagnostic_plots.draw_residuals(ax, eta, residuals, **names)
    return figure
