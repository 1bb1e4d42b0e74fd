"""The noise of several responses, which may differ in size and be correlated."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from addmod.arrays import Floats

_LEAST_SHRINKAGE = 1e-3


@dataclass(frozen=True)
class Whitening:
    """`forward` makes the noise independent with unit variance, and `back` undoes that."""

    forward: Floats
    back: Floats


def whitening(squares: Floats, residual_df: float, floor: Floats) -> Whitening:
    """From the residuals' cross-products. No response's variance is taken below its `floor`.

    Correlations are shrunk towards zero by the share of their squares that chance explains, so
    that independent noise costs nothing, and more responses than rows do no harm.
    """
    deviation = np.sqrt(np.maximum(squares.diagonal() / residual_df, floor))
    correlation = squares / residual_df / np.outer(deviation, deviation)
    np.fill_diagonal(correlation, 0.0)
    count = len(correlation)
    chance = (((1 - correlation**2) ** 2).sum() - count) / residual_df
    share = np.clip(chance / max((correlation**2).sum(), 1e-300), _LEAST_SHRINKAGE, 1.0)
    values, vectors = np.linalg.eigh(correlation * (1 - share))
    roots = np.sqrt(1 + values)
    return Whitening(
        (vectors / roots) @ vectors.T / deviation,
        deviation[:, None] * (vectors * roots) @ vectors.T,
    )
