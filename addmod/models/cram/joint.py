"""One nuclear norm on the stack of all terms' curves, by accelerated proximal gradient.

One shrinkage matrix serves every term, so all terms move at once. A full step would diverge on
correlated covariates: it is shortened whenever the loss curves more than the step allows for.
Where that makes progress slow, and the Hessian is small enough to store, ADMM takes over.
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
_STEEP_DIRECTIONS = 8
_MOST_STORED_COLUMNS = 2000
_MOST_STORED_VALUES = 5e7


class JointBackfitter(Backfitter):
    """Kept terms and parametric ones stay outside the penalty."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        design = self.design
        self._blocks = np.flatnonzero(design.widths > 0)
        self._is_free = np.append(design.basis.keep, True).repeat(design.widths)
        self._splitting: Splitting | None = None
        # Gradients are taken from the null fit, so that a large intercept costs no digits.
        self._origin = self.theta.copy()
        self._first_gradient = design.read(self._blocks, self.score, self.theta)
        self._previous: list[tuple[float, Floats]] = []
        self._bound = 1.0  # on the loss's curvature along the steps so far

    @cached_property
    def largest_lam(self) -> float:
        gradient = self._first_gradient[:, ~self._is_free]
        largest = float(np.linalg.norm(gradient, 2)) * (1 + 1e-6) if gradient.size else 0.0
        return largest if largest > 1e-9 * self.score_size else 1.0

    def solve(self, lam: float, tolerance: float = PATH_TOLERANCE) -> Solution:
        unit = max(lam, 1e-4 * self.score_size if lam == 0 else 1e-9 * self.score_size)
        if lam < self.largest_lam:
            self.theta, violation, steps = self._minimize(self._guess(lam), lam, tolerance * unit)
        else:
            self.theta, violation, steps = self._origin, 0.0, 0
        self._previous = [*self._previous[-1:], (lam, self.theta)]
        basis = self.design.basis
        nonzero = basis.norms(self.theta).any(axis=0) | basis.keep & (basis.pieces.width > 0)
        terms = np.flatnonzero(nonzero)
        blocks = basis.with_fixed(terms)
        self.eta = self.problem.offset + self.design.values(self._blocks, self.theta)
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

    def _minimize(self, theta: Floats, lam: float, tolerance: float) -> tuple[Floats, float, int]:
        """The best point found, its error in the optimality conditions, and the steps taken."""
        if self._splitting is None:
            theta, violation, steps = self._proximal_gradient(theta, lam, tolerance)
            if violation <= tolerance or self._hessian is None:
                return theta, violation, steps
            symmetric = not self.design.has_local_terms
            self._splitting = Splitting(self._hessian, self._is_free, symmetric=symmetric)
        return self._splitting.minimize(theta, self._gradient_at(theta), lam, tolerance)

    def _proximal_gradient(
        self, theta: Floats, lam: float, tolerance: float
    ) -> tuple[Floats, float, int]:
        # ADMM first factors the Hessian, which costs about this many steps.
        most = _MOST_STEPS if self._hessian is None else 25 + len(self._hessian) // 30
        gradient = self._gradient_at(theta)
        best, ahead, ahead_gradient = theta, theta, gradient
        least, step, run, longest_run = np.inf, 0, 0, np.inf
        vectors, values = self._steep
        while step < most:
            excess = np.maximum(1.1 * values - self._bound, 0)
            new, subgradient = self._proximal_step(ahead, ahead_gradient, lam, excess)
            move = new - ahead
            change = self._roughly_times_hessian(move)
            length = float(np.vdot(move, move))
            curvature = float(np.vdot(move, change) - ((move @ vectors.T) ** 2 @ excess).sum())
            if curvature > self._bound * length * (1 + 1e-5):
                self._bound = max(1.2 * self._bound, curvature / length)
                continue
            step, new_gradient = step + 1, ahead_gradient - change
            violation = float(np.linalg.norm(new_gradient - subgradient))
            if violation < least:
                least, best = violation, new
            if violation <= tolerance or violation > 1e6 * least:
                break
            run = run + 1 if np.vdot(move, new - theta) > 0 else 0
            # Momentum can spiral outwards where a smoother is not symmetric.
            if self.design.has_local_terms and violation > 5 * least and run > 10:
                run, longest_run = 0, min(run, longest_run) / 2
            momentum = 1 - 3 / (min(run, longest_run) + 3)
            ahead = new + momentum * (new - theta)
            ahead_gradient = new_gradient + momentum * (new_gradient - gradient)
            theta, gradient = new, new_gradient
        return best, least, step

    def _proximal_step(
        self, start: Floats, gradient: Floats, lam: float, excess: Floats
    ) -> tuple[Floats, Floats]:
        """The minimum if the curvature were the bound, plus `excess` along the steep directions.

        Also the penalty's subgradient there. Factors that many terms share then do not set the
        step. The inner steps are cheap, since they never touch the rows.
        """
        vectors, top = self._steep[0], self._bound + excess.max(initial=0)
        momentum, new, inner = 1 - 2 / (np.sqrt(top / self._bound) + 1), start, start
        for count in range(int(10 * np.sqrt(top / self._bound)) if excess.any() else 1):
            away = inner - start
            slope = gradient - self._bound * away - (away @ vectors.T * excess) @ vectors
            last, new = new, self._shrink(inner + slope / top, lam / top)
            subgradient, error = slope - top * (new - inner), top * np.linalg.norm(new - inner)
            if count > 3 and error < 0.3 * self._bound * np.linalg.norm(new - start):
                break
            inner = new + momentum * (new - last)
        return new, subgradient

    @cached_property
    def _steep(self) -> tuple[Floats, Floats]:
        """The Hessian's leading directions and values, or none unless they stand far out."""
        design, none = self.design, (self.theta[:0], np.zeros(0))
        if design.has_local_terms or self._hessian is not None:
            return none
        scores = np.random.default_rng(0).normal(size=(_STEEP_DIRECTIONS, design.row_count))
        images = design.read(self._blocks, scores * self.problem.weights, None)
        images *= design.layout.scale
        for _ in range(3):
            vectors = np.ascontiguousarray(np.linalg.qr(images.T)[0].T)
            images = self._times_hessian(vectors)
        values, rotation = np.linalg.eigh(images @ vectors.T)
        return (rotation.T @ vectors, values) if values[-1] > 5 * values[0] else none

    def _gradient_at(self, theta: Floats) -> Floats:
        return self._first_gradient - self._times_hessian(theta - self._origin)

    def _shrink(self, theta: Floats, by: float) -> Floats:
        return np.where(self._is_free, theta, shrink_singular_values(theta * ~self._is_free, by))

    def _times_hessian(self, change: Floats) -> Floats:
        """How much `change` takes off the smooths of the residual."""
        if self._hessian is not None:
            return change @ self._hessian
        change = np.ascontiguousarray(change)
        score = self.design.values(self._blocks, change) * -self.problem.weights
        return -self.design.read(self._blocks, score, change)

    def _roughly_times_hessian(self, move: Floats) -> Floats:
        """Single precision halves the memory traffic, and its error shrinks with the steps."""
        if self._hessian is None:
            return self._times_hessian(move)
        size = np.abs(move).max() or 1.0
        return size * ((move / size).astype(np.float32) @ self._single_hessian).astype(np.float64)

    @cached_property
    def _single_hessian(self) -> NDArray[np.float32]:
        return np.asarray(self._hessian, np.float32)

    @cached_property
    def _hessian(self) -> Floats | None:
        design, width, weights = self.design, self.design.basis.width, self.problem.weights
        few = width <= min(_MOST_STORED_COLUMNS, 5 * design.row_count)
        if not few or width * design.row_count > _MOST_STORED_VALUES:
            return None
        columns = design.columns(self._blocks) * design.layout.scale[:, None]
        if design.has_local_terms:
            return -design.read(self._blocks, columns * -weights, np.eye(width))
        columns *= np.sqrt(weights)
        return columns @ columns.T + np.diag(1 - design.layout.scale**2)
