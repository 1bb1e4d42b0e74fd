"""The summary, the diagnostic tables and the methods paragraph of a model with one response."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from addmod.formula.wording import shorten
from addmod.inference.fit import Linear
from addmod.models.effects import has_missing_level
from addmod.models.regression import text
from addmod.models.spam.pair_advice import pair_advice, search_sentence
from addmod.models.spam.shaped import shape_notes, shape_sentence
from addmod.models.spam.tables import TableResults
from addmod.report.methods import Methods
from addmod.report.tables import Description, Facts, Table, interval_headings, number, shared_format

_LONGEST_FORMULA = 200
_MOST_COEFFICIENTS = 30
_HIGH_CONCURVITY = 0.8


def _facts(results: TableResults) -> list[tuple[str, str]]:
    """Those of a summary and of a comparison."""
    record, family = results.record, results.record.family
    facts = [("Response", results.response_label), ("Family", family.label)]
    facts += [*text.row_facts(record), *results.family_facts(), *text.tuning_facts(results)]
    if family.is_linear:
        shares = {"R-squared": results.rsquared, "Adj. R-squared": results.rsquared_adj}
    else:  # A partial likelihood's deviance grows with the risk sets, so its share means little.
        shares = {} if family.needs_all_rows else {"Deviance explained": results.rsquared}
    facts += [(label, f"{share:.3f}") for label, share in shares.items() if not np.isnan(share)]
    if family.is_linear:
        facts.append(("Residual SD", number(results.scale**0.5)))
    elif family.adds_over_rows or results.scale != 1:
        facts.append(("Dispersion", number(results.scale)))
    facts.append(("Effective df", f"{record.nobs - results.df_resid:,.1f}"))
    if not results.selects and np.isfinite(results.aic):
        facts.append(("AIC", f"{results.aic:,.1f}"))
    if record.chosen_by == "cv":
        loss = "CV mean squared error" if family.is_linear else "CV mean deviance"
        facts.append((loss, number(results.risk["cv"].loc[results.lam])))
    return facts


def describe(
    results: TableResults, *, exp: bool, inference: bool, alpha: float, groups: Any
) -> Description:
    record = results.record
    facts = [("Formula", shorten(record.formula, _LONGEST_FORMULA)), *_facts(results)]
    blocks: list[Facts | Table] = [Facts(facts)]
    tests = (
        results.inference(alpha=alpha, groups=groups) if inference or groups is not None else None
    )
    if len(results.flat_params):
        blocks.append(_parametric_table(results, tests, alpha, exp))
    if len(record.active):
        blocks.append(_smooth_table(results, tests))
    notes = [
        *_size_notes(results),
        *shape_notes(results),
        *text.term_notes(record, results.rejected_pairs or 0),
        *_parametric_notes(results),
        *concurvity_notes(results),
        *pair_advice(record.formula, results.missed_pairs),
        *_data_notes(results),
        *_test_notes(results, tests, alpha, exp),
        *_cluster_notes(results, groups),
        *text.tuning_notes(record),
        *results.family_notes(),
    ]
    return Description(results.model_name[0].upper() + results.model_name[1:], blocks, notes)


def _coefficients(results: TableResults) -> Linear | None:
    """With valid errors, if they can be had. After selection they are not `params`.

    Those take over the effects of the confounders that were shrunk or dropped.
    """
    if not results.selects:
        return results.usual_params
    if results.has_joint_covariance and results.record.parametric_names:
        return results.params_of(results.tested_fit)
    return None


def _parametric_table(
    results: TableResults, tests: pd.DataFrame | None, alpha: float, exp: bool
) -> Table:
    params, ends = results.flat_params, interval_headings(alpha)
    names = ["coef", "std err", *ends, "p-value"]
    if tests is not None:
        frame = tests.iloc[: len(tests) - len(results.record.terms), :-1]
        frame = frame.set_axis(names, axis=1).rename_axis(None)
    elif (found := _coefficients(results)) is None:
        frame = params.to_frame("coef")
    else:
        columns = found.estimate, found.std_err, *found.interval(alpha), found.pvalue
        frame = pd.DataFrame(dict(zip(names, columns)), params.index)
        if not results.selects:
            frame.insert(2, "t" if results.use_t else "z", frame["coef"] / frame["std err"])
            frame.insert(3, "p-value", frame.pop("p-value"))
        elif not exp:
            del frame["p-value"]
    frame = frame.head(_MOST_COEFFICIENTS)
    values = frame.filter(["coef", "std err", *ends])
    if exp:
        values = np.exp(values.drop(columns="std err", errors="ignore").clip(upper=700))
        values = values.rename(columns={"coef": results.ratio_name or "ratio"})
        frame = values.join(frame.filter(["p-value"]))
    formats = dict.fromkeys(values, shared_format(values.to_numpy().ravel().tolist()))
    return Table("Parametric terms", frame, formats | {"p-value": "pvalue", "t": ".2f", "z": ".2f"})


def _smooth_table(results: TableResults, tests: pd.DataFrame | None) -> Table:
    extra = {}
    if tests is not None:
        extra = {"p-value": tests["pvalue"].tail(len(results.labels))}
    elif not results.selects:
        usual = results.smooth_tests()
        extra = {"ref df": usual["ref_df"], "F": usual["F"], "p-value": usual["pvalue"]}
    size = _sizes(results)
    table = text.term_table(results.record, results.norms, size, **extra)
    formats = {
        **table.formats,
        "size": "3 digits",
        "ref df": ".2f",
        "F": ",.2f",
        "p-value": "pvalue",
    }
    return Table(table.title, table.frame, formats)


def _sizes(results: TableResults) -> pd.Series | None:
    """Of the leading terms. A file of release 0.1.0 has only their norms."""
    if results.leading_ranges is None:
        return None
    record, ratio = results.record, results.ratio_name
    labels = results.labels[record.active[text.leading_blocks(record, results.norms)]]
    sizes = np.exp(np.minimum(results.leading_ranges, 700)) if ratio else results.leading_ranges
    return pd.Series(sizes, labels, name="size")


def _size_notes(results: TableResults) -> list[str]:
    record, size = results.record, _sizes(results)
    if size is None or size.empty:
        return []
    link = record.family.link
    change = f"change in {record.response_names[0]}"
    if link != "Identity":
        change = results.ratio_name or f"change on the {link.lower()} scale"
    return [
        f"Size is the {change} from a term's 5th to its 95th percentile, or from its lowest to "
        "its highest level."
    ]


def _parametric_notes(results: TableResults) -> list[str]:
    params, notes = results.flat_params, []
    if len(params) > _MOST_COEFFICIENTS:
        hidden = len(params) - _MOST_COEFFICIENTS
        notes.append(f"{hidden:,} more coefficients are not shown: see .params.")
    if aliased := list(params.index[params.isna()]):
        notes.append(
            "No coefficient (NaN), being constant or a combination of earlier columns: "
            f"{text.brief_list(aliased)}."
        )
    return notes


def concurvity_notes(results: TableResults) -> list[str]:
    table, active = results.leading_concurvity, set(results.active)
    flagged: dict[frozenset[str], str] = {}
    for label, joint, nearest, share in table.itertuples():
        if share > _HIGH_CONCURVITY:
            dropped = "dropped " * (nearest not in active)
            flagged.setdefault(
                frozenset((label, nearest)), f"{label} with {dropped}{nearest} ({share:.2f})"
            )
        elif joint > _HIGH_CONCURVITY:
            flagged[frozenset([label])] = f"{label} with the rest ({joint:.2f})"
    if not flagged:
        return []
    more = f"; and {len(flagged) - 3} more" if len(flagged) > 3 else ""
    return [
        f"High concurvity: {'; '.join(list(flagged.values())[:3])}{more}. "
        "Such terms can stand in for each other: see .concurvity()."
    ]


def _data_notes(results: TableResults) -> list[str]:
    notes, (params, terms) = [], results.separation
    name = results.record.response_names[0]
    if results.null_deviance == 0:
        notes.append(f"The response {name} is constant, so there is nothing to explain.")
    if names := [*results.flat_params.index[params], *results.labels[terms]]:
        notes.append(
            f"Separation: {text.brief_list(names)} can fit some rows perfectly, as where a "
            "level has no events. The best effect is infinite, so it has no standard error or test."
        )
    if coarse := results.coarse_terms:
        notes.append(
            f"The residuals show a pattern between the knots of {text.brief_list(coarse)}. "
            "Try a larger k, and see .check_k()."
        )
    if results.dominant_row is not None:
        row, share = results.dominant_row
        notes.append(
            f"Row {row} alone holds {share:.0%} of the variance of {name}: check its value."
        )
    return notes


def _cluster_notes(results: TableResults, groups: Any) -> list[str]:
    count = (
        results.cluster_count if groups is None else results.training.sample(groups).cluster_count
    )
    return [f"Errors and tests allow for dependence within {count:,} groups."] if count else []


def _test_notes(
    results: TableResults, tests: pd.DataFrame | None, alpha: float, exp: bool
) -> list[str]:
    notes = []
    if is_adjusted := results.selects and _coefficients(results) is not None:
        notes.append(
            "Coefficients allow for the selection, and for confounders that it dropped, so they "
            "differ from .params."
        )
    if tests is not None and len(results.labels):
        count, pvalues = results.candidate_count, tests["pvalue"].tail(len(results.labels))
        allow = "allow for the selection, and " * results.selects
        notes.append(f"P-values of smooth terms {allow}are adjusted for all {count:,} (Holm).")
        if missed := list(pvalues.index[(pvalues < alpha) & (results.norms == 0)]):
            notes.append(f"Significant, though set to zero: {text.brief_list(missed)}.")
    elif results.selects:
        untested = "tests of smooth terms" if is_adjusted and exp else "tests"
        notes.append(f"Terms were selected, so {untested} need summary(inference=True).")
    elif results.is_overdispersed:
        notes.append(
            "The counts are overdispersed, so standard errors are the larger of the "
            "quasi-likelihood and the sandwich estimates."
        )
    return notes


def diagnostics(results: TableResults) -> list[Table]:
    tables = []
    if len(results.record.active) and len(results.record.terms) > 1:
        frame = results.leading_concurvity.set_axis(
            ["with the rest", "nearest term", "with it"], axis=1
        )
        tables.append(Table("Concurvity", frame, {"with the rest": ".2f", "with it": ".2f"}))
    if not results.has_rows:
        return tables
    if len(knots := results.check_k()):
        frame = knots.nsmallest(text.MOST_ROWS, "pvalue").rename(columns={"pvalue": "p-value"})
        formats = {"edf": ".2f", "p-value": "pvalue"}
        tables.append(Table("Is k too small? (yes, if the p-value is)", frame, formats))
    if results.record.family.models_probabilities:
        frame = results.calibration()
        tables.append(Table("Calibration", frame, dict.fromkeys(frame.columns[:-1], ".3f")))
    return tables


def comparison(results: TableResults) -> tuple[pd.Series, dict[str, str]]:
    record, params = results.record, results.flat_params
    values, errors = params, np.full(len(params), np.nan)
    if (found := _coefficients(results)) is not None:
        values, errors = found.estimate, found.std_err
    cells = {
        name: (number(value) or "aliased") + ("" if np.isnan(error) else f" ({number(error, 3)})")
        for name, value, error in zip(params.index, values, errors)
    }
    sizes = _sizes(results)
    name = "size"
    if sizes is None or len(sizes) < len(record.active):
        sizes, name = results.norms, "norm"
    cells |= {
        label: f"{number(sizes[label], 3)} [{edf:.1f}]"
        for label, edf in zip(results.active, record.edf)
    }
    meaning = (
        "Parametric terms show their coefficient (standard error), and smooth terms their "
        f"{name} [effective df]."
    )
    facts = {label: value for label, value in _facts(results) if label != "Rows dropped"}
    return pd.Series(cells, name=meaning, dtype=object).rename_axis("term"), facts


def methods(results: TableResults) -> Methods:
    record, selects = results.record, results.selects
    name, citations = results.model_name, ["spam"] * selects
    article = "an" if name[0] in "aeiou" else "a"
    sentences = [
        f"We fitted {article} {name}{' (Ravikumar et al., 2009)' * selects} "
        f"of {results.response_label}, in the {record.family.label} family, to "
        f"{record.nobs:,} {'weighted ' * record.weighted}rows.",
        text.dropped_sentence(record),
        text.smoother_sentence(record, results.rejected_pairs or 0),
        search_sentence(record.formula),
        shape_sentence(record),
        *_data_sentences(results),
    ]
    if results.is_overdispersed:
        sentences.append(
            f"The counts were overdispersed, with an estimated dispersion of {results.scale:.3g}."
        )
    if record.is_default and selects:
        sentences.append(
            "Each term was zero, or had a line and a curve, under a prior whose sparsity, sizes "
            "and smoothness were learnt from the data by empirical Bayes."
        )
        sentences.append(
            "We report the fewest terms that nearly reproduce the posterior mean."
            if record.chosen_by == "prior"
            else "We report the posterior mean."
        )
    elif selects:
        sentences += [
            "A penalty on each term's norm could set it to zero.",
            text.tuning_sentence(results.tuning),
        ]
    if selects and record.relax and not record.is_default:
        sentences.append(
            "The terms with enough evidence were refitted without that penalty, each with "
            f"its own smoothness, and the refit had weight {record.relax:g} in the "
            "estimate (Meinshausen, 2007)."
        )
        citations.append("relaxed_lasso")
    elif record.relax and len(record.terms) and not selects:
        sentences.append("Each term's smoothness was chosen by REML.")
    if len(record.terms):
        allowance = ", which allow for the doubt about which terms matter" * selects
        sentences.append(f"Bands are pointwise Bayesian intervals{allowance}.")
    if len(record.terms) and not selects:
        sentences.append("Smooth terms were tested as in Wood (2013).")
        citations.append("smooth_tests")
    sentences += _test_sentences(results)
    return Methods(" ".join(filter(None, sentences)), citations)


def _data_sentences(results: TableResults) -> list[str]:
    record, encoder, sentences = results.record, results.encoder, []
    if results.event_count is not None:
        sentences.append(f"There were {results.event_count:,} events.")
    if encoder.strata is not None:
        strata = " and ".join(encoder.strata.inputs)
        sentences.append(f"The baseline hazard was stratified by {strata}.")
    if offsets := [recipe.label for recipe in encoder.offsets] + ["given"] * encoder.needs_offset:
        sentences.append(f"The offset was {' + '.join(offsets)}.")
    if encoder.weights:
        sentences.append(f"The weights were {encoder.weights}.")
    if record.parametric_terms:
        names = list(record.parametric_terms)
        always = ", and never subject to selection" * results.selects
        sentences.append(f"Parametric terms ({text.brief_list(names)}) were unpenalised{always}.")
    filled = any(factor.fill is not None for factor in encoder.design.factors)
    if filled or any(has_missing_level(record.basis, at) for at in range(len(record.active))):
        sentences.append("A missing value of a covariate was given an effect of its own.")
    elif not record.dropped:
        sentences.append("No row was left out for missing values.")
    return sentences


def _test_sentences(results: TableResults) -> list[str]:
    sentences = []
    if results.selects:
        sentences.append(
            "Wald tests, and intervals for coefficients and contrasts, come from a second fit that "
            "restores the terms which predict the one in question, so that they hold after "
            "selection. P-values of smooth terms are adjusted for all candidates by Holm's method."
        )
    elif results.record.parametric_terms:
        sentences.append("Coefficients have Wald tests and intervals.")
    if results.cluster_count:
        sentences.append(
            f"Sandwich errors allow for dependence within {results.cluster_count:,} groups."
        )
    return sentences
