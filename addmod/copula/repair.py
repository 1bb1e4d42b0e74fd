"""Making an estimated correlation matrix positive semidefinite."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from addmod.arrays import Floats
from addmod.copula.correlations import estimate_correlation, is_gram_matrix

_LEAST_EIGENVALUE = 1e-7  # nearer to zero than this counts as zero
_MOST_NODES_EXACT = 1000
_ROWS_PER_BLOCK = 256


@dataclass(frozen=True)
class Repaired:
    matrix: Floats  # positive semidefinite, with a unit diagonal
    singular: bool
    change: float = 0.0  # the largest, to any entry


def repaired_correlation(values: Floats, method: str) -> Repaired:
    size, count = values.shape
    if size >= count and is_gram_matrix(values, method):
        return Repaired(estimate_correlation(values, method), singular=True)
    matrix = estimate_correlation(values, method)
    if size >= count and method == "spearman" and not np.isnan(values).any():
        return _undo_sine(matrix)
    return repair(matrix, count)


def repair(matrix: Floats, nobs: int) -> Repaired:
    """Set negative eigenvalues to zero, then rescale to a unit diagonal."""
    if is_definite(matrix):
        return Repaired(matrix, singular=False)
    if _eigenvalues_exceed(matrix, -_LEAST_EIGENVALUE):
        return Repaired(matrix, singular=True)
    if len(matrix) > max(_MOST_NODES_EXACT, 2 * nobs):
        # n rows leave about n eigenvalues worth keeping, which are far cheaper to find than all.
        basis = linalg.qr(matrix @ _mixtures(matrix, nobs + 10), mode="economic")[0]
        cheap = _from_factor(basis @ _positive_factor(basis.T @ matrix @ basis), matrix)
        if cheap.change < 4 / np.sqrt(nobs):
            return cheap
    return _from_factor(_positive_factor(matrix), matrix)


def _undo_sine(matrix: Floats) -> Repaired:
    """With no more rows than variables, Spearman's own matrix is singular, and the sine tips it.

    Going back to it moves no entry by more than 0.0181, and takes no eigenvalues.
    """
    change = 0.0
    for row in matrix:
        plain = np.arcsin(row / 2) * (6 / np.pi)
        change = max(change, np.abs(plain - row).max())
        row[:] = plain
    np.fill_diagonal(matrix, 1.0)
    return Repaired(matrix, True, float(change))


def is_definite(matrix: Floats) -> bool:
    return _eigenvalues_exceed(matrix, _LEAST_EIGENVALUE)


def _eigenvalues_exceed(matrix: Floats, bound: float) -> bool:
    shifted = matrix.copy()
    np.fill_diagonal(shifted, 1.0 - bound)
    return not linalg.lapack.dpotrf(shifted.T, overwrite_a=True, clean=False)[1]


def _mixtures(matrix: Floats, count: int) -> Floats:
    return matrix @ np.random.default_rng(0).standard_normal((len(matrix), count))


def _positive_factor(matrix: Floats) -> Floats:
    eigenvalues, vectors = linalg.eigh(matrix, driver="evd", check_finite=False)
    positive = eigenvalues > 0
    factor: Floats = vectors[:, positive] * np.sqrt(eigenvalues[positive])
    return factor


def _from_factor(factor: Floats, original: Floats) -> Repaired:
    factor /= np.maximum(np.linalg.norm(factor, axis=1, keepdims=True), 1e-100)
    matrix = factor @ factor.T
    np.fill_diagonal(matrix, 1.0)
    blocks = (slice(i, i + _ROWS_PER_BLOCK) for i in range(0, len(matrix), _ROWS_PER_BLOCK))
    change = max(np.abs(matrix[rows] - original[rows]).max() for rows in blocks)
    return Repaired(matrix, True, float(change))


def leading_axes(matrix: Floats, count: int) -> tuple[Floats, Floats]:
    """The `count` largest eigenvalues of a symmetric matrix, decreasing, and their vectors."""
    size = len(matrix)
    if size > max(_MOST_NODES_EXACT / 2, 10 * count):
        from scipy.sparse.linalg import eigsh

        values, vectors = eigsh(matrix, count, which="LA", v0=_mixtures(matrix, 1)[:, 0])
    else:
        values, vectors = linalg.eigh(matrix, subset_by_index=[size - count, size - 1])
    return values[::-1].copy(), vectors[:, ::-1].copy()
