"""ADMM for a quadratic plus a nuclear norm, whose pace does not depend on collinearity."""

from __future__ import annotations

import numpy as np

from addmod.arrays import Bools, Floats
from addmod.models.cram.low_rank import shrink_singular_values

_MOST_STEPS = 3000
_OVERSHOOT = 1.6
_RIDGE_STEP = 4.0


class Splitting:
    """A change of `theta` takes `change @ hessian` off the gradient. `free` columns pay no penalty.

    A nuclear norm is the same in any orthonormal basis, so a symmetric `hessian` is made diagonal.
    """

    def __init__(self, hessian: Floats, free: Bools, *, symmetric: bool) -> None:
        self._free = free
        self._free_inverse = np.linalg.pinv(hessian[free][:, free], 1e-13)
        self._following = hessian[~free][:, free] @ self._free_inverse
        self._from_free = hessian[free][:, ~free]
        self._curvature = hessian[~free][:, ~free] - self._following @ self._from_free
        self._rotation: Floats | None = None
        if symmetric:
            self._curvature, self._rotation = np.linalg.eigh(self._curvature)
        self._ridge, self._inverse = np.inf, self._curvature

    def minimize(
        self, theta: Floats, gradient: Floats, lam: float, tolerance: float
    ) -> tuple[Floats, float, int]:
        """The best point found, its error in the optimality conditions, and the steps taken."""
        free, rotation = self._free, self._rotation
        free_change = gradient[:, free] @ self._free_inverse
        start, gradient = theta[:, ~free], gradient[:, ~free] - free_change @ self._from_free
        if rotation is not None:
            start, gradient = start @ rotation, gradient @ rotation
        found, violation, steps = self._alternate(start, gradient, lam, tolerance)
        result = theta.copy()
        result[:, ~free] = found if rotation is None else found @ rotation.T
        result[:, free] += free_change - (result - theta)[:, ~free] @ self._following
        return result, violation, steps

    def _alternate(
        self, start: Floats, first_gradient: Floats, lam: float, tolerance: float
    ) -> tuple[Floats, float, int]:
        # It is quickest where the ridge is near the penalty's own curvature.
        self._set_ridge(max(5 * lam / max(float(np.linalg.norm(start, 2)), lam, 1e-300), 1e-10))
        theta = best = start
        gradient, least = first_gradient, np.inf
        subgradient = gradient - shrink_singular_values(gradient, lam)
        for step in range(1, _MOST_STEPS + 1):
            smooth = theta + _OVERSHOOT * _times(gradient - subgradient, self._inverse)
            target = smooth + subgradient / self._ridge
            old, theta = theta, shrink_singular_values(target, lam / self._ridge)
            subgradient = self._ridge * (target - theta)
            gradient = first_gradient - _times(theta - start, self._curvature)
            violation = float(np.linalg.norm(gradient - subgradient))
            if violation < least:
                least, best = violation, theta
            if not tolerance < violation < 1e9 * least:
                break
            if step % 50 == 0 and np.linalg.norm(smooth - theta) > 2 * np.linalg.norm(theta - old):
                self._set_ridge(self._ridge * _RIDGE_STEP)
        return best, least, step

    def _set_ridge(self, ridge: float) -> None:
        """A full matrix is slow to invert, so its last ridge serves while that is near."""
        if self._rotation is not None:
            self._ridge, self._inverse = ridge, 1 / (self._curvature + ridge)
        elif not 1.1 / _RIDGE_STEP < ridge / self._ridge < _RIDGE_STEP / 1.1:
            matrix = self._curvature + ridge * np.eye(len(self._curvature))
            self._ridge, self._inverse = ridge, np.asarray(np.linalg.inv(matrix), float)


def _times(rows: Floats, matrix: Floats) -> Floats:
    """A diagonal `matrix` is given as a vector."""
    return rows * matrix if matrix.ndim == 1 else rows @ matrix
