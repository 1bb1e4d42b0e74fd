"""Fit on compressed rows, at one pass over the data for each Newton step."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from addmod.arrays import Floats
from addmod.data.cross_products import CrossProducts
from addmod.data.folds import Folds
from addmod.engine.backfit import Solution
from addmod.engine.compress import compressed_problem
from addmod.engine.method import Method
from addmod.engine.path import PathFit
from addmod.engine.problem import Problem
from addmod.families.base import Family
from addmod.terms.basis import Basis

_MOST_PASSES = 30
# Along a path, one pass serves until the linear predictor has moved this far from it.
_PATH_STEP = 0.03


def fit_by_passes(
    basis: Basis,
    family: Family,
    one_pass: Callable[[Floats], CrossProducts],
    fit: Callable[[Problem, Folds], PathFit],
    coefs: Floats,
    information: float,
    tolerance: float,
    *,
    tuned: bool = True,
) -> PathFit:
    """Run `fit` on the least-squares model at `coefs`, move there, and repeat.

    It ends when the linear predictor moves by less than `tolerance` in root mean square; Newton's
    error is then about the square of that. A Gaussian response needs one pass. `tuned` says
    that `fit` chooses lambda.
    """
    previous, deviance, step = coefs, np.inf, np.inf
    for _ in range(_MOST_PASSES):
        sums = one_pass(coefs)
        if _overshot(sums, deviance):
            coefs, deviance = (coefs + previous) / 2, 1.01 * deviance
            continue
        problem, numbers = compressed_problem(basis, sums, family, coefs, information=information)
        found = fit(problem, Folds.from_numbers(numbers))
        stalled = sums.deviance.sum() > 0.99 * deviance
        previous, coefs, deviance = coefs, found.dense_coefs, sums.deviance.sum()
        last_step, step = step, _distance(problem, coefs - previous)
        # Two near-equal candidates can take turns for ever, and either will do.
        noise = np.sqrt(found.estimate.edf.sum() / (information * problem.total_weight))
        alternates = stalled and 0.9 * last_step < step < 10 * noise
        # Unless lambda is given, it would fall for ever.
        # The null model's mean deviance is over five times its information.
        null_deviance = 5 * information * problem.total_weight
        separated = tuned and family.is_separated(deviance, null_deviance)
        if family.is_linear or step < tolerance or alternates or separated:
            return found
    return replace(found, estimate=replace(found.estimate, converged=False))


def _overshot(sums: CrossProducts, deviance: float) -> bool:
    """A sparser fit may raise the deviance a little; an overshoot raises it much."""
    return not sums.deviance.sum() < 1.05 * deviance


def _distance(problem: Problem, change: Floats) -> float:
    """How far a change of coefficients moves the linear predictor, in root mean square."""
    return float(np.linalg.norm(change @ problem.design.layout.dense) / problem.information**0.5)


class PassSolver:
    """Walks down a path as a `Backfitter` does, with a new pass when the last is too far off."""

    def __init__(
        self,
        basis: Basis,
        family: Family,
        one_pass: Callable[[Floats], CrossProducts],
        method: Method,
        coefs: Floats,
        information: float,
    ) -> None:
        """`coefs` are those with no penalised term."""
        self._basis, self._family, self._one_pass, self._method = basis, family, one_pass, method
        self._information, self._anchor, self._deviance = information, coefs, np.inf
        self._move(coefs)
        self.largest_lam, self.null_deviance = self._solver.largest_lam, self._solver.null_deviance

    def solve(self, lam: float) -> Solution:
        basis = self._basis
        for _ in range(_MOST_PASSES):
            solution, coefs = self._solver.solve(lam), np.zeros_like(self._anchor)
            coefs[:, basis.positions(basis.with_fixed(solution.terms))] = solution.coefs
            if _distance(self.problem, coefs - self._anchor) < _PATH_STEP:
                return solution
            self._move(coefs)
            self._solver.restart(solution)
        return replace(solution, converged=False)

    def _move(self, coefs: Floats) -> None:
        for _ in range(_MOST_PASSES):
            if not _overshot(sums := self._one_pass(coefs), self._deviance):
                break
            coefs = (coefs + self._anchor) / 2
        self._anchor, self._deviance = coefs, sums.deviance.sum()
        data = self._basis, sums, self._family, coefs
        self.problem = compressed_problem(*data, information=self._information)[0]
        self._solver = self._method.solver(self.problem)
