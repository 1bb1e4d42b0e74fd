"""From the learnt prior to the fit that is reported: its rank and its terms."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from addmod.arrays import Floats
from addmod.models.cram.directions import find_directions
from addmod.models.cram.latent import Prior, Regression, rank_evidence
from addmod.models.cram.posterior import Posterior
from addmod.models.cram.spectrum import Spectrum

# Dropping directions may raise the squared error by this share, and so may dropping terms.
_LARGEST_LOSS = 0.007
_SURE = 0.9  # the chance of mattering above which a term may have a rank of its own
_RANKS_SHOWN_BEYOND = 3
_FAINT_TERMS = 5  # how many terms are expected to have a curve too faint to be fitted
_FAINTER_STILL = 2.0  # faint curves that show in the residuals have as much again behind them


@dataclass(frozen=True)
class Selection:
    posterior: Posterior
    rank: int
    inclusion: Floats  # by term
    evidence: Floats  # by rank from zero: the log Bayes factor against rank zero
    losses: Floats  # likewise: the squared distance from the averaged fit, over its residuals'
    noise: Floats  # by response: its variance
    omitted: Floats  # by response: the mean square of the signal that the fit leaves out


def select(
    data: Regression, prior: Prior, rank: int | None, *, sparse: bool, term_ranks: bool
) -> Selection:
    """Without `sparse`, the average over ranks and terms. With it, the least that comes near that.

    The rank is at least the one with the most evidence, and the terms are at least those that
    probably matter. With `term_ranks`, a term may have fewer curves than the rank.
    """
    spectrum, whitened = prior.spectrum, prior.noise.forward @ data.response
    count = max(prior.directions.supported, rank or 0) + _RANKS_SHOWN_BEYOND
    found = find_directions(whitened @ spectrum.by_row, spectrum.values, count)
    evidence = np.append(0.0, rank_evidence(data, prior, found).cumsum())
    likeliest = int(evidence.argmax())
    chances = special.softmax(evidence)[::-1].cumsum()[::-1][1:]  # of a rank at least this high
    chances[: rank or 0] = 1.0
    loadings = prior.noise.back @ found.vectors.T * chances
    unconstrained = np.zeros(0, int), np.zeros((0, len(found.sizes)))
    to_latent = found.vectors @ prior.noise.forward
    posterior = Posterior(spectrum, to_latent, loadings, found.sizes, *unconstrained)

    averaged = posterior.fitted(data)
    residual = ((data.response - averaged) ** 2).sum() + data.df * data.least_noise.sum()
    squares = np.append(np.linalg.eigvalsh(averaged @ averaged.T)[::-1], 0.0)
    losses = np.maximum(squares[::-1].cumsum()[::-1][: len(evidence)], 0) / residual
    if rank is None and sparse:
        rank = max(likeliest, int((losses > _LARGEST_LOSS).sum())) if likeliest else 0
    if rank is not None:
        needed = np.arange(len(chances)) < max(rank, likeliest)
        posterior = replace(posterior, loadings=loadings * needed)
    if sparse and rank:
        posterior = _with_few_terms(data, prior, _of_rank(data, posterior, rank), residual)
    omitted = ((posterior.fitted(data) - averaged) ** 2).sum(axis=1) / data.df
    omitted += _faint_curves(data, prior, data.response - averaged)
    if term_ranks and likeliest > 1:
        order = np.argsort(-np.round(prior.inclusion, 9), kind="stable")
        sure = order[: np.count_nonzero(prior.inclusion > _SURE)]
        posterior = posterior.with_term_ranks(data, sure, likeliest)
    inclusion = prior.inclusion * (1 - special.softmax(evidence)[0])
    if rank is None:
        rank = max(likeliest, 1)
    else:
        posterior = _of_rank(data, posterior, rank)
    noise = (prior.noise.back**2).sum(axis=1)
    return Selection(posterior, rank, inclusion, evidence, losses, noise, omitted)


def _faint_curves(data: Regression, prior: Prior, residual: Floats) -> Floats:
    """By response: the expected mean square of the curves that `residual` still holds.

    All directions share one prior, which overlooks a term that matters only to a weak direction.
    So the likeliest terms are each given a direction of their own, weighted by its probability.
    """
    owner, shapes = data.basis.pieces.owner, prior.shapes
    scores = prior.noise.forward @ residual @ data.columns.T / np.sqrt(data.df)
    terms = np.unique(owner[shapes > 0])
    excess = np.bincount(owner, np.sqrt(shapes) * (scores**2 - 1).sum(axis=0))[terms]
    log_odds, total = min(np.log(_FAINT_TERMS / len(terms)), 0), np.zeros(len(scores))
    for term in terms[np.argsort(-excess, kind="stable")[:_FAINT_TERMS]]:
        own = owner == term
        found = find_directions(scores[:, own], shapes[own])
        vector, ratios = found.vectors[0], found.sizes[0] * shapes[own]
        shrinkage = ratios / (1 + ratios)
        square = ((shrinkage * (vector @ scores[:, own])) ** 2 + shrinkage).sum() / data.df
        chance = special.expit(found.evidence[0] + log_odds)
        total += chance * square * (prior.noise.back @ vector) ** 2
    return _FAINTER_STILL * total


def _of_rank(data: Regression, posterior: Posterior, rank: int) -> Posterior:
    """The nearest fit of that rank, in squared error."""
    fitted = posterior.fitted(data)
    axes = np.linalg.eigh(fitted @ fitted.T)[1][:, ::-1][:, :rank]
    return replace(posterior, loadings=axes @ (axes.T @ posterior.loadings))


def _with_few_terms(data: Regression, prior: Prior, full: Posterior, residual: float) -> Posterior:
    """The terms go by their chances of mattering and, where these are alike, by their sizes."""
    owner, target = data.basis.pieces.owner, full.fitted(data)
    squares = (full.coefs(data.response) ** 2).sum(axis=0)
    sizes = np.bincount(owner[full.spectrum.active], squares, len(prior.inclusion))
    order = np.lexsort((-sizes, -np.round(prior.inclusion, 1) * (sizes > 0)))
    count = max(int((prior.inclusion > 0.5).sum()), 1)
    while count < np.count_nonzero(sizes):
        variances = prior.variances * np.isin(owner, order[:count])
        fewer = replace(full, spectrum=Spectrum.of(data.columns, variances))
        if ((fewer.fitted(data) - target) ** 2).sum() <= _LARGEST_LOSS * residual:
            return fewer
        count += count // 4 + 1
    return full
