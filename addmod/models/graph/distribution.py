"""The normal distribution of the scores under a fitted graph."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from addmod.arrays import Floats
from addmod.models.graph.precision import SparsePrecision
from addmod.models.graph.record import GraphEstimate
from addmod.models.graph.target import own_variances, with_factors


@dataclass(frozen=True, eq=False)
class JointNormal:
    """Standard normals, which have this precision once multiplied by `scale`."""

    precision: SparsePrecision
    log_determinant: float
    scale: Floats

    @classmethod
    def from_estimate(cls, estimate: GraphEstimate) -> JointNormal:
        scale, loadings = np.sqrt(estimate.variances), estimate.loadings
        if loadings is None:
            return cls(estimate.precision, estimate.log_determinant, scale)
        scale = scale / np.sqrt(own_variances(loadings))
        dense = with_factors(estimate.precision.dense(), loadings * scale[:, None])
        precision = SparsePrecision.from_matrix(sparse.csr_array(dense), np.arange(len(scale)))
        return cls(precision, precision.log_determinant(), scale)

    def logpdf(self, scores: Floats) -> Floats:
        scores = scores * self.scale[:, None]
        distances = (scores * (self.precision.matrix() @ scores)).sum(axis=0)
        constant = self.log_determinant + np.log(self.scale**2 / (2 * np.pi)).sum()
        return np.asarray((constant - distances) / 2)

    def correlate(self, noise: Floats) -> Floats:
        """Turn columns of independent standard normals into scores."""
        return self.precision.correlate(noise) / self.scale[:, None]
