"""What makes a large factor look like any other term, although it has no dense columns."""

from __future__ import annotations

import copy
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from addmod.arrays import Bools, Floats, Ints
from addmod.engine.estimate import Estimate
from addmod.engine.mixed.layout import Design, Place
from addmod.inference.block_tests import holm
from addmod.inference.fit import Fit, Linear
from addmod.inference.levels import flat_factor_pvalue, smooth_factor_test
from addmod.inference.separation import separated_params, separating_terms
from addmod.limits import check_memory
from addmod.models.effects import Grid
from addmod.models.mixed import level_effects
from addmod.models.mixed.large_factors import coded_factors
from addmod.models.mixed.posterior import LevelPosterior
from addmod.models.mixed.record import MixedRecord
from addmod.models.mixed.tables import likelihood_of, scoring_of
from addmod.models.spam.curves import EffectOptions
from addmod.models.spam.inputs import ParametricTerm
from addmod.models.spam.results import SpAMResults
from addmod.runtime.parallel import single_threaded_blas


class FactorResults(SpAMResults):
    _record: MixedRecord

    @property
    def record(self) -> MixedRecord:
        return self._record

    @property
    def params(self) -> pd.Series:
        """The intercept and the parametric coefficients, with those of large factors last."""
        names, dense = self._level_names, super().params.iloc[: self._dense_count]
        if not names:
            return dense
        places = self._level_places
        values = np.where(places >= 0, self._record.effects[places], np.nan)
        return pd.concat([dense, pd.Series(values, pd.Index(names))])

    def cov_params(self) -> pd.DataFrame:
        """The covariance of `params`. After selection it is refused: see `inference()`."""
        fit, names, places = self._required_usual_fit, self.params.index, self._level_places
        check_memory(40 * len(names) ** 2, "cov_params()", "Use bse for the standard errors.")
        posterior, (dense, span) = self.level_posterior, fit.params()
        matrix = np.zeros((len(fit.coefs), len(names)))
        matrix[span, : self._dense_count] = dense[:, : self._dense_count]
        matrix[:, self._dense_count :] = -posterior.loadings[places].T
        spanned, own = fit.spanned(slice(None))
        shift = fit.shift @ matrix
        covariance = matrix[spanned].T @ own @ matrix[spanned] + np.outer(shift, shift)
        unit = np.zeros((len(posterior.loadings), len(places)))
        unit[places, np.arange(len(places))] = 1.0
        given = posterior.dispersion * posterior.system.effects(unit)[places]
        covariance[self._dense_count :, self._dense_count :] += given
        covariance[self.unknown_params] = covariance[:, self.unknown_params] = np.nan
        return pd.DataFrame(covariance, names, names)

    def inference(
        self, *, alpha: float = 0.05, groups: Any = None, n_jobs: int | None = None
    ) -> pd.DataFrame:
        table = super().inference(alpha=alpha, groups=groups, n_jobs=n_jobs)
        first, smooth = table.iloc[: len(table) - len(self.labels)], table.tail(len(self.labels))
        if len(tests := self._smooth_factor_tests(groups)):
            # They share the level with the other terms, by Bonferroni's rule.
            others, smooth = int(self.training.basis.is_alive.sum()), smooth.copy()
            count, own = others + len(tests), tests["pvalue"].to_numpy()
            smooth["pvalue"] = np.minimum(smooth["pvalue"] * count / max(others, 1), 1)
            smooth.iloc[tests.index, -2:] = np.column_stack([holm(own, count), own])
        flat = pd.Series(self._flat_factor_tests(groups), dtype=float)
        wholes = pd.DataFrame({"pvalue": flat, "unadjusted": flat}).reindex(columns=table.columns)
        parts = [part for part in (first, wholes, smooth) if len(part)]
        return pd.concat(parts or [table]).rename_axis("term")

    # The rest serves the package's own modules. What is cached is saved in place of the rows.

    @cached_property
    def level_posterior(self) -> LevelPosterior:
        with single_threaded_blas():
            return LevelPosterior.of(self.training)

    @cached_property
    def selects(self) -> bool:
        return self._record.chosen_by != "none"

    @cached_property
    def separation(self) -> tuple[Bools, Ints]:
        family, places, training = self._record.family, self._level_places, self.training
        if family.is_linear:
            return np.zeros(self._dense_count + len(places), bool), self._record.active[:0]
        with single_threaded_blas():
            dense, terms = separated_params(training.average), separating_terms(training.average)
        held, design = training.rows.observations, likelihood_of(training).design
        # A level's best effect is infinite if it lacks events, or anything else.
        lacks = np.any([design.sums(kind * 1.0) == 0 for kind in family.outcomes(held.response)], 0)
        for place in self._record.layout.with_role("flat"):  # So is every one against such a level.
            is_base = held.parametric[place.part.term.variable] == place.part.reference
            if is_base.any() and not family.outcomes(held.response[:, is_base]).any(axis=1).all():
                self._record.layout.of_part(lacks, place)[:] = dense[0] = True
        return np.append(dense[: self._dense_count], lacks[places] & (places >= 0)), terms

    @property
    def separated_columns(self) -> Bools:
        fixed = self._record.basis.fixed
        dense = self.separation[0][int(fixed.intercept) : self._dense_count]
        return np.pad(dense, (0, len(fixed.estimable) - len(dense)))

    def params_of(self, fit: Fit) -> Linear:
        dense = fit.linear(fit.params()[0][:, : self._dense_count], fit.params()[1])
        parts = [np.broadcast_arrays(dense.estimate, dense.std_err**2, dense.df)]
        if len(places := self._level_places):
            own = self._record.effects, 0.0
            found = self.level_posterior.combinations(
                self.level_fit, self._level_design(places), *own
            )
            parts.append(np.broadcast_arrays(found.estimate, found.std_err**2, found.df))
        estimate, variance, df = np.hstack(parts)
        estimate[self.params.isna()], variance[self.unknown_params] = np.nan, np.nan
        return Linear(estimate, np.zeros(len(df)), variance, df)

    @property
    def level_fit(self) -> Fit:
        """That goes with `level_posterior`."""
        return self.usual_fit or self.mean_fit

    def effect_on(self, term: int, grid: Grid, options: EffectOptions) -> pd.DataFrame:
        place = self._record.large_factor(self._record.terms.labels[term])
        if place is None:
            return super().effect_on(term, grid, options)
        base = None if options.ref is None else self.grid(term, options.ref).x
        return self._level_table(place, grid.x, base, grid.shown, options)

    def grid(self, term: int, at: Any = None, *, raw: bool = True) -> Grid:
        record = self._record
        place = record.large_factor(record.terms.labels[term])
        if at is None and place is not None and record.layout.groups[place.group].has_missing:
            at = [*record.variables.levels[place.part.term.variable], np.nan]
        return super().grid(term, at, raw=raw)

    def parametric_effect(
        self, term: ParametricTerm, at: Any, options: EffectOptions
    ) -> pd.DataFrame:
        place, factor = self._record.large_factor(term.label), term.design.factors[0]
        if place is None:
            return super().parametric_effect(term, at, options)
        source = term.inputs({})[0]
        every = np.append(source.points(0), [np.nan] * (factor.fill is not None))
        x = every if at is None else source.read(at)
        base = None if options.ref is None else term.columns(source.read(options.ref))[0]
        shown = pd.DataFrame({"x": source.scale.display(x)})
        return self._level_table(place, term.columns(x)[0], base, shown, options)

    def usual_tests_for(self, groups: Any) -> pd.DataFrame:
        tables = [super().usual_tests_for(groups), self._smooth_factor_tests(groups)]
        return pd.concat([each for each in tables if len(each)] or tables[:1]).sort_index()

    @cached_property
    def leading_ranges(self) -> Floats:
        record, basis, view = self._record, self._record.basis, copy.copy(self)
        variables = np.append(record.needed, -1)
        basis = replace(basis, variable=variables[basis.variable], other=variables[basis.other])
        estimate = Estimate(record.active, basis, record.coefs, record.edf, record.converged)
        view._training = replace(self.training, estimate=estimate)
        return super(FactorResults, view).leading_ranges

    def _concurvity(self, blocks: Ints) -> pd.DataFrame:
        terms, dense = self._record.active[blocks], self.training.estimate.terms
        return super()._concurvity(np.searchsorted(dense, terms[np.isin(terms, dense)]))

    @property
    def _dense_count(self) -> int:
        """Of the parametric coefficients that have columns."""
        coded = coded_factors(self._encoder.design.factors)
        return len(self._record.basis.fixed.to_params) - len(coded)

    @property
    def _level_names(self) -> list[str]:
        return [n for each in coded_factors(self._encoder.design.factors) for n in each.level_names]

    @property
    def _level_places(self) -> Ints:
        """Where the large parametric factors' coefficients lie among the effects; -1 if aliased."""
        layout, parts = self._record.layout, [np.zeros(0, np.int64)]
        for factor in coded_factors(self._encoder.design.factors):
            if (place := self._record.large_factor(factor.recipe.label)) is None:
                parts.append(np.full(len(factor.level_names), -1))
            else:
                codes = np.arange(factor.level_count)
                parts.append(layout.starts[place.group] + codes[codes != place.part.reference])
        return np.concatenate(parts)

    def _level_design(self, places: Ints) -> Design:
        layout = self._record.layout
        design = layout.design({}, np.zeros((0, len(places))), ())
        for place in layout.with_role("flat"):
            own = (places >= layout.starts[place.group]) & (places < layout.starts[place.group + 1])
            row = layout.design_rows(place.group).start
            design.places[row, own], design.values[row, own] = places[own], 1.0
        return design

    def _level_table(
        self,
        place: Place,
        x: Floats,
        base: Floats | None,
        shown: pd.DataFrame,
        options: EffectOptions,
    ) -> pd.DataFrame:
        fit = self._record, self.level_posterior, self.level_fit
        return level_effects.factor_table(*fit, place, x, base, shown, options)

    def _smooth_factor_tests(self, groups: Any) -> pd.DataFrame:
        """By the term's position. The test takes rows to be independent, given the levels."""
        record, places = self._record, self._record.layout.with_role("smooth")
        terms = [record.terms.labels.index(place.part.term.label) for place in places]
        table = pd.DataFrame(np.nan, terms, ["ref_df", "F", "pvalue"])
        if places and not self.training.sample(groups).cluster_count:
            scoring, exact = scoring_of(self.training), record.family.is_linear
            table[:] = [smooth_factor_test(scoring, place, is_exact=exact) for place in places]
        return table

    def _flat_factor_tests(self, groups: Any) -> dict[str, float]:
        places = self._record.layout.with_role("flat")
        is_valid = not self.training.sample(groups).cluster_count
        is_valid &= not self.separation[0][self._dense_count :].any()
        df = self.df_resid if self._record.family.has_free_scale else np.inf
        mode = self.training.average.mode
        return {
            place.part.term.label: flat_factor_pvalue(mode, place, df) if is_valid else np.nan
            for place in places
        }
