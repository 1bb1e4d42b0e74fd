"""Separation: terms whose best effect is infinite, so that errors and tests mean nothing."""

from __future__ import annotations

import numpy as np

from addmod.arrays import Bools, Floats, Ints
from addmod.engine.default_fit import AveragedFit

_STEPS = 4
# Newton's method moves a diverging linear predictor by about one at every step.
_DIVERGING = 0.1
# On the link scale: a term that fits best so far out is held back by its prior alone.
_UNBOUNDED_TERM = 8.0
_LEAST_SHARE = 0.02


def separated_params(fit: AveragedFit, mixing: Floats | None = None) -> Bools:
    """By predictor, then by intercept and parametric column: whether its estimate is infinite.

    `mixing` gives the predictors that are reported, from those that are fitted.
    """
    mode, fixed = fit.mode, fit.basis.fixed
    likelihood, rows = mode.likelihood, mode.likelihood.rows.observations
    found = np.zeros((len(fit.coefs), len(fixed.to_params)), bool)
    if likelihood.family.is_linear or not np.isfinite(likelihood.family.largest_variance):
        return found.ravel()
    ranges = np.append([1.0] * fixed.intercept, np.ptp(rows.parametric, axis=1))
    quadratic = mode.quadratic
    for _ in range(_STEPS):
        coefs = quadratic.posterior(mode.precisions).mean
        step = mode.by_column(coefs - quadratic.coefs)[:, fit.basis.span(len(fit.basis))]
        moves = np.abs((step if mixing is None else mixing @ step) @ fixed.to_params.T) * ranges
        if moves.max(initial=0.0) < _DIVERGING or not np.isfinite(likelihood.deviance(coefs)):
            return found.ravel()
        quadratic = likelihood.expand(coefs)
    return (moves > 0.05 * moves.max()).ravel()


def separating_terms(fit: AveragedFit, bound: float = _UNBOUNDED_TERM) -> Ints:
    """The terms that, on some share of the rows, leave no doubt about the outcome."""
    likelihood = fit.mode.likelihood
    rows, family = likelihood.rows.observations, likelihood.family
    if family.is_linear or not np.isfinite(family.largest_variance) or len(fit.terms) == 0:
        return fit.terms[:0]
    weights = likelihood.curvature(fit.mode.coefs).weights / rows.weights
    certain = weights < np.exp(-bound) * fit.scales.information / rows.weights.sum() * 4
    if certain.mean() < _LEAST_SHARE:
        return fit.terms[:0]
    some = rows.take(np.flatnonzero(certain))
    blocks = np.flatnonzero(fit.edf[:-1] > 0.5)

    def share(block: int) -> Floats:
        values = fit.basis.values(np.array([block]), fit.coefs, some)
        return (np.abs(values).max(axis=0) > bound).sum() / len(certain)

    return fit.terms[[block for block in blocks.tolist() if share(block) > _LEAST_SHARE]]
