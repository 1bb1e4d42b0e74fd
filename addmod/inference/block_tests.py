"""Tests that some coefficients are zero."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from addmod.arrays import Floats, Ints
from addmod.engine.quadratic import invert

# Stands for infinite degrees of freedom, which scipy's F distribution does not take.
KNOWN_SCALE_DF = 1e8


@dataclass(frozen=True)
class Evidence:
    """A posterior with two accounts of its noise: the family's, and the residuals' own.

    A test must pass under both. The first fails if the variance is misjudged, and the second if
    a few rows carry a term, but they seldom fail together.
    """

    mean: Floats
    inverse: Floats  # the covariance at a dispersion of one
    precisions: Floats
    dispersion: float
    df: float
    sandwich: Floats
    groups: int | None = None
    excess: Floats | None = None  # covariance that the family's account may lack

    def pvalue(self, own: Ints, shares: dict[int, float]) -> float:
        """Test the first coefficients of `own`. `shares` parts the level among their counts."""
        square = np.ix_(own, own)
        undo, prior = invert(self.inverse[square]), np.diag(self.precisions[own])
        score, modelled = undo @ self.mean[own], self.dispersion * (undo - prior)
        if self.excess is not None:
            modelled = modelled + undo @ self.excess[square] @ undo
        observed = undo @ self.sandwich[square] @ undo - self.dispersion * prior
        floor = 1e-8 * self.dispersion * undo.diagonal()
        pvalues = [
            self.joint_pvalue(
                score[:count], modelled[:count, :count], observed[:count, :count], floor[:count]
            )
            for count in shares
        ]
        return _weighted_simes(np.array(pvalues), np.array(list(shares.values())))

    def joint_pvalue(
        self, values: Floats, modelled: Floats, observed: Floats, floor: Floats
    ) -> float:
        """Of `values` against zero. A direction with a variance below `floor` is no evidence."""
        from scipy.special import fdtrc

        unit = 1 / np.sqrt(floor + 1e-300)
        sizes, axes = np.linalg.eigh(modelled * np.outer(unit, unit))
        whiten = (axes[:, sizes > 1] / np.sqrt(sizes[sizes > 1])).T * unit
        rank, values = len(whiten), whiten @ values
        if rank == 0:
            return 1.0
        ratios, axes = np.linalg.eigh(whiten @ observed @ whiten.T)
        robust = (values @ axes) ** 2 @ (1 / np.maximum(ratios, 1e-3))
        pvalue = fdtrc(rank, min(self.df, KNOWN_SCALE_DF), min(values @ values, robust) / rank)
        if self.groups is not None:  # Hotelling's distribution, for a covariance from few groups.
            left = self.groups - rank
            hotelling = (
                fdtrc(rank, left, robust * left / rank / (self.groups - 1)) if left > 0 else 1
            )
            pvalue = max(pvalue, hotelling)
        return float(pvalue)


def _weighted_simes(pvalues: Floats, shares: Floats) -> float:
    order = np.argsort(pvalues)
    return float((pvalues[order] * shares.sum() / shares[order].cumsum()).min())


def holm(pvalues: Floats, count: int | None = None) -> Floats:
    """Adjust for a family of `count` tests, of which those not given have a p-value of one."""
    # statsmodels' multipletests collects garbage on each call, which outlasts a whole summary.
    order, adjusted = np.argsort(pvalues), np.empty(len(pvalues))
    factors = (count or len(pvalues)) - np.arange(len(pvalues))
    adjusted[order] = np.minimum(np.maximum.accumulate(pvalues[order] * factors), 1)
    return adjusted


def reference_df(covariance: Floats, precisions: Floats) -> Floats:
    """By column: the diagonal of 2F - F F, where F takes unpenalised coefficients to the fit."""
    shrinkage = covariance * precisions
    return 1 - np.einsum("ab,ba->a", shrinkage, shrinkage)


def wald_test(coefs: Floats, covariance: Floats, rank: float, df: float) -> tuple[float, float]:
    """Wood's (2013) statistic for a smooth, per degree of freedom, and its p-value.

    The covariance is inverted to a rank that need not be whole, in such a way that the statistic
    has the mean and variance of a chi-square on `rank` degrees of freedom.
    """
    from scipy.special import fdtrc

    sizes, axes = np.linalg.eigh(covariance)
    scores = (coefs @ axes / np.sqrt(np.maximum(sizes, 1e-300)))[::-1]
    whole, part = int(rank + 1e-6), max(rank - int(rank + 1e-6), 0.0)
    statistics = np.full(2, scores[:whole] @ scores[:whole])
    if whole < len(scores):
        cross = np.sqrt(2 * part * (1 - part)) * scores[whole - 1] * scores[whole]
        statistics += part * scores[whole] ** 2 + cross * np.array([1, -1])  # Signs are arbitrary.
    pvalues = fdtrc(rank, min(df, KNOWN_SCALE_DF), statistics / rank)
    return float(statistics.mean() / rank), float(pvalues.mean())
