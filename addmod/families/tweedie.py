"""Amounts whose variance is a power of the mean: Tweedie, gamma and inverse Gaussian."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from addmod.arrays import Floats
from addmod.families.base import Family
from addmod.families.glm import GLMFamily
from addmod.formula import DesignFrame
from addmod.records import storable

_SERIES_TERMS = 40


@storable("tweedie")
@dataclass(frozen=True)
class Tweedie(GLMFamily):
    name = "tweedie"
    title = statsmodels_name = "Tweedie"
    parameter_name = "power"
    estimates_scale = True

    @property
    def power(self) -> float:
        return 1.5 if self.parameter is None else self.parameter

    @property
    def allows_zero(self) -> bool:  # type: ignore[override]
        return self.power < 2

    def suited_to(self, frame: DesignFrame) -> Family:
        super().suited_to(frame)
        return replace(self, parameter=self.power)

    def variance(self, mean: Floats) -> Floats:
        return mean**self.power

    def quantile(self, levels: Floats, mean: Floats, variance: Floats, weights: Floats) -> Floats:
        """Of a gamma amount, or of zero with the chance that the variance implies."""
        from scipy import stats

        if self.power == 3:
            shape = mean**3 / variance
            return stats.invgauss.ppf(levels, mean / shape, scale=shape)
        positive = np.ones_like(mean)
        if 1 < self.power < 2:
            positive = -np.expm1(-(mean**2) / (variance * (2 - self.power)))
        own_mean = mean / positive
        scale = np.maximum((variance + mean**2) / mean - own_mean, 1e-12 * own_mean)
        own_levels = np.maximum(1 - (1 - levels) / positive, 0)
        return stats.gamma.ppf(own_levels, own_mean / scale, scale=scale)

    def probabilities(
        self, y: Floats, mean: Floats, weights: Floats, scale: float
    ) -> tuple[Floats, Floats] | None:
        from scipy import stats

        dispersion = scale / weights
        if self.power == 2:
            up_to = stats.gamma.cdf(y, 1 / dispersion, scale=mean * dispersion)
        elif self.power == 3:
            up_to = stats.invgauss.cdf(y, mean * dispersion, scale=1 / dispersion)
        elif 1 < self.power < 2:
            up_to = _compound_poisson(y, mean, dispersion, self.power)
        else:
            return None
        return up_to * (y > 0), up_to


@storable("gamma")
@dataclass(frozen=True)
class Gamma(Tweedie):
    name = "gamma"
    title = statsmodels_name = "Gamma"
    parameter_name = ""
    power = 2.0

    def unit_deviance(self, y: Floats, mean: Floats) -> Floats:
        ratio = y / mean
        return 2 * np.maximum(ratio - 1 - np.log(ratio), 0)


@storable("inverse_gaussian")
@dataclass(frozen=True)
class InverseGaussian(Tweedie):
    name = "inverse_gaussian"
    title = "inverse Gaussian"
    statsmodels_name = "InverseGaussian"
    parameter_name = ""
    power = 3.0


def _compound_poisson(y: Floats, mean: Floats, dispersion: Floats, power: float) -> Floats:
    """Tweedie's distribution function: a Poisson number of gamma amounts."""
    from scipy import special, stats

    rate = mean ** (2 - power) / (dispersion * (2 - power))
    shape, size = (2 - power) / (power - 1), dispersion * (power - 1) * mean ** (power - 1)
    first = np.floor(np.maximum(rate - 6 * np.sqrt(rate), 0))
    stride = np.ceil(12 * np.sqrt(rate) / _SERIES_TERMS)  # A long series is smooth: sample it.
    total, mass = np.zeros(len(y)), np.zeros(len(y))
    for term in range(_SERIES_TERMS):
        count = first + term * stride
        chance = stats.poisson.pmf(count, rate)
        within = special.gammainc(np.maximum(count, 1) * shape, y / size)
        total, mass = total + chance * np.where(count > 0, within, 1.0), mass + chance
    return total / mass
