"""Risk estimated from the training fit: Cp, GCV, AIC, BIC and the extended BIC."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from addmod.arrays import Floats, Ints
from addmod.families.base import Family

CRITERIA = ("cp", "gcv", "aic", "bic", "ebic")
EBIC_GAMMA = 0.5


@dataclass(frozen=True)
class Risk:
    """Each criterion by lambda, and the dispersion behind Cp."""

    criteria: dict[str, Floats]
    dispersion: float


def estimate_risk(
    mean_deviance: Floats,
    df: Floats,
    selected: Ints,
    *,
    nobs: int,
    total_weight: float,
    candidates: int,
    family: Family,
) -> Risk:
    """A criterion is NaN where `df` reaches `nobs`.

    The dispersion comes from the fit with the least GCV among those that use at most half the
    degrees of freedom, so that it exists however many terms there are.
    """
    from scipy.special import gammaln

    deviance = np.maximum(mean_deviance * total_weight, 1e-300)
    left = np.where(df < nobs, nobs - df, np.nan)
    gcv = deviance * nobs / left**2
    at = np.argmin(np.where(df <= nobs / 2, gcv, np.inf))
    residual_df = max(nobs - df[at], 1.0)
    dispersion = float(deviance[at] / residual_df)
    clearly_above_one = dispersion > 1 + 3 * np.sqrt(2 / residual_df)
    estimated = family.has_free_scale or (family.may_be_overdispersed and clearly_above_one)
    dispersion = dispersion if estimated else family.scale or 1.0
    fit = (nobs * np.log(deviance / nobs) if estimated else deviance / dispersion) + 0 * left
    bic = fit + np.log(nobs) * df
    models = gammaln(candidates + 1) - gammaln(selected + 1) - gammaln(candidates - selected + 1)
    # Weights are relative for Cp and GCV, which then are in the units of the mean deviance.
    unit = nobs / total_weight
    criteria = {
        "cp": (deviance + 2 * dispersion * df) / nobs * unit,
        "gcv": gcv * unit,
        "aic": fit + 2 * df,
        "bic": bic,
        "ebic": bic + 2 * EBIC_GAMMA * models,
    }
    return Risk(criteria, dispersion)
