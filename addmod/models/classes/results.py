"""The results of multinomial and of ordinal models."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from addmod.arrays import Floats, Ints
from addmod.engine.likelihood import Likelihood
from addmod.errors import DataError, check_count
from addmod.families.base import Curvature, Family
from addmod.families.classes import class_codes
from addmod.families.multinomial import Multinomial
from addmod.families.ordinal import Ordinal
from addmod.formula import Encoder, NewRows
from addmod.inference.fit import Fit, Linear
from addmod.models.classes.base import ClassResults
from addmod.models.classes.probabilities import multinomial_chances
from addmod.models.classes.thresholds import Thresholds, odds_test
from addmod.models.effects import Grid
from addmod.models.regression.fit_record import FitRecord
from addmod.models.regression.results import used_index
from addmod.models.regression.training import Training
from addmod.models.spam.curves import EffectOptions
from addmod.models.spam.residual_checks import knot_table
from addmod.report.tables import Description, Table, interval_headings
from addmod.runtime.parallel import single_threaded_blas
from addmod.terms.basis import Basis


class MultinomialResults(ClassResults):
    """A fitted model of classes with no order.

    Curves and linear predictors are those of every class, and add up to zero over the classes.
    `params` and their errors set each class against the first, as statsmodels does. `conf_int`
    and `cov_params` list them class after class.
    """

    kind = _noun = "multinomial"

    @property
    def params(self) -> pd.DataFrame:
        """Coefficient by class: log odds against the first class."""
        own = super().params
        return pd.DataFrame(own.to_numpy() @ self._param_mixing.T, own.index, self.classes[1:])

    @property
    def df_model(self) -> float:
        intercepts = self._record.basis.fixed.intercept * self._family.predictors
        return float(self._record.edf.sum()) - intercepts

    def check_k(self, *, groups: Any = None) -> pd.DataFrame:
        """As for other families, with the p-value adjusted for the number of classes too."""
        training, count = self.training, self._family.predictors
        with single_threaded_blas():
            views = (
                replace(training, family=_OnePredictor(whole=self._family, at=at))
                for at in range(count)
            )
            tables = [knot_table(view, training.sample(groups), self.labels) for view in views]
        least = np.min([table["pvalue"] for table in tables], axis=0)
        return tables[0].assign(pvalue=np.minimum(count * least, 1.0))

    # The rest serves the package's own modules.

    @property
    def flat_params(self) -> pd.Series:
        params = self.params
        names = [f"{label}: {name}" for label in params.columns for name in params.index]
        return pd.Series(params.to_numpy().T.ravel(), names)

    @property
    def link_outcomes(self) -> tuple[Any, Floats]:
        return self.classes, self._family.contrasts.T

    def effect_on(self, term: int, grid: Grid, options: EffectOptions) -> pd.DataFrame:
        """With very many classes and terms, the smallest terms have no covariance, and no band."""
        table, fit = super().effect_on(term, grid, options), self.term_fit
        if (block := fit.block_of(term)) is None or len(fit.spanned(fit.places_of(block))[0]):
            return table
        return table.assign(lower=np.nan, upper=np.nan)

    def quantile_residuals(self, seed: int) -> pd.Series:
        self._undefined("quantile residuals", "resid and calibration()")

    @property
    def _family(self) -> Multinomial:
        assert isinstance(self._record.family, Multinomial)
        return self._record.family

    @property
    def _param_mixing(self) -> Floats:
        """Each class against the first."""
        return self._family.contrasts.T[1:] - self._family.contrasts.T[0]

    def _by_param(self, values: Floats) -> pd.DataFrame:
        params = self.params
        return pd.DataFrame(values.reshape(params.shape[::-1]).T, params.index, params.columns)

    def _chances(self, columns: Floats, offset: Floats | float) -> Linear:
        return multinomial_chances(self._family, self.mean_fit, columns)

    def _labelled(self, values: Floats, index: pd.Index) -> pd.DataFrame:
        return pd.DataFrame(values.T, index)

    def _predict(self, rows: NewRows, which: str, extrapolate: str) -> pd.DataFrame:
        found = super()._predict(rows, which, extrapolate)
        if which != "linear":
            return found
        return pd.DataFrame(found.to_numpy() @ self._family.contrasts, rows.index, self.classes)

    def _term_values(self, rows: NewRows, extrapolate: str) -> tuple[list[str], Floats]:
        labels, values = super()._term_values(rows, extrapolate)
        return labels, self._family.by_class(values)

    def _term_columns(self, labels: list[str]) -> pd.Index:
        return pd.MultiIndex.from_product([labels, self.classes], names=["term", "class"])

    def family_notes(self) -> list[str]:
        return [f"Coefficients set each class against {self.classes[0]}."] * bool(self.params.size)


@dataclass(frozen=True)
class _OnePredictor(Family):
    """A multinomial model as one of its predictors sees it."""

    whole: Multinomial = field(kw_only=True)
    at: int = field(kw_only=True)

    def curvature(
        self, y: Floats, eta: Floats, weights: Floats, *, expected: bool = False
    ) -> Curvature:
        own = self.whole.curvature(y, eta, weights)
        return Curvature(own.score[self.at, None], own.between(self.at, self.at))


class OrdinalResults(ClassResults):
    """A fitted model of ordered classes. A positive effect makes the higher classes likelier."""

    kind = _noun = "ordinal"
    _saved = (*ClassResults._saved, "threshold_errors")

    def __init__(self, record: FitRecord, encoder: Encoder, training: Training | None) -> None:
        if training is not None:  # Each estimate has thresholds of its own.
            estimate = training.estimate
            likelihood = Likelihood(training.rows, record.family, estimate.basis)
            family = record.family.profiled(lambda each: likelihood.total(estimate.coefs, each))
            record, training = replace(record, family=family), replace(training, family=family)
        super().__init__(record, encoder, training)

    @property
    def thresholds(self) -> pd.DataFrame:
        """`estimate`, `std_err`, `lower` and `upper` (95%), where parametric columns are zero."""
        return self._threshold_table(0.05)

    @property
    def df_resid(self) -> float:
        return super().df_resid - len(self._family.thresholds)

    def check_proportional(self, *, groups: Any = None) -> pd.DataFrame:
        """By term, and for all: a `pvalue` that is small if the effect differs by threshold.

        A smooth term is tested for a change in its size. `groups` is as for `inference`.
        """
        self.training.rows.require_memory("check_proportional")
        rows, average = self.training.rows.observations, self.training.average
        eta, family = rows.predictor(average.basis, average.coefs), average.mode.likelihood.family
        assert isinstance(family, Ordinal)
        return odds_test(
            family, rows, eta, self._directions(), self.training.sample(groups).clusters
        )

    # The rest serves the package's own modules.

    @cached_property
    def threshold_errors(self) -> Thresholds:
        """For `mean_fit`."""
        return self._errors_for(self.training.estimate.basis)

    def mean_gradient(self, fit: Fit, places: Ints, eta: Floats, gradient: Floats) -> Floats:
        if self._training is None:
            raise DataError(
                "Differences between an ordinal model's probabilities need the training rows, "
                'which a loaded model lacks. Use get_prediction(), or scale="link".'
            )
        if id(fit) not in self._errors_by_fit:
            self._errors_by_fit[id(fit)] = fit, self._errors_for(fit.basis)
        errors = self._errors_by_fit[id(fit)][1]
        moved, noise = replace(errors, slopes=errors.slopes[:, places]).gradient(self._family, eta)
        return np.hstack([gradient + moved, noise])

    def quantile_residuals(self, seed: int) -> pd.Series:
        from scipy.special import ndtri

        frame, family = self.model.frame, self._family
        eta = self._record.predictor(self.new_rows(None))[0]
        below, up_to = map(family.cdf, family.distances(class_codes(frame.response), eta))
        random = np.random.default_rng(check_count("seed", seed, least=0)).random(len(eta))
        uniform = np.clip(below + random * (up_to - below), 1e-16, 1 - 1e-16)
        return pd.Series(ndtri(uniform), used_index(frame))

    @property
    def _family(self) -> Ordinal:
        assert isinstance(self._record.family, Ordinal)
        return self._record.family

    @cached_property
    def _errors_by_fit(self) -> dict[int, tuple[Fit, Thresholds]]:
        return {}

    def _errors_for(self, basis: Basis) -> Thresholds:
        training = self.training
        with single_threaded_blas():
            return Thresholds.of(
                self._family, training.estimate, basis, training.rows, training.sample()
            )

    def _chances(self, columns: Floats, offset: Floats | float) -> Linear:
        return self.threshold_errors.chances(self._family, self.mean_fit, columns, offset)

    def _threshold_table(self, alpha: float) -> pd.DataFrame:
        fit = self.usual_fit or self.mean_fit
        found = self.threshold_errors.at_zero(self._family, fit, self._record.coefs[0])
        if self.separation[0].any():
            found = replace(found, variance=np.nan * found.variance)
        names = [f"{low} | {high}" for low, high in zip(self.classes, self.classes[1:])]
        values = np.transpose([found.estimate, found.std_err, *found.interval(alpha)])
        index = pd.Index(names, name="threshold")
        return pd.DataFrame(values, index, ["estimate", "std_err", "lower", "upper"])

    def _describe(self, *, alpha: float = 0.05, **options: Any) -> Description:  # type: ignore[override]
        usual = super()._describe(alpha=alpha, **options)
        names = ["estimate", "std err", *interval_headings(alpha)]
        frame = self._threshold_table(alpha).set_axis(names, axis=1).rename_axis(None)
        table = Table("Thresholds", frame, dict.fromkeys(frame, ",.3f"))
        return replace(usual, blocks=[*usual.blocks, table])

    def family_notes(self) -> list[str]:
        return ["A positive effect, or a ratio above one, makes the higher classes likelier."]

    def _diagnostics(self) -> Sequence[Table]:
        question = "Does an effect differ by threshold?"
        return [
            *super()._diagnostics(),
            *self._proportional_tables(self.check_proportional, question),
        ]
