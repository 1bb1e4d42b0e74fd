"""Whether groups share their partial correlations, by permuting the rows among them.

Each group's correlations are turned into partial correlations by one Newton step from the same
pilot, that of all rows, so that no permutation needs a graph of its own.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from addmod.arrays import Floats, Ints
from addmod.copula.estimate import LEAST_ROWS, CorrelationEstimate
from addmod.copula.scores import Scores
from addmod.models.graph.inference import Pilot
from addmod.runtime.progress import progress

PERMUTATIONS = 999
_BATCH = 100
_PLAINLY_NOT = 0.2  # a p-value that further permutations would not bring to any usual level


@dataclass(frozen=True, eq=False)
class GroupTest:
    pvalue: float
    permutations: int
    estimates: Floats  # group by pair
    pvalues: Floats  # by pair, adjusted over all pairs


def pool(groups: Sequence[CorrelationEstimate]) -> CorrelationEstimate:
    """All rows in one estimate, with each group's own margins removed as far as ties allow."""
    first, counts = groups[0], [group.nobs for group in groups]
    scores = np.hstack([group.scores.values for group in groups])
    values = np.hstack([group.values for group in groups])
    values = np.where(first.coarse[:, None], values, scores)
    pooled = CorrelationEstimate(values, first.method, sum(counts), first.coarse)
    if not any(group.residuals for group in groups):
        return pooled
    series = np.average([group.scores.series for group in groups], axis=0, weights=counts)
    by_row = np.concatenate([group.scores.by_row() for group in groups], axis=2)
    residuals = Scores(scores, first.coarse, series, by_row if first.coarse.any() else None)
    count = sum(group.covariate_count for group in groups)
    return replace(pooled, residuals=residuals, covariate_count=count)


def compare_groups(
    groups: Sequence[CorrelationEstimate],
    own_pilots: Sequence[Pilot],
    pooled: CorrelationEstimate,
    pilot: Pilot,
    seed: int,
) -> GroupTest:
    statistic = _Statistic(pooled, pilot)
    estimates, weights = statistic.estimates(groups, [pilot] * len(groups))
    observed = _heterogeneity(estimates, weights)
    totals = [(observed.sum(), observed.max())]
    ends = np.cumsum([group.nobs for group in groups])[:-1]
    for order in progress(pooled.shuffled_rows(seed, PERMUTATIONS), "Permutations"):
        totals.append(statistic.totals(np.split(order, ends)))
        if len(totals) % _BATCH == 0 and _any_difference(totals) > _PLAINLY_NOT:
            break
    # Large differences in some pairs disturb the common pilot's step for others, but not a
    # group's own. So the groups' own estimates must give at least half the evidence.
    own = statistic.estimates(groups, own_pilots)[0]
    evidence = np.minimum(observed, 2 * _heterogeneity(own, weights))
    largest = np.sort([largest for _, largest in totals[1:]])
    pvalues = 1 - np.searchsorted(largest, evidence) / len(totals)
    known = weights > 0
    pvalues[known.sum(axis=0) < 2] = np.nan
    return GroupTest(_any_difference(totals), len(largest), np.where(known, own, np.nan), pvalues)


class _Statistic:
    def __init__(self, pooled: CorrelationEstimate, pilot: Pilot) -> None:
        # A group's own residuals lose rows to its covariates. Those of a permuted group do not.
        self.pooled, self.pilot = replace(pooled, covariate_count=0), pilot
        self.pairs = np.triu_indices(pooled.size, 1)
        self.squares = pilot.weights * pilot.weights
        self.shrinkage = (1 - pilot.partial_correlations[self.pairs] ** 2) ** 2

    def totals(self, samples: Sequence[Ints]) -> tuple[float, float]:
        groups = [self.pooled.take(rows) for rows in samples]
        statistics = _heterogeneity(*self.estimates(groups, [self.pilot] * len(groups)))
        return statistics.sum(), statistics.max()

    def estimates(
        self, groups: Sequence[CorrelationEstimate], pilots: Sequence[Pilot]
    ) -> tuple[Floats, Floats]:
        """Each group's partial correlations, and one over their variances."""
        estimates = [
            pilot.corrected(group.correct_for_ties(group.of_scores)[0])[self.pairs]
            for group, pilot in zip(groups, pilots, strict=True)
        ]
        return np.array(estimates), np.array([self._weights(group) for group in groups])

    def _weights(self, group: CorrelationEstimate) -> Floats:
        first, second = self.pairs
        inflation = 1 + self.squares @ group.total_noise / self.pilot.precision.diagonal()
        variances = inflation[first] * inflation[second] - 1 + self.shrinkage
        rows = (group.nobs - group.covariate_count - 1) / group.design_effects[self.pairs]
        return np.where(group.counts[self.pairs] >= LEAST_ROWS, rows / variances, 0.0)


def _heterogeneity(estimates: Floats, weights: Floats) -> Floats:
    """Cochran's Q for each pair. With two groups it is the squared z of their difference."""
    mean = (weights * estimates).sum(axis=0) / np.maximum(weights.sum(axis=0), 1e-300)
    return np.asarray((weights * (estimates - mean) ** 2).sum(axis=0))


def _any_difference(totals: Sequence[tuple[float, float]]) -> float:
    """The sum finds many small differences, and the maximum one large one. Take the rarer."""
    rarity = pd.DataFrame(totals).rank(method="max", ascending=False).to_numpy().min(axis=1)
    return float(np.mean(rarity <= rarity[0]))
