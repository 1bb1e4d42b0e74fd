"""Fit on compressed rows, at one pass over the data for each Newton step."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from addmod.arrays import Floats
from addmod.selection.estimator import Estimate
from addmod.selection.folds import Folds
from addmod.smoothers.basis import Basis
from addmod.solvers.compress import CrossProducts, compressed_problem
from addmod.solvers.families import Family
from addmod.solvers.problem import Problem

_MOST_PASSES = 30


def fit_by_passes(
    basis: Basis,
    family: Family,
    one_pass: Callable[[Floats], CrossProducts],
    fit: Callable[[Problem, Folds], Estimate],
    coefs: Floats,
    information: float,
    tolerance: float,
) -> tuple[Problem, Estimate]:
    """Run `fit` on the least-squares model at `coefs`, move there, and repeat.

    It ends when the linear predictor moves by less than `tolerance` in root mean square; Newton's
    error is then about the square of that. A Gaussian response needs one pass.
    """
    previous, deviance, step = coefs, np.inf, np.inf
    for _ in range(_MOST_PASSES):
        sums = one_pass(coefs)
        # A sparser fit may raise the deviance a little; an overshoot raises it much.
        if not sums.deviance.sum() < 1.05 * deviance:
            coefs, deviance = (coefs + previous) / 2, 1.01 * deviance
            continue
        problem, numbers = compressed_problem(basis, sums, family, coefs, information=information)
        estimate = fit(problem, Folds.from_numbers(numbers))
        previous, coefs, deviance = coefs, estimate.dense_coefs(basis), sums.deviance.sum()
        last_step, step = step, np.linalg.norm((coefs - previous) @ problem.design.layout.dense)
        step /= np.sqrt(information)
        # Two near-equal candidates can take turns for ever, and either will do.
        alternates = step > 0.9 * last_step and step < 10 * np.sqrt(
            estimate.edf.sum() / (information * problem.total_weight)
        )
        if family.is_linear or step < tolerance or alternates:
            return problem, estimate
    return problem, replace(estimate, converged=False)
