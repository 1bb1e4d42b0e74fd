"""The results of a model with random effects or large factors."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from addmod.arrays import Floats
from addmod.engine.mixed.layout import Group
from addmod.errors import check_choice
from addmod.formula import NewRows
from addmod.formula.tables import open_table
from addmod.inference.fit import Linear
from addmod.models.base import cached_table
from addmod.models.mixed import level_effects, plots, tables, text
from addmod.models.mixed.factor_results import FactorResults
from addmod.models.mixed.parts import LEAST_CLUSTERS, cluster_group, cluster_labels
from addmod.models.mixed.record import mixed_record
from addmod.models.regression.exclusion import excluded_labels
from addmod.models.regression.fit_record import FitRecord
from addmod.models.regression.results import EXTRAPOLATIONS, on_all_rows
from addmod.models.regression.training import Training
from addmod.models.spam import lookup, residual_checks
from addmod.models.spam.contrasts import (
    ContrastOptions,
    contrast_columns,
    contrast_table,
    paired_index,
)
from addmod.models.spam.prediction import Prediction
from addmod.report.methods import Methods
from addmod.report.tables import Description
from addmod.runtime.parallel import single_threaded_blas

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class MixedResults(FactorResults):
    """A fitted additive model with random effects, or with factors of many levels.

    In `contrast`, a random term counts if the tables have its grouping column. Otherwise the rows
    are compared at the average level.
    """

    kind = "mixed"
    _saved = (*FactorResults._saved, "level_posterior", "components")

    @classmethod
    def of(cls, record: FitRecord, training: Training) -> MixedResults:
        return cls(mixed_record(record, training), training.rows.frame.encoder, training)

    @property
    def variance_components(self) -> pd.DataFrame:
        """By `group` and `term`: the standard deviation `sd`, and the ends of its 95% interval."""
        return self.components

    @property
    def random_correlations(self) -> pd.DataFrame:
        """By `group`: the `correlation` of each `term` with each `other` that it may vary with."""
        return tables.correlation_table(self.level_posterior.prior)

    @property
    def random_effects(self) -> pd.DataFrame:
        """By `group`, `term` and `level`: the `estimate`, its `std_err` and its 95% interval.

        The error includes that of the other coefficients.
        """
        return tables.effect_table(self._record, self.level_posterior, self.level_fit)

    @property
    def icc(self) -> pd.Series:
        """The intraclass correlation: each factor's share of the variance that the terms leave."""
        return tables.variance_shares(self.level_posterior, self.statistics.row_variance)

    @property
    def df_model(self) -> float:
        return super().df_model + self.statistics.level_df

    @property
    def df_resid(self) -> float:
        return super().df_resid - self.statistics.level_df

    @property
    def aic(self) -> float:
        """From the marginal likelihood, with one parameter for each variance and covariance."""
        return -2 * self.llf + 2 * self._parameter_count

    @property
    def bic(self) -> float:
        return -2 * self.llf + float(np.log(self.nobs)) * self._parameter_count

    def get_prediction(
        self,
        data: Any = None,
        *,
        weights: Any = None,
        extrapolate: str = "level",
        offset: Any = None,
        exclude: Any = None,
    ) -> Prediction:
        """Predictions with intervals. That of a new level includes the levels' variance.

        Args:
            data: As for `predict`, as are `extrapolate` and `offset`.
            weights: The new observations' precisions, exposures or trials.
            exclude: Random terms to count as zero, or "random" for all. The interval of the mean
                is then for the average level, and that of an observation for a new one.
        """
        check_choice("extrapolate", extrapolate, EXTRAPOLATIONS)
        view = self if exclude is None else self._excluding(exclude, only_random=True)
        rows, posterior = view.new_rows(data, offset), self.level_posterior
        found = reported = posterior.predictions(self.mean_fit, view.record, rows, extrapolate)
        if self.usual_fit is not None:
            reported = posterior.predictions(self.usual_fit, view.record, rows, extrapolate)
        between = self._excluded_variance(view, data, extrapolate) + 0 * found.estimate
        values = np.array(
            [found.estimate, found.shift, found.variance, found.df, reported.std_err, between]
        )
        *parts, error, between = on_all_rows(self.model.frame, values) if data is None else values
        own, family = self._new_weights(data, weights, rows.index), self._record.family
        with np.errstate(divide="ignore", invalid="ignore"):
            between *= family.slope(parts[0]) ** 2 / family.variance(family.mean(parts[0]))  # type: ignore[attr-defined]
        return Prediction(
            rows.index, family, Linear(*parts), error, self.noise / own + between, own
        )

    def validate(
        self, test: Any = None, *, folds: Any = None, groups: Any = None, **options: Any
    ) -> Any:
        """As for any model. By default, cross-validation holds out whole clusters.

        A count of `folds` holds out rows, and so scores predictions for clusters already seen.
        """
        is_default = test is None and folds is None and groups is None
        if is_default and self.training.folds is None and self._clusters is not None:
            groups = cluster_labels(self._record.layout, self.model.frame)
        return super().validate(test, folds=folds, groups=groups, **options)

    def lookup_table(self, bands: Any = lookup.BANDS, *, exp: bool = False) -> pd.DataFrame:
        """As for any model, with a row for each level of a random intercept."""
        table = super().lookup_table(bands, exp=exp)
        return tables.with_levels(table, self._record, exp=exp)

    def stability(self, *, groups: Any = None, **options: Any) -> pd.DataFrame:
        """As for any model, on halves of the clusters and without their effects."""
        if groups is None and self.training.folds is None:
            groups = cluster_labels(self._record.layout, self.model.frame)
        return super().stability(groups=groups, **options)

    def check_k(self, *, groups: Any = None) -> pd.DataFrame:
        return super(MixedResults, self._given_levels).check_k(groups=groups)

    def plot_random_effects(
        self, group: str | None = None, term: str | None = None, *, ax: Axes | None = None
    ) -> Figure:
        """Draw the levels' effects in order, with 95% intervals: all, or of one group or term."""
        return plots.plot_effects(self.random_effects, group, term, ax)

    def plot(self, terms: str | Sequence[str] | None = None, **options: Any) -> Figure:
        """As for any model. A random term, or a model with no other, shows its levels' effects."""
        places = self._record.layout.with_role("random")
        own = [
            place.part
            for place in places
            if isinstance(terms, str) and place.part.term.label == terms
        ]
        if own:
            names = [name for part in own for name in part.names]
            effects = self.random_effects
            effects = effects[effects["term"].isin(names)]
            return plots.plot_effects(effects, own[0].term.group, None, options.get("ax"))
        if (
            places
            and terms is None
            and not len(self._record.terms)
            and not options.get("parametric")
        ):
            return self.plot_random_effects(ax=options.get("ax"))
        return super().plot(terms, **options)

    # The rest serves the package's own modules. What is cached is saved in place of the rows.

    def sql_parts(self, writer: Any, weights: Floats, extrapolate: str) -> list[str]:
        from addmod.models.mixed.sql import mixed_parts

        return mixed_parts(writer, self._record, self._encoder, extrapolate)

    @cached_property
    def group_column(self) -> str | None:
        if self.training.folds is not None or self._clusters is None:
            return super().group_column
        return self._encoder.raw_column(self._clusters.parts[0].term.variable)

    @property
    def _clusters(self) -> Group | None:
        """The random factor that validation holds out, if one has enough levels."""
        layout = self._record.layout
        group = cluster_group(layout)
        return group if layout.with_role("random") and group.levels >= LEAST_CLUSTERS else None

    @property
    def model_name(self) -> str:
        has_random = bool(self._record.layout.with_role("random"))
        return super().model_name.replace("model", "mixed model" if has_random else "model")

    @cached_table
    def components(self) -> pd.DataFrame:
        with single_threaded_blas():
            return tables.variance_table(self.training, self._record, self.scale)

    @cached_property
    def statistics(self) -> tables.MixedStatistics:
        with single_threaded_blas():
            return tables.mixed_statistics(self.training, self._record)

    @cached_property
    def dominant_row(self) -> tuple[str, float] | None:
        return residual_checks.dominant_row(self._given_levels.training)

    @cached_property
    def coarse_terms(self) -> list[str]:
        return super(MixedResults, self._given_levels).coarse_terms

    @property
    def _given_levels(self) -> MixedResults:
        """For checks of the residuals: with the levels' effects in the training rows' offset."""
        training, view = self.training, copy.copy(self)
        levels = tables.likelihood_of(training).design.times(self._record.effects)
        rows = training.rows.changed(lambda held: replace(held, offset=held.offset + levels))
        view._training = replace(training, rows=rows)
        return view

    @property
    def _parameter_count(self) -> float:
        return float(self._record.edf.sum()) + self.statistics.parameters

    def _contrast(self, given: tuple[Any, Any], options: ContrastOptions) -> pd.DataFrame:
        view = self._excluding(self._absent_terms(*given), only_random=True)
        record, link = view.record, self._record.family.link
        sides = [view.new_rows(each, options.offset_of(each, self._encoder)) for each in given]
        index = paired_index(*sides)
        sides = [_repeated(rows, index) for rows in sides]
        designs = (record.design(rows, record.with_levels) for rows in sides)
        is_additive = not options.on_mean or (link == "Identity" and not options.exp)
        if not record.with_levels or (is_additive and level_effects.is_same(*designs)):
            table = contrast_table(view, given, options)
            vars(self).update(vars(view) | vars(self))  # Keep the fits that it worked out.
            return table
        found = level_effects.row_contrast(
            record, self.level_posterior, self.level_fit, sides, options
        )
        index = pd.Index(["average"]) if options.average else index
        return contrast_columns(found, options).set_axis(index)

    def _excluding(self, exclude: Any, *, only_random: bool = False) -> MixedResults:
        record, view = self._record, copy.copy(self)
        labels = excluded_labels(
            record, exclude, record.layout.labels("random"), only_random=only_random
        )
        view._record = record.without(labels)
        return view

    def _absent_terms(self, *given: Any) -> list[str]:
        """The random terms whose grouping columns no table has."""
        present = set().union(*(open_table(table).names for table in given))
        terms = (place.part.term for place in self._record.layout.with_role("random"))
        return [
            term.label for term in terms if not present.issuperset(self._columns([term.variable]))
        ]

    def _columns(self, variables: list[int]) -> list[str]:
        return self._encoder.columns(variables=np.array(variables, np.int64), parametric=False)

    def _excluded_variance(self, view: MixedResults, data: Any, extrapolate: str) -> Floats | float:
        """That the excluded terms give a new level's observation. NaN without their variables."""
        posterior, total = self.level_posterior, np.zeros(1)
        for place in self._record.layout.with_role("random"):
            term = place.part.term
            if term.label in view.record.added:
                continue
            variables = [row for row in term.rows if row != term.variable]
            if data is None:
                values = self.model.frame.covariates[variables]
            elif set(self._columns(variables)) <= set(open_table(data).names):
                wanted = np.array(variables, np.int64)
                values = self._encoder.encode(data, variables=wanted, parametric=False).covariates
            else:
                return np.nan
            codes = np.zeros(values.shape[1])
            given = {term.variable: codes} | dict(zip(variables, values))
            columns = place.part.columns(codes, given, extrapolate)
            total = total + np.einsum(
                "ai,ab,bi->i", columns, posterior.prior.covariance(place), columns
            )
        return posterior.dispersion * total

    def _term_values(self, rows: NewRows, extrapolate: str) -> tuple[list[str], Floats]:
        (labels, values), record = super()._term_values(rows, extrapolate), self._record
        random = record.layout.labels("random")
        labels, values = [*labels, *random], np.pad(values, ((0, len(random)), (0, 0), (0, 0)))
        for label in record.added:
            own = record.design(rows, [label], extrapolate).times(record.effects)
            values[labels.index(label), 0] = own
        return labels, values

    def _describe(self, **options: Any) -> Description:
        return text.with_random_effects(super()._describe(**options), self)

    def _figures(self) -> Iterator[tuple[str, Figure]]:
        yield from super()._figures()
        if self._record.layout.with_role("random"):
            yield "The levels' effects in order, with 95% intervals.", self.plot_random_effects()

    def _methods(self) -> Methods:
        return text.with_methods(super()._methods(), self._record)

    def comparison(self) -> tuple[pd.Series, dict[str, str]]:
        return text.with_comparison(*super().comparison(), self)


def _repeated(rows: NewRows, index: pd.Index) -> NewRows:
    """A single row stands for any number."""
    some = np.arange(len(index)) % len(rows.index)
    offset = None if rows.offset is None else rows.offset[some]
    return NewRows(index, rows.covariates[:, some], rows.parametric[:, some], offset, None)
