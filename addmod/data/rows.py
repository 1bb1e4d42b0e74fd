"""Where a regression's rows are. Here they are in memory; `distributed` has them on Dask."""

from __future__ import annotations

import copy
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from addmod.data.folds import content_order, deal, make_folds
from addmod.engine.compress import Observations
from addmod.families.base import Family
from addmod.families.response import prepare_response
from addmod.formula import DesignFrame, build_frame
from addmod.formula.tables import is_dask
from addmod.inference.row_sample import MOST_ROWS
from addmod.terms.basis import Basis
from addmod.terms.build import build_basis, default_knots

if TYPE_CHECKING:
    from addmod.data.distributed.lazy import Source

Change = Callable[[Observations], Observations]


def open_rows(formula: str, data: Any, family: Family, **options: Any) -> TrainingRows:
    """`options` are those of `build_frame`."""
    options["two_column_response"] = family.name == "binomial"
    if is_dask(data) and options["model"] != "rkhs":
        from addmod.data.distributed.rows import open_partitions

        return open_partitions(formula, data, family, **options)
    return TrainingRows(prepare_response(build_frame(formula, data, **options), family), family)


class TrainingRows:
    """Unless `complete`, `frame` and `observations` are a sample, and only `total` sees all."""

    complete = True
    source: Source | None = None  # the Dask DataFrame, if one was given
    changes: tuple[Change, ...] = ()
    log_weights: float  # their sum, where the rows are not complete

    def __init__(self, frame: DesignFrame, family: Family) -> None:
        self.frame, self.nobs = frame, frame.nobs
        self._set_unit(1.0 if frame.weights is None else float(frame.weights.mean()), family)

    @cached_property
    def observations(self) -> Observations:
        return observations_of(self.frame, self.weight_unit, ())

    def basis(self) -> Basis:
        """Orthonormal on all rows."""
        return build_basis(self.frame, knots=default_knots(self.frame.nobs, len(self.frame.terms)))

    def total(self, function: Callable[..., Any], folds: Any = None) -> Any:
        """The sum of `function` over blocks of rows. It must pickle, and its values must add.

        With `folds`, from `folds()` or `parts()`, it also gets each row's number as `folds=`.
        """
        if folds is None:
            return function(self.observations)
        numbers = folds if isinstance(folds, np.ndarray) else folds.numbers()
        return function(self.observations, folds=numbers)

    def folds(self, folds: Any, seed: int) -> Any:
        """From the option of that name. The result has a length, and `groups`."""
        return make_folds(self.frame, folds, seed)

    def parts(self, count: int, seed: int) -> Any:
        """The rows cut into `count` like parts."""
        return deal(content_order(self.frame), count, seed)

    def sample(self) -> Observations:
        """All rows or, of very many, a fair share."""
        if self.nobs <= MOST_ROWS:
            return self.observations
        evenly = (np.arange(MOST_ROWS) + 0.5) * self.nobs / MOST_ROWS
        return self.observations.take(np.sort(content_order(self.frame)[evenly.astype(np.int64)]))

    def changed(self, change: Change) -> TrainingRows:
        """The same rows, with `change` made to each block of observations. It must pickle."""
        rows = copy.copy(self)
        rows.observations, rows.changes = change(self.observations), (*self.changes, change)
        return rows

    def one_response(self, at: int) -> TrainingRows:
        own, frame = slice(at, at + 1), self.frame
        rows = self.changed(partial(_responses, own))
        rows.frame = replace(
            frame, response=frame.response[own], response_names=frame.response_names[own]
        )
        return rows

    def _set_unit(self, mean_weight: float, family: Family) -> None:
        # Such small weights are shares, and count nothing.
        self.weight_unit = mean_weight if mean_weight < 0.5 and not family.has_free_scale else 1.0


def observations_of(frame: DesignFrame, unit: float, changes: tuple[Change, ...]) -> Observations:
    weights = np.ones(frame.nobs) if frame.weights is None else frame.weights / unit
    offset = np.zeros(frame.nobs) if frame.offset is None else frame.offset
    rows = Observations(frame.covariates, frame.parametric, frame.response, weights, offset)
    for change in changes:
        rows = change(rows)
    return rows


def _responses(some: slice, rows: Observations) -> Observations:
    return replace(rows, response=rows.response[some])
