"""A model's training rows. Here they are in memory; `distributed` has them on Dask."""

from __future__ import annotations

import copy
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from addmod.arrays import Ints
from addmod.data.copies import find_copies, frame_hashes
from addmod.data.folds import assign_folds, fold_groups, group_codes, make_folds
from addmod.data.observations import MOST_SAMPLED_ROWS, Observations, Rows
from addmod.data.order import content_order
from addmod.errors import DataError
from addmod.formula import DesignFrame
from addmod.terms.basis import Basis
from addmod.terms.build import TermBuilder, build_basis, default_knots
from addmod.terms.constraints import constrained

Change = Callable[[Observations], Observations]


class TrainingRows(Rows):
    """Unless `complete`, `frame` too is a sample."""

    in_memory = True  # whether the user gave them so, and gets values by row so
    changes: tuple[Change, ...] = ()
    rejected_pairs = 0  # that a search of these rows looked at, and did not add to the frame

    def __init__(self, frame: DesignFrame) -> None:
        super().__init__(observations_of(frame, ()))
        self.frame = frame

    def basis(self, default: TermBuilder | None = None) -> Basis:
        """Orthonormal on all rows. `default` builds the terms that name no smoother."""
        knots = default_knots(self.nobs, len(self.frame.terms))
        return constrained(build_basis(self.frame, default, knots=knots), self.frame, self.total)

    def require_memory(self, what: str) -> None:
        if not self.in_memory:
            raise DataError(
                f"{what} needs the training rows in memory, but the model was given a Dask "
                "DataFrame. Fit to part of it, such as data.sample(frac=0.01).compute()."
            )

    def by_row(self, function: Callable[[DesignFrame], Any], *, all_rows: bool = False) -> Any:
        """`function` gives a labelled value for each used row of a frame, or for `all_rows`."""
        return function(self.frame)

    def folds(self, folds: Any, seed: int) -> Any:
        """From the option of that name. The result has a length."""
        return make_folds(self.frame, folds, seed)

    def clusters(self, folds: Any = None, groups: Any = None) -> Ints | None:
        """Each row's cluster: from `groups=` or else, if it names any, from `folds=`."""
        if groups is not None:
            return group_codes(self.frame, groups)
        return None if folds is None else fold_groups(self.frame, folds)

    def cluster_parts(self, folds: Any = None, groups: Any = None) -> Any:
        """Folds of whole clusters, where `clusters` cannot list the rows."""
        return None

    def copies(self) -> Ints | None:
        """A code that each row shares with its copies, if there are any among few enough rows."""
        few = self.frame.covariates[:3]
        many = self.nobs > MOST_SAMPLED_ROWS or not self.complete
        if many or any(len(np.unique(x)) == self.nobs for x in few):
            return None
        return find_copies(*frame_hashes(self.frame))

    def parts(self, count: int, seed: int) -> Any:
        """The rows cut into `count` like parts."""
        return assign_folds(content_order(self.frame), count, seed)

    def sample(self) -> Observations:
        """All rows or, of very many, a fair share."""
        if self.nobs <= MOST_SAMPLED_ROWS:
            return self.observations
        evenly = (np.arange(MOST_SAMPLED_ROWS) + 0.5) * self.nobs / MOST_SAMPLED_ROWS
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


def observations_of(frame: DesignFrame, changes: tuple[Change, ...] = ()) -> Observations:
    weights = np.ones(frame.nobs) if frame.weights is None else frame.weights
    offset = np.zeros(frame.nobs) if frame.offset is None else frame.offset
    rows = Observations(frame.covariates, frame.parametric, frame.response, weights, offset)
    for change in changes:
        rows = change(rows)
    return rows


def _responses(some: slice, rows: Observations) -> Observations:
    return replace(rows, response=rows.response[some])
