"""The random splits of a CCA: repeated folds, halves, and shuffles."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from addmod.arrays import Ints
from addmod.data.copies import find_copies, row_hashes
from addmod.data.folds import fold_groups, make_folds
from addmod.data.order import content_order
from addmod.errors import DataError, OptionError, check_count
from addmod.formula import DesignFrame
from addmod.limits import check_limit

_LEAST_FOLDS = 3  # one to score, one to tune and one to fit
_MOST_FOLDS = 20
_LEAST_ROWS = 3


@dataclass(frozen=True)
class Splits:
    """`folds` and `seed` as the user gave them. No split depends on the order of the rows."""

    frame: DesignFrame
    folds: Any
    seed: int

    @classmethod
    def of(cls, frame: DesignFrame, folds: Any, seed: int) -> Splits:
        kept = list(folds) if isinstance(folds, Iterator) else folds
        return cls(frame, kept, check_count("seed", seed, least=0))

    @cached_property
    def groups(self) -> Ints | None:
        """Each row's group, if `folds` names groups."""
        return fold_groups(self.frame, self.folds)

    @cached_property
    def units(self) -> Ints:
        """Each row's independent unit: its group, or else itself with any copies of it."""
        if self.groups is not None:
            return self.groups
        terms, x = self.frame.terms, self.frame.covariates
        left, right = (row_hashes(x[terms.variable[side]]) for side in (terms.left, ~terms.left))
        # Equal rows are no copies where each side's values also recur with others, as scores do.
        found = find_copies(left, right), find_copies(right, left), np.arange(len(left))
        labels = next(each for each in found if each is not None)
        return pd.factorize(labels[self._order])[0][np.argsort(self._order)]

    @property
    def is_random(self) -> bool:
        """Whether each repeat has other folds."""
        groups = self.groups
        return self._counted or (groups is not None and groups.max() >= len(self.partition(0)))

    def partition(self, repeat: int) -> list[Ints]:
        """The rows of each fold."""
        if self._counted:
            self._check_count()
        seed = int(np.random.default_rng([self.seed, repeat]).integers(2**31))
        # Stratified folds would each tell something of the others' link between the two sides.
        numbers = make_folds(self.frame, self.folds, seed, stratified=False).numbers()
        if numbers is None:
            raise OptionError("For CCA, folds must hold out each row once, as KFold does.")
        sizes = np.bincount(numbers)
        reason = "Each two are held out together."
        check_limit(len(sizes), _MOST_FOLDS, "The number of folds", reason)
        if len(sizes) < _LEAST_FOLDS or sizes.min() < _LEAST_ROWS:
            raise DataError(
                f"CCA needs at least {_LEAST_FOLDS} folds of {_LEAST_ROWS} rows each, and these "
                f"are {len(sizes)}, the smallest of {sizes.min()}. Merge small groups, or pass a "
                "count."
            )
        return [np.flatnonzero(numbers == fold) for fold in range(len(sizes))]

    def halves(self, count: int, seed: int) -> Iterator[list[Ints]]:
        """Random cuts of the rows in two. No unit is cut."""
        generator = np.random.default_rng([seed, 4])
        for _ in range(count):
            half = generator.permutation(self.units.max() + 1)[self.units] % 2
            yield [np.flatnonzero(half == each) for each in (0, 1)]

    def shuffles(self, strata: Ints, count: int, seed: int) -> Iterator[Ints]:
        """Random permutations of the rows within each stratum. Copies of a row move as one."""
        generator, units = np.random.default_rng([seed, 1]), self.units
        if self.groups is not None:
            units = np.argsort(self._order)
        leaders = np.unique(units, return_index=True)[1]
        order = np.argsort(strata[leaders], kind="stable")
        for _ in range(count):
            rows = np.empty_like(leaders)
            rows[order] = leaders[np.lexsort((generator.random(len(leaders)), strata[leaders]))]
            yield rows[units]

    @property
    def _counted(self) -> bool:
        return isinstance(self.folds, Real)

    @cached_property
    def _order(self) -> Ints:
        return content_order(self.frame)

    def _check_count(self) -> None:
        count, rows = check_count("folds", self.folds, least=_LEAST_FOLDS), self.frame.nobs
        if rows < _LEAST_ROWS * count:
            least = _LEAST_ROWS * _LEAST_FOLDS
            remedy = "Pass fewer folds." if rows >= least else f"CCA needs {least} rows."
            raise DataError(f"{rows} rows are too few for {count} folds. {remedy}")
