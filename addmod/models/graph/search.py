"""Stepwise search for the graph whose refitted likelihood has the lowest extended BIC."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count

import numpy as np
from scipy.special import chdtrc, chdtri

from addmod.arrays import Bools, Floats, Ints
from addmod.copula.estimate import RANK_INFLATION
from addmod.models.graph.refit import GraphFitter, Refit
from addmod.models.graph.signs import SignPattern, learn_signs
from addmod.models.graph.target import Target
from addmod.models.graph.thresholds import learn_thresholds
from addmod.runtime.progress import progress

GAMMAS = (0.0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.65, 0.8, 1.0)

_MOST_FALSE_EDGES = 400  # that the first, lenient stage of the search may expect
_MOST_WORK = 4e10  # for one descent: some ten seconds, counted so as to be repeatable
_LEAST_ROUNDS = 2
_MOST_REFUSALS = 4  # best moves that a refit may show to be no gain, before a descent ends
_MOST_EM_STEPS = 4


@dataclass(frozen=True)
class Prices:
    """What an edge must add to twice the log-likelihood."""

    penalty: float
    pattern: SignPattern | None = None
    by_pair: Floats | None = None  # in place of `penalty`, which is then the least of them

    @property
    def by_sign(self) -> Floats:
        return self.penalty + (self.pattern.surcharges if self.pattern else np.zeros(2))

    def charges(self, edges: Ints, positive: Bools) -> Floats:
        charges = np.full(len(edges), self.penalty)
        if self.by_pair is not None:
            charges = self.by_pair.ravel()[edges]
        if self.pattern is not None:
            fits, breaks = self.pattern.verdicts(edges, positive)
            charges += self.pattern.surcharges @ [fits, breaks]
        return charges


@dataclass(frozen=True)
class Stage:
    gamma: float
    refit: Refit
    false_edges: float  # expected among the absent ones
    prices: Prices

    @property
    def merit(self) -> float:
        """A cautious estimate of true less false edges, which is edges less twice the false."""
        return float(len(self.refit.edges) - 2.5 * self.false_edges - 2 * self.false_edges**0.5)


class EdgeSearch:
    """Refits graphs, and moves between them.

    `nobs` rows lie behind a typical correlation. `scales` multiplies each pair's price: by 0 if its
    edge is known, and by infinity if it is forbidden. It is empty if all are 1.
    """

    def __init__(
        self, fitter: GraphFitter, target: Target, nobs: float, scales: Floats, *, rough: bool
    ) -> None:
        self.fitter, self.target, self.nobs, self.scales = fitter, target, nobs, scales
        self.size = len(target.matrix)
        self.pairs = self.size * (self.size - 1) // 2
        self.cut_short = False
        # The loss is second order in the error, which this holds far below one unit of EBIC.
        self.tol = min(3e-3, 0.3 / np.sqrt(self.nobs * self.size))
        if rough:  # A search needs only that errors in W are small beside the sampling error.
            self.tol = 0.02 * np.sqrt(min(self.size, 400) / self.nobs)

    def refit(self, edges: Ints) -> Refit | None:
        return self.fitter.fit(edges, self.tol)

    def penalty(self, gamma: float) -> float:
        """What the extended BIC charges for an edge."""
        return float(np.log(self.nobs) + 4 * gamma * np.log(self.size))

    @property
    def loosest(self) -> float:
        """The price at which a search begins."""
        chance = min(0.05, min(2 * self.size, _MOST_FALSE_EDGES) / self.pairs)
        return float(chdtri(1, chance) * self._null_scale(0))

    def scales_at(self, edges: Ints) -> Floats:
        return self.scales.ravel()[edges] if len(self.scales) else np.ones(len(edges))

    def stages(self, start: Refit, gamma: float | None) -> list[Stage]:
        """Search at a rising gamma: edges that mask each other enter early, and the weak leave."""
        loosest = self.loosest
        gammas = [g for g in GAMMAS if self.penalty(g) > loosest] or [GAMMAS[-1]]
        if gamma is not None:
            gammas = [*(g for g in gammas if g < gamma), gamma]
        current = self.settle(start, Prices(loosest))
        false_edges = self._false_edges(current, Prices(loosest))
        stages = []
        for value in progress(gammas, "Refining the graph", len(gammas)):
            firm = round(len(current.edges) - false_edges)
            pattern = learn_signs(current.precision, firm) if gamma is None else None
            prices = Prices(self.penalty(value), pattern)
            current = self.settle(current, prices)
            false_edges = self._false_edges(current, prices)
            stages.append(Stage(value, current, false_edges, prices))
            # Stricter stages keep fewer edges, and so cannot make up such a gap.
            if gamma is None and len(current.edges) < max(stage.merit for stage in stages):
                break
        return stages

    def learn_prices(self, current: Refit, reliabilities: Floats) -> Prices:
        """A price for each pair, between those of gamma 0 and 1, at which an edge has even odds."""
        scored = self.fitter.score_edges(current, 0.0, self.scales)
        scale = self._null_scale(len(current.edges)) / RANK_INFLATION
        ratios = self.nobs * scored.ratios / scale / np.maximum(self.scales_at(scored.edges), 1e-9)
        information = np.outer(reliabilities, reliabilities)
        found = information.ravel()[scored.edges]
        bars = scale * learn_thresholds(np.sqrt(ratios), found, self.pairs, information)
        bars = np.clip(bars, self.penalty(0.0), self.penalty(1.0))
        firm = scored.edges[scored.present & (scale * ratios > bars.ravel()[scored.edges])]
        return Prices(float(bars.min()), learn_signs(current.precision, len(firm)), bars)

    def finish(self, refit: Refit, tol: float) -> Refit | None:
        """The maximum likelihood fit on a graph, with unit variances."""
        for _ in range(_MOST_EM_STEPS):
            refit = self.expect(refit)
        final = self.fitter.fit(refit.edges, tol)
        return final and final.with_unit_variances(self.fitter.ridge)

    def settle(self, current: Refit, prices: Prices) -> Refit:
        """Descend. If some values are unseen, alternate with expecting them (Friedman, 1997)."""
        for _ in range(_MOST_EM_STEPS if self.target.steps else 1):
            edges = current.edges
            current = self._descend(self.expect(current), prices)
            if np.array_equal(edges, current.edges):
                break
        return current

    def expect(self, current: Refit) -> Refit:
        """EM steps on the same graph, for missing values and hidden factors."""
        for _ in range(self.target.steps):
            change = self.target.update(current.precision)
            self.fitter.aim_at(self.target.matrix, self.target.ridge)
            current = self.refit(current.edges) or current
            if change < 0.02 / np.sqrt(self.nobs):
                break
        return current

    def _descend(self, current: Refit, prices: Prices) -> Refit:
        """Add and drop edges while the criterion falls."""
        refused: list[int] = []
        allowed = self.fitter.work + _MOST_WORK
        for rounds in count():
            if rounds >= _LEAST_ROUNDS and self.fitter.work > allowed:
                self.cut_short = True
                break
            moves = self._moves(current, prices)
            moves = self._allowed(moves[~np.isin(moves, refused)], current)
            if not len(moves) or len(refused) == _MOST_REFUSALS:
                break
            bar = self.criterion(current, prices)
            for batch in _batches(moves, self.size):
                trial = self.refit(np.setxor1d(current.edges, batch, assume_unique=True))
                if trial is not None and self.criterion(trial, prices) < bar:
                    current = trial
                    break
            else:
                refused.append(moves[0])
                current = self.refit(current.edges) or current
            # Among thousands of edges, the last few close calls are not worth a refit each.
            if (
                len(batch) < len(current.edges) / 500
                and bar - self.criterion(current, prices) < prices.penalty
            ):
                break
        return current

    def _moves(self, current: Refit, prices: Prices) -> Ints:
        """The edges that promise to be worth adding or dropping, best first."""
        nobs = self.nobs
        scored = self.fitter.score_edges(current, prices.by_sign.min() / nobs, self.scales)
        worth = nobs * scored.ratios - self._costs(scored.edges, scored.positive, prices)
        savings = np.where(scored.present, -worth, worth)
        return scored.edges[np.argsort(-savings, kind="stable")[: np.count_nonzero(savings > 0)]]

    def _costs(self, edges: Ints, positive: Bools, prices: Prices) -> Floats:
        return prices.charges(edges, positive) * self.scales_at(edges)

    def criterion(self, refit: Refit, prices: Prices) -> float:
        costs = self._costs(refit.precision.edges, refit.precision.values < 0, prices)
        return float(self.nobs * refit.loss + costs.sum())

    def _false_edges(self, refit: Refit, prices: Prices) -> float:
        absent = self.pairs - len(refit.edges)
        return float(absent * chdtrc(1, prices.by_sign / self._null_scale(len(refit.edges))).mean())

    def _allowed(self, moves: Ints, current: Refit) -> Ints:
        """Join no two nodes that both have so many neighbours that few rows are left to judge."""
        degree = current.precision.degree
        first, second = np.divmod(moves, self.size)
        roomy = np.minimum(degree[first], degree[second]) < max(1, self.nobs / 5 - 1)
        return moves[roomy | np.isin(moves, current.edges)]

    def _null_scale(self, edges: int) -> float:
        """The mean of an absent edge's likelihood ratio statistic, with Bartlett's correction."""
        nobs = self.nobs
        return RANK_INFLATION * nobs / max(nobs - 2.5 - 2 * edges / self.size, 1.0)


def _batches(moves: Ints, size: int) -> Iterator[Ints]:
    """Ever smaller sets of moves to try at once. Moves that share a node disturb each other."""
    # At one move a node, a very dense start would take dozens of rounds. Elsewhere such small
    # steps end at a better graph.
    if len(moves) > 8 * size:
        yield moves[: len(moves) // 4]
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
