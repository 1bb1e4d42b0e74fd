"""The terms that each response has to itself: the parametric ones, and those that are kept."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from addmod.arrays import Bools, Floats, Ints
from addmod.engine.quadratic import invert
from addmod.engine.smoothness import KeptTerms
from addmod.terms.basis import Basis

_UPDATES = 10


@dataclass(frozen=True)
class OwnTerms:
    places: Ints  # among the basis' columns
    columns: Floats
    inverse: Floats  # of the penalised cross-products

    @classmethod
    def of(
        cls, basis: Basis, df_given: Bools, design: Floats, response: Floats, nobs: int
    ) -> OwnTerms:
        """A kept term has one smoothness for all responses, chosen by REML."""
        kept, places = (
            KeptTerms(basis, df_given),
            basis.positions(basis.with_fixed(np.flatnonzero(basis.keep))),
        )
        columns, precisions = design[places], np.zeros(basis.width)
        gram, products = columns @ columns.T, response @ columns.T
        precisions[kept.fixed] = kept.fixed_precisions(nobs)
        precisions[kept.columns] = 1 / kept.first_variances(1.0)
        estimate, variance = np.ones((2, len(response), basis.width))
        for _ in range(_UPDATES if len(kept.columns) else 0):
            inverse = invert(gram, precisions[places])
            shrinkage = np.clip(1 - precisions[places] * inverse.diagonal(), 1e-14, 1)
            coefs = products @ inverse
            noise = ((response - coefs @ columns) ** 2).sum(axis=1) / max(nobs - shrinkage.sum(), 1)
            estimate[:, places] = coefs / shrinkage / np.sqrt(noise + 1e-200)[:, None]
            variance[:, places] = inverse.diagonal() / shrinkage
            precisions[kept.columns] = 1 / kept.variances(estimate, variance, 1e10)
        return cls(places, columns, invert(gram, precisions[places]))

    @property
    def shrinkage(self) -> Floats:
        """By column: its degrees of freedom for one response."""
        return ((self.inverse @ self.columns) * self.columns).sum(axis=1)

    def coefs(self, values: Floats) -> Floats:
        return values @ self.columns.T @ self.inverse

    def remove(self, values: Floats) -> Floats:
        """`values` times the root of I - H, after which least squares allows for these terms."""
        rows, triangle = np.linalg.qr(self.columns.T)
        shares, axes = np.linalg.eigh(triangle @ self.inverse @ triangle.T)
        left = np.sqrt(np.where(shares > 1 - 1e-9, 0.0, 1 - shares))
        return values - values @ rows @ (axes * (1 - left)) @ axes.T @ rows.T
