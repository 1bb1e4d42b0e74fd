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
from addmod.records import storable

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

    def prior_variances(self, values: Floats) -> Floats:
        """By row of a design's `values`. A flat prior's is huge."""
        layout, total = self.prior.layout, np.zeros(values.shape[1])
        for place in layout.places:
            own = values[layout.design_rows(place.group)][place.columns]
            total += np.einsum("ai,ab,bi->i", own, self.prior.covariance(place), own)
        return self.dispersion * total

    def combinations(
        self, fit: Fit, design: Design, effects: Floats, columns: Floats | float
    ) -> Linear:
        """Of the effects plus the coefficients' `columns`. The estimate has the effects alone."""
        found = fit.linear(columns - design.times(self.loadings).T)
        new = self.prior_variances(design.unseen)
        given = self.dispersion * self.system.row_variances(design) + new
        prior = self.prior_variances(design.values) + new
        return widened(fit, replace(found, estimate=design.times(effects)), given, prior)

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


def widened(fit: Fit, found: Linear, given: Floats, prior: Floats) -> Linear:
    """With the variance of effects `given` the coefficients, whose `prior` variance is larger.

    Their ratio is the share that rests on the variance components, and so has few degrees of
    freedom. The errors of all the variances are taken to agree.
    """
    share, noise_df = np.fmin(given / (prior + 1e-300), 1), (fit.slopes or (None, fit.df))[1]
    error = given * (share / np.sqrt(fit.df) + (1 - share) / np.sqrt(noise_df))
    variance = found.variance + given
    error = (error + found.variance / np.sqrt(found.df)) / (variance + 1e-300)
    return replace(found, variance=variance, df=1 / (error**2 + 1e-12))
