"""The terms added up, and taken through the inverse link."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from addmod.arrays import Floats
from addmod.errors import OptionError, check_choice
from addmod.families.base import Family
from addmod.families.glm import GLMFamily
from addmod.families.multinomial import Multinomial
from addmod.families.ordinal import Ordinal
from addmod.formula import Encoder
from addmod.models.regression.fit_record import FitRecord
from addmod.models.spam.inputs import intercept_and_slopes
from addmod.models.spam.sql.terms import Variable, parametric_sql, product_sql
from addmod.models.spam.sql.variables import variable_sql
from addmod.models.spam.sql.writer import Writer, case, inexpressible, literal, total

_INVERSE_LINKS = {
    "Identity": "_0",
    "Log": "EXP(_0)",
    "Logit": "1e0 / (1e0 + EXP(-_0))",
    "CLogLog": "1e0 - EXP(-EXP(_0))",
    "LogLog": "EXP(-EXP(-_0))",
    "Cauchy": f"0.5e0 + ATAN(_0) / {literal(np.pi)}",
    "InversePower": "1e0 / _0",
    "InverseSquared": "1e0 / SQRT(_0)",
    "Sqrt": "POWER(_0, 2)",
}


def linear_parts(
    writer: Writer, record: FitRecord, encoder: Encoder, weights: Floats, extrapolate: str
) -> list[str]:
    """What adds up to a combination of the linear predictors, which has these `weights`."""
    if encoder.needs_offset:
        raise inexpressible(
            "An offset that was given as values", "Name its column, as in offset(log(exposure))."
        )
    basis, coefs = record.basis, weights @ record.coefs
    constant, slopes = (weights @ each for each in intercept_and_slopes(record))
    parts = [literal(float(constant)), *parametric_sql(writer, encoder.design, slopes)]

    def variable(place: int) -> Variable:
        return Variable.of(writer, encoder.recipe(record.needed[place]), extrapolate)

    for block, term in enumerate(record.active):
        own, first = coefs[basis.span(block)], variable(basis.variable[block])
        if block in basis.products:
            label, second = record.terms.labels[term], variable(basis.other[block])
            parts.append(product_sql(label, basis.products[block], own, first, second))
        else:
            parts.append(first.curve(basis.margins(block)[0], own))
    return parts + [variable_sql(writer, recipe)[0] for recipe in encoder.offsets]


def prediction_sql(
    writer: Writer, record: FitRecord, linear: Callable[[Floats], str], which: str, outcome: object
) -> str:
    """`linear` gives the SQL of a combination of the linear predictors."""
    family, levels = record.family, record.response_levels or ()
    by_class = isinstance(family, Multinomial) or (isinstance(family, Ordinal) and which == "mean")
    if not by_class and outcome is not None:
        raise OptionError("outcome= picks a class, and this prediction has only one column.")
    at = levels.index(check_choice("outcome", str(outcome), levels)) if by_class else 0
    if isinstance(family, Multinomial):
        own, others = family.contrasts[:, at], np.delete(family.contrasts.T, at, axis=0)
        if which == "linear":
            return linear(own)
        odds = (writer.call("EXP(_0)", linear(other - own)) for other in others)
        return f"(1e0 / {total(['1e0', *odds])})"
    eta = linear(np.ones(1))
    if which == "linear":
        return eta
    if not isinstance(family, Ordinal):
        return _inverse_link(writer, family, eta)
    inner = [_inverse_link(writer, family, f"({literal(t)} - {eta})") for t in family.thresholds]
    below, up_to = ["0e0", *inner, "1e0"][at : at + 2]
    return f"({up_to} - {below})"


def _inverse_link(writer: Writer, family: Family, eta: str) -> str:
    if family.link not in _INVERSE_LINKS:
        raise inexpressible(
            f"The inverse of the {family.link.lower()} link", 'Pass which="linear".'
        )
    mean = f"({writer.call(_INVERSE_LINKS[family.link], eta)})"
    if not isinstance(family, GLMFamily) or (family.allows_negative and family.link == "Identity"):
        return mean
    # Only some bounds on the predictor can be reached: those that keep a mean in its range.
    bounds = [(s, b) for s, b in zip("<>", family.links[family.link]) if abs(b) <= 1]
    means = [literal(family.mean(np.array([bound]))[0]) for _, bound in bounds]
    return case(zip((f"{eta} {sign} {literal(bound)}" for sign, bound in bounds), means), mean)
