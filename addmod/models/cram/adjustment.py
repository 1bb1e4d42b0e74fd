"""The terms that every response has to itself: the parametric ones, and those that are kept."""

from __future__ import annotations

import numpy as np

from addmod.arrays import Floats
from addmod.engine.problem import Problem

_UPDATES = 15


class Adjustment:
    """Regresses those terms out. A kept term has one smoothness for all responses, by REML."""

    def __init__(self, problem: Problem, weights: Floats) -> None:
        """`weights` count rows."""
        design, basis = problem.design, problem.design.basis
        self.terms = np.flatnonzero(basis.keep & (basis.pieces.width > 0))
        blocks = basis.with_fixed(self.terms)
        self._columns = design.columns(blocks)
        self._weighted = self._columns * weights
        self._gram = self._weighted @ self._columns.T
        self._owner = np.arange(len(blocks)).repeat(design.widths[blocks])
        self._roughness = np.zeros(len(self._gram))
        places = basis.positions(self.terms)
        smoothed = ~basis.unpenalized[self.terms].repeat(design.widths[self.terms])
        self._roughness[: len(places)] = basis.pieces.roughness[places] * smoothed
        self._nobs = problem.nobs
        self._set(np.full(len(blocks), 0.01 * problem.nobs))
        if self._roughness.any():
            self._choose_smoothness(problem.response - problem.offset, weights)

    @property
    def edf(self) -> Floats:
        """For one response: by kept term, then the fixed block."""
        return np.bincount(self._owner, self._shares, len(self.terms) + 1).astype(float)

    def coefs(self, values: Floats) -> Floats:
        return values @ self._weighted.T @ self._inverse

    def residual(self, values: Floats) -> Floats:
        return values - self.coefs(values) @ self._columns

    def _set(self, levels: Floats) -> None:
        precisions = levels[self._owner] * self._roughness
        root = np.sqrt(self._gram.diagonal() + precisions + 1e-13 * self._nobs)
        scale = np.outer(root, root)
        matrix = (self._gram + np.diag(precisions)) / scale
        self._inverse = np.linalg.pinv(matrix, 1e-12, hermitian=True) / scale
        self._levels, self._shares = levels, (self._inverse * self._gram).sum(axis=1)

    def _choose_smoothness(self, response: Floats, weights: Floats) -> None:
        """Fellner-Schall updates, pooled over the responses."""
        for _ in range(_UPDATES):
            residual_df = max(self._nobs - self._shares.sum(), 1.0)
            variances = self.residual(response) ** 2 @ weights / residual_df + 1e-200
            squares = (self.coefs(response) ** 2 / variances[:, None]).mean(axis=0)
            bent, penalty = (
                np.bincount(self._owner, each, len(self._levels))
                for each in (self._shares * (self._roughness > 0), squares * self._roughness)
            )
            self._set(np.clip(bent / (penalty + 1e-200), 1e-12 * self._nobs, 1e6 * self._nobs))
