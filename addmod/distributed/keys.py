"""A pseudo-random number for each row, which settles its fold and its place in the sample."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from addmod.arrays import Floats, Ints
from addmod.formula.columns import Column
from addmod.formula.tables import Table

Keys = NDArray[np.uint64]


def scramble(numbers: Any, salt: Any = 0) -> Keys:
    return pd.util.hash_array(np.asarray(numbers, np.uint64) ^ np.uint64(salt))


def value_keys(values: Floats) -> Keys:
    """Minus zero is zero, and all NaNs are one."""
    return scramble(np.where(np.isnan(values), np.nan, values + 0.0).view(np.uint64), 1)


def column_keys(column: Column) -> Keys:
    """Labels count, and not their codes, which differ between partitions."""
    if column.scale.kind != "factor":
        return value_keys(column.values)
    by_code = np.append(_text_keys(column.scale.levels), value_keys(np.array([np.nan])))
    return by_code[np.fmax(column.values, -1).astype(np.intp)]


def row_keys(table: Table, names: Iterable[str], first: int | None = None) -> Keys:
    """From the rows' content or, given the position of the `first`, from their positions."""
    if first is not None:
        return scramble(first + np.arange(len(table)), 1)
    names, keys = list(names), np.zeros(len(table), np.uint64)
    for name, salt in zip(names, _text_keys(names)):
        keys += scramble(column_keys(table.column(name)), salt)
    return keys


def dealt(keys: Keys, count: int, seed: int) -> Ints:
    """A number below `count` for each key."""
    salt = np.random.default_rng(seed).integers(2**63)
    return (scramble(keys, salt) % np.uint64(count)).astype(np.int64)


def _text_keys(texts: Iterable[str]) -> Keys:
    return pd.util.hash_array(np.array(list(texts), object))
