"""Predictions with intervals, for the mean and for a new observation."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from addmod.arrays import Floats
from addmod.errors import check_number
from addmod.formula import NewRows
from addmod.inference.fit import Fit, Linear

_VALUES_AT_ONCE = 2**20


def linear_predictor(fit: Fit, rows: NewRows, extrapolate: str) -> Linear:
    """`rows` have the variables of the fit's basis."""
    basis, count, parts = fit.basis, rows.covariates.shape[1], []
    step = max(_VALUES_AT_ONCE // max(basis.width, 1), 1000)
    for some in (slice(start, start + step) for start in range(0, max(count, 1), step)):
        part = NewRows(rows.index, rows.covariates[:, some], rows.parametric[:, some], None, None)
        found = fit.linear(basis.columns(np.arange(len(basis) + 1), part, extrapolate))
        parts.append([found.estimate, found.shift, found.variance])
    estimate, shift, variance = np.hstack(parts)
    offset = 0.0 if rows.offset is None else rows.offset
    return Linear(estimate + offset, shift, variance + fit.omitted, fit.df)


@dataclass(frozen=True, repr=False)
class Prediction:
    """What `get_prediction` returns. `summary_frame()` holds all of it."""

    _index: pd.Index
    _family: Any
    _linear: Linear
    _error: Floats  # the standard error of the linear predictor that is reported
    _dispersion: Floats  # of each new observation, with its weight
    _weights: Floats

    @property
    def predicted_mean(self) -> pd.Series:
        return pd.Series(self._family.mean(self._linear.estimate), self._index, name="mean")

    @property
    def se_mean(self) -> pd.Series:
        """The root mean squared error of the mean, which includes the bias of shrinkage."""
        error = self._error * np.abs(self._family.slope(self._linear.estimate))
        return pd.Series(error, self._index, name="mean_se")

    def conf_int(self, obs: bool = False, alpha: float = 0.05) -> pd.DataFrame:
        """Intervals for the mean or, with `obs`, for a new observation."""
        check_number("alpha", alpha, 0, 1, strict=True)
        family, linear = self._family, self._linear
        mean, slope = family.mean(linear.estimate), family.slope(linear.estimate)
        if not obs:
            ends = np.sort([family.mean(end) for end in linear.interval(alpha)], axis=0)
        elif family.allows_negative:
            noise, df = family.noise(self._dispersion, self._weights)
            linear, variance = (
                replace(linear, df=np.minimum(linear.df, df)),
                linear.variance * slope**2 + noise,
            )
            noisy = replace(linear, estimate=mean, shift=linear.shift * slope, variance=variance)
            ends = np.array(noisy.interval(alpha))
        else:
            variance = self._dispersion * family.variance(mean) + self.se_mean.to_numpy() ** 2
            levels = np.array([[alpha / 2], [1 - alpha / 2]])
            with np.errstate(all="ignore"):
                ends = family.quantile(levels, mean, variance, self._weights)
        return pd.DataFrame(ends.T, self._index, ["lower", "upper"])

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """statsmodels' columns: `mean`, `mean_se`, and the ends of `mean_ci` and of `obs_ci`."""
        mean = self.conf_int(alpha=alpha).add_prefix("mean_ci_")
        observation = self.conf_int(obs=True, alpha=alpha).add_prefix("obs_ci_")
        return pd.concat([self.predicted_mean, self.se_mean, mean, observation], axis=1)

    def __repr__(self) -> str:
        return f"<Prediction of {len(self._index):,} rows: see summary_frame()>"
