"""Figures of a graph's path, margins and stability, drawn from their tables."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from addmod.models.graph.layout import MOST_LABELS
from addmod.report.figures import line_style, literal, panel_grid, single_axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_PATHS = 1000
_RISK_LABELS = {
    "ebic": "Refitted EBIC",
    "instability": "Instability",
    "cv": "Held-out loss",
    "edges": "Edges",
}


def plot_transformations(curves: Mapping[str, pd.DataFrame]) -> Figure:
    figure, axes = panel_grid(len(curves), sharey=True)
    for ax, (name, curve) in zip(axes, curves.items(), strict=True):
        ax.axhline(0, color="#BBBBBB", linewidth=0.6)
        ax.plot(curve["value"], curve["score"], **line_style(0))
        ax.set_xlabel(literal(name))
        if curve["value"].dtype.kind == "f":
            ax.locator_params(axis="x", nbins=4)
        else:
            ax.tick_params(axis="x", labelrotation=45)
    figure.supylabel("Normal score", fontsize="medium")
    return figure


def plot_risk(risk: pd.DataFrame, lam: float, cutoff: float | None, ax: Axes | None) -> Figure:
    figure, ax = single_axes(ax)
    column = next(name for name in _RISK_LABELS if name in risk)
    ax.plot(risk.index, risk[column], marker="o", markersize=3, **line_style(0))
    if "cv_se" in risk:
        bounds = risk["cv"] - risk["cv_se"], risk["cv"] + risk["cv_se"]
        ax.fill_between(risk.index, *bounds, alpha=0.2, linewidth=0, label="± 1 standard error")
    if cutoff is not None:
        ax.axhline(cutoff, color="black", linestyle=":", linewidth=1, label="cut-off")
    ax.axvline(lam, color="black", linestyle="--", linewidth=1, label="chosen")
    ax.set_ylabel(_RISK_LABELS[column])
    ax.legend(frameon=False)
    _lambda_axis(ax, risk.index)
    return figure


def plot_path(partials: pd.DataFrame, ax: Axes | None) -> Figure:
    figure, ax = single_axes(ax, (7.0, 4.0))
    strongest = np.argsort(-np.abs(partials.to_numpy()).max(axis=0), kind="stable")[:_MOST_PATHS]
    if len(strongest) > 5:
        ax.plot(
            partials.index, partials.to_numpy()[:, strongest[5:]], color="#BBBBBB", linewidth=0.5
        )
    for rank, position in enumerate(strongest[:5]):
        label = literal(" – ".join(partials.columns[position]))
        ax.plot(partials.index, partials.iloc[:, position], label=label, **line_style(rank))
    ax.set_ylabel("Partial correlation")
    if len(strongest):
        ax.legend(frameon=False, fontsize="small", loc="upper left")
    _lambda_axis(ax, partials.index)
    return figure


def _lambda_axis(ax: Axes, lams: pd.Index) -> None:
    from matplotlib.ticker import LogLocator, NullFormatter

    if lams.min() > 0 and lams.max() > 4 * lams.min():
        ax.set_xscale("log")
        ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        ax.xaxis.set_major_formatter("{x:g}")
        ax.xaxis.set_minor_formatter(NullFormatter())
    ax.xaxis.set_inverted(True)
    ax.set_xlabel("λ")


def plot_centralities(centralities: pd.DataFrame) -> Figure:
    """A panel for each measure, with the strongest variable on top."""
    measures = centralities.index.unique("measure")
    order = centralities.loc["strength"].nlargest(MOST_LABELS, "estimate").index[::-1]
    figure, axes = panel_grid(len(measures), sharey=True, columns=len(measures))
    figure.set_figheight(1.2 + 0.17 * len(order))
    for ax, measure in zip(axes, measures, strict=True):
        table, rows = centralities.loc[measure].loc[order], np.arange(len(order))
        ax.hlines(rows, table["lower"], table["upper"], color="#0072B2", linewidth=1)
        ax.plot(table["estimate"], rows, "o", color="#0072B2", markersize=3.5)
        ax.set_xlabel(_measure_label(measure))
        ax.grid(axis="y", color="#EEEEEE")
        ax.set_axisbelow(True)
    axes[0].set_yticks(np.arange(len(order)), [literal(name) for name in order], fontsize=8)
    return figure


def plot_case_dropping(dropping: pd.DataFrame, least: float) -> Figure:
    figure, ax = single_axes()
    for position, measure in enumerate(dropping.index.unique("measure")):
        table, style = dropping.loc[measure], line_style(position)
        ax.plot(table.index, table["mean"], label=_measure_label(measure), **style)
        band = {"color": style["color"], "alpha": 0.12, "linewidth": 0}
        ax.fill_between(table.index, table["lower"], table["mean"], **band)
    ax.axhline(least, color="#777777", linewidth=0.7)
    ax.xaxis.set_major_formatter("{x:.0%}")
    ax.set_xlabel("Rows dropped")
    ax.set_ylabel("Correlation with all rows\n(mean, and down to the lowest 5%)")
    ax.legend(frameon=False, loc="lower left")
    return figure


def _measure_label(measure: str) -> str:
    return measure.replace("_", " ").capitalize()
