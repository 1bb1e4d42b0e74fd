"""Besag's pseudo-likelihood of a graph: each variable regressed on its neighbours alone.

The likelihood itself needs sweeps over a dense matrix after every move, and very many of them
when far more variables than rows are strongly correlated. Here a move concerns only its two ends.
"""

from __future__ import annotations

import numpy as np

from addmod.arrays import Floats, Ints
from addmod.models.graph.precision import SparsePrecision, edge_keys
from addmod.models.graph.refit import EdgeScores, Neighbours, Refit
from addmod.models.graph.sweeps import nodewise_candidates, nodewise_regressions


class NodewiseFitter:
    """The loss is half the sum of the log residual variances, since each edge counts twice."""

    def __init__(self, correlation: Floats, ridge: float) -> None:
        self.size, self.work = len(correlation), 0.0
        # Row j holds the squared partial correlations, with signs, of j given its neighbours.
        self.partials = np.zeros(correlation.shape, np.float32)
        self.aim_at(correlation, ridge)

    def aim_at(self, correlation: Floats, ridge: float) -> None:
        self.correlation, self.ridge = correlation, ridge
        self.scored: Ints | None = None  # the graph that `partials` belongs to

    def fit(self, edges: Ints, tol: float) -> Refit | None:
        neighbours = Neighbours.from_ends(*np.divmod(edges, self.size), self.size)
        slopes, variances = self._regress(neighbours, np.zeros(self.size, bool))
        if not variances.all():
            return None
        entries = neighbours.precision_entries(slopes, variances)
        precision = SparsePrecision(1 / variances, edges, entries)
        return Refit(edges, precision, float(np.log(variances).sum() / 2), 0.0, True)

    def score_edges(self, last: Refit, price: float, scales: Floats) -> EdgeScores:
        stale = np.full(self.size, self.scored is None)
        if self.scored is not None:
            changed = np.setxor1d(self.scored, last.edges, assume_unique=True)
            stale[np.concatenate(np.divmod(changed, self.size))] = True
        self._regress(Neighbours.from_ends(*last.precision.ends, self.size), stale)
        self.scored = last.edges
        bar = -np.expm1(-price)
        others = nodewise_candidates(self.partials, bar)
        keys = [
            edge_keys(np.arange(self.size)[:, None], others, self.size)[others >= 0],
            last.edges,
        ]
        if len(scales):
            keys.append(np.flatnonzero(np.triu(scales == 0, 1)))
        edges = np.unique(np.concatenate(keys))
        first, second = np.divmod(edges, self.size)
        both = np.array([self.partials[first, second], self.partials[second, first]], float)
        ratios = -np.log1p(-np.minimum(np.abs(both), 1 - 1e-9)).mean(axis=0)
        present = np.isin(edges, last.edges, assume_unique=True)
        return EdgeScores(edges, ratios, present, both.sum(axis=0) > 0)

    def _regress(self, neighbours: Neighbours, stale: np.ndarray) -> tuple[Floats, Floats]:
        pointers, _, columns, _ = neighbours
        return nodewise_regressions(
            self.correlation, self.ridge, pointers, columns, stale, self.partials
        )
