"""Tests of smooth terms: after selection, and where there was none."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from addmod.arrays import Floats, Ints
from addmod.engine.default_fit import AveragedFit, with_variances
from addmod.inference.block_tests import Evidence, reference_df, wald_test
from addmod.inference.confounding import Controls, with_all_terms
from addmod.inference.reference import Reference
from addmod.inference.sandwich import RowSample
from addmod.inference.separation import separating_terms
from addmod.runtime.parallel import run_jobs
from addmod.runtime.progress import progress
from addmod.terms.basis import Basis
from addmod.terms.pieces import Kind

# A test of a smooth shares its level among its first columns: the line, a bend, a wave, and all.
_SHARES = {1: 0.4, 2: 0.2, 4: 0.25, 10**9: 0.15}
_ROWS_PER_TERM = 15
_MOST_COLUMNS = 2000
_RUNNERS_UP = 10
# On the link scale. Beyond it Wald's statistic may fall as the effect grows (Hauck and Donner).
_LARGE_EFFECT = 4.0


def evidence_of(reference: Reference) -> Evidence:
    mode, edf, excess = reference.fit.mode, reference.fit.edf.sum(), reference.quadratic_excess
    family, df = mode.likelihood.family, reference.residual_df
    if family.has_free_scale and family.link == "Log" and not family.allows_negative:
        # Skewed noise has a long tail, which the fit follows. Pearson's dispersion is then both
        # too small and less sure, by amounts that grow with the squared coefficient of variation.
        information = mode.likelihood.information(mode.coefs) / mode.likelihood.rows.nobs
        variation = min(mode.dispersion / information, 1.0)
        excess = mode.dispersion * reference.inverse * edf * variation / df
        df /= 1 + 3 * variation
    elif family.needs_all_rows:
        # A partial likelihood overstates effects, the more of its events a fit uses up.
        used = min(edf / mode.likelihood.information(mode.coefs), 0.5)
        excess = reference.inverse * used / 2
    return Evidence(
        reference.mean,
        reference.inverse,
        reference.precisions,
        mode.dispersion,
        df if family.has_free_scale or reference.is_overdispersed else np.inf,
        reference.sandwich,
        reference.sample.cluster_count,
        excess,
    )


def selection_tests(
    fit: AveragedFit, whole: Basis, sample: RowSample, n_jobs: int | None
) -> tuple[Ints, Floats]:
    """The terms that were tested, and their unadjusted p-values. The others stood no chance."""
    tested, pvalues = _wald_tests(fit, whole, sample, n_jobs)
    large = separating_terms(fit) if sample.cluster_count else separating_terms(fit, _LARGE_EFFECT)
    for term in np.intersect1d(large, tested):
        pvalues[np.searchsorted(tested, term)] = _score_test(fit, term, sample)
    return tested, pvalues


def _score_test(fit: AveragedFit, term: int, sample: RowSample) -> float:
    """A term that separates the outcomes hides its own information, so fit without it."""
    block, others = np.searchsorted(fit.terms, [term]), np.flatnonzero(fit.terms != term)
    basis = fit.basis.subset(others)
    null = with_variances(fit, fit.terms[others], basis, np.zeros(basis.pieces.starts[-1]))
    coefs = null.carried(fit.terms, fit.basis, null.mode.coefs, 0.0)
    quadratic = fit.mode.likelihood.expand(coefs, expected=True)
    posterior = quadratic.posterior(fit.mode.precisions)
    places = fit.places(block)
    inverse = posterior.covariance(places)[:, places]
    noise = fit.mode.dispersion, np.inf, fit.mode.dispersion * inverse
    evidence = Evidence(posterior.mean[places], inverse, fit.mode.precisions[places], *noise)
    return (
        evidence.pvalue(np.arange(len(places)), {len(places): 1.0})
        if sample.cluster_count is None
        else np.nan
    )


def _wald_tests(
    fit: AveragedFit, whole: Basis, sample: RowSample, n_jobs: int | None
) -> tuple[Ints, Floats]:
    alive, likelihood = np.flatnonzero(whole.is_alive), fit.mode.likelihood
    rows = likelihood.rows.nobs
    if not likelihood.family.estimates_scale:  # Rare events say less than their rows suggest.
        rows = min(rows, int(5 * likelihood.information(fit.mode.coefs)))
    few = len(alive) * _ROWS_PER_TERM <= rows and whole.width * len(fit.coefs) <= _MOST_COLUMNS
    if few or not whole.is_candidate.any():
        blocks = np.arange(len(alive))
        return alive, _pvalues(Reference(with_all_terms(fit, whole), blocks, sample), blocks)
    # Not testing a term can only lower the error rate.
    count = np.count_nonzero(fit.inclusion > 0.5) + _RUNNERS_UP
    tested = np.intersect1d(np.argsort(-fit.inclusion, kind="stable")[:count], alive)
    found = run_jobs(
        partial(_test_one, Controls(fit, whole, sample.rows), sample),
        tested.tolist(),
        n_jobs=n_jobs,
    )
    return tested, np.array(list(progress(found, "Testing terms", len(tested))))


def _test_one(controls: Controls, sample: RowSample, term: int) -> float:
    controlled = controls.fit_for(term)
    block = np.searchsorted(controlled.terms, [term])
    return float(_pvalues(Reference(controlled, block, sample), block)[0])


def _pvalues(reference: Reference, blocks: Ints) -> Floats:
    fit, evidence, pvalues = reference.fit, evidence_of(reference), []
    predictors, pieces = len(fit.coefs), fit.basis.pieces
    for block in blocks:
        alive = pieces.gain[fit.basis.span(block)] > 0
        places = fit.places(np.array([block])).reshape(predictors, -1)[:, alive].T.ravel()
        shares: dict[int, float] = {}
        for count, share in _SHARES.items():
            count = len(places) if pieces.kind[block] == Kind.FACTOR else count * predictors
            shares[min(count, len(places))] = shares.get(min(count, len(places)), 0.0) + share
        own = np.searchsorted(reference.places, places)
        df = reference.test_df(own, evidence.df)
        pvalues.append(replace(evidence, df=df).pvalue(own, shares))
    return np.array(pvalues)


def usual_tests(reference: Reference) -> Floats:
    """By block of the reference: mgcv's reference df, statistic per df, and p-value."""
    fit, rows = reference.fit, []
    estimated = fit.mode.likelihood.family.has_free_scale or reference.is_overdispersed
    df = min(reference.df, reference.residual_df if estimated else np.inf)
    by_column = reference_df(reference.inverse, reference.precisions)
    for block in reference.blocks:
        places = fit.places(np.array([block]))
        own = np.searchsorted(reference.places, places)
        # The test is of a term's values, weighted as the fit weights them.
        sizes, axes = np.linalg.eigh(fit.mode.quadratic.block(places))
        root = (axes * np.sqrt(np.maximum(sizes, 0))).T
        covariance = root @ reference.given_prior[np.ix_(own, own)] @ root.T
        rank = max(float(by_column[own].sum()), 1.0)
        test = covariance, min(rank, len(own)), reference.test_df(own, df)
        rows.append((rank, *wald_test(root @ reference.mean[own], *test)))
    return np.array(rows).reshape(-1, 3)
