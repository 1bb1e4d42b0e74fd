"""The noise of several responses, which may differ in size and be correlated."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from addmod.arrays import Floats

# Responses that determine each other leave directions with no noise, and no signal either.
_LEAST_EIGENVALUE = 1e-4


@dataclass(frozen=True)
class Whitening:
    """`forward` makes the noise independent with unit variance, and `back` undoes that."""

    forward: Floats
    back: Floats


def whitening(squares: Floats, residual_df: float, floor: Floats, *, correlated: bool) -> Whitening:
    """From the residuals' cross-products. No response's variance is taken below its `floor`."""
    deviation = np.sqrt(np.maximum(squares.diagonal() / residual_df, floor))
    if not correlated:
        return Whitening(np.diag(1 / deviation), np.diag(deviation))
    correlation = squares / residual_df / np.outer(deviation, deviation)
    np.fill_diagonal(correlation, 1.0)
    values, vectors = np.linalg.eigh(correlation)
    roots = np.sqrt(np.maximum(_levelled(values, residual_df), _LEAST_EIGENVALUE))
    forward, back = (vectors / roots) @ vectors.T, (vectors * roots) @ vectors.T
    return Whitening(forward / deviation, deviation[:, None] * back)


def _levelled(values: Floats, residual_df: float) -> Floats:
    """Rising eigenvalues, with their mean for all those that chance could have spread so far.

    Independent noise then costs nothing, and more responses than rows do no harm.
    """
    counts = np.arange(1, len(values) + 1)
    means, rows_left = values.cumsum() / counts, residual_df - counts[::-1] + 1
    edges = means * (1 + np.sqrt(counts / np.maximum(rows_left, 1))) ** 2
    by_chance = (values <= edges) | (rows_left < residual_df / 2)
    last = np.flatnonzero(by_chance).max(initial=0)
    return np.where(counts <= last + 1, means[last], values)
