"""Normal scores given covariates.

Each variable is an increasing function of (a linear function of the covariates + a standard normal
error). That is an ordered probit with a level for every distinct value, and the score is the
expected error. Ranking first and regressing after would leave traces of a strong covariate, since
a variable that depends on one need not be normal on any scale.
"""

from __future__ import annotations

import numpy as np
from scipy import linalg
from scipy.special import ndtr

from addmod.arrays import Bools, Floats, Ints
from addmod.copula.correlations import standardise
from addmod.copula.scores import ROW_TERMS, Scores, density, find_levels, hermite_series

_RIDGE = 0.01  # keeps the slopes finite where the covariates separate two levels
_MOST_STEPS = 50
_SHIFTS = 24  # values of the linear predictor at which a score's series is worked out
_FAR = 37.0  # stands for an infinite cut


def residual_scores(values: Floats, covariates: Floats) -> Scores:
    """The residuals of least squares, for variables that are normal as they stand."""
    scores = standardise(values)[0]
    design = np.vstack([np.ones(values.shape[1]), covariates]).T
    for row in scores:
        seen = ~np.isnan(row)
        row[seen] -= design[seen] @ np.linalg.lstsq(design[seen], row[seen], rcond=None)[0]
    return Scores.exact(standardise(scores)[0])


def conditional_scores(values: Floats, covariates: Floats, coarse: Bools) -> Scores:
    levels = find_levels(values)
    errors, exact = np.full(values.shape, np.nan), Scores.exact(values)
    series, by_row = exact.series, exact.by_row().copy() if coarse.any() else None
    for variable, codes in enumerate(levels.codes):
        seen, (start, stop) = codes >= 0, levels.starts[variable : variable + 2]
        codes = codes[seen] - start
        cuts, slopes = _ordered_probit(codes, levels.upper[start : stop - 1], covariates[:, seen])
        shifts = slopes @ covariates
        errors[variable, seen] = _interval_means(*_intervals(codes, cuts, shifts[seen]))
        if by_row is not None and coarse[variable] and len(cuts):
            series[variable], by_row[:, variable] = _series(cuts, shifts)
    scores, _, deviations = standardise(errors)
    scale = np.where(coarse, np.maximum(deviations, series[:, 0] * 1.000001), 1.0)[:, None]
    series /= scale
    if by_row is not None:
        by_row /= scale
    return Scores(scores, coarse & (series[:, 0] < 1), series, by_row)


def _intervals(codes: Ints, cuts: Floats, shifts: Floats) -> tuple[Floats, Floats]:
    bounds = np.concatenate([[-np.inf], cuts, [np.inf]])
    lower, upper = bounds[codes] - shifts, bounds[codes + 1] - shifts
    return np.clip(lower, -_FAR, _FAR), np.clip(upper, -_FAR, _FAR)


def _probabilities(lower: Floats, upper: Floats) -> Floats:
    side = np.where(lower > 0, -1.0, 1.0)  # The left tail keeps its digits.
    probabilities: Floats = np.maximum(side * (ndtr(side * upper) - ndtr(side * lower)), 1e-300)
    return probabilities


def _interval_means(lower: Floats, upper: Floats) -> Floats:
    return np.clip((density(lower) - density(upper)) / _probabilities(lower, upper), lower, upper)


def _ordered_probit(codes: Ints, cuts: Floats, covariates: Floats) -> tuple[Floats, Floats]:
    """The cuts and slopes of greatest likelihood, by Newton's method from the marginal cuts."""

    def loss(cuts: Floats, slopes: Floats) -> float:
        probabilities = _probabilities(*_intervals(codes, cuts, slopes @ covariates))
        return float(_RIDGE * slopes @ slopes / 2 - np.log(probabilities).sum())

    slopes = np.zeros(len(covariates))
    current = loss(cuts, slopes)
    for _ in range(_MOST_STEPS if len(cuts) else 0):
        cut_step, slope_step = _newton_step(codes, cuts, slopes, covariates)
        for length in 0.5 ** np.arange(30):
            trial = cuts + length * cut_step, slopes + length * slope_step
            if (np.diff(trial[0]) > 0).all() and (value := loss(*trial)) <= current:
                break
        else:
            break
        (cuts, slopes), fall, current = trial, current - value, value
        if fall < 1e-5:
            break
    return cuts, slopes


def _newton_step(
    codes: Ints, cuts: Floats, slopes: Floats, covariates: Floats
) -> tuple[Floats, Floats]:
    """A row touches two neighbouring cuts, so their block of the Hessian is tridiagonal."""
    lower, upper = _intervals(codes, cuts, slopes @ covariates)
    probabilities = _probabilities(lower, upper)
    low, high = density(lower) / probabilities, density(upper) / probabilities
    means = low - high

    def by_level(weights: Floats) -> Floats:
        return np.bincount(codes, weights, len(cuts) + 1).astype(float)

    def by_cut(at_upper: Floats, at_lower: Floats) -> Floats:
        return by_level(at_upper)[:-1] + by_level(at_lower)[1:]

    diagonal = by_cut(high * (high + upper), low * (low - lower)) + 1e-9
    beside = by_level(-low * high)[1:]
    with_upper, with_lower = high * (means - upper), low * (lower - means)
    cross = np.array([by_cut(with_upper * row, with_lower * row) for row in covariates])
    corner = (covariates * -(with_upper + with_lower)) @ covariates.T
    banded = np.stack([np.roll(beside, 1), diagonal, beside])
    solved = linalg.solve_banded((1, 1), banded, np.vstack([by_cut(high, -low), cross]).T)
    reduced = corner + _RIDGE * np.eye(len(slopes)) - cross @ solved[:, 1:]
    score = covariates @ means - _RIDGE * slopes - cross @ solved[:, 0]
    slope_step = np.linalg.solve(reduced, score)
    return solved[:, 0] - solved[:, 1:] @ slope_step, slope_step


def _series(cuts: Floats, shifts: Floats) -> tuple[Floats, Floats]:
    """The score's Hermite series averaged over the rows, and its first terms in each row."""
    grid = np.unique(np.quantile(shifts, (np.arange(_SHIFTS) + 0.5) / _SHIFTS))
    lower, upper = _intervals(np.arange(len(cuts) + 1), cuts, grid[:, None])
    jumps = np.diff(_interval_means(lower, upper), axis=1)
    starts = np.arange(len(grid) + 1) * len(cuts)
    series = hermite_series(upper[:, :-1].ravel(), jumps.ravel(), starts)
    series[:, 0] += 1e-6  # A score that the covariates determine is very noisy, not infinitely so.
    means = [np.interp(shifts, grid, term).mean() for term in series.T]
    return np.array(means), np.array(
        [np.interp(shifts, grid, term) for term in series.T[:ROW_TERMS]]
    )
