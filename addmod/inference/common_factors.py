"""Directions that many terms share, as the expression of many genes shares a few factors."""

from __future__ import annotations

import numpy as np

from addmod.arrays import Floats
from addmod.engine.overlap import Overlap

_MOST_FACTORS = 8
_ROWS_PER_FACTOR = 20
_ITERATIONS = 4


def factor_loadings(overlap: Overlap) -> Floats:
    """Factor by column of the whole basis: the principal components that stand clear of noise.

    Each factor has a mean square of one.
    """
    problem, basis, root = overlap.problem, overlap.basis, np.sqrt(overlap.emphasis)
    count = min(_MOST_FACTORS, max(problem.nobs // _ROWS_PER_FACTOR, 1), len(root))

    def coefs_of(vectors: Floats) -> Floats:
        return np.pad(vectors * root / overlap.lengths, ((0, 0), (0, basis.fixed.width)))

    # Subspace iteration, which soon settles on the strong components, the only ones that are kept.
    vectors = np.random.default_rng(0).normal(size=(count, len(root)))
    for _ in range(_ITERATIONS):
        products = np.array(
            list(overlap.products(overlap.values(coefs_of(vectors)) * problem.weights))
        )
        vectors = np.linalg.qr((products * root).T)[0].T
    values = overlap.values(coefs_of(vectors))
    variances, rotation = np.linalg.eigh(values * problem.weights @ values.T)
    noise_edge = (1 + np.sqrt(overlap.emphasis.sum() / problem.nobs)) ** 2
    strong = variances > 1.5 * noise_edge + 5
    return coefs_of((rotation[:, strong] / np.sqrt(variances[strong])).T @ vectors)
