"""The panel of a term in two variables: a map, curves by level, or tiles."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from addmod.models.effects import grid_on
from addmod.models.spam.curves import EffectOptions
from addmod.models.spam.pair_effects import Axis, with_main_effects
from addmod.report import component_plots, pair_plots

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def draw_pair(
    ax: Axes,
    results: Any,
    term: int,
    options: EffectOptions,
    *,
    rug: bool,
    bands: bool,
    mains: bool,
) -> pd.DataFrame:
    """Returns the table that was drawn. It is blank where the pair has no data."""
    record, terms = results.record, results.record.terms
    variables = [terms.variable[term], terms.partner[term]]
    axes = [Axis.of(record, term, side, results.ranges) for side in (0, 1)]
    counts = [len(axis.points) if axis.has_levels else np.inf for axis in axes]
    has_curves = min(counts) <= pair_plots.MOST_CURVES
    points = (each.ravel() for each in np.meshgrid(*(axis.points for axis in axes), indexing="ij"))
    grid = grid_on(terms, record.variables, term, *points)
    own = replace(options, exp=options.exp and has_curves)
    effect = (
        with_main_effects(results, term, grid, own) if mains else results.effect_on(term, grid, own)
    )
    if (support := (results.pair_support or {}).get(term)) is not None:
        effect.loc[~support.ravel(), ["estimate", "lower", "upper"]] = np.nan

    title = terms.labels[term] + " with main effects" * mains
    names = [record.variables.names[variable] for variable in variables]
    for axis, column in zip(axes, ("x", "x2")):
        if axis.has_levels:
            effect[column] = [
                f"{x:.6g}" if isinstance(x, float) else str(x) for x in effect[column]
            ]
    if counts[0] < counts[1]:  # The variable with the fewer levels tells the curves apart.
        effect, axes, names = effect.rename(columns={"x": "x2", "x2": "x"}), axes[::-1], names[::-1]
    if has_curves:
        shown = effect if bands else effect[["x", "x2", "estimate"]]
        texts = {"xlabel": names[0], "ylabel": title, "legend": names[1]}
        pair_plots.draw_by_level(ax, shown, log_from=axes[0].log_from, ratio=own.exp, **texts)
        return effect
    texts = {"xlabel": names[0], "ylabel": names[1], "title": title}
    if axes[1].has_levels:
        pair_plots.draw_tiles(ax, effect, ratio=options.exp, **texts)
        return effect
    rows = None
    if rug and results.has_rows:
        x = results.model.frame.covariates
        some = component_plots.thinned(x.shape[1])
        rows = tuple(record.variables.display(each, x[each, some]) for each in variables)
    logs = axes[0].log_from, axes[1].log_from
    component_plots.draw_surface(ax, effect, rows=rows, logs=logs, ratio=options.exp, **texts)
    return effect
