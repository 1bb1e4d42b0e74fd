"""A precision matrix stored as its diagonal and its edges."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse

from addmod.arrays import Floats, Ints
from addmod.records import storable

_MOST_NODES_DENSE = 300


@storable("sparse_precision")
@dataclass(frozen=True)
class SparsePrecision:
    diagonal: Floats
    edges: Ints  # j * size + k for each edge j < k, ascending
    values: Floats

    @classmethod
    def from_matrix(cls, matrix: sparse.csr_array, order: Ints) -> SparsePrecision:
        """From a symmetric matrix whose row i belongs to node `order[i]`."""
        rows = np.repeat(order, np.diff(matrix.indptr)).astype(np.int64)
        columns = order[matrix.indices]
        diagonal = np.empty(len(order))
        diagonal[order] = matrix.diagonal()
        upper = (rows < columns) & (matrix.data != 0)
        edges = rows[upper] * len(order) + columns[upper]
        ascending = np.argsort(edges)
        return cls(diagonal, edges[ascending], matrix.data[upper][ascending])

    @property
    def size(self) -> int:
        return len(self.diagonal)

    @property
    def ends(self) -> tuple[Ints, Ints]:
        return np.divmod(self.edges, self.size)

    @property
    def degree(self) -> Ints:
        return np.bincount(np.concatenate(self.ends), minlength=self.size)

    @property
    def partial_correlations(self) -> Floats:
        first, second = self.ends
        return -self.values / np.sqrt(self.diagonal[first] * self.diagonal[second])

    def scaled(self, factor: float) -> SparsePrecision:
        return SparsePrecision(factor * self.diagonal, self.edges, factor * self.values)

    def correlate(self, noise: Floats) -> Floats:
        """Turn columns of independent standard normals into normals with this precision."""
        factor = linalg.cholesky(self.dense().T, overwrite_a=True, check_finite=False)
        return linalg.solve_triangular(factor, noise, check_finite=False) if noise.size else noise

    def dense(self) -> Floats:
        matrix = np.diag(self.diagonal)
        first, second = self.ends
        matrix[first, second] = matrix[second, first] = self.values
        return matrix

    def matrix(self) -> sparse.csr_array:
        upper = sparse.csr_array((self.values, self.ends), shape=(self.size, self.size))
        return upper + upper.T + _diagonal_matrix(self.diagonal)

    def log_determinant(self) -> float:
        """NaN unless the matrix is positive definite."""
        if self.size <= _MOST_NODES_DENSE or len(self.edges) > 3 * self.size:
            factor, failed = linalg.lapack.dpotrf(self.dense().T, overwrite_a=True, clean=False)
            return np.nan if failed else float(2 * np.log(factor.diagonal()).sum())
        from scipy.sparse.linalg import splu

        # Without row exchanges, the pivots are all positive just when the matrix is.
        factors = splu(
            sparse.csc_matrix(self.matrix()),
            permc_spec="MMD_AT_PLUS_A",
            diag_pivot_thresh=0.0,
            options={"SymmetricMode": True},
        )
        pivots = factors.U.diagonal()
        return float(np.log(pivots).sum()) if (pivots > 0).all() else np.nan

    def trace_with(self, correlation: Floats) -> float:
        """tr(S T), for S with a unit diagonal."""
        return float(self.diagonal.sum() + 2 * self.values @ correlation[self.ends])

    def loss(self, correlation: Floats) -> float:
        """tr(S T) - log det T: minus twice the log-likelihood of a row, less a constant."""
        return self.trace_with(correlation) - self.log_determinant()


def edge_keys(first: Ints, second: Ints, size: int) -> Ints:
    """One number for each pair of nodes, whichever comes first."""
    return np.minimum(first, second).astype(np.int64) * size + np.maximum(first, second)


def from_regressions(
    degree: Ints, neighbours: Ints, slopes: Floats, variance: Floats
) -> sparse.csr_array:
    """The symmetric precision that each node's slopes and residual variance imply."""
    pointers = np.append(0, np.cumsum(degree))
    halves = sparse.csr_array(
        (slopes / np.repeat(-2 * variance, degree), neighbours, pointers), shape=(len(degree),) * 2
    )
    return halves + halves.T + _diagonal_matrix(1 / variance)


def working_matrix(size: int) -> Floats:
    """Zeros, with rows padded so that a column does not fall into a few cache sets."""
    return np.zeros((size, size // 16 * 16 + 24))


def _diagonal_matrix(values: Floats) -> sparse.csr_array:
    return sparse.csr_array((values, np.arange(len(values)), np.arange(len(values) + 1)))
