"""The unshrunken fit from which bands and tests start, whatever estimate is reported."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from addmod.arrays import Floats, Ints
from addmod.engine.overlap import Overlap
from addmod.engine.posterior import Posterior, linearize, solve_posterior
from addmod.engine.problem import Problem
from addmod.engine.refit import Refit, Refitter
from addmod.limits import check_memory

# The greatest prior precisions, relative to a column's information. A refit switches weak shapes
# off, and a posterior that took that for knowledge would be far too sure.
_LINE_PRECISION = 1e-3
_CURVE_PRECISION = 0.15
_MOST_MIMICKED = 50
_TOLERANCE = 1e-3


def searched_refit(problem: Problem, first: Ints, *, then_all: bool = True) -> Refit:
    """The refit among the terms `first`, and then among all."""
    refitter = Refitter(problem)
    refitter.offer(first)
    if then_all:
        refitter.offer(np.flatnonzero(problem.design.basis.pieces.width > 0))
    return refitter.result(_TOLERANCE)


class Reference:
    """A refit, and the least-squares problem that stands for its family near it."""

    def __init__(self, problem: Problem, refit: Refit) -> None:
        self.problem, self.refit, self.overlap = problem, refit, Overlap(problem)
        self.basis = basis = problem.design.basis
        blocks = basis.with_fixed(refit.terms)
        self.coefs = np.zeros(basis.width)
        self.coefs[basis.positions(blocks)] = refit.coefs[0]
        self.eta = problem.offset + refit.coefs[0] @ problem.design.columns(blocks)
        self.weights, self.residual = linearize(
            problem.family, problem.response[0], self.eta, problem.weights * problem.total_weight
        )
        total = problem.total_weight if problem.design.rows is None else self.weights.sum()
        self.information = total * self.overlap.lengths**2  # by column of the terms
        # A dispersion below this is rounding error, as a constant response leaves.
        self.least_dispersion = 1e-26 * (self.eta**2 @ self.weights) / problem.nobs + 1e-200
        self.residual_df = max(problem.nobs - refit.edf.sum() - basis.fixed.width, 1e-3)

    def model(self, terms: Ints) -> tuple[Floats, Floats, Floats]:
        """The columns, coefficients and cautious precisions of `terms` and the fixed block."""
        design, blocks = self.problem.design, self.basis.with_fixed(terms)
        positions = self.basis.positions(blocks)
        size = len(positions)
        check_memory(8 * size * (3 * design.row_count + 5 * size), "The covariance", "Lower k.")
        return design.columns(blocks), self.coefs[positions], self.precisions[positions]

    def posterior(self, terms: Ints) -> Posterior:
        """Of `terms`, which include the refit's."""
        columns, start, precisions = self.model(terms)
        return solve_posterior(
            columns, self.weights, self.residual, start, precisions, self.problem.nobs
        )

    @cached_property
    def precisions(self) -> Floats:
        """By column of the whole basis: no shape is ruled out, and a term may replace its rival."""
        basis, refit = self.basis, self.refit
        most = np.maximum(_CURVE_PRECISION * basis.pieces.roughness, _LINE_PRECISION)
        variances = 1 / (most * self.information) + self._mimicry[1] / refit.dispersion
        precisions = np.append(1 / variances, np.zeros(basis.fixed.width))
        own = basis.positions(basis.with_fixed(refit.terms))
        precisions[own] = np.minimum(precisions[own], refit.precisions)
        return precisions

    @cached_property
    def scores(self) -> Floats:
        """By column of the terms: the residual's z statistic."""
        products = next(self.overlap.products((self.weights * self.residual)[None]))
        products = products * self.overlap.lengths / np.sqrt(self.information)
        return products / np.sqrt(self.refit.dispersion * self.residual_df / self.problem.nobs)

    @property
    def resemblance(self) -> Floats:
        """By term: how far beyond chance it resembles another term's fitted component."""
        return self._mimicry[0]

    @cached_property
    def _mimicry(self) -> tuple[Floats, Floats]:
        """`resemblance`, and the squared coefficients with which a term would mimic its rivals."""
        overlap, terms = self.overlap, self.refit.terms
        norms = self.basis.norms(self.coefs[None])[0]
        terms = terms[np.argsort(-norms[terms], kind="stable")[:_MOST_MIMICKED]]
        resemblance, squares = np.zeros(len(self.basis)), np.zeros(len(overlap.owner))
        functions = overlap.components(terms, self.coefs)
        for term, correlations in zip(terms, overlap.correlations(functions)):
            correlations[self.basis.span(term)] = 0.0
            surprise = overlap.surprise(correlations)
            rival = (surprise > np.log(len(self.basis))) & (overlap.by_term(correlations**2) > 0.3)
            resemblance = np.maximum(resemblance, surprise)
            squares = np.maximum(squares, (correlations * norms[term]) ** 2 * rival[overlap.owner])
        return resemblance, squares
