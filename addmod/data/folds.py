"""Folds and clusters, from the options `folds=` and `groups=`."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from addmod.arrays import Bools, Ints
from addmod.data.copies import find_copies, frame_hashes
from addmod.data.order import Blocks, order_blocks
from addmod.data.order import content_order as content_order
from addmod.errors import DataError, OptionError, check_count
from addmod.formula import DesignFrame

GROUP_FOLDS = 10
# More equal rows than this would unbalance the folds if they shared one.
_MOST_COPIES = 10


@dataclass(frozen=True)
class Folds:
    """Fold by row."""

    train: Bools
    test: Bools
    groups: Ints | None = None  # each row's cluster, if the folds came from labels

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


@dataclass(frozen=True)
class Grouped:
    """A value of `folds=`: a count of folds, or splits, that must keep each group whole."""

    labels: Any
    folds: Any = GROUP_FOLDS


def make_folds(frame: DesignFrame, folds: Any, seed: int, *, stratified: bool = True) -> Folds:
    """`folds` is a count, group labels or their column's name, a splitter, or a list of splits.

    For a count, `stratified` spreads each fold evenly along the response.
    """
    if isinstance(folds, Real):
        count = check_count("folds", folds, least=2)
        if frame.nobs < max(count, 4):
            raise DataError(
                f"{frame.nobs} rows are too few for {count} folds. Pass fewer folds, or lam=."
            )
        return Folds.from_numbers(assign_row_folds(Blocks.of(frame), count, seed, stratified))
    if isinstance(folds, Iterator):
        folds = list(folds)
    if _is_splitter(folds):
        return _from_splitter(frame, folds)
    if _are_splits(folds):
        return _from_splits(folds, len(frame.used), frame.positions)
    return _by_group(frame, folds if isinstance(folds, Grouped) else Grouped(folds), seed)


def fold_groups(frame: DesignFrame, folds: Any) -> Ints | None:
    """Each row's cluster, if `folds` names any. It builds no folds."""
    if isinstance(folds, Real | Iterator) or _is_splitter(folds) or _are_splits(folds):
        return None
    return group_codes(frame, folds.labels if isinstance(folds, Grouped) else folds, "folds")


def group_codes(frame: DesignFrame, labels: Any, option: str = "groups") -> Ints:
    """Each used row's cluster, numbered in the order of the labels.

    `labels` is a column's name, or one label for each row of the data. Errors name `option`.
    """
    if isinstance(labels, str):
        values = frame.column(labels)
    else:
        if isinstance(labels, list | tuple):
            labels = np.fromiter(labels, object, len(labels))
        if np.ndim(labels) != 1 or len(labels) != len(frame.used):
            others = "a count, a splitter, a list of splits, " if option == "folds" else ""
            raise OptionError(
                f"{option} must be {others}a column's name, or one group label for each of the "
                f"{len(frame.used)} rows."
            )
        if isinstance(labels, pd.Series) and not labels.index.equals(frame.index):
            raise OptionError(
                f"The index of {option} differs from the data's. Pass the column's name."
            )
        values = np.asarray(labels)[frame.positions]
    codes, distinct = factorize_labels(values, option)
    check_group_count(len(distinct), option)
    return codes


def factorize_labels(labels: np.ndarray, option: str) -> tuple[Ints, np.ndarray]:
    """Codes, and the sorted labels that they stand for."""
    try:
        codes, distinct = pd.factorize(labels, sort=True)
    except TypeError as error:
        raise DataError(
            f"Each group label in {option} must be one number or text, and not a list or the like."
        ) from error
    if (codes < 0).any():
        raise DataError(
            f"The group labels in {option} have missing values. Fill them, or drop those rows."
        )
    return codes, distinct


def check_group_count(count: int, option: str) -> None:
    if count < 2:
        raise DataError(f"{option} needs at least two groups.")


def assign_folds(order: Ints, count: int, seed: int) -> Ints:
    """Give each run of `count` rows in `order` one row of each fold, at random."""
    runs = np.tile(np.arange(count), (-(-len(order) // count), 1))
    numbers = np.empty(len(order), np.int64)
    numbers[order] = np.random.default_rng(seed).permuted(runs, axis=1).ravel()[: len(order)]
    return numbers


def assign_group_folds(sizes: Ints, count: int, seed: int) -> Ints:
    """Each group's fold, of at most `count`. The folds get groups of like sizes."""
    if len(sizes) <= count:
        return np.arange(len(sizes))
    return assign_folds(np.argsort(sizes, kind="stable"), count, seed)


def assign_row_folds(blocks: Blocks, count: int, seed: int, stratified: bool = True) -> Ints:
    """Each row's fold. Copies of a row share one."""
    order, tied = order_blocks(blocks)
    if not stratified:
        order = np.random.default_rng([seed, 2]).permutation(order)
    copies = find_copies(*blocks.by_row(frame_hashes)) if tied else None
    if copies is None or copies.max() + 1 < 4 * count:
        return assign_folds(order, count, seed)
    alone = np.bincount(copies)[copies] > _MOST_COPIES
    units = np.where(alone, len(order) + np.arange(len(order)), copies)
    units[order], distinct = pd.factorize(units[order])
    return assign_folds(np.arange(len(distinct)), count, seed)[units]


def _by_group(frame: DesignFrame, grouped: Grouped, seed: int) -> Folds:
    groups = group_codes(frame, grouped.labels, "folds")
    if isinstance(grouped.folds, Real):
        count = check_count("folds", grouped.folds, least=2)
    else:
        given = make_folds(frame, grouped.folds, seed)
        related = np.array([np.isin(groups, groups[test]) for test in given.test])
        if given.numbers() is None or not (given.train & related).any():
            return _checked(Folds(given.train & ~related, given.test, groups))
        count = len(given)  # Folds of single rows give way to as many folds of groups.
    numbers = assign_group_folds(np.bincount(groups), count, seed)[groups]
    return replace(Folds.from_numbers(numbers), groups=groups)


def _is_splitter(folds: Any) -> bool:
    return callable(getattr(type(folds), "split", None)) and not isinstance(folds, str | bytes)


def _are_splits(folds: Any) -> bool:
    """Whether they are pairs of training rows and test rows."""
    return isinstance(folds, list | tuple) and all(
        isinstance(pair, list | tuple) and len(pair) == 2 and pd.api.types.is_list_like(pair[0])
        for pair in folds
    )


def _from_splitter(frame: DesignFrame, splitter: Any) -> Folds:
    """The splitter sees the rows that are used, in the data's order."""
    response = frame.response[0] if len(frame.response) else None
    try:
        splits = list(splitter.split(np.zeros((frame.nobs, 1)), response))
    except (ValueError, TypeError) as error:
        raise OptionError(
            f"The splitter in folds failed: {error} For groups, pass their column's name."
        ) from error
    # One such as PredefinedSplit ignores what it is shown, and numbers the rows of the data.
    if any(np.max(rows, initial=0) >= frame.nobs for pair in splits for rows in pair):
        return _from_splits(splits, len(frame.used), frame.positions)
    return _from_splits(splits, frame.nobs, np.arange(frame.nobs))


def _from_splits(splits: Any, length: int, used: Ints) -> Folds:
    """`splits` pick among `length` rows, by position or by mask. The folds keep those `used`."""
    train, test = np.zeros((2, len(splits), length), bool)
    try:
        for fold, (trained, tested) in enumerate(splits):
            train[fold, trained], test[fold, tested] = True, True
    except (IndexError, ValueError) as error:
        raise OptionError(
            f"Each split in folds must give positions among the data's {length} rows: {error}."
        ) from error
    return _checked(Folds(train[:, used], test[:, used]))


def _checked(folds: Folds) -> Folds:
    filled = folds.train.any(axis=1) & folds.test.any(axis=1)
    if not len(folds) or not filled.all() or (folds.train & folds.test).any():
        raise OptionError(
            "Each split in folds needs training rows, and other rows to test on"
            f"{'' if folds.groups is None else ', from other groups'}."
        )
    return folds
