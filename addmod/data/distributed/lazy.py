"""Values by row, as Dask collections that compute nothing until they are asked."""

from __future__ import annotations

import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from addmod.data.distributed.partitions import empty_table, select
from addmod.data.distributed.reader import Reader
from addmod.formula import DesignFrame
from addmod.formula.recipes import require_columns
from addmod.formula.tables import open_table
from addmod.runtime.parallel import as_job


@dataclass(frozen=True)
class _Task:
    function: Callable[[pd.DataFrame], Any]
    empty: Any
    token: str = field(default_factory=lambda: uuid.uuid4().hex)
    __name__ = "addmod"  # Dask names the tasks after it.

    def __call__(self, partition: pd.DataFrame) -> Any:
        values = as_job(self.function, partition) if len(partition) else None
        return self.empty if values is None else values

    def __dask_tokenize__(self) -> str:
        """Dask would otherwise hash the whole model."""
        return self.token


def map_rows(
    data: Any, names: list[str], function: Callable[[pd.DataFrame], Any], example: Any
) -> Any:
    """`function` of each partition's named columns. Its value is like `example`, or None."""
    require_columns(empty_table(data), names)
    empty = example.iloc[:0].set_axis(empty_table(data).index)
    chosen = select(data, names or map(str, data.columns[:1]))
    return chosen.map_partitions(_Task(function, empty), meta=empty, enforce_metadata=False)


@dataclass(frozen=True)
class _OnFrame:
    reader: Reader
    function: Callable[[DesignFrame], Any]
    blank: Any  # no rows of the function's value, if it has one for every row, used or not

    def __call__(self, partition: pd.DataFrame) -> Any:
        frame = self.reader.read(partition, open_table(partition))
        if frame is not None:
            return self.function(frame)
        return None if self.blank is None else self.blank.reindex(partition.index)


@dataclass(frozen=True)
class Source:
    """The Dask DataFrame that a model was given."""

    data: Any
    reader: Reader

    def map_frames(
        self, function: Callable[[DesignFrame], Any], example: Any, *, all_rows: bool
    ) -> Any:
        """`function` of each partition's frame. It covers the used rows, or `all_rows`."""
        task = _OnFrame(self.reader, function, example.iloc[:0] if all_rows else None)
        return map_rows(self.data, list(self.reader.rule.columns), task, example)
