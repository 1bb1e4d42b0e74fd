"""Compare the settings of a grid by their held-out correlations, and choose one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from addmod.arrays import Floats, Ints
from addmod.models.cca.pairs import Setting
from addmod.models.cca.search import FoldScores, Grid

# The sparsest fit within this many standard errors of the best is chosen.
_ERRORS = 0.5
# Where the best is within this many standard errors of zero, the sparsest fit of all is chosen.
_CHANCE = 2.0
_RESAMPLES = 50


@dataclass(frozen=True)
class Validation:
    """Arrays are form by left bound by right bound.

    Off the diagonal, the two scores come from the fits at their own bounds.
    """

    grid: Grid
    sums: Floats  # with a first axis for the fold: the sum of the two scores' products
    counts: Floats  # likewise: the rows that are in that sum
    error: Floats  # of the difference from the best
    size: Floats  # the count of terms
    rows: int

    @classmethod
    def of(cls, grid: Grid, folds: Sequence[FoldScores]) -> Validation:
        """`folds` may come from several repeats, and so hold a row several times."""
        shape = 2, len(grid.forms), len(grid.left), -1
        scores = [fold.values.reshape(shape) for fold in folds]
        sums = np.array([u @ v.transpose(0, 2, 1) for u, v in scores])
        # A fold in which neither score varies says nothing of their correlation.
        left_varies, right_varies = np.stack([each.any(axis=3) for each in scores], axis=1)
        varies = left_varies[..., None] | right_varies[:, :, None]
        counts = varies * np.array([len(fold.rows) for fold in folds], float)[:, None, None, None]
        correlation = _ratio(sums.sum(axis=0), counts.sum(axis=0))
        best = np.unravel_index(np.round(correlation, 9).argmax(), correlation.shape)
        u, v = _by_repeat(folds).reshape(*shape[:3], -1, rows := _row_count(folds))
        reference = influence(u[best[:2]], v[best[0], best[2]], correlation[best])
        error = np.empty(correlation.shape)
        for form, left in np.ndindex(error.shape[:2]):
            own = influence(u[form, left], v[form], correlation[form, left, :, None, None])
            error[form, left] = np.linalg.norm((own - reference).mean(axis=1), axis=1) / rows
        sizes = np.median([fold.sizes for fold in folds], axis=0).reshape(shape)
        return cls(grid, sums, counts, error, sizes[0] + sizes[1].transpose(0, 2, 1), rows)

    @property
    def correlation(self) -> Floats:
        return _ratio(self.sums.sum(axis=0), self.counts.sum(axis=0))

    @property
    def chosen(self) -> tuple[int, int, int]:
        place = self._choose(self.correlation.reshape(1, -1))[0]
        form, left, right = map(int, np.unravel_index(place, self.size.shape))
        return form, left, right

    @property
    def setting(self) -> Setting:
        form, left, right = self.chosen
        return Setting(self.grid.left[left], self.grid.right[right], self.grid.forms[form])

    @property
    def is_chance(self) -> bool:
        """Whether no fit does better than unrelated blocks would."""
        return bool(self.correlation.max() < _CHANCE / np.sqrt(self.rows))

    def agreement(self, generator: np.random.Generator) -> float:
        """From 0 to 1: how like the chosen fit are those that other draws of the folds choose."""
        folds = len(self.sums)
        draws = generator.multinomial(folds, np.full(folds, 1 / folds), _RESAMPLES)
        sums, counts = (draws @ each.reshape(folds, -1) for each in (self.sums, self.counts))
        others = np.unravel_index(self._choose(_ratio(sums, counts)), self.size.shape)
        size, sizes = self.size[self.chosen], self.size[others]
        alike = (others[0] == self.chosen[0]) | (sizes == size)
        return float(np.mean(alike * _ratio(np.minimum(size, sizes), np.maximum(size, sizes))))

    def _choose(self, correlations: Floats) -> Ints:
        """For each row of `correlations`, the fit with the fewest terms that is near the best."""
        best = correlations.max(axis=1, keepdims=True)
        near = correlations >= best - _ERRORS * self.error.ravel() - 1e-9
        near |= best < _CHANCE / np.sqrt(self.rows)
        sizes = np.broadcast_to(self.size.ravel(), near.shape)
        return np.lexsort((-np.round(correlations, 9), sizes, ~near))[:, 0]


def influence(u: Floats, v: Floats, correlation: Any) -> Floats:
    """Each row's influence on the correlation of two standardised scores."""
    return u * v - correlation / 2 * (u * u + v * v)


def _row_count(folds: Sequence[FoldScores]) -> int:
    return len(np.unique(np.concatenate([fold.rows for fold in folds])))


def _by_repeat(folds: Sequence[FoldScores]) -> Floats:
    """Side by fit by repeat by row."""
    order = np.argsort(np.concatenate([fold.rows for fold in folds]), kind="stable")
    order = order.reshape(_row_count(folds), -1).T
    return np.concatenate([fold.values for fold in folds], axis=2)[:, :, order]


def _ratio(sums: Floats, counts: Floats) -> Floats:
    return sums / np.maximum(counts, 1)
