"""The matrix that a graph is fitted to, once missing values and hidden factors are expected."""

from __future__ import annotations

import numpy as np
from scipy import linalg

from addmod.arrays import Floats
from addmod.copula.completion import Completion
from addmod.copula.repair import Repaired, leading_axes
from addmod.models.graph.precision import SparsePrecision

_RIDGE = 1e-3  # on the diagonal of a singular matrix, which then has a fit on every graph
_FACTOR_STEPS = 10
_START_STEPS = 20
_LEAST_OWN_VARIANCE = 0.01


class Target:
    """Scores are modelled as the graph's variables + loadings @ factors + independent noise.

    `total` is their covariance. `matrix` is that without the factors, scaled so that the graph's
    variables have unit variance. Its diagonal is therefore 1 plus the noise.
    """

    def __init__(
        self,
        total: Repaired,
        *,
        completion: Completion | None = None,
        factors: int = 0,
        noise: Floats | None = None,
    ) -> None:
        size = len(total.matrix)
        self.total, self.completion, self.noise = total, completion, noise
        self.matrix, self.deviations = total.matrix, np.ones(size)
        self.loadings = np.zeros((size, 0))
        self.steps = _FACTOR_STEPS if factors else int(completion is not None)
        if factors:  # Start from ordinary factor analysis, which is the case of no edges.
            self.loadings = leading_axes(total.matrix, factors)[1]
            for _ in range(_START_STEPS):
                self._remove_factors(np.diag(1 / (self.deviations**2 * self.matrix.diagonal())))

    @property
    def ridge(self) -> float:
        return _RIDGE * self.total.singular

    def update(self, precision: SparsePrecision) -> float:
        """One step towards agreeing with the graph. Returns the largest change to an entry."""
        before = self.matrix
        own = precision.dense() / np.outer(self.deviations, self.deviations)
        if self.completion is not None:
            self.total = self.completion.correlation(with_factors(own, self.loadings))
            self.matrix = self.total.matrix
        if self.loadings.size:
            self._remove_factors(own)
        return float(np.abs(self.matrix - before).max())

    def _remove_factors(self, own: Floats) -> None:
        """The best loadings are leading eigenvectors of `total` whitened by the precision `own`.

        The last ones are a good start, so that a few power steps suffice.
        """
        total, basis = self.total.matrix, self.loadings
        for _ in range(3):
            basis = np.linalg.qr(total @ (own @ basis))[0]
        weights = own @ basis
        spanned = total @ weights
        values, turn = linalg.eigh(weights.T @ spanned, weights.T @ basis)
        self.set_loadings(
            spanned @ turn[:, ::-1] * (np.sqrt(np.maximum(values - 1, 1e-6)) / values)[::-1]
        )

    def set_loadings(self, loadings: Floats) -> None:
        self.loadings = loadings * np.where(loadings.sum(axis=0) < 0, -1, 1)
        matrix = self.total.matrix - loadings @ loadings.T
        variances = own_variances(loadings)
        np.fill_diagonal(matrix, variances + (0 if self.noise is None else self.noise))
        self.deviations = np.sqrt(variances)
        self.matrix = matrix / np.outer(self.deviations, self.deviations)


def own_variances(loadings: Floats) -> Floats:
    """What the factors leave of each variable's unit variance."""
    return np.maximum(1 - np.square(loadings).sum(axis=1), _LEAST_OWN_VARIANCE)


def with_factors(precision: Floats, loadings: Floats) -> Floats:
    """The inverse of (inverse of `precision`) + loadings @ loadings.T, by Woodbury's identity."""
    if not loadings.size:
        return precision
    weights = precision @ loadings
    inner = np.eye(loadings.shape[1]) + loadings.T @ weights
    return np.asarray(precision - weights @ np.linalg.solve(inner, weights.T))
