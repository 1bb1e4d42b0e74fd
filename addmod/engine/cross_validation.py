"""Choose lambda and `relax` by cross-validation, stopping once the risk has turned.

All folds walk down the path together. At each lambda a fold offers its support to the refit, and
each blend of the two fits is scored on the held-out rows.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from addmod.arrays import Bools, Floats, Ints
from addmod.data.folds import Folds
from addmod.engine.backfit import Backfitter, Solution
from addmod.engine.method import Method, Relaxer
from addmod.engine.problem import Problem
from addmod.runtime.parallel import run_jobs
from addmod.runtime.progress import progress

RELAXATIONS = (0.0, 0.5, 1.0)
_LAMS_AT_ONCE = 3
_FOLD_TOLERANCE = 2e-2
# Below this many values, the work is too short to share among threads.
_SMALLEST_SHARED = 150_000


@dataclass(frozen=True)
class CrossValidation:
    """`risk` is lambda by relaxation, and NaN where a solver did not converge."""

    solutions: list[Solution]
    relaxations: Sequence[float]
    risk: Floats
    error: Floats  # by lambda: of the chosen blend's difference from its least risk
    as_good: Ints  # the lambdas among which cross-validation cannot choose
    blend: int
    folds: int


class _Fold:
    def __init__(self, problem: Problem, test: Bools, method: Method, relaxations: Floats) -> None:
        self.problem, self.test, self.method, self.relaxations = problem, test, method, relaxations
        self.solver: Backfitter | None = None
        self.relaxer: Relaxer | None = None

    def step(self, lam: float) -> tuple[Floats, tuple[int, int, bool]]:
        """Held-out predictors by blend; both fits' sizes, and whether the refit is cramped."""
        self.solver = self.solver or self.method.solver(self.problem)
        solution = self.solver.solve(lam, _FOLD_TOLERANCE)
        penalized = refitted = self.solver.eta[:, self.test] * (1 if solution.converged else np.nan)
        size = len(solution.terms)
        if self.relaxations.any():
            self.relaxer = self.relaxer or self.method.relaxer(self.problem)
            self.relaxer.follow(solution)
            refitted, size = self.relaxer.eta[..., self.test], len(self.relaxer.terms)
        blends = penalized + self.relaxations[:, None, None] * (refitted - penalized)
        return blends, (len(solution.terms), size, bool(self.relaxer and self.relaxer.is_cramped))


def _advance(lams: Floats, walker: _Fold | Backfitter) -> tuple[_Fold | Backfitter, list]:
    step = walker.step if isinstance(walker, _Fold) else walker.solve
    return walker, [step(lam) for lam in lams]


class _Scores:
    """Held-out losses so far: candidate by held-out row."""

    def __init__(self, problem: Problem, folds: Folds) -> None:
        self.problem = problem
        self.rows = np.concatenate([np.flatnonzero(test) for test in folds.test])
        self.weights = problem.weights[self.rows]
        if problem.design.rows is not None:
            self.weights = self.weights / self.weights.sum()
        self.repeats = len(self.rows) / folds.test.any(axis=0).sum()
        self.kept: list[Floats] = []
        self.risk: list[Floats] = []

    def add(self, predictors: Floats) -> None:
        problem = self.problem
        losses = problem.family.deviance(problem.response[:, self.rows], predictors).sum(axis=1)
        self.risk.append(losses @ self.weights + problem.extra_deviance)
        self.kept.append(predictors if problem.design.rows is None else losses)

    def error(self, at: tuple[int, int], lam: int) -> Floats:
        """The standard error of the risks at `lam`, less that of candidate `at`."""
        difference = self.kept[lam] - self.kept[at[0]][at[1]]
        if self.problem.design.rows is None:
            # Compressed rows have no losses of their own, so take the noise to be constant.
            noise = (self.risk[at[0]][at[1]] - self.problem.extra_deviance) / difference.shape[1]
            return 2 * np.sqrt(noise * (difference**2).sum(axis=(1, 2)) / self.problem.nobs)
        difference -= (difference @ self.weights)[:, None]
        return np.sqrt(difference**2 @ self.weights**2 * self.repeats)


def cross_validate(
    problem: Problem,
    solver: Backfitter,
    method: Method,
    folds: Folds,
    lams: Floats,
    relaxations: Sequence[float],
    n_jobs: int | None,
) -> CrossValidation:
    """`solver` is that of all rows, and goes down `lams` with the folds."""
    shares = np.array(relaxations)
    walkers: list[_Fold | Backfitter] = [
        _Fold(problem.on(train), test, method, shares)
        for train, test in zip(folds.train, folds.test)
    ]
    walkers.append(solver)
    design = problem.design
    if (
        n_jobs is None
        and design.row_count * len(design.basis) * len(problem.response) < _SMALLEST_SHARED
    ):
        n_jobs = 1
    scores, solutions, sizes = _Scores(problem, folds), list[Solution](), []
    starts = range(0, len(lams), _LAMS_AT_ONCE)
    for start in progress(starts, "Cross-validating, at most", len(starts)):
        job = partial(_advance, lams[start : start + _LAMS_AT_ONCE])
        advanced = list(run_jobs(job, walkers, n_jobs=n_jobs))
        walkers = [walker for walker, _ in advanced]
        for *steps, solution in zip(*(found for _, found in advanced)):
            held_out = np.concatenate([predictors for predictors, _ in steps], axis=-1)
            scores.add(held_out * (1 if solution.converged else np.nan))
            sizes.append(np.mean([size for _, size in steps], axis=0))
            solutions.append(solution)
        if _has_turned(scores, sizes[-1], solutions[-1], shares, method, solver.information):
            break
    risk = np.array(scores.risk)
    lams_as_good, blend = _choose(scores, np.array(sizes), shares, method)
    least = int(np.argmin(np.nan_to_num(risk[:, blend], nan=np.inf))), blend
    error = np.array([scores.error(least, lam)[blend] for lam in range(len(solutions))])
    return CrossValidation(solutions, relaxations, risk, error, lams_as_good, blend, len(folds))


def _has_turned(
    scores: _Scores,
    sizes: Floats,
    last: Solution,
    shares: Floats,
    method: Method,
    information: float,
) -> bool:
    """`sizes` are the folds' mean terms on the path and in the refit, and their share cramped."""
    risk, problem = np.nan_to_num(np.array(scores.risk), nan=np.inf), scores.problem
    anchor, (offered, refitted, cramped) = _anchor(risk), sizes
    least = risk[anchor]
    exact = least <= 1e-11 * risk[0, 0] + 1e-24 * (problem.response**2 @ problem.weights).sum()
    if exact or problem.is_saturated(last.mean_deviance, risk[0, 0]) or np.isinf(risk[-3:]).all():
        return True
    if len(risk) < 6 or np.isinf(least):
        return False
    recent, earlier = risk[-3:].min(axis=0), risk[:-3].min(axis=0)
    pace = earlier - recent
    # A candidate that trails its bar by much more than its recent pace will not catch up.
    bar = least - _margin(problem, offered, refitted, method) * scores.error(anchor, len(risk) - 1)
    bar[-1] = least
    turned = (pace <= 1e-3 * abs(least)) | (recent - bar > 5 * pace)
    # A plateau may be a gap between strong terms and weak ones, until noise is being offered.
    terms = np.count_nonzero(problem.design.widths[:-1])
    has_noise = offered >= min(0.95 * terms, 1.5 * refitted + 8) and not cramped
    noise = max(least - problem.extra_deviance, 0) * information / problem.nobs
    exhausted = last.lam < np.sqrt(noise) / 3
    can_stop = has_noise or exhausted or not shares.any()
    return bool((turned.all() and can_stop) or offered > problem.nobs)


def _anchor(risk: Floats) -> tuple[int, int]:
    """The best of the most relaxed candidates."""
    return int(np.argmin(risk[:, -1])), risk.shape[1] - 1


def _margin(problem: Problem, offered: Any, refitted: float, method: Method) -> Any:
    """A blend keeps all that it is offered: the more of the unused terms, the higher its bar."""
    unused = max(np.count_nonzero(problem.design.widths[:-1]) - refitted, 1)
    return method.refit_margin + method.crowding_margin * np.maximum(offered - refitted, 0) / unused


def _choose(scores: _Scores, sizes: Floats, shares: Floats, method: Method) -> tuple[Ints, int]:
    """The lambdas at which the refit is as good as at any, unless a blend is clearly better."""
    risk = np.nan_to_num(np.array(scores.risk), nan=np.inf)
    anchor = _anchor(risk)
    errors = np.array([scores.error(anchor, lam) for lam in range(len(risk))])
    slack = 1e-6 * abs(risk[anchor])
    as_good = np.flatnonzero(risk[:, -1] <= risk[anchor] + np.nan_to_num(errors[:, -1]) + slack)
    as_good = as_good if shares[-1] == 1 else as_good[:1]
    margins = _margin(scores.problem, sizes[:, :1], sizes[as_good[-1], 1], method)
    better = (risk + margins * errors + slack < risk[anchor])[:, :-1]
    if not better.any():
        return as_good, anchor[1]
    best = np.unravel_index(np.argmin(np.where(better, risk[:, :-1], np.inf)), better.shape)
    return np.array([best[0]]), int(best[1])
