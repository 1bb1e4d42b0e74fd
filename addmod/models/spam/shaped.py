"""The bands of terms with `shape=`, and what the summary says of them.

A band is that of the free fit, with each edge made monotone by isotonic regression. That keeps
its level. Quantiles of constrained draws do not: they miss a curve wherever it is flat.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pandas as pd

from addmod.arrays import Floats
from addmod.engine.constrained import shaped_predictors
from addmod.inference.shape_check import Contradiction, contradictions
from addmod.models.effects import Grid, grid_on
from addmod.models.regression.fit_record import FitRecord
from addmod.models.regression.shapes import shaped_terms
from addmod.models.regression.text import brief_list
from addmod.models.spam.curves import EffectOptions, inner_slopes, smooth_effect
from addmod.models.spam.tables import TableResults
from addmod.report.tables import number
from addmod.terms.shape import shape_signs, shapes_of

_POINTS_PER_SPAN = 24
_MOST_NOTES = 5


def shape_of(record: FitRecord, term: int) -> tuple[str, ...]:
    return record.terms.options[record.terms.option[term]].shape


def shaped_effect(
    results: TableResults, term: int, grid: Grid, options: EffectOptions
) -> pd.DataFrame:
    """As `smooth_effect`, with a band that respects the term's shape, if it has one."""
    record, table = results.record, smooth_effect(results, term, grid, options)
    direction, bend = shape_signs(shape_of(record, term))
    if not (direction or bend) or results.link_outcomes is not None:
        return table
    ref = None if options.ref is None else results.grid(term, options.ref).x
    inside = np.union1d(_inner_points(results, term), [] if ref is None else ref[~np.isnan(ref)])
    both = grid_on(record.terms, record.variables, term, np.append(inside, grid.x), None)
    plain = replace(options, exp=False)
    free = smooth_effect(results, term, both, plain, centred=True)[["lower", "upper"]].to_numpy().T
    edges, order = free[:, len(inside) :].copy(), bend if options.derivative else direction
    known = ~np.isnan(edges[0] + grid.x)
    if record.terms.variable[term] in record.variables.levels:
        known &= grid.x >= 0  # A new level is the average one, which has no place in the order.
    if order:
        own = order * free[:, : len(inside)], grid.x[known], order * edges[:, known]
        edges[:, known] = order * _rising(inside, *own)
    if direction and (options.derivative or (ref is not None and not np.isnan(ref[0]))):
        sign = direction * (1.0 if ref is None else np.sign(grid.x[known] - ref))
        edges[:, known] = sign * np.maximum(sign * edges[:, known], 0) + 0.0
    if options.derivative:
        edges = np.sort(edges * inner_slopes(results, int(record.terms.variable[term]), grid), 0)
    with np.errstate(over="ignore"):
        lower, upper = np.exp(edges) if options.exp else edges
    estimate = table["estimate"].to_numpy()
    return table.assign(lower=np.minimum(lower, estimate), upper=np.maximum(upper, estimate))


def _inner_points(results: TableResults, term: int) -> Floats:
    """Where the edges are made monotone. They do not depend on the points that were asked for."""
    fit, variable = results.term_fit, results.record.terms.variable[term]
    block = fit.block_of(term)
    shapes = [] if block is None else shapes_of(fit.basis.subset(np.array([block])))
    if variable in results.record.variables.levels:
        return np.arange(len(results.record.variables.levels[variable]), dtype=float)
    knots = shapes[0].knots if shapes else results.ranges[variable]
    spans = np.linspace(0, len(knots) - 1, _POINTS_PER_SPAN * (len(knots) - 1) + 1)
    return np.interp(spans, np.arange(len(knots)), knots)


def _rising(inside: Floats, inner_edges: Floats, x: Floats, edges: Floats) -> Floats:
    """A band's two `edges` at `x`, made to rise. `inner_edges` are their values at `inside`."""
    from scipy.optimize import isotonic_regression

    known = ~np.isnan(inner_edges[0])
    inside, inner_edges = inside[known], inner_edges[:, known]
    squares = (inner_edges[1] - inner_edges[0]) ** 2
    weights = 1 / (squares / (squares.max() or 1.0) + 1e-8)
    fitted = [isotonic_regression(edge, weights=weights).x for edge in inner_edges]
    rising, order = np.array([np.interp(x, inside, each) for each in fitted]), np.argsort(x)
    # Beyond the range, an edge follows the free one while that leads away.
    above, below = order[x[order] > inside[-1]], order[x[order] < inside[0]][::-1]
    for points, furthest in ((above, np.maximum), (below, np.minimum)):
        rising[:, points] = furthest.accumulate(furthest(rising, edges)[:, points], axis=1)
    return rising


def shape_notes(results: TableResults) -> list[str]:
    record = results.record
    if not shaped_terms(record.terms):
        return []
    found = contradictions(results.term_fit, shaped_predictors(record.family))
    found.sort(key=lambda each: -each.errors)
    notes = [_contradiction_note(record, each) for each in found[:_MOST_NOTES]]
    if others := [record.terms.labels[each.term] for each in found[_MOST_NOTES:]]:
        notes.append(f"They also contradict the shape of {brief_list(others)}.")
    if found:
        notes.append("Bands, tests and chances of inclusion come from the free fit.")
    return notes


def _contradiction_note(record: FitRecord, found: Contradiction) -> str:
    variables, variable = record.variables, int(record.terms.variable[found.term])
    is_factor = variable in variables.levels
    ends = variables.display(variable, found.between.round() if is_factor else found.between)
    first, last = (_text(each) for each in ends)
    return (
        f"The data contradict the shape of {record.terms.labels[found.term]} "
        f"({' and '.join(shape_of(record, found.term))}): left free, it {found.what} between "
        f"{first} and {last}, by {number(found.errors, 2)} standard errors."
    )


def _text(value: object) -> str:
    if isinstance(value, pd.Timestamp | np.datetime64):
        return str(pd.Timestamp(value).round("min")).removesuffix(":00")
    return number(value, 3) if isinstance(value, float) else str(value)


def shape_sentence(record: FitRecord) -> str:
    """For the methods paragraph."""
    by_shape: dict[str, list[str]] = {}
    for term in shaped_terms(record.terms):
        words = " and ".join(shape_of(record, term))
        by_shape.setdefault(words, []).append(record.terms.labels[term])
    parts = [f"{brief_list(labels)} to be {words}" for words, labels in by_shape.items()]
    return f"We constrained {'; '.join(parts)}, at the posterior mode." if parts else ""
