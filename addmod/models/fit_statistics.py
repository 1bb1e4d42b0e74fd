"""How well a single response is fitted, in statsmodels' terms."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from addmod.arrays import Floats
from addmod.solvers.compress import Observations
from addmod.solvers.families import Family, is_overdispersed
from addmod.solvers.null_model import null_predictor
from addmod.storable import storable


@storable("statistics")
@dataclass(frozen=True)
class FitStatistics:
    deviance: float
    null_deviance: float
    pearson_chi2: float
    llf: float
    llnull: float
    scale: float


def fit_statistics(
    rows: Observations, family: Family, eta: Floats, edf: float, *, intercept: bool
) -> FitStatistics:
    y, weights = rows.response[0], rows.weights
    mean, residual_df = family.mean(eta), max(len(y) - edf, 1e-3)
    deviance = float(family.deviance(y, eta) @ weights)
    null = null_predictor(family, y, weights, rows.offset) if intercept else rows.offset
    pearson = float((y - mean) ** 2 / family.variance(mean) @ weights)
    scale = pearson / residual_df
    binary = family.name == "binomial" and bool((weights == 1).all())
    if not family.has_free_scale and (binary or not is_overdispersed(scale, residual_df)):
        scale = 1.0
    null_deviance = float(family.deviance(y, null) @ weights)
    llf = _log_likelihood(family, y, mean, weights, deviance, scale)
    llnull = _log_likelihood(family, y, family.mean(null), weights, null_deviance, scale)
    if family.is_linear and null_deviance <= 1e-28 * (y**2 @ weights):
        null_deviance = 0.0  # A constant response leaves only rounding error to explain.
    return FitStatistics(deviance, null_deviance, pearson, llf, llnull, scale)


def _log_likelihood(
    family: Family, y: Floats, mean: Floats, weights: Floats, deviance: float, scale: float
) -> float:
    if family.name == "gaussian":
        variance = max(deviance / len(y), 1e-300)
        return float(np.log(weights).sum() - len(y) * (np.log(2 * np.pi * variance) + 1)) / 2
    model = family.statsmodels
    with np.errstate(all="ignore"):
        if family.name == "binomial" and ((y > 0) & (y < 1)).any():
            from scipy.special import gammaln

            ways = gammaln(weights + 1) - gammaln(weights * y + 1) - gammaln(weights * (1 - y) + 1)
            return float(ways.sum() + (y * np.log(mean) + (1 - y) * np.log1p(-mean)) @ weights)
        own_scale = scale if family.has_free_scale else 1.0
        return float(model.loglike(y, mean, var_weights=weights, scale=own_scale))
