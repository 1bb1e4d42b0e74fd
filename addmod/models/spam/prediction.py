"""Predictions with intervals, for the mean and for a new observation."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from addmod.arrays import Floats
from addmod.errors import check_number
from addmod.families.base import Family
from addmod.formula import NewRows
from addmod.inference.predictive import predictive_quantile
from addmod.inference.uncertainty import MeanUncertainty
from addmod.terms.basis import Basis

_VALUES_AT_ONCE = 2**20


def predictor_errors(
    basis: Basis, uncertainty: MeanUncertainty, rows: NewRows, extrapolate: str
) -> tuple[Floats, Floats]:
    """By row: the shift from the linear predictor to its reference, and the variance there."""
    count, step = rows.covariates.shape[1], max(_VALUES_AT_ONCE // max(basis.width, 1), 1000)
    shift = basis.values(np.arange(len(basis) + 1), uncertainty.shift[None], rows, extrapolate)[0]
    variance = np.empty(count)
    for some in (slice(start, start + step) for start in range(0, count, step)):
        part = NewRows(rows.index, rows.covariates[:, some], rows.parametric[:, some], None, None)
        columns = basis.columns(uncertainty.blocks, part, extrapolate)
        variance[some] = uncertainty.covariance.variances(columns)
    return shift, variance + uncertainty.omitted


@dataclass(frozen=True, repr=False)
class Prediction:
    """What `get_prediction` returns. `summary_frame()` holds all of it."""

    _index: pd.Index
    _family: Family
    _eta: Floats
    _shift: Floats
    _variance: Floats
    _error: Floats  # the standard error of `_eta` that is reported
    _dispersion: Floats  # of each new observation, with its weight
    _weights: Floats
    _half_width: Callable[[Floats, Floats, float], Floats]

    @property
    def predicted_mean(self) -> pd.Series:
        return pd.Series(self._family.mean(self._eta), self._index, name="mean")

    @property
    def se_mean(self) -> pd.Series:
        """The root mean squared error of the mean, which includes the bias of shrinkage."""
        error = self._error * np.abs(self._family.slope(self._eta))
        return pd.Series(error, self._index, name="mean_se")

    def conf_int(self, obs: bool = False, alpha: float = 0.05) -> pd.DataFrame:
        """Intervals for the mean or, with `obs`, for a new observation."""
        check_number("alpha", alpha, 0, 1, strict=True)
        family, mean = self._family, self._family.mean(self._eta)
        if not obs:
            reach = self._half_width(self._shift, self._variance, alpha)
            ends = np.sort([family.mean(self._eta - reach), family.mean(self._eta + reach)], axis=0)
        elif family.name == "gaussian":
            slope = family.slope(self._eta)
            variance = self._variance * slope**2 + self._dispersion
            ends = mean + np.outer([-1, 1], self._half_width(self._shift * slope, variance, alpha))
        else:
            variance = self._dispersion * family.variance(mean) + self.se_mean.to_numpy() ** 2
            levels = np.array([[alpha / 2], [1 - alpha / 2]])
            ends = predictive_quantile(family, levels, mean, variance, self._weights)
        return pd.DataFrame(ends.T, self._index, ["lower", "upper"])

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """statsmodels' columns: `mean`, `mean_se`, and the ends of `mean_ci` and of `obs_ci`."""
        mean = self.conf_int(alpha=alpha).add_prefix("mean_ci_")
        observation = self.conf_int(obs=True, alpha=alpha).add_prefix("obs_ci_")
        return pd.concat([self.predicted_mean, self.se_mean, mean, observation], axis=1)

    def __repr__(self) -> str:
        return f"<Prediction of {len(self._index):,} rows: see summary_frame()>"
