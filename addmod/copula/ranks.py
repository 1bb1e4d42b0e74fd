"""Ranks of each variable among its observed values, and samples of rows that follow the ranks."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from addmod.arrays import Floats, Ints
from addmod.data.folds import make_folds
from addmod.errors import OptionError
from addmod.formula import DesignFrame
from addmod.runtime.compiled import kernel
from addmod.runtime.parallel import in_slices


def midranks(values: Floats) -> Floats:
    """Ranks from 1 along each row. Tied values share their mean rank, and NaN stays NaN."""
    ranks = np.empty(values.shape)

    def rank_rows(start: int, stop: int) -> None:
        rows = np.ascontiguousarray(values[start:stop])
        _share_ranks(rows, np.argsort(rows, axis=1), ranks[start:stop])

    in_slices(rank_rows, len(values), work=4 * values.size)
    return ranks


def shuffled_rows(values: Floats, seed: int, count: int) -> list[Ints]:
    """Random orders of the rows that pick the same rows however the frame was sorted or scaled."""
    ranks = midranks(values)
    ranks -= np.nanmean(ranks, axis=1, keepdims=True)
    np.nan_to_num(ranks, copy=False)
    # Centred ranks are multiples of a half, so that these sums are the same in any order.
    distances, squares = np.abs(ranks).sum(axis=0), np.square(ranks).sum(axis=0)
    # This key tells a row from its mirror image, whichever way each variable is coded.
    sides = np.round(ranks @ distances / len(distances)) @ ranks
    canonical = np.lexsort([*ranks[:50], sides, squares, distances])
    rng = np.random.default_rng(seed)
    return [canonical[rng.permutation(len(canonical))] for _ in range(count)]


def training_rows(frame: DesignFrame, folds: Any, seed: int) -> list[Ints]:
    """Each fold's training rows, which no increasing change of a variable alters."""
    ranked = replace(frame, covariates=midranks(frame.covariates))
    splits = make_folds(ranked, folds, seed, stratified=False).train
    if len(splits) < 2:
        raise OptionError("folds gives one split, and cross-validation needs at least two.")
    return [np.flatnonzero(rows) for rows in splits]


@kernel
def _share_ranks(values: Floats, orders: Ints, ranks: Floats) -> None:
    count = values.shape[1]
    for variable in range(len(values)):
        row, order = values[variable], orders[variable]
        first = 0
        while first < count:
            value, last = row[order[first]], first + 1
            while last < count and row[order[last]] == value:
                last += 1
            rank = np.nan if np.isnan(value) else 0.5 * (first + last + 1)
            for place in range(first, last):
                ranks[variable, order[place]] = rank
            first = last


@kernel
def dense_ranks(values: Floats, orders: Ints) -> Ints:
    """Number each variable's distinct values from 0; a missing value is -1."""
    levels = np.empty(values.shape, np.int32)
    for variable in range(len(values)):
        level, previous = -1, np.nan
        for row in orders[variable]:
            value = values[variable, row]
            level += value != previous
            levels[variable, row] = -1 if np.isnan(value) else level
            previous = value
    return levels
