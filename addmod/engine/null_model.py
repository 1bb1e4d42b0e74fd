"""The model with an intercept and an offset alone."""

from __future__ import annotations

import numpy as np

from addmod.arrays import Floats
from addmod.engine.problem import starting_coefs
from addmod.families.base import Family


def null_predictor(family: Family, y: Floats, weights: Floats, offset: Floats) -> Floats:
    weights = weights / weights.sum()
    eta = offset + starting_coefs(family, np.ones((1, len(y))), y[None], weights, offset).item()
    for _ in range(0 if family.is_linear or not offset.any() else 100):
        score, information = family.working(y, eta)
        step = np.clip(score @ weights / (information @ weights), -1, 1)
        eta = eta + step
        if abs(step) < 1e-10:
            break
    return eta
