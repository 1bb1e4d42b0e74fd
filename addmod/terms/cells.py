"""Kernels on piecewise cubics.

A term's range is cut into cells. Within a cell each of its columns is a cubic in
t = (x - low) * inverse_width, so no design matrix is needed. A cell whose inverse width is zero
holds a constant: a factor's level, or the missing values, which come last and have low = inf.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from addmod.arrays import Floats, Ints
from addmod.runtime.compiled import bare_kernel, bare_subkernel

# Rows are located in runs of this many, which stay in the first-level cache.
RUN = 1024

# A column with a smaller mean square, after the earlier ones are removed, is rounding error.
_NEGLIGIBLE = 1e-13


class Cells(NamedTuple):
    """The cells and cubics of many terms, end to end."""

    cell_starts: Ints
    low: Floats
    inverse_width: Floats
    cubic_starts: Ints
    cubics: Floats  # for each term: column by cell by power


@bare_subkernel
def _locate(x: Floats, low: Floats, cell: Ints) -> None:
    """Values below the range fall in the first cell, and NaN in the last."""
    if len(low) <= 32:
        for i in range(len(x)):
            cell[i] = 0
        for c in range(1, len(low)):
            edge = low[c]
            for i in range(len(x)):
                cell[i] += not x[i] < edge
        return
    for i in range(len(x)):
        first, size = 0, len(low)
        while size > 1:
            half = size >> 1
            first = first if x[i] < low[first + half] else first + half
            size -= half
        cell[i] = first


@bare_subkernel
def _position(x: float, low: float, inverse_width: float) -> float:
    t = (x - low) * inverse_width
    t = t if t > 0.0 else 0.0
    return t if t < 1.0 else 1.0


@bare_kernel
def add_power_sums(
    cells: Cells, terms: Ints, x: Floats, variables: Ints, weights: Floats, cell: Ints, sums: Floats
) -> None:
    """Add the weighted sums of t^0 ... t^6 to `sums`, which has a row for each cell of `terms`."""
    done = 0
    for place in range(len(terms)):
        first, last = cells.cell_starts[terms[place]], cells.cell_starts[terms[place] + 1]
        low, inverse_width = cells.low[first:last], cells.inverse_width[first:last]
        own = sums[done : done + last - first]
        done += last - first
        for start in range(0, x.shape[1] if last > first else 0, RUN):
            values, weight = x[variables[place], start : start + RUN], weights[start : start + RUN]
            _locate(values, low, cell)
            for i in range(len(values)):
                c = cell[i]
                t = _position(values[i], low[c], inverse_width[c])
                w, square = weight[i], t * t
                odd, fourth = w * t, square * square
                own[c, 0] += w
                own[c, 1] += odd
                own[c, 2] += w * square
                own[c, 3] += odd * square
                own[c, 4] += w * fourth
                own[c, 5] += odd * fourth
                own[c, 6] += w * square * fourth


@bare_kernel
def group_rows(
    cells: Cells,
    x: Floats,
    variables: Ints,
    begin: int,
    end: int,
    cell: Ints,
    order: Ints,
    ends: Ints,
) -> None:
    """List each term's rows cell by cell in `order`, and where each cell stops in `ends`."""
    for term in range(begin, end):
        first, last = cells.cell_starts[term], cells.cell_starts[term + 1]
        if first == last:
            continue
        stops, rows = ends[first:last], order[term]
        _locate(x[variables[term]], cells.low[first:last], cell)
        for i in range(len(cell)):
            stops[cell[i]] += 1
        total = 0
        for c in range(len(stops)):
            stops[c], total = total, total + stops[c]
        for i in range(len(cell)):
            c = cell[i]
            rows[stops[c]] = i
            stops[c] += 1


@bare_kernel
def place_rows(x: Floats, low: Floats, inverse_width: Floats, cell: Ints, t: Floats) -> None:
    """Each row's cell, and its position there."""
    for start in range(0, len(x), RUN):
        values, own = x[start : start + RUN], cell[start : start + RUN]
        _locate(values, low, own)
        for i in range(len(values)):
            t[start + i] = _position(values[i], low[own[i]], inverse_width[own[i]])


@bare_kernel
def add_cubics(
    x: Floats,
    low: Floats,
    inverse_width: Floats,
    cubics: Floats,
    cell: Ints,
    t: Floats,
    out: Floats,
) -> None:
    """Add each function in `cubics` (function by cell by power), at `x`, to its row of `out`."""
    for start in range(0, len(x), RUN):
        values = x[start : start + RUN]
        _locate(values, low, cell)
        for i in range(len(values)):
            t[i] = _position(values[i], low[cell[i]], inverse_width[cell[i]])
        for function in range(len(cubics)):
            cubic, row = cubics[function], out[function, start : start + RUN]
            for i in range(len(values)):
                c, s = cell[i], t[i]
                row[i] += cubic[c, 0] + s * (cubic[c, 1] + s * (cubic[c, 2] + s * cubic[c, 3]))


@bare_subkernel
def _moments_of(cubic: Floats, sums: Floats, moments: Floats) -> None:
    """The weighted sums of f t^0 ... f t^3 in each cell, for the function f in `cubic`."""
    for c in range(len(sums)):
        a0, a1, a2, a3 = cubic[4 * c], cubic[4 * c + 1], cubic[4 * c + 2], cubic[4 * c + 3]
        s = sums[c]
        for m in range(4):
            moments[4 * c + m] = a0 * s[m] + a1 * s[m + 1] + a2 * s[m + 2] + a3 * s[m + 3]


@bare_subkernel
def _dot(a: Floats, b: Floats) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@bare_kernel
def orthonormalize(cubics: Floats, sums: Floats, moments: Floats, alive: Floats) -> None:
    """Centre and orthonormalise each term's columns in order; dependent ones become zero.

    `cubics` is term by column by (cell and power), and the weights behind `sums` add up to one.
    """
    for term in range(len(cubics)):
        columns, own = cubics[term], sums[term]
        for a in range(len(columns)):
            column = columns[a]
            _moments_of(column, own, moments)
            square = _dot(column, moments)
            for _ in range(2):
                before, mean = square, 0.0
                for c in range(len(own)):
                    mean += moments[4 * c]
                for c in range(len(own)):
                    column[4 * c] -= mean
                for b in range(a):
                    earlier = columns[b]
                    overlap = _dot(earlier, moments)
                    for i in range(len(column)):
                        column[i] -= overlap * earlier[i]
                _moments_of(column, own, moments)
                square = _dot(column, moments)
                if square > 1e-3 * before:  # Otherwise much cancelled, and a second pass is due.
                    break
            alive[term, a] = square > _NEGLIGIBLE
            scale = 1.0 / np.sqrt(square) if square > _NEGLIGIBLE else 0.0
            for i in range(len(column)):
                column[i] *= scale


@bare_kernel
def fill_grams(
    cells: Cells,
    readers: Floats,
    reader_starts: Ints,
    terms: Ints,
    sums: Floats,
    moments: Floats,
    gram_starts: Ints,
    grams: Floats,
) -> None:
    """For each term: its readers times its columns, then its columns' sums, from power sums."""
    done = 0
    for place in range(len(terms)):
        term = terms[place]
        count = cells.cell_starts[term + 1] - cells.cell_starts[term]
        if count == 0:
            continue
        own, size = sums[done : done + count], 4 * count
        done += count
        cubics = cells.cubics[cells.cubic_starts[term] : cells.cubic_starts[term + 1]]
        width = len(cubics) // size
        reading, stride = cubics, size
        if reader_starts[term + 1] > reader_starts[term]:
            reading, stride = readers[reader_starts[term] :], size + width
        gram = grams[gram_starts[place] :]
        for a in range(width):
            _moments_of(cubics[a * size :], own, moments)
            for b in range(width):
                gram[b * width + a] = _dot(reading[b * stride : b * stride + size], moments)
            total = 0.0
            for c in range(count):
                total += moments[4 * c]
            gram[width * width + a] = total
