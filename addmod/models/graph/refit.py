"""Maximum likelihood on a given graph (Hastie, Tibshirani and Friedman, 2009, section 17.3)."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np

from addmod.arrays import Bools, Floats, Ints
from addmod.models.graph.components import ranges_from_starts
from addmod.models.graph.precision import SparsePrecision, edge_keys, working_matrix
from addmod.models.graph.sweeps import (
    NOT_POSITIVE,
    regression_sweep,
    shrink_towards,
    spare_variances,
)

MOST_SWEEPS = 1000
_NEGLIGIBLE = 1e-4
_STRETCH = 1.4  # the factor of over-relaxation
_MOST_STRETCH = 1.85
_SWEEPS_WATCHED = 8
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

    def with_unit_variances(self, ridge: float) -> Refit:
        return replace(self, precision=self.precision.scaled(1 + ridge))


@dataclass(frozen=True)
class EdgeScores:
    edges: Ints
    ratios: Floats  # the loss without the edge, less that with it: a likelihood ratio for one row
    present: Bools
    positive: Bools  # the sign of the partial correlation


class GraphFitter(Protocol):
    """What the stepwise search needs of a likelihood."""

    ridge: float
    work: float

    def aim_at(self, correlation: Floats, ridge: float) -> None: ...

    def fit(self, edges: Ints, tol: float) -> Refit | None: ...

    def score_edges(self, last: Refit, price: float, scales: Floats) -> EdgeScores: ...


class Neighbours(NamedTuple):
    """Node i has the neighbours `columns[pointers[i]:pointers[i + 1]]`."""

    pointers: Ints
    rows: Ints
    columns: Ints
    edge: Ints  # the position of each entry in the list of edges

    @classmethod
    def from_ends(cls, first: Ints, second: Ints, size: int) -> Neighbours:
        rows, columns = np.append(first, second), np.append(second, first)
        order = np.argsort(rows * size + columns)
        pointers = np.searchsorted(rows[order], np.arange(size + 1)).astype(np.int32)
        return cls(
            pointers, rows[order], columns[order].astype(np.int32), order % max(len(first), 1)
        )

    def precision_entries(self, slopes: Floats, variances: Floats) -> Floats:
        """Each edge's entry, as the mean of what the regressions at its two ends imply."""
        halves = slopes / (-2 * variances[self.rows])
        return np.bincount(self.edge, halves, len(self.edge) // 2).astype(float)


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
        neighbours = self._neighbours(edges)
        blocks = ranges_from_starts(self._starts(), len(self.order))
        refit = self._iterate(edges, neighbours, blocks, tol, _STRETCH)
        # From the last W, a sweep on this graph may lose definiteness. From S it cannot.
        for overshoot in (_STRETCH, 1.0):
            if refit is not None:
                break
            shrink_towards(self.correlation, self.order, blocks, self.covariance, 0.0)
            np.fill_diagonal(self.covariance, 1.0 + self.ridge)
            refit = self._iterate(edges, neighbours, blocks, tol, overshoot)
        return refit

    def score_edges(self, last: Refit, price: float, scales: Floats) -> EdgeScores:
        """Score the last fit's edges, and the absent ones that may save `price` times `scales`.

        Each is scored as a pair of variables given the neighbours that separate them, which is
        exact where the graph is decomposable around the edge, and near it elsewhere.
        """
        size = len(self.order)
        pointers, _, columns, _ = self._neighbours(last.edges)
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
        ratios = -np.log1p(-np.minimum(gaps**2 / variance, 1 - 1e-9))
        present = np.isin(keys, last.precision.edges, assume_unique=True)
        entries = last.precision.values[np.searchsorted(last.precision.edges, keys[present])]
        ratios[present] = np.log(0.5 + np.sqrt(0.25 + entries**2 * variance[present]))
        gaps[present] = -entries
        return EdgeScores(keys, ratios, present, gaps > 0)

    def _neighbours(self, edges: Ints) -> Neighbours:
        size = len(self.order)
        first, second = (self.position[end] for end in np.divmod(edges, size))
        neighbours = Neighbours.from_ends(first, second, size)
        joined = np.flatnonzero(np.diff(neighbours.pointers))
        last = neighbours.columns[neighbours.pointers[joined + 1] - 1]
        self.furthest[joined] = np.maximum(self.furthest[joined], last)
        return neighbours

    def _starts(self) -> Ints:
        """The positions that no edge has ever passed over."""
        covered = np.append(-1, np.maximum.accumulate(self.furthest)[:-1])
        return np.flatnonzero(covered < np.arange(len(covered)))

    def _iterate(
        self, edges: Ints, neighbours: Neighbours, blocks: Ints, tol: float, overshoot: float
    ) -> Refit | None:
        pointers, _, columns, _ = neighbours
        slopes, variance = np.zeros(len(columns)), np.full(len(self.order), 1.0 + self.ridge)
        change, stretch, history = 0.0, 1.0, []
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
            history.append(change)
            if stretch > 1 and sweep % _SWEEPS_WATCHED == 0:
                rate = (change / history[-1 - _SWEEPS_WATCHED]) ** (1 / _SWEEPS_WATCHED)
                stretch = overshoot = _best_stretch(stretch, rate)
            blocks = blocks[changes > tol]
            if sweep * cost > _PATIENCE and change < max(_SLACK * tol, _NEGLIGIBLE):
                blocks = blocks[:0]
        entries = neighbours.precision_entries(slopes, variance)
        precision = SparsePrecision(1 / variance[self.position], edges, entries)
        loss = precision.loss(self.correlation) + self.ridge * precision.diagonal.sum()
        converged = not len(blocks) or change < _NEGLIGIBLE
        return None if np.isnan(loss) else Refit(edges, precision, loss, change, converged)


def _best_stretch(stretch: float, rate: float) -> float:
    """Young's optimal over-relaxation, from the rate of convergence under the present one."""
    if not stretch - 1 < rate < 1:
        return stretch
    plain_rate = (rate + stretch - 1) ** 2 / (rate * stretch**2)
    return float(min(2 / (1 + np.sqrt(1 - plain_rate)), _MOST_STRETCH))


def fit_sparse_graph(correlation: Floats, ridge: float, edges: Ints, tol: float) -> Refit | None:
    """One fit, which sweeps only the nodes on or between cycles. Trees have a closed form."""
    size = len(correlation)
    first, second = np.divmod(edges, size)
    in_core = np.ones(len(edges), bool)
    while True:
        degree = np.bincount(np.append(first[in_core], second[in_core]), minlength=size)
        leaves = in_core & (np.minimum(degree[first], degree[second]) == 1)
        if not leaves.any():
            break
        in_core &= ~leaves
    core, variance = np.flatnonzero(degree), 1 + ridge
    ends = np.searchsorted(core, [first[in_core], second[in_core]])
    fitter = Refitter(correlation[np.ix_(core, core)], np.arange(len(core), dtype=np.int32), ridge)
    fit = fitter.fit(ends[0] * len(core) + ends[1], tol)
    if fit is None:
        return None
    diagonal, entries = np.full(size, 1 / variance), np.empty(len(edges))
    diagonal[core], entries[in_core] = fit.precision.diagonal, fit.precision.values
    bridges = correlation[first[~in_core], second[~in_core]]
    entries[~in_core] = -bridges / (variance**2 - bridges**2)
    for end in (first, second):
        np.add.at(diagonal, end[~in_core], -entries[~in_core] * bridges / variance)
    precision = SparsePrecision(diagonal, edges, entries)
    loss = precision.loss(correlation) + ridge * diagonal.sum()
    return Refit(edges, precision, loss, fit.residual, fit.converged)
