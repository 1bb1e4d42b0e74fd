"""Harrell's concordance, with each row's influence on it, in time n log n."""

from __future__ import annotations

import numpy as np

from addmod.arrays import Floats, Ints
from addmod.families.risk_sets import Times
from addmod.models.spam.scores import Score, risk_ranks
from addmod.runtime.compiled import kernel


def concordance(y: Floats, risk: Floats, weights: Floats) -> Score:
    """Among the pairs of an event and a row that outlasts it: how often the event has more risk."""
    times, ranks = Times.of(y), risk_ranks(risk)
    events, slot = weights * times.event, times.exit.astype(np.int64) - 1
    # A row outlasts the events in the slots from `first` up to, but not including, `end`.
    first, end = times.entry.astype(np.int64), (times.exit - times.event).astype(np.int64)

    def so_far(when: Ints, amounts: Floats, until: Ints) -> Floats:
        """For each row: the amounts up to its `until` that have less risk (ties half), and all."""
        out = np.zeros((2, len(ranks)))
        _sums_so_far(np.argsort(when), when, amounts, np.argsort(until), until, ranks, out)
        return out

    beaten, outlasting = events * (so_far(first, weights, slot) - so_far(end, weights, slot))
    lower, seen = weights * (so_far(slot, events, end - 1) - so_far(slot, events, first - 1))
    pairs = outlasting.sum() or np.nan
    share = float(beaten.sum() / pairs)
    return Score(share, (beaten + seen - lower - share * (outlasting + seen)) / pairs, 0.0, 1.0)


@kernel
def _sums_so_far(
    items: Ints, when: Ints, amounts: Floats, queries: Ints, until: Ints, ranks: Ints, out: Floats
) -> None:
    """A Fenwick tree over the ranks. `items` and `queries` are in the order of their times."""
    tree, tied, total, added = np.zeros(len(ranks) + 1), np.zeros(len(ranks)), 0.0, 0
    for row in queries:
        while added < len(items) and when[items[added]] <= until[row]:
            amount, node = amounts[items[added]], ranks[items[added]] + 1
            tied[node - 1] += amount
            total, added = total + amount, added + 1
            while node < len(tree):
                tree[node] += amount
                node += node & -node
        below, node = tied[ranks[row]] / 2, ranks[row]
        while node > 0:
            below, node = below + tree[node], node - (node & -node)
        out[0, row], out[1, row] = below, total
