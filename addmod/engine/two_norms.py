"""Newton's method for a working set with both penalties, lam |f| + rho |f|_H.

For any ratio q, their sum is at most sqrt((lam + rho q) (lam |f|^2 + rho |f|_H^2 / q)), with
equality at q = |f|_H / |f|. That bound is one group norm, so each round is a group lasso.
"""

from __future__ import annotations

import numpy as np

from addmod.arrays import Floats, Ints
from addmod.engine.acceleration import newton_solution

_MOST_ROUNDS = 30
_ENTRY_STEPS = 20


def two_norm_solution(
    gram: Floats,
    target: Floats,
    theta: Floats,
    widths: Ints,
    lams: Floats,
    tolerance: float,
    *,
    rho: float,
    variances: Floats,
) -> Floats:
    """`newton_solution`, with rho sqrt(sum theta^2 / variances) added for each block."""
    starts = widths.cumsum() - widths

    def lengths(values: Floats) -> Floats:
        return np.sqrt(np.add.reduceat(values**2, starts))

    def ratios(values: Floats) -> Floats:
        return (lengths(values / np.sqrt(variances)) + 1e-120) / (lengths(values) + 1e-100)

    def metric(ratio: Floats) -> Floats:
        by_column = lams.repeat(widths) + rho / (ratio.repeat(widths) * variances)
        return (lams + rho * ratio).repeat(widths) * by_column

    def tight_ratios(values: Floats) -> Floats:
        """A zero block takes the ratio of the direction in which it would enter."""
        score, ratio, zero = target - gram @ values, ratios(values), lengths(values) == 0
        for _ in range(_ENTRY_STEPS if zero.any() else 0):
            ratio[zero] = ratios(score / (metric(ratio) + 1e-100))[zero]
        return ratio

    ratio = tight_ratios(theta)
    for _ in range(_MOST_ROUNDS):
        weights = np.sqrt(metric(ratio))
        least = np.minimum.reduceat(weights, starts)
        least[least < 1e-6 * tolerance] = 0.0
        scale = np.divide(
            least.repeat(widths), weights, np.ones(len(theta)), where=least.repeat(widths) > 0
        )
        scaled = gram * np.outer(scale, scale), target * scale, theta / scale
        theta = scale * newton_solution(*scaled, widths, least, tolerance / 2)
        used, ratio = ratio, tight_ratios(theta)
        if (rho * np.abs(ratio - used))[lengths(theta) > 0].max(initial=0.0) <= tolerance:
            break
    return theta
