"""The results of a sparse additive model."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from addmod.arrays import Floats
from addmod.errors import check_count, check_number
from addmod.formula import Encoder
from addmod.models import spam_text
from addmod.models.additive_results import AdditiveResults
from addmod.models.effects import Grid, effect_grid, find_term, grid_on, variable_ranges
from addmod.models.fit_statistics import FitStatistics, fit_statistics
from addmod.models.residual_checks import calibration_table
from addmod.report.methods import Methods
from addmod.report.tables import Description

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class SpAMResults(AdditiveResults):
    """A fitted sparse additive model."""

    kind = "spam"

    @property
    def deviance(self) -> float:
        return self._statistics.deviance

    @property
    def null_deviance(self) -> float:
        return self._statistics.null_deviance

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
    def resid_response(self) -> pd.Series:
        return self.resid

    @property
    def resid_pearson(self) -> pd.Series:
        family = self._record.family
        variance = family.variance(family.mean(self._eta[0]))
        return self.resid * np.sqrt(self.model._observations.weights / variance)

    @property
    def resid_deviance(self) -> pd.Series:
        rows = self.model._observations
        squares = self._record.family.deviance(rows.response[0], self._eta[0])
        return np.sign(self.resid) * np.sqrt(squares * rows.weights)

    @property
    def resid_working(self) -> pd.Series:
        return self.resid / self._record.family.slope(self._eta[0])

    def effect(
        self, term: str, at: Any = None, *, alpha: float = 0.05, extrapolate: str = "level"
    ) -> pd.DataFrame:
        record = self._record
        position = find_term(record.terms, term)
        ranges = variable_ranges(self.model._basis, len(record.variables))
        grid = effect_grid(record.terms, record.variables, ranges, position, at)
        estimate = self._curve(position, grid, extrapolate)
        reach = 2 * np.sqrt(4 * self.scale / self.nobs)  # TEMPORARY
        return grid.shown.assign(estimate=estimate, lower=estimate - reach, upper=estimate + reach)

    def partial_residuals(self, term: str) -> pd.DataFrame:
        """A term's curve plus the working residual, on the training rows that the term covers."""
        terms, x = self._record.terms, self.model.frame.covariates
        at = find_term(terms, term)
        factor = np.ones(x.shape[1]) if terms.by[at] < 0 else x[terms.by[at]]
        factor = factor if terms.level[at] < 0 else (factor == terms.level[at]) * 1.0
        rows = factor != 0
        x2 = x[terms.partner[at], rows] if terms.partner[at] >= 0 else None
        grid = grid_on(terms, self._record.variables, at, x[terms.variable[at], rows], x2)
        residual = self.resid_working.to_numpy()[rows] / factor[rows]
        table = grid.shown.assign(residual=self._curve(at, grid, "level") + residual)
        return table.set_axis(self._used_index[rows])

    def calibration(self, *, bins: int = 10, alpha: float = 0.05) -> pd.DataFrame:
        """The mean response, with an interval, in bins of training rows sorted by fitted mean."""
        check_count("bins", bins)
        check_number("alpha", alpha, 0, 1, strict=True)
        rows, family = self.model._observations, self._record.family
        y, mean = rows.response[0], family.mean(self._eta[0])
        return calibration_table(family, y, mean, rows.weights, self.scale, bins, alpha)

    def plot(self, terms: Any = None, **options: Any) -> Figure:
        """Draw the selected terms, or `terms`, with bands and partial residuals."""
        from addmod.models.spam_figures import plot_components

        return plot_components(self, terms, **options)

    def plot_path(self, *, ax: Axes | None = None) -> Figure:
        """Draw each term's norm against lambda."""
        return self.path.plot(ax=ax)

    def plot_risk(self, *, ax: Axes | None = None) -> Figure:
        """Draw the estimated risk against lambda."""
        from addmod.models.spam_figures import plot_risk

        return plot_risk(self, ax=ax)

    def plot_diagnostics(self) -> Figure:
        """Draw the checks of the residuals that suit the family."""
        from addmod.models.spam_figures import plot_diagnostics

        return plot_diagnostics(self)

    def plot_residuals(self, *, ax: Axes | None = None) -> Figure:
        """Draw the residuals against the fit."""
        from addmod.models.spam_figures import plot_residuals

        return plot_residuals(self, ax=ax)

    def plot_qq(self, *, ax: Axes | None = None) -> Figure:
        """Draw the residuals' quantiles against those that the family implies."""
        from addmod.models.spam_figures import plot_qq

        return plot_qq(self, ax=ax)

    def plot_calibration(self, *, ax: Axes | None = None) -> Figure:
        """Draw `calibration()`."""
        from addmod.models.spam_figures import plot_calibration

        return plot_calibration(self, ax=ax)

    def _figures(self) -> Iterator[tuple[str, Figure]]:
        from addmod.models.spam_figures import report_figures

        return report_figures(self)

    def _curve(self, term: int, grid: Grid, extrapolate: str) -> Floats:
        record = self._record
        if term not in record.active:
            return np.zeros(len(grid.x))
        block = int(np.searchsorted(record.active, term))
        columns = grid.columns(record.basis, block, extrapolate)
        return record.coefs[0, record.basis.span(block)] @ columns

    @cached_property
    def _statistics(self) -> FitStatistics:
        record, rows = self._record, self.model._observations
        intercept = record.basis.fixed.intercept
        return fit_statistics(
            rows, record.family, self._eta[0], record.edf.sum(), intercept=intercept
        )

    def _describe(self) -> Description:
        return spam_text.describe(self, "Sparse additive model", [])

    def _methods(self) -> Methods:
        return spam_text.methods(self)

    def _comparison(self) -> tuple[pd.Series, dict[str, str]]:
        raise NotImplementedError

    def _state(self) -> dict[str, Any]:
        encoder = self._encoder.to_state()
        return {"record": self._record, "encoder": encoder, "statistics": self._statistics}

    @classmethod
    def _restore(cls, state: dict[str, Any], context: Any) -> SpAMResults:
        results = cls(state["record"], Encoder.from_state(state["encoder"], context), None)
        results._statistics = state["statistics"]
        return results
