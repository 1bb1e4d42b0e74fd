"""The figures of a model with one response, each drawn from one of its tables."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from addmod.arrays import Floats
from addmod.errors import OptionError, check_choice, check_count
from addmod.models.regression.fit_record import FitRecord
from addmod.models.regression.results import AdditiveResults
from addmod.models.regression.text import CRITERIA, is_curved
from addmod.models.spam.curves import EffectOptions
from addmod.models.spam.inputs import ParametricTerm, parametric_terms
from addmod.models.spam.pair_figures import draw_pair
from addmod.report import component_plots, diagnostic_plots, path_plots, validation_plots
from addmod.report.figures import panel_grid, panels, single_axes
from addmod.terms.pieces import Kind

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


MOST_PANELS = 12

_CURVE_POINTS = 300
# An axis is logarithmic if half the knots lie within this share of the range.
_CROWDED = 0.09


def plot_components(
    results: Any,
    terms: str | Sequence[str] | None = None,
    *,
    ax: Axes | None = None,
    residuals: bool | None = None,
    rug: bool = True,
    bands: bool = True,
    sharey: bool = True,
    xscale: str = "auto",
    columns: int | None = None,
    parametric: bool = False,
    mains: bool = False,
    ref: Any = None,
    **effect_options: Any,
) -> Figure:
    """Draw components on the scale of the linear predictor, with 95% bands.

    Args:
        terms: One label or several. By default the selected terms, or the twelve largest.
        ax: Where to draw a single term.
        residuals: Whether to add partial residuals. By default they are drawn for a Gaussian
            response, if the results hold the training rows.
        rug: Whether to mark the covariate's values, if the results hold the training rows.
        bands: Whether to draw the pointwise bands.
        sharey: Whether the panels share one vertical scale.
        xscale: "auto" gives a heavily skewed covariate a log axis, and "linear" never does.
        columns: The number of panels in a row.
        parametric: Whether the default `terms` include parametric terms of one variable.
        mains: Whether each pair is drawn with its two main effects added.
        ref: As for `effect`: one value for all terms, or a dict by term.
        effect_options: `exp`, `derivative`, `simultaneous` and `alpha`, as for `effect`.
    """
    check_choice("xscale", xscale, ("auto", "linear"))
    record, labels = results.record, chosen_labels(results, terms)
    note = f"The {len(labels)} largest of {len(record.active):,} selected terms"
    is_partial = terms is None and len(record.active) > len(labels)
    if terms is None and parametric:
        labels += drawable_parametric(results)
    if terms is None and effect_options.get("derivative"):  # A factor has no slope.
        labels = [each for each in labels if results.effect(each)["x"].dtype.kind in "fMm"]
    options = _panel_options(results, labels, ref, effect_options)
    is_plain = ref is None and not (effect_options.get("exp") or effect_options.get("derivative"))
    if residuals and not is_plain:
        raise OptionError("Partial residuals cannot go with ref=, exp= or derivative=.")
    columns = 4 if columns is None and len(labels) in (7, 8) else columns
    remedy = f"name one term, as in plot({next(iter(labels), '')!r}, ax=ax)"
    figure, axes = panels(len(labels), ax, (4.8, 3.4), remedy, columns)
    if not labels:
        lack = "was selected" if len(record.terms) else "is in the formula"
        component_plots.draw_message(axes[0], f"No smooth term {lack}")
        return figure

    if residuals is None:
        residuals = results.has_rows and record.family.is_linear and is_plain
    shared: dict[Axes, pd.DataFrame] = {}
    for panel, label, own in zip(axes, labels, options):
        term = results.find_term(label)
        if not isinstance(term, ParametricTerm) and record.terms.partner[term] >= 0:
            draw_pair(panel, results, term, own, rug=rug, bands=bands, mains=mains)
            continue
        effect, comparable = _draw_term(panel, results, label, residuals, rug, bands, xscale, own)
        if comparable and sharey and not own.derivative:
            shared[panel] = effect
        elif comparable:
            component_plots.share_scale([panel], [effect])
    component_plots.share_scale(list(shared), list(shared.values()))
    if ax is None:
        component_plots.make_room_for_ticks(figure)
    if is_partial:
        figure.suptitle(note, fontsize="medium")
    return figure


def plot_path(results: AdditiveResults, ax: Axes | None = None) -> Figure:
    path = results.tuning.path
    norms = pd.DataFrame(path.norms, path.lams, [path.labels[term] for term in path.terms])
    return path_plots.plot_norms(norms, ax, chosen=results.lam)


def plot_risk(
    results: AdditiveResults, ax: Axes | None = None, *, criterion: str | None = None
) -> Figure:
    record, risk = results.record, results.risk
    known = [name for name in ("cv", *CRITERIA) if name in risk]
    default = results.tuning.chosen_by if results.tuning.chosen_by in known else "gcv"
    column = check_choice("criterion", default if criterion is None else criterion, known)
    loss = "mean squared error" if record.family.is_linear else "mean deviance"
    label = CRITERIA.get(column, f"cross-validated {loss}")
    label = label[0].upper() + label[1:]
    return path_plots.plot_risk(risk, ax, column=column, label=label, chosen=results.lam)


def plot_residuals(results: Any, ax: Axes | None = None, *, seed: int = 0) -> Figure:
    residuals, record = results.quantile_residuals(seed).to_numpy(), results.record
    figure, ax = single_axes(ax, (4.8, 3.6))
    xlabel = "Fitted value" if record.family.is_linear else "Linear predictor"
    eta, ylabel = results.linear_on(results.model.frame)[0], _residual_name(results)
    diagnostic_plots.draw_residuals(ax, eta, residuals, xlabel=xlabel, ylabel=ylabel)
    return figure


def plot_qq(results: Any, ax: Axes | None = None, *, seed: int = 0) -> Figure:
    residuals = results.quantile_residuals(seed).to_numpy()
    figure, ax = single_axes(ax, (4.0, 3.8))
    diagnostic_plots.draw_qq(ax, residuals, ylabel=_residual_name(results))
    return figure


def plot_calibration(results: Any, ax: Axes | None = None) -> Figure:
    table = results.calibration()
    figure, ax = single_axes(ax, (4.0, 3.8))
    validation_plots.draw_calibration(
        ax, table, is_share=results.record.family.models_probabilities
    )
    return figure


def plot_diagnostics(results: Any, *, seed: int = 0) -> Figure:
    record, seed = results.record, check_count("seed", seed, least=0)
    figure, (first, second, third) = panel_grid(3)
    figure.set_size_inches(9.6, 3.1)
    plot_residuals(results, first, seed=seed)
    plot_qq(results, second, seed=seed)
    if record.family.models_probabilities:
        plot_calibration(results, third)
    else:
        pair = results.fittedvalues.to_numpy(), results.model.frame.response[0]
        diagnostic_plots.draw_observed(third, *pair, name=record.response_names[0])
    return figure


def report_figures(results: Any, *, exp: bool = False) -> Iterator[tuple[str, Figure]]:
    record, has_rows = results.record, results.has_rows
    scale = "" if record.family.is_linear else f", on the {record.family.link.lower()} scale"
    if exp:
        scale = f", as {(results.ratio_name or 'ratio').replace('ratio', 'ratios')}"
    if len(record.active) or not has_rows:
        points = " Points are partial residuals." * (
            has_rows and record.family.is_linear and not exp
        )
        caption = f"Selected terms{scale}, each against its average, with pointwise 95% bands."
        yield (caption + points if len(record.active) else "Terms."), results.plot(exp=exp)
    if labels := drawable_parametric(results):
        caption = (
            f"Parametric terms{scale}, with 95% intervals. A factor is set against its reference "
            "level, and a number against its mean."
        )
        yield caption, results.plot(labels, exp=exp)
    if record.chosen_by != "none" and not record.is_default and len(record.terms):
        yield "Each component's norm along the penalised path.", plot_path(results)
        yield "Estimated risk along the path, and the lambda of this fit.", plot_risk(results)
    if has_rows:
        yield from results.diagnostic_figures()


def curve_grid(record: FitRecord, term: int, xscale: str = "auto") -> tuple[Any, float | None]:
    """Where to evaluate a curve, and from what value its axis is logarithmic.

    Both come from the knots, so that a loaded model draws the same. The grid is None for a term
    that is zero.
    """
    block = int(np.searchsorted(record.active, term))
    if term not in record.active or record.terms.partner[term] >= 0:
        return None, None
    pieces, variable = record.basis.margins(block)[0], record.terms.variable[term]
    if pieces.kind[0] in (Kind.FACTOR, Kind.CONSTANT):
        cells = np.where(np.isinf(pieces.low), np.nan, pieces.low)
        return record.variables.display(variable, cells), None
    low, high = pieces.bounds[0]
    knots: Floats = np.append(pieces.low[np.isfinite(pieces.low)], high)
    steps = np.linspace(0, len(knots) - 1, _CURVE_POINTS)
    grid = np.interp(steps, np.arange(len(knots)), knots)
    grid = np.union1d(grid, np.linspace(low, high, _CURVE_POINTS // 3))
    log_from = None
    plain = xscale == "auto" and record.variables.scale(variable).kind == "number"
    # Half of a kernel's cells follow the ranks, so that the median lies a quarter of the way along.
    median = np.quantile(knots, 0.25 if pieces.kind[0] == Kind.HILBERT else 0.5)
    if plain and is_curved(record, block) and 0 <= 4 * low < median < _CROWDED * high:
        log_from = float(low or 10 ** np.floor(np.log10(knots[1])))
        grid = np.union1d(grid, np.geomspace(log_from, high, _CURVE_POINTS // 3).clip(low, high))
    if np.isinf(pieces.low[-1]):
        grid = np.append(grid, np.nan)
    return record.variables.display(variable, grid), log_from


def chosen_labels(results: Any, terms: str | Sequence[str] | None) -> list[str]:
    if terms is not None:
        return [terms] if isinstance(terms, str) or not np.iterable(terms) else list(terms)
    active = results.active
    largest = np.argsort(-results.norms.to_numpy()[results.record.active], kind="stable")
    return [
        active[at]
        for at in (largest[:MOST_PANELS] if len(active) > MOST_PANELS else np.sort(largest))
    ]


def drawable_parametric(results: Any) -> list[str]:
    """The first parametric terms that are of one variable, and whose range is known."""
    if not results.has_joint_covariance:
        return []
    terms = parametric_terms(results.record, results.encoder).values()
    inputs = {term.label: term.inputs(results.column_ranges or {}) for term in terms}
    return [
        label
        for label, (first, *others) in inputs.items()
        if not others and (first.scale.levels or first.ends[0] < first.ends[1])
    ][:MOST_PANELS]


def _panel_options(
    results: Any, labels: list[str], ref: Any, options: dict[str, Any]
) -> list[EffectOptions]:
    shared = EffectOptions(**options)
    results.check_exp(shared.exp)
    if not isinstance(ref, dict):
        return [replace(shared, ref=ref)] * len(labels)

    def key(label: str) -> Any:
        term = results.find_term(label)
        return getattr(term, "label", term)

    given = {key(label): value for label, value in ref.items()}
    return [replace(shared, ref=given.get(key(label))) for label in labels]


def _draw_term(
    ax: Axes,
    results: Any,
    label: str,
    residuals: bool,
    rug: bool,
    bands: bool,
    xscale: str,
    options: EffectOptions,
) -> tuple[pd.DataFrame, bool]:
    """Returns what the panel must show, and whether it is in the linear predictor's units."""
    record, term = results.record, results.find_term(label)
    if isinstance(term, ParametricTerm):
        return _draw_parametric(ax, results, term, bands, options), True
    terms, names = record.terms, record.variables.names
    label = terms.labels[term]
    variable, by = terms.variable[term], terms.by[term]
    covariates = results.model.frame.covariates if rug and results.has_rows else None

    def observed(position: int) -> Any:
        values = covariates[position]  # type: ignore[index]
        if terms.level[term] >= 0:
            values = values[covariates[by] == terms.level[term]]  # type: ignore[index]
        return record.variables.display(position, values[component_plots.thinned(len(values))])

    grid, log_from = curve_grid(record, term, xscale)
    effect = results.effect_on(term, results.grid(term, grid, raw=False), options)
    effect = effect if bands else effect[["x", "estimate"]]
    is_slope = by >= 0 and terms.level[term] < 0
    points = results.partial_residuals(label) if residuals and not is_slope else None
    if record.kinds[term] == Kind.LINEAR and terms.options[terms.option[term]].bs != "linear":
        effect, points = _as_two_levels(effect, points)
    component_plots.draw_effect(
        ax,
        effect,
        xlabel=names[variable],
        ylabel=_axis_name(results, f"Slope of {names[by]}" if is_slope else label, options),
        ratio=options.exp,
        residuals=points,
        rug=None if covariates is None else observed(variable),
        log_from=log_from,
    )
    if bands and covariates is not None and effect["x"].dtype.kind == "f":
        low, high = np.nanquantile(observed(variable), [0.025, 0.975])
        in_tail = (effect["x"] < low) | (effect["x"] > high)
        effect.loc[in_tail, ["lower", "upper"]] = np.nan  # These are not to set the scale.
    return effect, not is_slope or options.exp


def _draw_parametric(
    ax: Axes, results: Any, term: ParametricTerm, bands: bool, options: EffectOptions
) -> pd.DataFrame:
    effect = results.parametric_effect(term, None, options)
    source = term.inputs(results.column_ranges or {})[0]
    if source.is_binary:
        effect = _as_two_levels(effect, None)[0]
    effect = effect if bands else effect[["x", "estimate"]]
    ylabel = _axis_name(results, term.label, options)
    component_plots.draw_effect(ax, effect, xlabel=source.name, ylabel=ylabel, ratio=options.exp)
    return effect


def _axis_name(results: Any, label: str, options: EffectOptions) -> str:
    ratio = (results.ratio_name or "ratio").capitalize()
    if options.derivative:
        return f"{ratio} per unit" if options.exp else f"Slope of {label}"
    if not options.exp:
        return label
    # The other axis names the variable, but not the level or multiplier of by=.
    return f"{ratio}, {label}" if "):" in label or "by=" in label or "Slope" in label else ratio


def _as_two_levels(effect: pd.DataFrame, points: pd.DataFrame | None) -> tuple[Any, Any]:
    """A covariate with two values has nothing between them, so no line is drawn."""
    if effect["x"].dtype.kind != "f":
        return effect, points
    ends = {end: f"{end:.10g}" for end in (effect["x"].min(), effect["x"].max())}
    effect = effect[effect["x"].isin(ends) | effect["x"].isna()]
    effect = effect.assign(x=effect["x"].map(ends))
    return effect, None if points is None else points.assign(x=points["x"].map(ends))


def _residual_name(results: AdditiveResults) -> str:
    gaussian = results.record.family.allows_negative
    return "Standardised residual" if gaussian else "Quantile residual"
