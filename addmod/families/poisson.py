"""Counts, and rates whose weights are exposures."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from addmod.arrays import Floats
from addmod.families.counts import CountFamily, whole_counts
from addmod.records import storable


@storable("poisson")
@dataclass(frozen=True)
class Poisson(CountFamily):
    name = "poisson"
    title = statsmodels_name = "Poisson"

    def variance(self, mean: Floats) -> Floats:
        return mean

    def unit_deviance(self, y: Floats, mean: Floats) -> Floats:
        return 2 * np.maximum(y * np.log(np.maximum(y / mean, 1e-300)) - y + mean, 0)

    def excess_kurtosis(self, mean: Floats, size: Floats) -> Floats:
        return 1 / np.maximum(mean * size, 1e-100)

    def _newton_weights(self, y: Floats, eta: Floats, score: Floats, information: Floats) -> Floats:
        return information

    def quantile(self, levels: Floats, mean: Floats, variance: Floats, weights: Floats) -> Floats:
        from scipy import stats

        excess = np.maximum(variance * weights / mean - 1, 1e-8)
        return stats.nbinom.ppf(levels, mean * weights / excess, 1 / (1 + excess)) / weights

    def probabilities(
        self, y: Floats, mean: Floats, weights: Floats, scale: float
    ) -> tuple[Floats, Floats] | None:
        """Overdispersed counts are set against a negative binomial of equal variance."""
        from scipy import stats

        if (found := whole_counts(y, weights)) is None:
            return None
        counts, expected = found[0] - np.array([[1.0], [0.0]]), mean * found[1]
        inflation = scale * self.variance(mean) / mean
        if (inflation < 1 + 1e-6).all():
            return tuple(stats.poisson.cdf(counts, expected))
        inflation = np.maximum(inflation, 1 + 1e-6)
        return tuple(stats.nbinom.cdf(counts, expected / (inflation - 1), 1 / inflation))


@storable("quasipoisson")
@dataclass(frozen=True)
class QuasiPoisson(Poisson):
    name = "quasipoisson"
    title = "quasi-Poisson"
    estimates_scale = True

    def log_likelihood(self, y: Floats, eta: Floats, weights: Floats, scale: float) -> float:
        return np.nan
