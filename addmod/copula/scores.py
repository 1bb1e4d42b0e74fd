"""Normal scores: the expected value of each variable's latent normal, given the variable.

A tied value tells only that the latent normal lies between two cuts. The score of such a variable
is a step function of its latent normal, which `series` describes.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import eval_hermitenorm, factorial, ndtri

from addmod.arrays import Bools, Floats, Ints
from addmod.copula.correlations import standardise
from addmod.copula.ranks import dense_ranks
from addmod.runtime.compiled import kernel
from addmod.runtime.parallel import in_slices

SERIES_LENGTH = 60
ROW_TERMS = 4


@dataclass(frozen=True, eq=False)
class Scores:
    """A row for each variable."""

    values: Floats  # of mean 0 and variance 1; NaN where missing
    coarse: Bools
    series: Floats  # the score's coefficients on the Hermite polynomials of degree 1 and up
    # Covariates shift the cuts, and give each row a series. Its first terms: term, variable, row.
    row_series: Floats | None = None

    @classmethod
    def exact(cls, values: Floats) -> Scores:
        """Scores that are the latent variables themselves."""
        series = np.zeros((len(values), SERIES_LENGTH))
        series[:, 0] = 1.0
        return cls(values, np.zeros(len(values), bool), series)

    def take(self, rows: Ints) -> Scores:
        """Some of the observations, standardised anew but with the same cuts."""
        row_series = None if self.row_series is None else self.row_series[:, :, rows]
        return Scores(standardise(self.values[:, rows])[0], self.coarse, self.series, row_series)

    def by_row(self) -> Floats:
        """`row_series`, which without covariates is the same in every row."""
        common = self.series.T[:ROW_TERMS, :, None]
        shape = (ROW_TERMS, *self.values.shape)
        return np.broadcast_to(common, shape) if self.row_series is None else self.row_series

    @property
    def noise(self) -> Floats:
        """The variance of the error with which each score measures its latent normal."""
        return 1 / self.series[:, 0] ** 2 - 1


@dataclass(frozen=True, eq=False)
class Levels:
    """The distinct values of all variables in one list, as intervals of a standard normal."""

    codes: Ints  # the level of each cell, or -1 where missing
    starts: Ints  # of each variable's levels, and the end of the list
    shares: Floats
    lower: Floats
    upper: Floats

    @property
    def variable(self) -> Ints:
        return np.repeat(np.arange(len(self.codes)), np.diff(self.starts))

    def total(self, values: Floats) -> Floats:
        """The sum over each variable's levels, at each of its levels."""
        return np.add.reduceat(values, self.starts[:-1])[self.variable]

    def by_cell(self, values: Floats) -> Floats:
        return np.append(values, np.nan)[self.codes]


def find_levels(values: Floats) -> Levels:
    values = np.ascontiguousarray(values)
    ranks = dense_ranks(values, np.argsort(values, axis=1))
    sizes = np.maximum(ranks.max(axis=1) + 1, 1)
    starts = np.append(0, np.cumsum(sizes))
    codes = np.where(ranks < 0, -1, ranks + starts[:-1, None])
    counts = np.maximum(np.bincount(codes.ravel() + 1, minlength=starts[-1] + 1)[1:], 1)
    observed = np.add.reduceat(counts, starts[:-1])
    through = np.cumsum(counts) - np.repeat(np.cumsum(observed) - observed, sizes)
    observed = np.repeat(observed, sizes)
    upper = ndtri(through / observed)
    lower = np.roll(upper, 1)
    lower[starts[:-1]] = -np.inf
    return Levels(codes, starts, counts / observed, lower, upper)


def density(z: Floats) -> Floats:
    return np.exp(-z * z / 2) / np.sqrt(2 * np.pi)


def is_coarse(values: Floats) -> Bools:
    """Which variables have one value in more than a tenth of their rows, and in three at least."""
    ordered, coarse = np.sort(values, axis=1), np.zeros(len(values), bool)
    runs = np.maximum(np.count_nonzero(~np.isnan(values), axis=1) // 10, 2)
    for run in np.unique(runs):
        rows = ordered[runs == run]
        coarse[runs == run] = (rows[:, run:] == rows[:, :-run]).any(axis=1)
    return coarse


def normal_scores(values: Floats, coarse: Bools) -> Scores:
    def some_scores(begin: int, end: int) -> Scores:
        return _normal_scores(values[begin:end], coarse[begin:end])

    parts = in_slices(some_scores, len(values), work=values.size)
    fields = zip(*((part.values, part.coarse, part.series) for part in parts))
    return Scores(*map(np.concatenate, fields))


def _normal_scores(values: Floats, coarse: Bools) -> Scores:
    levels = find_levels(values)
    scores, cuts, jumps = _steps(levels)
    exact = Scores.exact(levels.by_cell(scores))
    coarse = coarse & (np.diff(levels.starts) > 1)
    if not coarse.any():
        return exact
    series = hermite_series(cuts, jumps * coarse[levels.variable], levels.starts)
    return Scores(exact.values, coarse, np.where(coarse[:, None], series, exact.series))


def cut_influences(values: Floats, degree: int) -> Floats:
    """How each observation, by moving the estimated cuts, lowers the series' first terms.

    The result is term by variable by row, and 0 where a value is missing.
    """
    levels = find_levels(values)
    _, cuts, jumps = _steps(levels)
    influences = []
    for power in range(1, degree + 1):
        steps = jumps * eval_hermitenorm(power, cuts) / np.sqrt(factorial(power))
        below = np.cumsum(steps) - steps
        influences.append(levels.by_cell(levels.total(levels.shares * below) - below))
    return np.nan_to_num(np.array(influences), copy=False)


def _steps(levels: Levels) -> tuple[Floats, Floats, Floats]:
    """Each level's score, the cut above it, and the score's jump there. The last has no jump."""
    means = (density(levels.lower) - density(levels.upper)) / levels.shares
    scores = means / np.sqrt(np.maximum(levels.total(levels.shares * means**2), 1e-300))
    is_cut = np.isfinite(levels.upper)
    return scores, np.where(is_cut, levels.upper, 0.0), is_cut * (np.roll(scores, -1) - scores)


@kernel
def hermite_series(cuts: Floats, jumps: Floats, starts: Ints) -> Floats:
    """Expand step functions of a standard normal in the orthonormal Hermite polynomials.

    Function i rises by `jumps` at `cuts`, both taken from `starts[i]` to `starts[i + 1]`.
    """
    series = np.zeros((len(starts) - 1, SERIES_LENGTH))
    roots = np.empty(SERIES_LENGTH + 1)
    for k in range(SERIES_LENGTH + 1):
        roots[k] = np.sqrt(k)
    for function in range(len(starts) - 1):
        for step in range(starts[function], starts[function + 1]):
            cut = cuts[step]
            before, current = 0.0, jumps[step] * np.exp(-cut * cut / 2) / np.sqrt(2 * np.pi)
            for k in range(SERIES_LENGTH if jumps[step] else 0):
                inverse = 1 / roots[k + 1]
                series[function, k] += current * inverse
                before, current = current, (cut * current - roots[k] * before) * inverse
    return series
