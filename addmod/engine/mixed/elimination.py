"""Solve the sparse system of the levels' effects, one factor after another.

A factor's own part is block diagonal, with a block for each level. The largest factor goes first.
One that it is nested in stays block diagonal, and whatever is crossed with it is solved densely.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from addmod.arrays import Floats, Ints
from addmod.engine.quadratic import cholesky
from addmod.limits import check_memory

Sparse = Any  # a scipy array in compressed rows
_VALUES_AT_ONCE = 2**21


class Factored:
    """A positive definite matrix, ready to solve."""

    logdet: float

    def solve(self, values: Floats) -> Floats:
        """`values` are a vector, or the columns of a matrix."""
        raise NotImplementedError

    def inverse_at(self, rows: Ints, columns: Ints) -> Floats:
        """Single entries of the inverse."""
        raise NotImplementedError

    def product_at(self, left: Sparse, rows: Ints, columns: Ints) -> Floats:
        """Single entries of `left` times the inverse."""
        owner, inner, values = _entries(left, rows)
        return _sums(owner, values * self.inverse_at(inner, columns[owner]), len(rows))

    def sandwich_at(self, left: Sparse, rows: Ints, others: Ints) -> Floats:
        """Single entries of `left` times the inverse times the transpose of `left`."""
        owner, inner, values = _entries(left, others)
        return _sums(owner, values * self.product_at(left, rows[owner], inner), len(rows))


def factor(matrix: Sparse, shapes: Sequence[tuple[int, int]]) -> Factored:
    """`shapes` gives each factor's number of levels, and of effects for a level."""
    (levels, width), size = shapes[0], shapes[0][0] * shapes[0][1]
    corner = matrix if len(shapes) == 1 else matrix[:size, :size]
    if corner.nnz <= size * width:
        rows = np.arange(size).repeat(np.diff(corner.indptr))
        if (rows // width == corner.indices // width).all():
            blocks = np.zeros((levels, width, width))
            blocks.reshape(size, width)[rows, corner.indices % width] = corner.data
            return _Blocks(blocks) if len(shapes) == 1 else _Eliminated(matrix, blocks, shapes[1:])
    return _Dense(matrix)


def block_diagonal(blocks: Floats) -> Sparse:
    from scipy.sparse import csr_array

    count, width, _ = blocks.shape
    size = count * width
    columns = np.arange(size).reshape(count, 1, width).repeat(width, axis=1)
    starts = np.arange(size + 1) * width
    return csr_array((blocks.ravel(), columns.ravel(), starts), (size, size))


class _Blocks(Factored):
    def __init__(self, blocks: Floats) -> None:
        self._width = blocks.shape[1]
        if self._width == 1:
            self._inverses, self.logdet = 1 / blocks, float(np.log(blocks).sum())
        else:
            self._inverses = np.asarray(np.linalg.inv(blocks), np.float64)
            self.logdet = float(np.linalg.slogdet(blocks)[1].sum())
        self.inverse = block_diagonal(self._inverses)

    def solve(self, values: Floats) -> Floats:
        return self.inverse @ values

    def inverse_at(self, rows: Ints, columns: Ints) -> Floats:
        width = self._width
        within = self._inverses.ravel()[rows * width + columns % width]
        return within * (rows // width == columns // width)


class _Eliminated(Factored):
    def __init__(self, matrix: Sparse, blocks: Floats, shapes: Sequence[tuple[int, int]]) -> None:
        self._size = size = blocks.shape[0] * blocks.shape[1]
        self._first, lower = _Blocks(blocks), matrix[size:]
        coupling = lower[:, :size]
        self._regression = self._first.inverse @ coupling.T.tocsr()
        self._rest = factor(lower[:, size:] - coupling @ self._regression, shapes)
        self.logdet = self._first.logdet + self._rest.logdet

    def solve(self, values: Floats) -> Floats:
        first = values[: self._size]
        rest = self._rest.solve(values[self._size :] - self._regression.T @ first)
        return np.concatenate([self._first.solve(first) - self._regression @ rest, rest])

    def inverse_at(self, rows: Ints, columns: Ints) -> Floats:
        low, high, size = np.minimum(rows, columns), np.maximum(rows, columns), self._size
        first, rest, out = high < size, low >= size, np.empty(len(rows))
        across = ~(first | rest)
        out[rest] = self._rest.inverse_at(low[rest] - size, high[rest] - size)
        out[across] = -self._rest.product_at(self._regression, low[across], high[across] - size)
        out[first] = self._first.inverse_at(low[first], high[first])
        out[first] += self._rest.sandwich_at(self._regression, low[first], high[first])
        return out


class _Dense(Factored):
    def __init__(self, matrix: Sparse) -> None:
        size = matrix.shape[0]
        what = f"crossed factors with {size:,} effects beside those of the largest"
        check_memory(40 * size**2, what, "Merge rare levels, or leave out a factor or its slopes.")
        self._factor = cholesky(matrix.toarray())
        self.logdet = 2 * float(np.log(self._factor.diagonal()).sum())

    def solve(self, values: Floats) -> Floats:
        from scipy.linalg.lapack import dpotrs

        return dpotrs(self._factor, values, lower=1)[0] if values.size else values

    def inverse_at(self, rows: Ints, columns: Ints) -> Floats:
        return self._inverse[rows, columns]

    def product_at(self, left: Sparse, rows: Ints, columns: Ints) -> Floats:
        out, step = np.empty(len(rows)), max(_VALUES_AT_ONCE // len(self._factor), 1)
        for start in range(0, left.shape[0] if len(rows) else 0, step):
            some = (rows >= start) & (rows < start + step)
            product = left[start : start + step] @ self._inverse
            out[some] = product[rows[some] - start, columns[some]]
        return out

    @cached_property
    def _inverse(self) -> Floats:
        from scipy.linalg.lapack import dpotri

        lower = dpotri(self._factor, lower=1)[0]
        return np.ascontiguousarray(lower + np.tril(lower, -1).T)


def _sums(owner: Ints, values: Floats, count: int) -> Floats:
    return np.asarray(np.bincount(owner, values, count), np.float64)


def _entries(matrix: Sparse, rows: Ints) -> tuple[Ints, Ints, Floats]:
    """Of each stored entry in `rows`: its row's place among them, its column and its value."""
    chosen = matrix[rows]
    return np.arange(len(rows)).repeat(np.diff(chosen.indptr)), chosen.indices, chosen.data
