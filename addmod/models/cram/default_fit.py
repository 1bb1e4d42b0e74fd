"""CRAM's default fit, from columns and responses to coefficients."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from addmod.arrays import Bools, Floats, Ints
from addmod.engine.estimate import Estimate
from addmod.models.cram.gaps import Gaps
from addmod.models.cram.latent import Regression, learn_prior
from addmod.models.cram.own_terms import OwnTerms
from addmod.models.cram.selection import Selection, select
from addmod.models.cram.uncertainty import Uncertainty
from addmod.terms.basis import Basis

# With gaps, the prior and the fit are renewed in turn until the fit moves by this share of its
# sampling variance.
_SETTLED = 0.02
_MOST_ROUNDS = 20
# As a share of a response's variance. The residuals of a response that is fitted almost exactly are
# no noise, and must not be magnified to fill the gaps of another.
_LEAST_NOISE_WITH_GAPS = 1e-3


@dataclass(frozen=True)
class LeastSquares:
    """Rows, or fewer with the same cross-products, times the roots of weights whose mean is one."""

    basis: Basis
    df_given: Bools  # by term
    design: Floats  # column by row
    response: Floats  # response by row; NaN where missing
    nobs: int
    clusters: Ints | None = None


@dataclass(frozen=True)
class DefaultFit:
    estimate: Estimate  # a term's degrees of freedom are a total over the responses
    inclusion: Floats  # by term
    selection: Selection | None  # None where there is nothing to select
    filled: Floats  # the responses, with the conditional mean of each that is missing
    uncertainty: Uncertainty | None  # None where no term is shared


@dataclass(frozen=True)
class _Smoother:
    """The fit as a linear map of the responses."""

    problem: LeastSquares
    own: OwnTerms
    selection: Selection | None = None
    data: Regression | None = None
    converged: bool = True

    def coefs(self, response: Floats) -> Floats:
        coefs, design = np.zeros((len(response), self.problem.basis.width)), self.problem.design
        if self.selection is not None:
            posterior = self.selection.posterior
            active = posterior.spectrum.active
            coefs[:, active] = posterior.coefs(self.own.remove(response))
            response = response - coefs[:, active] @ design[active]
        coefs[:, self.own.places] = self.own.coefs(response)
        return coefs

    def df(self, responses: int) -> float:
        own = responses * float(self.own.shrinkage.sum())
        if self.selection is None:
            return own
        return own + float(self.selection.posterior.df(self.selection.rank).sum())

    def fitted(self, response: Floats) -> Floats:
        return self.coefs(response) @ self.problem.design


def fit_default(problem: LeastSquares, rank: int | None, *, sparse: bool) -> DefaultFit:
    response = problem.response
    if np.isnan(response).any():
        return _fit_with_gaps(problem, rank, sparse)
    return _finish(_learn(problem, response, rank, sparse), response, response)


def _fit_with_gaps(problem: LeastSquares, rank: int | None, sparse: bool) -> DefaultFit:
    """Settle the averaged fit first, starting from the parametric terms alone."""
    seen, response = ~np.isnan(problem.response), np.nan_to_num(problem.response)
    fixed = problem.design[problem.basis.span(len(problem.basis))].T
    coefs = [np.linalg.lstsq(fixed[own], y[own], rcond=None)[0] for y, own in zip(response, seen)]
    fitted = np.array(coefs) @ fixed.T
    residual = seen * (response - fitted)
    least_noise = _LEAST_NOISE_WITH_GAPS * (residual**2).sum(axis=1) / seen.sum(axis=1)
    least_noise += _least_noise(response, residual, problem)
    gaps = Gaps(~seen, residual, least_noise)
    for _ in range(_MOST_ROUNDS):
        # A term's own rank is a yes or no, which could flip from round to round.
        smoother = _learn(problem, gaps.working(response, fitted), None, False, term_ranks=False)
        before, fitted = fitted, gaps.solve(smoother.fitted, response, fitted)
        gaps = Gaps(~seen, response - fitted, least_noise)
        noise = np.mean((response - fitted)[seen] ** 2) + least_noise.mean()
        moved = ((fitted - before)[seen] ** 2).sum()
        if settled := bool(moved <= _SETTLED * noise * smoother.df(len(response))):
            break
    for _ in range(2):  # The second round learns from gaps that the first has filled.
        smoother = _learn(problem, gaps.working(response, fitted), rank, sparse)
        fitted = gaps.solve(smoother.fitted, response, fitted)
    smoother = replace(smoother, converged=smoother.converged and settled)
    filled = fitted + gaps.filled(response - fitted)
    return _finish(smoother, gaps.working(response, fitted), filled)


def _learn(
    problem: LeastSquares,
    response: Floats,
    rank: int | None,
    sparse: bool,
    *,
    term_ranks: bool = True,
) -> _Smoother:
    basis = problem.basis
    own = OwnTerms.of(basis, problem.df_given, problem.design, response, problem.nobs)
    columns = own.remove(problem.design[: basis.pieces.starts[-1]])
    df, rest = problem.nobs - float(own.shrinkage.sum()), own.remove(response)
    free = np.einsum("ai,ai->a", columns, columns) > 1e-9 * problem.nobs
    if df < 2 or not (free & basis.is_candidate[basis.pieces.owner]).any():
        return _Smoother(problem, own)
    data = Regression(
        basis, columns, rest, df, _least_noise(response, rest, problem), problem.clusters
    )
    prior = learn_prior(data)
    selection = select(data, prior, rank, sparse=sparse, term_ranks=term_ranks)
    return _Smoother(problem, own, selection, data, prior.converged)


def _least_noise(response: Floats, residual: Floats, problem: LeastSquares) -> Floats:
    return (1e-10 * residual**2 + 1e-22 * response**2).sum(axis=1) / problem.nobs + 1e-200


def _finish(smoother: _Smoother, response: Floats, filled: Floats) -> DefaultFit:
    basis, own, selection = smoother.problem.basis, smoother.own, smoother.selection
    coefs, count = smoother.coefs(response), len(response)
    block = np.arange(len(basis) + 1).repeat(np.diff(basis.starts))
    edf = np.bincount(block[own.places], own.shrinkage, len(basis) + 1).astype(float)
    edf[:-1] *= count
    inclusion = basis.keep.astype(float)
    if selection is not None:
        posterior, rank = selection.posterior, selection.rank
        shared = np.bincount(block[posterior.spectrum.active], posterior.df(rank), len(edf))
        loadings = rank * (count - rank)
        edf += shared * (1 + loadings / max(shared.sum(), rank, 1))
        inclusion += selection.inclusion
    terms = np.flatnonzero(basis.norms(coefs).any(axis=0) | basis.keep & basis.is_alive)
    blocks = basis.with_fixed(terms)
    coefs = coefs[:, basis.positions(blocks)]
    estimate = Estimate(terms, basis.subset(terms), coefs, edf[blocks], smoother.converged)
    uncertainty = None
    if selection is not None and smoother.data is not None and selection.rank:
        uncertainty = Uncertainty.of(smoother.data, selection, own, smoother.problem.design)
    return DefaultFit(estimate, inclusion, selection, filled, uncertainty)
