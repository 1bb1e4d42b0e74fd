"""The directions in which several responses have a signal, and the evidence for each."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import special

from addmod.arrays import Floats

# Log sizes, over the least size that the data could tell from zero.
_LOG_SIZES = np.arange(0.0, 30.0, 0.5)
_LOG_CHANCE = np.log(0.05)  # the prior chance of each of those


@dataclass(frozen=True)
class Directions:
    vectors: Floats  # direction by response; orthonormal
    sizes: Floats
    evidence: Floats  # the log Bayes factor of each, given those before it

    @property
    def supported(self) -> int:
        """How many have the evidence for them, or one if none has."""
        return max(int((self.evidence > 0).sum()), 1)


def find_directions(
    data: Floats, values: Floats, least: int = 1, totals: tuple[Floats, float] | None = None
) -> Directions:
    """`data` is response by component: unit noise, plus a signal along each direction, whose
    variances are that direction's size times `values`.

    After `least` directions, the search ends with the first that has the evidence against it. With
    `totals`, the responses' cross-products and their degrees of freedom, the noise along each
    direction is unknown.
    """
    log_sizes = _LOG_SIZES - np.log(np.linalg.norm(values))
    ratios = np.outer(np.exp(log_sizes), values)
    shrinkage, occam = ratios / (1 + ratios), np.log1p(ratios).sum(axis=1) / 2
    df, rest = shrinkage.sum(axis=1), np.eye(len(data))
    best = int((shrinkage @ (data**2).max(axis=0) / 2 - occam).argmax())
    vectors, sizes, evidence = [], list[float](), list[float]()
    while len(rest) and (len(sizes) < least or evidence[-1] > 0):
        own = rest @ data
        for _ in range(2):  # The direction and its size each depend on the other.
            axes = np.linalg.eigh(own * shrinkage[best] @ own.T)[1]
            vector = axes[:, -1] @ rest
            explained = shrinkage @ (vector @ data) ** 2
            if totals is not None:
                unexplained = 1 - explained / (vector @ totals[0] @ vector + 1e-300)
                explained = -totals[1] * np.log(np.maximum(unexplained, 1e-13))
            gain, alignment = _average_over_directions(np.maximum(explained - df, 0) / 2, len(own))
            logs = gain + np.minimum(explained, df) / 2 - occam + _LOG_CHANCE
            best = int(logs.argmax())
        evidence.append(special.logsumexp(logs))
        # A direction that the data fix only roughly is shrunk further.
        mean_df = np.exp(logs - evidence[-1]) @ (df * alignment)
        sizes.append(np.exp(np.interp(mean_df, df, log_sizes)) * min(mean_df / df[0], 1))
        vectors.append(vector)
        rest = axes[:, :-1].T @ rest
    return Directions(np.array(vectors), np.array(sizes), np.array(evidence))


def _average_over_directions(peak: Floats, dimension: int) -> tuple[Floats, Floats]:
    """By the saddle point: the log mean of exp(peak c), and the mean of c under that weight.

    Here c is the squared cosine between a random direction and a fixed one.
    """
    if dimension == 1:
        return peak, np.ones(len(peak))
    slope = 2 * peak + dimension
    sine = 2 * (dimension - 1) / (slope + np.sqrt(slope**2 - 8 * peak * (dimension - 1)))
    cosine = 1 - sine
    volume = np.log(cosine * dimension) + (dimension - 1) * np.log(sine / (1 - 1 / dimension))
    curvature = np.log(dimension * (cosine**2 + sine**2 / (dimension - 1)))
    return peak * cosine + (volume - curvature) / 2, cosine
