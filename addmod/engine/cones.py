"""The nearest point, in a normal law's metric, at which blocks obey linear inequalities.

The move to that point is the covariance times a combination of the constraints' normals, whose
weights are Lagrange multipliers. They solve the dual problem: non-negative least squares.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from addmod.arrays import Floats, Ints
from addmod.engine.quadratic import cholesky

_MOST_SWEEPS = 300
_ROUNDING = 1e-13  # of a constraint's value, where its normal and the point have length one
_ROWS_AT_ONCE = 4  # for each coefficient: how many constraints join the working set


class Cone:
    """Where `constraints @ x[places] >= 0`. It remembers a solution, to start the next from."""

    def __init__(self, constraints: Floats, places: Ints) -> None:
        self.constraints, self.places = constraints, places
        self.gradient = np.zeros(len(places))  # the multipliers times the constraints
        count = len(constraints)
        self._working = np.arange(count) % max(count // (_ROWS_AT_ONCE * len(places)), 1) == 0
        self._binding = np.zeros(0, np.int64)

    def set_metric(self, rows: Floats) -> None:
        """`rows` are the covariance's rows for these places."""
        from scipy.linalg.lapack import dtrtri

        self.rows, self.root = rows, cholesky(rows[:, self.places])
        self._whitener = dtrtri(self.root, lower=1)[0]
        normals = self.constraints @ self.root
        self._normals = normals / np.linalg.norm(normals, axis=1, keepdims=True)

    @property
    def binding(self) -> Floats:
        """The normals that held the last point back, in coordinates where the covariance is I."""
        return self._normals[self._binding]

    def update(self, point: Floats) -> tuple[Floats, Floats]:
        """Take back this cone's share of the move so far, and project again.

        Returns the change in `gradient`, and these places of the projected point.
        """
        whitened = self._whitener @ point[self.places] - self.gradient @ self.root
        move, self._binding = np.zeros_like(whitened), self._binding[:0]
        if (self._normals @ whitened).min() < 0:
            size = np.linalg.norm(whitened)
            move = size * self._move(whitened / size)
        before, self.gradient = self.gradient, move @ self._whitener
        return self.gradient - before, self.root @ (whitened + move)

    def distance(self, point: Floats, own: Floats) -> float:
        """From these places of `point` to `own`."""
        return float(np.linalg.norm(self._whitener @ (point[self.places] - own)))

    def _move(self, point: Floats) -> Floats:
        """Few constraints bind, so those outside a working set join it only once they fail."""
        from scipy.optimize import nnls

        working = self._working.copy()
        while True:
            normals = self._normals[working]
            weights = nnls(normals.T, -point, maxiter=100 * len(point))[0]
            move = weights @ normals
            failed = np.flatnonzero((self._normals @ (point + move) < -_ROUNDING) & ~working)
            if len(failed) == 0:
                break
            working[failed[:: 1 + len(failed) // (_ROWS_AT_ONCE * len(point))]] = True
        self._binding = np.flatnonzero(working)[weights > 0]
        if len(self._binding):
            self._working = np.zeros_like(working)
            self._working[np.add.outer(self._binding, (-1, 0, 1)) % len(working)] = True
        return move


def project(point: Floats, cones: Sequence[Cone], tolerance: float) -> Floats:
    """The nearest point in all the cones, by Dykstra's algorithm, which takes them in turn.

    The cones have no place in common, and the result lies in all of them however few the sweeps.
    A cone is passed over until the others have moved its places by `tolerance`, in its metric.
    """
    point = point + sum(cone.gradient @ cone.rows for cone in cones)
    projected: dict[Cone, Floats] = {}
    for _ in range(_MOST_SWEEPS):
        is_settled = True
        for cone in cones:
            if cone not in projected or cone.distance(point, projected[cone]) > tolerance:
                change, projected[cone] = cone.update(point)
                point += change @ cone.rows
                is_settled = False
        if is_settled:
            break
    for cone, own in projected.items():
        point[cone.places] = own
    return point
