"""A graph of latent variables that are measured with error, as binary and ordinal ones are.

Holding a coarse variable fixed leaves its neighbours correlated, which passes for an edge. Latent
correlations lack that bias, but each has an error of its own size. Both are allowed for by taking
the scores to have the covariance M = W + diag(noise), where W is the inverse of the precision T.
The loss log det M + tr(S inverse(M)) is minimised by Fisher scoring on the entries of T.

Hidden factors are further nodes of T, joined to every variable and left out of M.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from addmod.arrays import Floats, Ints
from addmod.models.graph.precision import SparsePrecision
from addmod.models.graph.refit import EdgeScores, Refit
from addmod.models.graph.target import Target

MOST_PARAMETERS = 2000  # variables, loadings and edges; each step is cubic in them

_MOST_STEPS = 200
_ROUNDING = 1e-12
_LEAST_CANDIDATES = 200


@dataclass(frozen=True)
class _Point:
    precision: Floats
    loss: float
    gradient: Floats
    kernel: Floats  # W inverse(M) W, from which the information is built
    covariance: Floats  # W


class NoisyFitter:
    """Fits one graph after another, each starting from the precision of the last."""

    def __init__(self, target: Target, nobs: float, start: SparsePrecision) -> None:
        self.size, self.nobs, self.work = start.size, nobs, 0.0
        assert target.noise is not None
        own = start.dense() / np.outer(target.deviations, target.deviations)
        self.factors = target.loadings.shape[1]
        # The factors are scaled to have the identity as their block of T.
        weights = own @ target.loadings
        root = np.linalg.cholesky(np.eye(self.factors) + target.loadings.T @ weights)
        links = -np.linalg.solve(root, weights.T)
        self.precision = np.block([[own, links.T], [links, np.eye(self.factors)]])
        self.noise = target.noise
        # A weak prior. Noise or a factor can hide all of a variable's own variance.
        self.prior = np.append(self.noise + bool(self.factors), np.zeros(self.factors)) / nobs
        self.aim_at(target.total.matrix, target.ridge)

    def aim_at(self, correlation: Floats, ridge: float) -> None:
        """The diagonal of `correlation` is 1 plus each variable's noise."""
        self.covariance, self.ridge = correlation + ridge * np.eye(self.size), 0.0

    def fit(self, edges: Ints, tol: float) -> Refit | None:
        first, second = self._parameters(edges)
        point = self._start(first, second)
        longest = np.inf
        for _ in range(_MOST_STEPS):
            factor = self._information_factor(point, first, second)
            if factor is None:
                break
            gradient = point.gradient[first, second]
            step = np.zeros(self.precision.shape)
            step[first, second] = lapack.dpotrs(factor, gradient, lower=True)[0]
            # The Newton decrement: about the error of the partial correlations, taken together.
            longest = abs(float(step[first, second] @ gradient)) ** 0.5
            moved = self._line_search(point, step + step.T)
            point = moved or point
            if longest < tol or moved is None:
                break
        self.precision = point.precision
        own = point.precision[: self.size, : self.size]
        scale = np.sqrt((np.linalg.inv(own) if self.factors else point.covariance).diagonal())
        own = own * np.outer(scale, scale)
        precision = SparsePrecision(own.diagonal().copy(), edges, own.ravel()[edges])
        converged = longest < max(tol, 0.1 / np.sqrt(self.nobs))
        return Refit(edges, precision, point.loss, float(longest), bool(converged))

    def score_edges(self, last: Refit, price: float, scales: Floats) -> EdgeScores:
        """Wald statistics of the last fit's edges, and score statistics of the likeliest others."""
        first, second = self._parameters(last.edges)
        point = self._start(first, second)
        factor = self._information_factor(point, first, second)
        if factor is None:
            return EdgeScores(last.edges[:0], np.empty(0), np.empty(0, bool), np.empty(0, bool))
        inverse = lapack.dtrtri(factor, lower=True)[0]
        entries = point.precision[last.precision.ends]
        wald = entries**2 / np.square(inverse[:, len(first) - len(entries) :]).sum(axis=0)

        absent = self._candidates(point, last.edges, scales)
        rows, columns = np.divmod(absent, self.size)
        kernel = point.kernel
        explained = inverse @ _information(kernel, first, second, rows, columns)
        own = kernel[rows, rows] * kernel[columns, columns] + kernel[rows, columns] ** 2
        slopes = (
            point.gradient[rows, columns] - (inverse @ point.gradient[first, second]) @ explained
        )
        score = slopes**2 / np.maximum(own - np.square(explained).sum(axis=0), 1e-12)
        edges = np.append(last.edges, absent)
        present = np.arange(len(edges)) < len(last.edges)
        return EdgeScores(edges, np.append(wald, score), present, np.append(-entries, slopes) > 0)

    def loadings(self) -> Floats:
        """The last fit's correlations of the variables with uncorrelated factors."""
        covariance, size = np.linalg.inv(self.precision), self.size
        root = np.linalg.cholesky(covariance[size:, size:])
        loadings = np.linalg.solve(root, covariance[size:, :size]).T
        loadings /= np.sqrt(covariance.diagonal()[:size, None])
        return np.asarray(loadings @ np.linalg.svd(loadings, full_matrices=False)[2].T)

    def added_variance(self, edges: Ints) -> Floats:
        """What estimating the factors adds to n times the variance of each corrected weight.

        With B for the links to factors, the scores' own precision is A = T - B B'. The correction
        is uncorrelated with this efficient fit, so the addition is Var(T) - Var(A) under the fit.
        """
        size, factors = self.size, self.factors
        first, second = self._parameters(edges)
        point = self._start(first, second)
        information = _information(point.kernel, first, second, first, second)
        covariance = np.linalg.pinv(information, rcond=1e-10, hermitian=True)
        links, last = point.precision[size:, :size], size * (1 + factors)
        among = covariance[size:last, size:last].reshape(factors, size, factors, size)
        own = np.einsum("gk,gjhj,hk->jk", links, among, links)
        added = -own - own.T - 2 * np.einsum("gk,gjhk,hj->jk", links, among, links)
        with_edges = covariance[last:, size:last].reshape(len(edges), factors, size)
        one, other = np.divmod(edges, size)
        for near, far in (one, other), (other, one):
            added[one, other] += 2 * (with_edges[range(len(edges)), :, near] * links.T[far]).sum(1)
        diagonal = point.precision.diagonal()[:size]
        return np.asarray(added / np.outer(diagonal, diagonal))

    def _candidates(self, point: _Point, edges: Ints, scales: Floats) -> Ints:
        """The absent edges whose gradient is largest beside a rough standard error."""
        variances = np.sqrt(point.kernel.diagonal() / point.precision.diagonal())
        promise = np.triu(point.gradient**2 / np.outer(variances, variances), 1)
        promise = promise[: self.size, : self.size]
        if len(scales):
            promise = np.triu(np.where(scales == 0, np.inf, promise / np.maximum(scales, 1e-9)), 1)
        promise = promise.ravel()
        promise[edges] = 0.0
        count = min(max(_LEAST_CANDIDATES, 3 * self.size), len(promise) - 1)
        best = np.argpartition(-promise, count)[:count]
        return np.sort(best[promise[best] > 0])

    def _parameters(self, edges: Ints) -> tuple[Ints, Ints]:
        """The free entries of T: the diagonal, the links to factors, and then the edges."""
        first, second = np.divmod(edges, self.size)
        nodes = np.arange(self.size)
        hidden = np.repeat(self.size + np.arange(self.factors), self.size)
        linked = np.tile(nodes, 1 + self.factors)
        return np.append(linked, first), np.concatenate([nodes, hidden, second])

    def _start(self, first: Ints, second: Ints) -> _Point:
        """The last precision on the new graph, with its edges weakened if that is indefinite."""
        precision = np.eye(len(self.precision))
        precision[first, second] = precision[second, first] = self.precision[first, second]
        diagonal = np.diag(precision.diagonal())
        while (point := self._evaluate(precision)) is None:
            precision = 0.8 * precision + 0.2 * diagonal
        return point

    def _line_search(self, point: _Point, step: Floats) -> _Point | None:
        for halvings in range(25):
            trial = self._evaluate(point.precision - step / 2**halvings)
            if trial is not None and trial.loss < point.loss + _ROUNDING:
                return trial
        return None

    def _evaluate(self, precision: Floats) -> _Point | None:
        latent, _ = _inverse(precision)
        if latent is None:
            return None
        model = latent[: self.size, : self.size] + np.diag(self.noise)
        inverse, log_determinant = _inverse(model)
        if inverse is None:
            return None
        loss = (
            log_determinant + np.vdot(inverse, self.covariance) + self.prior @ precision.diagonal()
        )
        regression = latent[:, : self.size] @ inverse
        gradient = regression @ (self.covariance - model) @ regression.T + np.diag(self.prior)
        self.work += 5 * self.size**3 / 4
        return _Point(precision, float(loss), gradient, regression @ latent[: self.size], latent)

    def _information_factor(self, point: _Point, first: Ints, second: Ints) -> Floats | None:
        information = _information(point.kernel, first, second, first, second)
        # Turning the factors changes nothing, so that the information is singular without this.
        information.ravel()[:: len(first) + 1] *= 1 + 1e-9
        self.work += len(first) ** 3 / 20 + 10 * len(first) ** 2
        factor, failed = lapack.dpotrf(information.T, lower=True, overwrite_a=True)
        return None if failed else factor


def _information(kernel: Floats, first: Ints, second: Ints, rows: Ints, columns: Ints) -> Floats:
    """Fisher's information between the entries (first, second) and (rows, columns) of T."""
    left, right = kernel[:, rows], kernel[:, columns]
    return np.asarray(left[first] * right[second] + left[second] * right[first])


def _inverse(matrix: Floats) -> tuple[Floats | None, float]:
    """The inverse and the log determinant, or None unless the matrix is positive definite."""
    factor, failed = lapack.dpotrf(matrix, lower=True)
    if failed:
        return None, np.nan
    root = lapack.dtrtri(factor, lower=True)[0]
    return root.T @ root, float(2 * np.log(factor.diagonal()).sum())
