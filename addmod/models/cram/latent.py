"""Learn the prior of several responses: latent responses that share one mixture over the terms.

After whitening the noise, each of a few orthogonal directions carries an additive function. All
have the prior of `engine.prior`, times a size for each direction. The directions, their sizes, the
noise and the prior are updated in turn.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from addmod.arrays import Floats, Ints
from addmod.engine.prior import Beliefs, Mixture, Sizes, update_beliefs
from addmod.models.cram.directions import Directions, find_directions
from addmod.models.cram.noise import Whitening, whitening
from addmod.models.cram.spectrum import Spectrum
from addmod.terms.basis import Basis

# Steps end when the last moved the fit by less than this share of its own sampling variance.
_TOLERANCE = 0.02
_MOST_STEPS = 60
_DAMPING = 0.5  # the share of the way, in log variance, that an update goes
_NEGLIGIBLE = 0.05  # a prior variance, over that of the column's estimate
# Where both rows and columns outnumber the first, only a working set of columns is fitted.
_FEW_COLUMNS, _MOST_COLUMNS = 600, 1500
_BELIEF_UPDATES = 10
# A fit whose prior was learnt from the same rows uses this many times its degrees of freedom.
_ADAPTATION = 1.5
# Each response's share of noise is at least this times the largest. One that the covariates fix
# exactly would otherwise set the prior alone, and shut out the terms that only the others need.
_NOISE_RANGE = 1e-3
COST_OF_A_SIZE = 1.5  # the log evidence that a term spends on choosing its size and smoothness


@dataclass(frozen=True)
class Regression:
    """The candidate terms' columns and the responses, free of all other terms. Rows weigh alike."""

    basis: Basis
    columns: Floats  # column by row, for the basis' terms
    response: Floats  # response by row
    df: float
    least_noise: Floats  # by response: any less variance is rounding error
    clusters: Ints | None = None


@dataclass(frozen=True)
class Prior:
    shapes: Floats  # by column: the variances of a term of size one, before anything is learnt
    variances: Floats  # by column, for a direction of size one
    spectrum: Spectrum  # of those
    noise: Whitening
    directions: Directions
    inclusion: Floats  # by term
    selection_costs: Floats  # by direction: the log evidence spent on choosing its terms
    converged: bool


def learn_prior(data: Regression) -> Prior:
    mixture = Mixture(data.basis, np.flatnonzero(data.basis.is_candidate))
    own, response = mixture.columns, data.response
    noise = _noise(data, response, correlated=False)
    shapes = np.zeros(len(data.columns))
    shapes[own] = mixture.first_variances(1.0)
    variances, beliefs = _first_variances(data, shapes / len(mixture.terms), noise), None
    before, df = np.full(response.shape, np.inf), np.zeros(1)
    for step in range(_MOST_STEPS):
        active = _working_set(variances, data, df.max())
        spectrum = Spectrum.of(data.columns, active)
        # At first, what the responses share counts as signal, or whitening would hide it.
        noise, fitted, df = _renewed_noise(data, spectrum, noise, correlated=step > 0)
        whitened = noise.forward @ response
        directions = find_directions(whitened @ spectrum.by_row, spectrum.values)
        sizes = directions.sizes[: directions.supported]
        latent = directions.vectors[: len(sizes)] @ whitened

        # On the scale of the largest direction, all latent responses have the same prior.
        estimate, variance = spectrum.estimates(data.columns, latent, sizes)
        relative, variances = sizes[:, None] / sizes.max(), variances * sizes.max()
        estimate, variance = estimate / np.sqrt(relative), variance / relative
        signal = max((latent**2).sum(axis=1).max() / data.df, variances.max())
        grid = Sizes.between(1 / data.df, signal)
        evidence = mixture.evidence(grid, estimate, variance)
        for _ in range(_BELIEF_UPDATES):
            beliefs = update_beliefs(evidence, grid, beliefs, {})
        assert beliefs is not None

        sampling = (noise.back**2).sum() * max(df.sum() / len(response), 1)
        converged = bool(((fitted - before) ** 2).sum() <= _TOLERANCE * sampling)
        if converged:
            break
        aim = _common_variances(mixture.shrinkage(beliefs)[0], variance[:, own])
        variances[own], before = variances[own] ** (1 - _DAMPING) * aim**_DAMPING, fitted

    assert beliefs is not None
    inclusion = np.zeros(len(data.basis))
    inclusion[mixture.terms] = beliefs.inclusion
    # The directions share a term's cost in proportion to what it explains in each.
    explained = estimate**2 / variance * variances / (variances + variance)
    by_term = np.array([np.bincount(data.basis.pieces.owner, e, len(inclusion)) for e in explained])
    shares = by_term[:, mixture.terms] + 1e-300
    costs = shares / shares.sum(axis=0) @ _selection_costs(beliefs)
    return Prior(shapes, active, spectrum, noise, directions, inclusion, costs, converged)


def rank_evidence(data: Regression, prior: Prior, found: Directions) -> Floats:
    """The log Bayes factor of each rank against the one below it.

    The noise was estimated beside the fit, which can flatter a fit to few rows. So the first step
    takes its size as unknown. Half of that step's prior lies on the responses' principal component,
    which needs no search.
    """
    spectrum, whitened = prior.spectrum, prior.noise.forward @ data.response
    standard = data.response / np.sqrt((data.response**2).sum(axis=1) + data.least_noise)[:, None]
    principal = np.linalg.eigh(standard @ standard.T)[1][:, -1:].T @ standard
    df = data.df / _design_effect(data, whitened)
    first = [
        find_directions(
            each @ spectrum.by_row, spectrum.values, totals=(each @ each.T, df)
        ).evidence[0]
        for each in (whitened, principal)
    ]
    steps = np.append(np.logaddexp.reduce(first) - np.log(2), found.evidence[1:])
    costs = prior.selection_costs[: len(steps)]
    steps[: len(costs)] -= costs
    return steps if steps[0] > 0 else np.minimum(steps, 0)


def _first_variances(data: Regression, variances: Floats, noise: Whitening) -> Floats:
    """Equal for all terms or, where that is too much work, for those that do best on their own."""
    owner = data.basis.pieces.owner
    if min(data.columns.shape) > _FEW_COLUMNS:
        products = ((noise.forward @ data.response @ data.columns.T) ** 2).sum(axis=0)
        order = np.argsort(-np.bincount(owner, products * variances), kind="stable")
        leaders = order[: _FEW_COLUMNS * len(order) // len(owner) + 1]
        variances[~np.isin(owner, leaders)] *= _NEGLIGIBLE * min(1, 1 / (variances.max() * data.df))
    return variances


def _working_set(variances: Floats, data: Regression, df: float) -> Floats:
    """The variances, or zero for columns left out. The set grows with the last fit's `df`."""
    least = _NEGLIGIBLE * min(1 / data.df, variances.max())
    most = min(max(_FEW_COLUMNS // 2, int(2 * df)), _MOST_COLUMNS)
    if min(data.columns.shape) > max(most, _FEW_COLUMNS):
        least = max(least, np.sort(variances)[-most])
    return np.where(variances >= least, variances, 0.0)


def _renewed_noise(
    data: Regression, spectrum: Spectrum, noise: Whitening, *, correlated: bool
) -> tuple[Whitening, Floats, Floats]:
    """The noise that a fit leaves. Also that fit, and each direction's degrees of freedom."""
    whitened = noise.forward @ data.response
    found = find_directions(whitened @ spectrum.by_row, spectrum.values)
    latent, df = found.vectors @ whitened, spectrum.shrinkage(found.sizes).sum(axis=1)
    smooth, loadings = spectrum.fitted(latent, found.sizes), noise.back @ found.vectors.T
    inflation = np.maximum(1 - df / data.df, 0.05)[:, None] ** (-_ADAPTATION / 2)
    residual = data.response - loadings @ (latent - inflation * (latent - smooth))
    return _noise(data, residual, correlated=correlated), loadings @ smooth, df


def _noise(data: Regression, residual: Floats, *, correlated: bool) -> Whitening:
    covariance = residual @ residual.T / data.df + np.diag(data.least_noise)
    total = (data.response**2).sum(axis=1) / data.df + data.least_noise
    covariance += np.diag(_NOISE_RANGE * (covariance.diagonal() / total).max() * total)
    effect = _design_effect(data, residual / np.sqrt(covariance.diagonal())[:, None])
    return whitening(effect * covariance, data.df / effect, correlated=correlated)


def _design_effect(data: Regression, residual: Floats) -> float:
    """How many times clusters raise the variance of a mean, judged by standardised residuals."""
    if data.clusters is None:
        return 1.0
    between = sum((np.bincount(data.clusters, each) ** 2).sum() for each in residual)
    return max(float(between / ((residual**2).sum() + 1e-300)), 1.0)


def _common_variances(shrinkage: Floats, variance: Floats) -> Floats:
    """By column: the one prior variance that shrinks the latent responses about as much."""
    lost = np.maximum(1 - shrinkage, 1e-14)
    return (shrinkage.sum(axis=0) + 1e-30) / (lost / variance).sum(axis=0)


def _selection_costs(beliefs: Beliefs) -> Floats:
    """By term: the divergence of its posterior from its prior, which the evidence must repay."""
    chance = np.clip(beliefs.inclusion, 1e-12, 1 - 1e-12)
    prior = (chance.sum() + 1) / (len(chance) + 2)
    presence = chance * np.log(chance / prior) + (1 - chance) * np.log((1 - chance) / (1 - prior))
    return presence + COST_OF_A_SIZE * np.maximum(chance - prior, 0) / (1 - prior)
