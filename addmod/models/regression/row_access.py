"""What results do about their training rows, where those are on Dask: go lazily, or refuse."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import replace
from operator import attrgetter
from typing import TYPE_CHECKING, Any, TypeVar, cast

import numpy as np

from addmod.data.rows import TrainingRows
from addmod.formula import DesignFrame

if TYPE_CHECKING:
    from addmod.models.regression.results import AdditiveResults, Training

Function = TypeVar("Function", bound=Callable[..., Any])


def needs_rows(method: Function) -> Function:
    """Mark a method of results that is refused, by name, if the rows are on Dask."""

    @functools.wraps(method)
    def checked(results: AdditiveResults, *arguments: Any, **options: Any) -> Any:
        results.model._check_in_memory(method.__name__)
        return method(results, *arguments, **options)

    return cast(Function, checked)


def by_partition(getter: Function) -> Function:
    """Mark a property of results that has a value for each used row, and is lazy on Dask."""

    @functools.wraps(getter)
    def values(results: AdditiveResults) -> Any:
        if results._has_rows:
            return getter(results)
        return on_partitions(results, attrgetter(getter.__name__))

    return cast(Function, values)


def on_partitions(
    results: AdditiveResults, function: Callable[[Any], Any], *, all_rows: bool = False
) -> Any:
    """Lazily, `function` of the results as they would be if one partition were all their rows."""
    rows, nothing = results.model._given_rows, cast(Any, None)
    assert rows.source is not None
    training = replace(
        results._training, model=results.model._on(nothing), problem=nothing, estimate=nothing
    )
    on_frame = functools.partial(_on_frame, results._bare(), training, rows.weight_unit, function)
    example = on_frame(rows.frame.take(np.arange(1)))
    return rows.source.map_frames(on_frame, example, all_rows=all_rows)


def _on_frame(
    bare: AdditiveResults,
    training: Training,
    weight_unit: float,
    function: Callable[[Any], Any],
    frame: DesignFrame,
) -> Any:
    rows = TrainingRows(frame, bare._record.family)
    rows.weight_unit = weight_unit
    return function(bare._bare(replace(training, model=training.model._on(rows))))
