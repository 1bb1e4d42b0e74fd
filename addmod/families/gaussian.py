"""The normal distribution. With the identity link it may have several responses."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from addmod.arrays import Bools, Floats
from addmod.families.base import Curvature, Family, refuse_labels
from addmod.families.glm import GLMFamily
from addmod.formula import DesignFrame
from addmod.records import storable


@storable("gaussian")
@dataclass(frozen=True)
class Gaussian(GLMFamily):
    name = "gaussian"
    title = statsmodels_name = "Gaussian"
    default_link = "Identity"
    estimates_scale = allows_negative = True

    @property
    def is_linear(self) -> bool:
        return self.link == "Identity"

    def read(self, frame: DesignFrame) -> DesignFrame:
        refuse_labels(frame)
        return frame

    def suited_to(self, frame: DesignFrame) -> Family:
        return self

    def variance(self, mean: Floats) -> Floats:
        return np.ones_like(mean)

    def unit_deviance(self, y: Floats, mean: Floats) -> Floats:
        return (y - mean) ** 2

    def start(self, y: Floats, weights: Floats, offset: Floats) -> Floats:
        if self.is_linear:
            return (y - offset) @ weights / weights.sum()
        return super().start(y, weights, offset)

    def deviance(self, y: Floats, eta: Floats, weights: Floats) -> Floats:
        residual = y - self.mean(eta)
        return np.einsum("ki,ki,i->i", residual, residual, weights)

    def curvature(
        self, y: Floats, eta: Floats, weights: Floats, *, expected: bool = False
    ) -> Curvature:
        if self.is_linear:
            return Curvature((y - eta) * weights, weights)
        return super().curvature(y, eta, weights, expected=expected)

    def noise(self, dispersion: Floats, weights: Floats) -> tuple[Floats, float]:
        """The squared scale of a new observation, and the df of its t distribution."""
        return dispersion, np.inf

    def allows(self, eta: Floats) -> bool:
        return self.is_linear or super().allows(eta)

    def likeliest_scale(self, mean_deviance: float, scale: float) -> float:
        return self.scale or mean_deviance

    def log_likelihood(self, y: Floats, eta: Floats, weights: Floats, scale: float) -> float:
        squares = self.deviance(y, eta, weights).sum() / scale
        return float(np.log(weights / (2 * np.pi * scale)).sum() - squares) / 2

    def mean(self, eta: Floats) -> Floats:
        return eta if self.is_linear else super().mean(eta)

    def slope(self, eta: Floats) -> Floats:
        return np.ones_like(eta) if self.is_linear else super().slope(eta)

    def outcomes(self, y: Floats) -> Bools:
        return np.ones((1, y.shape[1]), bool)
