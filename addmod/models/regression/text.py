"""The parts of a summary and of a methods paragraph that all regression models share."""

from __future__ import annotations

import numpy as np
import pandas as pd

from addmod.formula import SmoothOptions
from addmod.models.effects import has_missing_level
from addmod.models.regression.fit_record import FitRecord
from addmod.models.regression.path import Tuning
from addmod.models.regression.results import AdditiveResults
from addmod.report.tables import Table, number
from addmod.terms.build import DEFAULT_KNOTS, default_knots, knot_count
from addmod.terms.pieces import Kind

MOST_ROWS = 25

_CRITERIA = {"cp": "Cp", "gcv": "GCV", "aic": "AIC", "bic": "BIC", "ebic": "extended BIC"}
_SMOOTHERS = {
    Kind.LINEAR: "straight lines",
    Kind.SPLINE: "natural cubic splines",
    Kind.CYCLIC: "cyclic cubic splines",
    Kind.FACTOR: "level effects",
    Kind.HILBERT: "reproducing kernels",
    Kind.PRODUCT: "products of smooths",
}
_LOCAL = {"kernel": "Nadaraya-Watson smoothers", "loclin": "local linear smoothers"}


def chosen_by(tuning: Tuning) -> str:
    if tuning.chosen_by == "cv":
        return f"{tuning.folds}-fold CV"
    return _CRITERIA.get(tuning.chosen_by, tuning.chosen_by)


def row_facts(record: FitRecord) -> list[tuple[str, str]]:
    dropped = ", ".join(f"{count:,} {reason}" for reason, count in record.dropped.items())
    return [("Rows used", number(record.nobs)), ("Rows dropped", dropped or "0")]


def tuning_facts(results: AdditiveResults) -> list[tuple[str, str]]:
    record = results.record
    if len(record.terms) == 0:
        return []
    facts = [("Smooth terms", f"{len(record.active):,} of {len(record.terms):,}")]
    if record.chosen_by == "none":
        return [*facts, ("Smoothness", "REML" if record.relax else "fixed")]
    if record.is_default:
        facts.append(("Selection", "learnt prior" if record.chosen_by == "prior" else "averaged"))
        if not record.names_folds:
            return facts
    lam = f"{number(results.lam)} ({chosen_by(results.tuning)})"
    if record.is_default:
        return [*facts, ("Lambda of the path", lam)]
    return [*facts, ("Lambda", lam), ("Refit share (relax)", f"{record.relax:g}")]


def shapes(record: FitRecord) -> list[str]:
    """What each active term looks like."""
    pieces, found = record.basis.pieces, []
    for term, kind in enumerate(pieces.kind):
        own = record.basis.span(term)
        squares = (record.coefs[:, own] ** 2).sum(axis=0)
        bent = squares[pieces.roughness[own] > 0].sum() > 1e-6 * squares.sum()
        missing = has_missing_level(record.basis, term)
        names = {Kind.FACTOR: "factor", Kind.CONSTANT: "constant"}
        found.append(names.get(kind, "curved" if bent else "linear") + " + missing" * missing)
    return found


def term_table(record: FitRecord, norms: pd.Series, **extra: pd.Series) -> Table:
    """A row for each active term, largest first. `norms` and `extra` are by label."""
    labels = pd.Index([record.terms.labels[term] for term in record.active])
    columns = {"norm": norms[labels], "edf": record.edf[:-1], "shape": shapes(record)}
    if record.is_default and record.inclusion is not None:
        chances = np.array([f"{chance:.2f}" for chance in record.inclusion[record.active]], object)
        columns["inclusion"] = np.where(record.basis.keep, "kept", chances)
    elif record.chosen_by != "none" and record.tuning is not None:
        entry = record.tuning.path.entry_lams(record.active).astype(object)
        columns["enters at"] = np.where(record.basis.keep, "kept", entry)
    columns |= {name: values.reindex(labels) for name, values in extra.items()}
    frame = pd.DataFrame(columns, labels).sort_values("norm", ascending=False, kind="stable")
    return Table("Smooth terms", frame.head(MOST_ROWS), {"edf": ".2f", "pvalue": "pvalue"})


def term_notes(record: FitRecord) -> list[str]:
    notes, labels = list(record.notes), record.terms.labels
    if len(record.active) > MOST_ROWS:
        notes.append(f"{len(record.active) - MOST_ROWS:,} smaller terms are not shown: see .norms.")
    zero = np.ones(len(labels), bool)
    zero[record.active] = False
    one_level = [at for at, levels in record.variables.levels.items() if len(levels) == 1]
    constant = zero & ((record.kinds == Kind.CONSTANT) | np.isin(record.terms.variable, one_level))
    asked = np.array([options.bs != "linear" for options in record.terms.options], bool)
    two_values = (record.kinds == Kind.LINEAR) & asked[record.terms.option] & ~zero
    for chosen, what in (
        (zero & ~constant, "Set to zero"),
        (constant, "Zero, having one value"),
        (two_values, "Linear, having two values"),
    ):
        if chosen.any():
            notes.append(
                f"{what}: {some([labels[at] for at in np.flatnonzero(chosen)[:6]], chosen.sum())}."
            )
    pieces = record.basis.pieces
    wanted = [record.terms.options[at] for at in record.terms.option[record.active]]
    knots = pieces.cell_count + 1
    lowered = [
        f"{labels[term]} to {count}"
        for term, kind, count, options in zip(record.active, pieces.kind, knots, wanted)
        if kind == Kind.SPLINE and options.knots is None and count < _knots_asked(record, options)
    ]
    if lowered:
        notes.append(f"k was lowered, for lack of distinct values: {some(lowered, len(lowered))}.")
    return notes


def tuning_notes(record: FitRecord) -> list[str]:
    notes, tuning = [], None if record.is_default else record.tuning
    if tuning and tuning.chosen_by == "cp":
        notes.append(
            f"Cp uses a dispersion of {number(tuning.path.dispersion)}, from the fit with the "
            "least GCV among those with at most n/2 degrees of freedom."
        )
    if tuning and tuning.path.saturated:
        notes.append("The path stopped where the fit separates the classes.")
    if not record.converged:
        notes.append("The solver stopped short of its tolerance.")
    return notes


def some(names: list[str], count: int) -> str:
    if count <= 6:
        return ", ".join(names)
    return f"{count:,} terms, such as {', '.join(names[:3])}"


def dropped_sentence(record: FitRecord) -> str:
    counts = ", ".join(f"{count:,} ({reason})" for reason, count in record.dropped.items())
    return f"Rows left out: {counts}." if counts else ""


def _knots_asked(record: FitRecord, options: SmoothOptions) -> int:
    grows = isinstance(record, FitRecord)  # CCA's record is read here too.
    return knot_count(
        options, default_knots(record.nobs, len(record.terms)) if grows else DEFAULT_KNOTS
    )


def smoother_sentence(record: FitRecord) -> str:
    kinds, terms = record.kinds, record.terms
    names = [name for kind, name in _SMOOTHERS.items() if (kinds == kind).any()]
    for option in np.unique(terms.option[kinds == Kind.LOCAL]):
        bs = terms.options[option].bs
        names.append(_LOCAL.get(bs if isinstance(bs, str) else "", "a user-defined smoother"))
    splines = np.unique(terms.option[kinds == Kind.SPLINE])
    knots = {_knots_asked(record, terms.options[at]) for at in splines}
    if knots:
        knots |= set(record.basis.pieces.cell_count[record.basis.pieces.kind == Kind.SPLINE] + 1)
        names[names.index(_SMOOTHERS[Kind.SPLINE])] += f" (up to {max(knots)} knots)"
    listed = " and ".join(", ".join(dict.fromkeys(names)).rsplit(", ", 1))
    return f"The {len(terms):,} candidate terms were {listed}." if names else ""


def tuning_sentence(tuning: Tuning) -> str:
    lam = f"lambda = {number(tuning.lam)}"
    if tuning.chosen_by == "given":
        return f"The penalty was fixed at {lam}."
    if tuning.chosen_by == "cv":
        method = f"{tuning.folds}-fold cross-validation (seed {tuning.seed})"
        return f"The penalty ({lam}) was chosen by {method}."
    return f"The penalty ({lam}) minimised {chosen_by(tuning)} along the path."
