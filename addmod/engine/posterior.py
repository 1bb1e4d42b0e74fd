"""Weighted least squares with normal priors: its posterior, and its sandwich."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from addmod.arrays import Floats, Ints
from addmod.families.base import Family

# Keeps the system definite where columns are exact copies, relative to its diagonal.
_JITTER = 1e-11


@dataclass(frozen=True)
class Posterior:
    """Covariance and precisions are for a dispersion of one."""

    change: Floats  # from the starting coefficients to the mean
    mean: Floats
    covariance: Floats
    precisions: Floats
    squares: float  # of the weighted residuals
    residual_df: float  # the expected `squares`


def linearize(family: Family, y: Floats, eta: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The working weights and working residuals at `eta`."""
    if family.is_linear:
        return weights, y - eta
    score, information = family.working(y, eta)
    information = np.maximum(information, 1e-100)
    return weights * information, score / information


def solve_posterior(
    columns: Floats, weights: Floats, residual: Floats, start: Floats, precisions: Floats, nobs: int
) -> Posterior:
    """`residual` is that of the coefficients `start`. The rows may stand for `nobs` others."""
    rooted = columns * np.sqrt(weights)
    covariance = invert(rooted @ rooted.T + np.diag(precisions))
    change = covariance @ (columns @ (weights * residual) - precisions * start)
    shrinkage = covariance * precisions
    residual_df = nobs - len(start) + float(np.einsum("ab,ba->", shrinkage, shrinkage))
    squares = float((residual - change @ columns) ** 2 @ weights)
    return Posterior(change, start + change, covariance, precisions, squares, residual_df)


def invert(gram: Floats) -> Floats:
    """The inverse of a matrix of cross-products, which may be singular."""
    from scipy.linalg.lapack import dpotrf, dpotri

    if len(gram) == 0:
        return gram
    scale = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1.0))
    scale = np.outer(scale, scale)
    factor = dpotrf(gram / scale + _JITTER * np.eye(len(gram)), lower=1)[0]
    lower = dpotri(factor, lower=1, overwrite_c=1)[0]
    return (lower + np.tril(lower, -1).T) / scale


def score_spread(
    posterior: Posterior, columns: Floats, weights: Floats, residual: Floats, groups: Ints | None
) -> Floats:
    """The covariance of the score, from the rows' own residuals or, if given, their groups'.

    A fit shrinks its residuals, which is undone: rows by HC2, and groups by the jackknife.
    """
    rooted = columns * np.sqrt(weights)
    left = (residual - posterior.change @ columns) * np.sqrt(weights)
    reach = posterior.covariance @ rooted
    if groups is None:
        leverage = np.einsum("ai,ai->i", rooted, reach)
        scores = rooted * (left / np.sqrt(np.maximum(1 - leverage, 1e-3)))
        return scores @ scores.T
    order, sums = np.argsort(groups, kind="stable"), []
    for rows in np.split(order, np.flatnonzero(np.diff(groups[order])) + 1):
        own, back = rooted[:, rows], reach[:, rows].T
        if len(rows) <= len(own):
            sums.append(own @ np.linalg.solve(1.001 * np.eye(len(rows)) - back @ own, left[rows]))
        else:
            sums.append(np.linalg.solve(1.001 * np.eye(len(own)) - own @ back, own @ left[rows]))
    scores = np.array(sums)
    return scores.T @ scores
