"""The priors of terms that are always kept: a flat one for the line, and REML's for the curve."""

from __future__ import annotations

import numpy as np

from addmod.arrays import Bools, Floats
from addmod.terms.basis import Basis

_COARSE = np.arange(-16.0, 32.0)  # log variances, relative to that of the smoothest estimate


class KeptTerms:
    """Estimates and their variances are predictor by column of the basis, as in `prior`."""

    def __init__(self, basis: Basis, df_given: Bools) -> None:
        pieces = basis.pieces
        curved = (basis.keep & ~basis.unpenalized)[pieces.owner] & (pieces.roughness > 0)
        given = curved & df_given[pieces.owner]
        self.fixed = np.flatnonzero(given & (pieces.gain > 0))
        self.columns = np.flatnonzero(curved & ~given & (pieces.gain > 0))
        self._penalty = 1 / pieces.gain[self.fixed] - 1
        self._spectrum = 1 / pieces.roughness[self.columns]
        _, self._starts, self._owner = np.unique(
            pieces.owner[self.columns], return_index=True, return_inverse=True
        )

    def fixed_precisions(self, information: float) -> Floats:
        """By column of `fixed`: those that give each term the degrees of freedom it asked for."""
        return information * self._penalty

    def first_variances(self, size: float) -> Floats:
        return size * self._spectrum

    def variances(self, estimate: Floats, variance: Floats, largest: float) -> Floats:
        """By column of `columns`. Where these no longer change, they maximise REML."""
        centre = self._centre(variance)
        for steps in _COARSE, *(np.linspace(-width, width, 9) for width in (1, 0.25)):
            grid = np.minimum(centre + steps[:, None], np.log(largest))
            logs = self._evidence(grid, estimate, variance)[0]
            centre = grid[logs.argmax(axis=0), np.arange(len(centre))]
        near = centre + np.array([[-0.06], [0.0], [0.06]])
        below, at, above = self._evidence(near, estimate, variance)[0]
        centre += 0.03 * np.clip((above - below) / np.maximum(2 * at - above - below, 1e-12), -1, 1)
        return np.exp(centre)[self._owner] * self._spectrum

    def averaging(self, estimate: Floats, variance: Floats, shrinkage: Floats) -> Floats:
        """Predictor by column of `columns`: what other smoothnesses add to the posterior variance.

        A curve that is fitted as a line could still bend as much as the data fail to rule out.
        """
        grid = self._centre(variance) + _COARSE[_COARSE >= -3, None]
        logs, others = self._evidence(grid, estimate, variance)
        chances = np.exp(logs - logs.max(axis=0))
        chances = (chances / chances.sum(axis=0))[:, None, self._owner]
        change, own = others - shrinkage[:, self.columns], self.columns
        wider = variance[:, own] * np.maximum((chances * change).sum(axis=0), 0)
        return wider + estimate[:, own] ** 2 * (chances * change**2).sum(axis=0)

    def _centre(self, variance: Floats) -> Floats:
        ratios = variance[:, self.columns].min(axis=0) / self._spectrum
        return np.log(np.minimum.reduceat(ratios, self._starts))

    def _evidence(self, grid: Floats, estimate: Floats, variance: Floats) -> tuple[Floats, Floats]:
        """`grid` is log variance by term. Returns log likelihoods, and each column's shrinkage."""
        estimate, variance = estimate[:, self.columns], variance[:, self.columns]
        ratio = (np.exp(grid)[:, self._owner] * self._spectrum)[:, None] / variance
        shrinkage = ratio / (1 + ratio)
        by_column = (estimate**2 / variance * shrinkage - np.log1p(ratio)).sum(axis=1)
        return np.add.reduceat(by_column, self._starts, axis=1) / 2, shrinkage
