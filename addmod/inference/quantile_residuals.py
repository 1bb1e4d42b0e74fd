"""Randomised quantile residuals: standard normal if the model is right."""

from __future__ import annotations

import numpy as np

from addmod.arrays import Floats
from addmod.families.base import Family

_SERIES_TERMS = 40


def quantile_residuals(
    family: Family, y: Floats, eta: Floats, weights: Floats, scale: float, seed: int = 0
) -> Floats:
    """Overdispersed counts are set against a negative binomial or beta-binomial of equal variance.

    Where the response has no distribution, such as counts that are not whole, these are scaled
    deviance residuals.
    """
    from scipy.special import ndtri

    mean, dispersion = family.mean(eta), max(scale, 1e-300) / weights
    limits = _probabilities(family, y, mean, weights, scale, dispersion) if scale > 0 else None
    if limits is None:
        return np.sign(y - mean) * np.sqrt(family.deviance(y, eta) / dispersion)
    below, up_to = limits
    uniform = below + np.random.default_rng(seed).random(len(y)) * (up_to - below)
    return ndtri(np.clip(uniform, 1e-16, 1 - 1e-16))


def _probabilities(
    family: Family, y: Floats, mean: Floats, weights: Floats, scale: float, dispersion: Floats
) -> tuple[Floats, Floats] | None:
    """The chance of a smaller response, and of one that is no larger."""
    if family.name == "gaussian":
        return None
    from scipy import stats

    power = {"gamma": 2.0, "inverse_gaussian": 3.0}.get(family.name, family.parameter or 0.0)
    if not family.has_free_scale:
        # Weights are trials or exposures if the response is a rate, and otherwise count rows.
        size = np.ones(len(y)) if _is_whole(y) else weights
        if not _is_whole(y * size) or (family.name == "binomial" and not _is_whole(size)):
            return None
        counts = np.round(y * size) - np.array([[1.0], [0.0]])
        if family.name == "binomial":
            return _binomial(counts, np.round(size), mean, scale)
        inflation = scale * family.variance(mean) / mean
        if (inflation < 1 + 1e-6).all():
            return tuple(stats.poisson.cdf(counts, mean * size))
        inflation = np.maximum(inflation, 1 + 1e-6)
        return tuple(stats.nbinom.cdf(counts, mean * size / (inflation - 1), 1 / inflation))
    if power == 2:
        up_to = stats.gamma.cdf(y, 1 / dispersion, scale=mean * dispersion)
    elif power == 3:
        up_to = stats.invgauss.cdf(y, mean * dispersion, scale=1 / dispersion)
    elif 1 < power < 2:
        up_to = _compound_poisson(y, mean, dispersion, power)
    else:
        return None
    return up_to * (y > 0), up_to


def _is_whole(values: Floats) -> bool:
    return bool(np.abs(values - np.round(values)).max() < 1e-6)


def _binomial(counts: Floats, trials: Floats, mean: Floats, scale: float) -> tuple[Floats, Floats]:
    from scipy import stats

    if scale <= 1 or trials.max() == 1:
        return tuple(stats.binom.cdf(counts, trials, mean))
    total = 1 / np.clip((scale - 1) / np.maximum(trials - 1, 1), 1e-6, 0.95) - 1
    shapes = mean * total, (1 - mean) * total
    up_to = stats.betabinom.cdf(counts[1], trials, *shapes)
    return up_to - stats.betabinom.pmf(counts[1], trials, *shapes), up_to


def _compound_poisson(y: Floats, mean: Floats, dispersion: Floats, power: float) -> Floats:
    """Tweedie's distribution function: a Poisson number of gamma amounts."""
    from scipy import special, stats

    rate = mean ** (2 - power) / (dispersion * (2 - power))
    shape, size = (2 - power) / (power - 1), dispersion * (power - 1) * mean ** (power - 1)
    first = np.floor(np.maximum(rate - 6 * np.sqrt(rate), 0))
    stride = np.ceil(12 * np.sqrt(rate) / _SERIES_TERMS)  # A long series is smooth: sample it.
    total, mass = np.zeros(len(y)), np.zeros(len(y))
    for term in range(_SERIES_TERMS):
        count = first + term * stride
        chance = stats.poisson.pmf(count, rate)
        within = special.gammainc(np.maximum(count, 1) * shape, y / size)
        total, mass = total + chance * np.where(count > 0, within, 1.0), mass + chance
    return total / mass
