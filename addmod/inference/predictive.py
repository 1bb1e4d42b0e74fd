"""Quantiles of a new observation, from a distribution of its family's kind with given moments."""

from __future__ import annotations

import numpy as np

from addmod.arrays import Floats
from addmod.families.base import Family


def predictive_quantile(
    family: Family, levels: Floats, mean: Floats, variance: Floats, weights: Floats
) -> Floats:
    """Level by row. A count or a proportion is one of `weights` exposures or trials."""
    from scipy import stats

    power = family.parameter or 0.0
    with np.errstate(all="ignore"):
        if family.name == "binomial":
            # Extra variance is had from fewer trials. The ends go out to possible proportions.
            trials = np.maximum(np.floor(mean * (1 - mean) / variance), 1)
            whole = np.maximum(np.round(weights), 1)
            counts = stats.binom.ppf(levels, trials, mean) / trials * whole
            return np.where(levels < 0.5, np.floor(counts + 1e-9), np.ceil(counts - 1e-9)) / whole
        if family.name in ("poisson", "negative_binomial"):
            excess = np.maximum(variance * weights / mean - 1, 1e-8)
            return stats.nbinom.ppf(levels, mean * weights / excess, 1 / (1 + excess)) / weights
        if family.name == "inverse_gaussian":
            shape = mean**3 / variance
            return stats.invgauss.ppf(levels, mean / shape, scale=shape)
        positive = np.ones_like(mean)
        if family.name == "tweedie" and 1 < power < 2:
            positive = -np.expm1(-(mean**2) / (variance * (2 - power)))
        own_mean = mean / positive
        scale = np.maximum((variance + mean**2) / mean - own_mean, 1e-12 * own_mean)
        own_levels = np.maximum(1 - (1 - levels) / positive, 0)
        return stats.gamma.ppf(own_levels, own_mean / scale, scale=scale)
