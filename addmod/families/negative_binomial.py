"""Counts whose variance is mean + alpha mean^2."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from addmod.arrays import Floats
from addmod.families.base import Family, Total
from addmod.families.poisson import Poisson
from addmod.formula import DesignFrame
from addmod.records import storable

_LOG_RANGE = np.log(1e-6), np.log(1e3)
_STEP = 1e-2  # of the finite differences in log alpha
_TOLERANCE = 1e-4


@storable("negative_binomial")
@dataclass(frozen=True)
class NegativeBinomial(Poisson):
    estimated: bool = False  # whether alpha is estimated, and not given

    name = "negative_binomial"
    title = "negative binomial"
    statsmodels_name = "NegativeBinomial"
    parameter_name = "alpha"

    @property
    def alpha(self) -> float:
        return self.parameter or 1.0

    def suited_to(self, frame: DesignFrame) -> Family:
        family = super().suited_to(frame)
        # From a small alpha, terms are found before their effects can pass for dispersion.
        return family if self.parameter else replace(family, parameter=0.1, estimated=True)  # type: ignore[call-arg]

    def variance(self, mean: Floats) -> Floats:
        return mean + self.alpha * mean**2

    def unit_deviance(self, y: Floats, mean: Floats) -> Floats:
        size = 1 / self.alpha
        own = y * np.log(np.maximum(y / mean, 1e-300))
        return 2 * np.maximum(own - (y + size) * np.log((y + size) / (mean + size)), 0)

    def excess_kurtosis(self, mean: Floats, size: Floats) -> Floats:
        return (6 * self.alpha + 1 / np.maximum(self.variance(mean), 1e-100)) / size

    def _newton_weights(self, y: Floats, eta: Floats, score: Floats, information: Floats) -> Floats:
        if self.link != "Log":
            return information
        ratio = (1 + self.alpha * y) / (1 + self.alpha * self.mean(eta))
        return information * np.maximum(ratio, 0.2)

    @property
    def has_unknowns(self) -> bool:
        return self.estimated

    @property
    def may_be_overdispersed(self) -> bool:
        return super().may_be_overdispersed and not self.estimated

    def for_null_model(self) -> Family:
        return replace(self, estimated=False, scale=1.0)

    def refitted(self, total: Total, edf: float) -> Family:
        """Newton's method on the log of alpha, at the fitted means."""
        if not self.estimated:
            return self
        first = log_alpha = float(np.log(self.alpha))
        for _ in range(30):
            below, at, above = total(partial(self._likelihoods, log_alpha))
            slope, bend = (above - below) / (2 * _STEP), (2 * at - above - below) / _STEP**2
            step = slope / bend if bend > abs(slope) / 2 else 2 * np.sign(slope)
            before, log_alpha = log_alpha, float(np.clip(log_alpha + step, *_LOG_RANGE))
            if abs(log_alpha - before) < 0.03:  # The error is about the square of the last step.
                break
        # Near zero, alpha is known only to within a small absolute amount.
        settled = abs(np.exp(log_alpha) - np.exp(first)) < _TOLERANCE * (self.alpha + 0.1)
        return self if settled else replace(self, parameter=float(np.exp(log_alpha)))

    def _likelihoods(self, log_alpha: float, y: Floats, eta: Floats, weights: Floats) -> Floats:
        from scipy.special import betaln

        size, mean = np.exp(-log_alpha + _STEP * np.array([[1], [0], [-1]])), self.mean(eta)
        ways = -betaln(y + 1, size) - np.log(y + size)
        return (ways - y * np.log(size) - (y + size) * np.log1p(mean / size)) @ weights
