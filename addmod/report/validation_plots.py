"""Plots of predictions against outcomes: calibration, ROC, lift and scores."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from addmod.report.figures import REFERENCE_LINE, line_style
from addmod.report.tables import number

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_COLOUR = line_style(0)["color"]


def draw_calibration(ax: Axes, table: pd.DataFrame, *, is_share: bool = True) -> None:
    """Draw a table with columns `predicted`, `observed`, `lower` and `upper`."""
    values = table[["predicted", "lower", "upper"]].to_numpy()
    low, high = 0.0 if is_share else values.min(), values.max()
    ax.axline((low, low), slope=1, **REFERENCE_LINE)
    ax.vlines(table["predicted"], table["lower"], table["upper"], color=_COLOUR, linewidth=1.2)
    ax.plot(table["predicted"], table["observed"], "o", color=_COLOUR, markersize=4)
    margin = 0.03 * (high - low) or 1.0
    limits = (low - margin, high + margin)
    names = ("probability", "share") if is_share else ("mean", "mean")
    ax.set(xlabel=f"Predicted {names[0]}", ylabel=f"Observed {names[1]}", xlim=limits, ylim=limits)
    ax.locator_params(nbins=5)


def draw_roc(ax: Axes, table: pd.DataFrame, area: float) -> None:
    _draw_shares(ax, table["false_positive"], table["true_positive"])
    ax.text(0.97, 0.05, f"AUC {area:.3f}", ha="right", transform=ax.transAxes)
    ax.set(xlabel="False positive rate", ylabel="True positive rate")


def draw_lift(ax: Axes, table: pd.DataFrame) -> None:
    _draw_shares(ax, table["exposure"], table["response"])
    ax.set(xlabel="Share of exposure, riskiest first", ylabel="Share of the response")


def draw_scores(ax: Axes, table: pd.DataFrame) -> None:
    """Each score with its interval, and the null model's as a ring."""
    rows = np.arange(len(table))
    ax.hlines(rows, table["lower"], table["upper"], color=_COLOUR)
    ax.plot(table["estimate"], rows, "o", color=_COLOUR, label="model")
    ax.plot(table["null"], rows, "o", color="0.4", fillstyle="none", label="null model")
    ax.set_yticks(
        rows, [f"{name}\n{number(value, 3)}" for name, value in table["estimate"].items()]
    )
    ax.set(ylim=(len(table) - 0.4, -0.6), xlabel="Held-out score")
    ax.legend(frameon=False, fontsize="small")


def _draw_shares(ax: Axes, x: Any, y: Any) -> None:
    ax.plot([0, 1], [0, 1], **REFERENCE_LINE)
    ax.plot(x, y, **line_style(0))
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
