"""Knots at evenly spaced quantiles of the distinct values."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from addmod.arrays import Bools, Floats, Ints
from addmod.runtime.compiled import bare_kernel
from addmod.runtime.parallel import in_slices

# Values closer than this, relative to their size, differ by rounding alone.
_SAME = 1e-14
_SORTED_AT_ONCE = 2**16


@dataclass(frozen=True)
class Knots:
    """For each variable: `count` knots at the start of its row of `places`."""

    places: Floats
    count: Ints
    missing: Bools


def quantile_knots(x: Floats, variables: Ints, most: int) -> Knots:
    size, rows = len(variables), x.shape[1]
    knots = Knots(np.zeros((size, most)), np.zeros(size, np.int64), np.zeros(size, np.bool_))
    step = max(1, _SORTED_AT_ONCE // rows)

    def place(begin: int, end: int) -> None:
        for start in range(begin, end, step):
            some = slice(start, min(start + step, end))
            ordered = x[variables[some]]
            ordered.sort(axis=1)
            knots.missing[some] = np.isnan(ordered[:, -1])
            _place_knots(ordered, knots.places[some], knots.count[some])

    in_slices(place, size, work=size * rows)
    return knots


@bare_kernel
def _place_knots(ordered: Floats, places: Floats, count: Ints) -> None:
    for row in range(len(ordered)):
        values = ordered[row]
        gaps = 0
        for i in range(len(values) - 1):
            gaps += values[i + 1] - values[i] > _SAME * abs(values[i])
        if gaps < len(values) - 1:
            kept = 0
            for i in range(len(values) - 1):
                if values[i + 1] - values[i] > _SAME * abs(values[i]):
                    kept += 1
                    values[kept] = values[i + 1]
        spans = gaps if gaps < places.shape[1] - 1 else places.shape[1] - 1
        count[row] = spans + 1
        for knot in range(spans):
            below, part = knot * gaps // spans, knot * gaps % spans / spans
            places[row, knot] = values[below] + part * (values[below + 1] - values[below])
        places[row, spans] = values[gaps] if values[gaps] == values[gaps] else 0.0
