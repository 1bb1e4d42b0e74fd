"""Cross-products of piecewise cubics, from tables of moments over pairs of cells.

A row adds sixteen numbers to a pair of terms' table however many knots they have, where dense
columns would cost the square of that count.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from addmod.arrays import Floats, Ints
from addmod.runtime.compiled import bare_kernel, bare_subkernel
from addmod.terms.pieces import Pieces, starts_of


def add_cross_products(
    pieces: Pieces, x: Iterable[Floats], weights: Floats, others: Floats, out: Floats
) -> None:
    """Those of the columns of `pieces` with themselves, then with `others`. `x` is by term."""
    cells, count = pieces.cells, len(weights)
    cell, t = np.empty((len(pieces), count), np.uint8), np.empty((len(pieces), count))
    pieces.place_rows(x, cell, t)
    size = 4 * int(pieces.cell_count.max())
    work = _aligned(4 * count), _aligned(size * size), np.empty(size)
    shape = starts_of(pieces.width), 4 * pieces.cell_count, cells.cubic_starts, cells.cubics
    _add_tables(*shape, cell, t, np.ascontiguousarray(weights), others, *work, out)


def _aligned(size: int) -> Floats:
    """Memory in which no run of four numbers straddles two cache lines."""
    spare = np.empty(size + 8)
    return spare[-spare.ctypes.data // 8 % 8 :][:size]


@intrinsic
def _add_powers(_: Any, table: Any, at: Any, stride: Any, source: Any, start: Any, t: Any) -> Any:
    """For m up to 3, add t^m times four numbers of `source` to `table`, at `at + m * stride`.

    numba would do this one number at a time.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        four = ir.VectorType(ir.DoubleType(), 4)

        def address(argument: int, offset: Any) -> Any:
            array = context.make_array(signature.args[argument])(
                context, builder, arguments[argument]
            )
            return builder.bitcast(builder.gep(array.data, [offset]), four.as_pointer())

        values, offset = builder.load(address(3, arguments[4]), align=8), arguments[1]
        factor = ir.Constant(four, None)
        for lane in range(4):
            factor = builder.insert_element(factor, arguments[5], ir.IntType(32)(lane))
        for _ in range(4):
            target = address(0, offset)
            builder.store(builder.fadd(builder.load(target, align=8), values), target, align=8)
            values, offset = builder.fmul(values, factor), builder.add(offset, arguments[2])

    return types.void(table, types.intp, types.intp, source, types.intp, t), generate


@bare_subkernel
def _dot(a: Floats, b: Floats) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@bare_kernel
def _add_tables(
    starts: Ints,
    sizes: Ints,
    cubic_starts: Ints,
    cubics: Floats,
    cell: Ints,
    t: Floats,
    weights: Floats,
    others: Floats,
    powers: Floats,
    table: Floats,
    moments: Floats,
    out: Floats,
) -> None:
    for a in range(len(sizes)):
        size, own, own_cell = sizes[a], cubics[cubic_starts[a] :], cell[a]
        for i in range(len(weights)):
            value = weights[i]
            for m in range(4):
                powers[4 * i + m], value = value, value * t[a, i]
        for b in range(a, len(sizes)):
            table[: size * sizes[b]] = 0.0
            other_cell, other_t = cell[b], t[b]
            for i in range(len(weights)):
                at = 4 * (size * other_cell[i] + own_cell[i])
                _add_powers(table, at, size, powers, 4 * i, other_t[i])  # type: ignore[call-arg]
            for column in range(starts[a + 1] - starts[a]):
                for k in range(sizes[b]):
                    moments[k] = _dot(own[column * size : (column + 1) * size], table[k * size :])
                for k in range(starts[b + 1] - starts[b]):
                    theirs = cubics[cubic_starts[b] + k * sizes[b] :]
                    value = _dot(moments[: sizes[b]], theirs)
                    out[starts[a] + column, starts[b] + k] += value
                    if b > a:
                        out[starts[b] + k, starts[a] + column] += value
        for k in range(len(others)):
            moments[:] = 0.0
            for i in range(len(weights)):
                for m in range(4):
                    moments[4 * own_cell[i] + m] += others[k, i] * powers[4 * i + m]
            for column in range(starts[a + 1] - starts[a]):
                out[starts[a] + column, starts[-1] + k] += _dot(
                    moments[:size], own[column * size :]
                )
