"""The figures of a model with several responses, each drawn from one of its tables."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from addmod.errors import OptionError, check_choice
from addmod.models.cram.tables import CRAMTables, Names
from addmod.models.cram.text import best_explained
from addmod.models.effects import find_term
from addmod.models.spam.figures import curve_grid
from addmod.report.component_plots import draw_effect, draw_message, draw_surface, share_scale
from addmod.report.figures import literal, panel_grid, single_axes
from addmod.report.path_plots import shortened

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_TERMS = 6
_MOST_RESPONSES = 6
_MOST_LATENT_TERMS = 4
_MOST_LATENTS = 4
_MOST_NAMES = 20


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
        figure, axes = _panel_rows(len(labels), len(names), (2.05, 1.75))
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
        _set_heading(panels[0], name)
    _note_omissions(
        figure,
        (len(labels), len(results.active) * (terms is None), "largest of {:,} selected terms"),
        (
            len(names),
            len(results.responses) * (responses is None),
            "best explained of {:,} responses",
        ),
    )
    return figure


def plot_latent(results: CRAMTables, terms: Names, *, xscale: str) -> Figure:
    check_choice("xscale", xscale, ("auto", "linear"))
    norms = results.standard_norms[~results.record.basis.keep]
    labels = _chosen_terms(results, terms, norms, _MOST_LATENT_TERMS)
    if results.rank == 0:
        return _nothing(results, None)
    loadings = results.loadings.iloc[:, :_MOST_LATENTS]
    height = 2.0 + 0.03 * min(len(loadings), 20)
    figure, axes = _panel_rows(loadings.shape[1], len(labels) + 1, (2.35, height))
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
                _set_heading(panel, label)
        _draw_loadings(last, loadings[latent], float(loadings.abs().max(axis=None)))
    _set_heading(axes[0][-1], "Loadings")
    share_scale(list(shared), list(shared.values()))
    _note_omissions(
        figure,
        (loadings.shape[1], results.rank, "largest of {:,} latent functions"),
        (len(labels), len(norms) * (terms is None), "largest of {:,} selected terms"),
    )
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


def _note_omissions(figure: Figure, *parts: tuple[int, int, str]) -> None:
    """Each part says how many are shown, of how many (0 where the user chose), and of what."""
    if notes := [f"{shown} {what.format(total)}" for shown, total, what in parts if shown < total]:
        figure.suptitle("The " + ", and the ".join(notes), fontsize="medium")


def _panel_rows(
    rows: int, columns: int, size: tuple[float, float]
) -> tuple[Figure, list[list[Axes]]]:
    """A figure of panels of `size` inches each, by row."""
    figure, axes = panel_grid(rows * columns, columns=columns)
    figure.set_size_inches(max(size[0] * columns + 0.4, 4.2), max(size[1] * rows + 0.3, 3.0))
    figure.set_layout_engine("constrained", hspace=0.06)
    return figure, [axes[row * columns : (row + 1) * columns] for row in range(rows)]


def _draw_loadings(ax: Axes, loadings: pd.Series, reach: float) -> None:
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


def _set_heading(ax: Axes, text: str) -> None:
    ax.set_title(literal(shortened(text, 24)), fontsize="medium")
