"""A prior on the sign of each edge, learnt from the firm ones.

In many graphs the variables can be turned so that nearly all partial correlations share a sign.
Noise takes either sign, so an edge that breaks such a pattern is the more likely to be false.
The pattern is read off cycles, and so is the same whichever way each variable is coded.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components, minimum_spanning_tree

from addmod.arrays import Bools, Floats, Ints
from addmod.models.graph.precision import SparsePrecision, edge_keys

_PRIOR_CYCLES = 3  # of each kind, so that a few cycles prove little


@dataclass(frozen=True)
class SignPattern:
    common: bool  # whether the shared sign is positive
    sides: Ints  # a label for each variable as it is (row 0), and for it reversed (row 1)
    share: float = 0.5  # of edges that fit

    @property
    def surcharges(self) -> Floats:
        """Minus twice the log prior odds against an even split: for fitting, and for not."""
        return -2 * np.log([2 * self.share, 2 * (1 - self.share)])

    def verdicts(self, edges: Ints, positive: Bools) -> tuple[Bools, Bools]:
        """Which edges fit, and which do not. One between separate components does neither."""
        first, second = np.divmod(edges, self.sides.shape[1])
        turned, own = (positive != self.common).astype(int), self.sides[0, first]
        return own == self.sides[turned, second], own == self.sides[1 - turned, second]


def learn_signs(precision: SparsePrecision, firm_count: int) -> SignPattern | None:
    """Turn the variables along the strongest spanning forest, and see if the other edges agree."""
    size, partial = precision.size, precision.partial_correlations
    firm = np.argsort(-np.abs(partial), kind="stable")[: max(firm_count, 0)]
    edges, positive = precision.edges[firm], partial[firm] > 0
    first, second = (end.astype(np.int32) for end in np.divmod(edges, size))
    ranks = sparse.csr_array((np.arange(1.0, len(firm) + 1), (first, second)), shape=(size, size))
    forest = minimum_spanning_tree(ranks).tocoo()
    in_forest = np.isin(edges, edge_keys(forest.row, forest.col, size))
    sides, fitting = [], []
    for common in (False, True):
        turned = positive[in_forest] != common
        sides.append(_sides(first[in_forest], second[in_forest], turned, size))
        fits, _ = SignPattern(common, sides[-1]).verdicts(edges, positive)
        fitting.append(np.count_nonzero(fits & ~in_forest))
    cycles, better = np.count_nonzero(~in_forest), int(np.argmax(fitting))
    if fitting[0] == fitting[1] or 2 * fitting[better] <= cycles:
        return None
    share = (fitting[better] + _PRIOR_CYCLES) / (cycles + 2 * _PRIOR_CYCLES)
    return SignPattern(bool(better), sides[better], share)


def _sides(first: Ints, second: Ints, turned: Bools, size: int) -> Ints:
    """Components of the graph on each variable and its reverse."""
    rows = np.append(first, first + size).astype(np.int32)
    columns = np.append(second + size * turned, second + size * ~turned).astype(np.int32)
    links = sparse.csr_array((np.ones(len(rows)), (rows, columns)), shape=(2 * size, 2 * size))
    sides: Ints = connected_components(links, directed=False)[1].reshape(2, size)
    return sides
