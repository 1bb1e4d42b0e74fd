"""How much of each fitted component the other terms could take over."""

from __future__ import annotations

import numpy as np

from addmod.arrays import Floats, Ints
from addmod.data.observations import Observations
from addmod.engine.design import Design
from addmod.engine.estimate import Estimate
from addmod.engine.quadratic import invert
from addmod.runtime.grams import weighted_gram
from addmod.terms.basis import Basis
from addmod.terms.pieces import starts_of

# With more columns than this, or than half the rows, the others offer only their fitted shapes.
_MOST_COLUMNS = 600
_READ_AT_ONCE = 8


def joint_concurvity(fit: Estimate, rows: Observations) -> Floats:
    """By term of the fit: the adjusted R-squared of its component on all the others."""
    basis, nobs, blocks = fit.basis, len(rows.weights), np.arange(len(fit.terms))
    if len(blocks) == 0:
        return np.zeros(0)
    if basis.width <= min(_MOST_COLUMNS, nobs / 2):
        columns, widths, own = basis.columns(blocks, rows), basis.pieces.width, _leading(fit)
    else:
        columns = _components(fit, blocks, rows)
        widths, own = np.ones(len(blocks), np.int64), np.ones(len(blocks))
    columns = np.vstack([columns, basis.fixed.columns(rows.parametric)])
    gram, starts = weighted_gram(columns, rows.weights), starts_of(widths)
    inverse, shares = invert(gram), np.empty(len(blocks))
    for at, span in enumerate(map(slice, starts[:-1], starts[1:])):
        left = float(own[span] @ invert(inverse[span, span]) @ own[span])
        total = float(own[span] @ gram[span, span] @ own[span])
        shares[at] = _adjusted(left, total, len(gram) - widths[at], nobs)
    return shares


def nearest_terms(
    fit: Estimate, blocks: Ints, whole: Basis, rows: Observations
) -> tuple[Ints, Floats]:
    """By block: the one other term, dropped or not, that best reproduces its component (or -1)."""
    nearest, shares = np.full(len(blocks), -1), np.zeros(len(blocks))
    alive, widths = np.flatnonzero(whole.is_alive), whole.pieces.width
    if len(alive) < 2 or len(blocks) == 0:
        return nearest, shares
    weights, nobs = rows.weights / rows.weights.sum(), len(rows.weights)
    design, functions = Design.on_rows(whole, rows, weights), _components(fit, blocks, rows)
    functions /= np.sqrt(functions**2 @ weights + 1e-300)[:, None]
    batches = np.split(functions * weights, range(_READ_AT_ONCE, len(blocks), _READ_AT_ONCE))
    read = (each for batch in batches for each in design.read(alive, batch, None))
    for at, correlations in enumerate(read):
        explained = whole.norms(correlations[None])[0] ** 2
        left = np.maximum(1 - explained, 1e-9) * nobs / np.maximum(nobs - widths, 1e-9)
        left[fit.terms[blocks[at]]] = left[~whole.is_alive] = np.inf
        nearest[at] = left.argmin()
        columns = whole.columns(nearest[at : at + 1], rows)
        products = columns @ (weights * functions[at])
        explained = products @ invert(columns * weights @ columns.T) @ products
        shares[at] = _adjusted(1 - float(explained), 1.0, len(columns), nobs)
    return nearest, shares


def _leading(fit: Estimate) -> Floats:
    """By column: each term's coefficients for the predictor on which it is largest."""
    owner = fit.basis.pieces.owner
    return fit.coefs[fit.basis.norms(fit.coefs).argmax(axis=0)[owner], np.arange(len(owner))]


def _components(fit: Estimate, blocks: Ints, rows: Observations) -> Floats:
    coefs = _leading(fit)[None]
    return np.vstack([fit.basis.values(block, coefs, rows) for block in blocks[:, None]])


def _adjusted(left: float, total: float, columns: int, nobs: int) -> float:
    """Any columns explain some of a function by chance, which is taken off."""
    if columns >= nobs - 1 or total <= 0:
        return np.nan
    return float(np.clip(1 - left / total * nobs / (nobs - columns), 0, 1))
