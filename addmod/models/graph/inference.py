"""Intervals and tests for every partial correlation, whichever edges were selected.

A pilot precision T is corrected by one Newton step, to 2T - T R T (Janková and van de Geer, 2015).
The result is linear in the correlations R, and errors in T enter only at second order. Its
variance is that of each row's influence on R, so ties and missing values need no formulas.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import stdtr, stdtrit

from addmod.arrays import Floats
from addmod.copula.estimate import LEAST_ROWS, CorrelationEstimate
from addmod.copula.repair import is_definite
from addmod.copula.scores import cut_influences
from addmod.models.graph.stepwise import Refined
from addmod.models.graph.target import with_factors

_MOST_NOISE = 0.05  # the share of the inverse that may be error in the latent correlations
_DEGREE = 6  # of the series, as far as the cuts' influence is followed
_LEAST_VARIANCE_SHARE = 0.6
_SHORT_STEP = 0.1
_NEAR_ONE = 1 - 1e-9


@dataclass(frozen=True, eq=False)
class Pilot:
    """A first estimate of the precision."""

    precision: Floats  # of the variables without the hidden factors, in the scores' units
    weights: Floats | sparse.csr_array  # row j turns the scores into variable j's residual
    # What estimating hidden factors adds to the variance of each partial correlation, times n.
    added_variance: Floats | None = None

    @classmethod
    def from_graph(cls, refined: Refined) -> Pilot:
        target, graph = refined.target, refined.fit.precision
        precision = graph.dense() / np.outer(target.deviations, target.deviations)
        if not target.loadings.size:
            return cls(precision, graph.matrix() if graph.size > 100 else precision)
        return cls(precision, with_factors(precision, target.loadings), refined.added_variance)

    @classmethod
    def from_inverse(cls, estimate: CorrelationEstimate) -> Pilot | None:
        """The plain inverse, which assumes no sparsity, if there are rows enough to trust it."""
        if estimate.size + 5 > estimate.pair_nobs / 2:
            return None
        latent = estimate.correct_for_ties(estimate.of_scores)[0]
        if not is_definite(latent):
            return None
        inverse = np.asarray(np.linalg.inv(latent), float)
        if estimate.total_noise @ inverse.diagonal() > _MOST_NOISE * estimate.pair_nobs:
            return None
        return cls(inverse, inverse)

    @property
    def partial_correlations(self) -> Floats:
        scale = np.sqrt(self.precision.diagonal())
        return np.asarray(-self.precision / np.outer(scale, scale))

    def corrected(self, correlation: Floats) -> Floats:
        """The partial correlations after one Newton step towards `correlation`."""
        diagonal = self.precision.diagonal()
        scale = np.sqrt(diagonal)
        step = self.weights @ (self.weights @ correlation).T - self.weights
        step = np.asarray(step) / np.outer(scale, scale)
        halves = step.diagonal() / 2
        return np.asarray(self.partial_correlations * (1 + halves + halves[:, None]) + step)


@dataclass(frozen=True, eq=False)
class PairEstimates:
    """An entry for each pair, in the order of `np.triu_indices`. NaN where nothing is known."""

    estimates: Floats
    errors: Floats
    freedom: Floats

    def intervals(self, alpha: float) -> tuple[Floats, Floats]:
        """Symmetric on Fisher's scale."""
        levels, which = np.unique(self.freedom, return_inverse=True)
        reach = -stdtrit(levels, alpha / 2)[which] * self.errors / (1 - self.estimates**2)
        centre = np.arctanh(self.estimates)
        return np.tanh(centre - reach), np.tanh(centre + reach)

    def pvalues(self) -> Floats:
        z = np.abs(np.arctanh(self.estimates)) * (1 - self.estimates**2) / self.errors
        # Fisher's scale is not meant for a pair that is all but collinear.
        z = np.where(np.abs(self.estimates) > 0.9, np.abs(self.estimates) / self.errors, z)
        return np.asarray(2 * stdtr(self.freedom, -z))


def estimate_pairs(estimate: CorrelationEstimate, pilot: Pilot) -> PairEstimates:
    latent, slopes = estimate.correct_for_ties(estimate.of_scores)
    first, second = pairs = np.triu_indices(estimate.size, 1)
    partial = pilot.corrected(latent)
    # A long step past 1 says that no latent normals fit these variables, and gives no estimate.
    sound = (np.abs(partial) < 1) | (np.abs(partial - pilot.partial_correlations) < _SHORT_STEP)
    partial = np.clip(partial, -_NEAR_ONE, _NEAR_ONE)
    if not estimate.has_rows:
        variances = (1 - partial[pairs] ** 2) ** 2
    else:
        plain = estimate.shared is None and not estimate.coarse.any()
        rows = _plain_influences(estimate, pilot) if plain else _influences(estimate, pilot)
        variances = np.concatenate([influence.var(axis=1) for influence in rows][::-1])
    if pilot.added_variance is not None:
        variances = np.maximum(variances + pilot.added_variance[pairs], variances / 4)
    used = np.count_nonzero(pilot.precision, axis=1)
    rows_left = estimate.nobs - estimate.covariate_count - (used[first] + used[second]) / 2 - 1
    rows_left = np.maximum(rows_left / estimate.design_effects[pairs], 1.0)
    counts = estimate.counts[pairs]
    # Two rare items that never meet show no variance at all. Normal theory then sets a floor.
    unexplained = (1 - partial[pairs] ** 2) * (1 - estimate.of_scores[pairs] ** 2)
    floor = (unexplained / slopes[pairs]) ** 2 * estimate.nobs / np.maximum(counts, 1)
    variances = np.maximum(variances, _LEAST_VARIANCE_SHARE * floor)
    known = np.where((counts >= LEAST_ROWS) & sound[pairs], 1.0, np.nan)
    errors = np.sqrt(np.maximum(variances, 1e-24) / rows_left)
    freedom = np.maximum(np.round(rows_left * counts / estimate.nobs), 1.0)
    return PairEstimates(partial[pairs] * known, errors * known, freedom)


def _plain_influences(estimate: CorrelationEstimate, pilot: Pilot) -> Iterator[Floats]:
    """For each variable, from the last: each row's influence on its pairs with later ones."""
    scale = np.sqrt(pilot.precision.diagonal())[:, None]
    residuals = pilot.weights @ estimate.scores.values / scale
    halves, partial = residuals**2 / 2, pilot.partial_correlations
    for node in reversed(range(estimate.size)):
        later = slice(node + 1, None)
        own = partial[node, later, None] * (halves[node] + halves[later])
        yield residuals[node] * residuals[later] + own


def _influences(estimate: CorrelationEstimate, pilot: Pilot) -> Iterator[Floats]:
    """The same with ties or missing values, when each correlation has a scale of its own.

    A row moves the correlation s of scores u and v by uv - s (u^2 + v^2) / 2 if it has both. The
    squares stand for the estimated margins; for coarse variables the cuts' own terms replace them.
    """
    size, scores = estimate.size, estimate.scores
    latent, slopes = estimate.correct_for_ties(estimate.of_scores)
    seen, values = (~np.isnan(scores.values)).astype(float), np.nan_to_num(scores.values)
    factors = estimate.nobs / (np.maximum(estimate.counts, 1) * slopes)
    np.fill_diagonal(factors, 0.0)
    with_s = factors * estimate.of_scores
    if estimate.coarse.any() and not estimate.residuals:
        margins = np.concatenate([cut_influences(estimate.values, _DEGREE), -seen[None] / 2])
        powers = [factors * latent ** (k + 1) * scores.series[:, k] for k in range(_DEGREE)]
        reach = np.array([*powers, with_s])
    else:
        margins, reach = -(values[None] ** 2) / 2, with_s[None]
    scale, partial = np.sqrt(pilot.precision.diagonal()), pilot.partial_correlations
    weights = sparse.diags_array(1 / scale) @ pilot.weights
    dense = sparse.csr_array(weights).toarray()
    diagonals = np.empty(values.shape)
    for node in reversed(range(size)):
        near = np.flatnonzero(dense[node])
        row = dense[node, near]
        moved = values * ((factors[:, near] * row) @ values[near])
        for margin, shares in zip(margins, reach, strict=True):
            moved += seen * ((shares[near].T * row) @ margin[near])
            moved += margin * ((shares[:, near] * row) @ seen[near])
        steps = weights[node:] @ moved
        diagonals[node] = steps[0] / 2
        later = slice(node + 1, None)
        yield steps[1:] + partial[node, later, None] * (diagonals[node] + diagonals[later])


def holm(pvalues: Floats) -> Floats:
    """Holm's adjustment, among the p-values that exist."""
    from statsmodels.stats.multitest import multipletests

    adjusted, known = pvalues.copy(), ~np.isnan(pvalues)
    if known.any():
        adjusted[known] = multipletests(pvalues[known], method="holm")[1]
    return adjusted
