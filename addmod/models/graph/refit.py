"""Maximum likelihood on a given graph (Hastie, Tibshirani and Friedman, 2009, section 17.3)."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from addmod.arrays import Bools, Floats, Ints
from addmod.models.graph.components import ranges_from_starts
from addmod.models.graph.precision import (
    SparsePrecision,
    edge_keys,
    from_regressions,
    working_matrix,
)
from addmod.models.graph.sweeps import (
    NOT_POSITIVE,
    pull_towards,
    regression_sweep,
    spare_variances,
)

MOST_SWEEPS = 1000
_NEGLIGIBLE = 1e-4
_STRETCH = 1.4
# After this many operations, the few slowest of thousands of nodes are held to a looser tolerance.
_PATIENCE = 2e9
_SLACK = 10


@dataclass(frozen=True)
class Refit:
    edges: Ints
    precision: SparsePrecision
    loss: float  # tr((S + ridge I) T) - log det T
    residual: float
    converged: bool


@dataclass(frozen=True)
class Gains:
    edges: Ints
    gains: Floats  # the loss without the edge, less that with it
    present: Bools
    positive: Bools  # the sign of the partial correlation


class Refitter:
    """Fits one graph after another, each starting from the covariance W of the last.

    `ridge` is added to the diagonal of S, which gives a singular S a maximum on every graph.
    """

    def __init__(self, correlation: Floats, order: Ints, ridge: float = 0.0) -> None:
        size = len(order)
        self.order, self.position = order, np.argsort(order)
        self.covariance = working_matrix(size)
        self.furthest = np.arange(size)  # the last position that each has ever been joined to
        self.work = 0.0  # arithmetic operations so far, roughly
        self.aim_at(correlation, ridge)

    def aim_at(self, correlation: Floats, ridge: float) -> None:
        self.correlation, self.ridge = correlation, ridge
        np.fill_diagonal(self.covariance, 1.0 + ridge)

    def fit(self, edges: Ints, tol: float) -> Refit | None:
        """None if the likelihood has no maximum on this graph."""
        pointers, columns = self._neighbours(edges)
        blocks = ranges_from_starts(self._starts(), len(self.order))
        refit = self._iterate(edges, pointers, columns, blocks, tol, _STRETCH)
        # The last W may be no start for this graph, whereas S always is.
        for overshoot in (_STRETCH, 1.0):
            if refit is not None:
                break
            pull_towards(self.correlation, self.order, blocks, self.covariance, 0.0)
            np.fill_diagonal(self.covariance, 1.0 + self.ridge)
            refit = self._iterate(edges, pointers, columns, blocks, tol, overshoot)
        return refit

    def gains(self, last: Refit, price: float, scales: Floats) -> Gains:
        """Score the last fit's edges, and the absent ones that may gain `price` times `scales`.

        Each is scored as a pair of variables given the neighbours that separate them, which is
        exact where the graph is decomposable around the edge, and near it elsewhere.
        """
        size = len(self.order)
        pointers, columns = self._neighbours(last.edges)
        bounds = np.append(self._starts(), size)
        reach = np.repeat(np.column_stack([bounds[:-1], bounds[1:]]), np.diff(bounds), axis=0)
        pairs, spares = spare_variances(
            self.correlation, self.order, reach, self.covariance, pointers, columns, scales, price
        )
        self.work += size * np.sum(np.diff(pointers) ** 2.0 / 2 + 20)
        rows, others = np.divmod(pairs, size)
        keys = edge_keys(self.order[rows], self.order[others], size)
        paired = np.argsort(keys)
        both_ends = np.flatnonzero(np.diff(keys[paired]) == 0)
        one, other = paired[both_ends], paired[both_ends + 1]
        keys, variance = keys[one], spares[one] * spares[other]
        ends = np.divmod(keys, size)

        gaps = self.correlation[ends] - self.covariance[rows[one], others[one]]
        gains = -np.log1p(-np.minimum(gaps**2 / variance, 1 - 1e-9))
        present = np.isin(keys, last.precision.edges, assume_unique=True)
        entries = last.precision.values[np.searchsorted(last.precision.edges, keys[present])]
        gains[present] = np.log(0.5 + np.sqrt(0.25 + entries**2 * variance[present]))
        gaps[present] = -entries
        return Gains(keys, gains, present, gaps > 0)

    def _neighbours(self, edges: Ints) -> tuple[Ints, Ints]:
        size = len(self.order)
        first, second = (self.position[end] for end in np.divmod(edges, size))
        rows, columns = np.divmod(
            np.sort(np.append(first * size + second, second * size + first)), size
        )
        np.maximum.at(self.furthest, rows, columns)
        pointers = np.searchsorted(rows, np.arange(size + 1))
        return pointers.astype(np.int32), columns.astype(np.int32)

    def _starts(self) -> Ints:
        """The positions that no edge has ever passed over."""
        covered = np.append(-1, np.maximum.accumulate(self.furthest)[:-1])
        return np.flatnonzero(covered < np.arange(len(covered)))

    def _iterate(
        self, edges: Ints, pointers: Ints, columns: Ints, blocks: Ints, tol: float, overshoot: float
    ) -> Refit | None:
        slopes, variance = np.zeros(len(columns)), np.full(len(self.order), 1.0 + self.ridge)
        change, stretch = 0.0, 1.0
        degree = np.diff(pointers).astype(float)
        cost = np.sum(degree**3 / 6 + (degree + 4) * np.diff(blocks).max(initial=0))
        for sweep in range(MOST_SWEEPS):
            if not len(blocks):
                break
            changes = regression_sweep(
                self.correlation,
                self.order,
                blocks,
                self.covariance,
                pointers,
                columns,
                slopes,
                variance,
                tol / 2,
                stretch,
            )
            self.work += cost
            if changes.min() == NOT_POSITIVE:
                return None
            if sweep > 1 and changes.max() > 0.3 * change:
                stretch = overshoot
            change = float(changes.max())
            blocks = blocks[changes > tol]
            if sweep * cost > _PATIENCE and change < max(_SLACK * tol, _NEGLIGIBLE):
                blocks = blocks[:0]
        matrix = from_regressions(np.diff(pointers), columns, slopes, variance)
        precision = SparsePrecision.from_matrix(matrix, self.order)
        loss = precision.loss(self.correlation) + self.ridge * precision.diagonal.sum()
        converged = not len(blocks) or change < _NEGLIGIBLE
        return None if np.isnan(loss) else Refit(edges, precision, loss, change, converged)
