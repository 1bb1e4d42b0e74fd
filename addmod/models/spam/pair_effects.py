"""A pair on a grid: where it has data, and its sum with its main effects."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from addmod.arrays import Bools, Floats, Ints
from addmod.data.observations import Observations
from addmod.errors import OptionError
from addmod.models.effects import Grid
from addmod.models.regression.fit_record import FitRecord
from addmod.models.spam.curves import EffectOptions, banded, check_reference
from addmod.models.spam.inputs import parametric_terms
from addmod.terms.pieces import Kind, Pieces
from addmod.terms.tensor import knots_of

_POINTS = 61
# A point of a map is blank if no row is within this many steps of the grid; more if rows are few.
_LEAST_REACH, _REACH_OF_ONE_ROW = 1.5, 80
# A number with at most this many values is drawn as levels.
_FEW_VALUES = 4
# An axis is logarithmic if half the knots lie within this share of the range.
_CROWDED = 0.15


@dataclass(frozen=True)
class Axis:
    """Where one variable of a pair is evaluated. The points look evenly spaced."""

    points: Floats
    has_levels: bool
    log_from: float | None = None

    @classmethod
    def of(cls, record: FitRecord, term: int, side: int, ranges: Floats) -> Axis:
        variable = (record.terms.variable, record.terms.partner)[side][term]
        if variable in record.variables.levels:
            return cls(np.arange(len(record.variables.levels[variable]), dtype=float), True)
        low, high = ranges[variable]
        options, even = (
            record.terms.options[record.terms.option[term]],
            np.linspace(low, high, _POINTS),
        )
        if term not in record.active or options.bs is not None or options.k:
            return cls(np.unique(even), low == high)
        margin = record.basis.margins(int(np.searchsorted(record.active, term)))[side]
        knots = knots_of(margin)
        if len(knots) <= _FEW_VALUES and _is_default(margin, record, variable):
            return cls(knots, True)
        is_plain = record.variables.scale(variable).kind == "number"
        if is_plain and 0 < 4 * low < np.median(knots) < _CROWDED * high:
            return cls(np.geomspace(low, high, _POINTS).clip(low, high), False, float(low))
        return cls(even, False)

    def nearest(self, x: Floats) -> Ints:
        return np.searchsorted((self.points[1:] + self.points[:-1]) / 2, x)


def _is_default(margin: Pieces, record: FitRecord, variable: int) -> bool:
    """Whether the margin's knots are all of its variable's values, and not a count asked for."""
    own = record.terms.option[(record.terms.variable == variable) & (record.terms.partner < 0)]
    asked = any(record.terms.options[at].k or record.terms.options[at].bs for at in own)
    return margin.kind[0] in (Kind.LINEAR, Kind.SPLINE) and not asked


def pair_support(record: FitRecord, ranges: Floats, rows: Observations) -> dict[int, Bools]:
    """By selected pair: which points of its two axes have training rows near them."""
    from scipy.ndimage import binary_fill_holes, distance_transform_edt

    found = {}
    for term in record.active[record.terms.partner[record.active] >= 0].tolist():
        axes = [Axis.of(record, term, side, ranges) for side in (0, 1)]
        x = rows.covariates[[record.terms.variable[term], record.terms.partner[term]]]
        x = x[:, ~np.isnan(x).any(axis=0)]
        seen = np.zeros([len(axis.points) for axis in axes], bool)
        seen[axes[0].nearest(x[0]), axes[1].nearest(x[1])] = True
        if not any(axis.has_levels for axis in axes):
            # The gaps between a few distinct values are no lack of data.
            gaps = [np.diff(np.flatnonzero(seen.any(axis=1 - side)), prepend=0) for side in (0, 1)]
            least = max(_LEAST_REACH, _REACH_OF_ONE_ROW / np.sqrt(x.shape[1] + 1))
            steps = [1 / max(least, 0.75 * np.median(np.append(each, 0))) for each in gaps]
            seen = binary_fill_holes(distance_transform_edt(~seen, steps) <= 1)
        for side in (0, 1):
            if axes[1 - side].has_levels and not axes[side].has_levels:  # Each level's range.
                before = np.flip(np.flip(seen, side).cumsum(side), side)
                seen = (seen.cumsum(side) > 0) & (before > 0)
        found[term] = seen
    return found


def with_main_effects(results: Any, term: int, grid: Grid, options: EffectOptions) -> pd.DataFrame:
    """A pair plus what the model has for each of its variables alone, with their joint band."""
    record, how = results.record, options.extrapolate
    fit = results.difference_fit(None) if options.is_unshrunk else results.term_fit
    terms, fixed = record.terms, fit.basis.fixed
    if grid.other is None:
        raise OptionError(f"mains=True is for a pair such as ti(a, b), not {terms.labels[term]}.")
    if options.derivative:
        raise OptionError("mains=True cannot go with derivative=True.")
    parametric = parametric_terms(record, results.encoder)

    def columns(where: Grid) -> dict[int, Floats]:
        """By block of the fit. A term that it lacks is next to zero."""
        found = {}
        if (block := fit.block_of(term)) is not None:
            found[block] = where.columns(fit.basis, block, how)
        found[len(fit.basis)] = np.zeros((fixed.width, len(where.x)))
        for variable, x in (terms.variable[term], where.x), (terms.partner[term], where.other):
            assert x is not None
            alone = (terms.variable == variable) & (terms.partner < 0) & (terms.by < 0)
            for block in np.flatnonzero(alone[fit.terms]).tolist():
                found[block] = fit.basis.pieces.columns(block, x, how)
            if own := parametric.get(record.variables.names[variable]):
                slopes = fixed.to_params[int(fixed.intercept) :][own.span].T
                found[len(fit.basis)] += slopes @ (own.columns(x) - fixed.centre[own.span, None])
        return found

    found = columns(grid)
    matrix = np.vstack(list(found.values()))
    if options.ref is not None:
        ref = options.ref if isinstance(options.ref, dict | pd.DataFrame) else [options.ref]
        base = np.vstack(list(columns(results.grid(term, ref)).values()))
        matrix = matrix - check_reference(base, terms.labels[term])
    return banded(results, fit, list(found), matrix, grid.shown, options)
