"""Folds that each partition works out for itself."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from addmod.arrays import Ints
from addmod.data.distributed.keys import column_keys, dealt, row_keys
from addmod.data.distributed.lazy import Source
from addmod.data.distributed.needs import RowRule
from addmod.data.distributed.partitions import Partitions
from addmod.data.distributed.survey import Sampling
from addmod.data.folds import deal
from addmod.errors import DataError, OptionError
from addmod.formula.recipes import require_columns
from addmod.formula.tables import Table, open_table

_GROUP_FOLDS = 10
# More groups than this fill the folds evenly enough by their keys alone.
_MOST_LISTED_GROUPS = 10_000


def check_folds_option(folds: Any, source: Source) -> None:
    if isinstance(folds, str):
        require_columns(open_table(source.data._meta), [folds])
    elif not isinstance(folds, Integral | float):
        given = "a splitter" if hasattr(folds, "split") else "labels by row"
        raise OptionError(
            f"With a Dask DataFrame, folds must be a count or a column's name, not {given}."
        )


@dataclass(frozen=True)
class ListDealer:
    """Holds each used row's fold, by partition."""

    count: int
    listed: dict[int, Ints]

    @classmethod
    def along(cls, order: Ints, counts: dict[int, int], count: int, seed: int) -> ListDealer:
        numbers = deal(order, count, seed).astype(np.min_scalar_type(count))
        return cls(count, dict(zip(counts, np.split(numbers, np.cumsum(list(counts.values()))))))

    def numbers(self, table: Table, used: Ints, partition: int) -> Ints:
        return self.listed[partition]


@dataclass(frozen=True)
class KeyDealer:
    count: int
    seed: int
    sampling: Sampling

    def numbers(self, table: Table, used: Ints, partition: int) -> Ints:
        keys = row_keys(table, self.sampling.needs.rule.columns, self.sampling.first(partition))
        return dealt(keys[used], self.count, self.seed)


@dataclass(frozen=True)
class GroupDealer:
    count: int
    seed: int
    name: str
    listed: pd.Series | None  # each group's fold, by its key

    def numbers(self, table: Table, used: Ints, partition: int) -> Ints:
        keys = column_keys(table.column(self.name))[used]
        if self.listed is None:
            return dealt(keys, self.count, self.seed)
        return self.listed.loc[keys].to_numpy()


Dealer = ListDealer | KeyDealer | GroupDealer


@dataclass(frozen=True)
class _Groups:
    table: pd.DataFrame  # by key: the label and the size, of no more groups than are listed

    def __add__(self, other: _Groups) -> _Groups:
        return _Groups.of(pd.concat([self.table, other.table]))

    @classmethod
    def of(cls, rows: pd.DataFrame) -> _Groups:
        table = rows.groupby(level=0).agg({"label": "first", "size": "sum"})
        return cls(table.head(_MOST_LISTED_GROUPS + 1))


def group_dealer(partitions: Partitions, rule: RowRule, name: str, seed: int) -> GroupDealer:
    """The folds that the same groups get in memory, unless there are very many."""
    groups = partitions.total(partial(_groups, rule, name)).table
    if len(groups) < 2:
        raise DataError("folds needs at least two groups.")
    if len(groups) > _MOST_LISTED_GROUPS:
        return GroupDealer(_GROUP_FOLDS, seed, name, None)
    groups, count = groups.sort_values("label"), min(len(groups), _GROUP_FOLDS)
    numbers = deal(np.argsort(groups["size"].to_numpy(), kind="stable"), count, seed)
    return GroupDealer(count, seed, name, pd.Series(numbers, groups.index))


def _groups(rule: RowRule, name: str, partition: pd.DataFrame, number: int) -> _Groups | None:
    table = open_table(partition)
    column = table.column(name).take(rule.used(table))
    if np.isnan(column.values).any():
        raise DataError("The group labels in folds have missing values.")
    labels = column.scale.display(column.values)
    rows = pd.DataFrame({"label": labels, "size": 1}, column_keys(column))
    return _Groups.of(rows) if len(rows) else None
