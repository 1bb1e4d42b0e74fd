"""Simulations that were written after the default fit was fixed, and that nothing was tuned on."""

import numpy as np
from designs import Design, bump, independent, kink, line, shared_factor, step, wave
from scipy.special import expit, ndtr


def blocks(rng, n, p):
    """Uniform margins, correlated 0.6 within sets of five that lie p / 5 columns apart."""
    common = np.tile(rng.standard_normal(((p + 4) // 5, n)), (5, 1))[:p]
    return ndtr(np.sqrt(0.6) * common + np.sqrt(0.4) * rng.standard_normal((p, n)))


def counts(rng, n, p):
    """Scores from 0 to 1 in twelve steps, most of them low."""
    return np.minimum(rng.poisson(3, (p, n)), 12) / 12


def lopsided(rng, n, p):
    return rng.beta(1.2, 4, (p, n))


def sigmoid(at, width, height):
    return lambda u: height * expit((u - at) / width)


def saturating(rate, height):
    return lambda u: height * (1 - np.exp(-rate * u))


def chirp(height):
    return lambda u: height * np.sin(9 * u**2)


def cubic(height):
    return lambda u: height * (u - 0.2) * (u - 0.5) * (u - 0.9)


FRESH_DESIGNS = {
    "doses": Design(
        350,
        60,
        [sigmoid(0.3, 0.05, 2), sigmoid(0.6, 0.12, -3), saturating(6, 3), saturating(2, -3)],
        independent,
    ),
    "blocks": Design(450, 80, [cubic(25), chirp(1), line(2.5), kink(0.7, 1, -7), line(-2)], blocks),
    "scores": Design(700, 25, [line(4), saturating(8, 3), step(0.3, 1), cubic(20)], counts),
    "lopsided": Design(
        500, 35, [saturating(10, 3), bump(0.2, 0.1, 1.5), line(4), wave(1.5, 0.5, 0.8)], lopsided
    ),
    "tapering": Design(
        900, 50, [sigmoid(0.5, 0.1 + j % 4 / 20, 3 / (1 + j / 2)) for j in range(16)], independent
    ),
    "few rows": Design(120, 300, [line(7), sigmoid(0.5, 0.05, 3), cubic(60)], shared_factor),
    "long": Design(
        4000, 20, [chirp(0.6), step(0.62, 0.5), cubic(8), line(0.5), line(-0.3)], blocks
    ),
    "classes": Design(
        1200,
        40,
        [sigmoid(0.4, 0.08, 2.5), line(-3), kink(0.5, 5, -3), saturating(5, 2.5)],
        blocks,
        family="binomial",
    ),
}
