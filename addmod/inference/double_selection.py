"""Tests of terms that stay valid after selection, with no splitting of the sample.

Each term is tested in a model that holds every term that explains the response, and every term
that explains the tested one (Belloni, Chernozhukov and Hansen, 2014). A term that both searches
miss biases the test only by the product of two small effects; the terms' common factors stand in
where very many such would add up. Where the rows allow it, the model simply holds all terms.
"""

from __future__ import annotations

from copy import copy
from dataclasses import dataclass, replace

import numpy as np

from addmod.arrays import Floats, Ints
from addmod.engine.overdispersion import likeliest_alpha
from addmod.engine.posterior import invert, solve_posterior
from addmod.engine.reference import Reference, searched_refit
from addmod.families.base import Family
from addmod.inference.block_tests import KNOWN_SCALE_DF, Evidence
from addmod.inference.common_factors import factor_loadings
from addmod.inference.row_sample import RowSample
from addmod.runtime.parallel import run_jobs
from addmod.runtime.progress import progress
from addmod.terms.pieces import Kind, starts_of

# A test of a smooth shares its level among its first columns: the line, a bend, a wave, and all.
_SHARES = {1: 0.4, 2: 0.2, 4: 0.25, 10**9: 0.15}
_ROWS_PER_TERM = 15
_MOST_COLUMNS = 2000
_MOST_VALUES = 5e7
_RUNNERS_UP = 10
_POOL = 300
_MOST_COPIES = 100
_JOBS_AT_ONCE = 8
_NO_TERMS = np.zeros(0, np.int64)
# Of a control that is next to unpenalised, relative to its information.
_LOOSE_PRECISION = 1e-2


@dataclass(frozen=True)
class TermTests:
    terms: Ints  # those tested; the others stood no chance
    pvalues: Floats  # not adjusted for their number
    fixed: Evidence  # of a model whose last columns are the fixed block


def run_tests(reference: Reference, sample: RowSample, n_jobs: int | None) -> TermTests:
    reference, sample = _searched(reference, sample)
    basis, problem, terms = reference.basis, reference.problem, reference.overlap.terms
    fits = basis.width <= min(_MOST_COLUMNS, _MOST_VALUES / problem.design.row_count)
    few = fits and len(terms) * _ROWS_PER_TERM <= _effective_rows(reference)
    if few or len(terms) == len(reference.refit.terms):
        tester = _Tester(reference, sample)
        evidence = tester.evidence(terms, len(basis))
        pvalues = [tester.pvalue(evidence, terms, term) for term in terms.tolist()]
        return TermTests(terms, np.array(pvalues), evidence)

    tester = _Tester(reference, sample)
    tester.add_factors(factor_loadings(reference.overlap))
    tested = _contenders(tester.reference)
    batches = [tested[at : at + _JOBS_AT_ONCE] for at in range(0, len(tested), _JOBS_AT_ONCE)]
    found = (each for batch in batches for each in run_jobs(tester.test, batch, n_jobs=n_jobs))
    pvalues = list(progress(found, "Testing terms", len(tested)))
    fixed = tester.evidence(tester.controls(len(basis)), len(basis))
    return TermTests(tested, np.array(pvalues), fixed)


def _searched(reference: Reference, sample: RowSample) -> tuple[Reference, RowSample]:
    """The refit among all terms. Overdispersed counts get the negative binomial's variance.

    Poisson weights would rest a test on the few largest counts, whose noise they understate.
    """
    problem = reference.problem
    reference = Reference(problem, searched_refit(problem, reference.refit.terms))
    if problem.family.name == "poisson" and reference.refit.dispersion > 1:
        for _ in range(2):
            mean = problem.family.mean(reference.eta)
            alpha = likeliest_alpha(problem.response[0], mean, problem.weights)
            problem = replace(
                problem, family=Family("negative_binomial", problem.family.link, alpha)
            )
            reference = Reference(problem, searched_refit(problem, reference.refit.terms))
        sample = replace(sample, family=problem.family)
    return reference, sample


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
    count = max(_RUNNERS_UP, int(np.count_nonzero(surprise[best] > np.log(len(surprise)) + 3)))
    return np.union1d(reference.refit.terms, best[: min(count, _POOL)])


class _Tester:
    """Tests one block at a time: a term, or the fixed block."""

    def __init__(self, reference: Reference, sample: RowSample) -> None:
        self.reference, self.sample = reference, sample
        self.basis, self.design = reference.basis, reference.problem.design
        self.loadings, self.factor_coefs = np.zeros((0, self.basis.width)), np.zeros(0)
        self.factors = np.zeros((0, self.design.row_count))
        self.sample_factors = np.zeros((0, len(sample.rows.weights)))

    def add_factors(self, loadings: Floats) -> None:
        """Select again with the factors' fit as an offset, so that no term is their mere proxy."""
        if len(loadings) == 0:
            return
        overlap, problem, rows = self.reference.overlap, self.reference.problem, self.sample.rows
        self.loadings, self.factor_coefs = loadings, np.zeros(len(loadings))
        self.factors = overlap.values(loadings)
        self.sample_factors = self.basis.values(overlap.terms, loadings, rows)
        self.reference = Reference(problem, searched_refit(problem, _NO_TERMS, then_all=False))
        for _ in range(2):
            mean = self.evidence(self.reference.refit.terms, len(self.basis)).posterior.mean
            self.factor_coefs = mean[: len(mean) - self.basis.fixed.width][-len(loadings) :]
            moved = replace(problem, offset=problem.offset + self.factor_coefs @ self.factors)
            self.reference = Reference(moved, searched_refit(moved, _NO_TERMS))
            offset = rows.offset + self.factor_coefs @ self.sample_factors
            self.sample = replace(self.sample, rows=replace(rows, offset=offset))

    def test(self, term: int) -> float:
        terms = np.union1d(self.controls(term), [term])
        return self.pvalue(self.evidence(terms, term), terms, term)

    def controls(self, block: int) -> Ints:
        """The refit's other terms, and those that a forward search finds to explain `block`."""
        reference, overlap, targets = self.reference, self.reference.overlap, self._targets(block)
        chosen = reference.refit.terms[reference.refit.terms != block]
        room = len(chosen) + max(int(_effective_rows(reference)) // 10, 3)
        pool = np.setdiff1d(overlap.terms, np.append(chosen, block))
        threshold = max(np.log(len(self.basis)) - 1, 1.0)
        copies, lines = self._near_copies(pool, targets)
        response = reference.eta - reference.problem.offset + reference.residual
        wanted = np.vstack([targets, response, lines])
        while len(targets) and len(pool) and len(chosen) < room:
            left, lines_left = np.split(
                self._unexplained(chosen, block, wanted), [len(targets) + 1]
            )
            found = [overlap.surprise(each) for each in overlap.correlations(left[:-1], pool)]
            surprise = np.vstack([found, np.zeros(len(self.basis))])
            # Little is left of a near copy, so it is judged by its partial correlations: with the
            # response too, where a difference between copies may have escaped the refit.
            partial = self._unit(left) * reference.problem.weights @ self._unit(lines_left).T
            by_partial = reference.problem.nobs * partial**2 / 2 - 1
            surprise[:, copies] = np.maximum(surprise[:, copies], by_partial)
            surprise = surprise[:, pool]
            best = surprise.max(axis=0)
            if best.max() < threshold:
                break
            picks = np.unique(surprise.argmax(axis=1)[surprise.max(axis=1) >= threshold])
            picks = picks[np.argsort(-best[picks], kind="stable")[: room - len(chosen)]]
            chosen = np.union1d(chosen, pool[picks])
            if block < len(self.basis):
                pool = np.union1d(pool[np.argsort(-best, kind="stable")[:_POOL]], copies)
            pool = np.setdiff1d(pool, chosen)
        return chosen

    def evidence(self, terms: Ints, block: int) -> Evidence:
        """Of the model whose columns are `terms`, the factors, and the fixed block."""
        reference, problem = self.reference, self.reference.problem
        columns, start, precisions = self._model(terms, block)
        data = columns, reference.weights, reference.residual
        posterior = solve_posterior(*data, start, precisions, problem.nobs)
        df = max(posterior.residual_df, 1e-3)
        dispersion = max(posterior.squares / df, reference.least_dispersion)
        if problem.family.name == "negative_binomial" and block < len(self.basis):
            # alpha was fitted to these residuals, so it is both uncertain and too small. Skewed
            # counts give a variance about half the degrees of freedom that normal errors do.
            dispersion, df = max(dispersion, problem.nobs / df), df / 2
        elif not problem.has_free_scale and (dispersion < 1 or not problem.may_be_overdispersed):
            dispersion, df = 1.0, KNOWN_SCALE_DF

        def on_sample(some: Ints) -> Floats:
            columns = self.sample.columns(self.basis, terms, some)
            return self._with_factors(columns, terms, block, self.sample_factors[:, some])

        spread = self.sample.score_spread(reference, on_sample, posterior)
        return Evidence(posterior, dispersion, df, spread, self.sample.group_count)

    def pvalue(self, evidence: Evidence, terms: Ints, term: int) -> float:
        """A term that nearly separates the classes hides its own information: fit without it."""
        if self._separates(term):
            problem, without = self.reference.problem, copy(self)
            others = terms[terms != term]
            without.reference = Reference(problem, searched_refit(problem, others, then_all=False))
            evidence = without.evidence(terms, term)
        pieces, shares = self.basis.pieces, dict[int, float]()
        first, width = starts_of(pieces.width[terms])[terms.searchsorted(term)], pieces.width[term]
        for count, share in _SHARES.items():
            count = width if pieces.kind[term] == Kind.FACTOR else min(count, width)
            shares[count] = shares.get(count, 0.0) + share
        return evidence.pvalue(slice(first, first + width), shares)

    def _near_copies(self, pool: Ints, targets: Floats) -> tuple[Ints, Floats]:
        """The terms whose first column is most of the first target, and those columns."""
        overlap, starts = self.reference.overlap, self.basis.starts
        first = next(overlap.correlations(targets[:1]), np.zeros(self.basis.width))
        shares = first[starts[pool]] ** 2
        best = np.argsort(-shares, kind="stable")[:_MOST_COPIES]
        copies = pool[best[shares[best] > 0.6]]
        return copies, self.design.columns(copies)[starts_of(self.basis.pieces.width[copies])[:-1]]

    def _unit(self, functions: Floats) -> Floats:
        return functions / np.sqrt(functions**2 @ self.reference.problem.weights + 1e-20)[:, None]

    def _separates(self, term: int) -> bool:
        reference, family = self.reference, self.reference.problem.family
        if family.name != "binomial" or term not in reference.refit.terms or self.basis.keep[term]:
            return False
        eta = reference.eta - reference.overlap.components(np.array([term]), reference.coefs)[0]
        weights = family.working(reference.problem.response[0], eta)[1] * reference.problem.weights
        return bool(weights.sum() * reference.problem.total_weight > 1.5 * reference.weights.sum())

    def _targets(self, block: int) -> Floats:
        """A term's smoothest columns; or what is peculiar to each parametric column."""
        columns, fixed = self.design.columns(np.array([block])), self.basis.fixed
        if block == len(self.basis):
            return fixed.mixing.T[fixed.estimable] @ columns[int(fixed.intercept) :]
        return columns[: 8 if self.basis.pieces.kind[block] == Kind.FACTOR else 2]

    def _model(self, terms: Ints, block: int) -> tuple[Floats, Floats, Floats]:
        """Columns, their starting coefficients, and their precisions.

        A penalty leaves part of an effect behind, so lines are freed, and any shape of `block`'s.
        """
        reference, weights, targets = self.reference, self.reference.weights, self._targets(block)
        columns, start, precisions = reference.model(terms)
        squares = np.einsum("ai,ai,i->a", columns, columns, weights)
        shared = (targets * weights @ columns.T) ** 2 / (targets**2 @ weights + 1e-300)[:, None]
        chance = (4 + 2 * np.log(max(len(targets), 1))) / reference.problem.nobs
        loose = (shared > chance * squares).any(axis=0)
        precisions[loose] = np.minimum(precisions, _LOOSE_PRECISION * squares)[loose]
        lines = np.flatnonzero(self.basis.pieces.roughness[self.basis.positions(terms)] == 0)
        precisions[lines] = np.minimum(
            precisions[lines], 1e-8 * reference.information.mean() if len(lines) else 0
        )
        positions, own = self._own_columns(terms, block)
        start[own] += self.factor_coefs @ self.loadings[:, positions]
        at = [len(start) - self.basis.fixed.width] * len(self.factors)
        return (
            self._with_factors(columns, terms, block, self.factors),
            np.insert(start, at, self.factor_coefs),
            np.insert(precisions, at, 1e-6 * reference.information.mean() if at else 0.0),
        )

    def _with_factors(self, columns: Floats, terms: Ints, block: int, factors: Floats) -> Floats:
        """Put the factors before the fixed block. The tested term has no part in them."""
        if len(factors) == 0:
            return columns
        (positions, own), at = (
            self._own_columns(terms, block),
            len(columns) - self.basis.fixed.width,
        )
        factors = factors - self.loadings[:, positions] @ columns[own]
        return np.vstack([columns[:at], factors, columns[at:]])

    def _own_columns(self, terms: Ints, block: int) -> tuple[Ints, Ints]:
        """Where a term's columns lie in the whole basis, and among those of `terms`."""
        positions = self.basis.positions(terms)
        own = np.flatnonzero(self.reference.overlap.owner[positions] == block)
        return positions[own], own

    def _unexplained(self, chosen: Ints, block: int, targets: Floats) -> Floats:
        basis, weights = self.basis, self.reference.weights
        terms = chosen if block == len(basis) else np.union1d(chosen, [block])
        columns, _, precisions = self._model(terms, block)
        owner = np.repeat(
            [*terms, -1, len(basis)],
            [*basis.pieces.width[terms], len(self.factors), basis.fixed.width],
        )
        columns, precisions = columns[owner != block], precisions[owner != block]
        weighted = columns * weights
        left = (
            targets
            - targets @ weighted.T @ invert(weighted @ columns.T + np.diag(precisions)) @ columns
        )
        return left * np.sqrt(weights / self.reference.problem.weights)
