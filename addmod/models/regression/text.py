"""The parts of a summary and of a methods paragraph that all regression models share."""

from __future__ import annotations

import numpy as np
import pandas as pd

from addmod.arrays import Ints
from addmod.models.effects import has_missing_level
from addmod.models.regression.fit_record import FitRecord
from addmod.models.regression.path import Tuning
from addmod.models.regression.results import AdditiveResults
from addmod.report.tables import Table, number
from addmod.terms.basis import Basis
from addmod.terms.build import DEFAULT_KNOTS, default_knots, knot_count
from addmod.terms.pieces import Kind

MOST_ROWS = 25
_SLIGHT_BEND = 0.01  # as a share of a term's mean square
_MONOTONE = 0.95  # a curve's net change, as a share of all its ups and downs

CRITERIA = {"cp": "Cp", "gcv": "GCV", "aic": "AIC", "bic": "BIC", "ebic": "extended BIC"}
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
    return CRITERIA.get(tuning.chosen_by, tuning.chosen_by)


def row_facts(record: FitRecord) -> list[tuple[str, str]]:
    dropped = ", ".join(f"{count:,} {reason}" for reason, count in record.dropped.items())
    return [("Rows used", number(record.nobs)), ("Rows dropped", dropped or "0")]


def tuning_facts(results: AdditiveResults) -> list[tuple[str, str]]:
    record = results.record
    if len(record.terms) == 0:
        return []
    facts = [("Smooth terms", f"{len(record.active):,} of {results.candidate_count:,}")]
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
    """The leading terms, largest first. Series are by label, and `size` stands in for the norm."""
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
    frame = pd.DataFrame(columns, labels).sort_values(size.name, ascending=False, kind="stable")
    return Table("Smooth terms", frame, {"edf": ".2f"})


def term_notes(record: FitRecord, rejected_pairs: int = 0) -> list[str]:
    """`rejected_pairs` were searched, and are zero without being among the record's terms."""
    notes, terms = list(record.notes), record.terms
    if len(record.active) > MOST_ROWS:
        notes.append(f"{len(record.active) - MOST_ROWS:,} smaller terms are not shown: see .norms.")
    zero, knots = np.ones(len(terms), bool), np.zeros(len(terms), int)
    zero[record.active], knots[record.active] = False, _knot_counts(record.basis)
    one_level = [at for at, levels in record.variables.levels.items() if len(levels) == 1]
    constant = zero & ((record.kinds == Kind.CONSTANT) | np.isin(terms.variable, one_level))
    is_line = np.array([each.bs == "linear" for each in terms.options], bool)[terms.option]
    k = np.array([each.k or len(each.knots or ()) for each in terms.options], int)[terms.option]
    is_spline = ~zero & (record.kinds == Kind.SPLINE)
    for chosen, unnamed, what in (
        (zero & ~constant, rejected_pairs, "Set to zero"),
        (constant, 0, "Zero, having one value"),
        (~zero & ~is_line & (record.kinds == Kind.LINEAR), 0, "Linear, having two values"),
        (is_spline & (knots == 3) & (k == 0), 0, "Three knots, having three values"),
    ):
        if names := [terms.labels[at] for at in np.flatnonzero(chosen)]:
            notes.append(f"{what}: {brief_list(names, unnamed)}.")
    lowered = np.flatnonzero(is_spline & (knots < k))
    if names := [f"{terms.labels[at]} to {knots[at]}" for at in lowered]:
        notes.append(f"k was lowered, for lack of distinct values: {brief_list(names)}.")
    return notes


def _knot_counts(basis: Basis) -> Ints:
    """By term, if it is a spline. A missing value has a cell of its own, but no knot."""
    missing = [has_missing_level(basis, block) for block in range(len(basis))]
    return basis.pieces.cell_count + 1 - np.array(missing, int)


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


def brief_list(names: list[str], unnamed: int = 0) -> str:
    if len(names) <= 6 and not unnamed:
        return ", ".join(names)
    return f"{len(names) + unnamed:,} terms, such as {', '.join(names[:3])}"


def dropped_sentence(record: FitRecord) -> str:
    counts = ", ".join(f"{count:,} ({reason})" for reason, count in record.dropped.items())
    return f"Rows left out: {counts}." if counts else ""


def smoother_sentence(record: FitRecord, rejected_pairs: int = 0) -> str:
    kinds, terms = record.kinds, record.terms
    is_surface = np.array([each.bs == "surface" for each in terms.options], bool)[terms.option]
    names = [name for kind, name in _SMOOTHERS.items() if (kinds[~is_surface] == kind).any()]
    names += ["thin-plate splines"] * bool(is_surface.any())
    for option in np.unique(terms.option[kinds == Kind.LOCAL]):
        bs = terms.options[option].bs
        names.append(_LOCAL.get(bs if isinstance(bs, str) else "", "a user-defined smoother"))
    splines = np.unique(terms.option[kinds == Kind.SPLINE])
    grows = isinstance(record, FitRecord)  # CCA's record is read here too.
    usual = default_knots(record.nobs, len(terms)) if grows else DEFAULT_KNOTS
    if knots := {knot_count(terms.options[at], usual) for at in splines}:
        knots |= set(_knot_counts(record.basis)[record.basis.pieces.kind == Kind.SPLINE])
        names[names.index(_SMOOTHERS[Kind.SPLINE])] += f" (up to {max(knots)} knots)"
    listed = " and ".join(", ".join(dict.fromkeys(names)).rsplit(", ", 1))
    return f"The {len(terms) + rejected_pairs:,} candidate terms were {listed}." if names else ""


def tuning_sentence(tuning: Tuning) -> str:
    lam = f"lambda = {number(tuning.lam)}"
    if tuning.chosen_by == "given":
        return f"The penalty was fixed at {lam}."
    if tuning.chosen_by == "cv":
        method = f"{tuning.folds}-fold cross-validation (seed {tuning.seed})"
        return f"The penalty ({lam}) was chosen by {method}."
    return f"The penalty ({lam}) minimised {chosen_by(tuning)} along the path."
