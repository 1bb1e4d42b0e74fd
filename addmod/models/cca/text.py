"""The summary and the methods paragraph of a CCA."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from addmod.formula.wording import listing
from addmod.models.cca.loadings import loading_table
from addmod.models.cca.record import CCARecord
from addmod.models.regression import text
from addmod.report.methods import Methods
from addmod.report.tables import Description, Facts, Table, number
from addmod.terms.pieces import Kind

_MOST_ROWS_A_SIDE = 12
_LONGEST_FORMULA = 300
_FORMS = {
    "refitted": "The terms{} that the bounds admitted were refitted without them, each kept and "
    "smoothed according to its marginal likelihood.",
    "straight": "Cross-validation preferred straight lines for the terms{}.",
}


def describe(record: CCARecord) -> Description:
    left, formula = record.terms.left, record.formula
    if len(formula) > _LONGEST_FORMULA:
        formula = f"{formula[: _LONGEST_FORMULA // 2]} … {formula[-_LONGEST_FORMULA // 2 :]}"
    facts = [("Formula", formula), *[("Adjusted for", record.adjust or "")] * bool(record.adjust)]
    facts += text.row_facts(_shared(record))
    facts += [
        (f"{name} terms", f"{side[record.active].sum():,} of {side.sum():,}")
        for name, side in (("Left", left), ("Right", ~left))
    ]
    facts += [
        ("Constraint", record.constraint),
        ("Bounds", f"{record.folds}-fold CV" if record.tuned else "given"),
    ]
    blocks: list[Facts | Table] = [Facts(facts), _pair_table(record)]
    hidden = 0
    for pair in np.flatnonzero(record.chosen.any(axis=1)).tolist():
        shown = loading_table(record, pair, _MOST_ROWS_A_SIDE).dropna(axis=1).rename_axis(None)
        hidden += int(record.chosen[pair].sum()) - len(shown)
        shown = shown.rename(columns={"loading": "own score", "cross_loading": "other score"})
        title = f"Terms of pair {pair + 1}" if len(record.coefs) > 1 else "Terms"
        blocks.append(Table(title, shown, dict.fromkeys(shown.columns[2:], ".3f")))
    return Description("Sparse additive canonical correlation", blocks, _notes(record, hidden))


def _shared(record: CCARecord) -> Any:
    """The record, for the regression models' helpers that read only fields that it has too."""
    return record


def _pair_table(record: CCARecord) -> Table:
    columns: dict[str, Any] = {"held out": record.correlations}
    if record.uncertainty is not None:
        columns["[0.025"], columns["0.975]"] = record.uncertainty.interval(0.05).T
    columns["training"] = record.training_correlations
    formats = dict.fromkeys(columns, ".3f")
    columns["bounds"] = [f"{left:.3g}, {right:.3g}" for left, right in record.bounds]
    columns["form"] = record.forms
    frame = pd.DataFrame(columns, pd.RangeIndex(1, len(record.coefs) + 1, name="pair"))
    return Table("Partial correlations" if record.adjust else "Correlations", frame, formats)


def _notes(record: CCARecord, hidden: int) -> list[str]:
    steps = "screening, tuning and fitting" if record.tuned else "screening and fitting"
    notes = [f"Held out: on rows that the {steps} never saw. The training figure runs high."]
    if record.chosen.any():
        notes.append("Own and other score: the training correlation of a term's curve with each.")
    lower = record.uncertainty.interval(0.05)[:, 0] if record.uncertainty else record.correlations
    if len(weak := np.flatnonzero(lower <= 0) + 1):
        pairs = f"Pair {weak[0]} is" if len(weak) == 1 else f"Pairs {', '.join(map(str, weak))} are"
        advice = " See permutation_test()." * int(weak[0] == 1)
        notes.append(
            f"{pairs} no stronger than chance can make one: the terms may be noise.{advice}"
        )
    if hidden:
        notes.append(f"{hidden:,} smaller terms are not shown: see .loadings.")
    labels, needed = record.terms.labels, record.needed
    for names, what in (
        (
            [labels[t] for t in np.flatnonzero(record.kinds == Kind.CONSTANT)],
            "Zero, having one value",
        ),
        (
            [record.variables.names[v] for v in needed[record.fenced[needed]]],
            "Curves are flat beyond far outliers of",
        ),
    ):
        if names:
            notes.append(f"{what}: {listing(names)}.")
    if not record.converged:
        notes.append("The solver stopped short of its tolerance.")
    return [*notes, *record.notes]


def diagnostics(folds: pd.DataFrame, risk: pd.DataFrame) -> list[Table]:
    folds = folds.rename(columns=lambda pair: f"pair {pair}").rename_axis(columns=None)
    risk = risk.rename(index=lambda bound: f"{bound:.3g}")
    risk = risk.rename(columns=lambda name: name.replace("_", " ").replace("cv", "CV"))
    shares = [name for name in risk if name.startswith(("CV", "training"))]
    return [
        Table("Held-out correlation by fold", folds, dict.fromkeys(folds, ".3f")),
        Table("The first pair along the bounds", risk, dict.fromkeys(shares, ".3f")),
    ]


def comparison(record: CCARecord, norms: pd.Series) -> tuple[pd.Series, dict[str, str]]:
    cells = norms.iloc[record.active].map(number)
    statistics = {"Rows used": number(record.nobs), "Terms": number(len(record.active))}
    for pair, value in enumerate(record.correlations, start=1):
        statistics["Held-out correlation" + f", pair {pair}" * (pair > 1)] = f"{value:.3f}"
    return cells.rename("Cells are the norms of the selected terms."), statistics


def methods(record: CCARecord) -> Methods:
    left, pairs = int(record.terms.left.sum()), len(record.coefs)
    limit = "the sum of their squares" if record.constraint == "sum" else "each of them"
    bounds = "; ".join(f"{first:.3g} and {second:.3g}" for first, second in record.bounds)
    how = f"chosen by {record.folds}-fold cross-validated correlation"
    how += f", repeated {record.repeats} times" * (record.repeats > 1)
    sentences = [
        f"We found {pairs} canonical pair{'s' * (pairs > 1)} between {left:,} left and "
        f"{len(record.terms) - left:,} right terms on {record.nobs:,} rows, by sparse additive "
        "canonical correlation analysis (Balakrishnan et al., 2012).",
        text.smoother_sentence(_shared(record)),
        f"Each term was adjusted for {record.adjust} by regression." * bool(record.adjust),
        "Curves were held level in far tails." * bool(record.fenced.any()),
        f"On each side the sum of the terms' norms was bounded, and {limit} was at most one.",
        f"The left and right bounds ({bounds}) were {how if record.tuned else 'fixed in advance'}.",
        "The fit started from a marginal screening of all pairs of terms.",
    ]
    for form, sentence in _FORMS.items():
        if which := [str(pair) for pair, own in enumerate(record.forms, start=1) if own == form]:
            sentences.append(sentence.format(f" of pair {', '.join(which)}" * (pairs > 1)))
    steps = "screening and tuning" if record.tuned else "screening"
    sentences.append(
        f"Correlations are means over {len(record.fold_correlations)} held-out folds "
        f"(seed {record.seed}), with "
        f"the {steps} repeated without each."
    )
    return Methods(" ".join(filter(None, sentences)), ["cca"])
