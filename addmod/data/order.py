"""An order of the rows that depends on their content, and not on their places, names or units.

Rows go by response. Ties go by a score that sums each variable's line on the response. All of it
is computed from sums over blocks of rows, so that partitions give the order that one table gives.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from addmod.arrays import Floats, Ints
from addmod.formula import DesignFrame

# Gives some of a block's matrices, each variable by row.
Pick = Callable[[DesignFrame], list[Floats]]
ByRow = Callable[[DesignFrame], Floats]

_VALUES_AT_ONCE = 2**20


class Blocks(NamedTuple):
    """Rows that a function sees one block at a time."""

    total: Callable[[Callable[[DesignFrame], Any]], Any]  # adds its values
    by_row: Callable[[Callable[[DesignFrame], Any]], Any]  # joins them along their last axis
    responses: int

    @classmethod
    def of(cls, frame: DesignFrame) -> Blocks:
        return cls(lambda f: f(frame), lambda f: f(frame), len(frame.response))


def content_order(frame: DesignFrame) -> Ints:
    return order_blocks(Blocks.of(frame))[0]


def order_blocks(blocks: Blocks) -> tuple[Ints, bool]:
    """The order of all the rows, and whether any two may be equal."""
    key_of: ByRow = _response
    if blocks.responses != 1:
        # A sum of squares treats all columns alike, whatever their order and signs.
        mean, precision, _ = _moments(blocks, _outcomes, None)
        key_of = partial(_rounded, partial(_quadratic, _outcomes, mean, 0 * mean, precision))
    key = blocks.by_row(key_of)
    order = np.argsort(key)
    if (np.diff(key[order]) > 0).all():
        return order, False
    mean, precision, covariance = _moments(blocks, _variables, key_of)
    slopes = covariance * precision / (key.std() or 1.0)
    # The squares tell rows apart where a balanced design makes the slopes vanish.
    score = blocks.by_row(partial(_quadratic, _variables, mean, slopes, 1e-3 * precision))
    order = np.lexsort((score, key))
    return order, bool((np.abs(np.diff(score[order])) <= 1e-14 * np.abs(score).max()).any())


def _response(frame: DesignFrame) -> Floats:
    return frame.response[0]


def _rounded(function: ByRow, frame: DesignFrame) -> Floats:
    return np.round(function(frame), 9)


def _outcomes(frame: DesignFrame) -> list[Floats]:
    return [frame.response if len(frame.response) else frame.covariates]


def _variables(frame: DesignFrame) -> list[Floats]:
    extra = [each[None] for each in (frame.weights, frame.offset) if each is not None]
    several = [frame.response] if len(frame.response) > 1 else []
    return [frame.covariates, frame.parametric, *extra, *several]


def _moments(blocks: Blocks, pick: Pick, key_of: ByRow | None) -> tuple[Floats, Floats, Floats]:
    """By variable: the mean, one over the variance (0 if constant), and covariance with the key."""
    rows, seen, total = blocks.total(partial(_first_sums, pick))
    mean = total / np.maximum(seen, 1)
    variance, covariance = blocks.total(partial(_second_sums, pick, mean, key_of)) / rows
    return mean, 1 / np.where(variance > (1e-14 * mean) ** 2, variance, np.inf), covariance


def _first_sums(pick: Pick, frame: DesignFrame) -> Floats:
    """By variable: the number of rows, the number of values that are there, and their sum."""
    sums = []
    for matrix in pick(frame):
        counts, total = np.full((2, len(matrix)), frame.nobs), matrix.sum(axis=1)
        for at in np.flatnonzero(np.isnan(total)):
            counts[1, at], total[at] = np.isfinite(matrix[at]).sum(), np.nansum(matrix[at])
        sums.append(np.vstack([counts, total]))
    return np.hstack(sums)


def _second_sums(pick: Pick, mean: Floats, key_of: ByRow | None, frame: DesignFrame) -> Floats:
    key = np.zeros(frame.nobs) if key_of is None else key_of(frame)
    sums = np.zeros((2, len(mean)))
    for some, values in _centred(pick(frame), mean):
        sums[:, some] = np.einsum("ji,ji->j", values, values), values @ key
    return sums


def _quadratic(
    pick: Pick, mean: Floats, linear: Floats, square: Floats, frame: DesignFrame
) -> Floats:
    """By row: a sum over the centred variables, with these coefficients."""
    total = np.zeros(frame.nobs)
    for some, values in _centred(pick(frame), mean):
        total += linear[some] @ values
        total += square[some] @ np.square(values, out=values)
    return total


def _centred(matrices: list[Floats], mean: Floats) -> Iterator[tuple[slice, Floats]]:
    """A few variables at a time, after their positions. A missing value becomes zero."""
    done = 0
    for matrix in matrices:
        step = max(1, _VALUES_AT_ONCE // matrix.shape[1])
        for part in np.split(matrix, range(step, len(matrix), step)):
            some = slice(done, done := done + len(part))
            values = part - mean[some, None]
            np.copyto(values, 0.0, where=np.isnan(values))
            yield some, values
