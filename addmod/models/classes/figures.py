"""Figures with a line for each class."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

from addmod.errors import OptionError
from addmod.models.effects import Grid
from addmod.models.spam.curves import EffectOptions
from addmod.models.spam.figures import MOST_PANELS, chosen_labels, drawable_parametric
from addmod.models.spam.inputs import ParametricTerm
from addmod.models.spam.pair_figures import draw_pair
from addmod.report import component_plots
from addmod.report.figures import line_style, literal, panels

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_BANDS = 8  # more classes than this would hide each other


@dataclass(frozen=True)
class _OneClass:
    """Results as `draw_pair` needs them, with the effects of a single class."""

    results: Any
    name: Any
    scale: str

    def __getattr__(self, name: str) -> Any:
        return getattr(self.results, name)

    def effect_on(self, term: int, grid: Grid, options: EffectOptions) -> pd.DataFrame:
        effect = self.results.chances_on if self.scale == "mean" else self.results.effect_on
        table = effect(term, grid, options)
        return table[table["class"] == self.name].drop(columns="class").reset_index(drop=True)


def plot_by_class(
    results: Any,
    terms: str | Sequence[str] | None,
    scale: str,
    *,
    ax: Axes | None = None,
    bands: bool = True,
    sharey: bool = True,
    columns: int | None = None,
    parametric: bool = False,
    **options: Any,
) -> Figure:
    """A term of one variable has a line for each class, and a pair a panel for each."""
    if unknown := sorted(options.keys() & {"residuals", "rug", "xscale", "mains"}):
        raise OptionError(f"A plot with a line for each class has no option {unknown[0]}=.")
    labels = chosen_labels(results, terms)
    labels += drawable_parametric(results) if parametric and terms is None else []
    shown = [
        (label, name)
        for label in labels
        for name in (results.classes if _is_pair(results, label) else [None])
    ][: MOST_PANELS if terms is None else None]
    ratio = bool(options.get("exp"))
    ylabel = "Probability" if scale == "mean" else "Odds ratio" if ratio else "Log odds"
    figure, axes = panels(len(shown), ax, (5.6, 3.4), "name one term of one variable", columns)
    if not shown:
        component_plots.draw_message(axes[0], "No smooth term was selected")
    lines: dict[Axes, pd.DataFrame] = {}
    for panel, (label, name) in zip(axes, shown):
        if name is not None:
            own, term = _OneClass(results, name, scale), results.find_term(label)
            draw_pair(
                panel, own, term, EffectOptions(**options), rug=True, bands=bands, mains=False
            )
            # Above curves there is a legend, and so no room for a title.
            text = panel.title if panel.get_title() else panel.yaxis.label
            text.set_text(f"{text.get_text()}\n{literal(name)}")
            continue
        table = results.effect(label, scale=scale, **options)
        _draw_classes(panel, table, _variable_name(results, label), ylabel, bands, ratio)
        lines[panel] = table.drop(columns="class")
    for some in [list(lines)] if sharey else [[panel] for panel in lines]:
        component_plots.share_scale(some, [lines[panel] for panel in some])
    if lines:
        handles = next(iter(lines)).get_legend_handles_labels()
        legend: Any = {"frameon": False, "fontsize": "small", "ncols": 1 + len(handles[0]) // 16}
        if ax is None:
            figure.legend(*handles, loc="outside right upper", **legend)
            figure.set_figwidth(figure.get_figwidth() + legend["ncols"])
            component_plots.make_room_for_ticks(figure)
        else:
            ax.legend(**legend)
    return figure


def _is_pair(results: Any, label: str) -> bool:
    term = results.find_term(label)
    return not isinstance(term, ParametricTerm) and results.record.terms.partner[term] >= 0


def _variable_name(results: Any, label: str) -> str:
    term, record = results.find_term(label), results.record
    if isinstance(term, ParametricTerm):
        return term.inputs(results.column_ranges or {})[0].name
    if record.terms.by[term] >= 0:  # The variable's name would not tell such terms apart.
        return label
    variable = record.terms.variable[term]
    return results.encoder.raw_column(variable) or record.variables.names[variable]


def _draw_classes(
    ax: Axes, table: pd.DataFrame, xlabel: str, ylabel: str, bands: bool, ratio: bool
) -> None:
    from matplotlib.collections import PolyCollection
    from matplotlib.transforms import ScaledTranslation

    classes = table.groupby("class", sort=False)
    shown = ["x", "estimate", *["lower", "upper"] * (bands and len(classes) <= _MOST_BANDS)]
    has_levels = table["x"].dtype.kind not in "fiuMm"
    for at, (name, own) in enumerate(classes):
        style, before = line_style(at), set(ax.get_children())
        texts: Any = {"xlabel": xlabel, "ylabel": ylabel, "label": literal(name)}
        component_plots.draw_effect(ax, own[shown], ratio=ratio, **texts, **style)
        # At a level, the classes stand side by side.
        inches = (at - (len(classes) - 1) / 2) * min(0.06, 0.3 / len(classes)) * has_levels
        aside = ScaledTranslation(inches, 0, ax.figure.dpi_scale_trans)
        for artist in set(ax.get_children()) - before:
            if isinstance(artist, PolyCollection):
                artist.set(facecolor=style["color"], alpha=0.15)
            elif artist.get_zorder() > 0:
                artist.set_transform(artist.get_transform() + aside)
