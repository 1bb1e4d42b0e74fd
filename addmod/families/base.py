"""Response distributions: statsmodels' families, kept within their numerical range."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from addmod.arrays import Floats
from addmod.errors import OptionError, check_choice
from addmod.storage.records import storable

# Each name's class in statsmodels, and its link when given by name.
_FAMILIES = {
    "gaussian": ("Gaussian", "Identity"),
    "binomial": ("Binomial", "Logit"),
    "poisson": ("Poisson", "Log"),
    "negative_binomial": ("NegativeBinomial", "Log"),
    "gamma": ("Gamma", "Log"),
    "tweedie": ("Tweedie", "Log"),
    "inverse_gaussian": ("InverseGaussian", "Log"),
}
_ALIASES = {"normal": "gaussian", "logistic": "binomial"} | dict.fromkeys(
    ("nb", "negbin", "negativebinomial"), "negative_binomial"
)

# The linear predictors within which each link neither overflows nor leaves the mean's range.
_POSITIVE = (1e-100, 1e100)
_LINKS = {
    "Identity": _POSITIVE,
    "Log": (-100.0, 100.0),
    "Logit": (-30.0, 30.0),
    "Probit": (-7.5, 7.5),
    "CLogLog": (-30.0, 3.4),
    "LogLog": (-3.4, 30.0),
    "Cauchy": (-1e12, 1e12),
    "InversePower": (1e-50, 1e50),
    "InverseSquared": (1e-50, 1e50),
    "Sqrt": (1e-50, 1e50),
}
_FOR_PROPORTIONS = ("Logit", "Probit", "CLogLog", "LogLog", "Cauchy")
_POWERS = {1: "Identity", 0.5: "Sqrt", -1: "InversePower", -2: "InverseSquared"}


@storable("family")
@dataclass(frozen=True)
class Family:
    name: str = "gaussian"
    link: str = "Identity"
    # The negative binomial's alpha (None until it is estimated), or Tweedie's variance power.
    parameter: float | None = None

    @property
    def title(self) -> str:
        proper = self.name in ("gaussian", "poisson", "gamma", "tweedie")
        return self.name.title() if proper else self.name.replace("_", " ").replace("gau", "Gau")

    @property
    def is_linear(self) -> bool:
        return self.name == "gaussian" and self.link == "Identity"

    @property
    def has_free_scale(self) -> bool:
        return self.name not in ("binomial", "poisson", "negative_binomial")

    @cached_property
    def statsmodels(self) -> Any:
        from statsmodels.genmod import families

        keyword = {"negative_binomial": "alpha", "tweedie": "var_power"}.get(self.name)
        link = getattr(families.links, self.link)()
        extra = {keyword: self.parameter} if keyword else {}
        return getattr(families, _FAMILIES[self.name][0])(link, check_link=False, **extra)

    def _clip(self, eta: Floats) -> Floats:
        low, high = _LINKS[self.link]
        if self.name == "binomial" and self.link in ("Log", "Identity"):
            low, high = (-30.0, -1e-12) if self.link == "Log" else (1e-12, 1 - 1e-12)
        return np.minimum(np.maximum(eta, low), high)

    def allows(self, eta: Floats) -> bool:
        """Whether every linear predictor stands for a possible mean."""
        if self.name == "binomial" and self.link not in ("Log", "Identity"):
            return True
        return self.is_linear or bool(
            ((self._clip(eta) == eta) | (eta < 0) & (self.link == "Log")).all()
        )

    def mean(self, eta: Floats) -> Floats:
        return eta if self.is_linear else self.statsmodels.link.inverse(self._clip(eta))

    def slope(self, eta: Floats) -> Floats:
        """The derivative of the mean."""
        if self.is_linear:
            return np.ones_like(eta)
        return self.statsmodels.link.inverse_deriv(self._clip(eta))

    def predictor(self, mean: Floats) -> Floats:
        return mean if self.is_linear else self.statsmodels.link(mean)

    def variance(self, mean: Floats) -> Floats:
        return np.ones_like(mean) if self.name == "gaussian" else self.statsmodels.variance(mean)

    def working(self, y: Floats, eta: Floats) -> tuple[Floats, Floats]:
        """Each row's score and Fisher information for its linear predictor."""
        mean, slope = self.mean(eta), self.slope(eta)
        ratio = slope / self.variance(mean)
        return (y - mean) * ratio, slope * ratio

    def observed(self, y: Floats, eta: Floats, score: Floats, information: Floats) -> Floats:
        """The loss's own curvature, which a log link can put far from the information."""
        if self.link != "Log" or self.name == "poisson":
            return information
        return np.maximum((score - self.working(y, eta + 1e-5)[0]) / 1e-5, information / 5)

    def deviance(self, y: Floats, eta: Floats) -> Floats:
        """Row by row."""
        if self.name == "gaussian":
            return (y - self.mean(eta)) ** 2
        return self.statsmodels.resid_dev(y, self.mean(eta)) ** 2


def as_family(family: object) -> Family:
    """Read a name, or one of statsmodels' family objects."""
    if isinstance(family, Family):
        return family
    if isinstance(family, str):
        spelt = family.lower().replace(" ", "_").replace("-", "_")
        name = check_choice("family", _ALIASES.get(spelt, spelt), _FAMILIES)
        return Family(name, _FAMILIES[name][1], 1.5 if name == "tweedie" else None)
    names = {class_name: name for name, (class_name, _) in _FAMILIES.items()}
    if isinstance(family, type) and family.__name__ in names:
        raise OptionError(f"family= needs an instance: write {family.__name__}(), with brackets.")
    if type(family).__name__ not in names or not hasattr(family, "link"):
        raise OptionError(f"family must be a name or a statsmodels family, not {family!r}.")
    links = [base.__name__ for base in type(family.link).__mro__]
    link, name = links[links[0].islower()], names[type(family).__name__]
    if link == "Power":
        link = _POWERS.get(family.link.power, f"Power({family.link.power})")
    allowed = [each for each in _LINKS if name == "binomial" or each not in _FOR_PROPORTIONS]
    check_choice("link", link, allowed)
    parameter = getattr(family, "alpha", getattr(family, "var_power", None))
    return Family(name, link, parameter and float(parameter))


def is_overdispersed(estimate: float, residual_df: float) -> bool:
    """Counts keep their nominal variance unless the data clearly deny it."""
    return bool(estimate > 1 + 3 * np.sqrt(2 / residual_df))
