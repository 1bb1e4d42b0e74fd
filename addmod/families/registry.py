"""The families that `family=` can name."""

from __future__ import annotations

from dataclasses import replace

from addmod.errors import OptionError, check_choice, check_number
from addmod.families.base import Family
from addmod.families.binomial import Binomial, QuasiBinomial
from addmod.families.gaussian import Gaussian
from addmod.families.glm import GLMFamily
from addmod.families.negative_binomial import NegativeBinomial
from addmod.families.poisson import Poisson, QuasiPoisson
from addmod.families.tweedie import Gamma, InverseGaussian, Tweedie

_CLASSES: tuple[type[Family], ...] = (
    Gaussian,
    Binomial,
    Poisson,
    NegativeBinomial,
    Gamma,
    Tweedie,
    InverseGaussian,
    QuasiPoisson,
    QuasiBinomial,
)
FAMILIES = {each.name: each for each in _CLASSES}

_ALIASES = (
    {"normal": "gaussian", "logistic": "binomial", "inverse.gaussian": "inverse_gaussian"}
    | {"quasi_poisson": "quasipoisson", "quasi_binomial": "quasibinomial"}
    | dict.fromkeys(("nb", "negbin", "negativebinomial"), "negative_binomial")
)
_POWERS = {1: "Identity", 0.5: "Sqrt", -1: "InversePower", -2: "InverseSquared"}


def as_family(family: object, scale: float | None = None) -> Family:
    """Read a name, or one of statsmodels' family objects. `scale` fixes the dispersion."""
    if isinstance(family, str):
        spelt = family.lower().replace(" ", "_").replace("-", "_")
        kind = FAMILIES[check_choice("family", _ALIASES.get(spelt, spelt), FAMILIES)]
        found = kind(kind.default_link)
    else:
        found = family if isinstance(family, Family) else _from_statsmodels(family)
    if scale is None:
        return found
    return replace(found, scale=check_number("scale", scale, 0, strict=True))


def _from_statsmodels(family: object) -> Family:
    glms = [each for each in _CLASSES if issubclass(each, GLMFamily)]
    kinds = {each.statsmodels_name: each for each in reversed(glms)}
    if isinstance(family, type) and family.__name__ in kinds:
        raise OptionError(f"family= needs an instance: write {family.__name__}(), with brackets.")
    if type(family).__name__ not in kinds or not hasattr(family, "link"):
        raise OptionError(f"family must be a name or a statsmodels family, not {family!r}.")
    links = [base.__name__ for base in type(family.link).__mro__]
    link, kind = links[links[0].islower()], kinds[type(family).__name__]
    if link == "Power":
        link = _POWERS.get(family.link.power, f"Power({family.link.power})")
    parameter = getattr(family, "alpha", getattr(family, "var_power", None))
    return kind(check_choice("link", link, kind.links), parameter and float(parameter))
