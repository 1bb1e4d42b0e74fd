"""Correlations of incomplete data, made consistent with each other by a fitted graph.

Pairwise correlations rest on different rows, so that their errors do not cancel in a partial
correlation as those of complete data do. Where variables are strongly related, that noise would
pass for edges. An EM step on the normal scores measures it, and it is taken out.
"""

from __future__ import annotations

import numpy as np

from addmod.arrays import Bools, Floats, Ints
from addmod.copula.correlations import estimate_correlation, unit_diagonal
from addmod.copula.repair import Repaired, is_definite

_ELEMENTS_PER_BATCH = 2_000_000


class Completion:
    """`scores` are standardised and NaN where missing. `estimate` is their pairwise estimate."""

    def __init__(self, scores: Floats, estimate: Floats) -> None:
        missing = np.isnan(scores)
        self.offset = estimate - estimate_correlation(scores, "pearson")
        self.scores = np.where(missing, 0.0, scores).T
        self.batches = _batches(missing.T)

    def _expect(self, precision: Floats) -> tuple[Floats, Floats]:
        """The rows with each missing score at its conditional mean, and the summed covariances."""
        size = len(precision)
        filled, gradients = self.scores.copy(), self.scores @ precision
        leftover = np.zeros((size, size))
        for rows, gaps in self.batches:
            # Rows are sorted by pattern, so that each pattern is inverted once.
            fresh = np.append(True, (gaps[1:] != gaps[:-1]).any(axis=1))
            pattern = np.cumsum(fresh) - 1
            block = gaps[fresh][:, :, None], gaps[fresh][:, None, :]
            covariances = np.linalg.inv(precision[block])
            np.add.at(leftover, block, covariances * np.bincount(pattern)[:, None, None])
            cells = rows[:, None], gaps
            filled[cells] = -np.einsum("rab,rb->ra", covariances[pattern], gradients[cells])
        return filled, leftover

    def correlation(self, precision: Floats) -> Repaired:
        """Expect the missing scores given the others, under `precision`."""
        filled, leftover = self._expect(precision)
        filled -= filled.mean(axis=0)
        matrix = unit_diagonal(filled.T @ filled + leftover)[0]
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
