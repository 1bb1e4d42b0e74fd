"""The parts of a summary and of a methods paragraph that all regression models share."""

from __future__ import annotations

import numpy as np
import pandas as pd

from addmod.arrays import Ints
from addmod.formula import SmoothOptions
from addmod.models.effects import has_missing_level
from addmod.models.regression.fit_record import FitRecord
from addmod.models.regression.path import Tuning
from addmod.models.regression.results import AdditiveResults
from addmod.report.tables import Table, number
from addmod.terms.build import DEFAULT_KNOTS, default_knots, knot_count
from addmod.terms.pieces import Kind

MOST_ROWS = 25
_SLIGHT_BEND = 0.01  # as a share of a term's mean square
_MONOTONE = 0.95  # a curve's net change, as a share of all its ups and downs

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
        if not (record.names_folds and record.has_path):
            return facts
    lam = f"{number(results.lam)} ({chosen_by(results.tuning)})"
    if record.is_default:
        return [*facts, ("Path lambda", lam)]
    return [*facts, ("Lambda", lam), ("Refit share (relax)", f"{record.relax:g}")]


def is_curved(record: FitRecord, block: int) -> bool:
    """Whether an active term bends enough to be seen, and has spent df on that."""
    own = record.basis.span(block)
    squares = (record.coefs[:, own] ** 2).sum(axis=0)
    bend = squares[record.basis.pieces.roughness[own] > 0].sum() / max(squares.sum(), 1e-300)
    return bool(bend > (_SLIGHT_BEND if record.edf[block] > 1 else 0.5))


def shapes(record: FitRecord, blocks: Ints) -> list[str]:
    """What some of the active terms look like."""
    basis, found = record.basis, []
    for block in blocks.tolist():
        term, kind = record.active[block], basis.pieces.kind[block]
        shape = "curved" if is_curved(record, block) else "linear"
        if record.terms.partner[term] >= 0:
            shape = "interaction"
        elif kind in (Kind.FACTOR, Kind.CONSTANT):
            shape = "factor" if kind == Kind.FACTOR else "constant"
        elif block not in basis.products and len(record.coefs) == 1:
            x = np.linspace(basis.pieces.bounds[block, 0], basis.pieces.bounds[block, 1], 50)
            steps = np.diff(record.coefs[0, basis.span(block)] @ basis.pieces.columns(block, x))
            if abs(steps.sum()) > _MONOTONE * np.abs(steps).sum():
                shape += ", rising" if steps.sum() > 0 else ", falling"
        shape = ", ".join(record.terms.options[record.terms.option[term]].shape) or shape
        found.append(shape + " + missing" * has_missing_level(basis, block))
    return found


def leading_blocks(record: FitRecord, norms: pd.Series) -> Ints:
    """The active terms that a summary shows, largest first."""
    return np.argsort(-norms.to_numpy()[record.active], kind="stable")[:MOST_ROWS]


def term_table(
    record: FitRecord, norms: pd.Series, size: pd.Series | None = None, **extra: pd.Series
) -> Table:
    """A row for each leading term. All Series are by label, and `size` stands in for the norm."""
    blocks = leading_blocks(record, norms)
    labels = pd.Index([record.terms.labels[term] for term in record.active[blocks]])
    size = norms.rename("norm") if size is None else size
    columns = {size.name: size[labels], "edf": record.edf[blocks], "shape": shapes(record, blocks)}
    if record.is_default and record.inclusion is not None:
        chances = [f"{chance:.2f}" for chance in record.inclusion[record.active[blocks]]]
        columns["inclusion"] = np.where(
            record.basis.keep[blocks], "kept", np.array(chances, object)
        )
    columns |= {name: values.reindex(labels) for name, values in extra.items()}
    return Table("Smooth terms", pd.DataFrame(columns, labels), {"edf": ".2f", "pvalue": "pvalue"})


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
    is_surface = np.array([each.bs == "surface" for each in terms.options], bool)[terms.option]
    names = [name for kind, name in _SMOOTHERS.items() if (kinds[~is_surface] == kind).any()]
    names += ["thin-plate splines"] * bool(is_surface.any())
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
