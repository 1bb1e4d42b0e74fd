"""How much of a given function each term could reproduce on its own."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from addmod.arrays import Floats, Ints
from addmod.engine.problem import Problem

_READ_AT_ONCE = 8


class Overlap:
    """Projections on every term of a problem, at the cost of one pass for each function."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.basis = problem, problem.design.basis
        self.terms = np.flatnonzero(self.basis.pieces.width > 0)
        self.owner = np.arange(len(self.basis)).repeat(self.basis.pieces.width)

    @cached_property
    def lengths(self) -> Floats:
        """Of the terms' columns: one, unless compressed rows carry a family's weights."""
        design, count = self.problem.design, len(self.owner)
        if design.rows is not None:
            return np.ones(count)
        lengths = np.linalg.norm(design.layout.dense[:count], axis=1)
        return np.where(lengths > 0, lengths, 1.0)

    @cached_property
    def emphasis(self) -> Floats:
        """By column: a weight that favours smooth shapes."""
        pieces = self.basis.pieces
        return pieces.gain / np.sqrt(np.maximum(pieces.roughness, 1))

    def by_term(self, values: Floats) -> Floats:
        return np.asarray(np.bincount(self.owner, values, len(self.basis)), float)

    def values(self, coefs: Floats) -> Floats:
        """The sum of all terms on the rows. `coefs` is function by column of the whole basis."""
        design = self.problem.design
        theta = coefs / np.where(design.layout.scale > 0, design.layout.scale, 1.0)
        return design.values(self.terms, np.ascontiguousarray(theta))

    def components(self, terms: Ints, coefs: Floats) -> Floats:
        """Each term's function on the rows. `coefs` spans the whole basis."""
        design, values = self.problem.design, np.empty((len(terms), self.problem.design.row_count))
        for row, term in enumerate(terms[:, None]):
            if design.rows is None:
                values[row] = coefs[self.basis.positions(term)] @ design.columns(term)
            else:
                values[row] = self.basis.values(term, coefs[None], design.rows)[0]
        return values

    def products(self, scores: Floats, terms: Ints | None = None) -> Iterator[Floats]:
        """Each score's inner products with the terms' columns, these scaled to length one."""
        for start in range(0, len(scores), _READ_AT_ONCE):
            some = np.ascontiguousarray(scores[start : start + _READ_AT_ONCE])
            read = self.problem.design.read(self.terms if terms is None else terms, some, None)
            yield from read[:, : len(self.owner)] / self.lengths

    def correlations(self, functions: Floats, terms: Ints | None = None) -> Iterator[Floats]:
        """Each function's correlations with the terms' columns."""
        weights = self.problem.weights
        sizes = np.sqrt(functions**2 @ weights)[:, None]
        return self.products(functions * weights / np.where(sizes > 0, sizes, 1.0), terms)

    def surprise(self, correlations: Floats) -> Floats:
        """By term: roughly minus the log of the chance of such correlations, for noise."""
        total = self.by_term(self.emphasis * correlations**2) * self.problem.nobs
        mean, spread = self._null_moments
        ratio = np.maximum(total / mean, 1.0)
        return mean**2 / spread * (ratio - 1 - np.log(ratio)) / 2

    @cached_property
    def _null_moments(self) -> tuple[Floats, Floats]:
        return self.by_term(self.emphasis) + 1e-12, self.by_term(self.emphasis**2) + 1e-12
