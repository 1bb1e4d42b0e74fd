"""Stepwise search for the graph whose refitted likelihood has the lowest extended BIC."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import count

import numpy as np
from scipy.special import chdtrc, chdtri

from addmod.arrays import Bools, Floats, Ints
from addmod.copula.completion import Completion
from addmod.models.graph.glasso import FIT_TOLERANCE, GlassoProblem
from addmod.models.graph.refit import Refit, Refitter
from addmod.models.graph.signs import SignPattern, learn_signs
from addmod.runtime.progress import progress

GAMMAS = (0.0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.65, 0.8, 1.0)

_MOST_FALSE_EDGES = 400  # that the loosest stage of the search may expect
_MOST_WORK = 4e10  # for one descent: some ten seconds, counted so as to be repeatable
_LEAST_ROUNDS = 2
_MOST_REFUSALS = 4
_MOST_EM_STEPS = 4
_RIDGE = 1e-3
_INFLATION = np.pi**2 / 9  # n times the null variance of a sine-transformed rank correlation


@dataclass(frozen=True)
class Evidence:
    """How much the data say about each edge."""

    nobs: float  # behind a typical correlation
    singular: bool
    completion: Completion | None  # if values are missing
    scales: Floats  # of each pair's price: 0 if known, inf if forbidden; empty if all are 1


def price_scales(weights: Floats, shared: Floats, nobs: float) -> Floats:
    """Known edges are free and forbidden ones priceless. Fewer shared rows make a pair dearer."""
    scales = nobs / np.maximum(shared, 1)
    if len(weights):
        fixed = (weights == 0) | np.isinf(weights)
        return np.where(fixed, weights, scales if len(shared) else 1.0)
    return scales


@dataclass(frozen=True)
class Tariff:
    """What an edge must add to twice the log-likelihood."""

    penalty: float
    pattern: SignPattern | None = None

    @property
    def by_sign(self) -> Floats:
        return self.penalty + (self.pattern.surcharges if self.pattern else np.zeros(2))

    def charges(self, edges: Ints, positive: Bools) -> Floats:
        if self.pattern is None:
            return np.full(len(edges), self.penalty)
        return np.select(self.pattern.verdicts(edges, positive), list(self.by_sign), self.penalty)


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

    def __init__(
        self, problem: GlassoProblem, order: Ints, evidence: Evidence, *, rough: bool
    ) -> None:
        self.evidence, self.size = evidence, len(order)
        self.cut_short = False
        self.refitter = Refitter(problem.correlation, order, _RIDGE * evidence.singular)
        # The loss is second order in the error, which this holds far below one unit of EBIC.
        self.tol = min(3e-3, 0.3 / np.sqrt(evidence.nobs * self.size))
        if rough:  # A search needs only that errors in W are small beside the sampling error.
            self.tol = 0.02 * np.sqrt(min(self.size, 400) / evidence.nobs)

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
        current = self._settle(start, Tariff(loosest))
        false_edges = self._false_edges(current, Tariff(loosest))
        stages = []
        for value in progress(gammas, "Refining the graph", len(gammas)):
            firm = round(len(current.edges) - false_edges)
            pattern = learn_signs(current.precision, firm) if gamma is None else None
            tariff = Tariff(self.penalty(value), pattern)
            current = self._settle(current, tariff)
            false_edges = self._false_edges(current, tariff)
            stages.append(Stage(value, current, false_edges))
            # Stricter stages keep fewer edges, and so cannot make up such a gap.
            if gamma is None and len(current.edges) < max(stage.merit for stage in stages):
                break
        return stages

    def finish(self, refit: Refit) -> Refit | None:
        """The maximum likelihood fit on a graph, to full accuracy and with unit variances."""
        for _ in range(_MOST_EM_STEPS):
            refit = self._expect(refit)
        final = self.refitter.fit(refit.edges, FIT_TOLERANCE)
        return final and replace(final, precision=final.precision.scaled(1 + self.refitter.ridge))

    def _settle(self, current: Refit, tariff: Tariff) -> Refit:
        """Descend. With missing values, alternate with expecting them (Friedman, 1997)."""
        for _ in range(_MOST_EM_STEPS if self.evidence.completion else 1):
            edges = current.edges
            current = self._descend(self._expect(current), tariff)
            if np.array_equal(edges, current.edges):
                break
        return current

    def _expect(self, current: Refit) -> Refit:
        if self.evidence.completion is None:
            return current
        completed = self.evidence.completion.correlation(current.precision.dense())
        self.refitter.aim_at(completed.matrix, _RIDGE * completed.singular)
        return self.refit(current.edges) or current

    def _descend(self, current: Refit, tariff: Tariff) -> Refit:
        """Add and drop edges while the criterion falls."""
        refused: list[int] = []
        allowed = self.refitter.work + _MOST_WORK
        for rounds in count():
            if rounds >= _LEAST_ROUNDS and self.refitter.work > allowed:
                self.cut_short = True
                break
            moves = self._moves(current, tariff)
            moves = self._allowed(moves[~np.isin(moves, refused)], current)
            if not len(moves) or len(refused) == _MOST_REFUSALS:
                break
            bar = self._criterion(current, tariff)
            for batch in _batches(moves, self.size):
                trial = self.refit(np.setxor1d(current.edges, batch, assume_unique=True))
                if trial is not None and self._criterion(trial, tariff) < bar:
                    current = trial
                    break
            else:
                refused.append(moves[0])
                current = self.refit(current.edges) or current
            # Among thousands of edges, the last few close calls are not worth a refit each.
            if (
                len(batch) < len(current.edges) / 500
                and bar - self._criterion(current, tariff) < tariff.penalty
            ):
                break
        return current

    def _moves(self, current: Refit, tariff: Tariff) -> Ints:
        """The edges that promise to be worth adding or dropping, best first."""
        nobs = self.evidence.nobs
        scored = self.refitter.gains(current, tariff.by_sign.min() / nobs, self.evidence.scales)
        worth = nobs * scored.gains - self._costs(scored.edges, scored.positive, tariff)
        savings = np.where(scored.present, -worth, worth)
        return scored.edges[np.argsort(-savings, kind="stable")[: np.count_nonzero(savings > 0)]]

    def _costs(self, edges: Ints, positive: Bools, tariff: Tariff) -> Floats:
        scales = self.evidence.scales
        return tariff.charges(edges, positive) * (scales.ravel()[edges] if len(scales) else 1.0)

    def _criterion(self, refit: Refit, tariff: Tariff) -> float:
        costs = self._costs(refit.precision.edges, refit.precision.values < 0, tariff)
        return float(self.evidence.nobs * refit.loss + costs.sum())

    def _false_edges(self, refit: Refit, tariff: Tariff) -> float:
        absent = self.size * (self.size - 1) / 2 - len(refit.edges)
        return float(absent * chdtrc(1, tariff.by_sign / self._null_scale(len(refit.edges))).mean())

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
