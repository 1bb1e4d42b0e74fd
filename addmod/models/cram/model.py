"""Constrained-rank additive models: several responses that share a few curves."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from addmod.arrays import Floats
from addmod.data.rows import TrainingRows
from addmod.engine.backfit import Solution
from addmod.engine.compress import Observations
from addmod.engine.estimator import Estimate
from addmod.engine.method import Method
from addmod.engine.problem import Problem
from addmod.errors import OptionError, check_choice, check_flag
from addmod.families.base import as_family
from addmod.models.cram.method import ComponentMethod, JointMethod
from addmod.models.cram.record import cram_record
from addmod.models.cram.results import CRAMResults
from addmod.models.regression.fit_record import fit_record
from addmod.models.regression.model import RegressionModel
from addmod.models.regression.path import PathRecord, path_norms
from addmod.models.regression.results import Training


class CRAM(RegressionModel):
    """A constrained-rank additive model. See `cram` for the arguments."""

    kind = "cram"

    def __init__(
        self,
        formula: str,
        data: Any,
        *,
        penalty: str = "joint",
        standardize: bool = True,
        family: Any = "gaussian",
        weights: Any = None,
        missing: str = "drop",
        context: Any = None,
    ) -> None:
        self.penalty = check_choice("penalty", penalty, ("joint", "component"))
        self.standardize = check_flag("standardize", standardize)
        if not (given := as_family(family)).is_linear:
            raise OptionError(
                f"am.cram fits Gaussian responses with the identity link, not the {given.title} "
                f"family with the {given.link.lower()} link. Fit each response with am.spam."
            )
        super().__init__(formula, data, weights=weights, missing=missing, context=context)

    def _method(self) -> Method:
        if self.penalty == "joint":
            return JointMethod()
        return ComponentMethod() if len(self._given_rows.frame.response) > 1 else Method()

    @cached_property
    def _scales(self) -> Floats:
        """What each response is divided by. A lone one keeps its units, as in SpAM."""
        rows = self._given_rows
        if not self.standardize or len(rows.frame.response) == 1:
            return np.ones(len(rows.frame.response))
        held = rows.observations
        centre = np.average(held.response - held.offset, axis=1, weights=held.weights)
        weight, first, second = rows.total(partial(_power_sums, centre))
        shift = first / weight
        return response_scales(centre + shift, np.maximum(second / weight - shift**2, 0))

    @cached_property
    def _rows(self) -> TrainingRows:
        return self._given_rows.changed(partial(standardized, scales=self._scales))

    def _in_own_units(self, record: PathRecord, solutions: list[Solution]) -> PathRecord:
        scaled = [replace(each, coefs=each.coefs * self._scales[:, None]) for each in solutions]
        return replace(record, norms=path_norms(self._basis, record.terms, scaled))

    def _results(
        self, method: Method, problem: Problem, estimate: Estimate, chosen_by: str, seed: int | None
    ) -> CRAMResults:
        frame = self._rows.frame
        record = fit_record(frame, self._family, method, problem, estimate, chosen_by, seed)
        path = self._in_own_units(record.path, estimate.solutions)
        record = replace(record, coefs=record.coefs * self._scales[:, None], path=path)
        own = cram_record(self.penalty, self._scales, len(frame.variables), problem, estimate)
        training = Training(self, method, problem, estimate)
        return CRAMResults(record, own, frame.encoder, training)


def _power_sums(centre: Floats, rows: Observations) -> Floats:
    deviation = rows.response - rows.offset - centre[:, None]
    return np.array([deviation**power @ rows.weights for power in range(3)])


def response_scales(mean: Floats, variance: Floats) -> Floats:
    """Standard deviations. A response that varies by rounding alone is not magnified."""
    deviation = np.sqrt(variance)
    return np.where(deviation > 1e-14 * np.abs(mean), deviation, np.maximum(np.abs(mean), 1.0))


def standardized(rows: Observations, scales: Floats) -> Observations:
    """The offset is in the responses' own units, so it comes off first."""
    response = (rows.response - rows.offset) / scales[:, None]
    return replace(rows, response=response, offset=np.zeros_like(rows.offset))


def cram(
    formula: str,
    data: Any,
    *,
    penalty: str = "joint",
    standardize: bool = True,
    family: Any = "gaussian",
    weights: Any = None,
    missing: str = "drop",
    context: Any = None,
) -> CRAM:
    """A constrained-rank additive model, such as `"y1 + y2 + y3 ~ s(a) + s(b)"`.

    Args:
        formula: The responses are joined by `+`, or listed in `cbind()` or by `matches()`.
        data: A pandas, polars, Arrow or Dask table, or a dict of columns.
        penalty: "joint" limits the rank of all terms together; "component" that of each term.
        standardize: Whether several responses are divided by their standard deviations, which are
            then the units of `lam`. Predictions are in the responses' own units either way.
        family: Only "gaussian".
        weights: A column's name, or one weight for each row.
        missing: "drop" such rows, give missing covariates their own "level", or "raise".
        context: Functions, values and smoothers that the formula names.
    """
    return CRAM(
        formula,
        data,
        penalty=penalty,
        standardize=standardize,
        family=family,
        weights=weights,
        missing=missing,
        context=context,
    )
