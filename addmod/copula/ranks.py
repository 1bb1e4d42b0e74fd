"""Ranks of each variable among its observed values."""

from __future__ import annotations

import numpy as np

from addmod.arrays import Floats, Ints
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
