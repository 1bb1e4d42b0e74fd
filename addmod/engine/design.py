"""A basis on a set of rows: what the solvers multiply by, though no design matrix is stored."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from addmod.arrays import Floats, Ints
from addmod.engine.curvature import finish_curvature
from addmod.engine.sweeps import (
    Curvature,
    Layout,
    read_blocks,
    subtract_blocks,
)
from addmod.runtime.parallel import in_slices
from addmod.terms.basis import Basis, Rows
from addmod.terms.cells import fill_grams, group_rows
from addmod.terms.pieces import Kind, starts_of

_NO_ORDER = np.zeros((0, 0), np.uint16)


@dataclass(frozen=True)
class _Rows:
    covariates: Floats
    parametric: Floats


@dataclass(frozen=True)
class Design:
    basis: Basis
    layout: Layout
    rows: Rows | None  # None where the rows were compressed to a few with the same cross-products
    unit_weights: Floats  # under which the columns are orthonormal; empty if there are none

    @classmethod
    def on_rows(cls, basis: Basis, rows: Rows, unit_weights: Floats) -> Design:
        x, cells, terms = rows.covariates, basis.pieces.cells, len(basis)
        count = x.shape[1]
        order = np.empty((terms, count), np.uint16 if count <= 2**16 else np.uint32)
        ends = np.zeros(len(cells.low), np.int64)

        def group(begin: int, end: int) -> None:
            group_rows(
                cells, x, basis.variable, begin, end, np.empty(count, np.uint32), order, ends
            )

        in_slices(group, terms, work=order.size)
        blocks = basis.with_fixed(np.array(sorted(basis.products), np.int64))
        layout = _layout(basis, blocks, basis.columns(blocks, rows), x, order, ends)
        return cls(basis, layout, _Rows(x, rows.parametric), unit_weights)

    @classmethod
    def on_columns(cls, basis: Basis, columns: Floats, *, orthonormal: bool = False) -> Design:
        blocks, nothing = np.arange(len(basis) + 1), np.zeros((0, columns.shape[1]))
        layout = _layout(basis, blocks, columns, nothing, _NO_ORDER, blocks[:0])
        return cls(basis, layout, None, np.ones(columns.shape[1] * orthonormal))

    @property
    def row_count(self) -> int:
        return self.layout.dense.shape[1]

    @cached_property
    def has_local_terms(self) -> bool:
        """Whether some smoother is not symmetric, so that there is no objective."""
        return bool((self.basis.pieces.kind == Kind.LOCAL).any())

    @cached_property
    def widths(self) -> Ints:
        return np.diff(self.basis.starts)

    @cached_property
    def _largest_block(self) -> int:
        return int(4 * self.basis.pieces.cell_count.max(initial=0) + self.widths.max() + 1)

    def scratch(self, responses: int) -> Floats:
        return np.empty((4, responses * self._largest_block))

    def read(
        self, blocks: Ints, score: Floats, theta: Floats | None, out: Floats | None = None
    ) -> Floats:
        """Minus the gradient at `theta`, in the blocks' own places; `score` includes the weights.

        With no `theta`: the inner products of `score` with the orthonormal columns.
        """
        result = np.zeros((len(score), self.basis.width)) if out is None else out
        at = np.empty((len(score), 0)) if theta is None else theta

        def read(begin: int, end: int) -> None:
            read_blocks(self.layout, blocks[begin:end], score, at, self.scratch(len(score)), result)

        in_slices(read, len(blocks), work=len(blocks) * score.size)
        return result

    def values(self, blocks: Ints, theta: Floats) -> Floats:
        """The sum of the blocks' functions, for the solver's scaled coefficients."""
        out = np.zeros((len(theta), self.row_count))
        subtract_blocks(self.layout, blocks, theta, self.scratch(len(theta)), out)
        return np.negative(out, out=out)

    def columns(self, blocks: Ints) -> Floats:
        """The orthonormal columns themselves: column by row."""
        if self.rows is None:
            return self.layout.dense[self.basis.positions(blocks)]
        return self.basis.columns(blocks, self.rows)

    def add_curvature(self, old: Curvature | None, blocks: Ints, weights: Floats) -> Curvature:
        """`old`, with the curvature of those `blocks` that it lacks."""
        if old is None:
            count = len(self.widths)
            old = Curvature(np.full(count, -1), np.zeros(0), np.zeros(count))
        new = blocks[old.starts[blocks] < 0]
        if len(new) == 0:
            return old
        starts = len(old.values) + starts_of(self.widths[new] * (self.widths[new] + 1))
        values = np.concatenate([old.values, np.zeros(starts[-1] - starts[0])])
        old.starts[new] = starts[:-1]
        curvature, layout, pieces = (
            Curvature(old.starts, values, old.bound),
            self.layout,
            self.basis.pieces,
        )

        in_cells = new[layout.dense_row[new] < 0]

        def fill(begin: int, end: int) -> None:
            terms = in_cells[begin:end]
            sums = pieces.power_sums(terms, layout.x, layout.variable[terms], weights)
            readers, moments = (pieces.readers, pieces.reader_starts), self.scratch(1)[0]
            fill_grams(pieces.cells, *readers, terms, sums, moments, old.starts[terms], values)

        in_slices(fill, len(in_cells), work=2 * len(in_cells) * len(weights))
        fixed = len(self.basis)
        for block in new[layout.dense_row[new] >= 0]:
            columns = layout.dense[layout.dense_row[block] :][: self.widths[block]]
            gram, sums = (columns * weights) @ columns.T, columns @ weights
            if block == fixed:
                gram[:], sums[:] = np.linalg.pinv(gram, 1e-13, hermitian=True), 0.0
            values[old.starts[block] :][: gram.size + sums.size] = np.append(gram, sums)
        centred = self.rows is not None and self.basis.fixed.intercept
        finish_curvature(layout, new[new != fixed], weights.sum() * centred, curvature)
        return curvature


def _layout(
    basis: Basis, dense_blocks: Ints, dense: Floats, x: Floats, order: Ints, ends: Ints
) -> Layout:
    pieces, starts = basis.pieces, basis.starts
    dense_row = np.full(len(basis) + 1, -1)
    dense_row[dense_blocks] = starts_of(np.diff(starts)[dense_blocks])[:-1]
    scale = np.append(np.sqrt(pieces.gain), np.ones(basis.fixed.width))
    return Layout(
        starts,
        scale,
        dense_row,
        dense,
        x,
        basis.variable,
        order,
        ends,
        *pieces.cells,
        pieces.reader_starts,
        pieces.readers,
    )
