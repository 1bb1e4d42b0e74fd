"""Stability selection on complementary halves (Shah and Samworth, 2013)."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from addmod.arrays import Bools, Floats, Ints
from addmod.data.cross_products import CrossProducts
from addmod.data.folds import assign_folds
from addmod.engine.method import Method
from addmod.engine.problem import Problem
from addmod.runtime.parallel import run_jobs
from addmod.runtime.progress import progress

# Tall data are cut once into this many parts, and a half is half of the parts.
PARTS = 16
_STEP = 0.8
_MOST_STEPS = 40
_TOLERANCE = 2e-2
_JOBS_AT_ONCE = 10


def complementary_halves(order: Ints, pairs: int, seed: int) -> list[Bools]:
    """Masks that take one of each two neighbours in `order`, each followed by its complement."""
    seeds = np.random.default_rng(seed).integers(2**32, size=pairs)
    return [
        numbers == side
        for each in seeds
        for numbers in [assign_folds(order, 2, each)]
        for side in (0, 1)
    ]


def problem_of_parts(
    compress: Callable[[CrossProducts], tuple[Problem, Ints]], sums: CrossProducts, chosen: Bools
) -> Problem:
    """The compressed problem of some parts of the rows."""
    halves = (each[chosen].sum(axis=0, keepdims=True) for each in vars(sums).values())
    return compress(CrossProducts(*halves))[0]


def selection_counts(
    restrict: Callable[[Bools], Problem],
    halves: list[Bools],
    method: Method,
    size: int,
    n_jobs: int | None,
) -> Floats:
    """By term: in how many halves it is among the first `size` to enter the path."""
    job = partial(_first_to_enter, restrict, method, size)
    batches = (halves[at : at + _JOBS_AT_ONCE] for at in range(0, len(halves), _JOBS_AT_ONCE))
    found = (each for batch in batches for each in run_jobs(job, batch, n_jobs=n_jobs))
    return np.sum(list(progress(found, "Subsampling", len(halves))), axis=0)


def _first_to_enter(
    restrict: Callable[[Bools], Problem], method: Method, size: int, half: Bools
) -> Bools:
    problem = restrict(half)
    basis, solver = problem.design.basis, method.solver(problem)
    chosen, room = basis.keep & (basis.pieces.width > 0), size
    for lam in solver.largest_lam * _STEP ** np.arange(1, _MOST_STEPS):
        solution = solver.solve(lam, _TOLERANCE)
        largest_first = solution.terms[np.argsort(-solution.squares(basis), kind="stable")]
        entering = largest_first[~chosen[largest_first]][:room]
        chosen[entering], room = True, room - len(entering)
        if room == 0 or problem.is_saturated(solution.mean_deviance, solver.null_deviance):
            break
    return chosen


def false_selection_bound(frequency: Floats, size: int, candidates: int) -> Floats:
    """On the expected count of noise terms at or above each frequency that exceeds one half."""
    margin = np.where(frequency > 0.5, 2 * frequency - 1, np.nan)
    return size**2 / (margin * max(candidates, 1))
