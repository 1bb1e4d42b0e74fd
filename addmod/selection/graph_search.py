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
_INFLATION = np.pi**2 / 9  # n times the null variance of a sine-transformed rank correlation


@dataclass(frozen=True)
class Evidence:
    """How much the data say about each edge."""

    nobs: float  # behind a typical correlation
    singular: bool
    scales: Floats  # of each pair's price: 0 if known, inf if forbidden; empty if all are 1


def price_scales(weights: Floats, shared: Floats, nobs: float) -> Floats:
    """Known edges are free and forbidden ones priceless. Fewer shared rows make a pair dearer."""
    scales = nobs / np.maximum(shared, 1)
    if len(weights):
        fixed = (weights == 0) | np.isinf(weights)
        return np.where(fixed, weights, scales if len(shared) else 1.0)
    return scales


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
        current = self.descend(start, np.full(2, loosest))
        false_edges = self._false_edges(current, np.full(2, loosest))
        stages = []
        for value in progress(gammas, "Refining the graph", len(gammas)):
            penalties = np.full(2, self.penalty(value))
            if gamma is None:
                penalties += _sign_surcharges(current, false_edges)
            current = self.descend(current, penalties)
            false_edges = self._false_edges(current, penalties)
            stages.append(Stage(value, current, false_edges))
            # Stricter stages keep fewer edges, and so cannot make up such a gap.
            if gamma is None and len(current.edges) < max(stage.merit for stage in stages):
                break
        return stages

    def descend(self, current: Refit, penalties: Floats) -> Refit:
        """Add and drop edges while the criterion falls. Negative edges pay the first penalty."""
        prices = penalties / self.evidence.nobs
        refused: list[int] = []
        for _ in range(_MOST_ROUNDS):
            moves = self.refitter.moves(current, prices, self.evidence.scales)
            moves = self._allowed(moves[~np.isin(moves, refused)], current)
            if not len(moves) or len(refused) == _MOST_REFUSALS:
                break
            bar = self._priced_loss(current, prices)
            for batch in _batches(moves, self.size):
                trial = self.refit(np.setxor1d(current.edges, batch, assume_unique=True))
                if trial is not None and self._priced_loss(trial, prices) < bar:
                    current = trial
                    break
            else:
                refused.append(moves[0])
                current = self.refit(current.edges) or current
            # Among thousands of edges, the last few close calls are not worth a refit each.
            if (
                len(batch) < len(current.edges) / 500
                and bar - self._priced_loss(current, prices) < prices.min()
            ):
                break
        return current

    def _priced_loss(self, refit: Refit, prices: Floats) -> float:
        edges, negative = refit.precision.edges, refit.precision.values > 0
        counts = self.edge_count(edges[negative]), self.edge_count(edges[~negative])
        return float(refit.loss + prices @ counts)

    def _false_edges(self, refit: Refit, penalties: Floats) -> float:
        absent = self.size * (self.size - 1) / 2 - len(refit.edges)
        return float(absent * chdtrc(1, penalties / self._null_scale(len(refit.edges))).mean())

    def _allowed(self, moves: Ints, current: Refit) -> Ints:
        """Join no two nodes that both have so many neighbours that few rows are left to judge."""
        degree = current.precision.degree
        first, second = np.divmod(moves, self.size)
        roomy = np.minimum(degree[first], degree[second]) < max(1, self.evidence.nobs / 5 - 1)
        return moves[roomy | np.isin(moves, current.edges)]

    def _null_scale(self, edges: int) -> float:
        """The mean of an absent edge's likelihood ratio statistic, with Bartlett's correction."""
        nobs = self.evidence.nobs
        return _INFLATION * nobs / max(nobs - 2.5 - 2 * edges / self.size, 1.0)


def _sign_surcharges(refit: Refit, false_edges: float) -> Floats:
    """Minus twice the log prior odds of each sign against an even split, from the firm edges.

    Noise takes either sign, whereas most real graphs lean to one, which makes the other suspect.
    """
    partial = refit.precision.partial_correlations
    firm = partial[np.argsort(-np.abs(partial))[: max(0, round(len(partial) - false_edges))]]
    counts = np.array([np.sum(firm < 0), np.sum(firm > 0)]) + 2
    surcharges: Floats = -2 * np.log(2 * counts / counts.sum())
    return surcharges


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
