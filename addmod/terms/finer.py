"""More knots for the splines that the data can resolve further than their default."""

from __future__ import annotations

import numpy as np

from addmod.arrays import Ints
from addmod.formula import DesignFrame
from addmod.terms.basis import Basis
from addmod.terms.build import default_knots, has_fixed_knots, term_basis
from addmod.terms.constraints import without_columns
from addmod.terms.pieces import Kind

_MOST_KNOTS = 48
_ROWS_PER_KNOT = 8


def finer_splines(frame: DesignFrame, basis: Basis, terms: Ints) -> tuple[Ints, Basis]:
    """Those of `terms` that can take more knots and were given no count, and their new basis."""
    knots, pieces = min(_MOST_KNOTS, frame.nobs // _ROWS_PER_KNOT), basis.pieces
    usual, options = default_knots(frame.nobs, len(basis)), frame.terms.options
    free = np.array([not (o.k or o.knots or has_fixed_knots(o)) for o in options], bool)
    full = np.isin(pieces.kind[terms], (Kind.SPLINE, Kind.CYCLIC)) & (
        pieces.cell_count[terms] >= usual - 1
    )
    terms = terms[free[frame.terms.option[terms]] & full & (knots > usual)]
    finer = term_basis(frame, terms, knots)
    wider = np.flatnonzero(finer.pieces.width > pieces.width[terms])
    terms, finer = terms[wider], finer.subset(wider)
    # A line that another term holds stays out.
    old, new = (b.positions(t) for b, t in ((basis, terms), (finer, np.arange(len(terms)))))
    lines = new[finer.pieces.roughness == 0]
    return terms, without_columns(finer, lines[pieces.gain[old[pieces.roughness[old] == 0]] == 0])
