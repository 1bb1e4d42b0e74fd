"""Correlations of incomplete data, made consistent with each other by a fitted graph.

Pairwise correlations rest on different rows, so that their errors do not cancel in a partial
correlation as those of complete data do. Where variables are strongly related, that noise would
pass for edges. An EM step on the normal scores measures it, and it is taken out.
"""

from __future__ import annotations

import numpy as np
from scipy.special import ndtri

from addmod.arrays import Bools, Floats, Ints
from addmod.copula.correlations import estimate_correlation, standardise
from addmod.copula.ranks import midranks
from addmod.copula.repair import Repaired, is_definite

_ELEMENTS_PER_BATCH = 2_000_000


class Completion:
    def __init__(self, values: Floats, method: str) -> None:
        missing = np.isnan(values)
        counts = (~missing).sum(axis=1, keepdims=True)
        scores = values if method == "pearson" else ndtri(midranks(values) / (counts + 1))
        scores = standardise(scores)[0]
        self.offset = estimate_correlation(values, method) - estimate_correlation(scores, "pearson")
        self.scores = np.where(missing, 0.0, scores).T
        self.batches = _batches(missing.T)

    def correlation(self, precision: Floats) -> Repaired:
        """Expect the missing scores given the others, under `precision`."""
        size = len(precision)
        filled, pulls, spread = self.scores.copy(), self.scores @ precision, np.zeros((size, size))
        for rows, gaps in self.batches:
            # Rows are sorted by pattern, so that each pattern is inverted once.
            fresh = np.append(True, (gaps[1:] != gaps[:-1]).any(axis=1))
            pattern = np.cumsum(fresh) - 1
            block = gaps[fresh][:, :, None], gaps[fresh][:, None, :]
            covariances = np.linalg.inv(precision[block])
            np.add.at(spread, block, covariances * np.bincount(pattern)[:, None, None])
            cells = rows[:, None], gaps
            filled[cells] = -np.einsum("rab,rb->ra", covariances[pattern], pulls[cells])
        filled -= filled.mean(axis=0)
        matrix = filled.T @ filled + spread
        lengths = np.sqrt(matrix.diagonal())
        matrix /= np.outer(lengths, lengths)
        np.fill_diagonal(matrix, 1.0)
        # The offset leads back to the chosen method, but is itself pairwise, and may not fit.
        if is_definite(matrix + self.offset):
            return Repaired(matrix + self.offset, singular=False)
        return Repaired(matrix, singular=not is_definite(matrix))


def _batches(missing: Bools) -> list[tuple[Ints, Ints]]:
    """Sets of rows that lack equally many values, with the variables that each lacks."""
    counts = missing.sum(axis=1)
    batches: list[tuple[Ints, Ints]] = []
    for count in np.unique(counts[counts > 0]):
        rows = np.flatnonzero(counts == count)
        gaps = np.nonzero(missing[rows])[1].reshape(len(rows), count)
        order = np.lexsort(gaps.T)
        for part in np.array_split(
            order, min(len(rows), 1 + gaps.size * count // _ELEMENTS_PER_BATCH)
        ):
            batches.append((rows[part], gaps[part]))
    return batches
