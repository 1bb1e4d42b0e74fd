"""Norms and estimated risk along a path of lambdas."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from addmod.report.figures import line_style, literal, single_axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis
    from matplotlib.figure import Figure

_MOST_NAMED = 8
_LONGEST_NAME = 40


def plot_norms(
    norms: pd.DataFrame, ax: Axes | None = None, *, chosen: float | None = None
) -> Figure:
    """Draw a line for each column of `norms` (lambda by term), and name the leading ones."""
    from matplotlib.collections import LineCollection

    figure, ax = single_axes(ax, (6.4, 4.0))
    lams, values = norms.index.to_numpy(float), norms.to_numpy(float)
    at = -1 if chosen is None else int(np.abs(lams - chosen).argmin())
    total = values.sum(axis=0)
    order = np.argsort(-total, kind="stable") if at < 0 else np.lexsort((-total, -values[at]))
    order = order[total[order] > 0]
    count = min(np.count_nonzero(values[at]) or _MOST_NAMED, _MOST_NAMED)
    named, others = order[:count], order[count:]
    for rank, term in enumerate(named):
        label = literal(shortened(norms.columns[term], _LONGEST_NAME))
        marker = "o" if len(lams) == 1 else ""
        ax.plot(lams, values[:, term], label=label, marker=marker, **line_style(rank))
    if len(others):
        lines = np.stack(np.broadcast_arrays(lams, values[:, others].T), axis=2)
        label = f"{len(others):,} other term{'s' * (len(others) > 1)}"
        ax.add_collection(
            LineCollection(
                list(lines),
                colors="0.72",
                linewidths=0.7,
                zorder=1,
                label=label,
                rasterized=len(others) > 500,
            )
        )
    if len(named):
        _legend(ax, loc="upper left", bbox_to_anchor=(1.0, 1.0))
    else:
        ax.plot(lams, 0 * lams, color="0.72")
        ax.set_ylim(0, 1)
        ax.text(0.5, 0.5, "No term enters the path", ha="center", transform=ax.transAxes)
    lambda_axis(ax, lams)
    _mark(ax, chosen)
    ax.set_ylim(bottom=0)
    ax.set_ylabel("Norm of the component")
    return figure


def plot_risk(
    risk: pd.DataFrame,
    ax: Axes | None = None,
    *,
    column: str,
    label: str,
    chosen: float | None = None,
) -> Figure:
    """Draw one column of `risk` against lambda. "cv" brings its error."""
    figure, ax = single_axes(ax)
    lams, values = risk.index.to_numpy(float), risk[column].to_numpy(float)
    ax.plot(lams, values, marker="o", markersize=2.5, **line_style(0))
    if f"{column}_se" in risk:
        error = risk[f"{column}_se"].to_numpy(float)
        band: dict[str, Any] = {
            "color": "0.87",
            "linewidth": 0,
            "label": "± 1 SE of the difference",
        }
        ax.fill_between(lams, values - error, values + error, **band)
    if chosen is not None:
        at = int(np.abs(lams - chosen).argmin())
        ax.plot(lams[at], values[at], "o", color="black", markerfacecolor="white", zorder=4)
    # GCV grows without bound as the fit saturates, which would flatten the part that matters.
    seen = values[np.isfinite(values)]
    if len(seen) and seen.max() - seen[0] > (fall := seen[0] - seen.min()) > 0:
        ax.set_ylim(seen.min() - 0.1 * fall, seen[0] + fall)
    elif len(seen) and seen.max() > 3 * seen.min() > 0:
        ax.set_yscale("log")
        _plain_ticks(ax.yaxis, seen.max() / seen.min())
    lambda_axis(ax, lams)
    _mark(ax, chosen)
    ax.set_ylabel(literal(label))
    if ax.get_legend_handles_labels()[0]:
        _legend(ax, loc="best")
    return figure


def lambda_axis(ax: Axes, lams: np.ndarray | pd.Index) -> None:
    """Lambda falls from left to right, so that the fit grows."""
    positive = np.asarray(lams)[np.asarray(lams) > 0]
    if len(positive) and positive.max() > 4 * positive.min():
        if len(positive) < len(lams):
            ax.set_xscale("symlog", linthresh=10 ** np.floor(np.log10(positive.min())))
            ax.xaxis.set_major_formatter("{x:g}")
        else:
            ax.set_xscale("log")
            _plain_ticks(ax.xaxis, positive.max() / positive.min())
    ax.xaxis.set_inverted(True)
    ax.set_xlabel("λ")


def shortened(name: object, most: int) -> str:
    """A long name loses its middle, since names often differ only at one end."""
    text = str(name)
    return text if len(text) <= most else f"{text[: most // 2]}…{text[-(most // 2 - 1) :]}"


def _plain_ticks(axis: Axis, ratio: float) -> None:
    """Ordinary numbers on a log axis whose ends have this ratio."""
    from matplotlib.ticker import LogLocator, NullFormatter

    steps = (1, 1.5, 2, 3, 5, 7) if ratio < 12 else (1, 2, 5) if ratio < 300 else (1,)
    axis.set_major_locator(LogLocator(subs=steps))
    axis.set_major_formatter("{x:g}")
    axis.set_minor_formatter(NullFormatter())


def _mark(ax: Axes, chosen: float | None) -> None:
    if chosen is not None:
        ax.axvline(chosen, color="0.35", linewidth=0.8, linestyle=(0, (2, 2)), zorder=1.5)
        place: dict[str, Any] = {
            "xycoords": ("data", "axes fraction"),
            "textcoords": "offset points",
        }
        ax.annotate(f"λ = {chosen:.3g}", (chosen, 1), (0, 3), ha="center", size="small", **place)


def _legend(ax: Axes, **place: Any) -> None:
    ax.legend(frameon=False, fontsize="small", handlelength=3, **place)
