"""Seeded simulations. `DESIGNS[name].draw(seed)` gives a `Task`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit, ndtr
from tasks import Task

NEW_ROWS = 2000

# Ravikumar, Lafferty, Liu and Wasserman (2009), moved from [-2.5, 2.5] to [0, 1].
SPAM_PAPER = (
    lambda u: -2 * np.sin(2 * (5 * u - 2.5)),
    lambda u: (5 * u - 2.5) ** 2 - 1 / 3,
    lambda u: (5 * u - 2.5) - 1 / 2,
    lambda u: np.exp(-(5 * u - 2.5)) + np.exp(-1) - 1,
)


def _waves(u):
    sine, cosine = np.sin(2 * np.pi * u), np.cos(2 * np.pi * u)
    return 0.1 * sine + 0.2 * cosine + 0.3 * sine**2 + 0.4 * cosine**3 + 0.5 * sine**3


# Lin and Zhang (2006).
LIN_ZHANG = (
    lambda u: 5 * u,
    lambda u: 3 * (2 * u - 1) ** 2,
    lambda u: 4 * np.sin(2 * np.pi * u) / (2 - np.sin(2 * np.pi * u)),
    lambda u: 6 * _waves(u),
)


def bump(centre, width, height):
    return lambda u: height * np.exp(-(((u - centre) / width) ** 2) / 2)


def step(at, height):
    return lambda u: height * (u > at)


def kink(at, before, after):
    return lambda u: np.where(u < at, before, after) * (u - at)


def wave(cycles, phase, height):
    return lambda u: height * np.sin(2 * np.pi * cycles * u + phase)


def line(slope):
    return lambda u: slope * u


def independent(rng, n, p):
    return rng.random((p, n))


def shared_factor(rng, n, p):
    """(u + v/2)/1.5, with v common to a row: any two columns have correlation 0.2."""
    x = rng.random((p, n))
    x += 0.5 * rng.random(n)
    x /= 1.5
    return x


def skewed_chain(rng, n, p):
    """Log-normal and gamma-like columns, whose normal scores have correlation 0.7^distance."""
    scores = rng.standard_normal((p, n))
    for j in range(1, p):
        scores[j] = 0.7 * scores[j - 1] + np.sqrt(1 - 0.7**2) * scores[j]
    scores[::2] = np.exp(scores[::2])
    scores[1::2] = np.log(ndtr(-scores[1::2])) ** 2
    return scores


@dataclass(frozen=True)
class Design:
    """`n` rows of `p` covariates, of which the first carry `components`."""

    n: int
    p: int
    components: Sequence[Callable]
    covariates: Callable = shared_factor
    noise: float = 1.0
    family: str = "gaussian"
    strength: float = 1.0

    def draw(self, seed=0):
        rng = np.random.default_rng([seed, self.n, self.p])
        x, new = (self.covariates(rng, rows, self.p) for rows in (self.n, self._new_rows))
        signal, truth = self._signal(x), self._signal(new)
        if self.family == "binomial":
            y, truth = 1.0 * (rng.random(self.n) < expit(signal)), expit(truth)
        else:
            y = signal + self.noise * rng.standard_normal(self.n)
        names = [f"x{j + 1}" for j in range(self.p)]
        train, new = (pd.DataFrame(each.T, columns=names, copy=False) for each in (x, new))
        train.insert(0, "y", y)
        return Task(train, new, truth, self.family, noise=names[len(self.components) :])

    @property
    def _new_rows(self):
        return min(NEW_ROWS, 20_000_000 // self.p)

    def _signal(self, x):
        """The sum of the components, near mean zero so that classes are balanced."""
        typical = self.covariates(np.random.default_rng(0), 10_000, len(self.components))
        parts = (f(x[j]) - f(typical[j]).mean() for j, f in enumerate(self.components))
        return self.strength * sum(parts)


_EIGHT = LIN_ZHANG + SPAM_PAPER
_TWELVE = LIN_ZHANG * 3

DESIGNS = {
    "square": Design(200, 200, SPAM_PAPER, independent),
    "narrow": Design(500, 30, LIN_ZHANG, noise=1.74**0.5),
    "wide": Design(400, 1000, _EIGHT, noise=1.74**0.5),
    "noisy": Design(300, 100, LIN_ZHANG * 2, noise=5.0),
    "bumps": Design(
        600,
        40,
        [bump(0.3, 0.06, 3), bump(0.5, 0.1, -2), bump(0.7, 0.15, 2), bump(0.85, 0.08, 2.5)],
        independent,
    ),
    "steps": Design(500, 100, [step(0.5, 2), step(0.3, -1.5), step(0.7, 1.5), step(0.4, 1)]),
    "kinks": Design(
        400, 200, [kink(0.5, -6, 6), kink(0.4, 0, 7), kink(0.6, 6, -2), kink(0.3, -9, 1)]
    ),
    "skewed": Design(
        500,
        40,
        [
            np.log,
            lambda x: 3 / (1 + x),
            lambda x: 3 * x * np.exp(-x / 2),
            lambda x: 2 * np.tanh(x - 1),
            np.sqrt,
        ],
        skewed_chain,
    ),
    "dense": Design(800, 40, [wave(0.5 + j % 3 / 2, j, 0.25) for j in range(25)], independent),
    "linear": Design(300, 150, [*map(line, (5, -4, 4, -3, 3, 2.5)), wave(1, 0, 1)]),
    "logistic": Design(1000, 30, LIN_ZHANG, family="binomial", strength=0.6),
}

# The cases that are timed, each with the smallest lambda of its path as a share of the largest.
SPEED_CASES = {
    "small": (Design(506, 30, LIN_ZHANG), 0.01),
    "wide": (Design(500, 5000, _TWELVE), 0.05),
    "medium": (Design(5000, 500, _TWELVE), 0.01),
    "large": (Design(8000, 350, _TWELVE), 0.01),
    "tall": (Design(200_000, 50, _TWELVE), 0.01),
    "logistic": (Design(4000, 300, _TWELVE, family="binomial", strength=0.4), 0.01),
}
MILLION = Design(1_000_000, 50, _TWELVE)
