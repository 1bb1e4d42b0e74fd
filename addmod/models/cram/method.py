"""CRAM's two ways with a problem: a nuclear norm for each term, or one for all."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from addmod.arrays import Floats
from addmod.engine.backfit import Backfitter, Solution
from addmod.engine.method import Method
from addmod.engine.problem import Problem
from addmod.models.cram import low_rank
from addmod.models.cram.component import ComponentBackfitter
from addmod.models.cram.joint import JointBackfitter
from addmod.terms.basis import Basis


@dataclass(frozen=True)
class RankMethod(Method):
    """Degrees of freedom are totals over the responses."""

    rank: int | None = None  # of the default fit, where it is given
    extends_grid: bool = True


class ComponentMethod(RankMethod):
    """For two or more responses."""

    def solver(self, problem: Problem) -> Backfitter:
        return ComponentBackfitter(problem)

    def df(self, basis: Basis, solution: Solution) -> float:
        """As SpAM counts a nonzero term in full, this counts each term's rank in full."""
        responses, trace = len(solution.coefs), basis.pieces.trace[solution.terms]
        ranks = np.minimum(low_rank.term_ranks(basis, solution.terms, solution.coefs), trace)
        by_term = ranks * (np.maximum(trace, ranks) + responses - ranks)
        by_term = np.where(basis.keep[solution.terms], responses * trace, by_term)
        return float(by_term.sum() + responses * basis.fixed.width)

    def edf(self, basis: Basis, solution: Solution, information: float) -> Floats:
        terms, responses = solution.terms, len(solution.coefs)
        edf, widths = responses * basis.pieces.trace[terms], basis.pieces.width[terms]
        for alike, values in low_rank.term_singular_values(widths, _unscaled(basis, solution)):
            for at, own in zip(alike, values):
                if not basis.keep[terms[at]]:
                    trace = basis.pieces.trace[terms[at]]
                    edf[at] = low_rank.shrunk_df(own, solution.lam, trace, responses)
        return edf


class JointMethod(RankMethod):
    def solver(self, problem: Problem) -> Backfitter:
        return JointBackfitter(problem)

    def df(self, basis: Basis, solution: Solution) -> float:
        """All terms enter at once, so a count that ignored the shrinkage would leap."""
        return float(self.edf(basis, solution, 1.0).sum() + len(solution.coefs) * basis.fixed.width)

    def edf(self, basis: Basis, solution: Solution, information: float) -> Floats:
        """The penalised terms share theirs in proportion to their smoothers' traces."""
        terms, responses = solution.terms, len(solution.coefs)
        trace, kept = basis.pieces.trace[terms], basis.keep[terms]
        stack = low_rank.stack(basis, terms, _unscaled(basis, solution))
        values, total = low_rank.singular_values(stack), trace[~kept].sum()
        shared = low_rank.shrunk_df(values, solution.lam, total, responses)
        return trace * np.where(kept, responses, shared / (total or 1.0))


def _unscaled(basis: Basis, solution: Solution) -> Floats:
    """The terms' coefficients on the scale that the penalty sees, which includes roughness."""
    gain = basis.pieces.gain[basis.positions(solution.terms)]
    return solution.coefs[:, : len(gain)] / np.sqrt(np.where(gain > 0, gain, 1.0))
