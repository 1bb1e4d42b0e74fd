"""The arrays of a regression, and passes over them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from addmod.arrays import Floats, Ints
from addmod.terms.basis import Basis

# Checks that need rows, and not just sums, use a sample of this many.
MOST_SAMPLED_ROWS = 50_000


@dataclass(frozen=True)
class Observations:
    """Some rows of a regression. Matrices are variable by row."""

    covariates: Floats
    parametric: Floats
    response: Floats
    weights: Floats
    offset: Floats

    def take(self, rows: Ints | slice) -> Observations:
        x, fixed, y = (
            np.ascontiguousarray(each[:, rows])
            if isinstance(rows, slice)
            else each.take(rows, axis=1)
            for each in (self.covariates, self.parametric, self.response)
        )
        return Observations(x, fixed, y, self.weights[rows], self.offset[rows])

    def view(self, rows: slice) -> Observations:
        """With no copy made, so that only each single variable is contiguous."""
        return Observations(*(each[..., rows] for each in vars(self).values()))

    def thinned(self, count: int) -> Observations:
        """About so many rows, evenly spread along the response; or all, if there are no more."""
        if (step := len(self.weights) // count) < 2:
            return self
        return self.take(np.lexsort([*self.covariates[:2], self.response[0]])[::step])

    def predictor(self, basis: Basis, coefs: Floats) -> Floats:
        """`coefs` is predictor by column of `basis`."""
        used = np.flatnonzero(basis.norms(coefs).any(axis=0))
        return self.offset + basis.values(basis.with_fixed(used), coefs, self)


class Rows:
    """Unless `complete`, `observations` are a sample, and only `total` sees all rows."""

    complete = True

    def __init__(self, observations: Observations) -> None:
        self.observations, self.nobs = observations, len(observations.weights)

    def total(self, function: Callable[..., Any], folds: Any = None) -> Any:
        """The sum of `function` over blocks of rows. It must pickle, and its values must add.

        With `folds`, it also gets each row's fold as `folds=`.
        """
        if folds is None:
            return function(self.observations)
        numbers = folds if isinstance(folds, np.ndarray) else folds.numbers()
        return function(self.observations, folds=numbers)
