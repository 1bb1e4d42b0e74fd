"""A test that the two blocks are independent, which screens and tunes on every shuffle."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, islice

import numpy as np

from addmod.arrays import Floats, Ints
from addmod.models.cca.validation import Search
from addmod.runtime.parallel import run_jobs
from addmod.runtime.progress import progress

_SHUFFLES_AT_ONCE = 20


def shuffled_statistics(
    search: Search, shuffles: Iterator[Ints], count: int, n_jobs: int | None
) -> tuple[float, Floats]:
    """The best cross-validated correlation on the grid: of the data, and of each shuffle."""
    statistic, n_jobs = partial(_statistic, search), search.jobs(n_jobs)
    orders = chain([np.arange(search.blocks[0].columns.shape[1])], shuffles)
    batches = iter(lambda: list(islice(orders, _SHUFFLES_AT_ONCE)), [])
    values = chain.from_iterable(run_jobs(statistic, each, n_jobs=n_jobs) for each in batches)
    observed, *others = progress(values, "Permutations", count + 1)
    return observed, np.array(others)


def exact_pvalue(observed: float, shuffled: Floats) -> float:
    """The data count as one of the shuffles, and a tie counts against them."""
    return float(1 + np.count_nonzero(shuffled >= observed - 1e-9)) / (1 + len(shuffled))


def _statistic(search: Search, rows: Ints) -> float:
    left, right = search.blocks
    return float(replace(search, blocks=(left, right.take(rows))).validate().correlation.max())
