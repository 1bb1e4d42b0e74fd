"""Find rows that were copied, as resampling copies them.

A copy in a training fold would give away its held-out twin, and counts as fresh evidence in a
likelihood. Either way, tuning would overfit.
"""

from __future__ import annotations

import numpy as np
import pandas as pd

from addmod.arrays import Floats, Ints
from addmod.formula import DesignFrame

# With fewer distinct rows than this, repeats are a design's replicates.
_LEAST_DISTINCT = 10
_LEAST_SHARE_WITH_OWN_COVARIATES = 0.95
_VALUES_AT_ONCE = 2**20


def find_copies(covariates: np.ndarray, response: np.ndarray) -> Ints | None:
    """A code for each row, which its copies share; None if there are no copies.

    Each argument has one value for each row, such as a hash. Equal rows are replicates, and not
    copies, where covariates also repeat under other responses: then rows are equal by chance.
    """
    patterns, distinct_patterns = pd.factorize(covariates)
    if len(distinct_patterns) == len(patterns):
        return None
    codes, distinct = pd.factorize(patterns * len(patterns) + pd.factorize(response)[0])
    by_chance = len(distinct_patterns) < _LEAST_SHARE_WITH_OWN_COVARIATES * len(distinct)
    return None if by_chance or not _LEAST_DISTINCT <= len(distinct) < len(codes) else codes


def frame_hashes(frame: DesignFrame) -> Ints:
    """The two arguments of `find_copies`."""
    return np.stack([row_hashes(frame.covariates, frame.parametric), row_hashes(frame.response)])


def row_hashes(*matrices: Floats) -> Ints:
    """A hash of each row of the data. The matrices are variable by row."""
    generator, hashes = np.random.default_rng(0), np.zeros(matrices[0].shape[1], np.int64)
    step = max(1, _VALUES_AT_ONCE // len(hashes))
    for matrix in matrices:
        for start in range(0, len(matrix), step):
            # Zeros and NaNs have several bit patterns each.
            values = np.nan_to_num(matrix[start : start + step] + 0.0, copy=False, nan=np.inf)
            each = pd.util.hash_array(values.ravel()).view(np.int64).reshape(values.shape)
            hashes += ((generator.integers(2**62, size=(len(values), 1)) | 1) * each).sum(axis=0)
    return hashes
