"""The first pass: count the rows, and gather those from which a model can be laid out.

They are a uniform sample, and the witnesses of what it may miss: each variable's extremes, levels
and gaps, and a draw of its distinct values, overall and within each level that it is crossed with.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from addmod.arrays import Bools, Floats, Ints
from addmod.data.distributed.keys import Keys, copies_apart, row_keys, value_keys
from addmod.data.distributed.needs import Needs
from addmod.data.distributed.partitions import Partitions, join
from addmod.data.observations import MOST_SAMPLED_ROWS
from addmod.errors import DataError
from addmod.formula.columns import Column
from addmod.formula.expressions import Source, label_of
from addmod.formula.recipes import learn_recipe
from addmod.formula.rows import check_enough_rows, most_missing
from addmod.formula.tables import Table, open_table
from addmod.formula.wording import quote

SAMPLE_ROWS = MOST_SAMPLED_ROWS
_DISTINCT_VALUES = 100
_ROWS_BY_LABEL = 3
# Copies of a row have one key, and so one fold. Beyond this share, they get keys of their own.
_MOST_COPIES = 0.01


@dataclass(frozen=True)
class Sampling:
    needs: Needs
    share: float
    has_copies: bool = False

    def keys(self, table: Table, partition: int) -> Keys:
        keys = row_keys(table, self.needs.rule.columns)
        return copies_apart(keys, partition) if self.has_copies else keys

    def draws(self, keys: Keys) -> Bools:
        return keys < self.share * 2.0**64


@dataclass(frozen=True)
class Survey:
    sampling: Sampling
    rows: pd.DataFrame  # in the order of their keys, and with no key twice
    keys: Keys
    length: int
    stages: Ints  # how many rows pass each of `RowRule.stages`
    gaps: Ints  # by column
    copies: float  # an estimate of how many rows repeat an earlier one
    sums: dict[str, Floats]  # by parametric number: its count, then each of its parts' sums

    @property
    def nobs(self) -> int:
        return int(self.stages[-1])

    @property
    def dropped(self) -> dict[str, int]:
        weighted = int(self.stages[0])
        counts = {"missing": weighted - self.nobs, "zero weight": self.length - weighted}
        return {reason: count for reason, count in counts.items() if count}

    def __add__(self, other: Survey) -> Survey:
        keys = np.concatenate([self.keys, other.keys])
        twice = self.sampling.draws(np.intersect1d(self.keys, other.keys)).sum()
        labels = self.sums | other.sums
        return Survey(
            self.sampling,
            *_thinned(self.sampling, join([self.rows, other.rows]), keys)[:2],
            self.length + other.length,
            self.stages + other.stages,
            self.gaps + other.gaps,
            self.copies + other.copies + twice / self.sampling.share,
            {label: np.add(self.sums.get(label, 0), other.sums.get(label, 0)) for label in labels},
        )


def take_survey(partitions: Partitions, needs: Needs, length: int) -> Survey:
    """It is taken again if most rows turn out to be unused, or many to be copies."""
    sampling = Sampling(needs, SAMPLE_ROWS / length)
    survey: Survey = partitions.total(partial(_survey, sampling))
    _check_counts(survey, needs)
    if survey.copies > _MOST_COPIES * survey.nobs:
        sampling = replace(sampling, has_copies=True)
    elif 2 * survey.nobs > length:
        return survey
    sampling = replace(sampling, share=min(SAMPLE_ROWS / survey.nobs, 1.0))
    return partitions.total(partial(_survey, sampling))


def _check_counts(survey: Survey, needs: Needs) -> None:
    counts = {name: int(count) for name, count in zip(needs.rule.columns, survey.gaps) if count}
    if counts and needs.rule.missing == "raise":
        name, count = next(iter(counts.items()))
        raise DataError(
            f"{quote(name)} is missing in {count:,} of the rows. Fill the gaps, or drop such rows "
            'with missing="drop".'
        )
    weighted, answered, used = survey.stages.tolist()
    check_enough_rows(weighted, answered, used, partial(most_missing, counts), "level")


def _survey(sampling: Sampling, partition: pd.DataFrame, number: int) -> Survey:
    table, rule = open_table(partition), sampling.needs.rule
    weighted, _, used = stages = rule.stages(table)
    gaps = [np.count_nonzero(np.isnan(table.column(n).values) & weighted) for n in rule.columns]
    keys = sampling.keys(table, number)[used]
    rows, kept, sums = _thinned(sampling, partition if used.all() else partition[used], keys)
    copies = len(keys) - len(pd.unique(keys))
    counts = np.sum(stages, axis=1), np.array(gaps)
    return Survey(sampling, rows, kept, len(partition), *counts, copies, sums)


def _thinned(
    sampling: Sampling, rows: pd.DataFrame, keys: Keys
) -> tuple[pd.DataFrame, Keys, dict[str, Floats]]:
    """The sample and the witnesses among `rows`, their keys, and the sums of all `rows`.

    Thinning two thinned sets together gives what thinning their union would.
    """
    needs, table = sampling.needs, open_table(rows)
    kept, sums = sampling.draws(keys), {}

    def read(source: Source) -> Column:
        grouping = source in needs.groupings
        return learn_recipe(source, table, None, needs.context, all_rows=False, grouping=grouping)[
            1
        ]

    for source in needs.sources if len(rows) else ():
        column = read(source)
        kept[_witnesses(column, keys)] = True
        if source in needs.parametric and not column.scale.levels:
            seen = np.atleast_2d(column.values)
            seen = seen[:, ~np.isnan(seen[0])]
            if seen.size:
                sums[label_of(source)] = np.append(seen.shape[1], seen.sum(axis=1))
    for source, other in needs.pairs if len(rows) else ():
        column = read(source)
        for level in _levels(read(other)):
            kept[level[_witnesses(column.take(level), keys[level])]] = True
    chosen = np.flatnonzero(kept)[np.unique(keys[kept], return_index=True)[1]]
    return rows.take(chosen), keys[chosen], sums


def _levels(column: Column) -> Iterator[Ints]:
    """The rows of each level, if the column has levels."""
    return (np.flatnonzero(column.values == code) for code in range(len(column.scale.levels)))


def _witnesses(column: Column, keys: Keys) -> Ints:
    """For each value that is to be shown, the row with the least key."""
    values = np.atleast_2d(column.values)[0]
    distinct, rows = np.unique(values), np.arange(len(values))
    distinct = distinct[~np.isnan(distinct)]
    if len(distinct) > _DISTINCT_VALUES and not column.scale.levels:
        cutoff = np.partition(value_keys(distinct), _DISTINCT_VALUES)[_DISTINCT_VALUES]
        inner = (values > distinct[0]) & (values < distinct[-1])
        rows = np.flatnonzero(~inner | (value_keys(values) < cutoff))
    if column.text:  # With one row for each, the labels of a sparse column would look like names.
        by_key = pd.Series(values).take(np.argsort(keys))
        return by_key.groupby(by_key, dropna=False).head(_ROWS_BY_LABEL).index.to_numpy(np.int64)
    least = pd.Series(keys[rows], rows).groupby(values[rows], dropna=False, sort=False).idxmin()
    return least.to_numpy(np.int64)
