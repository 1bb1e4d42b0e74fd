"""Widen the learnt prior where classes are nearly separated.

The prior is learnt as if the curvature stayed put while the variances change. In truth a wider
prior gives a surer fit, whose rows have less curvature, and Laplace's approximation to the
evidence rewards that. Leaving it out makes the variances too small, and the probabilities timid.
This is the bias of penalised quasi-likelihood (Breslow and Lin, 1995).
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from addmod.arrays import Bools, Floats
from addmod.engine.coupled import ClassQuadratic
from addmod.engine.default_fit import AveragedFit
from addmod.engine.newton import Mode, find_mode
from addmod.engine.quadratic import Quadratic, cholesky

_STEP = 1e-2  # in the log of the variances
# The evidence's slope falls about as this power of the variances, wherever the bias matters.
_ELASTICITY = 0.25
_WIDEST = 30.0
_LEAST_DF_PER_ROW = 0.01  # The bias is of the order of this ratio.


def widened(fit: AveragedFit) -> AveragedFit:
    """With the variances of the terms on offer raised by the factor that undoes the bias."""
    mode, basis = fit.mode, fit.basis
    learnt = np.pad(basis.is_candidate[basis.pieces.owner], (0, basis.fixed.width))
    learnt = np.tile(learnt, len(fit.coefs))
    is_biased = fit.edf.sum() > _LEAST_DF_PER_ROW * mode.likelihood.rows.nobs
    if not (mode.likelihood.family.widens_prior and is_biased and learnt.any()):
        return fit
    factor = min(max(_slope_ratio(mode, learnt), 1.0) ** (1 / _ELASTICITY), _WIDEST)
    variances = mode.variances * np.where(learnt, factor, 1.0)
    wider = find_mode(mode.likelihood, fit.scales, mode.coefs, variances=variances)
    return replace(fit, mode=replace(wider, averaging=mode.averaging, inclusion=mode.inclusion))


def _slope_ratio(mode: Mode, learnt: Bools) -> float:
    """How many times more the evidence gains from wider variances, once curvature may change."""
    precisions, quadratic = mode.precisions, mode.likelihood.expand(mode.coefs)
    gradient = precisions * mode.coefs * learnt
    moved = mode.likelihood.expand(
        mode.coefs + _STEP * quadratic.posterior(precisions).solve(gradient)
    )
    fall = (_log_det(quadratic, precisions) - _log_det(moved, precisions)) / _STEP
    return 1 + fall / max(float(gradient @ mode.coefs), 1.0)


def _log_det(quadratic: Quadratic, precisions: Floats) -> float:
    """Of the posterior's precision, up to a term in `precisions` alone."""
    if isinstance(quadratic, ClassQuadratic):
        return sum(map(_log_det, quadratic.parts, precisions.reshape(len(quadratic.parts), -1)))
    if quadratic.root is None:
        factor = cholesky(quadratic.block(np.arange(len(precisions))), precisions)
    else:
        scaled = quadratic.root / np.sqrt(np.where(precisions > 0, precisions, 1e-4))[:, None]
        factor = cholesky(scaled.T @ scaled, 1.0)
    return 2 * float(np.log(factor.diagonal()).sum())
