"""Simulated blocks for CCA. Each draw gives training rows, new rows and the true variables."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

FORMULA = 's(matches("^y")) ~ s(matches("^x"))'
LINKS = {"square": np.square, "abs": np.abs, "cos": np.cos, "line": lambda x: x}
_NEW_ROWS = 2000


@dataclass(frozen=True)
class Draw:
    train: pd.DataFrame
    new: pd.DataFrame
    true: set


def _block(rng, rows, count, rho):
    """Standard normal columns, whose neighbours have correlation `rho`."""
    x = rng.standard_normal((count, rows))
    for j in range(1, count if rho else 0):
        x[j] = rho * x[j - 1] + np.sqrt(1 - rho**2) * x[j]
    return x


def _unit(values):
    return (values - values.mean()) / values.std()


def _one_pair(link, noise=0.1):
    def plant(rng, y, x):
        y[3] = LINKS[link](x[7]) + noise * rng.standard_normal(y.shape[1])
        return [3], [7]

    return plant


def _one_and_four(rng, y, x):
    parts = x[2] ** 2, np.sin(1.5 * x[9]), x[16], np.abs(x[23])
    y[3] = sum(map(_unit, parts)) + 0.6 * rng.standard_normal(y.shape[1])
    return [3], [2, 9, 16, 23]


def _three_and_three(rng, y, x):
    total = sum(map(_unit, (x[2] ** 2, np.sin(1.5 * x[9]), x[16])))
    total -= _unit(np.abs(y[10])) + _unit(np.tanh(y[17]))
    y[3] = total + 0.5 * rng.standard_normal(y.shape[1])
    return [3, 10, 17], [2, 9, 16]


def _shared_factor(rng, y, x, loading=0.8):
    factor = loading * rng.standard_normal(y.shape[1])
    y[:10] += factor
    x[:10] += factor
    return range(10), range(10)


def _two_factors(rng, y, x):
    for part, loading in (slice(0, 4), 0.9), (slice(4, 10), 0.5):
        factor = loading * rng.standard_t(6, y.shape[1])
        y[part] += factor
        x[part] += np.tanh(factor)
    return range(4), range(4)


def _step(rng, y, x):
    y[3] += 2 * (x[7] > 0.5) + 0.5 * x[2]
    return [3], [2, 7]


def _heavy_tails(rng, y, x):
    """All variables are log-normal or Cauchy, and some row is extreme in two of them."""
    y[3] = x[7] + 0.5 * rng.standard_normal(y.shape[1])
    for block in y, x:
        block[1::2] = np.exp(1.5 * block[1::2])
        block[::2] /= rng.standard_normal(block[::2].shape)
    return [3], [7]


# Rows, variables a side, correlation of neighbours, and what links the sides.
DESIGNS = {
    **{name: (150, 150, 0.0, _one_pair(name)) for name in LINKS},
    "weak": (150, 150, 0.0, _one_pair("square", 1.4)),
    "correlated": (150, 150, 0.8, _one_pair("square", 0.5)),
    "one-and-four": (150, 150, 0.5, _one_and_four),
    "three-and-three": (300, 100, 0.5, _three_and_three),
    "shared-factor": (150, 150, 0.0, _shared_factor),
    "faint-factor": (150, 150, 0.0, partial(_shared_factor, loading=0.55)),
    "two-factors": (150, 150, 0.3, _two_factors),
    "step": (150, 150, 0.3, _step),
    "heavy-tails": (150, 150, 0.0, _heavy_tails),
    "unrelated": (150, 150, 0.5, lambda rng, y, x: ([], [])),
}


def draw(name, seed, rows=None, count=None):
    usual_rows, usual_count, rho, plant = DESIGNS[name]
    rows, count, rng = rows or usual_rows, count or usual_count, np.random.default_rng(seed)
    y, x = (_block(rng, rows + _NEW_ROWS, count, rho) for _ in range(2))
    left, right = plant(rng, y, x)
    names = [f"{side}{j}" for side in "yx" for j in range(count)]
    frame = pd.DataFrame(np.vstack([y, x]).T, columns=names)
    true = {f"y{j}" for j in left} | {f"x{j}" for j in right}
    return Draw(frame[:rows].copy(), frame[rows:], true)
