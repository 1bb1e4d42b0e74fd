"""From dense columns to their cross-products, and back."""

from __future__ import annotations

import numpy as np

from addmod.arrays import Floats
from addmod.runtime.parallel import in_slices

_ROWS_AT_ONCE = 1024  # so that the weighted copy stays in the cache


def weighted_gram(columns: Floats, weights: Floats) -> Floats:
    """`columns` is column by row, and `weights` may be of either sign."""

    def add(begin: int, end: int) -> Floats:
        gram = np.zeros((len(columns), len(columns)))
        for start in range(begin, end, _ROWS_AT_ONCE):
            some = slice(start, min(start + _ROWS_AT_ONCE, end))
            # A product with its own transpose takes half the work of any other.
            root, negative = columns[:, some] * np.sqrt(np.abs(weights[some])), weights[some] < 0
            if negative.any():
                root, opposed = root[:, ~negative], root[:, negative]
                gram -= opposed @ opposed.T
            gram += root @ root.T
        return gram

    first, *others = in_slices(add, len(weights), work=columns.size * len(columns) / 100)
    return sum(others, first)


def gram_root(gram: Floats, negligible: float = -1.0) -> Floats:
    """A matrix R, with as few columns as can be, such that R R' = `gram`.

    Pivoted Cholesky stops at a `negligible` diagonal: by default, at rounding error.
    """
    from scipy.linalg.lapack import dpstrf

    factor, pivots, rank, _ = dpstrf(gram, tol=negligible, lower=1)
    factor *= np.tri(len(gram), dtype=bool)
    return np.ascontiguousarray(factor[np.argsort(pivots), :rank])
