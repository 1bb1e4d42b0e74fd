"""Bounds tuned on held-out correlation, and a correlation held out from that tuning too.

The folds that tune for one held-out fold are the other folds, so each fit without two folds
serves twice.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from addmod.arrays import Floats, Ints
from addmod.models.cca.blocks import Block, cross_products
from addmod.models.cca.pairs import EXACT, ROUGH, Accuracy, Pair, PairSolver, Setting
from addmod.models.cca.screening import Ranking, screen
from addmod.runtime.parallel import run_jobs
from addmod.runtime.progress import progress

HeldOut = tuple[int, ...]
Task = tuple[HeldOut, tuple[Setting, ...]]

# Below this many entries in the blocks, starting threads costs more than it saves.
_WORK_FOR_THREADS = 1_000_000
_ROWS_TO_COMPRESS = 3000
_GRID_LENGTH = 7
# The sparsest fit within this many standard errors of the best is chosen.
_ERRORS = 0.5
# Where the best is within this many standard errors of zero, the sparsest fit of all is chosen.
_CHANCE = 2.0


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
class Validation:
    """Form by left bound by right bound.

    Off the diagonal, the two scores come from the fits at their own bounds.
    """

    correlation: Floats
    error: Floats  # of the difference from the best
    chosen: tuple[int, int, int]


@dataclass(frozen=True)
class Outcome:
    settings: tuple[Setting, ...]
    pairs: list[Pair]
    validation: Validation  # of the first pair
    fold_correlations: Floats  # fold by pair, held out from the screening and the tuning
    correlations: Floats

    def averaged_with(self, others: Sequence[Outcome]) -> Outcome:
        """This fit, judged by the folds of other deals too."""
        deals = [self, *others]
        return replace(
            self,
            fold_correlations=np.concatenate([deal.fold_correlations for deal in deals]),
            correlations=np.mean([deal.correlations for deal in deals], axis=0),
        )


@dataclass(frozen=True)
class _Scores:
    """Side by fit by row, standardised within one fold; and side by fit, the count of terms."""

    values: Floats
    sizes: Floats


@dataclass(frozen=True)
class Search:
    blocks: tuple[Block, Block]
    capped: bool
    grid: Grid
    folds: Sequence[Ints]

    def run(self, components: int, n_jobs: int | None) -> Outcome:
        """Tune and fit each pair on all rows, and again without each fold."""
        n_jobs = self.jobs(n_jobs)
        singles: list[HeldOut] = [(fold,) for fold in range(len(self.folds))]
        nested = len(self.grid.settings) > 1
        tuned = [(), *singles] if nested else [()]
        inner = {out: self._with_each_fold(out) for out in tuned}
        fitter = self._fitter([(), *(both for out in tuned for _, both in inner[out])])
        chosen: dict[HeldOut, tuple[Setting, ...]] = dict.fromkeys(tuned, ())
        validations = []
        for _ in range(components):
            tasks = sorted({(both, chosen[out]) for out in tuned for _, both in inner[out]})
            scores = dict(zip(tasks, _run(fitter.score_grid, tasks, n_jobs)))
            for out in tuned:
                parts = [scores[both, chosen[out]][fold] for fold, both in inner[out]]
                validation = self._compare(parts)
                form, left, right = validation.chosen
                bounds = self.grid.left[left], self.grid.right[right]
                chosen[out] += (Setting(*bounds, self.grid.forms[form]),)
                validations.append(validation)
        tasks = [(out, chosen.get(out, chosen[()])) for out in singles]
        held_out = [part.values for part in _run(fitter.score_pairs, tasks, n_jobs)]
        sums = np.array([(u * v).sum(axis=1) for u, v in held_out])
        counts = np.array([(u.any(axis=1) | v.any(axis=1)) * u.shape[1] for u, v in held_out])
        return Outcome(
            chosen[()],
            list(fitter.solver(((), chosen[()]), EXACT).earlier),
            validations[0],
            sums / np.where(counts > 0, counts, np.nan),
            sums.sum(axis=0) / np.maximum(counts.sum(axis=0), 1),
        )

    def validate(self, n_jobs: int | None = 1) -> Validation:
        """The held-out correlations of the first pair over the grid."""
        tasks: list[Task] = [((fold,), ()) for fold in range(len(self.folds))]
        fitter = self._fitter([out for out, _ in tasks])
        scores = run_jobs(fitter.score_grid, tasks, n_jobs=self.jobs(n_jobs))
        return self._compare([each[fold] for fold, each in enumerate(scores)])

    def jobs(self, n_jobs: int | None) -> int | None:
        small = sum(block.columns.size for block in self.blocks) < _WORK_FOR_THREADS
        return 1 if n_jobs is None and small else n_jobs

    def first_pairs(self, settings: Sequence[Setting]) -> list[Pair]:
        return self._fitter([()]).solver(((), ()), EXACT).solve(settings, EXACT)

    def _with_each_fold(self, out: HeldOut) -> list[tuple[int, HeldOut]]:
        others = [fold for fold in range(len(self.folds)) if fold not in out]
        return [(fold, tuple(sorted((*out, fold)))) for fold in others]

    def _fitter(self, held_out: list[HeldOut]) -> _Fitter:
        sets = sorted(set(held_out))
        rankings = screen(self.blocks[0].probes, self.blocks[1].probes, self.folds, sets)
        return _Fitter(self, dict(zip(sets, rankings)), self._grams)

    @cached_property
    def _grams(self) -> list[Floats] | None:
        width = sum(len(block.columns) for block in self.blocks)
        if self.blocks[0].columns.shape[1] < max(4 * width, _ROWS_TO_COMPRESS):
            return None
        return [cross_products(self.blocks, rows) for rows in self.folds]

    def _compare(self, parts: list[_Scores]) -> Validation:
        """Choose the fit with the fewest terms among those close to the best."""
        shape = 2, len(self.grid.forms), len(self.grid.left), -1
        u, v = np.concatenate([part.values for part in parts], axis=2).reshape(shape)
        rows = u.shape[2]
        # A fold in which neither score varies says nothing of their correlation.
        silent = [(part.values == 0).all(axis=2).reshape(shape) for part in parts]
        lengths = [part.values.shape[2] for part in parts]
        lost = sum(n * (a & b.transpose(0, 2, 1)) for n, (a, b) in zip(lengths, silent))
        correlation = u @ v.transpose(0, 2, 1) / np.maximum(rows - lost, 1)
        best = np.unravel_index(np.round(correlation, 9).argmax(), correlation.shape)
        reference = _influence(u[best[:2]], v[best[0], best[2]], correlation[best])
        error = np.empty(correlation.shape)
        for form, left in np.ndindex(error.shape[:2]):
            own = _influence(u[form, left], v[form], correlation[form, left, :, None])
            error[form, left] = np.sqrt(((own - reference) ** 2).sum(axis=1)) / rows
        sizes = np.median([part.sizes for part in parts], axis=0).reshape(shape)
        size = sizes[0] + sizes[1].transpose(0, 2, 1)
        near = correlation >= correlation[best] - _ERRORS * error - 1e-9
        near |= correlation[best] < _CHANCE / np.sqrt(rows)
        order = np.lexsort((-np.round(correlation, 9).ravel(), size.ravel(), ~near.ravel()))
        form, left, right = map(int, np.unravel_index(order[0], correlation.shape))
        return Validation(correlation, error, (form, left, right))


@dataclass(frozen=True)
class _Fitter:
    """Fits to the rows outside some folds."""

    search: Search
    rankings: dict[HeldOut, Ranking]
    grams: list[Floats] | None

    def solver(self, task: Task, accuracy: Accuracy) -> PairSolver:
        """The solver that follows one pair at each of the task's settings."""
        (out, settings), search = task, self.search
        inside = [fold for fold in range(len(search.folds)) if fold not in out]
        rows = np.sort(np.concatenate([search.folds[fold] for fold in inside]))
        gram = None if self.grams is None else np.sum([self.grams[i] for i in inside], axis=0)
        solver = PairSolver(search.blocks, search.capped, rows, gram, self.rankings[out])
        for setting in settings:
            solver = solver.after(solver.solve([setting], accuracy)[0])
        return solver

    def score_grid(self, task: Task) -> dict[int, _Scores]:
        solver = self.solver(task, ROUGH)
        return self._scores(solver.solve(self.search.grid.settings, ROUGH), solver.rows, task[0])

    def score_pairs(self, task: Task) -> _Scores:
        solver = self.solver(task, Accuracy(1e-3, 100))
        return self._scores(solver.earlier, solver.rows, task[0])[task[0][0]]

    def _scores(self, pairs: Sequence[Pair], trained: Ints, out: HeldOut) -> dict[int, _Scores]:
        scores = np.stack(pair_scores(self.search.blocks, pairs))
        sizes = np.array([[np.count_nonzero(each) for each in pair.chosen] for pair in pairs]).T
        known = scores.take(trained, axis=2)
        scores -= known.mean(axis=2, keepdims=True)
        # One wild row may add about 0.1 to a correlation, and no more.
        limit = max(3.0, np.sqrt(scores.shape[2] / 10)) * known.std(axis=2, keepdims=True)
        np.clip(scores, -limit, limit, out=scores)
        folds = self.search.folds
        return {f: _Scores(standardized(scores.take(folds[f], axis=2)), sizes) for f in out}


def pair_scores(blocks: tuple[Block, Block], pairs: Sequence[Pair]) -> list[Floats]:
    """By side: pair by row."""
    return [np.array([p.coefs[side] for p in pairs]) @ blocks[side].columns for side in (0, 1)]


def standardized(scores: Floats) -> Floats:
    """Mean zero and variance one along the last axis; a constant becomes zero."""
    deviations = scores - scores.mean(axis=-1, keepdims=True)
    spread = np.sqrt((deviations**2).mean(axis=-1, keepdims=True))
    return deviations / np.where(spread > 1e-10, spread, np.inf)


def _influence(u: Floats, v: Floats, correlation: Any) -> Floats:
    """Each row's influence on the correlation of two standardised scores."""
    return u * v - correlation / 2 * (u * u + v * v)


def _run(function: Callable[[Task], Any], tasks: list[Task], n_jobs: int | None) -> list[Any]:
    return list(progress(run_jobs(function, tasks, n_jobs=n_jobs), "Folds", len(tasks)))
