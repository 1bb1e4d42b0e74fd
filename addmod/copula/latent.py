"""Correlations of the latent normals behind binary, ordinal and zero-inflated variables.

By Mehler's formula, two scores with Hermite coefficients a and b have the correlation
f(r) = sum of a_k b_k r^k, where r is that of their latent normals. Solving for r gives estimates
like the tetrachoric, polychoric and polyserial ones, by one rule for every kind of pair.
"""

from __future__ import annotations

import numpy as np

from addmod.arrays import Bools, Floats
from addmod.copula.scores import Scores
from addmod.runtime.compiled import kernel


def latent_correlation(scores: Scores, observed: Floats, counts: Floats) -> tuple[Floats, Floats]:
    """The latent correlations, and the slope of f at each.

    `observed` holds the correlations of the scores, and `counts` the rows behind them.
    """
    rows = scores.row_series
    leading = (
        np.empty((0, 0, 0)) if rows is None else rows @ rows.transpose(0, 2, 1) / rows.shape[2]
    )
    weights = counts / np.maximum(1 - observed**2, 1e-6) ** 2
    return _invert(scores.series, leading, scores.coarse, observed, weights)


@kernel
def _invert(
    series: Floats, leading: Floats, coarse: Bools, observed: Floats, weights: Floats
) -> tuple[Floats, Floats]:
    """Minimise weight (observed - f(r))^2 - log(1 - r^2), by Newton steps within a bracket.

    The second term is a weak prior. It keeps an empty cell of a table from giving r = 1 or -1.
    `leading` replaces the first coefficients of f by their means over the rows.
    """
    matrix, slopes = observed.copy(), np.ones(observed.shape)
    for a in range(len(series)):
        matrix[a, a] = 1.0
        for b in range(a):
            if not (coarse[a] or coarse[b]):
                continue
            length = series.shape[1] if coarse[a] and coarse[b] else 1
            low, high, r, slope = -1.0, 1.0, 0.0, 1.0
            for _ in range(50):
                value, slope, power = 0.0, 0.0, 1.0
                for k in range(length):
                    term = leading[k, a, b] if k < len(leading) else series[a, k] * series[b, k]
                    term *= power
                    value, slope, power = value + term * r, slope + term * (k + 1), power * r
                    if abs(power) < 1e-9:
                        break
                slope, room = max(slope, 1e-6), 1 - r * r
                descent = weights[a, b] * (observed[a, b] - value) * slope - r / room
                step = descent / (weights[a, b] * slope * slope + (1 + r * r) / (room * room))
                if abs(step) < 1e-10 or room < 1e-8:
                    break
                low, high = (r, high) if step > 0 else (low, r)
                r = r + step if low < r + step < high else (low + high) / 2
            matrix[a, b] = matrix[b, a] = r
            slopes[a, b] = slopes[b, a] = slope
    return matrix, slopes
