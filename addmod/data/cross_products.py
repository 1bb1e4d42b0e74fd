"""The cross-products of a basis, which add over blocks of rows wherever these are."""

from __future__ import annotations

from dataclasses import dataclass
from functools import reduce
from operator import add

import numpy as np

from addmod.arrays import Floats, Ints
from addmod.data.observations import Observations
from addmod.families.base import Family
from addmod.runtime.grams import weighted_gram
from addmod.runtime.parallel import in_slices, single_threaded_blas
from addmod.terms.basis import Basis
from addmod.terms.cell_pairs import add_cross_products

MOST_COLUMNS = 2000
_ROWS_AT_ONCE = 4096
_ROWS_IN_TABLES = 25_000, 100_000


@dataclass(frozen=True)
class CrossProducts:
    """By fold: the cross-products of all columns, and of the working residuals, which come last."""

    grams: Floats
    nobs: Ints
    weight: Floats
    deviance: Floats
    pearson: Floats

    def __add__(self, other: CrossProducts) -> CrossProducts:
        return CrossProducts(*(mine + vars(other)[name] for name, mine in vars(self).items()))


def cross_products(
    basis: Basis,
    rows: Observations,
    family: Family,
    coefs: Floats,
    folds: Ints | None = None,
    count: int = 1,
    *,
    expected: bool = True,
) -> CrossProducts:
    """One pass over `rows`, with residuals from `coefs`. `folds` numbers each row's fold."""
    size, total = basis.width + len(rows.response), len(rows.weights)
    tabled = _tabled_terms(basis, total // count)
    pieces, dense = basis.pieces.take(tabled), np.setdiff1d(np.arange(len(basis) + 1), tabled)
    split = len(pieces.gain)
    width = basis.width - split
    at_once = int(np.clip(total / 10, *_ROWS_IN_TABLES)) if len(tabled) else _ROWS_AT_ONCE
    spans = -(-total // (at_once * count))
    # The work is cut by fold too, so that a few long spans still share evenly among threads.
    jobs = [
        (total * k // spans, total * (k + 1) // spans, f)
        for k in range(spans)
        for f in range(count)
    ]
    order = np.argsort(np.r_[basis.positions(tabled), basis.positions(dense), basis.width : size])

    def of_jobs(begin: int, end: int) -> CrossProducts:
        sums = CrossProducts(
            np.zeros((count, size, size)), np.zeros(count, int), *np.zeros((3, count))
        )
        buffer = np.empty(0)
        for start, stop, fold in jobs[begin:end]:
            if folds is None:
                part = rows.view(slice(start, stop))
            else:
                part = rows.take(start + np.flatnonzero(folds[start:stop] == fold))
            length, gram = len(part.weights), sums.grams[fold]
            if len(buffer) < (size - split) * length:
                buffer = np.empty((size - split) * (length + 200))
            matrix = buffer[: (size - split) * length].reshape(size - split, length)
            basis.columns(dense, part, out=matrix[:width])
            fit = part.response, part.predictor(basis, coefs), part.weights
            curvature = family.curvature(*fit, expected=expected)
            weights = np.maximum(curvature.weights, 1e-100)
            matrix[width:] = curvature.score / weights
            if split:
                x = (part.covariates[each] for each in basis.variable[tabled])
                add_cross_products(pieces, x, weights, matrix, gram[:split])
            if (weights != 1).any():
                matrix *= np.sqrt(weights)
            gram[split:, split:] += matrix @ matrix.T
            sums.nobs[fold] += length
            sums.weight[fold] += part.weights.sum()
            sums.deviance[fold] += family.deviance(*fit).sum()
            sums.pearson[fold] += family.pearson(*fit)
        return sums

    with single_threaded_blas():
        sums = reduce(add, in_slices(of_jobs, len(jobs), work=total * size))
    for gram in sums.grams if split else ():
        gram[split:, :split] = gram[:split, split:].T
        gram[:] = gram[np.ix_(order, order)]
    return sums


def column_products(basis: Basis, rows: Observations, columns: Floats, weights: Floats) -> Floats:
    """`weighted_gram` of all the basis's `columns` on `rows`, from tables where that is quicker."""
    tabled = _tabled_terms(basis, len(weights))
    if len(tabled) == 0:
        return weighted_gram(columns, weights)
    pieces, own = basis.pieces.take(tabled), basis.positions(tabled)
    rest, gram = np.setdiff1d(np.arange(basis.width), own), np.empty((basis.width, basis.width))

    def of_rows(begin: int, end: int) -> Floats:
        x = (rows.covariates[each, begin:end] for each in basis.variable[tabled])
        out = np.zeros((len(own), basis.width))
        add_cross_products(pieces, x, weights[begin:end], columns[rest, begin:end], out)
        return out

    top = reduce(add, in_slices(of_rows, len(weights), work=len(weights) * len(tabled)))
    gram[np.ix_(own, np.r_[own, rest])] = top
    gram[np.ix_(rest, own)] = top[:, len(own) :].T
    gram[np.ix_(rest, rest)] = weighted_gram(columns[rest], weights)
    return gram


def _tabled_terms(basis: Basis, rows: int) -> Ints:
    """The terms whose cross-products are quicker from tables than from dense columns."""
    pieces = basis.pieces
    has_table = (pieces.cell_count > 0) & (pieces.cell_count <= 50)
    tabled = np.flatnonzero(has_table & (pieces.width >= 6))
    few_others = basis.width - pieces.width[tabled].sum() <= 100
    return tabled if few_others and rows >= _ROWS_IN_TABLES[0] // 4 else tabled[:0]
