"""The eigenvalues of the correlations, beside those of independent variables (Horn, 1965)."""

from __future__ import annotations

import numpy as np
from scipy import linalg
from scipy.special import ndtri

from addmod.arrays import Floats
from addmod.copula.estimate import CorrelationEstimate

_LEVEL = 0.95
_OPERATIONS = 1e9  # for all draws; the eigenvalues of a large matrix vary little


def chance_eigenvalues(
    estimate: CorrelationEstimate, eigenvalues: Floats, axes: Floats, seed: int
) -> Floats:
    """The bar that each eigenvalue must pass.

    Horn compares the k-th with the k-th of noise. But after the true components comes the first of
    noise, which passes his bar if many variables are pure noise. So it is a bar too, scaled to the
    variance that the earlier components leave.
    """
    bars = _noise_eigenvalues(estimate, len(eigenvalues), seed)
    explained = axes**2 * eigenvalues
    left = np.maximum(1 - explained.cumsum(axis=1) + explained, 1e-12)
    return np.maximum(bars, bars[0] * (left**2).sum(axis=0) / left.sum(axis=0))


def _noise_eigenvalues(estimate: CorrelationEstimate, count: int, seed: int) -> Floats:
    """What each of the `count` largest eigenvalues exceeds in 5% of samples of pure noise."""
    size, freedom = estimate.size, estimate.nobs - 1
    rank, rng = min(size, freedom), np.random.default_rng(seed)
    # Ranks, ties and missing values all widen a correlation's error, by these factors at each end.
    widths = np.sqrt(np.sort(1 + estimate.total_noise) * np.sqrt(estimate.inflation))[:, None]
    draws = np.zeros((int(np.clip(_OPERATIONS / (size * rank**2), 4, 50)), max(count, rank)))
    for draw in draws:
        # Bartlett's factor of a Wishart matrix costs nothing for each row.
        factor = np.tril(rng.standard_normal((size, rank), np.float32), -1)
        np.fill_diagonal(factor, np.sqrt(rng.chisquare(freedom - np.arange(rank))))
        factor *= widths / np.linalg.norm(factor, axis=1, keepdims=True)
        if rank < size:
            gram = factor.T @ factor
            gram[np.diag_indices(rank)] -= np.mean(widths**2) - 1
        else:
            gram = factor @ factor.T
            np.fill_diagonal(gram, 1.0)
        draw[:rank] = linalg.eigvalsh(gram, check_finite=False, driver="ev")[::-1]
    bars = draws.mean(axis=0) + ndtri(_LEVEL) * draws.std(axis=0, ddof=1)
    return np.asarray(np.maximum(bars[:count], 0.0))


def suggest_count(eigenvalues: Floats, by_chance: Floats) -> int:
    """How many of the first eigenvalues exceed those of noise."""
    return int(np.cumprod(eigenvalues > by_chance).sum())
