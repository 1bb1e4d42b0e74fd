"""The errors of the levels' effects, joint with those of the other coefficients."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from addmod.arrays import Floats, Ints
from addmod.engine.mixed.layout import Design, Place
from addmod.engine.mixed.likelihood import MixedLikelihood
from addmod.engine.mixed.system import Prior, System
from addmod.formula import NewRows
from addmod.inference.fit import Fit, Linear
from addmod.models.mixed.record import MixedRecord
from addmod.models.regression.training import Training
from addmod.storage.records import storable

_VALUES_AT_ONCE = 2**20


@storable("level_posterior")
@dataclass(frozen=True)
class LevelPosterior:
    """It goes with a `mean_fit`, and holds no rows."""

    prior: Prior
    information: tuple[Floats, Ints, Ints]  # about the effects, in compressed rows
    loadings: Floats  # effect by coefficient: how far the effect falls as the coefficient rises
    dispersion: float

    @classmethod
    def of(cls, training: Training) -> LevelPosterior:
        average = training.average
        mode, blocks = average.mode, np.searchsorted(average.terms, training.estimate.terms)
        assert isinstance(mode.likelihood, MixedLikelihood)
        found = mode.likelihood.expansion(mode.coefs)
        prior, matrix = found.modes.system.prior, found.modes.system.information
        loadings = prior.root @ found.loadings[:, average.places(average.basis.with_fixed(blocks))]
        return cls(prior, (matrix.data, matrix.indices, matrix.indptr), loadings, mode.dispersion)

    @cached_property
    def system(self) -> System:
        from scipy.sparse import csr_array

        matrix = csr_array(self.information, (len(self.loadings),) * 2)
        matrix.check_format()  # It may have come from a file.
        return System(self.prior, matrix)

    def row_variances(self, design: Design) -> Floats:
        """Of each row's effects, given the other coefficients. A new level has the prior's."""
        layout, total = self.prior.layout, self.system.row_variances(design)
        for place in layout.with_role("random", "smooth"):
            new = design.unseen[layout.design_rows(place.group)][place.columns]
            total += np.einsum("ai,ab,bi->i", new, self.prior.covariance(place), new)
        return self.dispersion * total

    def combinations(
        self, fit: Fit, design: Design, effects: Floats, columns: Floats | float
    ) -> Linear:
        """Of the effects plus the coefficients' `columns`. The estimate has the effects alone."""
        found = fit.linear(columns - design.times(self.loadings).T)
        return widened(found, design.times(effects), self.row_variances(design), fit.df)

    def level_design(self, place: Place, codes: Floats, row: Floats) -> Design:
        """That gives some levels the standardised columns `row`, and nothing else."""
        layout = self.prior.layout
        design = layout.design({}, np.zeros((0, len(codes))), ())
        rows, width = layout.design_rows(place.group), layout.shapes[place.group][1]
        design.places[rows] += np.fmax(codes, 0).astype(np.int64) * width
        design.values[rows][place.columns] = (
            np.outer(row, codes != place.part.reference) + 0 * codes
        )
        return design

    def predictions(self, fit: Fit, record: MixedRecord, rows: NewRows, extrapolate: str) -> Linear:
        design, parts = record.design(rows, record.with_levels, extrapolate), []
        step = max(_VALUES_AT_ONCE // max(fit.basis.width, 1), 1000)
        for some in (
            slice(start, start + step) for start in range(0, max(len(rows.index), 1), step)
        ):
            columns = dense_columns(fit, record, rows, some, extrapolate)
            found = self.combinations(fit, design.take(some), record.effects, columns)
            parts.append(np.broadcast_arrays(found.shift, found.variance, found.df))
        shift, variance, df = np.hstack(parts)
        return Linear(record.predictor(rows, extrapolate)[0], shift, variance + fit.omitted, df)


def dense_columns(
    fit: Fit, record: MixedRecord, rows: NewRows, some: slice | Ints, extrapolate: str
) -> Floats:
    place = {variable: at for at, variable in enumerate(record.needed.tolist())}
    x = rows.covariates[:, some][[place[each] for each in record.dense_variables.tolist()]]
    part = replace(rows, covariates=x, parametric=rows.parametric[:, some])
    return fit.basis.columns(np.arange(len(fit.basis) + 1), part, extrapolate)


def widened(found: Linear, estimate: Floats, added: Floats, df: float) -> Linear:
    """With the variance `added`, which has `df`. The two variances' errors are taken to agree."""
    variance = found.variance + added
    error = (found.variance / np.sqrt(found.df) + added / np.sqrt(df)) / (variance + 1e-300)
    return Linear(estimate, found.shift, variance, 1 / (error**2 + 1e-12))
