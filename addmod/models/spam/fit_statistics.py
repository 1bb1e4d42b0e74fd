"""How well a single response is fitted, in statsmodels' terms. All come from sums over rows."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from addmod.arrays import Floats
from addmod.engine.default_fit import null_fit
from addmod.engine.likelihood import Likelihood
from addmod.families.base import Family
from addmod.models.regression.training import Training
from addmod.records import storable


@storable("statistics")
@dataclass(frozen=True)
class FitStatistics:
    deviance: float
    null_deviance: float
    pearson_chi2: float
    llf: float
    llnull: float
    scale: float
    events: float | None = None  # the weighted total of the response


def fit_statistics(training: Training) -> FitStatistics:
    rows, family, estimate = training.rows, training.family, training.estimate
    total = partial(Likelihood(rows, family, estimate.basis).total, estimate.coefs.ravel())
    deviance, pearson, squares, events = total(partial(_fit_sums, family))
    scale = family.dispersion(total, pearson, max(rows.nobs - estimate.edf.sum(), 1e-3))

    fixed, held = training.basis.fixed, rows.observations
    means = fixed.columns(held.parametric) @ held.weights / held.weights.sum()
    # The columns are orthonormal, so their means have length one if they span the constant.
    constant = fixed.without_slopes(intercept=bool(means @ means > 0.999))
    null_family = family.for_null_model()
    null = null_fit(
        Likelihood(rows, null_family, training.basis), replace(training.basis, fixed=constant)
    )
    null_total = partial(null.mode.likelihood.total, null.mode.coefs)
    null_family = null.mode.likelihood.family
    null_deviance = null_total(partial(_fit_sums, null_family))[0]

    def log_likelihood(own: Family, own_total: partial, own_deviance: float) -> float:
        dispersion = own.likeliest_scale(own_deviance / rows.nobs, scale)
        return float(own_total(partial(own.log_likelihood, scale=max(dispersion, 1e-300))))

    likelihoods = (
        log_likelihood(family, total, deviance),
        log_likelihood(null_family, null_total, null_deviance),
    )
    # A constant response leaves only rounding error to explain.
    varies = not family.is_linear or null_deviance > 1e-26 * squares
    return FitStatistics(
        float(deviance),
        float(null_deviance * varies),
        float(pearson),
        *likelihoods,
        float(scale),
        float(events),
    )


def _fit_sums(family: Family, y: Floats, eta: Floats, weights: Floats) -> Floats:
    fit = y, eta, weights
    return np.array(
        [family.deviance(*fit).sum(), family.pearson(*fit), y[0] ** 2 @ weights, y[0] @ weights]
    )
