"""The nearest point, in a normal law's metric, at which blocks obey linear inequalities.

The move to that point is the covariance times a combination of the constraints' normals, whose
weights are Lagrange multipliers. They solve the dual problem: non-negative least squares.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from addmod.arrays import Bools, Floats, Ints
from addmod.engine.quadratic import cholesky

_MOST_SWEEPS = 300
_ROUNDING = 1e-13  # of a constraint's value, where its normal and the point have length one
_FIRST_ROWS = 4  # for each coefficient: how many constraints the working set starts with


class Cone:
    """Where `constraints @ x[places] >= 0`. It remembers a solution, to start the next from."""

    def __init__(self, constraints: Floats, places: Ints) -> None:
        self.constraints, self.places = constraints, places
        self.gradient = np.zeros((1, len(places)))  # by point: multipliers times constraints
        count = len(constraints)
        self._working = np.arange(count) % max(count // (_FIRST_ROWS * len(places)), 1) == 0
        self._is_small = bool(self._working.all())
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

    def update(self, points: Floats) -> tuple[Floats, Floats]:
        """Take back this cone's share of the move so far, and project again.

        Returns the change in `gradient`, and these places of the projected points.
        """
        whitened = points[:, self.places] @ self._whitener.T - self.gradient @ self.root
        moves, self._binding = np.zeros_like(whitened), self._binding[:0]
        sizes = np.sqrt(np.einsum("ia,ia->i", whitened, whitened))
        for row in np.flatnonzero((whitened @ self._normals.T).min(axis=1) < 0):
            moves[row] = sizes[row] * self._move(whitened[row] / sizes[row])
        before, self.gradient = self.gradient, moves @ self._whitener
        return self.gradient - before, (whitened + moves) @ self.root.T

    def distance(self, points: Floats, own: Floats) -> float:
        """From these places of `points` to `own`."""
        return float(np.linalg.norm((points[:, self.places] - own) @ self._whitener.T))

    def _move(self, point: Floats) -> Floats:
        """Few constraints bind, so those outside a working set join it only once they fail."""
        from scipy.optimize import nnls

        working: Bools = self._working
        while True:
            normals = self._normals[working]
            weights = nnls(normals.T, -point, maxiter=100 * len(point))[0]
            move = weights @ normals
            failed = (self._normals @ (point + move) < -_ROUNDING) & ~working
            if not failed.any():
                break
            working = working | failed
        self._binding = np.flatnonzero(working)[weights > 0]
        if not self._is_small and len(self._binding):
            self._working = np.zeros_like(working)
            self._working[np.add.outer(self._binding, (-1, 0, 1)) % len(working)] = True
        return move


def project(
    points: Floats, cones: Sequence[Cone], tolerance: float, sweeps: int = _MOST_SWEEPS
) -> Floats:
    """Each row's nearest point in all the cones, by Dykstra's algorithm, which takes them in turn.

    The cones have no place in common, and the result lies in all of them however few the sweeps.
    A cone is passed over until the others have moved its places by `tolerance`, in its metric.
    """
    points = points + sum(cone.gradient @ cone.rows for cone in cones)
    projected: dict[Cone, Floats] = {}
    for _ in range(sweeps):
        is_settled = True
        for cone in cones:
            if cone not in projected or cone.distance(points, projected[cone]) > tolerance:
                change, projected[cone] = cone.update(points)
                points += change @ cone.rows
                is_settled = False
        if is_settled:
            break
    for cone, own in projected.items():
        points[:, cone.places] = own
    return points
