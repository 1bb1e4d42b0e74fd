"""Sparse additive models."""

from __future__ import annotations

from typing import Any

from addmod.engine.estimator import Estimate
from addmod.engine.method import Method
from addmod.engine.problem import Problem
from addmod.models.regression.fit_record import fit_record
from addmod.models.regression.model import RegressionModel
from addmod.models.regression.results import Training
from addmod.models.spam.results import SpAMResults


class SpAM(RegressionModel):
    """A sparse additive model. See `spam` for the arguments."""

    kind = "spam"

    def _results(
        self, method: Method, problem: Problem, estimate: Estimate, chosen_by: str, seed: int | None
    ) -> SpAMResults:
        frame = self._rows.frame
        record = fit_record(frame, self._family, method, problem, estimate, chosen_by, seed)
        results = SpAMResults(record, frame.encoder, Training(self, method, problem, estimate))
        if self._is_stepwise:
            _ = results._statistics  # They take passes, and the cluster may not be there later.
        return results


def spam(
    formula: str,
    data: Any,
    *,
    family: Any = "gaussian",
    weights: Any = None,
    missing: str = "drop",
    context: Any = None,
) -> SpAM:
    """A sparse additive model, such as `"y ~ s(a) + s(b) + z"`.

    Args:
        formula: Smooth terms may be set to zero; parametric terms are always kept.
        data: A pandas, polars, Arrow or Dask table, or a dict of columns.
        family: A statsmodels family, or "gaussian", "binomial", "poisson", "negative_binomial",
            "gamma", "tweedie" or "inverse_gaussian".
        weights: A column's name, or one weight for each row.
        missing: "drop" such rows, give missing values their own "level", or "raise".
        context: Functions, values and smoothers that the formula names.
    """
    return SpAM(formula, data, family=family, weights=weights, missing=missing, context=context)
