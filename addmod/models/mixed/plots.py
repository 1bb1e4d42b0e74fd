"""The levels' effects in order, with their intervals."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from addmod.errors import OptionError
from addmod.formula.wording import listing, quote, shorten
from addmod.report.figures import line_style, literal, panels

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_NAMES, _MOST_LEVELS, _MOST_PANELS = 30, 300, 12


def plot_effects(
    effects: pd.DataFrame, group: str | None, term: str | None, ax: Axes | None
) -> Figure:
    """`effects` is the table `random_effects`."""
    if effects.empty:
        raise OptionError("This model has no random effects. For a factor, use plot().")
    for column, wanted in ("group", group), ("term", term):
        if wanted is not None:
            if wanted not in (known := effects[column].unique().tolist()):
                raise OptionError(f"{quote(wanted)} is no random {column}. Try {listing(known)}.")
            effects = effects[effects[column] == wanted]
    tables = [table for _, table in effects.groupby(["group", "term"], sort=False)][:_MOST_PANELS]
    figure, axes = panels(len(tables), ax, (4.8, 4.2), "name one group and one term")
    if len(tables) > 1:
        figure.set_figheight(1.6 * figure.get_figheight())
    for panel, table in zip(axes, tables):
        _draw(panel, table.sort_values("estimate", kind="stable"))
    return figure


def _draw(ax: Axes, table: pd.DataFrame) -> None:
    """Of very many levels, some at evenly spaced ranks stand for all."""
    count, (group, term) = len(table), table[["group", "term"]].iloc[0]
    ranks = np.linspace(0, count - 1, min(count, _MOST_LEVELS)).round().astype(int)
    table, colour, is_named = table.iloc[ranks], line_style(0)["color"], count <= _MOST_NAMES
    ax.axvline(0, color="0.6", linewidth=0.5, zorder=0)
    lines = {"linewidth": 1.2} if is_named else {"linewidth": 0.5, "alpha": 0.5}
    ax.hlines(ranks + 1, table["lower"], table["upper"], color=colour, **lines)  # type: ignore[arg-type]
    ax.plot(table["estimate"], ranks + 1, "o", color=colour, markersize=4 if is_named else 1.5)
    if is_named:
        names = [literal(shorten(level, 20)) for level in table["level"]]
        ax.set_yticks(np.arange(count) + 1, names, fontsize="small")
    ax.set_xlabel(literal(term if term == "Intercept" else f"Effect of {term}"))
    ax.set_ylabel(literal(group if is_named else f"{group} (rank among {count:,})"))
