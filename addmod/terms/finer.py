"""More knots for the splines that the data can resolve further than their default."""

from __future__ import annotations

from functools import reduce

import numpy as np

from addmod.arrays import Ints
from addmod.formula import DesignFrame
from addmod.terms.basis import Basis
from addmod.terms.build import default_knots, has_fixed_knots, term_basis
from addmod.terms.constraints import without_columns
from addmod.terms.pieces import Kind

_MOST_KNOTS = 48
# Distinct values. With fewer, a spline follows each value's own mean, and swings between them.
_VALUES_PER_KNOT = 8


def finer_splines(frame: DesignFrame, basis: Basis, terms: Ints) -> tuple[Ints, Basis]:
    """Those of `terms` that can take more knots and were given no count, and their new basis."""
    pieces, usual, options = (
        basis.pieces,
        default_knots(frame.nobs, len(basis)),
        frame.terms.options,
    )
    free = np.array([not (o.k or o.knots or has_fixed_knots(o)) for o in options], bool)
    full = np.isin(pieces.kind[terms], (Kind.SPLINE, Kind.CYCLIC)) & (
        pieces.cell_count[terms] >= usual - 1
    )
    terms = terms[free[frame.terms.option[terms]] & full]
    distinct = [len(np.unique(values)) for values in frame.covariates[basis.variable[terms]]]
    knots = np.minimum(np.array(distinct, np.int64) // _VALUES_PER_KNOT, _MOST_KNOTS)
    terms, knots = terms[knots > usual], knots[knots > usual]
    order = np.argsort(knots, kind="stable")  # Terms with equal counts are built together.
    terms, knots = terms[order], knots[order]
    parts = [term_basis(frame, terms[knots == each], each) for each in np.unique(knots).tolist()]
    finer = reduce(Basis.joined, parts, basis.subset(terms[:0]))
    wider = np.flatnonzero(finer.pieces.width > pieces.width[terms])
    terms, finer = terms[wider], finer.subset(wider)
    # A line that another term holds stays out.
    old, new = (b.positions(t) for b, t in ((basis, terms), (finer, np.arange(len(terms)))))
    lines = new[finer.pieces.roughness == 0]
    return terms, without_columns(finer, lines[pieces.gain[old[pieces.roughness[old] == 0]] == 0])
