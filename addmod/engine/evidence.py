"""Each term's marginal likelihood (REML), given the others.

A term's coefficients have independent normal priors. Each unpenalised column (the straight line)
has its own precision; the others have precisions proportional to their roughness. With the other
terms integrated out, the term's likelihood is that of a small system: information `s`, score `q`.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from addmod.arrays import Bools, Floats, Ints
from addmod.runtime.compiled import bare_kernel, bare_subkernel

_GRID_STEP = 1.5


class Scale(NamedTuple):
    """How a fall in the penalised sum of squares counts as log likelihood."""

    dispersion: float  # 0 where it is profiled out
    residual_df: float
    least: float  # the precision of a flat prior
    floor: float  # the least precision that is estimated
    off: float  # the precision that holds a coefficient at zero


class Priors(NamedTuple):
    starts: Ints
    roughness: Floats  # by column: precisions up to a factor, 0 for an unpenalised column
    curve_cost: float
    kept: Bools  # by term: a flat prior on the unpenalised columns
    thresholds: Floats  # by term: the gain below which it is switched off


@bare_subkernel
def _evidence(
    system: Floats, precision: Floats, scale: Scale, squares: float, work: Floats
) -> tuple[float, float]:
    """The gain in log marginal likelihood, and the fall in the penalised sum of squares.

    The last column of `system` is the score. A negative precision is chosen, and filled in.
    """
    width = len(precision)
    for a in range(width):
        for b in range(a + 1):
            work[a, b] = system[a, b]
        work[a, width] = system[a, width]
    fall, volume, log_volume = 0.0, 1.0, 0.0
    for a in range(width - 1, -1, -1):
        s, q = work[a, a] if work[a, a] > 0 else 0.0, work[a, width]
        if precision[a] < 0:
            noise = (
                scale.dispersion if scale.dispersion > 0 else (squares - fall) / scale.residual_df
            )
            best = s * s / (q * q / noise - s) if q * q > noise * s and s > 0 else scale.off
            precision[a] = (
                scale.floor if best < scale.floor else best if best < scale.off else scale.off
            )
        inverse = 1 / (s + precision[a])
        fall += q * q * inverse
        volume *= 1 + s / precision[a]
        if volume > 1e200:
            volume, log_volume = 1.0, log_volume + np.log(volume)
        row = work[a]
        for b in range(a):
            factor, other = row[b] * inverse, work[b]
            for c in range(b + 1):
                other[c] -= factor * row[c]
            other[width] -= factor * q
    if scale.dispersion > 0:
        fit = fall / scale.dispersion
    else:
        left = 1 - fall / squares
        fit = -scale.residual_df * np.log(left if left > 1e-12 else 1e-12)
    return (fit - log_volume - np.log(volume)) / 2, fall


@bare_subkernel
def _try(
    system: Floats,
    shape: Floats,
    level: float,
    kept: bool,
    precision: Floats,
    scale: Scale,
    squares: float,
    work: Floats,
) -> tuple[float, float]:
    factor = np.exp(level)
    for a in range(len(precision)):
        value = factor * shape[a]
        value = scale.least if value < scale.least else value if value < scale.off else scale.off
        precision[a] = value if shape[a] > 0 else scale.least if kept else -1.0
    return _evidence(system, precision, scale, squares, work)


@bare_subkernel
def _best_level(
    system: Floats,
    shape: Floats,
    kept: bool,
    precision: Floats,
    scale: Scale,
    squares: float,
    work: Floats,
) -> tuple[float, float]:
    """The best log smoothing parameter and its gain: on a grid, then by parabolas."""
    information = scale.least
    for a in range(len(precision)):
        if shape[a] > 0 and system[a, a] > information * shape[a]:
            information = system[a, a] / shape[a]
    level = at = np.log(information) + 4.5
    best = -np.inf
    for _ in range(60):
        gain = _try(system, shape, level, kept, precision, scale, squares, work)[0]
        if gain > best:
            best, at = gain, level
        level -= _GRID_STEP
        if gain < best - 4 - len(precision):
            break
    step = _GRID_STEP / 2
    for _ in range(3):
        below = _try(system, shape, at - step, kept, precision, scale, squares, work)[0]
        above = _try(system, shape, at + step, kept, precision, scale, squares, work)[0]
        bend = 2 * best - below - above
        move = step * (above - below) / (2 * bend) if bend > 0 else step if above > below else -step
        move = step if move > step else -step if move < -step else move
        gain = _try(system, shape, at + move, kept, precision, scale, squares, work)[0]
        if gain > best:
            best, at = gain, at + move
        step /= 4
    return at, best


@bare_subkernel
def _leave_out(
    covariance: Floats, mean: Floats, precision: Floats, first: int, system: Floats
) -> None:
    """The term's information and score as if it were not in the model."""
    width = len(precision)
    for a in range(width):
        for b in range(a, width):
            system[a, b] = system[b, a] = covariance[first + a, first + b]
        system[a, width] = mean[first + a]
    for a in range(width):  # Gauss-Jordan inversion in place, which also solves for the score.
        pivot, system[a, a] = 1 / system[a, a], 1.0
        for c in range(width + 1):
            system[a, c] *= pivot
        for b in range(width):
            if b != a:
                factor, system[b, a] = system[b, a], 0.0
                for c in range(width + 1):
                    system[b, c] -= factor * system[a, c]
    for a in range(width):
        system[a, a] -= precision[a]


@bare_kernel
def tune_terms(
    priors: Priors,
    scale: Scale,
    squares: float,
    covariance: Floats,
    mean: Floats,
    precisions: Floats,
    gains: Floats,
    work: Floats,
    column: Floats,
) -> float:
    """Give each term in turn its best prior, or switch it off. Returns the largest improvement.

    `squares` is the penalised sum of squares. `precisions` takes the changes; `mean` and the upper
    triangle of `covariance` follow them for the terms still to come.
    """
    system, improvement = work[0], 0.0
    for term in range(len(gains)):
        first, last = priors.starts[term], priors.starts[term + 1]
        old, new, kept = precisions[first:last], work[2, 0, : last - first], priors.kept[term]
        _leave_out(covariance, mean, old, first, system)
        squares += _evidence(system, old, scale, squares, work[1])[1]
        before = _evidence(system, old, scale, squares, work[1])[0]

        shape, level = priors.roughness[first:last], 700.0
        best = _try(system, shape, level, kept, new, scale, squares, work[1])[0]
        has_line = has_curve = False
        for a in range(last - first):
            has_line, has_curve = has_line or shape[a] == 0, has_curve or shape[a] > 0
        if has_curve:
            at, gain = _best_level(system, shape, kept, new, scale, squares, work[1])
            gain -= priors.curve_cost if has_line and not kept else 0.0
            if gain > best:
                best, level = gain, at
        after, fall = _try(system, shape, level, kept, new, scale, squares, work[1])
        gains[term] = best
        if best < priors.thresholds[term]:
            fall = 0.0
            for a in range(last - first):
                new[a] = scale.off
        else:
            improvement = abs(after - before) if abs(after - before) > improvement else improvement
        squares = squares - fall if fall < (1 - 1e-12) * squares else 1e-12 * squares

        for a in range(last - first):
            at, change = first + a, new[a] - old[a]
            old[a] = new[a]
            if change == 0.0:
                continue
            factor, value = change / (1 + change * covariance[at, at]), mean[at]
            rest = column[: len(mean) - at]
            for i in range(len(rest)):
                rest[i] = covariance[at, at + i]
            for i in range(len(rest)):
                mean[at + i] -= factor * value * rest[i]
                row, own, step = covariance[at + i, at + i :], rest[i:], factor * rest[i]
                for j in range(len(row)):
                    row[j] -= step * own[j]
    return improvement
