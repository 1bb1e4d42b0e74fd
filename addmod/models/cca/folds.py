"""Folds for CCA, and the shuffles of its permutation test."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from numbers import Integral

import numpy as np
import pandas as pd

from addmod.arrays import Ints
from addmod.data.folds import content_order, deal, make_folds
from addmod.errors import DataError, OptionError, check_count
from addmod.formula import DesignFrame
from addmod.limits import check_limit

_LEAST_FOLDS = 3  # one to score, one to tune and one to fit
_MOST_FOLDS = 20
_LEAST_ROWS = 3
_FEW_ROWS = 100
_ROWS_TO_SCORE = 320
_MOST_DEALS = 8


@dataclass(frozen=True)
class Partition:
    folds: list[Ints]  # the rows of each
    order: Ints  # the rows by content, group after group
    groups: Ints | None  # of each row in `order`

    def shuffles(self, count: int, seed: int) -> Iterator[Ints]:
        """Random permutations of the rows. No row leaves its group."""
        generator = np.random.default_rng([seed, 1])
        groups = np.zeros(len(self.order)) if self.groups is None else self.groups
        for _ in range(count):
            rows = np.empty_like(self.order)
            rows[self.order] = self.order[np.lexsort((generator.random(len(rows)), groups))]
            yield rows


def further_partitions(frame: DesignFrame, folds: object, seed: int) -> list[Partition]:
    """On few rows a held-out correlation depends on the deal, so it is averaged over several."""
    if not isinstance(folds, Integral) or frame.nobs >= _FEW_ROWS:
        return []
    deals = min(_MOST_DEALS, _ROWS_TO_SCORE // frame.nobs, _MOST_FOLDS**2 // int(folds) ** 2)
    seeds = np.random.default_rng([seed, 3]).integers(2**31, size=max(deals - 1, 0))
    return [make_partition(frame, folds, each) for each in seeds.tolist()]


def make_partition(frame: DesignFrame, folds: object, seed: int) -> Partition:
    order, groups = content_order(frame), None
    if isinstance(folds, Integral | float):
        count = check_count("folds", folds, least=_LEAST_FOLDS)
        if frame.nobs < _LEAST_ROWS * count:
            least = _LEAST_ROWS * _LEAST_FOLDS
            remedy = "Pass fewer folds." if frame.nobs >= least else f"CCA needs {least} rows."
            raise DataError(f"{frame.nobs} rows are too few for {count} folds. {remedy}")
        # Stratified folds would each tell something of the others' link between the two sides.
        numbers = deal(np.random.default_rng([seed, 2]).permutation(order), count, seed)
    else:
        given = make_folds(frame, folds, seed).numbers()
        if given is None:
            raise OptionError("For CCA, folds must hold out each row once, as KFold does.")
        numbers = given
        if isinstance(folds, str) or not hasattr(folds, "split"):
            labels = (
                frame.column(folds) if isinstance(folds, str) else np.asarray(folds)[frame.used]
            )
            codes = pd.factorize(labels, sort=True)[0]
            order = order[np.argsort(codes[order], kind="stable")]
            groups = codes[order]
    sizes = np.bincount(numbers)
    check_limit(len(sizes), _MOST_FOLDS, "The number of folds", "Each two are held out together.")
    if len(sizes) < _LEAST_FOLDS or sizes.min() < _LEAST_ROWS:
        raise DataError(
            f"CCA needs at least {_LEAST_FOLDS} folds of {_LEAST_ROWS} rows each, and these are "
            f"{len(sizes)}, the smallest of {sizes.min()}. Merge small groups, or pass a count."
        )
    return Partition([np.flatnonzero(numbers == f) for f in range(len(sizes))], order, groups)
