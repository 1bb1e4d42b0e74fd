"""Compiled sweeps over the columns of a working covariance matrix W.

Each step regresses one node on its neighbours under W, and rewrites that node's row and column.
Nodes are numbered in the solver's order, in which every component is a range; `order` maps
them to rows of the correlation matrix, which is never copied.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from addmod.arrays import Bools, Floats, Ints
from addmod.runtime.compiled import bare_subkernel, kernel, scalar_subkernel, subkernel

# What a sweep reports in place of a change.
OUT_OF_ROOM = -1.0
NOT_POSITIVE = -2.0

# One integer type for all arguments, since a literal or a narrower one compiles a helper again.
_count: Any = np.int64

_LEAST_VARIANCE = 1e-10
_MOST_CANDIDATES = 100
_NODEWISE_CANDIDATES = 32
_MOST_PASSES = 2000


@scalar_subkernel
def _gather(source: Floats, places: Ints, count: int, out: Floats) -> None:
    for i in range(count):
        out[i] = source[np.uint32(places[i])]


@bare_subkernel
def _read_row(
    correlation: Floats,
    weights: Floats,
    order: Ints,
    lam: float,
    node: int,
    start: int,
    target: Floats,
    penalty: Floats,
) -> None:
    """Copy a node's correlations and penalties within its block."""
    source, places = correlation[order[node]], order[start:]
    _gather(source, places, len(target), target)
    for i in range(len(target)):
        penalty[i] = lam
    if len(weights):
        for i in range(len(target)):
            weight = weights[order[node], places[i]]
            penalty[i] = weight if weight == np.inf else lam * weight


@bare_subkernel
def _combine_rows(
    covariance: Floats, start: int, rows: Ints, slopes: Floats, count: int, out: Floats
) -> None:
    """out = the sum of slopes times rows of W, four at a time to spare loads and stores."""
    size = len(out)
    stop = start + size
    for i in range(size):
        out[i] = 0.0
    grouped = count - count % 4
    for a in range(0, grouped, 4):
        w0, w1 = covariance[rows[a], start:stop], covariance[rows[a + 1], start:stop]
        w2, w3 = covariance[rows[a + 2], start:stop], covariance[rows[a + 3], start:stop]
        b0, b1, b2, b3 = slopes[a], slopes[a + 1], slopes[a + 2], slopes[a + 3]
        for i in range(size):
            out[i] += b0 * w0[i] + b1 * w1[i] + b2 * w2[i] + b3 * w3[i]
    for a in range(grouped, count):
        w0, b0 = covariance[rows[a], start:stop], slopes[a]
        for i in range(size):
            out[i] += b0 * w0[i]


@bare_subkernel
def _store_column(
    covariance: Floats, node: int, start: int, new: Floats, stretch: float, least: float
) -> float:
    """Move a row and column of W to `new`, or `stretch` times as far. Returns the distance.

    Writing a column is the slowest step of a sweep, so a move shorter than `least` is left out.
    """
    size = len(new)
    row = covariance[node, start : start + size]
    new[node - start] = row[node - start]
    squares = 0.0
    for i in range(size):
        squares += (new[i] - row[i]) ** 2
    if squares > least * least:
        for i in range(size):
            row[i] += stretch * (new[i] - row[i])
        column = covariance[start : start + size, node]
        for i in range(size):
            column[i] = row[i]
    return float(np.sqrt(squares))


@subkernel
def _solve_on_signs(
    covariance: Floats,
    rows: Ints,
    slopes: Floats,
    count: int,
    start: int,
    penalty: Floats,
    space: Floats,
    width: int,
) -> None:
    """Newton steps on the nonzero slopes, for when correlated neighbours make descent crawl."""
    places, members = np.empty(count, np.int32), np.empty(count, np.int32)
    factor, steps = np.empty((count, count)), np.empty(count)
    for _ in range(count):
        size = _count(0)
        for a in range(count):
            if slopes[a] != 0.0:
                places[size], members[size] = a, rows[a]
                steps[size] = space[a] - penalty[rows[a] - start] * np.sign(slopes[a])
                size += 1
        if not _factor(covariance, members[:size], factor):
            return
        _solve_lower(factor, steps, size)
        _solve_upper(factor, steps, size)
        share, blocked = 1.0, -1
        for b in range(size):
            slope = slopes[places[b]]
            if slope * (slope + share * steps[b]) < 0.0 and penalty[members[b] - start] > 0.0:
                share, blocked = -slope / steps[b], b
        for b in range(size):
            a = places[b]
            step = -slopes[a] if b == blocked else share * steps[b]
            slopes[a] += step
            for c in range(count):
                space[c] -= step * space[width * (a + 1) + c]
        if blocked < 0:
            return


@subkernel
def _descend(
    covariance: Floats,
    rows: Ints,
    slopes: Floats,
    count: int,
    start: int,
    target: Floats,
    penalty: Floats,
    space: Floats,
    tol: float,
) -> None:
    """Coordinate descent for one lasso, on a dense copy of its working set's block of W."""
    width = (count + 15) // 16 * 16
    gradient = space[:width]
    for a in range(width):
        gradient[a] = 0.0
    for a in range(count):
        gram = space[width * (a + 1) : width * (a + 2)]
        _gather(covariance[rows[a]], rows, count, gram)
        total = 0.0
        for b in range(count):
            total += gram[b] * slopes[b]
        for b in range(count, width):
            gram[b] = 0.0
        gradient[a] = target[rows[a] - start] - total
    for done in range(1, _MOST_PASSES):
        if done % (12 + count // 2) == 0:
            _solve_on_signs(covariance, rows, slopes, count, start, penalty, space, width)
        largest = 0.0
        for a in range(count):
            gram = space[width * (a + 1) : width * (a + 2)]
            partial = gradient[a] + gram[a] * slopes[a]
            bound = penalty[rows[a] - start]
            slope = (partial - min(max(partial, -bound), bound)) * (1.0 / gram[a])
            step = slope - slopes[a]
            if step != 0.0:
                slopes[a] = slope
                largest = max(largest, abs(step))
                for b in range(width):
                    gradient[b] -= step * gram[b]
        if largest <= tol:
            break


@bare_subkernel
def _drop_zeros(rows: Ints, slopes: Floats, count: int) -> int:
    kept = 0
    for a in range(count):
        if slopes[a] != 0.0:
            rows[kept], slopes[kept] = rows[a], slopes[a]
            kept += 1
    return kept


@bare_subkernel
def _admit(
    fitted: Floats,
    target: Floats,
    penalty: Floats,
    slack: float,
    node: int,
    start: int,
    rows: Ints,
    slopes: Floats,
    count: int,
    excess: Floats,
) -> int:
    """Add the nodes that break their bound to the working set. Returns its size, or -1."""
    size = len(fitted)
    for i in range(size):
        excess[i] = abs(fitted[i] - target[i]) - penalty[i]
    excess[node - start] = -np.inf
    for a in range(count):
        excess[rows[a] - start] = -np.inf
    waiting = 0
    for i in range(size):
        waiting += excess[i] > slack
    if count + waiting > len(rows):
        return -1
    i = 0
    while waiting:
        if excess[i] > slack:
            rows[count], slopes[count] = start + i, 0.0
            count += 1
            waiting -= 1
        i += 1
    return count


@kernel
def lasso_sweep(
    correlation: Floats,
    weights: Floats,
    order: Ints,
    lam: float,
    blocks: Ints,
    covariance: Floats,
    neighbours: Ints,
    slopes: Floats,
    degree: Ints,
    variance: Floats,
    tol: float,
    stretch: float,
    first: int,
    last: int,
) -> Floats:
    """Solve the lassos of nodes `first` to `last`. Returns each block's largest change to W."""
    changes = np.zeros(len(blocks))
    room = neighbours.shape[1] + 16
    space = np.empty(room * room)
    lines = np.empty((4, len(order)))
    for block in range(len(blocks)):
        start, stop = blocks[block, 0], blocks[block, 1]
        size = stop - start
        target, penalty = lines[0, :size], lines[1, :size]
        fitted, excess = lines[2, :size], lines[3, :size]
        for node in range(max(start, first), min(stop, last)):
            _read_row(correlation, weights, order, lam, node, start, target, penalty)
            rows, beta, count = neighbours[node], slopes[node], _count(degree[node])
            # Entries that other columns have pushed to their bound are likely to enter.
            current = covariance[node, start:stop]
            count = _admit(current, target, penalty, -tol, node, start, rows, beta, count, excess)
            kept = -1
            for _ in range(_MOST_PASSES):
                if count < 0:
                    changes[block] = OUT_OF_ROOM
                    return changes
                if count == kept:
                    break
                _descend(covariance, rows, beta, count, start, target, penalty, space, tol)
                degree[node] = kept = _drop_zeros(rows, beta, count)
                _combine_rows(covariance, start, rows, beta, kept, fitted)
                count = _admit(
                    fitted, target, penalty, 4 * tol, node, start, rows, beta, kept, excess
                )
            left = covariance[node, node]
            for a in range(kept):
                left -= beta[a] * fitted[rows[a] - start]
            if not left > _LEAST_VARIANCE:
                changes[block] = NOT_POSITIVE
                return changes
            variance[node] = left
            change = _store_column(covariance, node, start, fitted, stretch, 0.0)
            changes[block] = max(changes[block], change)
    return changes


@kernel
def shrink_towards(
    correlation: Floats, order: Ints, blocks: Ints, covariance: Floats, ratio: float
) -> None:
    """W = S + ratio (W - S) off the diagonal, which keeps W feasible when lam shrinks by ratio."""
    for block in range(len(blocks)):
        start, stop = blocks[block, 0], blocks[block, 1]
        places = order[start:stop]
        for node in range(start, stop):
            source, row = correlation[order[node]], covariance[node, start:stop]
            for i in range(stop - start):
                row[i] = ratio * row[i] + (1.0 - ratio) * source[np.uint32(places[i])]


@kernel
def optimality_bounds(
    correlation: Floats,
    weights: Floats,
    order: Ints,
    lam: float,
    blocks: Ints,
    covariance: Floats,
    pointers: Ints,
    columns: Ints,
    values: Floats,
) -> Floats:
    """For each block: how far W and a sparse precision T are from the optimality conditions, plus
    a first-order bound on the entries of inverse(T) - W.

    That difference is (I - T W) inverse(T), so Cauchy-Schwarz bounds it without inverting T.
    """
    lines = np.empty((3, len(order)))
    violations, errors, bounds = np.zeros(len(order)), np.zeros(len(order)), np.zeros(len(blocks))
    for block in range(len(blocks)):
        start, stop = blocks[block, 0], blocks[block, 1]
        size, longest = stop - start, 0.0
        product, target, penalty = lines[0, :size], lines[1, :size], lines[2, :size]
        for node in range(start, stop):
            first, last = pointers[node], pointers[node + 1]
            rows, entries = columns[first:last], values[first:last]
            _combine_rows(covariance, start, rows, entries, _count(last - first), product)
            product[node - start] -= 1.0
            _read_row(correlation, weights, order, lam, node, start, target, penalty)
            row = covariance[node, start:stop]
            target[node - start] = row[node - start]
            length = error = worst = 0.0
            broken = 0
            for i in range(size):
                length += row[i] * row[i]
                error += product[i] * product[i]
                broken += abs(row[i] - target[i]) > penalty[i]
            if broken:
                for i in range(size):
                    worst = max(worst, abs(row[i] - target[i]) - penalty[i])
            for a in range(len(rows)):
                i = rows[a] - start
                if rows[a] != node:
                    worst = max(worst, abs(row[i] - target[i] - penalty[i] * np.sign(entries[a])))
            violations[node], errors[node], longest = worst, error, max(longest, length)
        for node in range(start, stop):
            bounds[block] = max(bounds[block], violations[node] + np.sqrt(errors[node] * longest))
    return bounds


@kernel
def optimality_residual(
    correlation: Floats,
    weights: Floats,
    order: Ints,
    lam: float,
    precision: Floats,
    inverse: Floats,
    variances: Floats,
) -> float:
    """The largest violation in one block, from the lower triangle of its precision's inverse."""
    lines, worst = np.empty((2, len(order))), 0.0
    for node in range(len(order)):
        target, penalty = lines[0, :node], lines[1, :node]
        _read_row(correlation, weights, order, lam, node, _count(0), target, penalty)
        worst = max(worst, abs(inverse[node, node] - variances[node]))
        for i in range(node):
            slope, entry = inverse[node, i] - target[i], precision[node, i]
            if entry:
                worst = max(worst, abs(slope - penalty[i] * np.sign(entry)))
            else:
                worst = max(worst, abs(slope) - penalty[i])
    return worst


@bare_subkernel
def _factor(covariance: Floats, rows: Ints, factor: Floats) -> bool:
    """The Cholesky factor of W among `rows`, with the reciprocals of its diagonal."""
    for a in range(len(rows)):
        source = covariance[rows[a]]
        for b in range(a + 1):
            total = source[rows[b]]
            for c in range(b):
                total -= factor[a, c] * factor[b, c]
            if b < a:
                factor[a, b] = total * factor[b, b]
            elif total > _LEAST_VARIANCE:
                factor[a, a] = 1.0 / np.sqrt(total)
            else:
                return False
    return True


@bare_subkernel
def _solve_lower(factor: Floats, vector: Floats, count: int) -> float:
    """Solve in place, and return the squared length of the solution."""
    squares = 0.0
    for a in range(count):
        total = vector[a]
        for c in range(a):
            total -= factor[a, c] * vector[c]
        vector[a] = total * factor[a, a]
        squares += vector[a] * vector[a]
    return squares


@bare_subkernel
def _solve_upper(factor: Floats, vector: Floats, count: int) -> None:
    for a in range(count - 1, -1, -1):
        vector[a] *= factor[a, a]
        for c in range(a):
            vector[c] -= factor[a, c] * vector[a]


@kernel
def regression_sweep(
    correlation: Floats,
    order: Ints,
    blocks: Ints,
    covariance: Floats,
    pointers: Ints,
    columns: Ints,
    slopes: Floats,
    variance: Floats,
    tol: float,
    stretch: float,
) -> Floats:
    """Regress each node on its given neighbours once, with no penalty.

    Returns each block's largest change to a column of W, over that node's residual variance:
    errors in W are magnified in its inverse where a node is nearly determined.
    """
    changes = np.zeros(len(blocks))
    room = np.max(pointers[1:] - pointers[:-1])
    factor, line = np.empty((room, room)), np.empty(len(order))
    for block in range(len(blocks)):
        start, stop = blocks[block, 0], blocks[block, 1]
        fitted = line[: stop - start]
        for node in range(start, stop):
            first, last = pointers[node], pointers[node + 1]
            rows, beta, count = columns[first:last], slopes[first:last], _count(last - first)
            for a in range(count):
                beta[a] = correlation[order[node], order[rows[a]]]
            left = 0.0
            if _factor(covariance, rows, factor):
                left = covariance[node, node] - _solve_lower(factor, beta, count)
            if not left > _LEAST_VARIANCE:
                changes[block] = NOT_POSITIVE
                return changes
            _solve_upper(factor, beta, count)
            variance[node] = left
            _combine_rows(covariance, start, rows, beta, count, fitted)
            change = _store_column(covariance, node, start, fitted, stretch, tol * left)
            changes[block] = max(changes[block], change / left)
            # Only the free entries overshoot: those of edges are known exactly.
            for row in rows:
                covariance[node, row] = covariance[row, node] = fitted[row - start]
    return changes


@kernel
def spare_variances(
    correlation: Floats,
    order: Ints,
    reach: Ints,
    covariance: Floats,
    pointers: Ints,
    columns: Ints,
    scales: Floats,
    price: float,
) -> tuple[Ints, Floats]:
    """Pairs as node * size + other, with the variance of `other` given the node's other neighbours.

    Every edge is listed, and each node's best absent edges that might lower the loss by `price`
    times their entry of `scales`. W is zero outside the range that `reach` gives for each node.
    """
    size, room = len(order), np.max(pointers[1:] - pointers[:-1])
    factor, whitened, unit = np.empty((room, room)), np.empty((room, size)), np.empty(room)
    lines = np.empty((4, size))
    target, spare, prices, line = lines[0], lines[1], lines[2], lines[3]
    pairs, spares = [0][:0], [0.0][:0]
    everyone = np.arange(size).astype(np.int32)
    for node in range(size):
        rows = columns[pointers[node] : pointers[node + 1]]
        count, start, stop = _count(len(rows)), reach[node, 0], reach[node, 1]
        if not _factor(covariance, rows, factor):
            continue
        _read_row(correlation, scales, order, price, node, _count(0), target, prices)
        for i in range(size):
            spare[i] = covariance[0, 0]
        for a in range(count):
            _combine_rows(whitened, start, everyone, factor[a], a, line[: stop - start])
            source, row = covariance[rows[a], start:stop], whitened[a, start:stop]
            within, pivot = spare[start:stop], factor[a, a]
            for i in range(stop - start):
                row[i] = (source[i] - line[i]) * pivot
                within[i] -= row[i] * row[i]
            for b in range(count):
                unit[b] = b == a
            pairs.append(node * size + rows[a])
            spares.append(1.0 / _solve_lower(factor, unit, count))
        left, fitted = spare[node], covariance[node]
        for i in range(size):
            # By duality, a node's regression overstates what a new edge gains.
            explained, total = (target[i] - fitted[i]) ** 2, spare[i] * left
            promise = explained / (max(total - explained, 1e-3 * total) * prices[i])
            line[i] = promise if spare[i] > _LEAST_VARIANCE else 0.0
        bar = 1.0
        for _ in range(100):
            above = 0
            for i in range(size):
                above += line[i] > bar
            if above <= _MOST_CANDIDATES:
                break
            bar *= 1.2
        for i in range(size):
            if line[i] > bar:
                pairs.append(node * size + i)
                spares.append(spare[i])
    return np.array(pairs), np.array(spares)


@kernel
def nodewise_regressions(
    correlation: Floats, ridge: float, pointers: Ints, columns: Ints, stale: Bools, partials: Any
) -> tuple[Floats, Floats]:
    """The slopes and residual variance of each node on its neighbours under S; 0 if there is none.

    For a `stale` node, also its signed squared partial correlation with each other node.
    """
    size, room = len(correlation), np.max(pointers[1:] - pointers[:-1])
    slopes, variances = np.empty(len(columns)), np.zeros(size)
    block, factor, unit = np.empty((room, room)), np.empty((room, room)), np.empty(room)
    whitened, lines = np.empty((room, size)), np.empty((3, size))
    line, spare, gap = lines[0], lines[1], lines[2]
    everyone = np.arange(size).astype(np.int32)
    for node in range(size):
        first, last = pointers[node], pointers[node + 1]
        rows, beta, count = columns[first:last], slopes[first:last], _count(last - first)
        for a in range(count):
            beta[a] = correlation[node, rows[a]]
            _gather(correlation[rows[a]], rows, a, block[a])
            block[a, a] = 1.0 + ridge
        if not _factor(block, everyone[:count], factor):
            continue
        left = 1.0 + ridge - _solve_lower(factor, beta, count)
        variances[node] = left if left > _LEAST_VARIANCE else 0.0
        if stale[node]:
            for i in range(size):
                spare[i], gap[i] = 1.0 + ridge, correlation[node, i]
            for a in range(count):
                _combine_rows(whitened, _count(0), everyone, factor[a], a, line)
                source, row, pivot, slope = correlation[rows[a]], whitened[a], factor[a, a], beta[a]
                for i in range(size):
                    value = (source[i] - line[i]) * pivot
                    row[i] = value
                    spare[i] -= value * value
                    gap[i] -= slope * value
            out = partials[node]
            for i in range(size):
                out[i] = gap[i] * abs(gap[i]) / (max(spare[i], 1e-6) * left)
            out[node] = 0.0
        _solve_upper(factor, beta, count)
        for a in range(count if stale[node] else 0):
            for b in range(count):
                unit[b] = b == a
            explained = beta[a] * abs(beta[a]) / _solve_lower(factor, unit, count)
            partials[node, rows[a]] = explained / (left + abs(explained))
    return slopes, variances


@kernel
def nodewise_candidates(partials: Any, bar: float) -> Ints:
    """For each node, the few others with the largest squared partial correlations at both ends.

    A pair is listed only from an end where it passes `bar`. Spare places hold -1.
    """
    size = len(partials)
    best, strengths = np.full((size, _NODEWISE_CANDIDATES), -1), np.empty(_NODEWISE_CANDIDATES)
    for node in range(size):
        row, weakest, floor = partials[node], 0, 0.0
        for a in range(_NODEWISE_CANDIDATES):
            strengths[a] = 0.0
        for start in range(0, size, 64):
            part, above = row[start : start + 64], 0
            for i in range(len(part)):
                above += abs(part[i]) > bar
            for i in range(len(part) if above else 0):
                own, other = abs(part[i]), start + i
                if own > bar and 2 * own > floor:
                    strength = own + abs(partials[other, node])
                    if strength > floor:
                        best[node, weakest], strengths[weakest] = other, strength
                        for a in range(_NODEWISE_CANDIDATES):
                            weakest = a if strengths[a] < strengths[weakest] else weakest
                        floor = strengths[weakest]
    return best
