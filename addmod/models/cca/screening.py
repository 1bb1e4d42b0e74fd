"""Marginal screening: how strongly each left term is related to each right term.

A pair's statistic is the sum of its squared smoothed canonical correlations, standardised by its
mean and standard deviation under independence. Cross-products add over folds, so one pass of
matrix products serves every training set.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from addmod.arrays import Floats, Ints
from addmod.runtime.compiled import bare_kernel
from addmod.runtime.parallel import in_slices
from addmod.terms.pieces import runs, starts_of

# Columns that the smoother damps below this add more noise than signal.
_LEAST_GAIN = 0.2
# Among many variables, some two have an outlier or a rare level on the same row, and so a
# correlation near one. No row may hold more than this share of a term.
_MOST_LEVERAGE = 0.12
_TILE = 192, 768


@dataclass(frozen=True)
class Probes:
    """The smooth columns of one side's terms, with each row's leverage limited."""

    columns: Any  # float32: column by row
    starts: Ints
    trace: Floats
    weight: Floats  # one over the term's share of the statistic's standard deviation

    def take(self, terms: Ints) -> Probes:
        starts = starts_of(np.diff(self.starts)[terms])
        columns = self.columns[runs(self.starts, terms)]
        return Probes(columns, starts, self.trace[terms], self.weight[terms])


@dataclass(frozen=True)
class Ranking:
    """Each term's greatest statistic, and the right term with which each left one reaches it."""

    left: Floats
    right: Floats
    partner: Ints


def make_probes(columns: Floats, gain: Floats, owner: Ints, terms: int) -> Probes:
    largest = np.zeros(terms)
    np.maximum.at(largest, owner, gain)
    chosen = gain > _LEAST_GAIN * largest[owner]
    owner, gain, rows = owner[chosen], gain[chosen], columns.shape[1]
    widths = np.bincount(owner, minlength=terms)
    starts, live = starts_of(widths), widths > 0
    probes = columns[chosen].astype(np.float32) * np.sqrt(gain).astype(np.float32)[:, None]
    trace = np.zeros(terms)
    if live.any():
        squares = np.add.reduceat(probes**2, starts[:-1][live], axis=0)
        most = np.maximum(
            _MOST_LEVERAGE * rows, 2 * np.bincount(owner, gain)[live[: owner[-1] + 1]]
        )
        most = most.astype(np.float32)[:, None]
        probes *= np.sqrt(most / np.maximum(squares, most)).repeat(widths[live], axis=0)
        trace[live] = np.minimum(squares, most).mean(axis=1, dtype=float)
    deviation = np.sqrt(np.bincount(owner, gain**2, terms))
    return Probes(probes, starts, trace, 1 / np.where(live, deviation, np.inf))


def screen(
    left: Probes, right: Probes, folds: Sequence[Ints], held_out: Sequence[tuple[int, ...]]
) -> list[Ranking]:
    """A ranking for each tuple of up to two `folds`, from the rows of all the others."""
    none = len(folds)
    omitted = np.array([(*out, none, none)[:2] for out in held_out])
    freedom = np.array([len(rows) - 1.0 for rows in folds] + [0.0])
    freedom = freedom.sum() - freedom[omitted].sum(axis=1)
    # Centring fold by fold keeps each fold's products free of the other rows.
    parts = [[_centred(side.columns, rows) for rows in folds] for side in (left, right)]
    left_best = np.full((len(omitted), len(left.trace)), -np.inf)
    partner = np.zeros(left_best.shape, np.int64)
    left_tiles, right_tiles = _tiles(left, _TILE[0]), _tiles(right, _TILE[1])

    def scan(begin: int, end: int) -> Floats:
        right_best = np.full((len(omitted), len(right.trace)), -np.inf)
        for first, last in right_tiles:
            across = slice(right.starts[first], right.starts[last])
            squares = np.empty(across.stop - across.start, np.float32)
            for top, bottom in left_tiles[begin:end]:
                down = slice(left.starts[top], left.starts[bottom])
                products = np.empty((none + 2, down.stop - down.start, len(squares)), np.float32)
                for fold in range(none):
                    np.matmul(parts[0][fold][down], parts[1][fold][across].T, out=products[fold])
                _rank_tile(
                    products,
                    omitted,
                    freedom,
                    (top, bottom, left.starts, left.trace, left.weight, left_best),
                    (first, last, right.starts, right.trace, right.weight, right_best),
                    squares,
                    partner,
                )
        return right_best

    work = len(left.columns) * len(right.columns) / 10
    right_best = np.max(in_slices(scan, len(left_tiles), work=work), axis=0)
    return [Ranking(*each) for each in zip(left_best, right_best, partner)]


def _centred(columns: Any, rows: Ints) -> Any:
    part = columns.take(rows, axis=1)
    return np.subtract(part, part.mean(axis=1, keepdims=True), out=part)


def _tiles(probes: Probes, size: int) -> list[tuple[int, int]]:
    """Runs of terms with about `size` columns each."""
    changes = np.flatnonzero(np.diff(probes.starts[:-1] // size)) + 1
    return list(pairwise([0, *changes.tolist(), len(probes.trace)]))


@bare_kernel
def _rank_tile(
    products: Any,
    omitted: Ints,
    freedom: Floats,
    left: Any,
    right: Any,
    squares: Any,
    partner: Ints,
) -> None:
    """`products` is fold by left column by right column, with room for zeros and for the total."""
    top, bottom, left_starts, left_trace, left_weight, left_best = left
    first, last, right_starts, right_trace, right_weight, right_best = right
    none, offset = len(products) - 2, right_starts[first]
    for j in range(top, bottom):
        begin, end = left_starts[j] - left_starts[top], left_starts[j + 1] - left_starts[top]
        for a in range(begin, end):
            zeros, total = products[none, a], products[none + 1, a]
            for b in range(len(squares)):
                zeros[b], total[b] = 0.0, 0.0
            for fold in range(none):
                one = products[fold, a]
                for b in range(len(squares)):
                    total[b] += one[b]
        for s in range(len(omitted) if end > begin else 0):
            for b in range(len(squares)):
                squares[b] = 0.0
            for a in range(begin, end):
                total = products[none + 1, a]
                one, other = products[omitted[s, 0], a], products[omitted[s, 1], a]
                for b in range(len(squares)):
                    rest = total[b] - one[b] - other[b]
                    squares[b] += rest * rest
            scale, best = 1.0 / freedom[s], left_best[s, j]
            for k in range(first, last):
                b, stop, square = right_starts[k] - offset, right_starts[k + 1] - offset, 0.0
                if b == stop:
                    continue
                while b < stop:
                    square += squares[np.uint64(b)]
                    b += 1
                excess = scale * square - left_trace[j] * right_trace[k]
                statistic = excess * left_weight[j] * right_weight[k]
                if statistic > best:
                    best, partner[s, j] = statistic, k
                if statistic > right_best[s, k]:
                    right_best[s, k] = statistic
            left_best[s, j] = best
