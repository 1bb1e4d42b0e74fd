"""Choose lambda and `relax` by cross-validation, stopping once the risk has turned.

All folds walk down the path together. At each lambda a fold offers its support to the refit, and
each blend of the two fits is scored on the held-out rows.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from addmod.arrays import Bools, Floats
from addmod.runtime.parallel import run_jobs
from addmod.runtime.progress import progress
from addmod.selection.folds import Folds
from addmod.selection.method import Method, Relaxer
from addmod.solvers.backfit import Backfitter, Solution
from addmod.solvers.problem import Problem

RELAXATIONS = (0.0, 0.5, 1.0)
_LAMS_AT_ONCE = 3
_FOLD_TOLERANCE = 2e-2
# Below this many values, the work is too short to share among threads.
_SMALLEST_SHARED = 150_000


@dataclass(frozen=True)
class CrossValidation:
    """`risk` and `error` are lambda by relaxation. A risk is NaN where a fold did not converge."""

    solutions: list[Solution]
    relaxations: Sequence[float]
    risk: Floats
    error: Floats  # of the difference from the chosen candidate
    chosen: tuple[int, int]
    folds: int


class _Fold:
    def __init__(self, problem: Problem, test: Bools, method: Method, relaxations: Floats) -> None:
        self.problem, self.test, self.method, self.relaxations = problem, test, method, relaxations
        self.solver: Backfitter | None = None
        self.relaxer: Relaxer | None = None

    def step(self, lam: float) -> tuple[Floats, tuple[int, int, bool]]:
        """Held-out predictors by relaxation, the two fits' sizes, and whether the refit is cramped."""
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

    def best(self) -> tuple[int, int]:
        risk = np.nan_to_num(np.array(self.risk), nan=np.inf)
        # Of candidates that tie but for rounding, the first has the largest lambda.
        lam, relax = np.argwhere(risk <= risk.min() + 1e-9 * abs(risk.min()))[0]
        return int(lam), int(relax)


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
    for start in progress(range(0, len(lams), _LAMS_AT_ONCE), "Cross-validating"):
        job = partial(_advance, lams[start : start + _LAMS_AT_ONCE])
        advanced = list(run_jobs(job, walkers, n_jobs=n_jobs))
        walkers = [walker for walker, _ in advanced]
        for *steps, solution in zip(*(found for _, found in advanced)):
            scores.add(np.concatenate([predictors for predictors, _ in steps], axis=-1))
            sizes.append(np.mean([size for _, size in steps], axis=0))
            solutions.append(solution)
        if _has_turned(scores, sizes[-1], solutions[-1], shares):
            break
    chosen = _choose(scores, np.array(sizes), shares, method.refit_margin)
    error = np.array([scores.error(chosen, lam) for lam in range(len(solutions))])
    return CrossValidation(solutions, relaxations, np.array(scores.risk), error, chosen, len(folds))


def _has_turned(scores: _Scores, sizes: Floats, last: Solution, shares: Floats) -> bool:
    """`sizes` are the folds' mean terms on the path and in the refit, and their share cramped."""
    risk, problem = np.array(scores.risk), scores.problem
    least = risk[scores.best()]
    exact = least < 1e-11 * risk[0, 0]
    if exact or problem.is_saturated(last.mean_deviance, risk[0, 0]) or np.isnan(risk[-3:]).all():
        return True
    if len(risk) < 6:
        return False
    recent, earlier = np.fmin.reduce(risk[-3:]), np.fmin.reduce(risk[:-3])
    pace = earlier - recent
    # A blend that trails by much more than its recent pace will not catch up.
    turned = (pace <= 1e-3 * abs(least)) | (recent - least > 6 * pace)
    # A plateau may be a gap between strong terms and weak ones, until noise is being offered.
    offered, refitted, cramped = sizes
    terms = np.count_nonzero(problem.design.widths[:-1])
    has_noise = offered >= min(0.95 * terms, 1.5 * refitted + 8) and not cramped
    noise = max(least - problem.extra_deviance, 0) * problem.information / problem.nobs
    exhausted = last.lam < np.sqrt(noise) / 3 and problem.family.is_linear
    return (
        bool(turned.all() and (has_noise or exhausted or not shares.any()))
        or offered > problem.nobs
    )


def _choose(scores: _Scores, sizes: Floats, shares: Floats, margin: float) -> tuple[int, int]:
    """The refit at the least lambda that is as good as any, unless a blend is clearly better.

    The refit drops noise itself, so a wider support costs it little and may hold a weak term.
    A blend keeps every term that it is offered: the more of the unused terms that is, the more
    standard errors it must win by.
    """
    risk, last = np.nan_to_num(np.array(scores.risk), nan=np.inf), len(shares) - 1
    anchor = int(np.argmin(risk[:, last]))
    errors = np.array([scores.error((anchor, last), lam) for lam in range(len(risk))])
    gains = risk[anchor, last] * (1 + 1e-9) - risk
    as_good = np.flatnonzero(gains[:, last] >= -np.nan_to_num(errors[:, last]))
    if shares[last] < 1:
        return int(as_good[0]) if len(as_good) else anchor, last
    at = int(as_good[-1]) if len(as_good) else anchor
    refitted = sizes[at, 1]
    unused = max(np.count_nonzero(scores.problem.design.widths[:-1]) - refitted, 1)
    margins = margin + 10 * np.maximum(sizes[:, 0] - refitted, 0) / unused
    better = gains[:, :last] > margins[:, None] * errors[:, :last] + 1e-6 * abs(risk[anchor, last])
    if not better.any():
        return at, last
    lam, relax = np.unravel_index(np.argmin(np.where(better, risk[:, :last], np.inf)), better.shape)
    return int(lam), int(relax)
