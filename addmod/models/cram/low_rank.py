"""Ranks, singular values and degrees of freedom of the terms' curves over several responses.

Columns are orthonormal, so the coefficients have the singular values of the curves over sqrt(n).
`coefs` is response by column of `terms`, and perhaps of the fixed block after them.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from addmod.arrays import Floats, Ints
from addmod.terms.basis import Basis
from addmod.terms.pieces import starts_of

_ROUNDING = 1e-9


def shrink_singular_values(matrix: Floats, by: float) -> Floats:
    """The proximal step of the nuclear norm."""
    if by == 0 or matrix.size == 0:
        return matrix
    if len(matrix) > matrix.shape[1]:
        return shrink_singular_values(matrix.T, by).T
    squares, vectors = np.linalg.eigh(matrix @ matrix.T)
    if squares[-1] > 1e6 * by**2:  # Squaring has cost the small values their digits.
        vectors, values, _ = np.linalg.svd(matrix, full_matrices=False)
        squares = values**2
    above = squares > by**2
    vectors = vectors[:, above]
    return (vectors * (1 - by / np.sqrt(squares[above]))) @ (vectors.T @ matrix)


def singular_values(matrices: Floats) -> Floats:
    return np.asarray(np.linalg.svd(matrices, compute_uv=False), float)


def numerical_rank(values: Floats) -> Ints:
    """The count of singular values, largest first along the last axis, that are not rounding."""
    return (values > _ROUNDING * values[..., :1]).sum(axis=-1)


def term_singular_values(widths: Ints, coefs: Floats) -> Iterator[tuple[Ints, Floats]]:
    """For terms of like width: their places, and a row of singular values for each."""
    starts, sizes = starts_of(widths), np.ceil(np.log2(np.maximum(widths, 1)))
    for size in np.unique(sizes):
        alike = np.flatnonzero(sizes == size)
        steps = np.arange(widths[alike].max())
        inside = steps < widths[alike, None]
        blocks = coefs[:, (starts[alike, None] + steps) * inside] * inside
        yield alike, singular_values(blocks.transpose(1, 0, 2))


def term_ranks(basis: Basis, terms: Ints, coefs: Floats) -> Ints:
    ranks = np.zeros(len(terms), np.int64)
    for alike, values in term_singular_values(basis.pieces.width[terms], coefs):
        ranks[alike] = numerical_rank(values)
    return ranks


def stack(basis: Basis, terms: Ints, coefs: Floats) -> Floats:
    """The columns of the terms that the penalty acts on."""
    return coefs[:, np.flatnonzero((~basis.keep[terms]).repeat(basis.pieces.width[terms]))]


def shrunk_df(values: Floats, lam: float, trace: float, responses: int) -> float:
    """The freedom of a matrix of curves whose singular values were shrunk by `lam` to `values`.

    Each value is free, and the directions that go with it are shrunk as much as it was.
    """
    values = values[: numerical_rank(values)]
    rank = len(values)
    outside = max(trace - rank, 0) + responses - rank
    sums = values + values[:, None]
    shares = sums / (sums + 2 * lam)
    own = shares.trace()
    return float(min(rank, trace) + outside * own + (rank * (rank - 1) + shares.sum() - own) / 2)
