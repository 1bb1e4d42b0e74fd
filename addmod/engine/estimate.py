"""The fit that is reported: some terms, and exact zeros for the rest."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from addmod.arrays import Floats, Ints
from addmod.engine.default_fit import AveragedFit
from addmod.engine.quadratic import cholesky
from addmod.terms.basis import Basis

# Distances from the averaged fit are sums of squares over the dispersion, so that the fit's own
# sampling error is about its degrees of freedom. A term is kept if it closes this much of the gap.
_PRICE_OF_A_TERM = 1.5
# And weaker terms are kept until the gap is at most one, plus this share of that sampling error.
_LARGEST_GAP = 0.2
# The share of its prior with which a term resists standing in for those that are dropped.
_RESISTANCE = 0.3
_MOST_COLUMNS = 1500
_LEAST_SHRINKAGE = 3e-3  # below which a column is too stiff to stand in for any other


@dataclass(frozen=True)
class Estimate:
    terms: Ints  # the nonzero terms, in order
    basis: Basis  # of those terms
    coefs: Floats  # predictor by column
    edf: Floats  # by block
    converged: bool


def dense_estimate(fit: AveragedFit) -> Estimate:
    return Estimate(fit.terms, fit.basis, fit.coefs, fit.edf, fit.mode.converged)


def sparse_estimate(fit: AveragedFit) -> Estimate:
    """The fewest terms that can nearly reproduce the averaged fit, fitted to it."""
    from scipy.linalg import solve_triangular

    basis, mode = fit.basis, fit.mode
    if not basis.is_candidate.any():
        return dense_estimate(fit)
    sizes = np.append(mode.inclusion, 1.0) * fit.by_block(mode.coefs**2)
    order = np.argsort(-np.where(np.append(basis.keep, True), np.inf, sizes), kind="stable")
    block = np.tile(np.arange(len(basis) + 1).repeat(np.diff(basis.starts)), len(fit.coefs))
    rank, forced = np.argsort(order)[block], int(basis.keep.sum()) + 1
    movable = np.flatnonzero((mode.shrinkage > _LEAST_SHRINKAGE) | (rank < forced))
    movable = movable[np.argsort(rank[movable], kind="stable")]
    most = max(_MOST_COLUMNS * min(len(fit.coefs), 2), int((rank < forced).sum()))
    movable, beyond = np.split(movable, [most])

    # One triangular factor projects the candidates' fit on every leading set of terms at once.
    stiffness, target = _RESISTANCE * mode.precisions, mode.coefs * (rank >= forced)
    reach = mode.quadratic.times(target) + stiffness * target
    factor = cholesky(mode.quadratic.block(movable), stiffness[movable])
    gains = solve_triangular(factor, reach[movable], lower=True, check_finite=False)
    closed = np.bincount(rank[movable], gains**2, forced)
    # A term's noise is larger than the dispersion says where its design effect is.
    effects = fit.by_block(mode.design_effects * mode.shrinkage) / (fit.edf + 1e-300)
    steps = (closed / np.maximum(effects[order[: len(closed)]], 1))[forced:]
    gaps = np.append(steps[::-1].cumsum()[::-1], 0.0) + target @ reach - closed.sum()
    gaps /= mode.dispersion
    worthwhile = int(np.argmin(gaps + _PRICE_OF_A_TERM * np.arange(len(gaps))))
    # Random effects take over from weak terms, of each of which they can stand in for one column.
    error = fit.edf.sum() + min(mode.likelihood.level_df(mode.coefs), len(basis))
    near_enough = int((gaps[:-1] > 1 + _LARGEST_GAP * error).sum())
    count = forced + max(worthwhile, near_enough)
    if len(beyond) and count >= len(closed):  # Terms that there was no room for stay if likely.
        count = max(count, 1 + np.flatnonzero(np.append(mode.inclusion, 1.0)[order] > 0.5)[-1])

    size, coefs = np.count_nonzero(rank[movable] < count), mode.coefs * (rank < count)
    dropped, blocks = mode.coefs - coefs, np.sort(order[:count])
    products, edf = mode.quadratic.times(dropped), fit.edf[blocks]
    if size:
        leading = factor[:size, :size]
        half = solve_triangular(leading, products[movable[:size]], lower=True, check_finite=False)
        coefs[movable[:size]] += solve_triangular(leading, half, lower=True, trans="T")
        # The terms that stay take on the dropped ones' df, as far as they take on their fit.
        taken = min(half @ half / (dropped @ products + 1e-300), 1) * (fit.edf.sum() - edf.sum())
        room = np.diff(basis.starts)[blocks] * len(fit.coefs) - edf
        edf = edf + room * min(taken / (room.sum() + 1e-300), 1)
    own, kept = mode.by_column(coefs)[:, basis.positions(blocks)], blocks[:-1]
    return Estimate(fit.terms[kept], basis.subset(kept), own, edf, mode.converged)


def blend(basis: Basis, parts: list[tuple[float, Estimate]]) -> Estimate:
    """The weighted sum of estimates whose terms are all columns of `basis`."""
    coefs, edf = np.zeros((len(parts[0][1].coefs), basis.width)), np.zeros(len(basis) + 1)
    for share, part in parts:
        blocks = basis.with_fixed(part.terms)
        coefs[:, basis.positions(blocks)] += share * part.coefs
        edf[blocks] += share * part.edf
    terms = np.flatnonzero(basis.norms(coefs).any(axis=0))
    blocks, converged = basis.with_fixed(terms), all(part.converged for _, part in parts)
    own = coefs[:, basis.positions(blocks)]
    return Estimate(terms, basis.subset(terms), own, edf[blocks], converged)
