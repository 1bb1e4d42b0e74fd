"""Plots that check a fit: residuals, normal quantiles and calibration."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from addmod.arrays import Floats
from addmod.report.component_plots import MOST_POINTS, draw_points, thinned
from addmod.report.figures import REFERENCE_LINE, line_style, literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_COLOUR = line_style(0)["color"]
_EXTREMES = 100


def draw_residuals(ax: Axes, x: Floats, residuals: Floats, *, xlabel: str, ylabel: str) -> None:
    """Residuals against `x`, with their mean in bins of equal count."""
    _draw_cloud(ax, x, residuals, np.abs(residuals))
    ax.axhline(0, **REFERENCE_LINE)
    bins = int(np.clip(np.sqrt(len(x)) / 2, 1, 20))
    # Edges, unlike equal shares of sorted rows, never part ties by the order of the rows.
    group = np.searchsorted(np.quantile(x, np.arange(1, bins) / bins), x)
    counts = np.bincount(group)
    means = [np.bincount(group, each)[counts > 0] / counts[counts > 0] for each in (x, residuals)]
    ax.plot(*means, marker="o", markersize=3, **line_style(0))
    ax.set(xlabel=literal(xlabel), ylabel=literal(ylabel))


def draw_observed(ax: Axes, fitted: Floats, observed: Floats, *, name: str) -> None:
    _draw_cloud(ax, fitted, observed, np.abs(observed - fitted))
    ax.axline((fitted[0], fitted[0]), slope=1, **REFERENCE_LINE)
    ax.set(xlabel="Fitted mean", ylabel=literal(name))


def draw_qq(ax: Axes, residuals: Floats, *, ylabel: str) -> None:
    """Against standard normal quantiles, inside the pointwise 95% band of a normal sample."""
    from scipy.special import betaincinv, ndtri

    count = len(residuals)
    ranks = np.arange(count)
    if count > MOST_POINTS:
        middle = np.linspace(0, count - 1, MOST_POINTS - 4 * _EXTREMES).astype(int)
        tails = np.append(ranks[:_EXTREMES], np.geomspace(1, count / 2, _EXTREMES).astype(int))
        ranks = np.unique(np.concatenate([tails, middle, count - 1 - tails]))
    normal = ndtri((ranks + 0.5) / count)
    band = [ndtri(betaincinv(ranks + 1, count - ranks, tail)) for tail in (0.025, 0.975)]
    ax.fill_between(normal, *band, color="0.87", linewidth=0)
    ax.axline((0, 0), slope=1, **REFERENCE_LINE)
    ax.scatter(normal, np.sort(residuals)[ranks], s=6, color=_COLOUR, linewidths=0, zorder=3)
    ax.set(xlabel="Normal quantile", ylabel=literal(ylabel))


def _draw_cloud(ax: Axes, x: Floats, y: Floats, size: Floats) -> None:
    """A sample of the rows, and outliers by `size`. A normal tail would show as a false band."""
    rows = thinned(len(x))
    if len(rows) < len(x):
        largest = np.argpartition(size, -_EXTREMES)[-_EXTREMES:]
        outlying = largest[size[largest] > 2.2 * np.quantile(size[rows], 0.99)]
        rows = np.union1d(rows, outlying)
    draw_points(ax, x[rows], y[rows])
