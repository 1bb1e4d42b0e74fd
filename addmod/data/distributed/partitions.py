"""Add up a function of each partition."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from functools import reduce
from typing import Any

import dask
import pandas as pd

from addmod.runtime.parallel import as_job

_BRANCHES = 4


def select(data: Any, names: Iterable[str]) -> Any:
    """These columns alone, so that Dask reads no others."""
    wanted = set(names)
    return data[[label for label in data.columns if str(label) in wanted]]


class Partitions:
    def __init__(self, data: Any, names: Iterable[str]) -> None:
        self._parts = select(data, names).to_delayed()

    def total(self, function: Callable[[pd.DataFrame, int], Any]) -> Any:
        """The sum of `function(partition, number)`, which may be None for nothing.

        The tree of additions is fixed, so that not even rounding depends on the workers.
        """
        shared = dask.delayed(function, traverse=False)
        level = [
            dask.delayed(as_job)(shared, part, number) for number, part in enumerate(self._parts)
        ]
        while len(level) > 1:
            starts = range(0, len(level), _BRANCHES)
            level = [dask.delayed(_add)(*level[at : at + _BRANCHES]) for at in starts]
        return level[0].compute()


def _add(*terms: Any) -> Any:
    present = [term for term in terms if term is not None]
    return reduce(operator.add, present) if present else None
