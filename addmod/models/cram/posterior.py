"""The posterior mean of several responses under a learnt prior, as a linear map of the data."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import linalg

from addmod.arrays import Floats, Ints
from addmod.models.cram.directions import find_directions
from addmod.models.cram.latent import COST_OF_A_SIZE, Regression
from addmod.models.cram.spectrum import Spectrum

_MOST_CONSTRAINTS = 1500


@dataclass(frozen=True)
class Posterior:
    spectrum: Spectrum
    to_latent: Floats  # latent by response
    loadings: Floats  # response by latent
    sizes: Floats  # by latent
    # Each constraint holds to zero a combination of the latents' coefficients of one column.
    constrained: Ints  # the column
    combinations: Floats  # constraint by latent, for coefficients over their prior deviations

    def coefs(self, response: Floats) -> Floats:
        """Response by active column."""
        spectrum, scale = self.spectrum, np.sqrt(self.sizes)[:, None]
        standard = spectrum.standard_coefs(self.to_latent @ response, self.sizes) / scale
        if len(self.constrained):
            values = np.einsum("ck,kc->c", self.combinations, standard[:, self._places])
            multipliers = self.combinations * linalg.cho_solve(self._factor, values)[:, None]
            step = np.array(
                [np.bincount(self._places, m, standard.shape[1]) for m in multipliers.T]
            )
            explained = step @ spectrum.by_column * spectrum.shrinkage(self.sizes)
            standard -= step - explained @ spectrum.by_column.T
        return self.loadings @ (standard * scale * spectrum.deviations)

    def fitted(self, data: Regression) -> Floats:
        return self.coefs(data.response) @ data.columns[self.spectrum.active]

    def covariance(self, weights: Floats) -> Floats:
        """Of the coefficients of one combination of the latent responses."""
        spectrum = self.spectrum
        total = np.zeros((len(spectrum.active),) * 2)
        with_constraints = np.zeros((len(self.constrained), len(total)))
        for latent in np.flatnonzero(weights):
            own = spectrum.standard_covariance(self.sizes[latent])
            weight = weights[latent] * np.sqrt(self.sizes[latent])
            total += weight**2 * own
            with_constraints += weight * self.combinations[:, [latent]] * own[self._places]
        if len(self.constrained):
            total -= with_constraints.T @ linalg.cho_solve(self._factor, with_constraints)
        return total * np.outer(spectrum.deviations, spectrum.deviations)

    def df(self, latents: int) -> Floats:
        """By active column: the total over the leading latent responses."""
        spectrum = self.spectrum
        shares = spectrum.by_column**2 @ spectrum.shrinkage(self.sizes[:latents]).sum(axis=0)
        bound = np.bincount(self._places, minlength=len(shares))
        return shares * np.maximum(latents - bound, 1) / max(latents, 1)

    def with_term_ranks(self, data: Regression, terms: Ints, latents: int) -> Posterior:
        """Hold each of `terms` to fewer of the leading directions, where the evidence says so.

        A term often has one curve, which all responses take up in proportion.
        """
        spectrum, sizes, owner = self.spectrum, self.sizes[:latents], data.basis.pieces.owner
        variances = np.zeros(len(owner))
        variances[spectrum.active] = spectrum.deviations**2
        latent = self.to_latent[:latents] @ data.response
        estimate, variance = spectrum.estimates(data.columns, latent, sizes)
        constrained, combinations = [self.constrained], [self.combinations]
        for term in terms:
            own = np.flatnonzero((owner == term) & (variances > 0))
            if not 0 < len(own) * latents < _MOST_CONSTRAINTS - sum(map(len, constrained)):
                continue
            lower = _lower_rank(estimate[:, own], variance[:, own], variances[own], sizes)
            if lower is not None:
                unused, factor = lower
                variances[own] *= factor
                constrained.append(own.repeat(len(unused)))
                unused = np.pad(unused, ((0, 0), (0, len(self.sizes) - latents)))
                combinations.append(np.tile(unused, (len(own), 1)))
        if len(constrained) == 1:
            return self
        return replace(
            self,
            spectrum=Spectrum.of(data.columns, variances),
            constrained=np.concatenate(constrained),
            combinations=np.vstack(combinations),
        )

    @cached_property
    def _places(self) -> Ints:
        return np.searchsorted(self.spectrum.active, self.constrained)

    @cached_property
    def _factor(self) -> tuple[Floats, bool]:
        """Of the constraints' posterior covariance."""
        places, each = np.unique(self._places, return_inverse=True)
        total = 1e-13 * np.eye(len(each))
        for weights, size in zip(self.combinations.T, self.sizes):
            if weights.any():
                covariance = self.spectrum.standard_covariance(size, places)
                total += np.outer(weights, weights) * covariance[np.ix_(each, self._places)]
        return linalg.cho_factor(total)


def _lower_rank(
    estimate: Floats, variance: Floats, variances: Floats, sizes: Floats
) -> tuple[Floats, float] | None:
    """For one term: the combinations of latents that it lacks, and a factor for its variances."""
    ratios, scores = np.outer(sizes, variances) / variance, estimate / np.sqrt(variance)
    full = (scores**2 * ratios / (1 + ratios) - np.log1p(ratios)).sum() / 2 - COST_OF_A_SIZE
    largest = ratios.max(axis=0)
    found = find_directions(scores, largest)
    rank = found.supported
    if rank == len(sizes) or found.evidence[:rank].sum() <= full:
        return None
    weights = largest / (1 + largest)
    # The scores' part along those directions, in each latent's prior deviations. A column counts
    # by its signal, and not by its variance, which is huge where another term can stand in for it.
    along = found.vectors[:rank].T @ found.vectors[:rank] @ scores * weights
    axes = np.linalg.svd(along.T * np.sqrt((variance / variance.mean(axis=0)).T / sizes))[2]
    factors = found.sizes[:rank] * (largest @ weights) / (axes[:rank] ** 2 @ ratios @ weights)
    return axes[rank:], float(np.exp(np.log(factors).mean()))
