"""How well a single response is fitted, in statsmodels' terms. All come from sums over rows."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from addmod.arrays import Floats
from addmod.engine.compress import Observations
from addmod.engine.null_model import null_predictor
from addmod.families.base import Family, is_overdispersed
from addmod.models.regression.fit_record import FitRecord
from addmod.models.regression.results import Training
from addmod.storage.records import storable

_MOST_NULL_STEPS = 50
_NULL_TOLERANCE = 1e-3  # The error is about the square of the last step.

Predictor = Callable[[Observations], Floats]


@storable("statistics")
@dataclass(frozen=True)
class FitStatistics:
    deviance: float
    null_deviance: float
    pearson_chi2: float
    llf: float
    llnull: float
    scale: float


def fit_statistics(training: Training, record: FitRecord, eta: Floats | None) -> FitStatistics:
    """`eta` is the linear predictor of all rows, if it is at hand."""
    rows, family, nobs = training.model._rows, record.family, record.nobs
    residual_df = max(nobs - record.edf.sum(), 1e-3)
    if family.is_linear and not rows.complete:
        return _from_compressed_rows(training, record, residual_df)
    predictor: Predictor = partial(_predictor, record) if eta is None else lambda _: eta
    held, level = rows.observations, 0.0
    if record.basis.fixed.intercept:
        null = null_predictor(family, held.response[0], held.weights, held.offset)
        level = float(np.mean(null - held.offset))
    for _ in range(_MOST_NULL_STEPS):
        sums = rows.total(partial(_fit_sums, family, predictor, level))
        deviance, pearson, squares, weighted, fractions, score, information = sums.tolist()
        if rows.complete or not record.basis.fixed.intercept:
            break
        level += (step := float(np.clip(score / information, -1, 1)))
        if abs(step) < _NULL_TOLERANCE:
            break
    scale, binary = pearson / residual_df, family.name == "binomial" and not weighted
    if not family.has_free_scale and (binary or not is_overdispersed(scale, residual_df)):
        scale = 1.0
    likelihood = partial(_log_likelihood, family, scale, fractions > 0)
    sums = rows.total(partial(_likelihood_sums, family, predictor, level, likelihood))
    null_deviance, llf, llnull = sums.tolist()
    statistics = FitStatistics(deviance, null_deviance, pearson, llf, llnull, scale)
    return _profiled(statistics, nobs, squares, family) if family.name == "gaussian" else statistics


def _from_compressed_rows(
    training: Training, record: FitRecord, residual_df: float
) -> FitStatistics:
    """Least squares needs no further pass."""
    problem, basis = training.problem, training.problem.design.basis
    y = centred = problem.response[0]
    residual = y - record.coefs[0] @ problem.design.columns(basis.with_fixed(record.active))
    if basis.fixed.intercept:
        ones = problem.design.columns(np.array([len(basis)]))[0]
        centred = y - (y @ ones) * ones
    deviance, null, squares = (float(v @ v) * problem.total_weight for v in (residual, centred, y))
    half = training.model._rows.log_weights / 2
    statistics = FitStatistics(deviance, null, deviance, half, half, deviance / residual_df)
    return _profiled(statistics, record.nobs, squares, record.family)


def _profiled(given: FitStatistics, nobs: int, squares: float, family: Family) -> FitStatistics:
    """Add to the Gaussian likelihoods the part that depends on the deviance."""
    variances = np.maximum(np.array([given.deviance, given.null_deviance]) / nobs, 1e-300)
    own, null = (-nobs * (np.log(2 * np.pi * variances) + 1) / 2).tolist()
    # A constant response leaves only rounding error to explain.
    varies = not family.is_linear or given.null_deviance > 1e-26 * squares
    return replace(
        given,
        llf=given.llf + own,
        llnull=given.llnull + null,
        null_deviance=given.null_deviance * varies,
    )


def _predictor(record: FitRecord, rows: Observations) -> Floats:
    needed = replace(rows, covariates=rows.covariates[record.needed])
    blocks = np.arange(len(record.basis) + 1)
    return rows.offset + record.basis.values(blocks, record.coefs, needed)[0]


def _fit_sums(family: Family, predictor: Predictor, level: float, rows: Observations) -> Floats:
    y, weights, eta = rows.response[0], rows.weights, predictor(rows)
    mean = family.mean(eta)
    fit = family.deviance(y, eta), (y - mean) ** 2 / family.variance(mean), y**2
    counts = np.count_nonzero(weights != 1), np.count_nonzero((y > 0) & (y < 1))
    null = family.working(y, rows.offset + level)
    return np.array([*(v @ weights for v in fit), *counts, *(v @ weights for v in null)])


def _likelihood_sums(
    family: Family,
    predictor: Predictor,
    level: float,
    likelihood: Callable[[Observations, Floats], float],
    rows: Observations,
) -> Floats:
    null = rows.offset + level
    null_deviance = family.deviance(rows.response[0], null) @ rows.weights
    return np.array([null_deviance, likelihood(rows, predictor(rows)), likelihood(rows, null)])


def _log_likelihood(
    family: Family, scale: float, has_fractions: bool, rows: Observations, eta: Floats
) -> float:
    y, weights, mean = rows.response[0], rows.weights, family.mean(eta)
    if family.name == "gaussian":
        return float(np.log(weights).sum()) / 2
    model = family.statsmodels
    with np.errstate(all="ignore"):
        if family.name == "binomial" and has_fractions:
            from scipy.special import gammaln

            ways = gammaln(weights + 1) - gammaln(weights * y + 1) - gammaln(weights * (1 - y) + 1)
            return float(ways.sum() + (y * np.log(mean) + (1 - y) * np.log1p(-mean)) @ weights)
        own_scale = scale if family.has_free_scale else 1.0
        return float(model.loglike(y, mean, var_weights=weights, scale=own_scale))
