"""A test of whether a spline has too few knots: is there a pattern between them?"""

from __future__ import annotations

import numpy as np

from addmod.arrays import Floats, Ints
from addmod.engine.posterior import score_spread, solve_posterior
from addmod.engine.reference import Reference
from addmod.inference.block_tests import Evidence
from addmod.inference.row_sample import RowSample
from addmod.terms.basis import Basis
from addmod.terms.pieces import Kind, Pieces


def spline_of(basis: Basis, term: int) -> Pieces | None:
    """The term's spline, if it is one in a single variable, with or without by=."""
    if term in basis.products:
        product = basis.products[term]
        pieces = product.first if product.second is None else None
    else:
        pieces = basis.pieces.take(np.array([term]))
    return pieces if pieces and pieces.kind[0] in (Kind.SPLINE, Kind.CYCLIC) else None


def between_knot_pvalues(
    reference: Reference, sample: RowSample, splines: dict[int, Pieces]
) -> Floats:
    """By term: whether a bump and a wave in each span add to its unpenalised spline."""
    basis, rows = reference.basis, sample.rows
    weights, residual = sample.linearize(reference)
    pvalues = np.ones(len(splines))
    for at, (term, spline) in enumerate(splines.items()):
        extra = _bumps_and_waves(spline, rows.covariates[basis.variable[term]])
        if term in basis.products:
            by, level = rows.covariates[basis.other[term]], basis.products[term].level
            extra *= by if level < 0 else by == level
        own = basis.columns(np.array([term]), rows)
        columns = np.vstack([extra, own, np.ones(len(weights))])
        # A weak prior on the extra columns leaves their test as it is, and the residuals whole.
        precisions = np.append(extra**2 @ weights + 1e-9 * weights.sum(), np.zeros(len(own) + 1))
        start = np.zeros(len(columns))
        posterior = solve_posterior(columns, weights, residual, start, precisions, len(weights))
        if posterior.residual_df < 2 or posterior.squares <= reference.least_dispersion * len(
            weights
        ):
            continue
        spread = score_spread(posterior, columns, weights, residual, sample.groups)
        df = posterior.residual_df
        evidence = Evidence(posterior, posterior.squares / df, df, spread, sample.group_count)
        pvalues[at] = evidence.pvalue(slice(len(extra)), {len(extra) // 2: 0.6, len(extra): 0.4})
    return pvalues


def _bumps_and_waves(spline: Pieces, x: Floats) -> Floats:
    spans: Ints = np.flatnonzero(spline.inverse_width > 0)
    t = np.nan_to_num((x - spline.low[spans, None]) * spline.inverse_width[spans, None])
    bumps = np.where((t > 1e-9) & (t < 1 - 1e-9), t * (1 - t), 0.0)
    return np.vstack([bumps, bumps * (1 - 2 * t)])
