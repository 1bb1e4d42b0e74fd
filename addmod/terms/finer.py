"""More knots for the splines that the data can resolve further than their default."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from addmod.arrays import Floats, Ints
from addmod.formula import DesignFrame
from addmod.terms.basis import Basis
from addmod.terms.build import build_basis
from addmod.terms.constraints import constrained, without_columns
from addmod.terms.pieces import cell_roots

_MOST_KNOTS = 48
# Distinct values. With fewer, a spline follows each value's own mean, and swings between them.
_VALUES_PER_KNOT = 8


def finer_splines(
    frame: DesignFrame, total: Callable[..., Any], basis: Basis, terms: Ints
) -> tuple[Ints, Basis]:
    """Those of `terms` that can take more knots and were given no count, and their new basis."""
    knots = np.array([_finer_count(frame, basis, term) for term in terms.tolist()], np.int64)
    order = np.argsort(knots, kind="stable")[np.count_nonzero(knots == 0) :]
    terms, knots = terms[order], knots[order]  # Terms with equal counts are built together.
    frames = (_with_knots(frame, terms[knots == each], each) for each in np.unique(knots).tolist())
    parts = (constrained(build_basis(each), each, total) for each in frames)
    finer, pieces = reduce(Basis.joined, parts, basis.subset(terms[:0])), basis.pieces
    wider = np.flatnonzero(finer.pieces.width > pieces.width[terms])
    terms, finer = terms[wider], finer.subset(wider)
    # A line that another term holds stays out.
    old, lines = basis.positions(terms), np.flatnonzero(finer.pieces.roughness == 0)
    return terms, without_columns(finer, lines[pieces.gain[old[pieces.roughness[old] == 0]] == 0])


def _finer_count(frame: DesignFrame, basis: Basis, term: int) -> int:
    """Zero if the term keeps the knots that it has."""
    options, spline = frame.terms.options[frame.terms.option[term]], basis.spline_of(term)
    if spline is None or options.k or options.knots or options.fx or options.df is not None:
        return 0
    x = frame.covariates[basis.variable[term]]
    distinct = np.unique(x[basis.covers(term, frame) != 0])
    knots = min(len(distinct) // _VALUES_PER_KNOT, _MOST_KNOTS)
    return knots if knots > spline.cell_count[0] + 1 else 0


def _with_knots(frame: DesignFrame, terms: Ints, knots: int) -> DesignFrame:
    own = {
        name: getattr(frame.terms, name)[terms]
        for name in ("variable", "partner", "by", "level", "option", "left")
    }
    labels = tuple(frame.terms.labels[term] for term in terms)
    options = tuple(replace(each, k=knots) for each in frame.terms.options)
    return replace(frame, terms=replace(frame.terms, labels=labels, options=options, **own))


def pattern_between_knots(
    basis: Basis, term: int, rows: Any, score: Floats, weights: Floats
) -> tuple[float, int]:
    """The score statistic for a free cubic in each span of a spline, and its degrees of freedom.

    `score` is predictor by row, and `weights` are the rows' information.
    """
    if (spline := basis.spline_of(term)) is None:
        return 0.0, 0
    covers, x = basis.covers(term, rows), rows.covariates[basis.variable[term]]
    roots = cell_roots(spline.term_sums(0, x, weights * covers**2))
    whiten = np.linalg.pinv(roots, 1e-5).transpose(0, 2, 1)
    moments = np.stack([spline.term_sums(0, x, each * covers)[:, :4] for each in score], axis=2)
    return float(np.square(whiten @ moments).sum()), moments.size
