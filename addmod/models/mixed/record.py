"""What a mixed model needs to predict."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field, fields, replace

import numpy as np

from addmod.arrays import Floats, Ints
from addmod.engine.mixed.layout import Design, Layout, Place
from addmod.engine.mixed.likelihood import MixedLikelihood
from addmod.formula import NewRows
from addmod.inference.levels import smooth_factor_chance
from addmod.models.regression.exclusion import without_terms
from addmod.models.regression.fit_record import FitRecord
from addmod.models.regression.training import Training
from addmod.records import storable
from addmod.terms.basis import Basis
from addmod.terms.pieces import Kind, blank_on_edges


@storable("mixed_fit")
@dataclass(frozen=True, kw_only=True)
class MixedRecord(FitRecord):
    """A large factor in s() is in `basis`, as one column that holds its levels' effects."""

    layout: Layout
    effects: Floats
    added: tuple[str, ...]  # the terms of `layout` whose effects are added to those of `basis`
    # The variables of the fit's own basis, which has no large factors.
    dense_variables: Ints = field(default_factory=lambda: np.zeros(0, np.int64))

    def by_variable(self, rows: NewRows) -> dict[int, Floats]:
        return dict(zip(self.needed.tolist(), rows.covariates))

    def design(self, rows: NewRows, labels: Collection[str], extrapolate: str = "level") -> Design:
        return self.layout.design(self.by_variable(rows), rows.parametric, labels, extrapolate)

    def predictor(self, rows: NewRows, extrapolate: str = "level") -> Floats:
        levels = self.design(rows, self.added, extrapolate).times(self.effects)
        return super().predictor(rows, extrapolate) + levels

    @property
    def with_levels(self) -> list[str]:
        """All the terms of `layout` that count in a prediction."""
        active = {self.terms.labels[term] for term in self.active}
        return [*self.added, *(label for label in self.layout.labels("smooth") if label in active)]

    def without(self, labels: Collection[str]) -> MixedRecord:
        record = without_terms(self, labels)
        added = tuple(label for label in self.added if label not in labels)
        return replace(record, added=added, needed=_needed(record.needed, self.layout, added))

    def large_factor(self, label: str) -> Place | None:
        places = self.layout.with_role("smooth", "flat")
        return next((place for place in places if place.part.term.label == label), None)


def mixed_record(record: FitRecord, training: Training) -> MixedRecord:
    estimate, average = training.estimate, training.average
    likelihood = average.mode.likelihood
    assert isinstance(likelihood, MixedLikelihood)
    layout, modes = likelihood.layout, likelihood.on(estimate.basis).modes(estimate.coefs[0])  # type: ignore[attr-defined]
    effects, dense_variables = modes.effects.copy(), record.needed
    for place in layout.with_role("random"):
        if modes.system.prior.is_zero(place):
            layout.of_part(effects, place)[:] = 0.0
    if layout.with_role("smooth"):
        record = _with_smooth_factors(record, training, likelihood, effects, modes.system.shares)
    added = layout.labels("random", "flat")
    given = {each.name: getattr(record, each.name) for each in fields(record)}
    given["needed"] = _needed(record.needed, layout, added)
    return MixedRecord(
        **given, layout=layout, effects=effects, added=added, dense_variables=dense_variables
    )


def _needed(first: Ints, layout: Layout, labels: Collection[str]) -> Ints:
    """The variables of the basis, and then those that only the random terms read."""
    terms = (place.part.term for place in layout.with_role("random"))
    rows = [row for term in terms if term.label in labels for row in term.rows]
    return np.append(first, np.setdiff1d(rows, first)).astype(np.int64)


def _with_smooth_factors(
    record: FitRecord,
    training: Training,
    likelihood: MixedLikelihood,
    effects: Floats,
    shares: Floats,
) -> FitRecord:
    """Select among the large factors in s(), and make ordinary terms of those that stay."""
    estimate, average, layout = training.estimate, training.average, likelihood.layout
    held, whole, inclusion = training.rows.observations, training.basis, average.inclusion.copy()
    scoring = likelihood.scoring(average.mode.coefs, average.mode.precisions, average.edf.sum())[0]
    prior = (inclusion[whole.is_candidate].sum() + 1) / (whole.is_candidate.sum() + 2)
    terms, basis, edf = list(estimate.terms), estimate.basis, list(estimate.edf[:-1])
    coefs, chosen_by = list(estimate.coefs[0, : basis.pieces.starts[-1]]), record.chosen_by
    for place in layout.with_role("smooth"):
        term, group = record.terms.labels.index(place.part.term.label), layout.groups[place.group]
        values, keep = layout.of_part(effects, place)[:, 0], whole.keep[term : term + 1]
        inclusion[term] = 1.0 if keep[0] else smooth_factor_chance(scoring, place, prior)
        chosen_by = "prior" if chosen_by == "none" and not keep[0] else chosen_by
        if inclusion[term] < 0.5 and chosen_by != "average":
            values[:] = 0.0
            continue
        codes = group.codes(held.covariates, held.parametric).astype(np.int64)
        norm = np.sqrt(np.average(values[codes] ** 2, weights=held.weights)) + 1e-300
        edges = np.arange(group.levels + 1.0 - group.has_missing)[None]
        pieces = blank_on_edges(Kind.FACTOR, edges, group.has_missing, 1)
        pieces.term_cubics(0)[0, :, 0] = values / norm
        pieces.gain[:] = pieces.roughness[:] = pieces.trace[:] = 1.0
        variables = np.array([place.part.term.variable]), np.array([-1])
        basis = basis.joined(Basis(pieces, {}, basis.fixed, *variables, keep, keep & False))
        terms, coefs = [*terms, term], [*coefs, norm]
        edf.append(float(layout.of_part(shares, place).sum()))
    order = np.argsort(np.array(terms, np.int64))
    flat = np.append(coefs, estimate.coefs[0, estimate.basis.span(len(estimate.basis))])
    flat, (basis, needed) = flat[basis.positions(basis.with_fixed(order))], basis.take(order)
    return replace(
        record,
        active=np.array(terms, np.int64)[order],
        basis=basis,
        needed=needed,
        coefs=flat[None],
        edf=np.append(np.array(edf)[order], estimate.edf[-1]),
        inclusion=inclusion,
        chosen_by=chosen_by,
    )
