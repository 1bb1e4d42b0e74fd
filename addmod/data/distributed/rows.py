"""The training rows of a model that was given a Dask DataFrame."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import Any

import dask.dataframe as dd
import numpy as np
import pandas as pd

from addmod import limits
from addmod.arrays import Ints
from addmod.data.cross_products import MOST_COLUMNS
from addmod.data.distributed import survey as surveys
from addmod.data.distributed.folds import (
    PartitionFolds,
    by_key,
    by_list,
    check_folds_option,
    group_folds,
    labels_of,
)
from addmod.data.distributed.keys import Keys, key_order, row_keys
from addmod.data.distributed.knots import draft_basis
from addmod.data.distributed.lazy import Source
from addmod.data.distributed.needs import find_needs
from addmod.data.distributed.partitions import Partitions, empty_table
from addmod.data.distributed.reader import Reader
from addmod.data.distributed.usable import unusable_text
from addmod.data.distributed.whitening import whitened
from addmod.data.folds import Folds, assign_row_folds
from addmod.data.observations import Observations
from addmod.data.order import Blocks
from addmod.data.rows import Change, TrainingRows, observations_of
from addmod.errors import DataError, check_count
from addmod.families.base import Family
from addmod.formula import DesignFrame, build_frame
from addmod.formula.tables import Table, open_table
from addmod.formula.usable import describe_unusable
from addmod.terms.basis import Basis
from addmod.terms.build import TermBuilder
from addmod.terms.constraints import constrained

# Up to this many rows are put in order to be assigned folds. More go by their keys.
MOST_ORDERED_ROWS = 5_000_000

# A value from a partition's frame, its table and its number.
_Task = Callable[[DesignFrame, Table, int], Any]


def open_partitions(formula: str, data: Any, family: Family, **options: Any) -> TrainingRows:
    """`options` are those of `build_frame`."""
    if not isinstance(data, dd.DataFrame):
        raise DataError(f"data must be a Dask DataFrame, not a Dask {type(data).__name__}.")
    needs = find_needs(formula, empty_table(data), **options)
    length = len(data)
    unusable = unusable_text(data, needs.chosen, surveys.SAMPLE_ROWS / max(length, 1))
    if unusable:
        options["reserved"] = [*options.get("reserved", ()), *unusable]
        needs = find_needs(formula, empty_table(data), **options)
    columns = needs.rule.columns

    def frame_of(rows: pd.DataFrame) -> DesignFrame:
        # The formula may name a column only to leave it out.
        padded = {label: rows.get(label, 0.0) for label in data.columns}
        frame = build_frame(formula, padded, **options)
        return replace(frame, notes=(*describe_unusable(unusable), *frame.notes))

    partitions = Partitions(data, columns)
    if length <= surveys.SAMPLE_ROWS:
        frame = frame_of(rows := partitions.collect())
        source = Source(data, Reader.like(frame, needs.rule, family))
        keys = row_keys(open_table(rows), columns)
        return CollectedRows(family.read(frame), source, keys)
    survey = surveys.take_survey(partitions, needs, length)
    frame = _with_overall_means(frame_of(survey.rows), survey)
    source = Source(data, Reader.like(frame, needs.rule, family))
    return PartitionedRows(family.read(frame), source, partitions, survey)


def _with_overall_means(frame: DesignFrame, survey: surveys.Survey) -> DesignFrame:
    """Under missing="level", a parametric number's gaps are filled with its mean over all rows."""
    design = frame.encoder.design
    factors = tuple(
        replace(factor, fill=sums[1:] / sums[0])
        if factor.fill is not None and (sums := survey.sums.get(factor.recipe.label)) is not None
        else factor
        for factor in design.factors
    )
    encoder = replace(frame.encoder, design=replace(design, factors=factors))
    parametric = encoder.encode(survey.rows, variables=np.zeros(0, np.int64)).parametric
    return replace(frame, encoder=encoder, parametric=parametric)


class _DaskRows(TrainingRows):
    in_memory = False
    source: Source

    def by_row(self, function: Callable[[DesignFrame], Any], *, all_rows: bool = False) -> Any:
        example = function(self.frame.take(np.arange(1)))
        return self.source.map_frames(function, example, all_rows=all_rows)


class CollectedRows(_DaskRows):
    """No more rows than a sample would have, and so all in memory."""

    def __init__(self, frame: DesignFrame, source: Source, keys: Keys) -> None:
        super().__init__(frame)
        self.source, self._keys = source, keys

    def clusters(self, folds: Any = None, groups: Any = None) -> Ints | None:
        if (named := folds if groups is None else groups) is None:
            return None
        check_folds_option(named, self.source.data)
        return super().clusters(self._labels(named)) if isinstance(named, str) else None

    def folds(self, folds: Any, seed: int) -> Folds:
        check_folds_option(folds, self.source.data)
        return super().folds(self._labels(folds) if isinstance(folds, str) else folds, seed)

    def _labels(self, name: str) -> Any:
        """Rows are matched by content, since Dask need not give them in the same order twice."""
        columns = self.source.reader.rule.columns
        table = open_table(Partitions(self.source.data, [*columns, name]).collect())
        old, new = (np.argsort(k, kind="stable") for k in (self._keys, row_keys(table, columns)))
        _check_unchanged(len(old), len(new))
        return labels_of(table, name)[new[np.argsort(old)]]


class PartitionedRows(_DaskRows):
    """`frame` holds the survey's rows, and every sum is a pass over the partitions."""

    complete = False

    def __init__(
        self,
        frame: DesignFrame,
        source: Source,
        partitions: Partitions,
        survey: surveys.Survey,
    ) -> None:
        super().__init__(frame)
        self.source, self._partitions, self._sampling = source, partitions, survey.sampling
        self._drawn = np.flatnonzero(survey.sampling.draws(survey.keys)[frame.positions])
        self.nobs = survey.nobs
        if frame.weights is not None:
            self.nobs = partitions.total(partial(_read, source.reader, _nothing)).rows
        idle = {"no trials": survey.nobs - self.nobs} if self.nobs < survey.nobs else {}
        self.frame = replace(frame, dropped=survey.dropped | idle)

    def basis(self, default: TermBuilder | None = None) -> Basis:
        draft = draft_basis(self.frame, self.total, self.nobs)
        limits.check_limit(
            draft.width,
            MOST_COLUMNS,
            "On Dask, the number of coefficients",
            "Lower k, or leave out some terms.",
        )
        return constrained(whitened(draft, self.frame, self.total), self.frame, self.total)

    def clusters(self, folds: Any = None, groups: Any = None) -> Ints | None:
        """No row is at hand to give a code to: see `cluster_parts`."""
        return None

    def cluster_parts(self, folds: Any = None, groups: Any = None) -> Any:
        named = folds if groups is None else groups
        return None if named is None or isinstance(named, Real) else self.folds(named, 0)

    def total(self, function: Callable[..., Any], folds: Any = None) -> Any:
        assign, partitions = (None, None) if folds is None else (folds.assign, folds.partitions)
        task = partial(_of_observations, self.changes, assign, function)
        return self._total(task, partitions)

    def folds(self, folds: Any, seed: int) -> PartitionFolds:
        check_folds_option(folds, self.source.data)
        if isinstance(folds, str):
            return group_folds(self.source.data, self.source.reader.rule, folds, seed)
        return self.parts(check_count("folds", folds, least=2), seed)

    def parts(self, count: int, seed: int) -> PartitionFolds:
        if self.nobs > MOST_ORDERED_ROWS:
            assign = partial(by_key, self._sampling, count, seed)
            return PartitionFolds(self._partitions, count, assign)
        columns = self.source.reader.rule.columns
        lengths: dict[int, int] = {}

        def by_row(function: Callable[[DesignFrame], Any]) -> Any:
            found = self._total(partial(_in_key_order, columns, function))
            lengths.update((number, values.shape[-1]) for number, values in found)
            return np.concatenate([values for _, values in found], axis=-1)

        def total(function: Callable[[DesignFrame], Any]) -> Any:
            return self._total(partial(_of_frame, function))

        numbers = assign_row_folds(Blocks(total, by_row, len(self.frame.response)), count, seed)
        parts = np.split(numbers.astype(np.min_scalar_type(count)), np.cumsum([*lengths.values()]))
        listed = dict(zip(lengths, parts))
        return PartitionFolds(self._partitions, count, partial(by_list, columns, listed))

    def sample(self) -> Observations:
        return self.observations.take(self._drawn)

    def _total(self, task: _Task, partitions: Partitions | None = None) -> Any:
        counted = (partitions or self._partitions).total(partial(_read, self.source.reader, task))
        _check_unchanged(self.nobs, 0 if counted is None else counted.rows)
        return counted.value


@dataclass(frozen=True)
class _Counted:
    rows: int
    value: Any

    def __add__(self, other: _Counted) -> _Counted:
        return _Counted(self.rows + other.rows, self.value + other.value)


def _read(reader: Reader, task: _Task, partition: pd.DataFrame, number: int) -> _Counted | None:
    table = open_table(partition)
    frame = reader.read(partition, table)
    return None if frame is None else _Counted(frame.nobs, task(frame, table, number))


def _of_frame(function: Callable[[DesignFrame], Any], frame: DesignFrame, *_: object) -> Any:
    return function(frame)


def _in_key_order(
    columns: tuple[str, ...],
    function: Callable[[DesignFrame], Any],
    frame: DesignFrame,
    table: Table,
    number: int,
) -> list[tuple[int, Any]]:
    """In a list, so that the partitions' values add."""
    return [(number, function(frame)[..., key_order(table, columns, frame.positions)])]


def _of_observations(
    changes: tuple[Change, ...],
    assign: Callable[[Table, Ints, int], Ints] | None,
    function: Callable[..., Any],
    frame: DesignFrame,
    table: Table,
    number: int,
) -> Any:
    folds = {} if assign is None else {"folds": assign(table, frame.positions, number)}
    return function(observations_of(frame, changes), **folds)


def _nothing(*_: object) -> int:
    return 0


def _check_unchanged(before: int, now: int) -> None:
    if before != now:
        raise DataError(
            f"The Dask DataFrame had {before:,} rows, and now has {now:,}. It must give the same "
            "rows each time that it is read: build the model again, or call persist() first."
        )
