"""What a constrained-rank fit records beyond any regression's. It holds no rows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from addmod.arrays import Floats
from addmod.engine.estimator import Estimate
from addmod.engine.problem import Problem
from addmod.models.cram.low_rank import numerical_rank
from addmod.models.effects import variable_ranges
from addmod.storage.records import storable


@storable("cram")
@dataclass(frozen=True)
class CramRecord:
    penalty: str
    scales: Floats  # by response: what it was divided by
    ranges: Floats  # by variable
    # By response, in its own units, with the weights as given.
    residual_squares: Floats
    null_squares: Floats


def cram_record(
    penalty: str, scales: Floats, variables: int, problem: Problem, estimate: Estimate
) -> CramRecord:
    """The sums of squares come from `problem`, so that compressed rows serve as well."""
    design, basis = problem.design, problem.design.basis
    residual = problem.response - estimate.coefs @ design.columns(basis.with_fixed(estimate.terms))
    centred = problem.response
    if basis.fixed.intercept:
        ones = design.columns(np.array([len(basis)]))[0]
        centred = centred - np.outer(centred @ (ones * problem.weights), ones)
    squares = [each**2 @ problem.weights for each in (residual, centred)]
    constant = squares[1] <= 1e-26 * (problem.response**2 @ problem.weights)
    unit = np.where(constant, 0.0, problem.total_weight * scales**2)
    ranges = variable_ranges(basis, variables)
    return CramRecord(penalty, scales, ranges, squares[0] * unit, squares[1] * unit)


def signed_directions(stack: Floats, names: Sequence[str]) -> tuple[Floats, Floats]:
    """The nonzero singular values, and their loadings with the largest of each positive.

    Among equals, the response whose name sorts first decides, so that their order does not matter.
    """
    vectors, values, _ = np.linalg.svd(stack, full_matrices=False)
    rank = int(numerical_rank(values))
    vectors, by_name = vectors[:, :rank], np.argsort(names)
    sizes = np.abs(vectors[by_name])
    leaders = by_name[(sizes >= sizes.max(axis=0) * (1 - 1e-6)).argmax(axis=0)]
    return values[:rank], vectors * np.sign(vectors[leaders, np.arange(rank)])
