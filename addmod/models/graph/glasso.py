"""The graphical lasso: minimise tr(S T) - log det T + lam sum w_jk |T_jk| over precisions T.

Block coordinate descent on W, the inverse of T (Friedman, Hastie and Tibshirani, 2008), with
over-relaxation. It stops on the largest violation of the optimality conditions by T itself.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg, sparse

from addmod.arrays import Floats, Ints
from addmod.errors import DataError
from addmod.models.graph.components import Linkage, link_nodes
from addmod.models.graph.precision import SparsePrecision, from_regressions, working_matrix
from addmod.models.graph.sweeps import (
    NOT_POSITIVE,
    OUT_OF_ROOM,
    lasso_sweep,
    optimality_bounds,
    optimality_residual,
    shrink_towards,
)
from addmod.runtime.parallel import single_threaded_blas

PATH_TOLERANCE = 1e-3
FIT_TOLERANCE = 1e-8
MOST_SWEEPS = 500

_INNER_SHARE = 0.002  # of the last sweep's change, to which each lasso is solved
_LONGEST_STRIDE = 0.7  # a ratio of lambdas; longer steps go by way of rough solutions
_MOST_NODES_EXACT = 800
_ROUNDING = 1e-14  # a change to W that no further sweep improves on
_NEGLIGIBLE = 1e-5  # a residual that passes, where rounding keeps a tighter one out of reach
_STRETCH = 1.45  # the factor of over-relaxation
_WORK_PER_CALL = 2**22


@dataclass(frozen=True)
class GlassoProblem:
    correlation: Floats  # positive semidefinite, with a unit diagonal
    weights: Floats  # on lambda: 0 for a known edge, inf for a forbidden one; empty if all are 1
    penalize_diagonal: bool

    @cached_property
    def linkage(self) -> Linkage:
        return link_nodes(self.correlation, self.weights)

    def variances(self, lam: float) -> Floats:
        """The diagonal of W."""
        ones = np.ones(len(self.correlation))
        if not self.penalize_diagonal:
            return ones
        return 1 + lam * (self.weights.diagonal() if len(self.weights) else ones)


@dataclass(frozen=True)
class GlassoSolution:
    lam: float
    precision: SparsePrecision
    residual: float
    converged: bool


def glasso_path(
    problem: GlassoProblem, lams: Iterable[float], tol: float
) -> Iterator[GlassoSolution]:
    """Solve at each of the decreasing `lams`, starting from the solution before."""
    descent = _Descent(problem)
    for lam in lams:
        while lam < _LONGEST_STRIDE**2 * descent.lam and descent.lam > 1e-3:
            descent.solve(_LONGEST_STRIDE * descent.lam, 10 * PATH_TOLERANCE)
        yield descent.solve(float(lam), tol)


class _Descent:
    """What changes along a path: W, and each node's regression on its neighbours."""

    def __init__(self, problem: GlassoProblem) -> None:
        size = len(problem.correlation)
        self.problem, self.linkage = problem, problem.linkage
        self.lam = problem.linkage.largest_lam
        self.covariance = working_matrix(size)
        self.neighbours = np.zeros((size, min(size, 32)), np.int32)
        self.slopes = np.zeros(self.neighbours.shape)
        self.degree = np.zeros(size, np.int32)
        self.variance = np.ones(size)
        self.allowance = 3.0  # the change in a sweep, over tol, that is expected to meet tol

    def solve(self, lam: float, tol: float) -> GlassoSolution:
        blocks = self.linkage.blocks(lam)
        ratio = lam / self.lam if lam < self.lam else 1.0
        self.lam = min(lam, self.lam)
        order = self.linkage.order
        # Should W stop being positive definite, start again from S, shrunk less each time.
        for attempt, share in enumerate([ratio, 0.0, 0.0, 0.0]):
            shrink_towards(self.problem.correlation, order, blocks, self.covariance, share)
            if attempt:
                self.covariance *= 1 - min(lam, 0.1) * 0.03 ** (attempt - 1)
            self.variance[:] = self.problem.variances(lam)[order]
            np.fill_diagonal(self.covariance, self.variance)
            solution = self._iterate(lam, tol, blocks, careful=attempt > 0)
            if solution is not None:
                return solution
        raise DataError(
            f"The correlation matrix is singular, and at lam={lam:g} no precision matrix fits it. "
            "Raise lam, or penalise more of the edges."
        )

    def _iterate(
        self, lam: float, tol: float, blocks: Ints, *, careful: bool
    ) -> GlassoSolution | None:
        change, sweeps, stretch = min(0.1, lam + tol), 0, 1.0
        while True:
            pending, goal = blocks, self.allowance * tol
            while len(pending) and sweeps < MOST_SWEEPS:
                inner = _INNER_SHARE * max(change, goal) * (1e-3 if careful else 1.0)
                changes = self._sweep(lam, pending, inner, stretch)
                if changes.min() == NOT_POSITIVE:
                    return None
                # Overshooting pays only where plain sweeps are slow.
                if sweeps and not careful and changes.max() > 0.25 * change:
                    stretch = _STRETCH
                sweeps, change = sweeps + 1, changes.max()
                pending = pending[changes > goal]
            used = np.arange(self.slopes.shape[1]) < self.degree[:, None]
            matrix = from_regressions(
                self.degree, self.neighbours[used], self.slopes[used], self.variance
            )
            residual = self._residual(lam, tol, blocks, matrix)
            if residual > tol:
                self.allowance = 0.7 * min(self.allowance, change / residual)
            elif residual < 0.4 * tol:
                self.allowance = min(1.5 * self.allowance + 0.1, 100.0)
            if residual <= tol or sweeps >= MOST_SWEEPS or change < _ROUNDING:
                precision = SparsePrecision.from_matrix(matrix, self.linkage.order)
                return GlassoSolution(lam, precision, residual, residual <= max(tol, _NEGLIGIBLE))

    def _sweep(self, lam: float, blocks: Ints, tol: float, stretch: float) -> Floats:
        changes, first = np.zeros(len(blocks)), 0
        while first < len(self.degree):
            # Ctrl-C is heard only between kernels, and a lasso's work grows with its room squared.
            last = first + max(_WORK_PER_CALL // self.slopes.shape[1] ** 2, 1)
            part = lasso_sweep(
                *self._arguments(lam, blocks),
                self.neighbours,
                self.slopes,
                self.degree,
                self.variance,
                tol,
                stretch,
                first,
                last,
            )
            if part.min() == NOT_POSITIVE:
                return part
            if part.min() == OUT_OF_ROOM:
                more = ((0, 0), (0, self.slopes.shape[1]))
                self.neighbours = np.pad(self.neighbours, more)
                self.slopes = np.pad(self.slopes, more)
                continue
            changes, first = np.maximum(changes, part), last
        return changes

    def _arguments(
        self, lam: float, blocks: Ints
    ) -> tuple[Floats, Floats, Ints, float, Ints, Floats]:
        """Those that the kernels begin with."""
        problem, order = self.problem, self.linkage.order
        return problem.correlation, problem.weights, order, lam, blocks, self.covariance

    def _residual(self, lam: float, tol: float, blocks: Ints, matrix: sparse.csr_array) -> float:
        """Bound each block's residual cheaply, and invert those of middling size that fail."""
        pattern = matrix.indptr.astype(np.int32), matrix.indices.astype(np.int32)
        bounds = optimality_bounds(*self._arguments(lam, blocks), *pattern, matrix.data)
        sizes = blocks[:, 1] - blocks[:, 0]
        # The bound may be a hundred times too high, and so ask for sweeps that cost more.
        for block in np.flatnonzero((bounds > tol) & (sizes > 32) & (sizes <= _MOST_NODES_EXACT)):
            nodes = slice(*blocks[block])
            precision = matrix[nodes, nodes].toarray()
            with single_threaded_blas():
                factor, failed = linalg.lapack.dpotrf(precision.T, lower=False)
                if failed:
                    continue
                inverse = linalg.lapack.dpotri(factor, overwrite_c=True)[0].T
            problem, order = self.problem, self.linkage.order[nodes]
            bounds[block] = optimality_residual(
                problem.correlation,
                problem.weights,
                order,
                lam,
                precision,
                inverse,
                self.covariance.diagonal()[nodes].copy(),
            )
        return float(bounds.max(initial=0.0))
