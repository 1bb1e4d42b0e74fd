"""Tall data as a few rows with the same cross-products, for the penalised path.

Other families enter through their working response at some current coefficients.
"""

from __future__ import annotations

from itertools import chain

import numpy as np

from addmod.arrays import Floats, Ints
from addmod.data.cross_products import MOST_COLUMNS, CrossProducts
from addmod.engine.design import Design
from addmod.engine.problem import Problem
from addmod.families.base import Family
from addmod.families.gaussian import Gaussian
from addmod.runtime.grams import gram_root
from addmod.runtime.parallel import in_slices
from addmod.terms.basis import Basis
from addmod.terms.pieces import Kind


def pays_to_compress(basis: Basis, rows: int, folds: int, family: Family) -> bool:
    """Local smoothers are not symmetric, so cross-products do not describe them."""
    local = (basis.pieces.kind == Kind.LOCAL).any()
    if local or basis.width > MOST_COLUMNS or not family.adds_over_rows:
        return False
    least = max(basis.width * (8 + 3 * folds), 4000)
    # Another family compresses and fits again at each Newton step.
    return rows >= (least if family.is_linear else max(3 * least, 30_000))


def compressed_problem(
    basis: Basis, sums: CrossProducts, family: Family, coefs: Floats, *, information: float = 1.0
) -> tuple[Problem, Ints]:
    """A least-squares problem equivalent to the rows behind `sums`, and each new row's fold."""
    total = float(sums.weight.sum())

    def some_roots(begin: int, end: int) -> list[Floats]:
        return [_root(gram, total) for gram in sums.grams[begin:end]]

    roots = list(chain(*in_slices(some_roots, len(sums.grams), work=sums.grams.size)))
    rows, width = np.hstack(roots), basis.width
    columns, length = np.ascontiguousarray(rows[:width]), rows.shape[1]
    problem = Problem(
        Design.on_columns(basis, columns, orthonormal=family.is_linear and basis.is_orthonormal),
        Gaussian(),
        rows[width:] + coefs @ columns,
        np.ones(length),
        np.zeros(length),
        int(sums.nobs.sum()),
        total,
        orthonormal=False,
        information=information,
        stands_for=family,
        extra_deviance=float(sums.deviance.sum() / total - (rows[width:] ** 2).sum()),
    )
    return problem, np.repeat(np.arange(len(roots)), [root.shape[1] for root in roots])


def _root(gram: Floats, total: float) -> Floats:
    """Of `gram / total`, whatever the columns' units."""
    scale = np.sqrt(gram.diagonal())
    scale = np.where(scale > 0, scale, 1.0)
    root = gram_root(gram / np.outer(scale, scale))
    root *= scale[:, None] / np.sqrt(total)
    return root
