"""The alternating updates of sparse additive CCA: under bounds, and as a refit.

Each side is a matrix of centred columns, scaled so that an inner product is a mean over the rows.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from addmod.arrays import Bools, Floats, Ints
from addmod.runtime.compiled import bare_kernel, bare_subkernel

_NEGLIGIBLE = 1e-9
# Terms this close to the smallest active one are visited between the sweeps over all terms.
_MARGIN = 0.8
_PARTIAL_SWEEPS = 6
# Under a penalised smoother the updates ascend no objective, so the choice of terms can cycle.
_SWEEPS_THAT_RERANK = 100
_SWEEPS_THAT_ADAPT = 9
_ADD_EVERY = 3
_WINSOR_REACH = 1.2


class Side(NamedTuple):
    columns: Floats  # column by row
    starts: Ints
    gain: Floats  # by column: what the bounded fit's smoother lets through
    keep: Bools
    shrinkage: Floats  # level of smoothness by column: what the refit lets through
    cost: Floats  # term by level: minus twice the log of the Occam factor
    entry: float  # the log of the count of terms


class State(NamedTuple):
    """One side's fit, with its work arrays."""

    coefs: Floats
    score: Floats  # of unit length, or zero
    norms: Floats  # by term; nonzero where the term is in the fit
    sizes: Floats  # by term: the norm of its smooth of the other side
    terms: Ints  # the first `listed[0]` are visited
    listed: Ints
    level: Ints
    projections: Floats
    work: Floats
    fitted: Floats


def blank_state(side: Side) -> State:
    (width, rows), terms = side.columns.shape, len(side.keep)
    by_term = np.zeros(terms), np.zeros(terms), np.arange(terms), np.array([terms])
    level = np.zeros(terms, np.int64)
    return State(
        np.zeros(width), np.zeros(rows), *by_term, level, np.zeros(width), *np.zeros((2, rows))
    )


class Rules(NamedTuple):
    """How a refit proceeds."""

    df: float
    step: float
    strictness: float  # times a side's `entry`: twice the log evidence that keeps a term
    extremes: int  # scores are winsorised near their value of this rank; 0 turns that off


@bare_subkernel
def _dot(a: Floats, b: Floats) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@bare_subkernel
def _add(out: Floats, factor: float, values: Floats) -> None:
    for i in range(len(out)):
        out[i] += factor * values[i]


@bare_subkernel
def _adopt_work(state: State) -> float:
    """Make `work`, at unit length, the score. Returns the distance that the score moved."""
    length, moved = np.sqrt(_dot(state.work, state.work)), 0.0
    scale = 1.0 / length if length > _NEGLIGIBLE else 0.0
    for i in range(len(state.work)):
        new = scale * state.work[i]
        moved += (new - state.score[i]) ** 2
        state.score[i] = new
    return np.sqrt(moved)


@bare_subkernel
def _soft_threshold(terms: Ints, sizes: Floats, keep: Bools, bound: float, norms: Floats) -> None:
    """Norms whose squares add up to one, lowered just enough for their sum to meet `bound`."""
    largest, kept = 0.0, 0.0
    for term in terms:
        if keep[term]:
            kept += sizes[term] ** 2
        elif sizes[term] > largest:
            largest = sizes[term]
    low, high, cut = 0.0, largest, 0.0
    for _ in range(44):
        total, squares = 0.0, kept
        for term in terms:
            excess = sizes[term] - cut if sizes[term] > cut and not keep[term] else 0.0
            total += excess
            squares += excess * excess
        if total <= bound * np.sqrt(squares) * (1 + 1e-14):
            high = cut
        else:
            low = cut
        if high == 0.0:
            break
        cut = (low + high) / 2
    squares, tied = kept, 0
    for term in terms:
        excess = sizes[term] - high if sizes[term] - high > _NEGLIGIBLE * largest else 0.0
        norms[term] = sizes[term] if keep[term] else excess
        squares += 0.0 if keep[term] else excess * excess
        tied += sizes[term] > (1 - 2 * _NEGLIGIBLE) * largest
    for term in terms:
        if squares > 0:
            norms[term] /= np.sqrt(squares)
        elif sizes[term] > (1 - 2 * _NEGLIGIBLE) * largest:  # The bound alone binds.
            norms[term] = bound / tied


@bare_subkernel
def _fill_largest(terms: Ints, sizes: Floats, keep: Bools, bound: float, norms: Floats) -> None:
    """Norm one for the largest terms, and the rest of `bound` for the next."""
    for term in terms:
        norms[term] = 1.0 if sizes[term] > 0 and (keep[term] or bound >= len(terms)) else 0.0
    while 0 < bound < len(terms):
        best, largest = -1, 0.0
        for term in terms:
            if norms[term] == 0 and sizes[term] > largest:
                best, largest = term, sizes[term]
        if best < 0:
            return
        norms[best] = bound if bound < 1 else 1.0
        bound -= 1


@bare_kernel
def allocate_norms(
    terms: Ints, sizes: Floats, keep: Bools, bound: float, capped: bool, norms: Floats
) -> None:
    """The norms that make the most of `sizes`: each at most one if `capped`, else their squares."""
    if capped:
        _fill_largest(terms, sizes, keep, bound, norms)
    else:
        _soft_threshold(terms, sizes, keep, bound, norms)


@bare_subkernel
def _bounded_step(
    side: Side, state: State, partner: Floats, bound: float, capped: bool, sweep: int, full: bool
) -> float:
    """Smooth `partner` with each term, and allocate the norms."""
    sizes, norms, coefs = state.sizes, state.norms, state.coefs
    if full:
        state.listed[0] = len(sizes)
        for term in range(len(sizes)):
            state.terms[term] = term
    terms = state.terms[: state.listed[0]]
    for term in terms:
        square = 0.0
        for a in range(side.starts[term], side.starts[term + 1]):
            coefs[a] = side.gain[a] * _dot(side.columns[a], partner) if side.gain[a] else 0.0
            square += coefs[a] ** 2
        sizes[term] = np.sqrt(square) if square > _NEGLIGIBLE**2 else 0.0
    if not capped or sweep < _SWEEPS_THAT_RERANK:
        allocate_norms(terms, sizes, side.keep, bound, capped, norms)
    for i in range(len(state.work)):
        state.work[i] = 0.0
    smallest = np.inf
    for term in terms:
        active = norms[term] > 0 and sizes[term] > 0
        smallest = sizes[term] if active and sizes[term] < smallest else smallest
        for a in range(side.starts[term], side.starts[term + 1]):
            coefs[a] *= norms[term] / sizes[term] if active else 0.0
            if coefs[a] != 0:
                _add(state.work, coefs[a], side.columns[a])
    if full:
        state.listed[0] = 0
        for term in range(len(sizes)):
            if sizes[term] >= _MARGIN * smallest:
                state.terms[state.listed[0]] = term
                state.listed[0] += 1
    return _adopt_work(state)


@bare_kernel
def alternate(
    left: Side,
    right: Side,
    f: State,
    g: State,
    bounds: Floats,
    capped: bool,
    tolerance: float,
    most: int,
) -> bool:
    """Update the sides in turn from `g.score`. Returns whether a sweep over all terms settled.

    `capped` holds each norm to one; otherwise it is the sum of their squares.
    """
    partial = _PARTIAL_SWEEPS
    for sweep in range(most):
        full = partial >= _PARTIAL_SWEEPS
        moved = _bounded_step(left, f, g.score, bounds[0], capped, sweep, full)
        moved += _bounded_step(right, g, f.score, bounds[1], capped, sweep, full)
        if moved < tolerance and full:
            return True
        partial = 0 if full else _PARTIAL_SWEEPS if moved < tolerance else partial + 1
    return False


@bare_subkernel
def _best_level(side: Side, term: int, projections: Floats, precision: float) -> tuple[int, float]:
    """The smoothness of greatest marginal likelihood, and twice its log ratio to a zero term."""
    best, most = 0, -np.inf
    for level in range(len(side.shrinkage)):
        explained = 0.0
        for a in range(side.starts[term], side.starts[term + 1]):
            explained += side.shrinkage[level, a] * projections[a] ** 2
        evidence = precision * explained - side.cost[term, level]
        if evidence > most:
            best, most = level, evidence
    return best, most


@bare_subkernel
def _winsorize(values: Floats, count: int, out: Floats) -> None:
    """`values`, centred again after all are held near the `count`-th largest in size."""
    for k in range(count):
        out[k] = 0.0
    for i in range(len(values) if count else 0):
        size, k = abs(values[i]), count - 1
        if size > out[k]:
            while k and size > out[k - 1]:
                out[k] = out[k - 1]
                k -= 1
            out[k] = size
    limit, total = _WINSOR_REACH * out[count - 1] if count else np.inf, 0.0
    for i in range(len(values)):
        out[i] = limit if values[i] > limit else -limit if values[i] < -limit else values[i]
        total += out[i]
    for i in range(len(values) if count else 0):
        out[i] -= total / len(values)


@bare_subkernel
def _refit_step(
    side: Side, state: State, partner: Floats, rules: Rules, adds: bool, adapts: bool
) -> float:
    """One backfitting sweep of `partner` on the listed terms."""
    coefs, projections, residual = state.coefs, state.projections, state.work
    for i in range(len(residual)):
        residual[i] = partner[i] - state.fitted[i]
    terms, present = state.terms[: state.listed[0]], 0
    for term in terms:
        present += state.norms[term] > 0
    for term in terms:
        was_in = state.norms[term] > 0
        if not (was_in or adds):
            continue
        first, last = side.starts[term], side.starts[term + 1]
        for a in range(first, last):
            projections[a] = coefs[a] + _dot(side.columns[a], residual)
        stays = True
        if adapts:
            precision = rules.df / (_dot(residual, residual) + 1e-4)
            state.level[term], evidence = _best_level(side, term, projections, precision)
            stays = evidence > rules.strictness * side.entry or side.keep[term] or present == was_in
        square = 0.0
        for a in range(first, last if stays or was_in else first):
            change = side.shrinkage[state.level[term], a] * projections[a] - coefs[a]
            change = -coefs[a] if not stays else change * rules.step
            _add(residual, -change, side.columns[a])
            coefs[a] += change
            square += coefs[a] ** 2
        state.norms[term] = np.sqrt(square)
        present += int(square > 0) - int(was_in)
    for i in range(len(residual)):
        state.fitted[i] = partner[i] - residual[i]
    _winsorize(state.fitted, rules.extremes, state.work)
    return _adopt_work(state)


@bare_kernel
def refit(
    left: Side,
    right: Side,
    f: State,
    g: State,
    rules: Rules,
    tolerance: float,
    most: int,
) -> bool:
    """Regress each side's score on the other's listed terms in turn, starting from `g.score`.

    Each term takes its own smoothness and goes unless the evidence keeps it. One always stays.
    """
    for sweep in range(most):
        adapts = sweep < _SWEEPS_THAT_ADAPT
        adds = adapts and sweep % _ADD_EVERY == 0
        moved = _refit_step(left, f, g.score, rules, adds, adapts)
        moved += _refit_step(right, g, f.score, rules, adds, adapts)
        if moved < tolerance:
            return True
    return False
