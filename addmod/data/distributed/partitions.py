"""Add up a function of each partition, and join rows of several."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from functools import partial, reduce
from typing import Any

import dask
import pandas as pd
from dask.dataframe.utils import make_meta

from addmod.errors import DataError
from addmod.formula.tables import Table, open_table
from addmod.formula.wording import quote
from addmod.runtime.parallel import as_job

_BRANCHES = 4


def empty_table(data: Any) -> Table:
    """The columns' names and types, known without reading."""
    return open_table(make_meta(data))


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

    def collect(self) -> pd.DataFrame:
        return join(dask.compute(*self._parts))


def join(frames: Iterable[pd.DataFrame]) -> pd.DataFrame:
    """One frame under another. Categories get the order that they would have in one table."""
    frames = list(frames)
    frames = [frame for frame in frames if len(frame)] or frames[:1]
    kinds = {
        name: reduce(partial(_joint_categories, name), (frame[name].dtype for frame in frames))
        for name in frames[0].select_dtypes("category")
    }
    return pd.concat([_with_categories(frame, kinds) for frame in frames])


def _with_categories(frame: pd.DataFrame, kinds: dict[str, pd.CategoricalDtype]) -> pd.DataFrame:
    frame = frame.copy(deep=False)
    for name, kind in kinds.items():
        frame[name] = frame[name].cat.set_categories(kind.categories, kind.ordered)
    return frame


def _joint_categories(name: str, *kinds: pd.CategoricalDtype) -> pd.CategoricalDtype:
    """A partition lists its own categories, which may be only some of them."""
    fewer, more = sorted(kinds, key=lambda kind: len(kind.categories))
    if more.categories[more.categories.isin(fewer.categories)].equals(fewer.categories):
        return more
    if more.ordered and not all(kind.categories.is_monotonic_increasing for kind in kinds):
        raise DataError(
            f"The partitions disagree on the order of the categories of {quote(name)}. "
            "State it with cat.set_categories([...])."
        )
    return pd.CategoricalDtype(more.categories.union(fewer.categories, sort=True), more.ordered)


def _add(*terms: Any) -> Any:
    present = [term for term in terms if term is not None]
    return reduce(operator.add, present) if present else None
