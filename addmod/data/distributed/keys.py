"""A pseudo-random number for each row, which settles its fold and its place in the sample."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from addmod.arrays import Floats, Ints
from addmod.formula.columns import Column
from addmod.formula.tables import Table
from addmod.runtime.compiled import bare_kernel

Keys = NDArray[np.uint64]

_NAN = np.uint64(0x7FF8 << 48)
_INFINITY = np.uint64(0x7FF0 << 48)
_MAGNITUDE = np.uint64(2**63 - 1)


@bare_kernel
def _scramble(words: Keys, salt: np.uint64, are_floats: bool, out: Keys) -> None:
    """SplitMix64's mixing. Among floats, minus zero is zero and all NaNs are one."""
    for i in range(len(words)):
        word = words[i]
        if are_floats:
            size = word & _MAGNITUDE
            word = size if size == 0 else _NAN if size > _INFINITY else word
        word = (word ^ salt) + np.uint64(0x9E3779B97F4A7C15)
        word = (word ^ (word >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        out[i] = word ^ (word >> np.uint64(31))


def _scrambled(numbers: Any, salt: Any = 0) -> Keys:
    keys = np.array(numbers, np.uint64)
    _scramble(keys, np.uint64(salt), False, keys)
    return keys


def value_keys(values: Floats) -> Keys:
    keys = np.array(values, np.float64).view(np.uint64)
    _scramble(keys, np.uint64(0), True, keys)
    return keys


def _column_keys(column: Column) -> Keys:
    """Labels count, and not their codes, which differ between partitions."""
    if column.scale.kind != "factor":
        return value_keys(column.values)
    by_code = np.append(_text_keys(column.scale.levels), value_keys(np.array([np.nan])))
    return by_code[np.fmax(column.values, -1).astype(np.intp)]


def row_keys(table: Table, names: Iterable[str]) -> Keys:
    """From the rows' content."""
    names, keys = list(names), np.zeros(len(table), np.uint64)
    for name, salt in zip(names, _text_keys(names)):
        own = _column_keys(table.column(name))
        _scramble(own, salt, False, own)
        keys += own
    return keys


def key_order(table: Table, names: Sequence[str], used: Ints) -> Ints:
    """An order of the `used` rows that their content sets. Two columns often suffice for it."""
    keys = row_keys(table, names[:2])[used]
    order = np.argsort(keys)
    return order if np.diff(keys[order]).all() else np.argsort(row_keys(table, names)[used])


def copies_apart(keys: Keys, partition: int) -> Keys:
    """Keys that differ between equal rows. They depend on the partition, but not on its order."""
    earlier = pd.Series(keys).groupby(keys, sort=False).cumcount().to_numpy(np.uint64)
    return _scrambled(keys ^ _scrambled(earlier + np.uint64(partition << 40)))


def random_folds(keys: Keys, count: int, seed: int) -> Ints:
    """A number below `count` for each key."""
    salt = np.random.default_rng(seed).integers(2**63)
    return (_scrambled(keys, salt) % np.uint64(count)).astype(np.int64)


def _text_keys(texts: Iterable[str]) -> Keys:
    return pd.util.hash_array(np.array(list(texts), object))
