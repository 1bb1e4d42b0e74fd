"""The penalised estimator of some rows: on the rows themselves, or on their cross-products."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from addmod.arrays import Floats, Ints
from addmod.data.cross_products import CrossProducts, cross_products
from addmod.data.observations import Observations, Rows
from addmod.engine import path
from addmod.engine.compress import compressed_problem, pays_to_compress
from addmod.engine.design import Design
from addmod.engine.likelihood import constant_coefs
from addmod.engine.method import Method
from addmod.engine.passes import PassSolver, fit_by_passes
from addmod.engine.path import PathFit
from addmod.engine.problem import Problem
from addmod.families.base import Family
from addmod.terms.basis import Basis

# The last Newton step, in root mean square, where lambda is cross-validated and where it is not.
_ROUGH_STEP, _FINE_STEP = 0.02, 0.005


@dataclass(frozen=True, eq=False)
class Penalized:
    rows: Rows
    family: Family
    basis: Basis

    def solver(self, method: Method) -> Any:
        """What walks the path: a `Backfitter`, or its like."""
        if not self._takes_passes:
            return method.solver(self.problem)
        null = self.solve(partial(path.fit_at, method=method, lam=1e100)).dense_coefs
        one_pass = partial(self.cross_products, None)
        return PassSolver(self.basis, self.family, one_pass, method, null, self.start[1])

    def solve(self, fit: Callable[[Problem], PathFit], *, tuned: bool = False) -> PathFit:
        """Run `fit` on all rows. `tuned` says that it chooses lambda."""
        if not self._takes_passes:
            return fit(self.problem)
        return self._by_passes(lambda problem, _: fit(problem), None, _FINE_STEP, tuned)

    def validate(self, method: Method, folds: Any, n_jobs: int | None) -> PathFit:
        fit = partial(path.fit_by_validation, method=method, n_jobs=n_jobs)
        if self.rows.complete and (folds.numbers() is None or not self._compresses(len(folds))):
            return fit(self.problem_on_rows, folds)
        return self._by_passes(fit, folds, _ROUGH_STEP, True)

    def untrained_outcome(self, folds: Any) -> int | None:
        """How many rows have an outcome, such as an event, that some fold does not train on."""
        if self.family.is_linear:
            return None
        if self.rows.complete:
            outcomes = self.family.outcomes(self.rows.observations.response)
            totals = outcomes.sum(axis=1)
            trained = np.array([(folds.train & each).any(axis=1).all() for each in outcomes])
        else:
            counts = self.rows.total(partial(_outcome_counts, self.family, len(folds)), folds)
            totals, trained = counts.sum(axis=1), np.count_nonzero(counts, axis=1) > 1
        return next(iter(totals[(totals > 0) & ~trained].tolist()), None)

    def cross_products(self, folds: Any, coefs: Floats) -> CrossProducts:
        count = 1 if folds is None else len(folds)
        sums = partial(cross_products, self.basis, family=self.family, coefs=coefs, count=count)
        return self.rows.total(sums, folds)

    @cached_property
    def problem(self) -> Problem:
        """In the form that is quicker to solve, where one problem can stand for all rows."""
        if self.stays_on_rows:
            return self.problem_on_rows
        coefs = self.start[0]
        problem = compressed_problem(
            self.basis, self.cross_products(None, coefs), self.family, coefs
        )
        return replace(problem[0], orthonormal=self.basis.is_orthonormal)

    @cached_property
    def problem_on_rows(self) -> Problem:
        held, total = self.rows.observations, float(self.rows.observations.weights.sum())
        design = Design.on_rows(self.basis, held, held.weights / total)
        data = held.response, design.unit_weights, held.offset, len(held.weights), total
        orthonormal = self.rows.complete and self.basis.is_orthonormal
        return Problem(design, self.family, *data, orthonormal=orthonormal)

    @property
    def stays_on_rows(self) -> bool:
        return self.rows.complete and not (self.family.is_linear and self._compresses(1))

    @property
    def _takes_passes(self) -> bool:
        """Whether no one problem stands for the rows, so that each Newton step takes a pass."""
        return not (self.rows.complete or self.family.is_linear)

    def _compresses(self, folds: int) -> bool:
        return pays_to_compress(self.basis, self.rows.nobs, folds, self.family)

    def _by_passes(self, fit: Any, folds: Any, tolerance: float, tuned: bool) -> PathFit:
        one_pass = partial(self.cross_products, folds)
        data = self.basis, self.family, one_pass, fit, *self.start
        return fit_by_passes(*data, tolerance, tuned=tuned)

    @cached_property
    def start(self) -> tuple[Floats, float]:
        """Coefficients that fit the mean, and the mean information, which scales roughness."""
        held, family, basis = self.rows.observations, self.family, self.basis
        if family.is_linear:
            return constant_coefs(basis, family, held), 1.0
        weight, y, offset, exposure = self.rows.total(_mean_sums)
        level = np.log(exposure / weight) if family.link == "Log" else offset / weight
        alike = np.full_like(held.response, y / weight), np.full_like(held.offset, level)
        coefs = constant_coefs(basis, family, replace(held, response=alike[0], offset=alike[1]))
        return coefs, self.rows.total(partial(_information, basis, family, coefs)) / weight


def _outcome_counts(family: Family, count: int, rows: Observations, folds: Ints) -> Ints:
    outcomes = family.outcomes(rows.response)
    return np.array([np.bincount(folds[each], minlength=count) for each in outcomes])


def _mean_sums(rows: Observations) -> Floats:
    exposure = np.exp(rows.offset.clip(max=300))
    return (
        np.array([np.ones_like(exposure), rows.response[0], rows.offset, exposure]) @ rows.weights
    )


def _information(basis: Basis, family: Family, coefs: Floats, rows: Observations) -> float:
    fit = rows.response, rows.predictor(basis, coefs), rows.weights
    return float(family.curvature(*fit, expected=True).weights.sum())
