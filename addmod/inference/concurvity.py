"""How much of each fitted component the other terms could take over."""

from __future__ import annotations

import numpy as np

from addmod.arrays import Floats, Ints
from addmod.engine.overlap import Overlap
from addmod.engine.posterior import invert
from addmod.terms.pieces import starts_of

# With more columns than this, or than half the rows, the others offer only their fitted shapes.
_MOST_COLUMNS = 600
_MOST_VALUES = 2e7


def joint_concurvity(overlap: Overlap, terms: Ints, coefs: Floats) -> Floats:
    """By term: the adjusted R-squared of its component on all others of `terms`."""
    problem, basis = overlap.problem, overlap.basis
    design, fixed = problem.design, basis.fixed.width
    positions = basis.positions(terms)
    if len(positions) <= min(_MOST_COLUMNS, problem.nobs / 2, _MOST_VALUES / design.row_count):
        columns, widths, own = design.columns(terms), basis.pieces.width[terms], coefs[positions]
    else:
        columns = overlap.components(terms, coefs)
        widths, own = np.ones(len(terms), np.int64), np.ones(len(terms))
    rooted = np.vstack([columns, design.columns(np.array([len(basis)]))])
    rooted *= np.sqrt(problem.weights)
    gram, starts = rooted @ rooted.T, starts_of(widths)
    inverse, shares = invert(gram), np.empty(len(terms))
    for at, span in enumerate(map(slice, starts[:-1], starts[1:])):
        left = float(own[span] @ invert(inverse[span, span]) @ own[span])
        total = float(own[span] @ gram[span, span] @ own[span])
        shares[at] = _adjusted(left, total, len(own) - widths[at] + fixed, problem.nobs)
    return shares


def nearest_terms(overlap: Overlap, terms: Ints, coefs: Floats) -> tuple[Ints, Floats]:
    """By term: the one other term, dropped or not, that best reproduces its component (or -1)."""
    problem, widths = overlap.problem, overlap.basis.pieces.width
    nearest, shares = np.full(len(terms), -1), np.zeros(len(terms))
    if len(overlap.terms) < 2:
        return nearest, shares
    functions, nobs = overlap.components(terms, coefs), problem.nobs
    penalty = nobs / np.maximum(nobs - widths, 1e-9)
    for at, correlations in enumerate(overlap.correlations(functions)):
        left = np.maximum(1 - overlap.by_term(correlations**2), 1e-9) * penalty
        left[terms[at]] = left[widths == 0] = np.inf
        nearest[at] = left.argmin()
        columns = problem.design.columns(nearest[at : at + 1])
        weighted, total = columns * problem.weights, functions[at] ** 2 @ problem.weights
        products = weighted @ functions[at]
        explained = products @ invert(weighted @ columns.T) @ products
        shares[at] = _adjusted(total - explained, total, len(columns), nobs)
    return nearest, shares


def _adjusted(left: float, total: float, columns: int, nobs: int) -> float:
    """Any columns explain some of a function by chance, which is taken off."""
    if columns >= nobs - 1 or total <= 0:
        return np.nan
    return float(np.clip(1 - left / total * nobs / (nobs - columns), 0, 1))
