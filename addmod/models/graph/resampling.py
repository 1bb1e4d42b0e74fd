"""Choosing a graph's lambda on subsets of the rows: StARS, and cross-validation."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from addmod.arrays import Floats, Ints
from addmod.models.graph.candidates import Candidates
from addmod.models.graph.glasso import PATH_TOLERANCE, glasso_path
from addmod.runtime.parallel import run_jobs
from addmod.runtime.progress import progress

_LAMS_PER_PASS = 5  # after the first pass; the criterion decides whether another is needed


@dataclass(frozen=True)
class Stars:
    instability: Floats  # for as many lambdas as were needed
    chosen: int
    edges: Ints  # those of any subsample at the chosen lambda
    frequencies: Floats

    def stability(self, edges: Ints) -> Floats:
        shares = np.zeros(len(edges))
        _, here, there = np.intersect1d(edges, self.edges, return_indices=True)
        shares[here] = self.frequencies[there]
        return shares


def subsample_size(nobs: int) -> int:
    """10 sqrt(n), as Liu, Roeder and Wasserman (2010) advise, and at most 80% of the rows."""
    return int(min(10 * np.sqrt(nobs), 0.8 * nobs))


def stars(
    candidates: Candidates,
    lams: Floats,
    subsamples: Sequence[Ints],
    cutoff: float,
    n_jobs: int | None,
) -> Stars:
    """The smallest lambda before the instability first passes `cutoff`."""
    size = candidates.estimate.size
    instability: list[float] = []
    tallies: list[tuple[Ints, Floats]] = []
    first = _count_above_noise(lams, len(subsamples[0]))
    for part in progress(_passes(lams, first), "StARS"):
        graphs = run_jobs(partial(_subsample_edges, candidates, part), subsamples, n_jobs=n_jobs)
        for found in zip(*progress(graphs, "Subsamples", len(subsamples)), strict=True):
            edges, counts = np.unique(np.concatenate(found), return_counts=True)
            shares = counts / len(subsamples)
            instability.append(4 * float(shares @ (1 - shares)) / (size * (size - 1)))
            tallies.append((edges, shares))
        if max(instability) > cutoff:
            break
    chosen = max(int(np.count_nonzero(np.maximum.accumulate(instability) <= cutoff)) - 1, 0)
    return Stars(np.array(instability), chosen, *tallies[chosen])


def cross_validate(
    candidates: Candidates, lams: Floats, training: Sequence[Ints], n_jobs: int | None
) -> Floats:
    """Each fold's held-out loss, at one lambda after another until their mean turns."""
    whole = candidates.estimate.matrix()
    first = _count_above_noise(lams, len(training[0]))
    losses = np.empty((len(training), 0))
    for part in progress(_passes(lams, first), "Cross-validation"):
        folds = run_jobs(partial(_fold_losses, candidates, whole, part), training, n_jobs=n_jobs)
        losses = np.hstack([losses, list(progress(folds, "Folds", len(training)))])
        means = np.nan_to_num(losses.mean(axis=0), nan=np.inf)
        if np.argmin(means) < len(means) - 2:
            break
    return losses


def _count_above_noise(lams: Floats, rows: int) -> int:
    """Edges of pure noise enter near 2 / sqrt(n), and a criterion seldom goes far below that."""
    return max(_LAMS_PER_PASS, int(np.count_nonzero(lams > 2.2 / np.sqrt(rows))))


def _passes(lams: Floats, first: int) -> list[Floats]:
    return np.split(lams, range(first, len(lams), _LAMS_PER_PASS))


def _subsample_edges(candidates: Candidates, lams: Floats, rows: Ints) -> list[Ints]:
    path = glasso_path(candidates.take(rows).problem, lams, PATH_TOLERANCE)
    return [point.precision.edges for point in path]


def _fold_losses(candidates: Candidates, whole: Floats, lams: Floats, rows: Ints) -> list[float]:
    fold, nobs = candidates.take(rows), candidates.estimate.nobs
    training = fold.estimate.matrix()
    # What the held-out rows add to the estimate. Ranks within a small fold would be biased.
    held_out = training + (whole - training) * (nobs / (nobs - len(rows)))
    path = glasso_path(fold.problem, lams, PATH_TOLERANCE)
    return [point.precision.loss(held_out) if point.converged else np.nan for point in path]
