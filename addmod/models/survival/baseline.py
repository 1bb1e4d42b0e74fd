"""The baseline hazard, and the survival curves that follow from it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from addmod.arrays import Floats, Ints
from addmod.families.risk_sets import RiskSets, Times
from addmod.inference.fit import Fit, Linear
from addmod.records import storable

# Bands use the risk sets' mean columns at this many times in each stratum, at most.
_MOST_MEANS = 500


@storable("baseline")
@dataclass(frozen=True)
class Baseline:
    """By stratum and event time, in that order. It is that of a linear predictor of zero."""

    stratum: Ints
    time: Floats
    log_hazard: Floats  # cumulative
    variance: Floats  # of `log_hazard`, were the coefficients known
    last: Floats  # by stratum: the end of the longest follow-up
    # Column by some of the times: minus the derivative of `log_hazard` in its coefficient.
    means: Floats
    nearest: Ints  # by time: its place in `means`

    def places(self, strata: Floats, times: Floats) -> tuple[Ints, Floats]:
        """Row by time: the last event so far, and what to add to its log hazard.

        That is minus infinity before the first event, and NaN where nothing is known.
        """
        places = np.zeros((len(strata), len(times)), np.int64)
        added = np.full(places.shape, np.nan)
        for code in np.unique(strata[strata >= 0]).astype(np.int64):
            begin, end = np.searchsorted(self.stratum, [code, code + 1])
            passed = np.searchsorted(self.time[begin:end], times, "right")
            own = np.where(times > self.last[code], np.nan, np.where(passed, 0.0, -np.inf))
            places[strata == code], added[strata == code] = np.maximum(begin + passed - 1, 0), own
        return places, added

    def log_hazards(self, fit: Fit, columns: Floats, eta: Floats, places: Ints) -> Linear:
        """Row by time: the log cumulative hazard, with the errors of baseline and coefficients."""
        used, at = np.unique(self.nearest[places], return_inverse=True)
        means, at = self.means[:, used], at.reshape(places.shape)
        rows, centres = fit.linear(columns), fit.linear(means)
        shared = (columns[fit.places].T @ fit.covariance) @ means[fit.places]
        variance = rows.variance[:, None] - 2 * np.take_along_axis(shared, at, 1)
        variance = np.maximum(variance + centres.variance[at], 0) + self.variance[places]
        shift = rows.shift[:, None] - centres.shift[at]
        return Linear(eta[:, None] + self.log_hazard[places], shift, variance + fit.omitted, fit.df)


def slots_of(y: Floats) -> tuple[Floats, Ints]:
    """Each slot's time and stratum."""
    times = Times.of(y)
    events = np.flatnonzero(times.event)
    events = events[np.argsort(times.stop[events], kind="stable")]
    first = events[np.unique(times.exit[events], return_index=True)[1]]
    return times.stop[first], times.stratum[first].astype(np.int64)


def fit_baseline(y: Floats, sets: RiskSets, columns: Floats, clusters: Ints | None) -> Baseline:
    """Breslow's estimate, with Efron's allowance for ties."""
    (time, stratum), rows = slots_of(y), Times.of(y)
    parts = np.split(np.arange(len(time)), np.flatnonzero(np.diff(stratum)) + 1)

    def cumulative(values: Floats) -> Floats:
        return np.concatenate([values[..., own].cumsum(axis=-1) for own in parts], axis=-1)

    hazard = cumulative(sets.moments[0])
    kept = np.concatenate([own[:: -(-len(own) // _MOST_MEANS)] for own in parts])
    means = cumulative(sets.hazard_slopes(columns)[0])[:, kept] / hazard[kept]
    nearest = np.searchsorted(kept, np.arange(len(time)), "right") - 1
    variance = cumulative(sets.moments[2])
    if clusters is not None:
        ratios = [_clustered(sets, stratum, slot, clusters) / variance[slot] for slot in kept]
        variance *= np.array(ratios)[nearest]
    last = np.full(int(rows.stratum.max()) + 1, -np.inf)
    np.maximum.at(last, rows.stratum.astype(np.int64), rows.stop)
    log_hazard = np.log(hazard) - sets.level
    return Baseline(stratum, time, log_hazard, variance / hazard**2, last, means, nearest)


def _clustered(sets: RiskSets, stratum: Ints, slot: int, clusters: Ints) -> float:
    """The sandwich variance of the cumulative hazard up to one slot."""
    counted = (stratum == stratum[slot]) & (np.arange(len(stratum)) <= slot)
    steps = counted * sets.moments[0] / sets.deaths
    influence = sets.events * steps[sets.exit - 1] - sets.expected(steps)
    return float((np.bincount(clusters, influence) ** 2).sum())
