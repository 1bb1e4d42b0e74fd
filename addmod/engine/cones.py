"""The nearest point, in a normal law's metric, at which blocks obey linear inequalities."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from addmod.arrays import Floats, Ints
from addmod.engine.quadratic import cholesky

_MOST_SWEEPS = 300
_TOLERANCE = 1e-7  # of a sweep's moves, relative to the first sweep's


class Cone:
    """Where `constraints @ x[places] >= 0`. `rows` are those places' rows of the covariance."""

    def __init__(self, constraints: Floats, places: Ints, rows: Floats) -> None:
        self.places, self._rows, self.root = places, rows, cholesky(rows[:, places])
        deviations = np.linalg.norm(self.root, axis=1)
        self._whitener = np.linalg.inv(self.root / deviations[:, None]) / deviations
        normals = constraints @ self.root
        self._normals = normals / np.linalg.norm(normals, axis=1, keepdims=True)
        self._columns = np.ascontiguousarray(self._normals.T)
        self.binding = self._normals[:0]  # in the last projection, where the covariance is I

    def moves(self, points: Floats) -> Floats:
        """From each row of `points`, which holds these places alone, to the nearest in the cone.

        The move is a combination of the constraints' normals with weights of at least zero, and
        those weights solve a non-negative least squares problem, the projection's dual.
        """
        from scipy.optimize import nnls

        whitened, moves = points @ self._whitener.T, np.zeros_like(points)
        weights = np.zeros(len(self._normals))
        for row in np.flatnonzero((whitened @ self._columns < 0).any(axis=1)):
            size = np.linalg.norm(whitened[row])
            weights = nnls(self._columns, -whitened[row] / size, maxiter=100 * len(self.root))[0]
            moves[row] = size * (self._columns @ weights)
        self.binding = self._normals[weights > 0]
        return moves @ self.root.T

    def carried(self, moves: Floats) -> Floats:
        """How all coordinates move along with these places."""
        carried = moves @ self._whitener.T @ self._whitener @ self._rows
        carried[:, self.places] = moves
        return carried

    def distance(self, moves: Floats) -> float:
        return float(np.linalg.norm(moves @ self._whitener.T))


def project(points: Floats, cones: Sequence[Cone], sweeps: int = _MOST_SWEEPS) -> Floats:
    """Each row's nearest point in all the cones, by Dykstra's algorithm, which takes them in turn.

    The cones have no place in common. However few the sweeps, the result lies in all of them.
    """
    points, first = points.copy(), None
    made = [np.zeros((len(points), len(cone.places))) for cone in cones]
    for _ in range(sweeps if len(cones) > 1 else 1):
        moved = 0.0
        for cone, earlier in zip(cones, made):
            change = cone.moves(points[:, cone.places] - earlier) - earlier
            points += cone.carried(change)
            earlier += change
            moved += cone.distance(change)
        first = first or moved
        if moved <= _TOLERANCE * first:
            break
    for cone, earlier in zip(cones[:-1], made):
        own = points[:, cone.places] - earlier
        points[:, cone.places] = own + cone.moves(own)
    return points
