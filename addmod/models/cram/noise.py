"""The noise of several responses, which may differ in size and be correlated."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from addmod.arrays import Floats


@dataclass(frozen=True)
class Whitening:
    """`forward` makes the noise independent with unit variance, and `back` undoes that."""

    forward: Floats
    back: Floats


def whitening(covariance: Floats, df: float, *, correlated: bool = True) -> Whitening:
    """From an estimate on `df` degrees of freedom, with a positive diagonal.

    Its correlations are shrunk as if each response came with one more row of independent noise.
    """
    deviation = np.sqrt(covariance.diagonal())
    values, vectors = np.linalg.eigh(covariance / np.outer(deviation, deviation))
    share = df / (df + len(values)) * correlated
    roots = np.sqrt(share * _levelled(values, df) + 1 - share)
    forward, back = (vectors / roots) @ vectors.T, (vectors * roots) @ vectors.T
    return Whitening(forward / deviation, deviation[:, None] * back)


def _levelled(values: Floats, df: float) -> Floats:
    """Rising eigenvalues, with their mean for all those within the Marchenko-Pastur edge.

    Independent noise then costs nothing, and more responses than rows do no harm.
    """
    counts = np.arange(1, len(values) + 1)
    means, rows_left = values.cumsum() / counts, df - counts[::-1] + 1
    edges = means * (1 + np.sqrt(counts / np.maximum(rows_left, 1))) ** 2
    by_chance = (values <= edges) | (rows_left < df / 2)
    last = np.flatnonzero(by_chance).max(initial=0)
    return np.maximum(np.where(counts <= last + 1, means[last], values), 0)
