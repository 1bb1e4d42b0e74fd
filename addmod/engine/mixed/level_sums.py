"""Sums of a basis' columns over the rows of each level, without forming the columns."""

from __future__ import annotations

import numpy as np

from addmod.arrays import Floats, Ints
from addmod.data.observations import Observations
from addmod.engine.mixed.elimination import Sparse
from addmod.runtime.compiled import bare_kernel
from addmod.terms.basis import Basis


class LevelSums:
    """It places the rows in the terms' cells once, for sums under any weights."""

    def __init__(self, basis: Basis, rows: Observations) -> None:
        simple = np.flatnonzero((basis.other < 0) & (basis.pieces.width > 0))
        pieces, shape = basis.pieces.take(simple), (len(simple), len(rows.weights))
        cell, position = np.empty(shape, np.uint32), np.empty(shape)
        pieces.place_rows((rows.covariates[at] for at in basis.variable[simple]), cell, position)
        self._cell, self._position = cell.T.copy(), position.T.copy()
        by_cell = (pieces.term_cubics(term).transpose(1, 2, 0) for term in range(len(simple)))
        self._cubics = np.concatenate([np.zeros(0), *(each.ravel() for each in by_cell)])
        self._terms = np.column_stack(
            [pieces.cells.cubic_starts[:-1], basis.starts[simple], pieces.width]
        )
        self._basis, self._rows = basis, rows
        self._others = basis.with_fixed(np.flatnonzero(basis.other >= 0))

    def __call__(self, left: Sparse) -> Floats:
        """`left` is level by row, and the result level by column."""
        basis, out = self._basis, np.zeros((left.shape[0], self._basis.width))
        entries = left.indptr.astype(np.int64), left.indices.astype(np.int64, copy=False), left.data
        _add_sums(*entries, self._cell, self._position, self._terms, self._cubics, out)
        for block in self._others[:, None]:
            out[:, basis.span(block[0])] = left @ basis.columns(block, self._rows).T
        return out


@bare_kernel
def _add_sums(
    starts: Ints,
    rows: Ints,
    weights: Floats,
    cell: Ints,
    position: Floats,
    terms: Ints,
    cubics: Floats,
    out: Floats,
) -> None:
    """A row of `terms` has the term's first cubic, first column and width."""
    for level in range(len(out)):
        for entry in range(starts[level], starts[level + 1]):
            row, w0 = rows[entry], weights[entry]
            for term in range(len(terms)):
                t, width = position[row, term], terms[term, 2]
                first = terms[term, 0] + 4 * width * cell[row, term]
                own, w1 = out[level, terms[term, 1] :], w0 * t
                w2, a, b = w1 * t, cubics[first:], cubics[first + width :]
                w3, c, d = w2 * t, cubics[first + 2 * width :], cubics[first + 3 * width :]
                for j in range(width):
                    own[j] += w0 * a[j] + w1 * b[j] + w2 * c[j] + w3 * d[j]
