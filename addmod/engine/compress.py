"""Tall data as a few rows with the same cross-products.

Cross-products add over blocks of rows, so the blocks may lie in memory or on a cluster.
Other families enter through their working response at some current coefficients.
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import chain

import numpy as np

from addmod.arrays import Floats, Ints
from addmod.engine.design import Design
from addmod.engine.problem import Problem, starting_coefs
from addmod.families.base import Family
from addmod.runtime.parallel import in_slices, single_threaded_blas
from addmod.terms.basis import Basis
from addmod.terms.cell_pairs import cell_cross_products
from addmod.terms.pieces import Kind

MOST_COLUMNS = 2000
_ROWS_AT_ONCE = 4096
_ROWS_IN_TABLES = 25_000, 100_000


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

    def start(self, basis: Basis, family: Family) -> tuple[Floats, float]:
        """Coefficients that fit the mean, and the mean information there."""
        weights, fixed = self.weights / self.weights.sum(), basis.span(len(basis))
        coefs, columns = (
            np.zeros((len(self.response), basis.width)),
            basis.fixed.columns(self.parametric),
        )
        coefs[:, fixed] = starting_coefs(family, columns, self.response, weights, self.offset)
        if family.is_linear:
            return coefs, 1.0
        eta = self.offset + coefs[:, fixed] @ columns
        return coefs, float(family.working(self.response, eta)[1][0] @ weights)


def pays_to_compress(basis: Basis, rows: int, folds: int, family: Family) -> bool:
    """Local smoothers are not symmetric, so cross-products do not describe them."""
    if (basis.pieces.kind == Kind.LOCAL).any() or basis.width > MOST_COLUMNS:
        return False
    least = max(basis.width * (8 + 3 * folds), 4000)
    # Another family compresses and fits again at each Newton step.
    return rows >= (least if family.is_linear else max(3 * least, 30_000))


@dataclass(frozen=True)
class CrossProducts:
    """By fold: the cross-products of all columns, and of the working residuals, which come last."""

    grams: Floats
    nobs: Ints
    weight: Floats
    deviance: Floats

    def __add__(self, other: CrossProducts) -> CrossProducts:
        return CrossProducts(*(mine + vars(other)[name] for name, mine in vars(self).items()))


def cross_products(
    basis: Basis, rows: Observations, family: Family, coefs: Floats, folds: Ints | None, count: int
) -> CrossProducts:
    """One pass over `rows`, with residuals from `coefs`. `folds` numbers each row's fold."""
    size, total = basis.width + len(rows.response), len(rows.weights)
    tabled = _tabled_terms(basis, total // count)
    pieces, dense = basis.pieces.take(tabled), np.setdiff1d(np.arange(len(basis) + 1), tabled)
    width = basis.width - len(pieces.gain)
    used = basis.with_fixed(np.flatnonzero(basis.norms(coefs).any(axis=0)))
    at_once = int(np.clip(total / 10, *_ROWS_IN_TABLES)) if len(tabled) else _ROWS_AT_ONCE
    spans = -(-total // (at_once * count))
    # The work is cut by fold too, so that a few long spans still share evenly among threads.
    jobs = [
        (total * k // spans, total * (k + 1) // spans, f)
        for k in range(spans)
        for f in range(count)
    ]
    order = np.argsort(np.r_[basis.positions(tabled), basis.positions(dense), basis.width : size])

    def reduce(begin: int, end: int) -> CrossProducts:
        sums = CrossProducts(
            np.zeros((count, size, size)), np.zeros(count, int), *np.zeros((2, count))
        )
        buffer, split = np.empty(0), len(pieces.gain)
        for start, stop, fold in jobs[begin:end]:
            some = slice(start, stop)
            part = rows.take(some if folds is None else start + np.flatnonzero(folds[some] == fold))
            length, gram = len(part.weights), sums.grams[fold]
            if len(buffer) < (size - split) * length:
                buffer = np.empty((size - split) * (length + 200))
            matrix = buffer[: (size - split) * length].reshape(size - split, length)
            basis.columns(dense, part, out=matrix[:width])
            eta = part.offset + basis.values(used, coefs, part)
            if family.is_linear:
                matrix[width:], weights = part.response - eta, part.weights
            else:
                score, information = family.working(part.response, eta)
                information = np.maximum(information[0], 1e-100)
                matrix[width:], weights = score / information, part.weights * information
            if split:
                x = part.covariates, basis.variable[tabled]
                gram[:split] += cell_cross_products(
                    pieces, *x, np.ascontiguousarray(weights), matrix
                )
            if (weights != 1).any():
                matrix *= np.sqrt(weights)
            gram[split:, split:] += matrix @ matrix.T
            sums.nobs[fold] += length
            sums.weight[fold] += part.weights.sum()
            sums.deviance[fold] += family.deviance(part.response, eta).sum(axis=0) @ part.weights
        for gram in sums.grams if split else ():
            gram[split:, :split] = gram[:split, split:].T
            gram[:] = gram[np.ix_(order, order)]
        return sums

    with single_threaded_blas():
        first, *others = in_slices(reduce, len(jobs), work=total * size)
    return sum(others, first)


def _tabled_terms(basis: Basis, rows: int) -> Ints:
    """The terms whose cross-products are quicker from tables than from dense columns."""
    pieces = basis.pieces
    tabled = np.flatnonzero(
        (pieces.width >= 6) & (pieces.cell_count > 0) & (pieces.cell_count <= 50)
    )
    few_others = basis.width - pieces.width[tabled].sum() <= 100
    return tabled if few_others and rows >= _ROWS_IN_TABLES[0] // 4 else tabled[:0]


def compressed_problem(
    basis: Basis, sums: CrossProducts, family: Family, coefs: Floats, *, information: float = 1.0
) -> tuple[Problem, Ints]:
    """A least-squares problem equivalent to the rows behind `sums`, and each new row's fold."""
    total = float(sums.weight.sum())

    def some_roots(begin: int, end: int) -> list[Floats]:
        return [_root(gram / total) for gram in sums.grams[begin:end]]

    roots = list(chain(*in_slices(some_roots, len(sums.grams), work=sums.grams.size)))
    rows, width = np.hstack(roots), basis.width
    columns, length = np.ascontiguousarray(rows[:width]), rows.shape[1]
    problem = Problem(
        Design.on_columns(basis, columns, orthonormal=family.is_linear),
        Family(),
        rows[width:] + coefs @ columns,
        np.ones(length),
        np.zeros(length),
        int(sums.nobs.sum()),
        total,
        orthonormal=False,
        information=information,
        has_free_scale=family.has_free_scale,
        may_be_overdispersed=family.name != "binomial" or total > 1.5 * sums.nobs.sum(),
        extra_deviance=float(sums.deviance.sum() / total - (rows[width:] ** 2).sum()),
    )
    return problem, np.repeat(np.arange(len(roots)), [root.shape[1] for root in roots])


def _root(gram: Floats) -> Floats:
    """A matrix R, with as few columns as can be, such that R R' = `gram`."""
    from scipy.linalg.lapack import dpstrf

    scale = np.sqrt(gram.diagonal())
    scale = np.where(scale > 0, scale, 1.0)
    factor, pivots, rank, _ = dpstrf(gram / np.outer(scale, scale), lower=1)
    root = np.empty((len(gram), rank))
    root[pivots - 1] = np.tril(factor)[:, :rank]
    return root * scale[:, None]
