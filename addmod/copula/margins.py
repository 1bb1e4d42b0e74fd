"""Smooth increasing maps between each variable and its normal score.

A map is a rational quadratic spline (Gregory and Delbourgo, 1982) through a few quantiles, which
has a continuous slope and an explicit inverse. Beyond its ends it grows as a logarithm, so that
it is onto the whole line and an outlier still has a usable density.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from addmod.arrays import Floats, Ints
from addmod.copula.correlations import standardise
from addmod.records import storable
from addmod.runtime.compiled import kernel

MOST_QUANTILES = 48
_LEAST_ATOM_SHARE = 0.02
_MOST_LEVELS = 20  # with no more distinct values than this, a tied variable is wholly discrete


@storable("normal_margins")
@dataclass(frozen=True)
class NormalMargins:
    means: Floats
    deviations: Floats

    def scores(self, values: Floats) -> tuple[Floats, Floats]:
        """The normal score of each value, and the logarithm of the map's slope there."""
        deviations = self.deviations[:, None]
        log_slopes = np.broadcast_to(-np.log(deviations), values.shape)
        return (values - self.means[:, None]) / deviations, log_slopes

    def values(self, scores: Floats) -> Floats:
        return self.means[:, None] + self.deviations[:, None] * scores

    def spans(self) -> Floats:
        return self.values(np.array([[-3.0, 3.0]]))

    def bends(self) -> Floats:
        return np.zeros(len(self.means))

    def take(self, variables: Ints) -> NormalMargins:
        return NormalMargins(self.means[variables], self.deviations[variables])


@storable("quantile_margins")
@dataclass(frozen=True)
class QuantileMargins:
    starts: Ints  # of each variable's knots
    stops: Ints
    knots: Floats  # rows: value, score, slope, and the lowest and highest score of a tied value

    def __post_init__(self) -> None:
        # Compiled code checks no bounds, and these may come from a file.
        inside = (
            (self.starts >= 0) & (self.starts < self.stops) & (self.stops <= self.knots.shape[1])
        )
        if len(self.knots) != 5 or self.starts.shape != self.stops.shape or not inside.all():
            raise ValueError("the knots do not match their ranges")

    def scores(self, values: Floats) -> tuple[Floats, Floats]:
        """The normal score of each value, and the logarithm of the map's slope there."""
        return _forward(self.starts, self.stops, self.knots, np.array(values, order="C"))

    def values(self, scores: Floats) -> Floats:
        """The inverse, except that tied values keep their mass and none crosses zero anew."""
        values = _inverse(self.starts, self.stops, self.knots, np.array(scores, order="C"))
        lowest = self.spans()[:, :1]
        return np.where((lowest >= 0) & (values < 0), lowest, values)

    def spans(self) -> Floats:
        return np.column_stack([self.knots[0, self.starts], self.knots[0, self.stops - 1]])

    def bends(self) -> Floats:
        """How far each map strays from a straight line, in scores."""
        scores = self.scores(spread_over(self.spans(), 20))[0]
        bends: Floats = np.abs(scores - spread_over(scores[:, [0, -1]], 20)).mean(axis=1)
        return bends

    def take(self, variables: Ints) -> QuantileMargins:
        return QuantileMargins(self.starts[variables], self.stops[variables], self.knots)


Margins = NormalMargins | QuantileMargins


def spread_over(spans: Floats, count: int) -> Floats:
    """Evenly spaced values between the two ends in each row."""
    return np.ascontiguousarray(np.linspace(spans[:, 0], spans[:, 1], count, axis=1))


def fit_margins(values: Floats, method: str) -> Margins:
    if method == "pearson":
        return NormalMargins(*standardise(values)[1:])
    knots = [_place_knots(row[~np.isnan(row)]) for row in values]
    bounds = np.cumsum([0] + [block.shape[1] for block in knots])
    return QuantileMargins(bounds[:-1].copy(), bounds[1:].copy(), np.hstack(knots))


def _place_knots(observed: Floats) -> Floats:
    count = len(observed)
    distinct, ties = np.unique(observed, return_counts=True)
    through = np.cumsum(ties)
    shares = (through - (ties - 1) / 2) / (count + 1)
    discrete = len(distinct) <= min(_MOST_LEVELS, max(2, count / 2))
    atoms = np.flatnonzero((ties >= max(5, _LEAST_ATOM_SHARE * count)) | discrete)
    places, scores = distinct[atoms], ndtri(shares[atoms])
    lowest, highest = ndtri((through - ties)[atoms] / count), ndtri(through[atoms] / count)
    if not discrete:
        # The ends lie between the two most extreme values, which steadies the slope of the tails.
        ends = ndtri([shares[:2].mean(), shares[-2:].mean()])
        even = np.linspace(ends[0], ends[1], min(MOST_QUANTILES, round(1.6 * count ** (1 / 3)) + 1))
        even = even[~((even[:, None] >= lowest) & (even[:, None] <= highest)).any(axis=1)]
        # A knot at each edge of a tied value's range keeps its mass off the values beside it.
        beside = np.setdiff1d(np.append(atoms - 1, atoms + 1), np.append(atoms, [-1, len(ties)]))
        even = np.append(even, ndtri(shares[beside]))
        quantiles = np.interp(even, ndtri(shares), distinct / 2) * 2
        places, first = np.unique(np.append(places, quantiles), return_index=True)
        scores, lowest, highest = (np.append(a, even)[first] for a in (scores, lowest, highest))
    secants = np.log(np.maximum(np.diff(scores), 1e-300)) - np.log(np.diff(places))
    padded = np.concatenate([secants[:1], secants, secants[-1:]])
    # The geometric mean suits skewed data; the cap keeps a steep span from bending a flat one.
    slopes = np.minimum((padded[:-1] + padded[1:]) / 2, np.minimum(padded[:-1], padded[1:]) + 2)
    return np.stack([places, scores, np.exp(slopes), lowest, highest])


@kernel
def _forward(starts: Ints, stops: Ints, knots: Floats, values: Floats) -> tuple[Floats, Floats]:
    scores, log_slopes = np.empty(values.shape), np.empty(values.shape)
    for variable in range(len(values)):
        first, last = starts[variable], stops[variable] - 1
        for i in range(values.shape[1]):
            value, k = values[variable, i], first
            if knots[0, first] < value < knots[0, last]:
                for other in range(first + 1, last):
                    k += knots[0, other] <= value
                width, rise = knots[0, k + 1] - knots[0, k], knots[1, k + 1] - knots[1, k]
                left, right = knots[2, k] * width / rise, knots[2, k + 1] * width / rise
                t = (value - knots[0, k]) / width
                below = 1 + (left + right - 2) * t * (1 - t)
                score = knots[1, k] + rise * (t * t + left * t * (1 - t)) / below
                bend = right * t * t + 2 * t * (1 - t) + left * (1 - t) * (1 - t)
                slope = rise / width * bend / (below * below)
            else:
                k = last if value > knots[0, first] else first
                beyond = (value - knots[0, k]) * knots[2, k]
                score = knots[1, k] + np.sign(beyond) * np.log1p(abs(beyond))
                slope = knots[2, k] / (1 + abs(beyond))
            scores[variable, i], log_slopes[variable, i] = score, np.log(slope)
    return scores, log_slopes


@kernel
def _inverse(starts: Ints, stops: Ints, knots: Floats, scores: Floats) -> Floats:
    values = np.empty(scores.shape)
    for variable in range(len(scores)):
        first, last = starts[variable], stops[variable] - 1
        for i in range(scores.shape[1]):
            score, k = scores[variable, i], first
            if knots[1, first] < score < knots[1, last]:
                for other in range(first + 1, last):
                    k += knots[1, other] <= score
                width, rise = knots[0, k + 1] - knots[0, k], knots[1, k + 1] - knots[1, k]
                left, right = knots[2, k] * width / rise, knots[2, k + 1] * width / rise
                share = (score - knots[1, k]) / rise
                linear = left - share * (left + right - 2)
                root = np.sqrt(linear * linear + 4 * (1 - linear) * share)
                value = knots[0, k] + width * 2 * share / (linear + root)
            else:
                k = last if score > knots[1, first] else first
                beyond = score - knots[1, k]
                value = knots[0, k] + np.sign(beyond) * np.expm1(abs(beyond)) / knots[2, k]
            for other in range(first, last + 1):
                if knots[3, other] <= score <= knots[4, other]:
                    value = knots[0, other]
            values[variable, i] = value
    return values
