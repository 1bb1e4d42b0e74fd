"""The summary, the diagnostics and the methods paragraph of a constrained-rank model."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from addmod.models.regression import text
from addmod.models.spam.text import concurvity_notes
from addmod.report.methods import Methods
from addmod.report.tables import Description, Facts, Table, number

if TYPE_CHECKING:
    from addmod.models.cram.results import CRAMResults

_MOST_COLUMNS = 6
_MOST_LATENTS = 4


def best_explained(results: CRAMResults, most: int) -> pd.Index:
    """The responses with the highest R-squared, in the formula's order."""
    order = np.argsort(-results.rsquared.to_numpy(), kind="stable")
    return results._responses[np.sort(order[:most])]


def describe(results: CRAMResults) -> Description:
    record, count = results._record, len(results._responses)
    facts = [
        ("Formula", record.formula),
        ("Responses", f"{count:,}" + " (standardised)" * _is_standardized(results)),
        ("Penalty", results.penalty),
        ("Rank", f"{results.rank:,}"),
        *text.row_facts(record),
        *text.tuning_facts(record),
        *_fit_facts(results),
    ]
    blocks: list[Facts | Table] = [Facts(facts)]
    shown = best_explained(results, _MOST_COLUMNS)
    if results.rank:
        values = results.singular_values.head(text.MOST_ROWS)
        share = values**2 / (results.singular_values**2).sum()
        frame = pd.DataFrame({"singular value": values, "share": share}).rename(index=str)
        blocks.append(Table("Latent functions", frame, {"share": ".1%"}))
    if len(record.active):
        terms = _term_table(results)
        norms = results.response_norms.loc[terms.frame.index, shown]
        blocks += [terms, Table("Norms by term and response", norms.rename_axis(columns=None))]
    if len(results.params) > record.basis.fixed.intercept:
        blocks.append(Table("Parametric terms", results.params[shown].rename_axis(columns=None)))
    blocks.append(_response_table(results))
    notes = [*_notes(results), *text.term_notes(record), *text.tuning_notes(record)]
    return Description("Constrained-rank additive model", blocks, notes)


def _is_standardized(results: CRAMResults) -> bool:
    return bool((results._own.scales != 1).any())


def _fit_facts(results: CRAMResults) -> list[tuple[str, str]]:
    record, mean = results._record, results.rsquared.mean()
    facts = [("Mean R-squared", f"{mean:.3f}")] if mean == mean else []
    total = (results.nobs - results.df_resid) * len(results._responses)
    facts.append(("Effective df, in all", f"{total:.1f}"))
    if record.chosen_by == "cv":
        risk = results.risk["cv"].loc[record.lam]
        facts.append(("CV error, in all", number(risk)))
    return facts


def _term_table(results: CRAMResults) -> Table:
    record = replace(results._record, coefs=results._standard_coefs)
    table = text.term_table(record, results._standard_norms, rank=results.ranks)
    # Under the joint penalty all terms enter together.
    spare = ["enters at"] if results.penalty == "joint" else []
    frame = table.frame.drop(columns=spare, errors="ignore").rename_axis("term")
    names = {"norm": "norm (sd)"} if _is_standardized(results) else {}
    return replace(table, frame=frame.rename(columns=names))


def _response_table(results: CRAMResults) -> Table:
    columns = {"R-squared": results.rsquared, "residual SD": np.sqrt(results.scale)}
    if len(results.params) == results._record.basis.fixed.intercept == 1:
        columns["intercept"] = results.params.iloc[0]
    loadings = results.loadings.iloc[:, :_MOST_LATENTS].add_prefix("loading ")
    frame = pd.DataFrame(columns).join(loadings).loc[best_explained(results, text.MOST_ROWS)]
    return Table("Fit by response", frame, dict.fromkeys(["R-squared", *loadings], ".3f"))


def _notes(results: CRAMResults) -> list[str]:
    record, count, notes = results._record, len(results._responses), []
    if _is_standardized(results) and len(record.terms):
        notes.append(
            "Lambda, the CV error, singular values, loadings and 'norm (sd)' are in "
            "standard deviations of the responses. The rest is in their own units."
        )
    if len(record.active):
        (leading,) = results._margins(list(best_explained(results, 1))).values()
        notes += concurvity_notes(leading)
    if record.basis.keep.any():
        notes.append("Kept terms are fitted to each response apart, and do not count in the rank.")
    if count > _MOST_COLUMNS and len(record.active):
        notes.append(
            f"Columns show the {_MOST_COLUMNS} best explained responses: see .response_norms."
        )
    if count > text.MOST_ROWS:
        notes.append(f"{count - text.MOST_ROWS:,} responses are not shown: see .rsquared.")
    if results.rank > _MOST_LATENTS:
        notes.append(f"Of {results.rank} loadings, {_MOST_LATENTS} are shown: see .loadings.")
    return notes


def diagnostics(results: CRAMResults) -> list[Table]:
    """What the residuals of the responses still share, where the training rows are at hand."""
    if not results._has_rows or len(results._responses) < 2:
        return []
    varying = best_explained(results, _MOST_COLUMNS).intersection(results.rsquared.dropna().index)
    correlations = results.resid[varying].corr().rename_axis(columns=None)
    return [Table("Correlations of the residuals", correlations, dict.fromkeys(varying, ".2f"))]


def methods(results: CRAMResults) -> Methods:
    record, count = results._record, len(results._responses)
    responses = f"{count:,} responses" if count > 1 else record.response_names[0]
    responses += ", each divided by its standard deviation," * _is_standardized(results)
    sentences = [
        f"We fitted a constrained-rank additive model (Foygel et al., 2012) of {responses} "
        f"to {record.nobs:,} rows.",
        text.dropped_sentence(record),
        text.smoother_sentence(record),
    ]
    citations = ["cram"]
    if record.chosen_by != "none":
        what = "all terms' curves together" if results.penalty == "joint" else "each term's curves"
        sentences += [f"A nuclear norm penalised the rank of {what}.", text.tuning_sentence(record)]
    if record.relax and len(record.terms):
        sentences.append(
            "Curves and directions with enough marginal likelihood were refitted without that "
            "penalty, each curve with its own smoothness by REML, and the refit had weight "
            f"{record.relax:g} in the estimate (Meinshausen, 2007)."
        )
        citations.append("relaxed_lasso")
    sentences.append(f"The estimate has rank {results.rank}.")
    return Methods(" ".join(filter(None, sentences)), citations)


def comparison(results: CRAMResults) -> tuple[pd.Series, dict[str, str]]:
    record, ranks, norms = results._record, results.ranks, results.norms
    cells = {label: f"{number(norms[label], 3)} [{ranks[label]}]" for label in results.active}
    meaning = (
        "A constrained-rank model's cell holds the term's root mean square over rows and "
        "responses, with its rank in brackets."
    )
    facts = [
        ("Responses", f"{len(results._responses):,}"),
        ("Penalty", results.penalty),
        ("Rank", f"{results.rank:,}"),
        *text.row_facts(record)[:1],
        *text.tuning_facts(record),
        *_fit_facts(results),
    ]
    return pd.Series(cells, dtype=object, name=meaning).rename_axis("term"), dict(facts)
