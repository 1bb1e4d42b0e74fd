"""Stepwise search for the graph whose refitted likelihood has the lowest extended BIC."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc, chdtri

from addmod.arrays import Floats, Ints
from addmod.runtime.progress import progress
from addmod.solvers.glasso import GlassoProblem
from addmod.solvers.glasso_refit import Refit, Refitter

GAMMAS = (0.0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.65, 0.8, 1.0)

_MOST_FALSE_EDGES = 400  # that the loosest stage of the search may expect
_MOST_ROUNDS = 100
_MOST_REFUSALS = 4
_RIDGE = 1e-3


@dataclass(frozen=True)
class Evidence:
    """How much the data say about each edge."""

    nobs: float  # behind a typical correlation
    singular: bool
    inflation: float  # the variance of a null correlation, over that of Pearson's
    scales: Floats  # of each pair's price: 0 if known, inf if forbidden; empty if all are 1


@dataclass(frozen=True)
class Stage:
    gamma: float
    refit: Refit
    false_edges: float  # expected among the absent ones

    @property
    def merit(self) -> float:
        """True less false edges is edges less twice the false ones; the rest allows for chance."""
        return float(len(self.refit.edges) - 2.5 * self.false_edges - 2 * self.false_edges**0.5)


class EdgeSearch:
    """Refits graphs, and moves between them."""

    def __init__(self, problem: GlassoProblem, order: Ints, evidence: Evidence) -> None:
        self.evidence, self.size = evidence, len(order)
        self.refitter = Refitter(problem.correlation, order, _RIDGE * evidence.singular)
        # The loss is second order in the error, which this holds far below one unit of EBIC.
        self.tol = min(3e-3, 0.3 / np.sqrt(evidence.nobs * self.size))

    def refit(self, edges: Ints) -> Refit | None:
        return self.refitter.fit(edges, self.tol)

    def penalty(self, gamma: float) -> float:
        """What the extended BIC charges for an edge."""
        return float(np.log(self.evidence.nobs) + 4 * gamma * np.log(self.size))

    def edge_count(self, edges: Ints) -> float:
        scales = self.evidence.scales
        return float(scales.ravel()[edges].sum()) if len(scales) else len(edges)

    def stages(self, start: Refit, gamma: float | None) -> list[Stage]:
        """Search at a rising gamma: edges that mask each other enter early, and the weak leave."""
        pairs = self.size * (self.size - 1) / 2
        loosest = chdtri(1, min(0.05, min(2 * self.size, _MOST_FALSE_EDGES) / pairs))
        loosest *= self._null_scale(0)
        gammas = [g for g in GAMMAS if self.penalty(g) > loosest] or [GAMMAS[-1]]
        if gamma is not None:
            gammas = [*(g for g in gammas if g < gamma), gamma]
        current = self.descend(self.refit(start.edges) or start, loosest)
        stages = []
        for value in progress(gammas, "Refining the graph", len(gammas)):
            current = self.descend(current, self.penalty(value))
            count = len(current.edges)
            chance = chdtrc(1, self.penalty(value) / self._null_scale(count))
            stages.append(Stage(value, current, float((pairs - count) * chance)))
        return stages

    def descend(self, current: Refit, penalty: float) -> Refit:
        """Add and drop edges for as long as the refitted criterion falls."""
        price = penalty / self.evidence.nobs
        refused: list[int] = []
        for _ in range(_MOST_ROUNDS):
            moves = self.refitter.moves(current, price, self.evidence.scales)
            moves = self._allowed(moves[~np.isin(moves, refused)], current)
            if not len(moves) or len(refused) == _MOST_REFUSALS:
                break
            bar = current.loss + price * self.edge_count(current.edges)
            for batch in _batches(moves, self.size):
                trial = self.refit(np.setxor1d(current.edges, batch, assume_unique=True))
                if trial is not None and trial.loss + price * self.edge_count(trial.edges) < bar:
                    current = trial
                    break
            else:
                refused.append(moves[0])
                current = self.refit(current.edges) or current
        return current

    def _allowed(self, moves: Ints, current: Refit) -> Ints:
        """Join no two nodes that both have so many neighbours that few rows are left to judge."""
        degree = current.precision.degree
        first, second = np.divmod(moves, self.size)
        roomy = np.minimum(degree[first], degree[second]) < max(1, self.evidence.nobs / 5 - 1)
        return moves[roomy | np.isin(moves, current.edges)]

    def _null_scale(self, edges: int) -> float:
        """The mean of an absent edge's likelihood ratio statistic, with Bartlett's correction."""
        nobs = self.evidence.nobs
        return self.evidence.inflation * nobs / max(nobs - 2.5 - 2 * edges / self.size, 1.0)


def _batches(moves: Ints, size: int) -> Iterator[Ints]:
    """Ever smaller sets of moves to try at once. Moves that share a node disturb each other."""
    first, second = np.divmod(moves, size)
    rank, best = np.arange(len(moves)), np.full(size, len(moves))
    np.minimum.at(best, first, rank)
    np.minimum.at(best, second, rank)
    leading = moves[(best[first] == rank) | (best[second] == rank)]
    apart = moves[(best[first] == rank) & (best[second] == rank)]
    if len(leading) > len(apart):
        yield leading
    while len(apart):
        yield apart
        apart = apart[: (len(apart) + 2) // 4]
