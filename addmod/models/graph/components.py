"""The components into which the graphical lasso splits, for every lambda at once."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from addmod.arrays import Floats, Ints
from addmod.runtime.compiled import kernel

NO_WEIGHTS = np.empty((0, 0))


@dataclass(frozen=True)
class Linkage:
    """An order of the nodes that makes each component of |S| > lam weights a range, at any lam."""

    order: Ints
    links: Floats  # the lambda below which each node joins those before it
    largest_lam: float  # at and above it, no penalised edge has |S| > lam weights

    def blocks(self, lam: float) -> Ints:
        """The start and stop of each component that has an edge."""
        return ranges_from_starts(np.flatnonzero(self.links <= lam), len(self.order))


def ranges_from_starts(starts: Ints, count: int) -> Ints:
    """Rows of (start, stop), leaving out the ranges that hold a single node."""
    ranges = np.column_stack([starts, np.append(starts[1:], count)])
    return np.ascontiguousarray(ranges[ranges[:, 1] - ranges[:, 0] > 1], dtype=np.int64)


def link_nodes(correlation: Floats, weights: Floats) -> Linkage:
    return Linkage(*_grow_spanning_tree(correlation, weights))


@kernel
def _grow_spanning_tree(correlation: Floats, weights: Floats) -> tuple[Ints, Floats, float]:
    """Prim's algorithm, which exhausts a component before it takes any weaker link."""
    size = len(correlation)
    order, links = np.empty(size, np.int32), np.empty(size)
    waiting, strongest = np.arange(size), np.zeros(size)
    best, largest = 0, 0.0
    for done in range(size):
        left = size - done - 1
        node = waiting[best]
        order[done], links[done] = node, strongest[best]
        for i in range(best, left):
            waiting[i], strongest[i] = waiting[i + 1], strongest[i + 1]
        best, record = 0, -1.0
        for i in range(left):
            strength = abs(correlation[node, waiting[i]])
            if len(weights):
                weight = weights[node, waiting[i]]
                strength = strength / weight if weight > 0.0 else np.inf
            if largest < strength < np.inf:
                largest = strength
            strongest[i] = max(strongest[i], strength)
            if strongest[i] > record:
                best, record = i, strongest[i]
    return order, links, largest
