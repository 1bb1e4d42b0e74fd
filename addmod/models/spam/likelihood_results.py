"""statsmodels' usual names, for a model of one response."""

from __future__ import annotations

from functools import cached_property

import numpy as np
import pandas as pd

from addmod.arrays import Bools, Floats, Ints
from addmod.data.rows import observations_of
from addmod.errors import AddmodError, check_number
from addmod.formula import DesignFrame
from addmod.inference.fit import Fit, Linear
from addmod.inference.reference import Reference, mean_fit, reference_for
from addmod.inference.separation import separated_params, separating_terms
from addmod.models.regression.fit_record import FitRecord
from addmod.models.regression.results import AdditiveResults
from addmod.models.spam.compact import compact
from addmod.models.spam.fit_statistics import FitStatistics, fit_statistics
from addmod.runtime.parallel import single_threaded_blas


class SelectionError(AddmodError, AttributeError):
    """The usual tests were asked of a fit that selected its terms, where they are not valid."""

    def __str__(self) -> str:
        return (
            "The usual standard errors and tests are not valid once terms have been selected. "
            "Use inference() or summary(inference=True), or give every s() term keep=True."
        )


class LikelihoodResults(AdditiveResults):
    """Fit statistics and residuals; and the usual tests, where no term is subject to selection."""

    @property
    def deviance(self) -> float:
        return self.statistics.deviance

    @property
    def null_deviance(self) -> float:
        return self.statistics.null_deviance

    @property
    def ssr(self) -> float:
        """The sum of the squared deviance residuals."""
        return self.deviance

    @property
    def mse_resid(self) -> float:
        return self.deviance / self.df_resid if self.df_resid > 0 else np.nan

    @property
    def pearson_chi2(self) -> float:
        return self.statistics.pearson_chi2

    @property
    def scale(self) -> float:
        """The dispersion. For counts it is 1, unless they are clearly overdispersed."""
        return self.statistics.scale

    @property
    def llf(self) -> float:
        return self.statistics.llf

    @property
    def llnull(self) -> float:
        """The log likelihood with the intercept and the offset alone."""
        return self.statistics.llnull

    @property
    def df_model(self) -> float:
        return float(self._record.edf.sum()) - self._record.basis.fixed.intercept

    @property
    def df_resid(self) -> float:
        return self.nobs - float(self._record.edf.sum())

    @property
    def aic(self) -> float:
        return -2 * self.llf + 2 * (self.nobs - self.df_resid)

    @property
    def bic(self) -> float:
        return -2 * self.llf + float(np.log(self.nobs)) * (self.nobs - self.df_resid)

    @property
    def rsquared(self) -> float:
        """The share of the deviance that is explained."""
        return 1 - self.deviance / self.null_deviance if self.null_deviance > 0 else np.nan

    @property
    def rsquared_adj(self) -> float:
        ratio = (self.df_model + self.df_resid) / self.df_resid if self.df_resid > 0 else np.nan
        return 1 - (1 - self.rsquared) * ratio

    @property
    def mu(self) -> pd.Series:
        return self.fittedvalues

    @property
    def resid_response(self) -> pd.Series:
        return self.resid

    @property
    def resid_pearson(self) -> pd.Series:
        """As in statsmodels' GLM, these are not divided by the dispersion."""
        return self._by_row(_pearson_residuals)

    @property
    def resid_deviance(self) -> pd.Series:
        return self._by_row(_deviance_residuals)

    @property
    def resid_working(self) -> pd.Series:
        return self._by_row(_working_residuals)

    @property
    def use_t(self) -> bool:
        """Whether tests and intervals use Student's t, as for a Gaussian response or clusters."""
        return bool(np.isfinite(self.mean_fit.df))

    def cov_params(self) -> pd.DataFrame:
        """The covariance of `params`. After selection it is refused: see `inference()`."""
        fit, names = self._required_usual_fit, self.flat_params.index
        matrix, places = self._to_params(fit)
        shift = fit.shift[places]
        covariance = matrix.T @ (fit.spanned(places)[1] + np.outer(shift, shift)) @ matrix
        covariance[self.unknown_params] = covariance[:, self.unknown_params] = np.nan
        return pd.DataFrame(covariance, names, names)

    @property
    def bse(self) -> pd.Series:
        return self._by_param(self.usual_params.std_err)

    @property
    def tvalues(self) -> pd.Series:
        return self.params / self.bse

    @property
    def pvalues(self) -> pd.Series:
        return self._by_param(self.usual_params.pvalue)

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Intervals for `params`, in columns 0 and 1."""
        ends = self.usual_params.interval(check_number("alpha", alpha, 0, 1, strict=True))
        return pd.DataFrame(dict(enumerate(ends)), self.flat_params.index)

    # The rest serves the package's own modules. What is cached is saved in place of the rows.

    @cached_property
    def selects(self) -> bool:
        return bool(self.training.basis.is_candidate.any())

    @cached_property
    def statistics(self) -> FitStatistics:
        with single_threaded_blas():
            return fit_statistics(self.training)

    @cached_property
    def reference(self) -> Reference:
        training = self.training
        with single_threaded_blas():
            return reference_for(training.average, training.estimate, training.sample())

    @cached_property
    def mean_fit(self) -> Fit:
        """Behind the intervals of predictions."""
        with single_threaded_blas():
            return compact(mean_fit(self.reference, self.training.estimate))

    @cached_property
    def usual_fit(self) -> Fit | None:
        """Behind the standard errors that mgcv and statsmodels report. None after selection."""
        if self.selects:
            return None
        with single_threaded_blas():
            return mean_fit(self.reference, self.training.estimate, given_prior=True)

    @cached_property
    def separation(self) -> tuple[Bools, Ints]:
        """Which of `params` have no finite estimate, and which smooth terms."""
        if self._record.family.is_linear:
            return np.zeros(self.params.size, bool), self._record.active[:0]
        with single_threaded_blas():
            average = self.training.average
            return separated_params(average, self._param_mixing), separating_terms(average)

    @property
    def flat_params(self) -> pd.Series:
        """`params`, which for several classes are stacked."""
        return self.params

    @property
    def response_label(self) -> str:
        record = self._record
        level = f" = {record.response_levels[1]}" if record.response_levels else ""
        return record.response_names[0] + level

    def mean_gradient(self, fit: Fit, places: Ints, eta: Floats, gradient: Floats) -> Floats:
        """With the family's own parameters allowed for. Rows past `places` are unit noises."""
        return gradient

    @property
    def unknown_params(self) -> Bools:
        """Those that have no standard error: they are aliased, or infinite."""
        return self.flat_params.isna().to_numpy() | self.separation[0]

    @property
    def usual_params(self) -> Linear:
        return self.params_of(self._required_usual_fit)

    def params_of(self, fit: Fit) -> Linear:
        found, blank = fit.linear(*self._to_params(fit)), np.where(self.unknown_params, np.nan, 0.0)
        estimate = np.where(self.flat_params.isna(), np.nan, found.estimate)
        return Linear(estimate, 0 * found.shift, found.std_err**2 + blank, found.df)

    @property
    def is_overdispersed(self) -> bool:
        return self._record.family.may_be_overdispersed and self.scale > 1

    @property
    def _required_usual_fit(self) -> Fit:
        if self.usual_fit is None:
            raise SelectionError
        return self.usual_fit

    @property
    def _param_mixing(self) -> Floats:
        """Takes the fit's linear predictors to those whose `params` are reported."""
        return np.ones((1, 1))

    def _to_params(self, fit: Fit) -> tuple[Floats, Ints]:
        """The arguments of `fit.linear` that give `flat_params`."""
        matrix = np.kron(self._param_mixing, fit.basis.fixed.to_params).T.astype(float)
        return matrix, fit.places_in(np.array([len(fit.basis)]))

    def _by_param(self, values: Floats) -> pd.Series:
        return pd.Series(values, self.params.index)


def _pearson_residuals(record: FitRecord, frame: DesignFrame, eta: Floats) -> Floats:
    mean, variance = record.family.mean(eta), record.family.variance  # type: ignore[attr-defined]
    return (frame.response - mean) * np.sqrt(observations_of(frame).weights / variance(mean))


def _deviance_residuals(record: FitRecord, frame: DesignFrame, eta: Floats) -> Floats:
    squares = record.family.deviance(frame.response, eta, observations_of(frame).weights)
    return np.sign(frame.response - record.family.mean(eta)) * np.sqrt(squares)


def _working_residuals(record: FitRecord, frame: DesignFrame, eta: Floats) -> Floats:
    return (frame.response - record.family.mean(eta)) / record.family.slope(eta)
