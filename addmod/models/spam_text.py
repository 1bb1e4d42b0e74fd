"""The summary and the methods paragraph of a model with one response."""

from __future__ import annotations

from typing import TYPE_CHECKING

from addmod.models import regression_text as text
from addmod.report.methods import Methods
from addmod.report.tables import Description, Facts, Table, number

if TYPE_CHECKING:
    from addmod.models.spam_results import SpAMResults


def fit_facts(results: SpAMResults) -> list[tuple[str, str]]:
    record = results._record
    if record.family.is_linear:
        quality = [("R-squared", results.rsquared), ("Adj. R-squared", results.rsquared_adj)]
        spread = ("Residual SD", number(results.scale**0.5))
    else:
        quality = [("Deviance explained", results.rsquared)]
        spread = ("Dispersion", number(results.scale))
    facts = [(label, f"{value:.3f}") for label, value in quality if value == value]
    facts += [spread, ("Effective df", f"{record.edf.sum():.1f}")]
    if record.chosen_by == "cv":
        loss = "CV mean squared error" if record.family.is_linear else "CV mean deviance"
        facts.append((loss, number(results.risk["cv"].loc[record.lam])))
    return facts


def family_name(results: SpAMResults) -> str:
    family = results._record.family
    parameter = {"negative_binomial": "alpha", "tweedie": "power"}.get(family.name)
    detail = f", {parameter} {number(family.parameter or 0.0, 3)}" if parameter else ""
    return family.title if family.is_linear else f"{family.title} ({family.link.lower()}{detail})"


def describe(results: SpAMResults, title: str, extra: list[tuple[str, str]]) -> Description:
    record = results._record
    response = record.response_names[0]
    if record.response_levels:
        response += f" = {record.response_levels[1]}"
    facts = [("Formula", record.formula), ("Response", response), ("Family", family_name(results))]
    facts += [*text.row_facts(record), *text.tuning_facts(record), *extra, *fit_facts(results)]
    blocks: list[Facts | Table] = [Facts(facts)]
    if len(results.params):
        blocks.append(Table("Parametric terms", results.params.to_frame("coef")))
    if len(record.active):
        blocks.append(text.term_table(record, results.norms))
    return Description(title, blocks, [*text.term_notes(record), *text.tuning_notes(record)])


def methods(results: SpAMResults) -> Methods:
    record = results._record
    sentences = [
        "We fitted a sparse additive model (Ravikumar et al., 2009) of "
        f"{record.response_names[0]}, in the {family_name(results)} family, to {record.nobs:,} rows.",
        text.smoother_sentence(record),
    ]
    citations = ["spam"]
    if record.chosen_by != "none":
        sentences += [
            "A penalty on each term's norm set some to zero.",
            text.tuning_sentence(record),
        ]
    if record.relax and len(record.terms):
        sentences.append(
            "Terms with enough marginal likelihood were refitted without that penalty, each with "
            f"its own smoothness by REML, and the refit had weight {record.relax:g} in the estimate "
            "(Meinshausen, 2007)."
        )
        citations.append("relaxed_lasso")
    return Methods(" ".join(filter(None, sentences)), citations)
