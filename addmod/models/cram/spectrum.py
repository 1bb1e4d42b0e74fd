"""The posterior of several latent responses whose priors differ only by a factor.

Column a has the prior variance `variances[a]` times the latent response's `size`, and the noise has
variance one. One eigendecomposition then serves every size.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from addmod.arrays import Floats, Ints
from addmod.runtime.parallel import in_slices

_ROUNDING = 1e-13


@dataclass(frozen=True)
class Spectrum:
    """The singular value decomposition of the `active` columns times their prior deviations."""

    active: Ints
    deviations: Floats
    values: Floats  # squared
    by_row: Floats  # row by component
    by_column: Floats  # active column by component

    @classmethod
    def of(cls, columns: Floats, variances: Floats) -> Spectrum:
        """`columns` is column by row."""
        active = np.flatnonzero(variances)
        deviations = np.sqrt(variances[active])
        scaled = columns[active] * deviations[:, None]
        wide = len(active) > columns.shape[1]
        short = scaled.T if wide else scaled
        values, vectors = np.linalg.eigh(short @ short.T)
        kept = values > _ROUNDING * values.max(initial=0.0)
        values, vectors = values[kept], vectors[:, kept]
        others = short.T @ vectors / np.sqrt(values)
        return cls(active, deviations, values, *((vectors, others) if wide else (others, vectors)))

    def shrinkage(self, sizes: Floats) -> Floats:
        """Latent by component."""
        ratios = np.outer(sizes, self.values)
        return ratios / (1 + ratios)

    def standard_coefs(self, latent: Floats, sizes: Floats) -> Floats:
        """Posterior means over `deviations`: latent by active column. `latent` is by row."""
        components = latent @ self.by_row * self.shrinkage(sizes)
        return components / np.sqrt(self.values) @ self.by_column.T

    def standard_covariance(self, size: float, rows: Ints | slice = slice(None)) -> Floats:
        """Some rows of the posterior covariance of coefficients over their prior deviations."""
        explained = self.by_column[rows] * self.shrinkage(np.array([size]))
        return np.eye(len(self.active))[rows] - explained @ self.by_column.T

    def fitted(self, latent: Floats, sizes: Floats) -> Floats:
        return latent @ self.by_row * self.shrinkage(sizes) @ self.by_row.T

    def estimates(self, columns: Floats, latent: Floats, sizes: Floats) -> tuple[Floats, Floats]:
        """Each coefficient's estimate and its variance, when the others but not it have priors."""
        along = np.empty((len(columns), len(self.values)))

        def project(begin: int, end: int) -> None:
            np.square(columns[begin:end] @ self.by_row, out=along[begin:end])

        in_slices(project, len(columns), work=columns.size * len(self.values) / 100)
        squares = np.einsum("ai,ai->a", columns, columns)
        shrinkage = self.shrinkage(sizes)
        outside = np.maximum(squares - along.sum(axis=1), 0)
        information = outside + (1 - shrinkage) @ along.T + 1e-15 * squares.max()
        score = (latent - self.fitted(latent, sizes)) @ columns.T
        left, inside = np.ones(information.shape), self.by_column**2
        left[:, self.active] = np.maximum(1 - inside.sum(axis=1), 0) + (1 - shrinkage) @ inside.T
        return score / information, np.maximum(left, 1e-15) / information
