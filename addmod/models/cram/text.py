"""The summary, the diagnostics and the methods paragraph of a constrained-rank model."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pandas as pd

from addmod.models.cram.tables import CRAMTables
from addmod.models.regression import text
from addmod.models.spam.text import concurvity_notes
from addmod.report.methods import Methods
from addmod.report.tables import Description, Facts, Table, number

_MOST_COLUMNS = 6
_MOST_LATENTS = 4


def best_explained(results: CRAMTables, most: int) -> pd.Index:
    """The responses with the highest R-squared, in the formula's order."""
    order = np.argsort(-results.rsquared.to_numpy(), kind="stable")
    return results.responses[np.sort(order[:most])]


def describe(results: CRAMTables) -> Description:
    record, count = results.record, len(results.responses)
    facts = [
        ("Formula", record.formula),
        ("Responses", f"{count:,}" + " (standardised)" * _is_standardized(results)),
        *_rank_facts(results),
        *text.row_facts(record),
        *text.tuning_facts(results),
        *_fit_facts(results),
    ]
    blocks: list[Facts | Table] = [Facts(facts)]
    shown = best_explained(results, _MOST_COLUMNS)
    blocks += filter(None, [_rank_table(results)])
    if len(record.active):
        terms = _term_table(results)
        norms = results.response_norms.loc[terms.frame.index, shown]
        blocks += [terms, Table("Norms by term and response", norms.rename_axis(columns=None))]
    if len(results.params) > record.basis.fixed.intercept:
        blocks.append(Table("Parametric terms", results.params[shown].rename_axis(columns=None)))
    blocks.append(_response_table(results))
    notes = [*_notes(results), *text.term_notes(record), *text.tuning_notes(record)]
    return Description("Constrained-rank additive model", blocks, notes)


def _rank_facts(results: CRAMTables) -> list[tuple[str, str]]:
    rank = ("Rank", f"{results.rank:,}" + " (given)" * results.own_record.rank_given)
    return [rank] if results.record.is_default else [("Penalty", results.penalty), rank]


def _rank_table(results: CRAMTables) -> Table | None:
    values = results.singular_values.rename_axis("rank")
    share = values**2 / (values**2).sum()
    frame = pd.DataFrame({"singular value": values, "share": share})
    if results.own_record.evidence is not None:
        evidence = results.rank_evidence.head(results.rank + 3)
        frame = evidence.rename(columns={"log_evidence": "log evidence"}).join(frame)
    formats = {"share": ".1%", "log evidence": ".1f", "probability": ".2f", "loss": ".1%"}
    shown = frame.head(text.MOST_ROWS).rename(index=str)
    return Table("Latent functions", shown, formats) if len(frame) else None


def _is_standardized(results: CRAMTables) -> bool:
    return bool((results.own_record.scales != 1).any())


def _fit_facts(results: CRAMTables) -> list[tuple[str, str]]:
    record, mean = results.record, results.rsquared.mean()
    facts = [("Mean R-squared", f"{mean:.3f}")] if mean == mean else []
    total = (results.nobs - results.df_resid) * len(results.responses)
    facts.append(("Effective df, in all", f"{total:.1f}"))
    if record.chosen_by == "cv":
        risk = results.risk["cv"].loc[results.lam]
        facts.append(("CV error, in all", number(risk)))
    return facts


def _term_table(results: CRAMTables) -> Table:
    record = replace(results.record, coefs=results.standard_coefs)
    table = text.term_table(
        record, results.standard_norms.reindex(results.labels), rank=results.ranks
    )
    # Under the joint penalty all terms enter together.
    spare = ["enters at"] if results.penalty == "joint" else []
    frame = table.frame.drop(columns=spare, errors="ignore").rename_axis("term")
    names = {"norm": "norm (sd)"} if _is_standardized(results) else {}
    return replace(table, frame=frame.rename(columns=names))


def _response_table(results: CRAMTables) -> Table:
    columns = {"R-squared": results.rsquared, "residual SD": np.sqrt(results.scale)}
    if (results.counts < results.nobs).any():
        columns["rows"] = results.counts
    if len(results.params) == results.record.basis.fixed.intercept == 1:
        columns["intercept"] = results.params.iloc[0]
    loadings = results.loadings.iloc[:, :_MOST_LATENTS].add_prefix("loading ")
    frame = pd.DataFrame(columns).join(loadings).loc[best_explained(results, text.MOST_ROWS)]
    return Table("Fit by response", frame, dict.fromkeys(["R-squared", *loadings], ".3f"))


def _notes(results: CRAMTables) -> list[str]:
    record, count, notes = results.record, len(results.responses), []
    if _is_standardized(results) and len(record.terms):
        notes.append(
            f"{'Singular' if record.is_default else 'Lambda, the CV error, singular'} values, "
            "loadings and 'norm (sd)' are in standard deviations of the responses."
        )
    if results.own_record.evidence is not None:
        notes.append("Loss: the expected rise in squared error from stopping at that rank.")
    if gaps := int((results.nobs - results.counts).sum()):
        filled = "" if record.is_default else " The default fit filled them in."
        notes.append(f"{gaps:,} values of the responses are missing; their rows count.{filled}")
    if len(record.active):
        (leading,) = results.margins(list(best_explained(results, 1))).values()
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


def diagnostics(results: CRAMTables) -> list[Table]:
    """What the residuals of the responses still share, where the training rows are at hand."""
    if not results.has_rows or len(results.responses) < 2:
        return []
    varying = best_explained(results, _MOST_COLUMNS).intersection(results.rsquared.dropna().index)
    correlations = results.resid[varying].corr().rename_axis(columns=None)
    return [Table("Correlations of the residuals", correlations, dict.fromkeys(varying, ".2f"))]


def methods(results: CRAMTables) -> Methods:
    record, count = results.record, len(results.responses)
    responses = f"{count:,} responses" if count > 1 else record.response_names[0]
    responses += ", each divided by its standard deviation," * _is_standardized(results)
    sentences = [
        f"We fitted a constrained-rank additive model (Foygel et al., 2012) of {responses} "
        f"to {record.nobs:,} rows.",
        text.dropped_sentence(record),
        text.smoother_sentence(record),
    ]
    citations = ["cram"]
    if record.is_default:
        sentences.append(_default_sentence(results))
    elif record.chosen_by != "none":
        what = "all terms' curves together" if results.penalty == "joint" else "each term's curves"
        sentences += [
            f"A nuclear norm penalised the rank of {what}.",
            text.tuning_sentence(results.tuning),
        ]
    if record.relax and record.chosen_by != "none" and not record.is_default:
        sentences.append(
            "The selected terms were refitted under a learnt prior, and the refit had weight "
            f"{record.relax:g} in the estimate (Meinshausen, 2007)."
        )
        citations.append("relaxed_lasso")
    sentences.append(f"The estimate has rank {results.rank}.")
    return Methods(" ".join(filter(None, sentences)), citations)


def _default_sentence(results: CRAMTables) -> str:
    if results.record.chosen_by == "average":
        report = "The estimate is the posterior mean, averaged over the terms that may matter."
    else:
        report = "We report the posterior mean on the fewest terms that nearly reproduce it."
    chosen = results.record.chosen_by == "prior" and not results.own_record.rank_given
    return (
        "The responses had correlated normal noise, and shared latent additive functions. These "
        "had one spike-and-slab prior over the terms' sizes and smoothness, which was learnt by "
        f"empirical Bayes. {report}" + " The marginal likelihood chose the rank." * chosen
    )


def comparison(results: CRAMTables) -> tuple[pd.Series, dict[str, str]]:
    record, ranks, norms = results.record, results.ranks, results.norms
    cells = {label: f"{number(norms[label], 3)} [{ranks[label]}]" for label in results.active}
    meaning = (
        "A constrained-rank model's cell holds the term's root mean square over rows and "
        "responses, with its rank in brackets."
    )
    facts = [
        ("Responses", f"{len(results.responses):,}"),
        *_rank_facts(results),
        *text.row_facts(record)[:1],
        *text.tuning_facts(results),
        *_fit_facts(results),
    ]
    return pd.Series(cells, dtype=object, name=meaning).rename_axis("term"), dict(facts)
