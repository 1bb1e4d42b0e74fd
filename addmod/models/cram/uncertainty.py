"""The posterior covariance of one response's coefficients, under the default fit's prior."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from addmod.arrays import Floats, Ints
from addmod.models.cram.latent import Regression
from addmod.models.cram.low_rank import numerical_rank
from addmod.models.cram.own_terms import OwnTerms
from addmod.models.cram.selection import Selection


@dataclass(frozen=True)
class Uncertainty:
    selection: Selection
    own_places: Ints
    own_inverse: Floats
    transfer: Floats  # own column by shared column: the regression of the shared on the own
    through_loadings: Floats  # the shared coefficients' covariance from a unit noise's loadings

    @classmethod
    def of(
        cls, data: Regression, selection: Selection, own: OwnTerms, design: Floats
    ) -> Uncertainty:
        """Each response's loading on each curve is as uncertain as a slope on that curve."""
        posterior = selection.posterior
        active, coefs = posterior.spectrum.active, posterior.coefs(data.response)
        owner = data.basis.pieces.owner[active]
        alone = np.unique(data.basis.pieces.owner[posterior.constrained])
        curves = []
        for part in ~np.isin(owner, alone), *(owner == term for term in alone):
            _, values, shapes = np.linalg.svd(coefs * part, full_matrices=False)
            curves.append(shapes[: numerical_rank(values)])
        shapes = np.vstack(curves)
        values = shapes @ data.columns[active]
        loadings = shapes.T @ np.linalg.pinv(values @ values.T, hermitian=True) @ shapes
        return cls(selection, own.places, own.inverse, own.coefs(design[active]).T, loadings)

    def covariance(self, response: int, places: Ints) -> Floats:
        """Of the coefficients at `places`, which are sorted and hold all that are not zero."""
        selection, posterior = self.selection, self.selection.posterior
        noise = selection.noise[response]
        shared = posterior.covariance(posterior.loadings[response]) + noise * self.through_loadings
        through = np.zeros((len(places), len(shared)))
        through[np.searchsorted(places, posterior.spectrum.active), np.arange(len(shared))] = 1.0
        own = np.searchsorted(places, self.own_places)
        through[own] = -self.transfer
        covariance = through @ shared @ through.T
        covariance[np.ix_(own, own)] += noise * self.own_inverse
        return covariance
