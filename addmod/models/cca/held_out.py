"""Each pair's held-out correlation, and an interval for its correlation on new rows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from addmod.arrays import Floats, Ints
from addmod.models.cca.choice import influence
from addmod.models.cca.search import FoldScores
from addmod.records import storable

# Each row trains the fits that score the others, so a link that is there by chance is found again
# in every fold. That doubles the variance near zero, and fades at about this many standard errors.
_FADE = 4.0


@storable("cca uncertainty")
@dataclass(frozen=True)
class Uncertainty:
    """On Fisher's scale: pair by the interval's lower and upper end."""

    centres: Floats
    errors: Floats
    df: int

    def interval(self, alpha: float) -> Floats:
        reach = special.stdtrit(self.df, 1 - alpha / 2) * self.errors
        return np.tanh(self.centres + reach * [-1, 1])


@dataclass(frozen=True)
class HeldOut:
    correlations: Floats  # by pair
    by_fold: Floats  # fold by pair; NaN where neither score varies
    uncertainty: Uncertainty


def summarize(folds: Sequence[FoldScores], training: Floats, units: Ints) -> HeldOut:
    """The fit to all rows tends to beat those to a part, so the interval reaches further up.

    Its upper end starts between the held-out and the `training` correlation, nearer the second the
    stronger the link, and also allows for the variation from one fold's fit to another.
    """
    sums = np.array([(fold.values[0] * fold.values[1]).sum(axis=1) for fold in folds])
    counts = np.array([fold.values.any(axis=(0, 2)) * len(fold.rows) for fold in folds])
    correlations = sums.sum(axis=0) / np.maximum(counts.sum(axis=0), 1)
    by_fold = sums / np.maximum(counts, 1)

    rows = np.concatenate([fold.rows for fold in folds])
    u, v = np.concatenate([fold.values for fold in folds], axis=2)
    totals = [np.bincount(units[rows], each) for each in influence(u, v, correlations[:, None])]
    error = np.linalg.norm(totals, axis=1) / len(rows) / np.maximum(1 - correlations**2, 1e-9)
    variance = np.maximum(error**2, 1 / (len(units) - 3))
    within_fold = np.mean([1 / max(len(fold.rows) - 3, 0.5) for fold in folds])
    between_fits = np.maximum(_fisher(by_fold).var(axis=0, ddof=1) - within_fold, 0)

    low = _fisher(correlations)
    high = low + np.maximum(correlations, 0) * np.maximum(_fisher(training) - low, 0)
    dependence = 1 + 1 / (1 + low**2 / variance / _FADE**2)
    errors = np.sqrt([dependence * variance, variance + between_fits / 2]).T
    uncertainty = Uncertainty(np.column_stack([low, high]), errors, int(units.max()))
    return HeldOut(correlations, np.where(counts > 0, by_fold, np.nan), uncertainty)


def _fisher(correlations: Floats) -> Floats:
    return np.arctanh(np.clip(correlations, -1 + 1e-9, 1 - 1e-9))
