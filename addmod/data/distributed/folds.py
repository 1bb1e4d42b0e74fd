"""Folds that each partition works out for itself.

Dask need not give a partition's rows in the same order twice, as after a merge. So a row's fold is
never found from its position.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from addmod.arrays import Ints
from addmod.data.distributed.keys import key_order, random_folds
from addmod.data.distributed.needs import RowRule
from addmod.data.distributed.partitions import Partitions, empty_table
from addmod.data.distributed.survey import Sampling
from addmod.data.folds import GROUP_FOLDS, assign_group_folds, check_group_count, factorize_labels
from addmod.errors import OptionError
from addmod.formula.recipes import require_columns
from addmod.formula.tables import Table, open_table

# More groups than this fill the folds evenly enough by their hashes alone.
_MOST_LISTED_GROUPS = 10_000


@dataclass(frozen=True)
class PartitionFolds:
    partitions: Partitions
    count: int
    # The used rows' folds, from a partition's table, those rows' positions, and its number.
    assign: Callable[[Table, Ints, int], Ints]
    groups: Ints | None = None  # empty, where there are groups, since no row is at hand

    def __len__(self) -> int:
        return self.count


def check_folds_option(folds: Any, data: Any) -> None:
    if isinstance(folds, str):
        require_columns(empty_table(data), [folds])
    elif not isinstance(folds, Real):
        given = "a splitter" if hasattr(folds, "split") else "labels by row"
        raise OptionError(
            f"With a Dask DataFrame, folds must be a count or a column's name, not {given}."
        )


def by_list(
    columns: Sequence[str], listed: dict[int, Ints], table: Table, used: Ints, partition: int
) -> Ints:
    """`listed` has each partition's folds, in `key_order`."""
    numbers = np.empty(len(used), np.int64)
    numbers[key_order(table, columns, used)] = listed[partition]
    return numbers


def by_key(
    sampling: Sampling, count: int, seed: int, table: Table, used: Ints, partition: int
) -> Ints:
    return random_folds(sampling.keys(table, partition)[used], count, seed)


def group_folds(data: Any, rule: RowRule, name: str, seed: int) -> PartitionFolds:
    """The folds that the same groups get in memory, unless there are very many."""
    partitions = Partitions(data, [*rule.columns, name])
    sizes = partitions.total(partial(_group_sizes, rule, name)).by_label.sort_index()
    check_group_count(len(sizes), "folds")
    listed = pd.Series(assign_group_folds(sizes.to_numpy(), GROUP_FOLDS, seed), sizes.index)
    assign = partial(_by_group, name, listed if len(sizes) <= _MOST_LISTED_GROUPS else None, seed)
    return PartitionFolds(partitions, min(len(sizes), GROUP_FOLDS), assign, np.zeros(0, np.int64))


def labels_of(table: Table, name: str) -> np.ndarray:
    return np.asarray(table.array(table.positions[name]))


@dataclass(frozen=True)
class _GroupSizes:
    by_label: pd.Series

    def __add__(self, other: _GroupSizes) -> _GroupSizes:
        both = self.by_label.add(other.by_label, fill_value=0)
        return _GroupSizes(both.head(_MOST_LISTED_GROUPS + 1))


def _group_sizes(rule: RowRule, name: str, rows: pd.DataFrame, number: int) -> _GroupSizes | None:
    table = open_table(rows)
    codes, labels = factorize_labels(labels_of(table, name)[rule.used(table)], "folds")
    return _GroupSizes(pd.Series(np.bincount(codes), labels)) if len(codes) else None


def _by_group(
    name: str, listed: pd.Series | None, seed: int, table: Table, used: Ints, partition: int
) -> Ints:
    labels = labels_of(table, name)[used]
    if listed is None:
        return random_folds(pd.util.hash_array(labels), GROUP_FOLDS, seed)
    # A pandas index builds its hash table on first use, which is not safe among threads.
    return listed.to_numpy()[pd.Index(listed.index.to_numpy()).get_indexer(labels)]
