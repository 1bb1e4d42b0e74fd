"""The negative binomial's alpha, by maximum likelihood at a REML fit's means."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from addmod.arrays import Floats, Ints
from addmod.engine.problem import Problem
from addmod.engine.refit import Refitter
from addmod.families.base import Family

_LOG_RANGE = (np.log(1e-6), np.log(1e3))


def with_estimated_alpha(problem: Problem) -> Family:
    y, weights, family = problem.response[0], problem.weights, problem.family
    support: Ints = np.flatnonzero(problem.design.widths[:-1])
    alpha = likeliest_alpha(y, np.full_like(y, max(y @ weights, 1e-10)), weights)
    for step in range(20):
        family = replace(family, parameter=alpha)
        # The scale is left free, so that terms are found while alpha is still far too large.
        refitter = Refitter(replace(problem, family=family, has_free_scale=True))
        refitter.offer(support)
        refitter.result()
        support = refitter.terms if step else support
        previous, alpha = alpha, likeliest_alpha(y, family.mean(refitter.eta), weights)
        if abs(np.log(alpha / previous)) < (1e-2 if len(support) else 1e-6):
            break
    return replace(family, parameter=alpha)


def likeliest_alpha(y: Floats, mean: Floats, weights: Floats) -> float:
    from scipy.optimize import minimize_scalar
    from scipy.special import gammaln

    def loss(log_alpha: float) -> float:
        size = np.exp(-log_alpha)
        terms = (
            gammaln(y + size)
            - gammaln(size)
            - y * np.log(size)
            - (y + size) * np.log1p(mean / size)
        )
        return -float(terms @ weights)

    found = minimize_scalar(loss, bounds=_LOG_RANGE, method="bounded", options={"xatol": 1e-7})
    return float(np.exp(found.x))
