"""The results of a sparse additive model."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from addmod.formula import Encoder
from addmod.models import spam_text
from addmod.models.additive_results import AdditiveResults
from addmod.models.fit_statistics import FitStatistics, fit_statistics
from addmod.report.methods import Methods
from addmod.report.tables import Description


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
