"""The extended BIC along a graphical lasso path, with each graph's likelihood refitted."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from addmod.arrays import Floats
from addmod.models.graph.glasso import GlassoSolution
from addmod.models.graph.search import EdgeSearch

PATH_GAMMA = 0.5
_PATIENCE = 3


@dataclass(frozen=True)
class ScoredPath:
    solutions: list[GlassoSolution]
    loglik: Floats  # NaN where the lasso or the refit did not converge
    ebic: Floats


def log_likelihood(loss: float, size: int, nobs: float) -> float:
    """Of the normal scores, from tr(S T) - log det T."""
    return float(-nobs / 2 * (loss + size * np.log(2 * np.pi)))


def score_path(
    path: Iterable[GlassoSolution], search: EdgeSearch, gamma: float, *, least: int
) -> ScoredPath:
    """Score the first `least` points, and go on until the criterion has clearly turned."""
    solutions: list[GlassoSolution] = []
    logliks, ebics, refit = [], [], None
    best, best_edges, stale = np.inf, 0, 0
    for solution in path:
        edges = solution.precision.edges
        repeated = bool(solutions) and np.array_equal(edges, solutions[-1].precision.edges)
        refit = refit if repeated else search.refit(edges)
        loglik = ebic = np.nan
        if refit is not None and refit.converged and solution.converged:
            loss = refit.loss - search.fitter.ridge * refit.precision.diagonal.sum()
            loglik = log_likelihood(loss, search.size, search.nobs)
            ebic = search.penalty(gamma) * search.scales_at(edges).sum() - 2 * loglik
        solutions.append(solution)
        logliks.append(loglik)
        ebics.append(ebic)
        if ebic < best and not repeated:
            best, best_edges, stale = ebic, len(edges), 0
        elif not repeated:
            stale += 1
        far_denser = stale > 0 and len(edges) > 1.5 * best_edges + search.size / 2
        full = len(edges) == search.size * (search.size - 1) // 2
        if len(solutions) >= least and (stale >= _PATIENCE or far_denser or full):
            break
    return ScoredPath(solutions, np.array(logliks), np.array(ebics))
