"""Standard errors for counts whose variance need not be a multiple of the family's."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from addmod.engine.compress import Observations
from addmod.engine.reference import Reference
from addmod.families.base import Family
from addmod.inference.uncertainty import BlockDiagonal, MeanUncertainty


def widened(
    uncertainty: MeanUncertainty, reference: Reference, family: Family, rows: Observations
) -> MeanUncertainty:
    """Raise the parametric terms' covariance to the sandwich's, where that is the larger.

    `rows` are the training rows, or a sample of them.
    """
    basis, refit, problem = reference.basis, reference.refit, reference.problem
    blocks, width = basis.with_fixed(refit.terms), basis.fixed.width
    if not width:
        return uncertainty
    coefs = np.zeros((width + 1, basis.width))
    coefs[0] = reference.coefs
    coefs[1:, basis.positions(blocks)] = refit.covariance[-width:] / refit.dispersion
    values = basis.values(blocks, coefs, rows)
    score, information = family.working(rows.response[0], rows.offset + values[0])
    influence = values[1:] * np.sqrt(problem.total_weight / rows.weights.sum())
    information = rows.weights * information
    squares = (rows.weights * score) ** 2 * problem.nobs / reference.residual_df
    # The sandwich is noisy, so a dispersion that rises with the mean gets a say too.
    trend = np.column_stack([np.ones(len(squares)), information / information.mean()])
    rising = trend @ np.linalg.lstsq(trend, squares / (information + 1e-300), rcond=None)[0]
    modelled = covariance = influence * (refit.dispersion * information) @ influence.T
    for variances in rising * information, squares:
        sizes, axes = np.linalg.eigh(influence * variances @ influence.T - covariance)
        covariance = covariance + axes * np.maximum(sizes, 0) @ axes.T

    parts = [uncertainty.covariance[at].copy() for at in range(len(uncertainty.covariance.sizes))]
    parts[-1][-width:, -width:] += covariance - modelled
    return replace(uncertainty, covariance=BlockDiagonal.of(parts))
