"""What sets one regression model apart, for the code that walks and tunes its path."""

from __future__ import annotations

import numpy as np

from addmod.arrays import Floats, Ints
from addmod.engine.backfit import Backfitter, Shrinkage, Solution
from addmod.engine.problem import Problem
from addmod.terms.basis import Basis
from addmod.terms.pieces import Kind, starts_of


class Method:
    """SpAM's way with a problem. The other regression models override what differs."""

    # Whether cross-validation may go below the range of `path()`, for as long as the risk falls.
    extends_grid = True

    def solver(self, problem: Problem) -> Backfitter:
        return Backfitter(problem, Shrinkage())

    def df(self, basis: Basis, solution: Solution) -> float:
        """For the risk table: the traces of the nonzero terms' smoothers, and the fixed columns."""
        return float(basis.pieces.trace[solution.terms].sum() + basis.fixed.width)

    def edf(self, basis: Basis, solution: Solution, information: float) -> Floats:
        """By nonzero term: a term's length is free, and its direction is shrunk."""
        positions, starts = _places(basis, solution.terms)
        gain = basis.pieces.gain[positions]
        squares = (solution.coefs[:, : len(gain)] ** 2).sum(axis=0) / np.where(gain > 0, gain, 1)
        length = np.sqrt(np.add.reduceat(squares, starts)) + 1e-300
        share = length / (length + solution.lam / information * ~basis.keep[solution.terms])
        trace = (basis.pieces.trace - (basis.pieces.kind == Kind.LOCAL))[solution.terms]
        return share * trace + (1 - share) * np.minimum(trace, 1)


def _places(basis: Basis, terms: Ints) -> tuple[Ints, Ints]:
    return basis.positions(terms), starts_of(basis.pieces.width[terms])[:-1]
