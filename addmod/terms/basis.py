"""A model's columns as functions of the covariates. It holds no rows."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import numpy as np

from addmod.arrays import Bools, Floats, Ints
from addmod.records import storable
from addmod.runtime.parallel import in_slices
from addmod.terms.pieces import Kind, Pieces, runs
from addmod.terms.term import Term

# Rows are evaluated in blocks of this many, so that temporary arrays stay in the cache.
_BLOCK = 2**15


class Rows(Protocol):
    """Training rows or new ones: variable by row."""

    @property
    def covariates(self) -> Floats: ...
    @property
    def parametric(self) -> Floats: ...


@storable("fixed")
@dataclass(frozen=True)
class Fixed:
    """The intercept and the parametric columns, made orthonormal. The intercept stays first."""

    intercept: bool
    centre: Floats
    mixing: Floats
    estimable: Bools

    @property
    def width(self) -> int:
        return self.intercept + len(self.mixing)

    def columns(self, parametric: Floats) -> Floats:
        out = np.ones((self.width, parametric.shape[1]))
        out[int(self.intercept) :] = self.mixing @ (parametric - self.centre[:, None])
        return out

    def without_slopes(self, *, intercept: bool = True) -> Fixed:
        none = np.zeros(len(self.centre))
        return Fixed(intercept, none, np.zeros((0, len(none))), none > 0)

    @property
    def to_params(self) -> Floats:
        """The matrix that takes this block's coefficients to the intercept and the slopes."""
        if not self.intercept:
            return self.mixing.T
        first = np.append(1.0, -self.mixing @ self.centre)
        return np.vstack([first, np.pad(self.mixing.T, ((0, 0), (1, 0)))])


@storable("basis")
@dataclass(frozen=True)
class Basis:
    """Blocks of columns: one for each term, then the fixed block."""

    pieces: Pieces
    products: dict[int, Term]
    fixed: Fixed
    variable: Ints
    other: Ints  # a product's second variable, else -1
    keep: Bools
    unpenalized: Bools  # kept, and with no roughness penalty either

    def __len__(self) -> int:
        """The number of terms, which is also the fixed block's number."""
        return len(self.pieces)

    @cached_property
    def starts(self) -> Ints:
        return np.append(self.pieces.starts, self.pieces.starts[-1] + self.fixed.width)

    @property
    def width(self) -> int:
        return int(self.starts[-1])

    @property
    def is_orthonormal(self) -> bool:
        """Whether each block's columns are, on the training rows."""
        return all(product.is_orthonormal for product in self.products.values())

    @cached_property
    def is_alive(self) -> Bools:
        """By term: whether the data can determine any of its columns."""
        return np.bincount(self.pieces.owner, self.pieces.gain > 0, len(self)) > 0

    @property
    def is_candidate(self) -> Bools:
        """By term: whether it is subject to selection."""
        return self.is_alive & ~self.keep

    def span(self, block: int) -> slice:
        return slice(self.starts[block], self.starts[block + 1])

    def with_fixed(self, terms: Ints) -> Ints:
        return np.concatenate([terms, [len(self)]]).astype(np.int64)

    def positions(self, blocks: Ints) -> Ints:
        return runs(self.starts, blocks)

    def columns(
        self, blocks: Ints, rows: Rows, extrapolate: str = "level", out: Floats | None = None
    ) -> Floats:
        """The blocks' columns on `rows`: column by row."""
        widths = self.starts[blocks + 1] - self.starts[blocks]
        out = np.empty((widths.sum(), rows.covariates.shape[1])) if out is None else out
        for block, stop, width in zip(blocks, widths.cumsum(), widths):
            out[stop - width : stop] = 0.0
            self._add(block, rows, slice(None), None, out[stop - width : stop], extrapolate)
        return out

    def values(self, blocks: Ints, coefs: Floats, rows: Rows, extrapolate: str = "level") -> Floats:
        """The sum of some blocks on `rows`. `coefs` is response by column of the whole basis."""
        count = rows.covariates.shape[1]

        def evaluate(begin: int, end: int) -> Floats:
            parts = [np.zeros((len(coefs), 0))]
            for start in range(begin, end, _BLOCK):
                some = slice(start, min(start + _BLOCK, end))
                parts.append(np.zeros((len(coefs), some.stop - start)))
                for block in blocks:
                    self._add(block, rows, some, coefs[:, self.span(block)], parts[-1], extrapolate)
            return np.concatenate(parts, axis=1)

        return np.concatenate(in_slices(evaluate, count, work=count * len(blocks)), axis=1)

    def _add(
        self, block: int, rows: Rows, some: slice, mixing: Floats | None, out: Floats, how: str
    ) -> None:
        if block == len(self):
            columns = self.fixed.columns(rows.parametric[:, some])
        elif block in self.products:
            x, other = (rows.covariates[v[block], some] for v in (self.variable, self.other))
            product = self.products[block]
            out += (
                product.columns(x, other, how)
                if mixing is None
                else product.values(mixing, x, other, how)
            )
            return
        else:
            x = rows.covariates[self.variable[block], some]
            self.pieces.add_functions(block, x, mixing, out, how)
            return
        out += columns if mixing is None else mixing @ columns

    def take(self, terms: Ints) -> tuple[Basis, Ints]:
        """These terms alone, and the variables that they read, by which they are renumbered."""
        variable, other = self.variable[terms], self.other[terms]
        needed = np.union1d(variable, other[other >= 0])
        paired = np.flatnonzero(other >= 0).tolist()
        products = {new: self.products[terms[new]] for new in paired}
        basis = Basis(
            self.pieces.take(terms),
            products,
            self.fixed,
            np.searchsorted(needed, variable),
            np.where(other >= 0, np.searchsorted(needed, other), -1),
            self.keep[terms],
            self.unpenalized[terms],
        )
        return basis, needed

    def subset(self, terms: Ints) -> Basis:
        """These terms alone, on the same variables."""
        part = self.take(terms)[0]
        return replace(part, variable=self.variable[terms], other=self.other[terms])

    def joined(self, more: Basis) -> Basis:
        """With the terms of `more`, on the same variables, after its own."""
        added = {len(self) + term: product for term, product in more.products.items()}
        by_term = (
            np.concatenate([getattr(self, name), getattr(more, name)])
            for name in ("variable", "other", "keep", "unpenalized")
        )
        return Basis(self.pieces.joined(more.pieces), self.products | added, self.fixed, *by_term)

    def margins(self, term: int) -> tuple[Pieces, ...]:
        """The term's columns in each variable that it smooths."""
        if term in self.products:
            return self.products[term].margins
        return (self.pieces.take(np.array([term])),)

    def spline_of(self, term: int) -> Pieces | None:
        """The term's spline, if it is one in a single variable, with or without by=."""
        first, *others = self.margins(term)
        return first if not others and first.kind[0] in (Kind.SPLINE, Kind.CYCLIC) else None

    def covers(self, term: int, rows: Rows) -> Floats:
        """By row: what multiplies that spline."""
        if term in self.products:
            return self.products[term].covers(rows.covariates[self.other[term]])
        return np.ones(rows.covariates.shape[1])

    def knot_variances(self) -> Floats:
        """By column of the terms: see `Pieces.knot_variances`."""
        variances = self.pieces.knot_variances()
        for term, product in self.products.items():
            variances[self.span(term)] = product.knot_variances
        return variances

    def norms(self, coefs: Floats) -> Floats:
        """Each term's root mean square, response by term."""
        starts = self.pieces.starts
        squares = np.zeros((len(coefs), starts[-1] + 1))
        np.square(coefs[:, : starts[-1]], out=squares[:, :-1])
        return np.sqrt(np.add.reduceat(squares, starts, axis=1)[:, :-1]) * (self.pieces.width > 0)
