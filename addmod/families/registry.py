"""The families that `family=` can name."""

from __future__ import annotations

from dataclasses import replace

from addmod.errors import OptionError, check_choice, check_number
from addmod.families.base import Family
from addmod.families.binomial import Binomial, QuasiBinomial
from addmod.families.cox import Cox
from addmod.families.gaussian import Gaussian
from addmod.families.glm import GLMFamily
from addmod.families.multinomial import Multinomial
from addmod.families.negative_binomial import NegativeBinomial
from addmod.families.ordinal import Ordinal
from addmod.families.poisson import Poisson, QuasiPoisson
from addmod.families.student import StudentT
from addmod.families.tweedie import Gamma, InverseGaussian, Tweedie
from addmod.formula import is_survival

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
    StudentT,
    Cox,
    Multinomial,
    Ordinal,
)
FAMILIES = {each.name: each for each in _CLASSES}

_ALIASES = (
    {"normal": "gaussian", "logistic": "binomial", "inverse.gaussian": "inverse_gaussian"}
    | {"quasi_poisson": "quasipoisson", "quasi_binomial": "quasibinomial"}
    | dict.fromkeys(("nb", "negbin", "negativebinomial"), "negative_binomial")
    | dict.fromkeys(("student", "student_t", "scat"), "t")
    | {"cox.ph": "cox", "coxph": "cox", "multinom": "multinomial"}
    | dict.fromkeys(("ordinal_logit", "ocat"), "ordinal")
)
# Names that also choose a link.
_VARIANTS = {"ordinal_probit": Ordinal("Probit")}
_POWERS = {1: "Identity", 0.5: "Sqrt", -1: "InversePower", -2: "InverseSquared"}


def default_family(formula: str) -> str:
    return "cox" if is_survival(formula) else "gaussian"


def as_family(family: object, scale: float | None = None) -> Family:
    """Read a name, or one of statsmodels' family objects. `scale` fixes the dispersion."""
    if isinstance(family, str):
        spelt = family.lower().replace(" ", "_").replace("-", "_")
        known = {name: kind(kind.default_link) for name, kind in FAMILIES.items()} | _VARIANTS
        found = known[check_choice("family", _ALIASES.get(spelt, spelt), known)]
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
