"""One term's curve with its band: as it is, against a reference, or as a slope."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from addmod.arrays import Floats
from addmod.errors import OptionError, check_choice, check_flag, check_number
from addmod.formula.wording import quote
from addmod.inference.fit import Fit, Linear
from addmod.models.effects import Grid
from addmod.models.regression.results import EXTRAPOLATIONS
from addmod.models.spam.inputs import ParametricTerm
from addmod.models.spam.tables import TableResults

_POINTS = 100
_STEP = 1e-6  # of central differences, as a share of the variable's range


@dataclass(frozen=True)
class EffectOptions:
    """See `effect`."""

    ref: Any = None
    exp: bool = False
    derivative: bool = False
    simultaneous: bool = False
    alpha: float = 0.05
    extrapolate: str = "level"

    def __post_init__(self) -> None:
        for name in ("exp", "derivative", "simultaneous"):
            check_flag(name, getattr(self, name))
        check_number("alpha", self.alpha, 0, 1, strict=True)
        check_choice("extrapolate", self.extrapolate, EXTRAPOLATIONS)
        if self.derivative and self.ref is not None:
            raise OptionError("A slope is the same against any reference: drop ref or derivative.")

    @property
    def is_unshrunk(self) -> bool:
        """Whether the band is a contrast's. The usual one holds only on average along the curve."""
        return self.ref is not None or self.simultaneous


def smooth_effect(
    results: TableResults, term: int, grid: Grid, options: EffectOptions, *, centred: bool = False
) -> pd.DataFrame:
    """If `centred`, the curve is the posterior mean, and not the estimate."""
    record, how = results.record, options.extrapolate
    if options.simultaneous:
        fit = results.simultaneous_fit(term)
    else:
        fit = results.term_fit if options.ref is None else results.difference_fit(term)
    if centred:
        fit = fit.centred
    block, variable = fit.block_of(term), int(record.terms.variable[term])
    label, span = record.terms.labels[term], float(np.ptp(results.ranges[variable])) or 1.0

    def columns(where: Grid, extrapolate: str = how) -> Floats:
        if block is None:  # Of a term far from selection only a size is kept: it stands as a line.
            return (where.x * np.sqrt(12) / span)[None]
        return where.columns(fit.basis, block, extrapolate)

    if options.derivative:
        if variable in record.variables.levels:
            raise no_slope(label)
        matrix = _slopes(lambda x: columns(replace(grid, x=x), "linear"), grid.x, _STEP * span)
        shown = columns(grid)  # Where it does not go on straight, it is level or NaN.
        matrix *= (shown == columns(grid, "linear")).all(axis=0) + 0 * shown[:1]
        matrix *= inner_slopes(results, variable, grid)
    elif options.ref is not None:
        is_pair = grid.other is not None and not isinstance(options.ref, dict | pd.DataFrame)
        base = columns(results.grid(term, [options.ref] if is_pair else options.ref))
        matrix = columns(grid) - check_reference(base, label)
    else:
        matrix = np.ones((1, len(grid.x))) if block is None else columns(grid)
    if block is None:
        zero, size = np.zeros(1), results.term_sizes[term]
        found = Linear(0 * matrix[0], zero, (size * matrix[0]) ** 2, fit.df)
        band = with_interval(found.estimate, found.interval(options.alpha), exp=options.exp)
        return by_outcome(results, lambda _: grid.shown.assign(**band))
    table = banded(results, fit, [block], matrix, grid.shown, options)
    if options.simultaneous and options.ref is None:  # It is to hold the pointwise band as well.
        inner = smooth_effect(results, term, grid, replace(options, simultaneous=False))
        table["lower"] = np.minimum(table["lower"], inner["lower"])
        table["upper"] = np.maximum(table["upper"], inner["upper"])
    return table


def parametric_effect(
    results: TableResults, term: ParametricTerm, at: Any, options: EffectOptions
) -> pd.DataFrame:
    """A factor is measured from its reference level, a dummy from zero, a number from its mean."""
    source, *others = term.inputs(results.column_ranges or {})
    if others:
        raise OptionError(f"{quote(term.label)} joins several variables. Use contrast() for it.")
    fit, fixed = results.parametric_fit, results.record.basis.fixed

    def columns(x: Floats) -> Floats:
        return term.columns(source.encoded(x))

    x = source.points(_POINTS) if at is None else source.read(at)
    if at is None and term.design.factors[0].fill is not None:
        x = np.append(x, np.nan)
    if options.derivative:
        if source.scale.levels:
            raise no_slope(term.label)
        values = _slopes(columns, x, _STEP * np.abs(x))
    elif options.ref is not None:
        values = columns(x) - check_reference(columns(source.read(options.ref)), term.label)
    else:
        values = columns(x)
        if source.is_binary:
            values = values - columns(np.array(source.ends[:1]))
        elif not source.scale.levels:
            values = values - fixed.centre[term.span, None]
    matrix = fixed.to_params[int(fixed.intercept) :][term.span].T @ values
    unknown = (values[results.separated_columns[term.span]] != 0).any(axis=0)
    shown = pd.DataFrame({"x": source.scale.display(x)})
    table = banded(results, fit, [len(fit.basis)], matrix, shown, options)
    table.loc[np.resize(unknown, len(table)), ["lower", "upper"]] = np.nan
    return table


def with_interval(estimate: Floats, ends: tuple[Floats, Floats], *, exp: bool) -> dict[str, Floats]:
    """The interval is stretched, in the rare case that it would not hold the estimate."""
    values = estimate, np.minimum(ends[0], estimate), np.maximum(ends[1], estimate)
    with np.errstate(over="ignore"):
        return dict(zip(("estimate", "lower", "upper"), np.exp(values) if exp else values))


def by_outcome(results: TableResults, table: Callable[[Floats], pd.DataFrame]) -> pd.DataFrame:
    """`table` takes a weight for each linear predictor. Several outcomes are stacked."""
    if results.link_outcomes is None:
        return table(np.ones(1))
    parts = [table(row).assign(**{"class": name}) for name, row in zip(*results.link_outcomes)]
    return pd.concat(parts, ignore_index=True)


def banded(
    results: TableResults,
    fit: Fit,
    blocks: list[int],
    matrix: Floats,
    shown: pd.DataFrame,
    options: EffectOptions,
) -> pd.DataFrame:
    places = fit.places_in(np.array(blocks))
    # A contrast's band need not centre on the curve.
    about = fit.centred if options.is_unshrunk else fit

    def table(weights: Floats) -> pd.DataFrame:
        own, alpha = np.vstack([weight * matrix for weight in weights]), options.alpha
        if options.simultaneous:
            alpha = about.joint_level(own, places, alpha)
        ends = about.linear(own, places).interval(alpha)
        return shown.assign(**with_interval(fit.coefs[places] @ own, ends, exp=options.exp))

    return by_outcome(results, table)


def _slopes(function: Callable[[Floats], Floats], x: Floats, step: Any) -> Floats:
    """By central differences; or forward ones where the step is zero, as at the root of zero."""
    below, above = x - step, x + np.where(step > 0, step, _STEP**2)
    return (function(above) - function(below)) / (above - below)


def inner_slopes(results: TableResults, variable: int, grid: Grid) -> Floats | float:
    """Of a variable such as log(income), where the grid shows the column behind it."""
    shown = grid.shown["x"]
    if shown.dtype.kind not in "iuf" or np.array_equal(shown, grid.x, equal_nan=True):
        return 1.0
    raw = shown.to_numpy(float)
    return _slopes(lambda x: results.encoder.from_raw(variable, x), raw, _STEP * np.abs(raw))


def check_reference(columns: Floats, label: str) -> Floats:
    if columns.shape[1] != 1 or np.isnan(columns).any():
        raise OptionError(f"ref must be one value at which {label} is defined.")
    return columns


def no_slope(label: str) -> OptionError:
    return OptionError(f"{label} has levels, and so no slope. Compare them with ref=.")
