"""The figures of a model with several responses, each drawn from one of its tables."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from addmod.errors import OptionError, check_choice
from addmod.models.cram.plots import draw_loadings, panel_rows, set_heading
from addmod.models.cram.tables import CRAMTables, Names
from addmod.models.cram.text import best_explained
from addmod.models.effects import find_term
from addmod.models.spam.figures import curve_grid
from addmod.report.component_plots import draw_effect, draw_message, draw_surface, share_scale
from addmod.report.figures import single_axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_TERMS = 6
_MOST_RESPONSES = 6
_MOST_LATENT_TERMS = 4
_MOST_LATENTS = 4


def plot_grid(
    results: CRAMTables,
    terms: Names,
    responses: Names,
    *,
    ax: Axes | None,
    residuals: bool | None,
    bands: bool,
    xscale: str,
) -> Figure:
    check_choice("xscale", xscale, ("auto", "linear"))
    labels = _chosen_terms(results, terms, results.standard_norms, _MOST_TERMS)
    names = best_explained(results, _MOST_RESPONSES)
    if responses is not None:
        names = results.responses[results.find_responses(responses)]
    if ax is not None and len(labels) * len(names) > 1:
        example = f"plot({labels[0]!r}, {names[0]!r}, ax=ax)"
        raise OptionError(f"ax= holds one panel: name one term and one response, as in {example}.")
    if len(labels) * len(names) == 0:
        return _nothing(results, ax)
    if ax is None:
        figure, axes = panel_rows(len(labels), len(names), (2.05, 1.75))
    else:
        figure, axes = single_axes(ax)[0], [[ax]]
    if residuals is None:
        residuals = results.has_rows
    for name, panels in zip(names, zip(*axes)):
        shared: dict[Axes, pd.DataFrame] = {}
        for label, panel in zip(labels, panels):
            points = partial(results.partial_residuals, response=name) if residuals else None
            effect = partial(results.effect, response=name)
            shared |= _draw_term(panel, results, label, effect, points, xscale, bands=bands)
            if name != names[0] and panel in shared:
                panel.set_ylabel("")
        share_scale(list(shared), list(shared.values()))
        set_heading(panels[0], name)
    parts = (
        (terms is None, len(labels), len(results.active), "largest of {:,} selected terms"),
        (
            responses is None,
            len(names),
            len(results.responses),
            "best explained of {:,} responses",
        ),
    )
    _note_omissions(figure, parts)
    return figure


def plot_latent(results: CRAMTables, terms: Names, *, xscale: str) -> Figure:
    check_choice("xscale", xscale, ("auto", "linear"))
    norms = results.standard_norms[~results.record.basis.keep]
    labels = _chosen_terms(results, terms, norms, _MOST_LATENT_TERMS)
    if results.rank == 0:
        return _nothing(results, None)
    loadings = results.loadings.iloc[:, :_MOST_LATENTS]
    height = 2.0 + 0.03 * min(len(loadings), 20)
    figure, axes = panel_rows(loadings.shape[1], len(labels) + 1, (2.35, height))
    shared: dict[Axes, pd.DataFrame] = {}
    for latent, (*panels, last) in zip(loadings, axes):

        def effect(label: str, at: object, latent: object = latent) -> pd.DataFrame:
            table = results.latent_effect(label, at)
            return table[table["latent"] == latent]

        for label, panel in zip(labels, panels):
            shared |= _draw_term(panel, results, label, effect, None, xscale)
            own = "" if panel in shared else panel.get_ylabel()
            panel.set_ylabel(
                f"Latent function {latent}\n{own}".strip() if label == labels[0] else own
            )
            if panel in shared and latent < loadings.shape[1]:
                panel.set_xlabel("")
            if latent == 1:
                set_heading(panel, label)
        draw_loadings(last, loadings[latent], float(loadings.abs().max(axis=None)))
    set_heading(axes[0][-1], "Loadings")
    share_scale(list(shared), list(shared.values()))
    parts = (
        (True, loadings.shape[1], results.rank, "largest of {:,} latent functions"),
        (terms is None, len(labels), len(norms), "largest of {:,} selected terms"),
    )
    _note_omissions(figure, parts)
    return figure


def report_figures(results: Any) -> Iterator[tuple[str, Figure]]:
    record = results.record
    if results.active:
        points = " Points are partial residuals." * results.has_rows
        yield f"Curves by term and response, with pointwise 95% bands.{points}", results.plot()
    if results.rank and len(results.responses) > 1:
        yield "The latent functions, and the responses' loadings on each.", results.plot_latent()
    if record.chosen_by != "none" and not record.is_default and len(record.terms):
        yield "Each term's norm along the penalised path.", results.plot_path()
        yield "Estimated risk along the path, and the lambda of this fit.", results.plot_risk()


def _chosen_terms(results: CRAMTables, terms: Names, norms: pd.Series, most: int) -> list[str]:
    if terms is None:
        return list(norms.index[np.sort(np.argsort(-norms.to_numpy(), kind="stable")[:most])])
    known = results.record.terms
    listed = terms if pd.api.types.is_list_like(terms) else [terms]
    return [known.labels[find_term(known, each)] for each in listed]


def _draw_term(
    ax: Axes,
    results: CRAMTables,
    label: str,
    effect: Callable[..., pd.DataFrame],
    points: Callable[[str], pd.DataFrame] | None,
    xscale: str,
    *,
    bands: bool = False,
) -> dict[Axes, pd.DataFrame]:
    """Returns the table that was drawn, if it is in the same units as other terms' curves."""
    record = results.record
    terms, names, term = record.terms, record.variables.names, record.terms.labels.index(label)
    grid, log_from = curve_grid(record, term, xscale)
    table = effect(label, grid).filter(["x", "x2", "estimate", *["lower", "upper"] * bands])
    xlabel, partner, by = names[terms.variable[term]], terms.partner[term], terms.by[term]
    if partner >= 0:
        draw_surface(ax, table, xlabel=xlabel, ylabel=names[partner])
        return {}
    if by >= 0 and terms.level[term] < 0:
        draw_effect(ax, table, xlabel=xlabel, ylabel=f"Slope of {names[by]}", log_from=log_from)
        return {}
    residuals = None if points is None else points(label)
    draw_effect(ax, table, xlabel=xlabel, ylabel=label, residuals=residuals, log_from=log_from)
    return {ax: table}


def _nothing(results: CRAMTables, ax: Axes | None) -> Figure:
    figure, ax = single_axes(ax, (4.8, 3.4))
    lack = "is shared" if results.active else "was selected"
    draw_message(ax, f"No smooth term {lack if len(results.record.terms) else 'is in the formula'}")
    return figure


def _note_omissions(figure: Figure, parts: tuple[tuple[bool, int, int, str], ...]) -> None:
    """Each part says whether the choice was ours, how many are shown, of how many, and of what."""
    notes = [
        f"{shown} {what.format(total)}"
        for ours, shown, total, what in parts
        if ours and shown < total
    ]
    if notes:
        figure.suptitle("The " + ", and the ".join(notes), fontsize="medium")
