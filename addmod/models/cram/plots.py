"""Panels in rows and columns, and the loadings of a latent function."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from addmod.report.figures import literal, panel_grid
from addmod.report.path_plots import shortened

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_NAMES = 20


def panel_rows(
    rows: int, columns: int, size: tuple[float, float]
) -> tuple[Figure, list[list[Axes]]]:
    """A figure of panels of `size` inches each, by row."""
    figure, axes = panel_grid(rows * columns, columns=columns)
    figure.set_size_inches(max(size[0] * columns + 0.4, 4.2), max(size[1] * rows + 0.3, 3.0))
    figure.set_layout_engine("constrained", hspace=0.06)
    return figure, [axes[row * columns : (row + 1) * columns] for row in range(rows)]


def draw_loadings(ax: Axes, loadings: pd.Series, reach: float) -> None:
    """A bar for each response, from the top down. Of many responses, only some are named."""
    places = np.arange(len(loadings))
    ax.barh(places, loadings.to_numpy(), height=0.7, color="#7FB2D6", edgecolor="#004C7A", lw=0.4)
    ax.axvline(0, color="0.3", linewidth=0.6)
    named = places[:: -(-len(places) // _MOST_NAMES)]
    ax.set_yticks(named, [literal(shortened(name, 20)) for name in loadings.index[named]])
    ax.tick_params(labelsize="small")
    ax.tick_params(axis="y", length=0, labelsize="x-small" if len(named) > 10 else "small")
    ax.set(xlim=(-1.08 * reach, 1.08 * reach), ylim=(len(places) - 0.4, -0.6))
    ax.spines["left"].set_visible(False)


def set_heading(ax: Axes, text: str) -> None:
    ax.set_title(literal(shortened(text, 24)), fontsize="medium")
