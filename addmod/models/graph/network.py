"""Drawings of a graph's nodes and edges. A dashed line always means a negative weight."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from addmod.arrays import Floats
from addmod.errors import OptionError, check_number
from addmod.models.graph.layout import LONGEST_INNER_LABEL, MOST_LABELS, label_offsets
from addmod.report.figures import literal, panel_grid, single_axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Groups differ in shape as well as in colour; 11 and 10 have no common factor.
_COLOURS = (
    *("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#F0E442", "#56B4E9"),
    *("#E69F00", "#332288", "#882255", "#999999", "#000000"),
)
_MARKERS = "os^DvP<X>*"
_MOST_GROUPS = 30
_SIGNS: dict[str, Any] = {"positive": ("#1F4E9C", "-"), "negative": ("#C2301B", (0, (2.2, 1.1)))}
_SET_COLOURS = ("#6A3D9A", "#1B9E77", "#E69F00", "#000000", "#E7298A", "#8C510A")
_LEGEND_INCHES = 1.8


def plot_network(
    names: pd.Index,
    layout: pd.DataFrame,
    edges: pd.DataFrame,
    groups: Any,
    labels: bool | None,
    minimum: float,
    ax: Axes | None,
) -> Figure:
    places, members = _places(names, layout), _group_members(names, groups)
    figure, ax = single_axes(ax, np.add(_panel_size(places), (_LEGEND_INCHES, 0)).tolist())
    largest = _largest([edges])
    _draw_nodes(ax, places, members, labels)
    _draw_weights(ax, places, edges, largest, minimum)
    _legend(ax, _weight_keys(largest, len(names)))
    return figure


def plot_networks(
    names: pd.Index,
    layout: pd.DataFrame,
    panels: Mapping[str, pd.DataFrame],
    groups: Any,
    labels: bool | None,
    minimum: float,
) -> Figure:
    places, members = _places(names, layout), _group_members(names, groups)
    columns = 2 if len(panels) in (2, 4) else 3
    figure, axes = panel_grid(len(panels), columns=columns)
    width, height = 0.85 * np.array(_panel_size(places))
    figure.set_size_inches(columns * width + _LEGEND_INCHES, -(-len(panels) // columns) * height)
    largest = _largest(list(panels.values()))
    for ax, (title, edges) in zip(axes, panels.items(), strict=True):
        _draw_nodes(ax, places, members, labels)
        _draw_weights(ax, places, edges, largest, minimum)
        ax.set_title(literal(title), fontsize="medium")
    _legend(axes[columns - 1], _weight_keys(largest, len(names)))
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
    both, first, second = (edges[edges["status"] == key] for key in ("both", "first", "second"))
    sets = {f"only {sides[0]}": first}
    sets[f"only {sides[1]}" + " " * (sides[0] == sides[1])] = second
    return plot_edge_sets(names, layout, ("both", both), sets, groups, labels, ax)


def plot_edge_sets(
    names: pd.Index,
    layout: pd.DataFrame,
    background: tuple[str, pd.DataFrame],
    sets: Mapping[str, pd.DataFrame],
    groups: Any,
    labels: bool | None,
    ax: Axes | None,
) -> Figure:
    """Solid lines in a colour for each set, over grey ones. They say nothing of sign or size."""
    places, members = _places(names, layout), _group_members(names, groups)
    figure, ax = single_axes(ax, np.add(_panel_size(places), (_LEGEND_INCHES, 0)).tolist())
    _draw_nodes(ax, places, members, labels)
    width = 0.9 if len(names) > MOST_LABELS else 2.2
    for position, (label, edges) in enumerate([background, *sets.items()]):
        colour = _SET_COLOURS[(position - 1) % len(_SET_COLOURS)] if position else "#D4D4D4"
        style = {"colors": colour, "linewidths": width if position else 0.35 * width}
        _draw_edges(ax, places, edges, label=literal(f"{label} ({len(edges):,})"), **style)
    _legend(ax, [])
    return figure


def _places(names: pd.Index, layout: pd.DataFrame) -> pd.DataFrame:
    if not isinstance(layout, pd.DataFrame) or not {"x", "y"} <= set(layout.columns):
        raise OptionError("layout must be a frame with columns x and y, as layout() returns.")
    places = layout[["x", "y"]].reindex(names)
    if places.isna().any(axis=None):
        raise OptionError(f"layout has no place for {places.isna().any(axis=1).idxmax()!r}.")
    return places


def _panel_size(places: pd.DataFrame) -> tuple[float, float]:
    side = float(np.clip(2.5 + 0.8 * np.sqrt(len(places)), 4.0, 9.0))
    width, height = np.ptp(places.to_numpy(), axis=0) + 2.0
    return side, side * float(np.clip(height / width, 0.5, 1.1))


def _largest(tables: Sequence[pd.DataFrame]) -> float:
    """The weight that gets the boldest line. A weak graph is not drawn as if it were strong."""
    weights = np.concatenate([table["partial_correlation"].abs() for table in tables])
    return float(weights.max(initial=0.3))


def _line_styles(shares: Floats, size: int) -> tuple[Floats, Floats]:
    """Widths and opacities for weights that are these shares of the largest."""
    boldest = 1.8 if size > MOST_LABELS else 6.0
    return boldest * (0.05 + 0.95 * shares), np.clip((2 * shares) ** 1.5, 0.08, 1.0)


def _draw_weights(
    ax: Axes, places: pd.DataFrame, edges: pd.DataFrame, largest: float, minimum: float
) -> None:
    from matplotlib.colors import to_rgba_array

    minimum = check_number("minimum", minimum, 0.0, 1.0)
    shown = edges[edges["partial_correlation"].abs() >= minimum].iloc[::-1]  # the strongest on top
    weights = shown["partial_correlation"].to_numpy()
    if len(weights):
        widths, opacities = _line_styles(np.abs(weights) / largest, len(places))
        colours, dashes = zip(*(_SIGNS["positive" if w > 0 else "negative"] for w in weights))
        faded = to_rgba_array(colours, opacities)
        _draw_edges(ax, places, shown, colors=faded, linewidths=widths, linestyles=list(dashes))


def _weight_keys(largest: float, size: int) -> list[Any]:
    from matplotlib.lines import Line2D

    keys = [
        Line2D([], [], color=colour, linestyle=dashes, linewidth=2, label=sign)
        for sign, (colour, dashes) in _SIGNS.items()
    ]
    weights = np.unique(np.floor(largest * np.array([0.2, 0.5, 1.0]) * 20 + 1e-9) / 20)
    for weight, width, opacity in zip(weights, *_line_styles(weights / largest, size)):
        style = {"linewidth": width, "alpha": opacity, "solid_capstyle": "butt"}
        keys.append(Line2D([], [], color="#333333", label=f"{weight:.2f}", **style))
    return keys


def _draw_nodes(
    ax: Axes, places: pd.DataFrame, members: dict[Any, pd.Index], labels: bool | None
) -> None:
    """Short names go inside pale discs, and long ones beside small markers."""
    from matplotlib.colors import to_rgb

    names = places.index
    labelled = len(names) <= MOST_LABELS if labels is None else labels
    longest = max(map(len, names))
    inside = labelled and len(names) <= MOST_LABELS and longest <= LONGEST_INNER_LABEL
    area = (12 + 4 * max(longest, 2)) ** 2 if inside else np.clip(14_000 / len(names), 2, 110)
    for rank, (group, nodes) in enumerate(members.items()):
        colour = np.array(to_rgb(_COLOURS[rank % len(_COLOURS)]))
        ax.scatter(
            places.loc[nodes, "x"],
            places.loc[nodes, "y"],
            s=area,
            color=0.55 + 0.45 * colour if inside else colour,
            marker="o" if inside and rank < len(_COLOURS) else _MARKERS[rank % len(_MARKERS)],
            edgecolors="#222222",
            linewidths=0.7 if inside else 0.3,
            zorder=2,
            label=None if group is None else literal(group),
        )
    ax.set_axis_off()
    ax.margins(0.06 if labelled else 0.02)
    ax.autoscale_view()  # The figure's layout measures the names before any drawing would do this.
    if inside:
        for name, x, y in places.itertuples():
            ax.text(x, y, literal(name), ha="center", va="center_baseline", fontsize=9, zorder=3)
    elif labelled:
        _label_beside(ax, places, radius=1 + np.sqrt(area) / 2)


def _label_beside(ax: Axes, places: pd.DataFrame, radius: float) -> None:
    from matplotlib.patheffects import withStroke

    size = 8.5 if len(places) <= MOST_LABELS else 4
    # A letter is about half an em wide. Half the longest name must fit beside the outermost node.
    halves = np.array([(0.29 * size * len(name), 0.55 * size) for name in places.index])
    panel = 72 * np.array(_panel_size(places))
    overhang = min(halves[:, 0].max() / panel[0], 0.3)
    ax.margins(0.03 + overhang / (1 - 2 * overhang), 0.06)
    points = places.to_numpy() * panel / np.ptp([ax.get_xlim(), ax.get_ylim()], axis=1)
    style: dict[str, Any] = {"ha": "center", "va": "center", "textcoords": "offset points"}
    halo = [withStroke(linewidth=2.5, foreground="white")]
    for (name, x, y), offset in zip(places.itertuples(), label_offsets(points, halves, radius)):
        ax.annotate(literal(name), (x, y), offset, fontsize=size, path_effects=halo, **style)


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
    ax.add_collection(LineCollection(list(np.stack(ends, axis=1)), zorder=1, **style), False)


def _legend(ax: Axes, keys: list[Any]) -> None:
    from matplotlib.collections import PathCollection

    handles = [*ax.get_legend_handles_labels()[0], *keys]
    place: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1)}
    legend = ax.legend(handles=handles, frameon=False, fontsize="small", handlelength=2.6, **place)
    for handle in legend.legend_handles:
        if isinstance(handle, PathCollection):
            handle.set_sizes([50])
