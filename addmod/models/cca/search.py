"""Fits over a grid of settings to the rows outside some folds, and their scores inside them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from addmod.arrays import Floats, Ints
from addmod.models.cca.blocks import Block, cross_products
from addmod.models.cca.pairs import EXACT, ROUGH, SCORING, Accuracy, Pair, PairSolver, Setting
from addmod.models.cca.screening import Ranking, screen

# Below this many entries in the blocks, starting threads costs more than it saves.
_WORK_FOR_THREADS = 1_000_000
_ROWS_TO_COMPRESS = 3000
_GRID_LENGTH = 7


@dataclass(frozen=True)
class Grid:
    """The bounds to try on each side, in step, in each form of fit."""

    left: tuple[float, ...]
    right: tuple[float, ...]
    forms: tuple[str, ...]

    @property
    def settings(self) -> list[Setting]:
        pairs = list(zip(self.left, self.right))
        return [Setting(*bounds, form) for form in self.forms for bounds in pairs]


def default_bounds(terms: int, rows: int, *, capped: bool) -> tuple[float, ...]:
    """From one term a side to all of them, or to about as many as there are rows."""
    most = min(terms, max(rows, 100))
    if capped:
        return tuple(np.unique(np.geomspace(1, most, _GRID_LENGTH + 2).round()).tolist())
    count = min(_GRID_LENGTH, 1 + int(np.ceil(3 * np.log(most))))
    return tuple((np.ceil(100 * np.geomspace(1, np.sqrt(most), count) - 1e-9) / 100).tolist())


@dataclass(frozen=True)
class Search:
    blocks: tuple[Block, Block]
    capped: bool
    grid: Grid

    @property
    def nobs(self) -> int:
        return self.blocks[0].columns.shape[1]

    @property
    def entries(self) -> int:
        """The size of the blocks, to which the time of one fit is roughly proportional."""
        return sum(block.columns.size for block in self.blocks)

    def jobs(self, n_jobs: int | None) -> int | None:
        return 1 if n_jobs is None and self.entries < _WORK_FOR_THREADS else n_jobs

    def scores(self, pairs: Sequence[Pair]) -> Floats:
        """Side by pair by row."""
        coefs = (np.array([pair.coefs[side] for pair in pairs]) for side in (0, 1))
        return np.stack([own @ block.columns for own, block in zip(coefs, self.blocks)])

    def first_pairs(self, settings: Sequence[Setting]) -> list[Pair]:
        fitter = FoldFitter.of(self, [np.arange(self.nobs)], [()])
        return fitter.solver(Task((), ()), EXACT).solve(settings, EXACT)


class Task(NamedTuple):
    held_out: tuple[int, ...]  # up to two folds
    settings: tuple[Setting, ...]  # of the pairs that are fitted first


class FoldScores(NamedTuple):
    rows: Ints
    values: Floats  # side by fit by row, standardised within the fold
    sizes: Floats  # side by fit: the count of terms


@dataclass(frozen=True)
class FoldFitter:
    search: Search
    folds: Sequence[Ints]
    rankings: dict[tuple[int, ...], Ranking]

    @classmethod
    def of(
        cls, search: Search, folds: Sequence[Ints], held_out: Iterable[tuple[int, ...]]
    ) -> FoldFitter:
        """One pass screens for all sets of folds in `held_out`, unless there are covariates."""
        (left, right), sets = search.blocks, sorted(set(held_out))
        rankings = [] if len(left.covariates) else screen(left.probes, right.probes, folds, sets)
        return cls(search, folds, dict(zip(sets, rankings)))

    def solver(self, task: Task, accuracy: Accuracy) -> PairSolver:
        """The solver that follows one pair at each of the task's settings."""
        inside = [fold for fold in range(len(self.folds)) if fold not in task.held_out]
        rows = np.sort(np.concatenate([self.folds[fold] for fold in inside]))
        gram = None if self._grams is None else np.sum([self._grams[i] for i in inside], axis=0)
        search, ranking = self.search, self.rankings.get(task.held_out)
        solver = PairSolver(search.blocks, search.capped, rows, gram, ranking)
        for setting in task.settings:
            solver = solver.after(solver.solve([setting], accuracy)[0])
        return solver

    def score_grid(self, task: Task) -> dict[int, FoldScores]:
        """By held-out fold: the scores of the next pair, at each setting of the grid."""
        solver = self.solver(task, ROUGH)
        pairs = solver.solve(self.search.grid.settings, ROUGH)
        return self._scores(pairs, solver.rows, task.held_out)

    def score_pairs(self, task: Task) -> FoldScores:
        """The scores of the task's pairs in its one held-out fold."""
        solver = self.solver(task, SCORING)
        return self._scores(solver.earlier, solver.rows, task.held_out)[task.held_out[0]]

    def _scores(
        self, pairs: Sequence[Pair], trained: Ints, held_out: tuple[int, ...]
    ) -> dict[int, FoldScores]:
        scores = self.search.scores(pairs)
        sizes = np.array([[np.count_nonzero(each) for each in pair.chosen] for pair in pairs]).T
        known = scores.take(trained, axis=2)
        scores -= known.mean(axis=2, keepdims=True)
        # One wild row may add about 0.1 to a correlation, and no more.
        limit = max(3.0, np.sqrt(scores.shape[2] / 10)) * known.std(axis=2, keepdims=True)
        np.clip(scores, -limit, limit, out=scores)
        folds = {fold: self.folds[fold] for fold in held_out}
        return {
            fold: FoldScores(rows, standardized(scores.take(rows, axis=2)), sizes)
            for fold, rows in folds.items()
        }

    @cached_property
    def _grams(self) -> list[Floats] | None:
        width = sum(len(block.columns) for block in self.search.blocks)
        if self.search.nobs < max(4 * width, _ROWS_TO_COMPRESS):
            return None
        return [cross_products(self.search.blocks, rows) for rows in self.folds]


def standardized(scores: Floats) -> Floats:
    """Mean zero and variance one along the last axis; a constant becomes zero."""
    deviations = scores - scores.mean(axis=-1, keepdims=True)
    size = np.sqrt((deviations**2).mean(axis=-1, keepdims=True))
    return deviations / np.where(size > 1e-10, size, np.inf)
