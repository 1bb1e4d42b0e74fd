"""Tune each pair by repeated cross-validation, and score the whole procedure by nested folds."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import TypeVar

import numpy as np

from addmod.models.cca.choice import Validation
from addmod.models.cca.folds import Splits
from addmod.models.cca.pairs import EXACT, Pair, Setting
from addmod.models.cca.search import FoldFitter, FoldScores, Search, Task
from addmod.runtime.parallel import run_jobs
from addmod.runtime.progress import progress

Result = TypeVar("Result")

# Repeats double until the choice agrees this well with those of resampled folds.
_AGREEMENT = 0.95
_MOST_FITS = 160
_MOST_WORK = 5_000_000  # repeats times the entries of the blocks
# With fewer rows the held-out correlation depends on the folds, and is averaged over repeats.
_ROWS_FOR_ONE_REPEAT = 160
_MOST_NESTED_FITS = 150


@dataclass(frozen=True)
class Outcome:
    settings: tuple[Setting, ...]
    pairs: list[Pair]
    validation: Validation  # of the first pair
    folds: int
    held_out: list[FoldScores]  # of each pair, on rows that its screening and tuning never saw


class Tuner:
    def __init__(self, search: Search, splits: Splits, n_jobs: int | None) -> None:
        self._search, self._splits, self._jobs = search, splits, search.jobs(n_jobs)
        self._tunes = len(search.grid.settings) > 1
        self._folds = len(splits.partition(0))
        self._fitters: dict[int, FoldFitter] = {}
        scored = min(
            _ROWS_FOR_ONE_REPEAT**2 // search.nobs**2, 2 * _MOST_NESTED_FITS // self._folds**2
        )
        self._scored_repeats = max(scored, 1) if splits.is_random else 1

    def run(self, components: int) -> Outcome:
        settings: tuple[Setting, ...] = ()
        validations = []
        for _ in range(components):
            validations.append(self.validate(settings))
            settings += (validations[-1].setting,)
        pairs = self._fitter(0).solver(Task((), settings), EXACT).earlier
        repeats = map(self._fitter, range(self._scored_repeats))
        held_out = [fold for fitter in repeats for fold in self._nested(fitter, settings)]
        return Outcome(settings, list(pairs), validations[0], self._folds, held_out)

    def validate(self, earlier: tuple[Setting, ...] = ()) -> Validation:
        """The grid's held-out correlations, for the pair that follows those `earlier`."""
        least = most = self._scored_repeats
        if self._splits.is_random and self._tunes:
            most = min(_MOST_WORK // self._search.entries, _MOST_FITS // self._folds)
        generator = np.random.default_rng([self._splits.seed, 3])
        tasks = [Task((fold,), earlier) for fold in range(self._folds)]
        scores: list[FoldScores] = []
        done, repeats = 0, least
        while True:
            for repeat in range(done, repeats):
                found = self._run(self._fitter(repeat).score_grid, tasks)
                scores += [each[fold] for fold, each in enumerate(found)]
            validation = Validation.of(self._search.grid, scores)
            hopeless = validation.is_chance and repeats > 1
            if repeats >= most or hopeless or validation.agreement(generator) >= _AGREEMENT:
                return validation
            done, repeats = repeats, min(2 * repeats, most)

    def _nested(self, fitter: FoldFitter, settings: tuple[Setting, ...]) -> Iterator[FoldScores]:
        """Tune and fit again without each fold, and score that fold.

        The other folds do the tuning, so each fit without two folds serves twice.
        """
        folds = range(self._folds)
        chosen = [() if self._tunes else settings for _ in folds]
        for _ in settings if self._tunes else ():
            inner = [
                {g: Task((min(f, g), max(f, g)), chosen[f]) for g in folds if g != f} for f in folds
            ]
            tasks = sorted({task for each in inner for task in each.values()})
            scores = dict(zip(tasks, self._run(fitter.score_grid, tasks)))
            for fold, own in enumerate(inner):
                parts = [scores[task][other] for other, task in own.items()]
                chosen[fold] += (Validation.of(self._search.grid, parts).setting,)
        return self._run(fitter.score_pairs, [Task((fold,), chosen[fold]) for fold in folds])

    def _fitter(self, repeat: int) -> FoldFitter:
        if repeat not in self._fitters:
            sets: list[tuple[int, ...]] = [(fold,) for fold in range(self._folds)]
            if repeat == 0:
                sets.append(())  # for the fit to all rows
            if self._tunes and repeat < self._scored_repeats:
                sets += combinations(range(self._folds), 2)  # for the nested tuning
            fitter = FoldFitter.of(self._search, self._splits.partition(repeat), sets)
            self._fitters[repeat] = fitter
        return self._fitters[repeat]

    def _run(self, function: Callable[[Task], Result], tasks: Sequence[Task]) -> Iterator[Result]:
        return progress(run_jobs(function, tasks, n_jobs=self._jobs), "Folds", len(tasks))
