"""Edges that only the coarseness of items explains.

An item with few levels measures its latent variable with error. Holding it fixed then leaves its
neighbours correlated, which passes for an edge between them. Correlations that are corrected for
the coarseness lack that bias, but are too noisy to search with, so they only get a veto.
"""

from __future__ import annotations

import numpy as np
from scipy.special import ndtri

from addmod.arrays import Bools, Floats, Ints

_DEGREE = 40
_LEAST_EIGENVALUE = 0.01


def is_coarse(values: Floats) -> Bools:
    """Which variables have one value in more than a tenth of the rows, and in three at least."""
    ordered, run = np.sort(values, axis=1), max(values.shape[1] // 10, 2)
    return np.asarray((ordered[:, run:] == ordered[:, :-run]).any(axis=1))


def spurious_edges(ranks: Floats, spearman: Floats, edges: Ints, nobs: float) -> Bools:
    """The edges that a regression of latent variables on their neighbours keeps at neither end.

    `spearman` holds 2 sin(pi rho / 6), and an edge is first * size + second.
    """
    size, coarse = len(ranks), is_coarse(ranks)
    first, second = np.divmod(edges, size)
    joined = np.zeros((size, size), bool)
    joined[first, second] = joined[second, first] = True
    families = [np.append(node, np.flatnonzero(row)) for node, row in enumerate(joined)]
    families = [nodes for nodes in families if len(nodes) > 2 and coarse[nodes].any()]
    if not families:
        return np.zeros(len(edges), bool)
    pairs = np.unique(np.concatenate([np.add.outer(f * size, f).ravel() for f in families]))
    rows, columns = np.divmod(pairs, size)
    series = np.array([_hermite_series(row) for row in ranks]).T
    observed = np.arcsin(spearman[rows, columns] / 2) * (6 / np.pi)
    latent = _invert(series[:, rows] * series[:, columns], observed)
    latent[rows == columns] = 1.0
    noise = 1 / series[0] ** 2 - 1
    for nodes in families:
        matrix = latent[np.searchsorted(pairs, np.add.outer(nodes * size, nodes))]
        joined[nodes[0], nodes[1:]] = _needed(matrix, noise[nodes], nobs)
    spurious: Bools = ~(joined[first, second] | joined[second, first])
    return spurious


def _hermite_series(ranks: Floats) -> Floats:
    """The standardised ranks, a step function of a normal variable, in Hermite polynomials."""
    seen = ranks[~np.isnan(ranks)]
    levels, counts = np.unique(seen, return_counts=True)
    cuts = ndtri(np.cumsum(counts[:-1]) / len(seen))
    jumps = np.diff(levels) / seen.std() * np.exp(-(cuts**2) / 2) / np.sqrt(2 * np.pi)
    series, before, current = np.empty(_DEGREE), np.zeros(len(cuts)), np.ones(len(cuts))
    for k in range(_DEGREE):
        series[k] = jumps @ current / np.sqrt(k + 1)
        before, current = current, (cuts * current - np.sqrt(k) * before) / np.sqrt(k + 1)
    return series


def _invert(products: Floats, observed: Floats) -> Floats:
    """Solve Mehler's formula, observed = sum of products[k - 1] r^k, by bisection."""
    latent = np.zeros(len(observed))
    for halving in range(1, 21):
        implied = latent * np.polynomial.polynomial.polyval(latent, products, tensor=False)
        latent += np.sign(observed - implied) / 2**halving
    return latent


def _needed(matrix: Floats, noise: Floats, nobs: float) -> Bools:
    """Regress the first variable on the others, which have errors, and drop the weakest in turn."""
    values, vectors = np.linalg.eigh(matrix)
    matrix = (vectors * np.maximum(values, _LEAST_EIGENVALUE)) @ vectors.T
    measured = matrix + np.diag(noise)
    kept = np.arange(len(matrix)) > 0
    while kept.sum() > 1:
        inverse = np.linalg.inv(matrix[kept][:, kept])
        slopes = inverse @ matrix[kept, 0]
        residual = np.eye(1, len(matrix))[0]
        residual[kept] = -slopes
        spread = ((inverse @ measured[kept][:, kept]) * inverse).sum(axis=1)
        z = np.abs(slopes) / np.sqrt(spread * (residual @ measured @ residual) / nobs)
        if z.min() ** 2 >= max(np.log(nobs) - 1, 4):  # a little short of the BIC's price
            break
        kept[np.flatnonzero(kept)[z.argmin()]] = False
    return kept[1:]
