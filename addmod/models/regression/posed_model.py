"""The problem that a regression's rows pose: on the rows themselves, or compressed."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from addmod.arrays import Bools, Floats, Ints
from addmod.data.folds import Folds
from addmod.data.rows import TrainingRows
from addmod.engine import estimator
from addmod.engine.compress import (
    CrossProducts,
    Observations,
    compressed_problem,
    cross_products,
    pays_to_compress,
)
from addmod.engine.design import Design
from addmod.engine.estimator import Estimate
from addmod.engine.method import Method
from addmod.engine.overdispersion import with_estimated_alpha
from addmod.engine.passes import PassSolver, alpha_by_passes, fit_by_passes, refit_only
from addmod.engine.problem import Problem
from addmod.errors import DataError
from addmod.families.base import Family
from addmod.formula import DesignFrame
from addmod.terms.basis import Basis
from addmod.terms.build import unit_weights

# Another family's tall fit starts from a fit to about this many rows.
_PILOT_ROWS = 20_000
# The last Newton step, in root mean square, where lambda is cross-validated and where it is not.
_ROUGH_STEP, _FINE_STEP = 0.02, 0.005
# With this many of each class in a sample, no fold of all rows goes without.
_PLENTY = 50


class PosedModel:
    """The half of a regression model that deals with its rows, wherever they are."""

    _given_family: Family
    _given_rows: TrainingRows
    _basis: Basis

    @property
    def frame(self) -> DesignFrame:
        """The arrays that the formula gave."""
        self._check_in_memory("model.frame")
        return self._given_rows.frame

    @cached_property
    def _rows(self) -> TrainingRows:
        """As the solvers are to see them."""
        return self._given_rows

    @property
    def _observations(self) -> Observations:
        self._check_in_memory("This")
        return self._rows.observations

    def _check_in_memory(self, what: str) -> None:
        if self._given_rows.source is not None:
            raise DataError(
                f"{what} needs the training rows in memory, but the model was given a Dask "
                "DataFrame. Fit to part of it, such as data.sample(frac=0.01).compute()."
            )

    @cached_property
    def _family(self) -> Family:
        family = self._given_family
        if family.name != "negative_binomial" or family.parameter is not None:
            return family
        family = with_estimated_alpha(self._problem_of(family))
        if self._rows.complete:
            return family
        coefs = self._by_passes(family, refit_only, None, _ROUGH_STEP)[1].dense_coefs(self._basis)
        return alpha_by_passes(self._basis, family, coefs, self._rows.total)

    @cached_property
    def _design(self) -> Design:
        return Design.on_rows(self._basis, self._rows.frame, unit_weights(self._rows.frame))

    @cached_property
    def _problem(self) -> Problem:
        """The problem on the rows themselves."""
        return self._problem_of(self._family)

    def _problem_of(self, family: Family) -> Problem:
        rows, frame = self._rows.observations, self._rows.frame
        binary = family.name == "binomial" and frame.weights is None
        return Problem(
            self._design,
            family,
            rows.response,
            self._design.unit_weights,
            rows.offset,
            frame.nobs,
            float(rows.weights.sum()),
            orthonormal=self._rows.complete,
            has_free_scale=family.has_free_scale,
            may_be_overdispersed=not binary,
        )

    def _compresses(self, folds: int) -> bool:
        return pays_to_compress(self._basis, self._rows.nobs, folds, self._given_family)

    @property
    def _is_stepwise(self) -> bool:
        """Whether no one problem stands for the rows, so that each Newton step takes a pass."""
        return not (self._rows.complete or self._given_family.is_linear)

    @cached_property
    def _solved_problem(self) -> Problem:
        """The problem in the form that is quicker to solve exactly, unless `_is_stepwise`."""
        if self._rows.complete and not (self._given_family.is_linear and self._compresses(1)):
            return self._problem
        basis, family = self._basis, self._family
        coefs = self._rows.observations.start(basis, family)[0]
        sums = self._one_pass(family, None, coefs)
        return replace(compressed_problem(basis, sums, family, coefs)[0], orthonormal=True)

    def _solver(self, method: Method) -> Any:
        """What walks the path: a `Backfitter`, or its like."""
        if not self._is_stepwise:
            return method.solver(self._solved_problem)
        one_pass = partial(self._one_pass, self._family, None)
        null = self._solve(partial(estimator.fit_at, method=method, lam=1e100, relax=0.0))[1]
        start = null.dense_coefs(self._basis), self._start[1]
        return PassSolver(self._basis, self._family, one_pass, method, *start)

    def _solve(
        self, fit: Callable[[Problem], Estimate], near: Floats | None = None, *, tuned: bool = False
    ) -> tuple[Problem, Estimate]:
        """Run `fit` on all rows. Where that takes passes, they start from `near`."""
        if not self._is_stepwise:
            return self._solved_problem, fit(self._solved_problem)
        coefs, information = self._start
        start = coefs if near is None else near, information
        return self._by_passes(
            self._family, lambda p, _: fit(p), None, _FINE_STEP, start, tuned=tuned
        )

    def _validate(
        self, method: Method, folds: Any, relax: float | None, n_jobs: int | None
    ) -> tuple[Problem, Estimate]:
        family, rows, basis = self._family, self._rows, self._basis
        self._check_folds(folds)

        def fit(problem: Problem, folds: Folds) -> Estimate:
            return estimator.fit_by_validation(problem, method, folds, relax, n_jobs)

        if not rows.complete:
            return self._by_passes(family, fit, folds, _ROUGH_STEP)
        numbers = folds.numbers()
        if numbers is None or not self._compresses(len(folds)):
            return self._problem, fit(self._problem, folds)
        coefs, information = rows.observations.start(basis, family)
        if not family.is_linear and rows.nobs > 3 * _PILOT_ROWS:
            some = slice(None, None, rows.nobs // _PILOT_ROWS)
            data = basis, rows.observations.take(some), family
            one_pass = partial(cross_products, *data, folds=numbers[some], count=len(folds))
            pilot = fit_by_passes(basis, family, one_pass, fit, coefs, information, 0.1)
            coefs = pilot[1].dense_coefs(basis)
        return self._by_passes(family, fit, folds, _ROUGH_STEP, (coefs, information))

    def _by_passes(
        self,
        family: Family,
        fit: Callable[[Problem, Folds], Estimate],
        folds: Any,
        tolerance: float,
        start: tuple[Floats, float] | None = None,
        *,
        tuned: bool = True,
    ) -> tuple[Problem, Estimate]:
        start = start or self._rows.observations.start(self._basis, family)
        one_pass = partial(self._one_pass, family, folds)
        return fit_by_passes(self._basis, family, one_pass, fit, *start, tolerance, tuned=tuned)

    def _one_pass(self, family: Family, folds: Any, coefs: Floats) -> CrossProducts:
        own: dict[str, Any] = {"folds": None, "count": 1 if folds is None else len(folds)}
        sums = partial(cross_products, self._basis, family=family, coefs=coefs, **own)
        return self._rows.total(sums, folds)

    @cached_property
    def _start(self) -> tuple[Floats, float]:
        """`Observations.start` for all rows. Its information sets the roughness penalty's unit."""
        rows, family, basis = self._rows, self._family, self._basis
        weight, y, offset, exposure = rows.total(_mean_sums)
        level = np.log(exposure / weight) if family.link == "Log" else offset / weight
        held = rows.observations
        alike = np.full_like(held.response, y / weight), np.full_like(held.offset, level)
        coefs, information = replace(held, response=alike[0], offset=alike[1]).start(basis, family)
        if rows.frame.offset is not None or not basis.fixed.intercept:
            information = rows.total(partial(_information, basis, family, coefs)) / weight
        return coefs, information

    def _check_folds(self, folds: Any) -> None:
        family, rows = self._family, self._rows
        if family.name == "gaussian":
            return
        present = _classes(family, rows.observations)
        if rows.complete:
            totals = present.sum(axis=1)
            trained = np.array([(folds.train & each).any(axis=1).all() for each in present])
        elif folds.groups is None and present.sum(axis=1).min() >= _PLENTY:
            return
        else:
            counts = rows.total(partial(_class_counts, family, len(folds)), folds)
            totals, trained = counts.sum(axis=1), np.count_nonzero(counts, axis=1) > 1
        for total in totals[(totals > 0) & ~trained]:
            raise DataError(
                f"Cross-validation is impossible: only {total} of the rows of "
                f"{rows.frame.response_names[0]!r} "
                f"{'are in the rarer class' if family.name == 'binomial' else 'are above zero'}, "
                "and a fold trains on none of them. Pass lam= or criterion=."
            )


def _classes(family: Family, rows: Observations) -> Bools:
    """Each kind of row that every fold must train on."""
    y = rows.response[0]
    return np.array([y > 0, y < 1] if family.name == "binomial" else [y > 0])


def _class_counts(family: Family, count: int, rows: Observations, folds: Ints) -> Ints:
    return np.array([np.bincount(folds[each], minlength=count) for each in _classes(family, rows)])


def _mean_sums(rows: Observations) -> Floats:
    values = (
        np.ones_like(rows.offset),
        rows.response[0],
        rows.offset,
        np.exp(rows.offset.clip(max=300)),
    )
    return np.array(values) @ rows.weights


def _information(basis: Basis, family: Family, coefs: Floats, rows: Observations) -> float:
    eta = rows.offset + basis.values(np.array([len(basis)]), coefs, rows)
    return float(family.working(rows.response, eta)[1][0] @ rows.weights)
