"""A test of whether a spline has too few knots: is there a pattern between them?"""

from __future__ import annotations

import numpy as np

from addmod.arrays import Floats, Ints
from addmod.engine.estimate import Estimate
from addmod.engine.quadratic import invert
from addmod.families.base import Family
from addmod.inference.block_tests import Evidence
from addmod.inference.sandwich import RowSample, summed_squares
from addmod.terms.finer import pattern_between_knots
from addmod.terms.pieces import Pieces


def between_knot_pvalues(
    fit: Estimate, family: Family, sample: RowSample, splines: dict[int, Pieces], quick: bool
) -> Floats:
    """By block: whether a bump and a wave in each span add to its unpenalised spline."""
    basis, rows = fit.basis, sample.rows
    eta = rows.predictor(basis, fit.coefs)
    curvature = family.curvature(rows.response, eta, rows.weights, expected=True)
    root = np.sqrt(curvature.weights) + 1e-100
    residual, pvalues = curvature.score[0] / root, np.ones(len(splines))
    rounding = 1e-26 * np.sum((eta * root) ** 2) + 1e-200
    for at, (block, spline) in enumerate(splines.items()):
        if quick:
            noise = curvature.weights * np.mean(residual**2)
            statistic, chance = pattern_between_knots(basis, block, rows, curvature.score, noise)
            if statistic < chance:
                continue
        extra = _bumps_and_waves(spline, rows.covariates[basis.variable[block]])
        extra *= basis.covers(block, rows)
        own = basis.columns(np.array([block]), rows)
        rooted = np.vstack([extra, own, np.ones(len(root))]) * root
        # A weak prior on the extra columns leaves their test as it is, and the residuals whole.
        gram, count = rooted @ rooted.T, len(extra)
        precisions = np.pad(gram.diagonal()[:count] + 1e-9 * gram[-1, -1], (0, len(own) + 1))
        inverse = invert(gram, precisions)
        mean = inverse @ (rooted @ residual)
        left, df = residual - mean @ rooted, len(root) - len(rooted) + 0.25 * count
        if df < 2 or left @ left <= rounding:
            continue
        dispersion = float(left @ left) / df
        seen = summed_squares(rooted * left, rooted, inverse, sample.clusters)
        sandwich = inverse @ (seen + dispersion * np.diag(precisions)) @ inverse
        accounts = dispersion, df, sandwich, sample.cluster_count
        evidence = Evidence(mean, inverse, precisions, *accounts)
        pvalues[at] = evidence.pvalue(np.arange(count), {count // 2: 0.6, count: 0.4})
    return pvalues


def _bumps_and_waves(spline: Pieces, x: Floats) -> Floats:
    spans: Ints = np.flatnonzero(spline.inverse_width > 0)
    t = np.nan_to_num((x - spline.low[spans, None]) * spline.inverse_width[spans, None])
    bumps = np.where((t > 1e-9) & (t < 1 - 1e-9), t * (1 - t), 0.0)
    return np.vstack([bumps, bumps * (1 - 2 * t)])
