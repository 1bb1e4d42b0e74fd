"""Cross-validation of the penalised path, which stops once the risk has turned."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from addmod.arrays import Bools, Floats
from addmod.data.folds import Folds
from addmod.engine.backfit import Backfitter, Solution
from addmod.engine.method import Method
from addmod.engine.problem import Problem
from addmod.runtime.parallel import run_jobs
from addmod.runtime.progress import progress

_LAMS_AT_ONCE = 3
_FOLD_TOLERANCE = 2e-2
# Below this many values, the work is too short to share among threads.
_SMALLEST_SHARED = 150_000


@dataclass(frozen=True)
class CrossValidation:
    """By lambda. `risk` is NaN where a solver did not converge."""

    solutions: list[Solution]
    risk: Floats
    error: Floats  # of the difference from the least risk
    folds: int

    @property
    def chosen(self) -> int:
        """The largest lambda whose risk is within one standard error of the least."""
        least = np.nan_to_num(self.risk, nan=np.inf).min()
        return int(np.argmax(self.risk <= least + self.error + 1e-6 * abs(least)))


class _Fold:
    def __init__(self, problem: Problem, train: Bools, test: Bools, method: Method) -> None:
        self._problem, self._train, self._test, self._method = problem, train, test, method
        self._solver: Backfitter | None = None

    def solve(self, lam: float) -> Floats:
        """The held-out rows' deviances or, where they are compressed, their residuals."""
        problem, test = self._problem, self._test
        self._solver = self._solver or self._method.solver(problem.on(self._train))
        converged = self._solver.solve(lam, _FOLD_TOLERANCE).converged
        eta, blank = self._solver.eta, 1 if converged else np.nan
        if problem.design.rows is None:
            return (problem.response - eta)[:, test].ravel() * blank
        return replace(problem, family=self._solver.problem.family).deviances(eta, test) * blank


def _advance(lams: Floats, walker: _Fold | Backfitter) -> tuple[_Fold | Backfitter, list]:
    return walker, [walker.solve(lam) for lam in lams]


def cross_validate(
    problem: Problem,
    solver: Backfitter,
    method: Method,
    folds: Folds,
    lams: Floats,
    n_jobs: int | None,
) -> CrossValidation:
    """`solver` is that of all rows, and goes down `lams` with the folds."""
    design, compressed = problem.design, problem.design.rows is None
    walkers: list[_Fold | Backfitter] = [
        *(_Fold(problem, train, test, method) for train, test in zip(folds.train, folds.test)),
        solver,
    ]
    if n_jobs is None and design.row_count * len(design.basis) * len(solver.eta) < _SMALLEST_SHARED:
        n_jobs = 1
    weights = np.concatenate([problem.weights[test] for test in folds.test])
    held_out, risk, solutions = [], [], list[Solution]()
    starts = range(0, len(lams), _LAMS_AT_ONCE)
    for start in progress(starts, "Cross-validating, at most", len(starts)):
        job = partial(_advance, lams[start : start + _LAMS_AT_ONCE])
        advanced = list(run_jobs(job, walkers, n_jobs=n_jobs))
        walkers = [walker for walker, _ in advanced]
        for *parts, solution in zip(*(found for _, found in advanced)):
            held_out.append(own := np.concatenate(parts) * (1 if solution.converged else np.nan))
            risk.append(
                own @ own + problem.extra_deviance if compressed else own.sum() / weights.sum()
            )
            solutions.append(solution)
        if _has_turned(problem, np.nan_to_num(risk, nan=np.inf), solutions[-1]):
            break
    best = int(np.argmin(np.nan_to_num(risk, nan=np.inf)))
    differences = np.array(held_out) - held_out[best]
    if compressed:  # These rows have no losses of their own, so take the noise to be constant.
        noise = (risk[best] - problem.extra_deviance) / len(problem.response)
        variance = 4 * noise * (differences**2).sum(axis=1) / problem.nobs
    else:
        differences -= np.outer(differences.sum(axis=1), weights / weights.sum())
        repeats = len(weights) / folds.test.any(axis=0).sum()
        variance = (differences**2).sum(axis=1) * repeats / weights.sum() ** 2
    return CrossValidation(solutions, np.array(risk), np.sqrt(variance), len(folds))


def _has_turned(problem: Problem, risk: Floats, last: Solution) -> bool:
    least = risk.min()
    exact = least <= 1e-11 * risk[0] + 1e-24 * (problem.response**2 @ problem.weights).sum()
    if exact or problem.is_saturated(last.mean_deviance, risk[0]) or np.isinf(risk[-3:]).all():
        return True
    stalled = len(risk) >= 6 and risk[:-3].min() - risk[-3:].min() <= 1e-3 * abs(least)
    return bool(stalled or len(last.terms) > problem.nobs)
