"""Rows that were copied, as resampling copies them, become one row with their total weight.

A copy in a training fold would otherwise give away its held-out twin, and tuning would overfit.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd

from addmod.arrays import Floats, Ints

# With fewer distinct rows than this, repeats are a design's replicates.
_LEAST_DISTINCT = 10
_COLUMNS_TRIED_FIRST = 5


def merge_copies(
    table: pd.DataFrame, y: np.ndarray, weights: Floats | None, apart: Sequence[Ints]
) -> tuple[Ints, Floats | None]:
    """The rows that remain, and their weights. Rows that differ in `apart` stay apart.

    Rows are taken for copies only if equal covariates always come with an equal response. They
    then come in an order set by their content, so that not even rounding tells copies from weights.
    """
    rows = np.arange(len(y)) if weights is None else np.flatnonzero(weights)
    if pd.Index(_hashes(table.iloc[rows, :_COLUMNS_TRIED_FIRST])).is_unique:
        return np.arange(len(y)), weights
    keys = pd.DataFrame({"x": _hashes(table.iloc[rows]), "y": y[rows]})
    if not _LEAST_DISTINCT <= keys["x"].nunique() == len(keys.drop_duplicates()) < len(rows):
        return np.arange(len(y)), weights
    labels = np.stack([keys["x"].to_numpy().view(np.int64), *(each[rows] for each in apart)])
    _, first, copy_of = np.unique(labels, return_index=True, return_inverse=True, axis=1)
    totals = np.bincount(copy_of.ravel(), None if weights is None else weights[rows])
    return rows[first], totals.astype(float)


def _hashes(table: pd.DataFrame) -> np.ndarray:
    return pd.util.hash_pandas_object(table, index=False).to_numpy()
