"""Exponential families: a link, a variance function and a deviance for each row."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from addmod.arrays import Bools, Floats
from addmod.errors import DataError
from addmod.families.base import Curvature, Family, refuse_labels, refuse_rows
from addmod.formula import DesignFrame
from addmod.formula.wording import quote

# The linear predictors within which each link neither overflows nor leaves the mean's range.
LINKS = {
    "Identity": (1e-100, 1e100),
    "Log": (-100.0, 100.0),
    "InversePower": (1e-50, 1e50),
    "InverseSquared": (1e-50, 1e50),
    "Sqrt": (1e-50, 1e50),
}


@dataclass(frozen=True)
class GLMFamily(Family):
    """A subclass gives `variance` and `unit_deviance`. Weights are statsmodels' `var_weights`."""

    default_link = "Log"
    links: ClassVar[dict[str, tuple[float, float]]] = LINKS
    statsmodels_name: ClassVar[str] = ""  # if statsmodels has this family
    allows_zero: ClassVar[bool] = True

    def variance(self, mean: Floats) -> Floats:
        raise NotImplementedError

    def unit_deviance(self, y: Floats, mean: Floats) -> Floats:
        return self.statsmodels.resid_dev(y, mean) ** 2

    def quantile(self, levels: Floats, mean: Floats, variance: Floats, weights: Floats) -> Floats:
        """Level by row: of a new observation, from a distribution of this kind."""
        raise NotImplementedError

    def probabilities(
        self, y: Floats, mean: Floats, weights: Floats, scale: float
    ) -> tuple[Floats, Floats] | None:
        """The chance of a smaller response, and of one that is no larger; None if unknown."""
        return None

    @cached_property
    def _link(self) -> Any:
        from statsmodels.genmod.families import links

        return getattr(links, self.link)()

    @cached_property
    def statsmodels(self) -> Any:
        from statsmodels.genmod import families

        parameters = [self.parameter] if self.parameter_name else []
        return getattr(families, self.statsmodels_name)(self._link, *parameters, check_link=False)

    @property
    def largest_variance(self) -> float:
        return np.inf if self.links[self.link][0] > 0 else super().largest_variance

    def read(self, frame: DesignFrame) -> DesignFrame:
        refuse_labels(frame)
        y = frame.response[0]
        if self.allows_zero:
            refuse_rows(frame, y < 0, f"cannot be negative in the {self.title} family")
        else:
            refuse_rows(frame, y <= 0, f"must be positive in the {self.title} family")
        return frame

    def suited_to(self, frame: DesignFrame) -> Family:
        if not frame.response.any():
            raise DataError(
                f"The response {quote(frame.response_names[0])} is zero in every row, so the "
                f"{self.title} family has no mean to fit."
            )
        return self

    def start(self, y: Floats, weights: Floats, offset: Floats) -> Floats:
        weights = weights / weights.sum()
        centre = offset @ weights
        level = self.predictor(np.maximum(y @ weights, 1e-10)) - centre
        if self.link == "Log":  # A wide range of offsets would put the mean far too high.
            level -= np.log(np.exp(np.minimum(offset - centre, 100)) @ weights)
        return level

    def deviance(self, y: Floats, eta: Floats, weights: Floats) -> Floats:
        return self.unit_deviance(y[0], self.mean(eta[0])) * weights

    def working(self, y: Floats, eta: Floats) -> tuple[Floats, Floats]:
        """Each row's score and Fisher information, for a weight of one."""
        mean = self.mean(eta)
        slope = mean if self.link == "Log" else self.slope(eta)
        ratio = slope / self.variance(mean)
        return (y - mean) * ratio, slope * ratio

    def curvature(
        self, y: Floats, eta: Floats, weights: Floats, *, expected: bool = False
    ) -> Curvature:
        score, information = self.working(y[0], eta[0])
        used = information if expected else self._newton_weights(y[0], eta[0], score, information)
        return Curvature((score * weights)[None], used * weights, used is information)

    def _newton_weights(self, y: Floats, eta: Floats, score: Floats, information: Floats) -> Floats:
        """Under a log link the loss's own curvature can be far from the information."""
        if self.link != "Log":
            return information
        return np.maximum((score - self.working(y, eta + 1e-5)[0]) / 1e-5, information / 5)

    def allows(self, eta: Floats) -> bool:
        return bool(((self._clip(eta) == eta) | (eta < 0) & (self.link == "Log")).all())

    def pearson(self, y: Floats, eta: Floats, weights: Floats) -> float:
        mean = self.mean(eta)
        return float(((y - mean) ** 2 / self.variance(mean) @ weights).sum())

    def log_likelihood(self, y: Floats, eta: Floats, weights: Floats, scale: float) -> float:
        if not self.statsmodels_name:
            return super().log_likelihood(y, eta, weights, scale)
        own = scale if self.estimates_scale else 1.0
        with np.errstate(all="ignore"):
            return float(self.statsmodels.loglike(y[0], self.mean(eta[0]), weights, scale=own))

    def mean(self, eta: Floats) -> Floats:
        inverse = np.exp if self.link == "Log" else self._link.inverse
        return inverse(self._clip(eta))

    def slope(self, eta: Floats) -> Floats:
        derivative = np.exp if self.link == "Log" else self._link.inverse_deriv
        return derivative(self._clip(eta))

    def predictor(self, mean: Floats) -> Floats:
        return np.log(mean) if self.link == "Log" else self._link(mean)

    def outcomes(self, y: Floats) -> Bools:
        return y > 0

    def _clip(self, eta: Floats) -> Floats:
        low, high = self.links[self.link]
        return np.minimum(np.maximum(eta, low), high)
