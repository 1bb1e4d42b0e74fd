"""Folds that depend on the data's content, and not on its order, names or units."""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import chain
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from addmod.arrays import Bools, Floats, Ints
from addmod.errors import DataError, OptionError, check_count
from addmod.formula import DesignFrame

_MOST_GROUP_FOLDS = 10
_MOST_COPIES = 10
_VALUES_AT_ONCE = 2**20


@dataclass(frozen=True)
class Folds:
    """Fold by row."""

    train: Bools
    test: Bools
    groups: Ints | None = None

    @classmethod
    def from_numbers(cls, numbers: Ints) -> Folds:
        test = numbers == np.unique(numbers)[:, None]
        return cls(~test, test)

    def __len__(self) -> int:
        return len(self.test)

    def numbers(self) -> Ints | None:
        """Each row's fold, if each is held out once and trains all other folds."""
        if (self.train == self.test).any() or (self.test.sum(axis=0) != 1).any():
            return None
        return np.arange(len(self)) @ self.test


def make_folds(frame: DesignFrame, folds: object, seed: int) -> Folds:
    """`folds` is a count, group labels or their column's name, or a scikit-learn splitter."""
    if isinstance(folds, Integral | float):
        count = check_count("folds", folds, least=2)
        if frame.nobs < max(count, 4):
            raise DataError(
                f"{frame.nobs} rows are too few for {count} folds. Pass fewer folds, or lam=."
            )
        order = content_order(frame)
        firsts = _first_copies(frame, order, least=4 * count)
        numbers = np.empty(frame.nobs, np.int64)
        numbers[order] = deal(np.arange(firsts.sum()), count, seed)[firsts.cumsum() - 1]
        return Folds.from_numbers(numbers)
    if hasattr(folds, "split") and not isinstance(folds, str):
        return _from_splitter(frame, folds)
    labels = frame.column(folds) if isinstance(folds, str) else _aligned(frame, folds)
    groups = pd.factorize(np.asarray(labels), sort=True)[0]
    return replace(Folds.from_numbers(_group_folds(groups, seed)), groups=groups)


def deal(order: Ints, count: int, seed: int) -> Ints:
    """Give each run of `count` rows in `order` one row of each fold, at random."""
    hands = np.tile(np.arange(count), (-(-len(order) // count), 1))
    numbers = np.empty(len(order), np.int64)
    numbers[order] = np.random.default_rng(seed).permuted(hands, axis=1).ravel()[: len(order)]
    return numbers


def content_order(frame: DesignFrame) -> Ints:
    """The rows by response. Ties go by a score that sums each variable's line on the response."""
    extra = [each[None] for each in (frame.weights, frame.offset) if each is not None]
    matrices = [frame.covariates, frame.parametric, *extra]
    if len(frame.response) == 1:
        key = frame.response[0]
    else:
        # A sum of squares treats all columns alike, whatever their order and signs.
        source = frame.response if len(frame.response) else frame.covariates
        key = np.round(sum(((part**2).sum(axis=0) for part in _standardized(source)), 0.0), 9)
        matrices.append(frame.response)
    order = np.argsort(key)
    if (np.diff(key[order]) > 0).all():
        return order
    target, score = (key - key.mean()) / (key.std() or 1.0), np.zeros(frame.nobs)
    for matrix in matrices:
        for part in _standardized(matrix):
            # The squares tell rows apart where a balanced design makes the slopes vanish.
            score += (part @ target / frame.nobs) @ part + 1e-3 * np.einsum("ji,ji->i", part, part)
    return np.lexsort((score, key))


def _first_copies(frame: DesignFrame, order: Ints, least: int) -> Bools:
    """Along `order`, False where a row copies the one before, and so belongs in its fold.

    Equal rows are not copies where there are many of them, or where covariates also repeat under
    other responses.
    """
    repeats = np.arange(1, frame.nobs)
    for values in chain(frame.response, frame.covariates, frame.parametric):
        mine, before = values[order[repeats]], values[order[repeats - 1]]
        repeats = repeats[(mine == before) | np.isnan(mine) & np.isnan(before)]
        if len(repeats) == 0:
            break
    firsts, distinct = np.ones(frame.nobs, bool), frame.nobs - len(repeats)
    if len(repeats) and distinct >= least:
        patterns = np.zeros(frame.nobs, np.int64)
        for values in chain(frame.covariates, frame.parametric):
            patterns = pd.factorize(patterns * (frame.nobs + 1) + pd.factorize(values)[0] + 1)[0]
            if patterns.max() + 1 >= 0.95 * distinct:
                firsts[repeats] = False
                break
    run = firsts.cumsum()
    return firsts | (np.bincount(run)[run] > _MOST_COPIES)


def _standardized(matrix: Floats) -> Any:
    step = max(1, _VALUES_AT_ONCE // matrix.shape[1])
    for start in range(0, len(matrix), step):
        part = matrix[start : start + step]
        mean = part.mean(axis=1, keepdims=True)
        if np.isnan(mean).any():
            seen = ~np.isnan(part)
            mean = np.nansum(part, axis=1, keepdims=True) / np.maximum(
                seen.sum(1, keepdims=True), 1
            )
            part = np.where(seen, part, mean)
        part = part - mean
        spread = np.sqrt(np.einsum("ji,ji->j", part, part) / part.shape[1])[:, None]
        yield np.divide(part, np.where(spread > 1e-14 * np.abs(mean), spread, np.inf), out=part)


def _aligned(frame: DesignFrame, labels: Any) -> Any:
    if np.ndim(labels) != 1 or len(labels) != len(frame.used):
        raise OptionError(
            "folds must be a count, a column's name, one group label for each of the "
            f"{len(frame.used)} rows, or a scikit-learn splitter."
        )
    if isinstance(labels, pd.Series) and not labels.index.equals(frame.index):
        raise OptionError("The index of folds differs from the data's. Pass the column's name.")
    return np.asarray(labels)[frame.used]


def _group_folds(codes: Ints, seed: int) -> Ints:
    """A fold for each group, or for several where there are many. No group is split."""
    if (codes < 0).any():
        raise DataError("The group labels in folds have missing values.")
    if codes.max() == 0:
        raise DataError("folds needs at least two groups.")
    if codes.max() < _MOST_GROUP_FOLDS:
        return codes
    return deal(np.argsort(np.bincount(codes), kind="stable"), _MOST_GROUP_FOLDS, seed)[codes]


def _from_splitter(frame: DesignFrame, splitter: Any) -> Folds:
    """The splitter sees the rows that are used, in the data's order."""
    response = frame.response[0] if len(frame.response) else None
    try:
        splits = list(splitter.split(np.zeros((frame.nobs, 1)), response))
    except ValueError as error:
        raise OptionError(
            f"The splitter in folds failed: {error} For groups, pass their column's name."
        ) from error
    train, test = np.zeros((2, len(splits), frame.nobs), bool)
    for fold, (trained, tested) in enumerate(splits):
        train[fold, trained], test[fold, tested] = True, True
    if not splits or (train & test).any() or not (train.any(axis=1) & test.any(axis=1)).all():
        raise OptionError("Each split in folds needs training rows, and other rows to test on.")
    return Folds(train, test)
