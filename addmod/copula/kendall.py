"""Kendall's tau-b for every pair of variables, on the rows where both are observed."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from addmod.arrays import Floats, Ints
from addmod.copula.kendall_bits import allocate_bits, compare_rows, tally_bits
from addmod.copula.ranks import dense_ranks
from addmod.runtime.compiled import kernel
from addmod.runtime.parallel import in_slices

# Comparing all pairs of rows, as bits, beats n log n up to about this many rows.
MOST_ROWS_FOR_BITS = 6_000


def kendall_tau(values: Floats) -> Floats:
    """The matrix of tau-b between the rows of `values`; NaN where a pair does not vary."""
    size, count = values.shape
    values = np.ascontiguousarray(values)
    orders = np.argsort(values, axis=1)
    levels = dense_ranks(values, orders)
    net = np.zeros((size, size))
    if count <= MOST_ROWS_FOR_BITS:
        _count_by_bits(levels, net)
    else:
        _share_triangle(lambda rows: _count_by_tree(levels, orders, rows, net), size, 20 * count)
    net += np.tril(net, -1).T
    with np.errstate(divide="ignore", invalid="ignore"):
        if (levels < 0).any():
            untied = _untied_pairs(levels, orders)
            net /= np.sqrt(untied * untied.T)
        else:
            untied = net.diagonal().copy()
            for variable, row in enumerate(net):
                row /= np.sqrt(untied[variable] * untied)
    return net


def _share_triangle(fill: Callable[[Ints], None], size: int, cost: float, step: int = 1) -> None:
    """Share the rows of a triangle among threads, long and short rows alike."""
    rows = np.arange(0, size, step)
    interleaved = np.column_stack([rows, rows[::-1]]).ravel()[: len(rows)]
    in_slices(
        lambda start, stop: fill(interleaved[start:stop]), len(rows), work=size * size * cost / 2
    )


def _count_by_bits(levels: Ints, net: Floats) -> None:
    size, count = levels.shape
    short = np.pad(levels.astype(np.int16), ((0, 0), (0, -count % 64)), constant_values=-1)
    bits = allocate_bits(size, count)
    for first in range(0, count, 64):
        compare_rows(short, first, count, bits)
        tally = partial(tally_bits, bits, count - first, net=net)
        _share_triangle(tally, size, (count - first) / 8, step=2)


@kernel
def _count_by_tree(levels: Ints, orders: Ints, rows: Ints, net: Floats) -> None:
    """Walk up one variable, counting the other's smaller values so far in a Fenwick tree."""
    count = levels.shape[1]
    tree, equal = np.empty(count + 1, np.int32), np.empty(count, np.int32)
    own, other = np.empty(count, np.int32), np.empty(count, np.int32)
    for a in rows:
        for b in range(a + 1):
            shared = 0
            for row in orders[a]:
                own[shared], other[shared] = levels[a, row], levels[b, row]
                shared += levels[a, row] >= 0 and levels[b, row] >= 0
            tree[:] = 0
            equal[:] = 0
            total = entered = 0
            for place in range(shared):
                # A row enters the tree only once its ties in the first variable are past.
                while own[entered] != own[place]:
                    equal[other[entered]] += 1
                    node = other[entered] + 1
                    while node <= count:
                        tree[node] += 1
                        node += node & -node
                    entered += 1
                smaller, node = 0, np.int64(other[place])
                while node > 0:
                    smaller += tree[node]
                    node &= node - 1
                total += 2 * smaller + equal[other[place]] - entered
            net[a, b] = total


@kernel
def _untied_pairs(levels: Ints, orders: Ints) -> Floats:
    """Entry (a, b) counts the pairs of rows that differ in a, among the rows observed in both."""
    size = len(levels)
    untied = np.empty((size, size))
    for a in range(size):
        for b in range(size):
            total = seen = smaller = 0
            previous = -1
            for row in orders[a]:
                if levels[a, row] >= 0 and levels[b, row] >= 0:
                    if levels[a, row] != previous:
                        smaller, previous = seen, levels[a, row]
                    total += smaller
                    seen += 1
            untied[a, b] = total
    return untied
