"""Concordance of short variables: one bit for each pair of rows, counted 512 at a time.

Two steps are written as vector operations, which LLVM fits to any processor. From scalar loops
it would make no bit masks, and use half the width of the widest registers.
"""

from __future__ import annotations

from itertools import product
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from addmod.arrays import Floats, Ints
from addmod.runtime.compiled import kernel

Words = NDArray[np.uint64]

_intrinsic: Any = intrinsic  # Its stub expects callers to pass the typing context.

_LANES = 8
_WORDS_PER_TILE = 512
_VARIABLES_PER_TILE = 64


def _load(target: Any, builder: Any, kind: Any, array: Any, index: list[Any], vector: Any) -> Any:
    """Read a vector from an array, starting at `index`."""
    view = target.make_array(kind)(target, builder, array)
    address = cgutils.get_item_pointer(target, builder, kind, view, index)
    return builder.load(builder.bitcast(address, vector.as_pointer()), align=1)


@_intrinsic
def _mask_below(_typing: Any, levels: Any, first: Any, limit: Any) -> Any:
    """Bit i says whether levels[first + i] < limit, for 64 levels of 16 bits."""

    def build(target: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = ir.VectorType(ir.IntType(16), 64)
        lanes = _load(target, builder, signature.args[0], values[0], [values[1]], vector)
        zero = ir.Constant(ir.IntType(32), 0)
        one_lane = builder.insert_element(vector(ir.Undefined), values[2], zero)
        limits = builder.shuffle_vector(one_lane, one_lane, ir.VectorType(zero.type, 64)(None))
        return builder.bitcast(builder.icmp_signed("<", lanes, limits), ir.IntType(64))

    return types.uint64(levels, types.intp, types.int16), build


@_intrinsic
def _net_concordance(_typing: Any, bits: Any, a: Any, b: Any, start: Any, stop: Any) -> Any:
    """Concordant less discordant pairs for (a, a + 1) by (b, b + 1), which share their loads."""
    result = types.UniTuple(types.int64, 4)

    def build(target: Any, builder: Any, signature: Any, values: Any) -> Any:
        array, a, b, start, stop = values
        word = ir.IntType(64)
        vector = ir.VectorType(word, _LANES)

        def call(name: str, returns: Any, argument: Any) -> Any:
            kind = ir.FunctionType(returns, [vector])
            function = cgutils.get_or_insert_function(builder.module, kind, f"{name}.v{_LANES}i64")
            return builder.call(function, [argument])

        def planes(variable: Any, step: int, place: Any) -> list[Any]:
            row = builder.add(variable, a.type(step))
            indices = ([row, a.type(plane), place] for plane in (0, 1))
            return [_load(target, builder, signature.args[0], array, i, vector) for i in indices]

        sums = [[cgutils.alloca_once_value(builder, vector(None)) for _ in "ud"] for _ in range(4)]
        with cgutils.for_range_slice(builder, start, stop, a.type(_LANES)) as (place, _):
            sides = [[planes(variable, step, place) for step in (0, 1)] for variable in (a, b)]
            for totals, (left, right) in zip(sums, product(*sides), strict=True):
                untied = builder.and_(left[1], right[1])
                discordant = builder.and_(builder.xor(left[0], right[0]), untied)
                for total, mask in zip(totals, (untied, discordant), strict=True):
                    ones = call("llvm.ctpop", vector, mask)
                    builder.store(builder.add(builder.load(total), ones), total)
        nets = []
        for totals in sums:
            untied, discordant = (builder.load(total) for total in totals)
            net = builder.sub(untied, builder.add(discordant, discordant))
            nets.append(call("llvm.vector.reduce.add", word, net))
        return target.make_tuple(builder, result, nets)

    return result(bits, types.intp, types.intp, types.intp, types.intp), build


def allocate_bits(size: int, count: int) -> Words:
    """Room for two planes of `count` words for each variable, aligned on cache lines."""
    shape = (size + size % 2, 2, (count // (2 * _LANES) * 2 + 3) * _LANES)
    spare = np.zeros(int(np.prod(shape)) + _LANES, np.uint64)
    skip = -spare.ctypes.data // 8 % _LANES
    return spare[skip : skip - _LANES].reshape(shape)


@kernel
def compare_rows(levels: Ints, first: int, count: int, bits: Words) -> None:
    """Compare each later row with the 64 from `first`. Plane 0 says greater, plane 1 unequal.

    `levels` has 16 bits, is -1 where missing, and is padded with -1 to a multiple of 64.
    """
    none, one = np.uint64(0), np.uint64(1)
    for variable in range(len(levels)):
        level, greater, unequal = levels[variable], bits[variable, 0], bits[variable, 1]
        observed = ~_mask_below(level, first, 0)
        later = level[first:count]
        for row in range(len(later)):
            greater[row] = _mask_below(level, first, later[row])
            either = greater[row] | ~_mask_below(level, first, later[row] + 1)
            unequal[row] = either & observed if later[row] >= 0 else none
        for row in range(min(64, len(later))):
            unequal[row] &= (one << np.uint64(row)) - one
        for row in range(_LANES):
            unequal[len(later) + row] = none


@kernel
def tally_bits(bits: Words, length: int, rows: Ints, net: Floats) -> None:
    """Add the first `length` words to the lower triangle of `net`, for the even `rows` and next."""
    size = len(net)
    for start in range(0, length, _WORDS_PER_TILE):
        stop = min(start + _WORDS_PER_TILE, length)
        for tile in range(0, size, _VARIABLES_PER_TILE):
            for a in rows:
                for b in range(tile, min(tile + _VARIABLES_PER_TILE, a + 1), 2):
                    counts = _net_concordance(bits, a, b, start, stop)
                    net[a, b] += counts[0]
                    if a + 1 < size:
                        net[a + 1, b] += counts[2]
                        net[a + 1, b + 1] += counts[3]
                    if b < a:
                        net[a, b + 1] += counts[1]
