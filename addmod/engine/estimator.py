"""From a problem to an estimate: walk the path, choose a point on it, refit and blend."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from addmod.arrays import Floats, Ints
from addmod.data.folds import Folds
from addmod.engine.backfit import FINAL_TOLERANCE, Backfitter, Solution
from addmod.engine.cross_validation import RELAXATIONS, CrossValidation, cross_validate
from addmod.engine.method import Method
from addmod.engine.problem import Problem
from addmod.engine.refit import Refit
from addmod.engine.risk import Risk, estimate_risk
from addmod.runtime.progress import progress
from addmod.terms.basis import Basis

PATH_LENGTH = 50
# The grid that cross-validation walks down, for as long as the risk falls.
_SEARCH_RATIO = 0.85
_SMALLEST_RATIO = 1e-7


@dataclass(frozen=True)
class Estimate:
    """A chosen fit, with the path that led to it."""

    lam: float
    relax: float
    terms: Ints  # the nonzero terms, in order
    coefs: Floats  # response by column of `terms` and the fixed block
    edf: Floats  # by term of `terms`, then the fixed block
    converged: bool
    solutions: list[Solution]
    refit: Refit | None = None
    validation: CrossValidation | None = None
    groups: Ints | None = None  # of the rows, where the folds kept groups together

    def dense_coefs(self, basis: Basis) -> Floats:
        coefs = np.zeros((len(self.coefs), basis.width))
        coefs[:, basis.positions(basis.with_fixed(self.terms))] = self.coefs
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
    basis, responses = problem.design.basis, len(problem.response)
    df = np.array([method.df(basis, solution) for solution in solutions])
    risk = estimate_risk(
        np.array([solution.mean_deviance for solution in solutions]) / responses,
        df,
        np.array([np.count_nonzero(~basis.keep[solution.terms]) for solution in solutions]),
        nobs=problem.nobs * responses,
        total_weight=problem.total_weight * responses,
        candidates=int(np.count_nonzero(~basis.keep)),
        has_free_scale=problem.has_free_scale,
        may_be_overdispersed=problem.may_be_overdispersed,
    )
    return df, risk


def fit_at(problem: Problem, method: Method, lam: float, relax: float) -> Estimate:
    solver = method.solver(problem)
    grid = search_grid(solver.largest_lam)
    above = grid[grid > max(lam * (1 + 1e-12), 0 if lam else 1e-2 * grid[0])]
    solutions = walk(solver, above, to_the_end=False) + walk(solver, [lam], to_the_end=True)
    return finish(solver, method, solutions, len(solutions) - 1, relax)


def fit_by_criterion(problem: Problem, method: Method, criterion: str, relax: float) -> Estimate:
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
            return finish(solver, method, solutions, best, relax)
        grid = grid[-1] * step ** np.arange(1, 11)


def fit_by_validation(
    problem: Problem, method: Method, folds: Folds, relax: float | None, n_jobs: int | None
) -> Estimate:
    solver = method.solver(problem)
    relaxations = RELAXATIONS if relax is None else (relax,)
    grid = search_grid(solver.largest_lam)
    found = cross_validate(problem, solver, method, folds, grid, relaxations, n_jobs)
    # The refit drops noise itself, so the widest support costs it little and may hold a weak term.
    at = int(found.as_good[-1])
    return finish(solver, method, found.solutions, at, relaxations[found.blend], found)


def finish(
    solver: Backfitter,
    method: Method,
    solutions: list[Solution],
    at: int,
    relax: float,
    validation: CrossValidation | None = None,
) -> Estimate:
    """Solve the chosen point precisely, and blend it with its refit."""
    problem, basis = solver.problem, solver.design.basis
    solution, refit = solutions[at], None
    parts: list[tuple[float, Ints, Floats, Floats]] = []
    if relax < 1:
        solver.restart(solution)
        precise = solver.solve(solution.lam, FINAL_TOLERANCE)
        edf = method.edf(basis, precise, solver.information)
        parts.append((1 - relax, precise.terms, precise.coefs, edf))
        solution = precise if precise.violation < solution.violation else solution
    if relax > 0:
        relaxer = method.relaxer(problem)
        settled = 0
        for place in progress(range(at + 1), "Refitting", at + 1):
            before = relaxer.eta
            relaxer.follow(solutions[place])
            settled = settled if np.array_equal(before, relaxer.eta) else place
        if validation is not None:  # Report the largest lambda that gives this very refit.
            at = int(validation.as_good[validation.as_good >= settled][0])
            solution = solutions[at]
        refit = relaxer.result()
        parts.append((relax, refit.terms, refit.coefs, refit.edf))

    coefs, edf = np.zeros((len(problem.response), basis.width)), np.zeros(len(basis) + 1)
    for share, terms, own_coefs, own_edf in parts:
        coefs[:, basis.positions(basis.with_fixed(terms))] += share * own_coefs
        edf[terms] += share * own_edf
    edf[-1] = basis.fixed.width
    terms = np.flatnonzero(basis.norms(coefs).any(axis=0))
    blocks = basis.with_fixed(terms)
    converged = solutions[at].converged and (refit is None or refit.converged)
    coefs = coefs[:, basis.positions(blocks)]
    return Estimate(
        solution.lam, relax, terms, coefs, edf[blocks], converged, solutions, refit, validation
    )
