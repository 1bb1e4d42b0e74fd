"""The permutation test and the stability of the selection. Each repeats the screening."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from typing import Any

import numpy as np

from addmod.arrays import Floats, Ints
from addmod.models.cca.choice import Validation
from addmod.models.cca.covariates import strata
from addmod.models.cca.folds import Splits
from addmod.models.cca.pairs import SCORING, Setting
from addmod.models.cca.search import FoldFitter, Search, Task
from addmod.runtime.parallel import run_jobs
from addmod.runtime.progress import progress

_JOBS_AT_ONCE = 20


def shuffled_statistics(
    search: Search, splits: Splits, count: int, seed: int, n_jobs: int | None
) -> tuple[float, Floats]:
    """The best cross-validated correlation on the grid: of the data, and of each shuffle.

    Covariates may change the spread of the residuals too, so rows trade places only with rows
    whose covariates are alike.
    """
    groups = np.zeros(search.nobs, np.int64) if splits.groups is None else splits.groups
    if slopes := [block.effects.slopes for block in search.blocks if block.effects]:
        groups = strata(
            search.blocks[0].covariates[: slopes[0].shape[1]], np.vstack(slopes), groups
        )
    orders = chain([np.arange(search.nobs)], splits.shuffles(groups, count, seed))
    statistic = partial(_best_correlation, search, splits.partition(0))
    values = _in_batches(statistic, orders, search.jobs(n_jobs))
    observed, *others = progress(values, "Permutations", count + 1)
    return observed, np.array(others)


def exact_pvalue(observed: float, shuffled: Floats) -> float:
    """The data count as one of the shuffles, and a tie counts against them."""
    return float(1 + np.count_nonzero(shuffled >= observed - 1e-9)) / (1 + len(shuffled))


def selection_frequencies(
    search: Search,
    settings: tuple[Setting, ...],
    halves: Iterator[list[Ints]],
    count: int,
    n_jobs: int | None,
) -> Floats:
    """By term: the share of the halves on which some pair selects it."""
    found = _in_batches(partial(_selections, search, settings), halves, search.jobs(n_jobs))
    return np.mean(list(progress(found, "Subsampling", count)), axis=0)


def _best_correlation(search: Search, folds: list[Ints], order: Ints) -> float:
    left, right = search.blocks
    tasks = [Task((fold,), ()) for fold in range(len(folds))]
    shuffled = replace(search, blocks=(left, right.shuffled(order)))
    fitter = FoldFitter.of(shuffled, folds, (task.held_out for task in tasks))
    scores = [fitter.score_grid(task)[fold] for fold, task in enumerate(tasks)]
    return float(Validation.of(search.grid, scores).correlation.max())


def _selections(search: Search, settings: tuple[Setting, ...], halves: list[Ints]) -> Floats:
    fitter = FoldFitter.of(search, halves, [(0,), (1,)])
    shares = np.zeros(sum(len(block.terms) for block in search.blocks))
    for half in 0, 1:
        pairs = fitter.solver(Task((half,), settings), SCORING).earlier
        for side, block in enumerate(search.blocks):
            shares[block.terms] += np.any([pair.chosen[side] for pair in pairs], axis=0) / 2
    return shares


def _in_batches(
    function: Callable[[Any], Any], items: Iterator[Any], n_jobs: int | None
) -> Iterator[Any]:
    """Only one batch of `items` is in memory at a time."""
    batches = iter(lambda: list(islice(items, _JOBS_AT_ONCE)), [])
    return chain.from_iterable(run_jobs(function, each, n_jobs=n_jobs) for each in batches)
