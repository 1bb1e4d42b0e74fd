"""Several responses as a sum of curves, each one term's function times a vector of loadings.

Given the loadings, this is one penalised regression, in which each curve takes its own smoothness
by REML. Given the curves, the loadings are a reduced-rank regression. Responses are whitened.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from addmod.arrays import Bools, Floats, Ints
from addmod.engine.evidence import Priors, Scale, tune_terms
from addmod.limits import check_memory
from addmod.terms.pieces import runs, starts_of

# Precisions, as multiples of the number of rows.
_FLAT, _OFF = 1e-13, 1e7
_BEND_COST = 0.5


def direction_cost(freedom: Floats | float, energy: Floats | float) -> Floats:
    """What marginal likelihood charges for fitting a direction with that many free coordinates.

    `energy` is the fitted sum of squares along it, in units of the noise variance.
    """
    return freedom / 2 * (1 + np.log(np.maximum(energy / np.maximum(freedom, 1), 1)))


@dataclass(frozen=True)
class Sums:
    """The cross-products of some terms' columns, with each other and with the responses."""

    gram: Floats
    products: Floats  # response by column
    roughness: Floats
    nobs: int


@dataclass(frozen=True)
class Curves:
    sums: Sums
    terms: Ints  # by curve; a term may have several
    widths: Ints
    loadings: Floats  # response by curve, each of length one
    places: Ints  # by coefficient: its column in `sums`
    precisions: Floats  # by coefficient

    @classmethod
    def none(cls, sums: Sums) -> Curves:
        empty = np.zeros(0, np.int64)
        return cls(sums, empty, empty, np.zeros((len(sums.products), 0)), empty, np.zeros(0))

    def __len__(self) -> int:
        return len(self.terms)

    def joined(self, terms: Ints, widths: Ints, loadings: Floats, places: Ints) -> Curves:
        """With more curves, which are switched off until they are tuned."""
        check_memory(40 * (len(self.places) + len(places)) ** 2, "The refit", "Pass relax=0.")
        return Curves(
            self.sums,
            np.append(self.terms, terms),
            np.append(self.widths, widths),
            np.hstack([self.loadings, loadings]),
            np.append(self.places, places),
            np.append(self.precisions, np.full(len(places), _OFF * self.sums.nobs)),
        )

    def freed(self) -> Curves:
        """With every straight line nearly unpenalised, since collinear ones pay only together."""
        line = self.sums.roughness[self.places] == 0
        free = np.minimum(self.precisions, 1e-7 * self.sums.nobs)
        return replace(self, precisions=np.where(line, free, self.precisions))

    def only(self, staying: Bools) -> Curves:
        within = staying[self._owner]
        by_curve = self.terms[staying], self.widths[staying], self.loadings[:, staying]
        return Curves(self.sums, *by_curve, self.places[within], self.precisions[within])

    def loaded(self, loadings: Floats) -> Curves:
        """With other loadings. Their lengths pass to the curves' priors."""
        lengths = np.maximum(np.linalg.norm(loadings, axis=0), 1e-100)
        precisions = np.where(self._on, self.precisions / lengths[self._owner] ** 2, np.inf)
        precisions = np.clip(precisions, _FLAT * self.sums.nobs, _OFF * self.sums.nobs)
        return replace(self, loadings=loadings / lengths, precisions=precisions)

    def tuned(self, thresholds: Floats) -> Curves:
        """Each curve in turn takes its best smoothness, or leaves if it gains too little."""
        if len(self) == 0:
            return self
        nobs, widest = self.sums.nobs, int(self.widths.max())
        shapes, kept = self.sums.roughness[self.places], np.zeros(len(self), bool)
        priors = Priors(self._starts, shapes, _BEND_COST, kept, thresholds)
        scale = Scale(1.0, float(nobs), _FLAT * nobs, _FLAT * nobs, _OFF * nobs)
        state = self._covariance.copy(), self._mean.copy(), (precisions := self.precisions.copy())
        work = np.empty(len(self)), np.empty((3, widest, widest + 1)), np.empty(len(precisions))
        tune_terms(priors, scale, float(nobs), *state, *work)
        tuned = replace(self, precisions=precisions)
        return tuned.only(np.logical_or.reduceat(tuned._on, self._starts[:-1]))

    def best_loadings(self, rank: int) -> Floats:
        """One EM step, among the loadings that span at most `rank` directions."""
        free = self._regression[0]
        if rank >= min(free.shape):
            return free
        leading = self.directions[0][:, :rank]
        return leading @ (leading.T @ free)

    def shrunk_loadings(self, freedom: Floats) -> Floats:
        """Their posterior mean, if each has that many free coordinates.

        A ridge regression, since shrinking one by one would upset collinear curves that cancel.
        """
        if len(self) == 0:
            return self.loadings
        ridge = np.diag(freedom + 1e-12 * self._moments.diagonal() + 1e-200)
        return np.linalg.solve(self._moments + ridge, self._moments @ self.loadings.T).T.astype(
            float
        )

    @cached_property
    def directions(self) -> tuple[Floats, Floats]:
        """Where the responses follow the curves most, and the sum of squares along each."""
        vectors, values, _ = np.linalg.svd(self._regression[1], full_matrices=False)
        return vectors, values**2

    @cached_property
    def energies(self) -> Floats:
        """By curve: the sum of squares that the others could not take over."""
        energies = np.empty(len(self))
        for width in np.unique(self.widths):
            alike = np.flatnonzero(self.widths == width)
            own = runs(self._starts, alike).reshape(-1, width)
            mean, blocks = self._mean[own], self._covariance[own[:, :, None], own[:, None]]
            energies[alike] = (np.linalg.solve(blocks, mean[..., None])[..., 0] * mean).sum(axis=1)
        return energies

    @property
    def evidence(self) -> float:
        """The gain in log marginal likelihood over no curves, with the loadings taken as known."""
        volume = 2 * np.log(self._factor.diagonal()).sum() - np.log(self.precisions).sum()
        return float(self._mean @ self._score - volume) / 2

    @property
    def edf(self) -> Floats:
        """By curve, apart from its loadings."""
        shares = np.clip(1 - self._covariance.diagonal() * self.precisions, 0, 1) * self._on
        return np.bincount(self._owner, shares, len(self)).astype(float)

    @property
    def free_places(self) -> Ints:
        """The columns of `sums` that the priors hardly hold back."""
        return np.unique(self.places[self.precisions < 0.1 * self.sums.nobs])

    def coefs(self, loadings: Floats) -> Floats:
        """Response by column of `sums`."""
        functions = np.zeros((len(self), len(self.sums.gram)))
        functions[self._owner, self.places] = self._mean * self._on
        return loadings @ functions

    @cached_property
    def _starts(self) -> Ints:
        return starts_of(self.widths)

    @cached_property
    def _owner(self) -> Ints:
        return np.arange(len(self)).repeat(self.widths)

    @property
    def _on(self) -> Bools:
        return self.precisions < _OFF * self.sums.nobs

    @cached_property
    def _gram(self) -> Floats:
        return self.sums.gram[self.places][:, self.places]

    @cached_property
    def _score(self) -> Floats:
        return (self.sums.products[:, self.places] * self.loadings[:, self._owner]).sum(axis=0)

    @cached_property
    def _factor(self) -> Floats:
        overlap = (self.loadings.T @ self.loadings)[self._owner][:, self._owner]
        matrix = self._gram * overlap
        # Two curves of one term, or of copies of a column, can be collinear under flat priors.
        matrix[np.diag_indices_from(matrix)] += self.precisions + 1e-11 * self.sums.nobs
        return np.asarray(np.linalg.cholesky(matrix), float)

    @cached_property
    def _covariance(self) -> Floats:
        from scipy.linalg.lapack import dpotri

        if len(self) == 0:
            return self._factor
        lower = dpotri(self._factor, lower=1)[0]
        return np.ascontiguousarray(lower + np.tril(lower, -1).T)

    @cached_property
    def _mean(self) -> Floats:
        return self._covariance @ self._score

    @cached_property
    def _moments(self) -> Floats:
        """The curves' expected cross-products."""
        moments = self._gram * (self._covariance + np.outer(self._mean, self._mean))
        for axis in (1, 0):
            moments = np.add.reduceat(moments, self._starts[:-1], axis=axis)
        return moments

    @cached_property
    def _regression(self) -> tuple[Floats, Floats]:
        """The responses on the curves: the slopes, and the fit in orthonormal coordinates."""
        if len(self) == 0:
            return self.loadings, self.loadings
        starts, moments = self._starts[:-1], self._moments
        products = np.add.reduceat(self.sums.products[:, self.places] * self._mean, starts, axis=1)
        size = np.sqrt(np.maximum(moments.diagonal(), 1e-200))
        values, vectors = np.linalg.eigh(moments / np.outer(size, size))
        root = vectors / np.sqrt(np.maximum(values, 1e-12)) / size[:, None]
        fit = products @ root
        return fit @ root.T, fit
