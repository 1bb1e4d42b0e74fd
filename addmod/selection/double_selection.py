"""Tests of terms that stay valid after selection, with no splitting of the sample.

Each term is tested in a model that holds every term that explains the response, and every term
that explains the tested one (Belloni, Chernozhukov and Hansen, 2014). A term that both searches
miss biases the test only by the product of two small effects. Where the rows allow it, the model
holds all terms, and nothing is selected at all.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from addmod.arrays import Floats, Ints
from addmod.runtime.parallel import run_jobs
from addmod.runtime.progress import progress
from addmod.selection.block_tests import Evidence
from addmod.selection.reference import Reference
from addmod.selection.row_sample import RowSample
from addmod.smoothers.pieces import Kind, starts_of
from addmod.solvers.posterior import invert

# A test of a smooth shares its level among its first columns: the line, a bend, a wave, and all.
_SHARES = {1: 0.4, 2: 0.2, 4: 0.25, 10**9: 0.15}
_ROWS_PER_TERM = 15
_MOST_COLUMNS = 2000
_MOST_VALUES = 5e7
_MOST_RUNNERS_UP = 10
_POOL = 300
_JOBS_AT_ONCE = 8
# Stands for infinite degrees of freedom, which scipy's F distribution does not take.
KNOWN_SCALE_DF = 1e8


@dataclass(frozen=True)
class TermTests:
    terms: Ints  # those tested; the others stood no chance
    pvalues: Floats  # not adjusted for their number
    fixed: Evidence  # of a model whose last columns are the fixed block


def run_tests(reference: Reference, sample: RowSample, n_jobs: int | None) -> TermTests:
    basis, problem, terms = reference.basis, reference.problem, reference.overlap.terms
    fits = basis.width <= min(_MOST_COLUMNS, _MOST_VALUES / problem.design.row_count)
    few = fits and len(terms) * _ROWS_PER_TERM <= _effective_rows(reference)
    if few or len(terms) == len(reference.refit.terms):
        evidence = _evidence(reference, sample, terms)
        pvalues = [_pvalue(reference, evidence, terms, at) for at in range(len(terms))]
        return TermTests(terms, np.array(pvalues), evidence)

    tested = _contenders(reference)
    job = partial(_test_one, reference, sample)
    batches = [tested[at : at + _JOBS_AT_ONCE] for at in range(0, len(tested), _JOBS_AT_ONCE)]
    found = (each for batch in batches for each in run_jobs(job, batch, n_jobs=n_jobs))
    pvalues = list(progress(found, "Testing terms", len(tested)))
    controls = _controls(reference, len(basis), _parametric_targets(reference))
    return TermTests(tested, np.array(pvalues), _evidence(reference, sample, controls))


def _effective_rows(reference: Reference) -> float:
    """Rare events carry less information than their rows suggest."""
    problem = reference.problem
    rare = not (problem.has_free_scale or problem.family.is_linear)
    return min(problem.nobs, 5 * reference.weights.sum()) if rare else problem.nobs


def _contenders(reference: Reference) -> Ints:
    """The refit's terms, and the runners-up. Not testing a term can only lower the error rate."""
    surprise = reference.overlap.surprise(reference.scores / np.sqrt(reference.problem.nobs))
    outside = np.setdiff1d(reference.overlap.terms, reference.refit.terms)
    best = outside[np.argsort(-surprise[outside], kind="stable")]
    count = max(_MOST_RUNNERS_UP, np.count_nonzero(surprise[best] > np.log(len(surprise)) + 3))
    return np.union1d(reference.refit.terms, best[: min(count, _POOL)])


def _test_one(reference: Reference, sample: RowSample, term: int) -> float:
    basis, own = reference.basis, np.array([term])
    columns = reference.problem.design.columns(own)
    targets = columns[:8] if basis.pieces.kind[term] == Kind.FACTOR else columns[:2]
    terms = np.union1d(_controls(reference, term, targets), own)
    return _pvalue(reference, _evidence(reference, sample, terms), terms, terms.searchsorted(term))


def _parametric_targets(reference: Reference) -> Floats:
    """What is peculiar to each parametric column, given the others."""
    fixed = reference.basis.fixed
    columns = reference.problem.design.columns(np.array([len(reference.basis)]))
    return fixed.mixing.T[fixed.estimable] @ columns[int(fixed.intercept) :]


def _controls(reference: Reference, block: int, targets: Floats) -> Ints:
    """The refit's terms, and those that a forward search finds to explain `block`'s `targets`."""
    basis, overlap, problem = reference.basis, reference.overlap, reference.problem
    chosen = reference.refit.terms[reference.refit.terms != block]
    room = len(chosen) + max(int(_effective_rows(reference)) // 10, 3)
    pool = np.setdiff1d(overlap.terms, [*chosen, block])
    threshold = max(np.log(len(basis)) - 1, 1.0)
    while len(targets) and len(pool) and len(chosen) < room:
        left = _unexplained(reference, chosen, targets, with_fixed=block < len(basis))
        surprise = np.array(
            [overlap.surprise(each)[pool] for each in overlap.correlations(left, pool)]
        )
        best = surprise.max(axis=0)
        if best.max() < threshold:
            break
        picks = np.unique(surprise.argmax(axis=1)[surprise.max(axis=1) >= threshold])
        picks = picks[np.argsort(-best[picks], kind="stable")[: room - len(chosen)]]
        chosen = np.union1d(chosen, pool[picks])
        if block < len(basis):
            pool = pool[np.sort(np.argsort(-best, kind="stable")[:_POOL])]
        pool = np.setdiff1d(pool, chosen)
    return chosen


def _unexplained(reference: Reference, terms: Ints, targets: Floats, *, with_fixed: bool) -> Floats:
    basis, weights = reference.basis, reference.weights
    blocks = basis.with_fixed(terms) if with_fixed else terms
    columns = reference.problem.design.columns(blocks)
    weighted, prior = columns * weights, np.diag(reference.precisions[basis.positions(blocks)])
    left = targets - targets @ weighted.T @ invert(weighted @ columns.T + prior) @ columns
    return left * np.sqrt(weights / reference.problem.weights)


def _evidence(reference: Reference, sample: RowSample, terms: Ints) -> Evidence:
    problem, posterior = reference.problem, reference.posterior(terms)[0]
    df = max(posterior.residual_df, 1e-3)
    dispersion = max(posterior.squares / df, 1e-200)
    if not problem.has_free_scale:
        if not problem.may_be_overdispersed or dispersion < 1:
            dispersion, df = 1.0, KNOWN_SCALE_DF
    spread = sample.score_spread(reference, terms, posterior)
    return Evidence(posterior, dispersion, df, spread, sample.group_count)


def _pvalue(reference: Reference, evidence: Evidence, terms: Ints, at: int) -> float:
    pieces = reference.basis.pieces
    first, last = starts_of(pieces.width[terms])[at : at + 2]
    shares: dict[int, float] = {}
    for count, share in _SHARES.items():
        count = last - first if pieces.kind[terms[at]] == Kind.FACTOR else min(count, last - first)
        shares[count] = shares.get(count, 0.0) + share
    return evidence.pvalue(slice(first, last), shares)
