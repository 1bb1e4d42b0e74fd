"""statsmodels' usual names, for a model of one response."""

from __future__ import annotations

from functools import cached_property

import numpy as np
import pandas as pd

from addmod.arrays import Floats
from addmod.engine.passes import refit_only
from addmod.engine.reference import Reference, searched_refit
from addmod.errors import AddmodError, check_number
from addmod.inference.uncertainty import MeanUncertainty, half_width, mean_uncertainty
from addmod.inference.uneven_dispersion import widened
from addmod.models.regression.results import AdditiveResults
from addmod.models.regression.row_access import by_partition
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
        return self._statistics.deviance

    @property
    def null_deviance(self) -> float:
        return self._statistics.null_deviance

    @property
    def ssr(self) -> float:
        """The sum of the squared deviance residuals."""
        return self.deviance

    @property
    def mse_resid(self) -> float:
        return self.deviance / self.df_resid if self.df_resid > 0 else np.nan

    @property
    def pearson_chi2(self) -> float:
        return self._statistics.pearson_chi2

    @property
    def scale(self) -> float:
        """The dispersion. For counts it is 1, unless they are clearly overdispersed."""
        return self._statistics.scale

    @property
    def llf(self) -> float:
        return self._statistics.llf

    @property
    def llnull(self) -> float:
        """The log likelihood with the intercept and the offset alone."""
        return self._statistics.llnull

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
    @by_partition
    def resid_pearson(self) -> pd.Series:
        """As in statsmodels' GLM, these are not divided by the dispersion."""
        family = self._record.family
        variance = family.variance(family.mean(self._eta[0]))
        return self.resid * np.sqrt(self.model._observations.weights / variance)

    @property
    @by_partition
    def resid_deviance(self) -> pd.Series:
        rows = self.model._observations
        squares = self._record.family.deviance(rows.response[0], self._eta[0])
        return np.sign(self.resid) * np.sqrt(squares * rows.weights)

    @property
    @by_partition
    def resid_working(self) -> pd.Series:
        return self.resid / self._record.family.slope(self._eta[0])

    @property
    def use_t(self) -> bool:
        """Whether tests and intervals use Student's t, as for a Gaussian response."""
        return self._record.family.is_linear

    def cov_params(self) -> pd.DataFrame:
        """The covariance of `params`. After selection it is refused: see `inference()`."""
        uncertainty, fixed = self._usual_uncertainty, self._record.basis.fixed
        if uncertainty is None:
            raise SelectionError
        last = uncertainty.covariance[len(uncertainty.covariance.sizes) - 1]
        own = slice(len(last) - fixed.width, None)
        shift = uncertainty.shift[len(uncertainty.shift) - fixed.width :]
        covariance = fixed.to_params @ (last[own, own] + np.outer(shift, shift)) @ fixed.to_params.T
        params = self.params
        covariance[params.isna()] = covariance[:, params.isna()] = np.nan
        return pd.DataFrame(covariance, params.index, params.index)

    @property
    def bse(self) -> pd.Series:
        covariance = self.cov_params()
        return pd.Series(np.sqrt(np.diag(covariance)), covariance.index)

    @property
    def tvalues(self) -> pd.Series:
        return self.params / self.bse

    @property
    def pvalues(self) -> pd.Series:
        from scipy.special import ndtr, stdtr

        low = -self.tvalues.abs()
        return 2 * (stdtr(self.df_resid, low) if self.use_t else ndtr(low))

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Intervals for `params`, in columns 0 and 1."""
        check_number("alpha", alpha, 0, 1, strict=True)
        reach = self._half_width(np.zeros(len(self.params)), self.bse.to_numpy() ** 2, alpha)
        return pd.DataFrame({0: self.params - reach, 1: self.params + reach})

    def _half_width(self, shift: Floats, variance: Floats, alpha: float) -> Floats:
        df = self._mean_uncertainty.residual_df if self.use_t else np.inf
        return half_width(shift, variance, alpha, df)

    @cached_property
    def _selects(self) -> bool:
        basis = self._training.problem.design.basis
        return bool((~basis.keep & (basis.pieces.width > 0)).any())

    @cached_property
    def _statistics(self) -> FitStatistics:
        eta = self._eta[0] if self._has_rows else None
        return fit_statistics(self._training, self._record, eta)

    @cached_property
    def _reference(self) -> Reference:
        """A lambda that was not tuned may have shut strong terms out, so they are sought again."""
        problem, estimate = self._training.problem, self._training.estimate
        with single_threaded_blas():
            if estimate.refit is not None and self._record.chosen_by in ("cv", "none"):
                return Reference(problem, estimate.refit)
            if self.model._is_stepwise:  # The problem then holds only near the estimate.
                near = estimate.dense_coefs(problem.design.basis)
                problem, estimate = self.model._solve(refit_only, near, tuned=True)
            return Reference(problem, searched_refit(problem, estimate.terms))

    @cached_property
    def _mean_uncertainty(self) -> MeanUncertainty:
        with single_threaded_blas():
            return mean_uncertainty(self._reference, self._training.estimate, usual=False)

    @cached_property
    def _usual_uncertainty(self) -> MeanUncertainty | None:
        """Behind the standard errors that mgcv and statsmodels report. None after selection."""
        if self._selects:
            return None
        with single_threaded_blas():
            usual = mean_uncertainty(self._reference, self._training.estimate, usual=True)
            if not self._overdispersed:
                return usual
            rows = self.model._rows.sample()
            return widened(usual, self._reference, self._record.family, rows)

    @property
    def _overdispersed(self) -> bool:
        """The family's variance is then wrong, and perhaps by more than a constant factor."""
        return not self._record.family.has_free_scale and self.scale > 1
