"""Figures of a graph, drawn from its tables."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from addmod.errors import OptionError
from addmod.models.graph.layout import MOST_LABELS
from addmod.report.figures import line_style, literal, panel_grid, single_axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Groups differ in shape as well as in colour; 11 and 10 have no common factor.
_COLOURS = (
    *("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00"),
    *("#F0E442", "#332288", "#882255", "#999999", "#000000"),
)
_MARKERS = "os^DvP<X>*"
_MOST_GROUPS = 30
_MOST_PATHS = 1000
_RISK_LABELS = {
    "ebic": "Refitted EBIC",
    "instability": "Instability",
    "cv": "Held-out loss",
    "edges": "Edges",
}


def plot_network(
    names: pd.Index,
    layout: pd.DataFrame,
    edges: pd.DataFrame,
    groups: Any,
    labels: bool | None,
    ax: Axes | None,
) -> Figure:
    figure, ax, places = _draw_nodes(names, layout, groups, labels, ax)
    partial = edges["partial_correlation"].to_numpy()
    fine = len(names) > MOST_LABELS
    widths = (0.3 + 1.6 * np.abs(partial)) if fine else (0.4 + 3.5 * np.abs(partial))
    opacity = float(np.clip(np.sqrt(300 / max(len(edges), 1)), 0.15, 0.9))
    for chosen, colour, dashes in (partial > 0, "#444444", "-"), (partial < 0, "#D55E00", "--"):
        style = {"linewidths": widths[chosen], "colors": colour, "linestyles": dashes}
        _draw_edges(ax, places, edges[chosen], alpha=opacity, **style)
    _legend(ax)
    return figure


def plot_difference(
    names: pd.Index,
    layout: pd.DataFrame,
    edges: pd.DataFrame,
    sides: Sequence[str],
    groups: Any,
    labels: bool | None,
    ax: Axes | None,
) -> Figure:
    if isinstance(sides, str) or len(sides) != 2:
        raise OptionError(f"names must be two labels, one for each graph, not {sides!r}.")
    figure, ax, places = _draw_nodes(names, layout, groups, labels, ax)
    width = 0.7 if len(names) > MOST_LABELS else 1.3
    for status, label, style in [
        ("both", "both", {"colors": "#C4C4C4", "linewidths": 0.6 * width}),
        ("first", f"only {sides[0]}", {"colors": "#003F6B", "linewidths": width}),
        (
            "second",
            f"only {sides[1]}",
            {"colors": "#D55E00", "linewidths": width, "linestyles": "--"},
        ),
    ]:
        chosen = edges[edges["status"] == status]
        _draw_edges(ax, places, chosen, label=literal(f"{label} ({len(chosen):,})"), **style)
    _legend(ax)
    return figure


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


def _draw_nodes(
    names: pd.Index, layout: pd.DataFrame, groups: Any, labels: bool | None, ax: Axes | None
) -> tuple[Figure, Axes, pd.DataFrame]:
    from matplotlib.patheffects import withStroke

    if not isinstance(layout, pd.DataFrame) or not {"x", "y"} <= set(layout.columns):
        raise OptionError("layout must be a frame with columns x and y, as layout() returns.")
    places = layout[["x", "y"]].reindex(names)
    if places.isna().any(axis=None):
        raise OptionError(f"layout has no place for {places.isna().any(axis=1).idxmax()!r}.")
    members = _group_members(names, groups)
    side = float(np.clip(2.5 + 0.9 * np.sqrt(len(names)), 4.0, 9.0))
    width, height = np.ptp(places.to_numpy(), axis=0) + 2.0
    shape = (side + 1.8 * (groups is not None), side * float(np.clip(height / width, 0.5, 1.1)))
    figure, ax = single_axes(ax, shape)
    area = float(np.clip(14_000 / len(names), 2, 90))
    for rank, (group, nodes) in enumerate(members.items()):
        ax.scatter(
            places.loc[nodes, "x"],
            places.loc[nodes, "y"],
            s=area,
            color=_COLOURS[rank % len(_COLOURS)],
            marker=_MARKERS[rank % len(_MARKERS)],
            edgecolors="#222222",
            linewidths=0.3,
            zorder=2,
            label=None if groups is None else literal(group),
        )
    if len(names) <= MOST_LABELS if labels is None else labels:
        style: dict[str, Any] = {
            "ha": "center",
            "va": "bottom",
            "textcoords": "offset points",
            "zorder": 3,
        }
        halo = [withStroke(linewidth=2, foreground="white")]
        size = 8 if len(names) <= MOST_LABELS else 4
        for name, x, y in places.itertuples():
            lift = (0, 1 + np.sqrt(area) / 2)
            ax.annotate(literal(name), (x, y), lift, fontsize=size, path_effects=halo, **style)
        # Half the longest name must fit beside the outermost node; a letter is about half an em.
        overhang = min(0.3 * size * max(map(len, names)) / 72 / side, 0.3)
        ax.margins(0.03 + overhang / (1 - 2 * overhang), 0.06)
    else:
        ax.margins(0.02)
    ax.set_axis_off()
    return figure, ax, places


def _group_members(names: pd.Index, groups: Any) -> dict[Any, pd.Index]:
    if groups is None:
        return {None: names}
    if isinstance(groups, Mapping):
        groups = pd.Series(dict(groups), dtype=object)
    if isinstance(groups, pd.Series) and names.isin(groups.index.map(str)).any():
        groups = groups.rename(str)
        groups = groups[~groups.index.duplicated()].reindex(names)
    elif isinstance(groups, pd.Series) and groups.index.dtype.kind != "i":
        raise OptionError("groups names no variable of the graph. Key it by the variables' names.")
    elif np.ndim(groups) != 1 or len(groups) != len(names):
        raise OptionError(f"groups must be keyed by name, or list {len(names)} labels in order.")
    codes, levels = pd.factorize(pd.Series(groups), sort=True)
    if len(levels) > _MOST_GROUPS:
        raise OptionError(
            f"{len(levels)} groups cannot be told apart. Merge them to {_MOST_GROUPS}."
        )
    members = {level: names[codes == code] for code, level in enumerate(levels)}
    return members | ({"(no group)": names[codes < 0]} if (codes < 0).any() else {})


def _draw_edges(ax: Axes, places: pd.DataFrame, edges: pd.DataFrame, **style: Any) -> None:
    from matplotlib.collections import LineCollection

    ends = [places.loc[edges[end]].to_numpy() for end in ("source", "target")]
    if len(edges) or "label" in style:
        ax.add_collection(LineCollection(list(np.stack(ends, axis=1)), zorder=1, **style), False)


def _legend(ax: Axes) -> None:
    if ax.get_legend_handles_labels()[0]:
        ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize="small")
