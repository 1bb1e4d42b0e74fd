"""The lambdas at which a graph's path is solved."""

from __future__ import annotations

import numpy as np

from addmod.arrays import Floats

GRID_SIZE = 30
_LEAST_LAM = 1e-3


def automatic_lams(
    largest: float, size: int, nobs: float, count: int = GRID_SIZE, min_ratio: float | None = None
) -> Floats:
    """Even steps in the logarithm, from the empty graph to where edges are mostly noise."""
    largest = max(largest, _LEAST_LAM)
    if min_ratio is None:
        noise = np.sqrt(np.log(size) / nobs) * np.clip(np.sqrt(size / nobs), 0.5, 1.2)
        min_ratio = float(np.clip(noise / largest, 0.01, 0.5))
    return largest * np.geomspace(1.0, min_ratio, count)


def extended(lams: Floats, step: float = 0.8) -> Floats:
    """The grid with further steps, for a criterion that is still falling at its end."""
    further = lams[-1] * step ** np.arange(1, 40)
    return np.append(lams, further[further >= _LEAST_LAM])
