"""Sums over the risk sets of survival data, in time linear in the rows.

The distinct event times of each stratum are numbered in order, stratum after stratum. These are
the *slots*. A row is at risk in the slots from its `entry` up to, but not including, its `exit`,
and if it has an event, that is in its last slot.
"""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np

from addmod.arrays import Bools, Floats, Ints
from addmod.families.base import Products
from addmod.runtime.compiled import kernel
from addmod.runtime.grams import weighted_gram
from addmod.runtime.parallel import in_slices

# Times that differ by less than this share of the largest differ only by rounding.
_SAME_TIME = 1e-11
# Relative hazards stay above the exponential of this, so that their squares do not underflow.
_LEAST_LOG = -250.0


class Times(NamedTuple):
    """The last rows of a survival response, as `with_slots` leaves it."""

    stop: Floats
    event: Floats
    stratum: Floats
    entry: Floats
    exit: Floats

    @classmethod
    def of(cls, y: Floats) -> Times:
        return cls(*y[-5:])


def with_slots(response: Floats) -> Floats:
    """Add each row's entry and exit to the rows [start,] stop, event (0 or 1) and stratum."""
    *_, event, stratum = response
    distinct, place = np.unique(response[:-2], return_inverse=True)
    rank = np.append(1, np.diff(distinct) > _SAME_TIME * np.abs(distinct).max()).cumsum()
    first = stratum.astype(np.int64) * (rank[-1] + 1)
    keys = rank[place].reshape(-1, len(event)) + first
    slots = np.unique(keys[-1, event > 0])
    entry = np.searchsorted(slots, keys[0] if len(keys) == 2 else first, "right")
    return np.vstack([response, entry, np.searchsorted(slots, keys[-1], "right")])


class RiskSets:
    """Efron's partial likelihood at one linear predictor.

    Tied events leave the risk set a share at a time. With f that share, and S the weighted hazard
    that is left, `moments` holds by slot the events' weighted sums of 1/S, f/S, 1/S^2, f/S^2 and
    f^2/S^2. Hazards are relative to the exponential of `level`.
    """

    def __init__(self, y: Floats, eta: Floats, weights: Floats) -> None:
        times, used = Times.of(y), weights > 0
        self.entry, self.exit = times.entry.astype(np.int64), times.exit.astype(np.int64)
        self.level = float(eta.max(where=used, initial=-np.inf))
        self._log_hazard = np.minimum(np.maximum(eta - self.level, _LEAST_LOG), 0.0)
        self.hazard, self.events = weights * np.exp(self._log_hazard), weights * times.event
        slots = int(self.exit.max())
        self.moments, self.opens = np.zeros((5, slots)), np.zeros(slots, bool)
        self.deaths, self._logs = np.zeros(slots), np.zeros(slots)
        outputs = self.moments, self.opens, self.deaths, self._logs
        _efron(self.entry, self.exit, self.hazard, self.events, *outputs)

    def deviance(self) -> Floats:
        """By row. Each has its martingale residual taken off, and these add up to zero."""
        logs = np.append(0.0, self._logs)[self.exit] - self._log_hazard
        return 2 * (self.events * (logs - 1) + self.expected())

    def expected(self, by_slot: Floats | float = 1.0) -> Floats:
        """Each row's expected events, weighted, and with each slot's multiplied by `by_slot`."""
        whole, tied = self.moments[:2] * by_slot
        return self.hazard * self.over_follow_up(whole[None], tied[None])[0]

    def diagonal(self, expected: Floats) -> Floats:
        """Of the information about the rows' linear predictors."""
        whole, cross, tied = self.moments[2:, None]
        own = self.hazard**2 * self.over_follow_up(whole, 2 * cross - tied)[0]
        return np.maximum(expected - own, 0.0)

    def gram(
        self, columns: Floats, by_slot: Floats | float = 1.0, products: Products | None = None
    ) -> Floats:
        """The information about the columns' coefficients, with each slot's times `by_slot`."""
        uncentred = (products or partial(weighted_gram, columns))(self.expected(by_slot))
        at_risk, dying = self.over_risk_sets(columns)
        whole, cross, tied = self.moments[2:]
        share = cross / np.where(whole > 0, whole, 1.0)
        rest, has_ties = np.maximum(tied - share * cross, 0.0) * by_slot, np.flatnonzero(tied)
        dying = dying[:, has_ties]
        at_risk[:, has_ties] -= share[has_ties] * dying
        of_means = weighted_gram(at_risk, whole * by_slot) + weighted_gram(dying, rest[has_ties])
        return uncentred - of_means

    def schoenfeld(self, columns: Floats) -> Floats:
        """Column by row: its value less the risk set's mean. Only rows with an event count."""
        at_risk, dying = self.over_risk_sets(columns)
        means = self.moments[0] * at_risk - self.moments[1] * dying
        means /= np.where(self.deaths > 0, self.deaths, 1.0)
        return columns - means[:, self.exit - 1]

    def row_scores(self, columns: Floats, by_slot: Floats | None = None) -> Floats:
        """Column by row: each row's influence on the score, through its event and its risk sets."""
        factor = np.ones(len(self.deaths)) if by_slot is None else by_slot
        whole, tied = (each * factor for each in self.hazard_slopes(columns))
        own = self.schoenfeld(columns) * (self.events * factor[self.exit - 1])
        return (
            own - columns * self.expected(factor) + self.hazard * self.over_follow_up(whole, tied)
        )

    def hazard_slopes(self, columns: Floats) -> tuple[Floats, Floats]:
        """Column by slot: minus the derivatives of the first two `moments` in its coefficient."""
        at_risk, dying = self.over_risk_sets(columns)
        whole, cross, tied = self.moments[2:]
        return whole * at_risk - cross * dying, cross * at_risk - tied * dying

    def over_risk_sets(self, columns: Floats) -> tuple[Floats, Floats]:
        """Column by slot: its sum, times the hazards, over those at risk and over tied events."""
        at_risk, dying = np.zeros((2, len(columns), len(self.deaths)))
        is_tied = (self.events > 0) & (np.append(0.0, self.moments[1])[self.exit] > 0)
        rows = self.entry, self.exit, self.hazard, is_tied, self.opens

        def add(begin: int, end: int) -> None:
            some = np.ascontiguousarray(columns[begin:end])
            _over_risk_sets(some, *rows, at_risk[begin:end], dying[begin:end])

        in_slices(add, len(columns), work=columns.size)
        return at_risk, dying

    def over_follow_up(self, whole: Floats, tied: Floats) -> Floats:
        """By row: the sum of `whole` over its slots, less `tied` in the slot of its event."""
        out = np.zeros((len(whole), len(self.entry)))
        _over_follow_up(whole, tied, self.entry, self.exit, self.events, self.opens, out)
        return out


# The running sums start afresh wherever no row links two slots, as between strata. `opens` marks
# the later slot. Otherwise one stratum's rounding error could swamp the next one's sums.


@kernel
def _efron(
    entry: Ints,
    exit: Ints,
    hazard: Floats,
    events: Floats,
    moments: Floats,
    opens: Bools,
    deaths: Floats,
    logs: Floats,
) -> None:
    slots = len(deaths)
    joining, leaving, dying = np.zeros(slots), np.zeros(slots), np.zeros(slots)
    joiners, leavers, ties = np.zeros(slots), np.zeros(slots), np.zeros(slots)
    for i in range(len(entry)):
        first, last = entry[i], exit[i] - 1
        if hazard[i] > 0 and first <= last:
            joining[last] += hazard[i]
            leaving[first] += hazard[i]
            joiners[last] += 1.0
            leavers[first] += 1.0
            if events[i] > 0:
                dying[last] += hazard[i]
                deaths[last] += events[i]
                ties[last] += 1.0
    total = count = 0.0
    for j in range(slots - 1, -1, -1):
        total, count = total + joining[j], count + joiners[j]
        at_risk = total if total > dying[j] else dying[j]
        for step in range(int(ties[j])):
            share = step / ties[j]
            inverse = 1 / (at_risk - share * dying[j])
            part = deaths[j] / ties[j] * inverse
            moments[0, j] += part
            moments[1, j] += part * share
            moments[2, j] += part * inverse
            moments[3, j] += part * inverse * share
            moments[4, j] += part * inverse * share * share
            # The best conceivable fit leaves only these events at risk.
            logs[j] -= np.log(inverse * deaths[j] * (1 - share)) / ties[j]
        count -= leavers[j]
        opens[j] = count == 0
        total = 0.0 if opens[j] else total - leaving[j]


@kernel
def _over_risk_sets(
    columns: Floats,
    entry: Ints,
    exit: Ints,
    hazard: Floats,
    is_tied: Bools,
    opens: Bools,
    at_risk: Floats,
    dying: Floats,
) -> None:
    for a in range(len(columns)):
        changes = at_risk[a]
        for i in range(len(entry)):
            first, last, value = entry[i], exit[i] - 1, columns[a, i] * hazard[i]
            if first <= last:
                changes[last] += value
                if not opens[first]:
                    changes[first - 1] -= value
                if is_tied[i]:
                    dying[a, last] += value
        total = 0.0
        for j in range(len(opens) - 1, -1, -1):
            changes[j] = total = total + changes[j]
            total = 0.0 if opens[j] else total


@kernel
def _over_follow_up(
    whole: Floats, tied: Floats, entry: Ints, exit: Ints, events: Floats, opens: Bools, out: Floats
) -> None:
    before = np.zeros(len(opens))
    for a in range(len(whole)):
        for j in range(1, len(opens)):
            before[j] = 0.0 if opens[j] else before[j - 1] + whole[a, j - 1]
        for i in range(len(entry)):
            first, last = entry[i], exit[i] - 1
            if first <= last:
                own = whole[a, last] - tied[a, last] if events[i] > 0 else whole[a, last]
                out[a, i] = before[last] - before[first] + own
