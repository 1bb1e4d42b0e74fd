"""The nearest point, in a normal law's metric, at which blocks obey linear inequalities.

The move to that point is the covariance times a combination of the constraints' normals, whose
weights are Lagrange multipliers. They solve the dual problem: non-negative least squares.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from addmod.arrays import Floats, Ints
from addmod.engine.quadratic import cholesky

_SWEEPS = 8  # after which the cones that still move each other are solved as one
_ROUNDING = 1e-14  # of a constraint's value, where it and the point have length one
_ROWS_AT_ONCE = 4  # for each coefficient: how many constraints join the working set


class Cone:
    """Where `constraints @ x[places] >= 0`. It remembers a solution, to start the next from."""

    def __init__(self, constraints: Floats, places: Ints) -> None:
        self.constraints, self.places = constraints, places
        self.gradient = np.zeros(len(places))  # the multipliers times the constraints
        self.working = self._thinned(np.arange(len(constraints)))
        self.binding = self.working[:0]
        self.rows = np.zeros((len(places), 0))  # the covariance's, for these places

    def extend(self, point: Floats, slack: float) -> bool:
        """Add to the working set some of the constraints that `point` fails, if there are any."""
        fails = self.constraints @ point < -slack
        fails[self.working] = False
        self.working = np.append(self.working, self._thinned(np.flatnonzero(fails)))
        return bool(fails.any())

    def settle(self, multipliers: Floats) -> None:
        """Keep of the working set those that bind, and their neighbours, which may bind next."""
        self.gradient = multipliers @ self.constraints[self.working]
        self.binding = self.working[multipliers > 0]
        self.working = np.unique(np.add.outer(self.binding, (-1, 0, 1)) % len(self.constraints))

    def _thinned(self, rows: Ints) -> Ints:
        return rows[:: 1 + len(rows) // (_ROWS_AT_ONCE * len(self.places))]


class _Group:
    """Cones that are solved together, in coordinates where their covariance is the identity."""

    def __init__(self, cones: Sequence[Cone]) -> None:
        from scipy.linalg.lapack import dtrtri

        self.cones, self.places = cones, np.concatenate([cone.places for cone in cones])
        self._rows = np.vstack([cone.rows for cone in cones])
        self._root = cholesky(self._rows[:, self.places])
        self._whitener = dtrtri(self._root, lower=1)[0]
        stops = np.cumsum([len(cone.places) for cone in cones]).tolist()
        self._spans = [slice(stop - len(cone.places), stop) for cone, stop in zip(cones, stops)]
        self.projected = np.full(len(self.places), np.nan)

    def is_settled(self, point: Floats, tolerance: float) -> bool:
        change = self._whitener @ (point[self.places] - self.projected)
        return bool(change @ change <= tolerance**2)

    def update(self, point: Floats) -> Floats:
        """Take back this group's share of the move so far, and project again: the change."""
        before = self._gradient
        start = point[self.places] - self._root @ (before @ self._root)
        whitened, slack = self._whitener @ start, _ROUNDING * np.linalg.norm(start)
        while True:
            multipliers, move = self._solve(whitened)
            self.projected = start + self._root @ move
            parts = zip(self.cones, self._spans)
            if not sum(cone.extend(self.projected[span], slack) for cone, span in parts):
                break
        for cone in self.cones:
            own, multipliers = multipliers[: len(cone.working)], multipliers[len(cone.working) :]
            cone.settle(own)
        change = (self._gradient - before) @ self._rows
        change[self.places] = self.projected - point[self.places]
        return change

    @property
    def _gradient(self) -> Floats:
        return np.concatenate([cone.gradient for cone in self.cones])

    def _solve(self, whitened: Floats) -> tuple[Floats, Floats]:
        """The multipliers of the working sets, and the move."""
        from scipy.optimize import nnls

        parts = zip(self.cones, self._spans)
        normals = np.vstack([cone.constraints[cone.working] @ self._root[at] for cone, at in parts])
        if (normals @ whitened >= 0).all():
            return np.zeros(len(normals)), 0 * whitened
        size, lengths = np.linalg.norm(whitened), np.linalg.norm(normals, axis=1)
        weights = nnls(normals.T / lengths, -whitened / size, maxiter=100 * len(whitened))[0]
        multipliers = weights * size / lengths
        return multipliers, multipliers @ normals


def project(point: Floats, cones: Sequence[Cone], tolerance: float) -> Floats:
    """The nearest point in all the cones, which have no place in common.

    Dykstra's algorithm takes them in turn, until none has been moved `tolerance` by the others.
    That is quick for many cones, but would crawl where some are strongly correlated.
    """
    point = point + sum(cone.gradient @ cone.rows for cone in cones)
    groups = [_Group([cone]) for cone in cones]
    while True:
        for _ in range(_SWEEPS):
            moved = []
            for group in groups:
                if not group.is_settled(point, tolerance):
                    point += group.update(point)
                    moved.append(group)
            if not moved:
                break
        unsettled = [group for group in groups if not group.is_settled(point, tolerance)]
        joined = [group for group in groups if group in moved or group in unsettled]
        if not unsettled or len(joined) == 1:
            break
        groups = [group for group in groups if group not in joined]
        groups.append(_Group([cone for group in joined for cone in group.cones]))
    for group in groups:
        point[group.places] = group.projected
    return point
