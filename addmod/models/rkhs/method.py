"""The doubly penalised fit: where its path starts, and its degrees of freedom."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from addmod.arrays import Floats
from addmod.engine.backfit import Backfitter, Shrinkage, Solution
from addmod.engine.method import Method
from addmod.engine.problem import Problem
from addmod.terms.basis import Basis

# The variance of a column that is outside the kernel's space, on which rho then has no effect.
UNBOUNDED = 1e40


@dataclass(frozen=True, eq=False)
class HilbertMethod(Method):
    variances: Floats  # by column of the terms
    fixed_rho: float | None  # None ties rho to lambda
    score_size: float  # the root mean square of the null model's score
    information: float  # its mean information

    def rho(self, lam: float) -> float:
        return lam * (lam / self.score_size) if self.fixed_rho is None else self.fixed_rho

    def solver(self, problem: Problem) -> Backfitter:
        return _HilbertBackfitter(problem, Shrinkage(variances=self.variances, rho=self.rho))

    def df(self, basis: Basis, solution: Solution) -> float:
        return super().df(self._with_traces(basis, solution), solution)

    def edf(self, basis: Basis, solution: Solution, information: float) -> Floats:
        return super().edf(self._with_traces(basis, solution), solution, information)

    def _with_traces(self, basis: Basis, solution: Solution) -> Basis:
        """A block update is a kernel ridge smoother, whose ridge is rho over the smooth's norm."""
        terms, pieces = solution.terms, basis.pieces
        positions = basis.positions(terms)
        variances, squares = self.variances[positions], solution.coefs[0, : len(positions)] ** 2
        owner = np.arange(len(terms)).repeat(pieces.width[terms])
        length = np.sqrt(np.bincount(owner, squares, len(terms))) + 1e-100
        norm = np.sqrt(np.bincount(owner, squares / variances, len(terms))) + 1e-100
        ridge = self.rho(solution.lam) / (norm * (self.information + solution.lam / length))
        gains = np.where(variances < UNBOUNDED, variances / (variances + ridge[owner]), 1.0)
        trace, own = pieces.trace.copy(), np.bincount(owner, gains * pieces.gain[positions])
        trace[terms] = np.maximum(own, np.minimum(trace[terms], 1))
        return replace(basis, pieces=replace(pieces, trace=trace))


class _HilbertBackfitter(Backfitter):
    @cached_property
    def largest_lam(self) -> float:  # type: ignore[override]
        """The smallest lambda at which every term is zero. It is read before the first solve."""
        from scipy.optimize import brentq

        without_rho, penalized = super().largest_lam, np.flatnonzero(self._penalized)

        def excess(share: float) -> float:
            self._pose(share * without_rho)
            self._measure(penalized)
            return (
                self.entry_lams[penalized].max(initial=0.0) * self.information / without_rho - share
            )

        if excess(0.0) <= 1e-9:  # rho alone sets every term to zero.
            return without_rho
        return without_rho * brentq(excess, 0.0, 1.0, rtol=1e-8) * (1 + 1e-6)

    def _sweeps_worth_a_jump(self, columns: int) -> float:
        """Each block update finds a root, so that a sweep costs several of SpAM's."""
        return super()._sweeps_worth_a_jump(columns) / 4
