"""The penalised estimator: walk down its path, and choose a point on it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from addmod.arrays import Floats
from addmod.data.folds import Folds
from addmod.engine.backfit import FINAL_TOLERANCE, Backfitter, Solution
from addmod.engine.cross_validation import CrossValidation, cross_validate
from addmod.engine.estimate import Estimate, blend
from addmod.engine.method import Method
from addmod.engine.problem import Problem
from addmod.engine.risk import Risk, estimate_risk
from addmod.runtime.progress import progress

PATH_LENGTH = 50
# The grid that cross-validation walks down, for as long as the risk falls.
_SEARCH_RATIO = 0.85
_SMALLEST_RATIO = 1e-7


@dataclass(frozen=True)
class PathFit:
    """A point of the path, solved precisely, with the path that led to it."""

    problem: Problem  # as it was solved: on the rows, or compressed
    lam: float
    estimate: Estimate
    solutions: list[Solution]
    validation: CrossValidation | None = None

    @property
    def dense_coefs(self) -> Floats:
        """Predictor by column of the whole basis."""
        basis, estimate = self.problem.design.basis, self.estimate
        coefs = np.zeros((len(estimate.coefs), basis.width))
        coefs[:, basis.positions(basis.with_fixed(estimate.terms))] = estimate.coefs
        return coefs


def path_grid(problem: Problem, largest: float, count: int, min_ratio: float | None) -> Floats:
    if min_ratio is None:
        min_ratio = 1e-3 if problem.nobs > problem.design.basis.width else 1e-2
    return largest * min_ratio ** (np.arange(count) / max(count - 1, 1))


def search_grid(largest: float) -> Floats:
    return largest * _SEARCH_RATIO ** np.arange(np.log(_SMALLEST_RATIO) / np.log(_SEARCH_RATIO))


def walk(solver: Backfitter, lams: Sequence[float] | Floats, *, to_the_end: bool) -> list[Solution]:
    """Solve at each lambda. Unless `to_the_end`, stop where the classes are separated."""
    solutions = []
    for lam in progress(lams, "Path", len(lams)):
        solutions.append(solver.solve(float(lam)))
        saturated = solver.problem.is_saturated(solutions[-1].mean_deviance, solver.null_deviance)
        if saturated and not to_the_end:
            break
    return solutions


def path_risk(problem: Problem, method: Method, solutions: list[Solution]) -> tuple[Floats, Risk]:
    """Each solution's degrees of freedom, and the criteria."""
    basis, family = problem.design.basis, problem.stands_for or problem.family
    responses = len(problem.response) if family.is_linear else 1
    df = np.array([method.df(basis, solution) for solution in solutions])
    risk = estimate_risk(
        np.array([solution.mean_deviance for solution in solutions]) / responses,
        df,
        np.array([np.count_nonzero(~basis.keep[solution.terms]) for solution in solutions]),
        nobs=problem.nobs * responses,
        total_weight=problem.total_weight * responses,
        candidates=int(np.count_nonzero(~basis.keep)),
        family=family,
    )
    return df, risk


def fit_at(problem: Problem, method: Method, lam: float) -> PathFit:
    solver = method.solver(problem)
    grid = search_grid(solver.largest_lam)
    above = grid[grid > max(lam * (1 + 1e-12), 0 if lam else 1e-2 * grid[0])]
    solutions = walk(solver, above, to_the_end=False) + walk(solver, [lam], to_the_end=True)
    return finish(solver, method, solutions, len(solutions) - 1)


def fit_by_criterion(problem: Problem, method: Method, criterion: str) -> PathFit:
    solver = method.solver(problem)
    grid = path_grid(problem, solver.largest_lam, PATH_LENGTH, None)
    solutions, step = list[Solution](), grid[1] / grid[0]
    while True:
        more = walk(solver, grid, to_the_end=False)
        solutions += more
        values = path_risk(problem, method, solutions)[1].criteria[criterion]
        usable = np.array([solution.converged for solution in solutions]) & ~np.isnan(values)
        best = int(np.argmin(np.where(usable, values, np.inf)))
        at_the_end = best == len(solutions) - 1 and len(more) == len(grid)
        if not at_the_end or grid[-1] < _SMALLEST_RATIO * solver.largest_lam:
            return finish(solver, method, solutions, best)
        grid = grid[-1] * step ** np.arange(1, 11)


def fit_by_validation(
    problem: Problem, folds: Folds, method: Method, n_jobs: int | None
) -> PathFit:
    solver = method.solver(problem)
    grid = search_grid(solver.largest_lam)
    if not method.extends_grid:
        grid = grid[grid >= path_grid(problem, grid[0], 2, None)[-1]]
    found = cross_validate(problem, solver, method, folds, grid, n_jobs)
    return finish(solver, method, found.solutions, found.chosen, found)


def fit_near(problem: Problem, method: Method, solutions: list[Solution], lam: float) -> PathFit:
    """At `lam`, from the nearest of `solutions`."""
    above = [each for each in solutions if each.lam > lam * (1 + 1e-12)]
    below = [each for each in solutions if each.lam < lam * (1 - 1e-12)]
    solver = method.solver(problem)
    solver.restart(min(solutions, key=lambda each: abs(each.lam - lam)))
    return finish(solver, method, [*above, solver.solve(lam), *below], len(above))


def finish(
    solver: Backfitter,
    method: Method,
    solutions: list[Solution],
    at: int,
    validation: CrossValidation | None = None,
) -> PathFit:
    basis, lam = solver.design.basis, solutions[at].lam
    solver.restart(solutions[at])
    precise = solver.solve(lam, FINAL_TOLERANCE)
    edf = method.edf(basis, precise, solver.information)
    edf = np.append(edf, basis.fixed.width * len(precise.coefs))
    own = precise.terms, basis.subset(precise.terms), precise.coefs, edf, solutions[at].converged
    return PathFit(
        solver.problem, lam, blend(basis, [(1.0, Estimate(*own))]), solutions, validation
    )
