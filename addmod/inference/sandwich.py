"""The covariance of the score as the residuals show it: row by row, or cluster by cluster."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from addmod.arrays import Floats, Ints
from addmod.data.cross_products import cross_products
from addmod.data.observations import Observations
from addmod.engine.likelihood import Likelihood
from addmod.engine.mixed.likelihood import MixedLikelihood

_ROWS_AT_ONCE = 5000
# Keeps a residual finite where its row or cluster has a coefficient to itself.
_LEAST_ROOM = 1e-3


@dataclass(frozen=True)
class RowSample:
    """Training rows for checks that sums cannot make. Of very many rows, a part will do."""

    rows: Observations
    clusters: Ints | None = None  # numbered from zero, and then no row is left out
    parts: Any = None  # folds of whole clusters, which stand for them where rows are not in memory

    @property
    def cluster_count(self) -> int | None:
        if self.parts is not None:
            return len(self.parts)
        return None if self.clusters is None else int(self.clusters.max()) + 1


def score_covariance(
    likelihood: Likelihood, coefs: Floats, places: Ints, inverse: Floats, sample: RowSample
) -> Floats:
    """Of the coefficients in `places`, whose covariance at a dispersion of one is `inverse`."""
    if isinstance(likelihood, MixedLikelihood):
        return _mixed_covariance(likelihood, coefs, places, inverse, sample.clusters)
    basis, family = likelihood.basis, likelihood.family
    shaped = coefs.reshape(family.predictors, basis.width)
    if sample.parts is not None:
        task = partial(cross_products, basis, family=family, coefs=shaped, count=len(sample.parts))
        grams = likelihood.rows.total(task, sample.parts).grams
        sums = np.array(
            [_jackknifed(g[-1, places], g[np.ix_(places, places)], inverse) for g in grams]
        )
        return sums.T @ sums * (1 - 1 / len(sums))
    total, blocks = np.zeros_like(inverse), np.arange(len(basis) + 1)
    for some in _batches(sample, whole=not family.adds_over_rows):
        rows = sample.rows.take(some)
        fit = rows.response, rows.predictor(basis, shaped), rows.weights
        curvature, columns = family.curvature(*fit, expected=True), basis.columns(blocks, rows)
        root = curvature.row_roots(columns)
        clusters = None if sample.clusters is None else sample.clusters[some]
        if clusters is not None:
            scores = curvature.row_scores(columns)[places]
        else:  # A tallied row stands for that many independent ones.
            copies = np.sqrt(family.copies(rows.response, rows.weights))
            scores = curvature.undone_scores(columns, places, inverse) / copies
            root = None if root is None else root / copies
        total += summed_squares(scores, None if root is None else root[places], inverse, clusters)
    count = sample.cluster_count
    if count and root is None:  # There was no jackknife, whose factor follows.
        return total
    return total * (1 - 1 / count if count else likelihood.rows.nobs / len(sample.rows.weights))


def _mixed_covariance(
    likelihood: MixedLikelihood, coefs: Floats, places: Ints, inverse: Floats, clusters: Ints | None
) -> Floats:
    """The score is a sum over rows and over effects.

    An effect counts with the cluster that holds its level, and if none does, as the model says.
    """
    found, owners = likelihood.expansion(coefs), likelihood.design.owners(clusters)
    modes, loadings = found.modes, found.loadings[:, places].T
    score, weights = modes.curvature.score, modes.curvature.weights
    dispersion = likelihood.dispersion(found.quadratic, len(places))
    total = dispersion * loadings[:, owners < 0] @ loadings[:, owners < 0].T
    if clusters is None:
        room = np.sqrt(np.maximum(1 - modes.row_variances * weights, _LEAST_ROOM))
        score, weights = score / room, weights / room**2
    for some in _batches(RowSample(likelihood.rows.observations, clusters), whole=False):
        columns = likelihood.centred_columns(coefs, places, some)
        scores, root, own = columns * score[:, some], columns * np.sqrt(weights[some]), None
        if clusters is not None:
            inside = np.isin(owners, clusters[some])
            scores = np.hstack([scores, loadings[:, inside] * modes.spherical[inside]])
            root = np.hstack([root, loadings[:, inside]])
            own = np.append(clusters[some], owners[inside])
        total += summed_squares(scores, root, inverse, own)
    return total if clusters is None else total * (1 - 1 / (clusters.max() + 1))


def summed_squares(
    scores: Floats, root: Floats | None, inverse: Floats, clusters: Ints | None
) -> Floats:
    """`scores` and the information's `root` are coefficient by row.

    A fit shrinks its residuals, which is undone: for rows by HC2, and clusters by the jackknife.
    """
    if clusters is None:
        if root is not None:
            leverage = np.einsum("ai,ai->i", root, inverse @ root)
            scores = scores / np.sqrt(np.maximum(1 - leverage, _LEAST_ROOM))
        return scores @ scores.T
    order = np.argsort(clusters, kind="stable")
    starts = np.flatnonzero(np.diff(clusters[order], prepend=-1))
    sums = np.add.reduceat(scores[:, order], starts, axis=1).T
    if root is not None:
        reach = inverse @ root
        for total, rows in zip(sums, np.split(order, starts[1:])):
            own, back = root[:, rows], reach[:, rows].T
            if len(rows) > len(own):
                total[:] = _jackknifed(total, own @ own.T, inverse)
            else:
                room = (1 + _LEAST_ROOM) * np.eye(len(rows)) - back @ own
                total += own @ np.linalg.solve(room, back @ total)
    return sums.T @ sums


def _jackknifed(score: Floats, information: Floats, inverse: Floats) -> Floats:
    room = (1 + _LEAST_ROOM) * np.eye(len(score)) - information @ inverse
    return np.asarray(np.linalg.solve(room, score), np.float64)


def _batches(sample: RowSample, *, whole: bool) -> Iterator[Ints]:
    """No cluster is split."""
    count = len(sample.rows.weights)
    clusters = np.arange(count) if sample.clusters is None else sample.clusters
    batch = ((np.bincount(clusters).cumsum() - 1) // (count if whole else _ROWS_AT_ONCE))[clusters]
    return (np.flatnonzero(batch == each) for each in np.unique(batch))
