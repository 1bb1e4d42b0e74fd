"""Randomised quantile residuals: standard normal if the model is right."""

from __future__ import annotations

import numpy as np

from addmod.arrays import Floats
from addmod.families.glm import GLMFamily


def quantile_residuals(
    family: GLMFamily, y: Floats, eta: Floats, weights: Floats, scale: float, seed: int = 0
) -> Floats:
    """Where the response has no known distribution, these are scaled deviance residuals."""
    from scipy.special import ndtri

    mean = family.mean(eta)
    limits = family.probabilities(y, mean, weights, scale) if scale > 0 else None
    if limits is None:
        squares = family.unit_deviance(y, mean) * weights / max(scale, 1e-300)
        return np.sign(y - mean) * np.sqrt(squares)
    below, up_to = limits
    uniform = below + np.random.default_rng(seed).random(len(y)) * (up_to - below)
    return ndtri(np.clip(uniform, 1e-16, 1 - 1e-16))
