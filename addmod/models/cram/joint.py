"""One nuclear norm on the stack of all terms' curves, by accelerated proximal gradient.

One shrinkage matrix serves every term, so all terms move at once. A full step would diverge on
correlated covariates: it is shortened whenever the loss bends more than the step allows for.
Where that makes the steps tiny, as for nearly collinear covariates, ADMM takes over.
"""

from __future__ import annotations

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from addmod.arrays import Floats
from addmod.engine.backfit import PATH_TOLERANCE, Backfitter, Solution
from addmod.engine.problem import Problem
from addmod.models.cram.low_rank import shrink_singular_values
from addmod.models.cram.splitting import Splitting

_MOST_STEPS = 10_000
_PATIENCE = 80
_STEEP_DIRECTIONS = 8
_FEWEST_ROUGH_COLUMNS = 200
_MOST_STORED_COLUMNS = 2000
_MOST_STORED_VALUES = 5e7


class JointBackfitter(Backfitter):
    """Kept terms and parametric ones stay outside the penalty."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        design = self.design
        self._blocks = np.flatnonzero(design.widths > 0)
        self._is_free = np.append(design.basis.keep, True).repeat(design.widths)
        self._free = np.flatnonzero(self._is_free)
        self._splitting: Splitting | None = None
        # Gradients are taken from the null fit, so that a large intercept costs no digits.
        self._origin = self.theta.copy()
        self._first_gradient = design.read(self._blocks, self.score, self.theta)
        self._previous: list[tuple[float, Floats]] = []
        self._bound = 1.0  # on the loss's curvature along the steps so far

    @cached_property
    def largest_lam(self) -> float:
        gradient = np.delete(self._first_gradient, self._free, axis=1)
        largest = float(np.linalg.norm(gradient, 2)) * (1 + 1e-6) if gradient.size else 0.0
        return largest if largest > 1e-9 * self.score_size else 1.0

    def solve(self, lam: float, tolerance: float = PATH_TOLERANCE) -> Solution:
        unit = max(lam, 1e-4 * self.score_size if lam == 0 else 1e-9 * self.score_size)
        if lam < self.largest_lam:
            violation, steps = self._minimize(self._guess(lam), lam, tolerance * unit)
        else:
            self.theta, violation, steps = self._origin, 0.0, 0
        self._previous = [*self._previous[-1:], (lam, self.theta)]
        basis = self.design.basis
        nonzero = basis.norms(self.theta).any(axis=0) | basis.keep & (basis.pieces.width > 0)
        terms = np.flatnonzero(nonzero)
        blocks = basis.with_fixed(terms)
        self.eta = self.problem.offset + self._values(self.theta)
        coefs = (self.theta * self.design.layout.scale)[:, basis.positions(blocks)]
        deviance, violation = self.problem.mean_deviance(self.eta), violation / unit
        return Solution(lam, terms, coefs, deviance, violation, steps, violation <= tolerance)

    def restart(self, solution: Solution) -> None:
        self.theta, self._previous = self.theta.copy(), []
        super().restart(solution)

    def _guess(self, lam: float) -> Floats:
        """Extrapolate the last two solutions."""
        if len(self._previous) < 2:
            return self.theta
        (lam0, theta0), (lam1, theta1) = self._previous
        reach = (lam - lam1) / (lam1 - lam0) if lam1 != lam0 else 0.0
        return theta1 + reach * (theta1 - theta0) if 0 < reach < 1.5 else theta1

    def _minimize(self, theta: Floats, lam: float, tolerance: float) -> tuple[float, int]:
        """Set `self.theta`. Returns the error in the optimality conditions, and the steps taken."""
        if self._hessian is None:
            if self._steep is not None:
                return self._descend_deflated(theta, lam, tolerance)
            return self._descend_gradient(theta, lam, tolerance, _MOST_STEPS)
        steps = 0
        if self._splitting is None:
            violation, steps = self._descend_gradient(theta, lam, tolerance, _PATIENCE)
            if violation <= tolerance:
                return violation, steps
            theta, symmetric = self.theta, not self.design.has_local_terms
            self._splitting = Splitting(self._hessian, self._is_free, symmetric=symmetric)
        gradient = self._gradient_at(theta)
        self.theta, violation, more = self._splitting.minimize(theta, gradient, lam, tolerance)
        return violation, steps + more

    def _descend_gradient(
        self, theta: Floats, lam: float, tolerance: float, most: int
    ) -> tuple[float, int]:
        gradient = self._gradient_at(theta)
        ahead, ahead_gradient = theta, gradient
        least, run, longest_run = np.inf, 0, np.inf
        step = 0
        while step < most:
            new = self._shrink(ahead + ahead_gradient / self._bound, lam / self._bound)
            move = new - ahead
            bend = self._rough_bend(move)
            length, curvature = float(np.vdot(move, move)), float(np.vdot(move, bend))
            if curvature > self._bound * length * (1 + 1e-5):
                self._bound = max(1.2 * self._bound, curvature / length)
                continue
            step, violation = step + 1, float(np.linalg.norm(self._bound * move - bend))
            if violation < least:
                least, self.theta = violation, new
            if violation <= tolerance or violation > 1e6 * least:
                break
            run = run + 1 if np.vdot(move, new - theta) > 0 else 0
            # Momentum can spiral outwards where a smoother is not symmetric.
            if self.design.has_local_terms and violation > 5 * least and run > 10:
                run, longest_run = 0, min(run, longest_run) / 2
            momentum = 1 - 3 / (min(run, longest_run) + 3)
            new_gradient = ahead_gradient - bend
            if step % 25 == 0:  # Rounding builds up in the running gradients.
                new_gradient, gradient = self._gradient_at(new), self._gradient_at(theta)
            ahead = new + momentum * (new - theta)
            ahead_gradient = new_gradient + momentum * (new_gradient - gradient)
            theta, gradient = new, new_gradient
        return least, step

    def _descend_deflated(self, theta: Floats, lam: float, tolerance: float) -> tuple[float, int]:
        """The same descent, under a model of the curvature that knows its steep directions.

        Factors that many terms share then no longer set the step. Each step's own problem is
        solved by cheap inner steps, which never touch the rows.
        """
        assert self._steep is not None
        vectors, values = self._steep
        gradient = self._gradient_at(theta)
        ahead, ahead_gradient, run = theta, gradient, 0
        violation, step = np.inf, 0
        while violation > tolerance and step < _MOST_STEPS // 10:
            excess = np.maximum(1.1 * values - self._bound, 0)
            top, new, inner = self._bound + excess.max(), ahead, ahead
            momentum = 1 - 2 / (np.sqrt(top / self._bound) + 1)
            for count in range(int(10 * np.sqrt(top / self._bound))):
                away = inner - ahead
                slope = ahead_gradient - self._bound * away - (away @ vectors.T * excess) @ vectors
                last, new = new, self._shrink(inner + slope / top, lam / top)
                subgradient = slope - top * (new - inner)
                error = top * np.linalg.norm(new - inner)
                inner = new + momentum * (new - last)
                if count > 3 and error < 0.3 * self._bound * np.linalg.norm(new - ahead):
                    break
            move = new - ahead
            bend = self._bend(move)
            length, curvature = np.vdot(move, move), np.vdot(move, bend)
            curvature -= ((move @ vectors.T) ** 2 @ excess).sum()
            step += 1
            if curvature > self._bound * length * (1 + 1e-5):
                self._bound = max(1.2 * self._bound, float(curvature / length))
                continue
            new_gradient = ahead_gradient - bend
            violation = float(np.linalg.norm(new_gradient - subgradient))
            run = run + 1 if np.vdot(move, new - theta) > 0 else 0
            ahead = new + run / (run + 3) * (new - theta)
            ahead_gradient = new_gradient + run / (run + 3) * (new_gradient - gradient)
            theta, gradient = new, new_gradient
        self.theta = theta
        return violation, step

    @cached_property
    def _steep(self) -> tuple[Floats, Floats] | None:
        """The curvature's leading directions and values, if they stand far above the rest."""
        if self.design.has_local_terms:
            return None
        design = self.design
        scores = np.random.default_rng(0).normal(size=(_STEEP_DIRECTIONS, design.row_count))
        bent = design.read(self._blocks, scores * self.problem.weights, None) * design.layout.scale
        for _ in range(3):
            vectors = np.ascontiguousarray(np.linalg.qr(bent.T)[0].T)
            bent = self._bend(vectors)
        values, rotation = np.linalg.eigh(bent @ vectors.T)
        return (rotation.T @ vectors, values) if values[-1] > 5 * values[0] else None

    def _gradient_at(self, theta: Floats) -> Floats:
        return self._first_gradient - self._bend(theta - self._origin)

    def _shrink(self, theta: Floats, by: float) -> Floats:
        free = theta[:, self._free]
        theta[:, self._free] = 0.0
        theta = shrink_singular_values(theta, by)
        theta[:, self._free] = free
        return theta

    def _values(self, theta: Floats) -> Floats:
        if self._columns is None:
            return self.design.values(self._blocks, theta)
        return theta @ self._columns

    def _bend(self, change: Floats) -> Floats:
        """How much `change` takes off the smooths of the residual."""
        if self._hessian is not None:
            return change @ self._hessian
        score = self._values(change) * -self.problem.weights
        return -self.design.read(self._blocks, score, np.ascontiguousarray(change))

    def _rough_bend(self, move: Floats) -> Floats:
        """In single precision, whose error shrinks with the steps, at half the memory traffic."""
        if self._rough_hessian is None:
            return self._bend(move)
        size = np.abs(move).max() or 1.0
        return size * ((move / size).astype(np.float32) @ self._rough_hessian).astype(np.float64)

    @cached_property
    def _rough_hessian(self) -> NDArray[np.float32] | None:
        large = self._hessian is not None and len(self._hessian) > _FEWEST_ROUGH_COLUMNS
        return np.asarray(self._hessian, np.float32) if large else None

    @cached_property
    def _columns(self) -> Floats | None:
        """The scaled columns, where they are few: BLAS then serves all responses in one pass."""
        design, width = self.design, self.design.basis.width
        few = width <= min(_MOST_STORED_COLUMNS, 5 * design.row_count)
        if not few or width * design.row_count > _MOST_STORED_VALUES:
            return None
        return design.columns(self._blocks) * design.layout.scale[:, None]

    @cached_property
    def _hessian(self) -> Floats | None:
        design, columns, weights = self.design, self._columns, self.problem.weights
        if columns is None:
            return None
        if design.has_local_terms:
            return -design.read(self._blocks, columns * -weights, np.eye(len(columns)))
        rooted = columns * np.sqrt(weights)
        return rooted @ rooted.T + np.diag(1 - design.layout.scale**2)
