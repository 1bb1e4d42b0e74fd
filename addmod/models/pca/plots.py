"""Figures of principal components, drawn from their tables."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from addmod.errors import OptionError
from addmod.models.pca.text import leading_variables
from addmod.report.figures import line_style, literal, panel_grid, single_axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_VARIABLES = 40
_MOST_COMPONENTS = 12
_MOST_GROUPS = 20
_MARKERS = "os^DvP"


def plot_overview(scree: pd.DataFrame, loadings: pd.DataFrame) -> Figure:
    figure, (left, right) = panel_grid(2)
    width, height = _loadings_size(loadings)
    figure.set_size_inches(2 * max(width, 4.0), max(height, 3.4))
    plot_scree(scree, loadings.shape[1], left)
    return plot_loadings(loadings, right)


def plot_scree(scree: pd.DataFrame, kept: int, ax: Axes | None) -> Figure:
    from matplotlib.ticker import MaxNLocator

    figure, ax = single_axes(ax)
    scree = scree.head(max(20, kept + 5))
    style = line_style(0)
    ax.plot(scree["eigenvalue"], marker="o", markerfacecolor="white", label="eigenvalue", **style)
    ax.plot(scree["eigenvalue"].head(kept), "o", color=style["color"], label="kept")
    ax.plot(scree["by_chance"], label="by chance (95%)", **line_style(1))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set(xlabel="Component", ylabel="Eigenvalue", ylim=(0, None))
    ax.legend(frameon=False)
    return figure


def plot_loadings(loadings: pd.DataFrame, ax: Axes | None) -> Figure:
    figure, ax = single_axes(ax, _loadings_size(loadings))
    table = _shown(loadings)
    largest = float(table.abs().max(axis=None))
    ax.imshow(table, cmap="RdBu", vmin=-1.3 * largest, vmax=1.3 * largest, aspect="auto")
    for (row, column), value in np.ndenumerate(table.to_numpy()):
        if value:
            colour = "white" if abs(value) > 0.75 * largest else "black"
            ax.text(column, row, f"{value:.2f}", ha="center", va="center", size=7, color=colour)
    ax.set_xticks(range(table.shape[1]), table.columns, fontsize=9)
    ax.set_yticks(range(len(table)), [literal(name) for name in table.index], fontsize=8)
    ax.tick_params(length=0, labeltop=True, labelbottom=False)
    ax.spines[:].set_visible(False)
    return figure


def plot_scores(scores: pd.DataFrame, shares: pd.Series, groups: Any, ax: Axes | None) -> Figure:
    members = _group_rows(scores.index, groups)
    figure, ax = single_axes(ax, (6.0, 4.6))
    area = float(np.clip(6000 / max(len(scores), 1), 3, 25))
    for position, (level, rows) in enumerate(members.items()):
        part = scores[rows].dropna().to_numpy().T
        style: dict[str, Any] = {"color": line_style(position)["color"], "alpha": 0.6}
        style["label"] = None if groups is None else literal(level)
        if len(part) == 1:
            ax.hist(part[0], bins="auto", **style)
        else:
            marker = _MARKERS[position % len(_MARKERS)]
            ax.scatter(part[0], part[1], s=area, marker=marker, linewidths=0, **style)
    labels = [f"{name} ({shares[name]:.0%})" for name in scores]
    ax.set(xlabel=labels[0], ylabel=labels[1] if len(labels) > 1 else "Rows")
    if groups is not None:
        ax.legend(frameon=False, markerscale=np.sqrt(25 / area))
    return figure


def _shown(loadings: pd.DataFrame) -> pd.DataFrame:
    return leading_variables(loadings.iloc[:, :_MOST_COMPONENTS], _MOST_VARIABLES)


def _loadings_size(loadings: pd.DataFrame) -> tuple[float, float]:
    table = _shown(loadings)
    longest = min(max(map(len, table.index)), 60)
    return 1.2 + 0.07 * longest + 0.55 * table.shape[1], 0.8 + 0.19 * len(table)


def _group_rows(index: pd.Index, groups: Any) -> dict[Any, np.ndarray]:
    if groups is None:
        return {None: np.ones(len(index), bool)}
    if np.ndim(groups) != 1 or len(groups) != len(index):
        raise OptionError(f"groups must hold one label for each of the {len(index):,} rows.")
    if isinstance(groups, pd.Series) and not groups.index.equals(index):
        raise OptionError("The index of groups differs from the data's. Pass a column of the data.")
    codes, levels = pd.factorize(pd.Series(groups), sort=True)
    if len(levels) > _MOST_GROUPS:
        raise OptionError(f"{len(levels):,} groups cannot be told apart. Merge them.")
    members = {level: codes == code for code, level in enumerate(levels)}
    return members | ({"(no group)": codes < 0} if (codes < 0).any() else {})
