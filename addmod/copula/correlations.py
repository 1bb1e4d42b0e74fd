"""Estimates of the correlation matrix of the latent normal variables."""

from __future__ import annotations

import numpy as np
from scipy.special import ndtri

from addmod.arrays import Floats
from addmod.copula.kendall import kendall_tau
from addmod.copula.ranks import midranks

METHODS = ("spearman", "kendall", "truncated", "pearson")
METHOD_LABELS = {
    "spearman": "Spearman",
    "kendall": "Kendall",
    "truncated": "normal scores",
    "pearson": "Pearson",
    "given": "as given",
}
_METHOD_PHRASES = {
    "spearman": "estimated as 2 sin(πρ/6) from Spearman's ρ (Liu et al., 2012)",
    "kendall": "estimated as sin(πτ/2) from Kendall's τ-b (Liu et al., 2012)",
    "truncated": "those of the Winsorised normal scores",
    "pearson": "Pearson's",
    "given": "supplied as a matrix",
}
TIES_NOTE = (
    "Variables with heavy ties ({count:,}) are taken as cuts of latent normal ones, and the "
    "{estimates} are on that latent scale."
)


def correlation_phrase(method: str, *, latent: bool) -> str:
    """What follows "The correlations were". A correction for ties starts from normal scores."""
    return "those of normal scores" if latent else _METHOD_PHRASES[method]


def estimate_correlation(values: Floats, method: str) -> Floats:
    """Correlate the rows of `values`, each pair on the observations that it shares.

    A pair that does not vary on those observations says nothing, and gets 0.
    """
    if method == "kendall":
        matrix = kendall_tau(values)
        matrix *= np.pi / 2
        np.sin(matrix, out=matrix)
    elif method == "spearman":
        ranks = midranks(values)
        # Centred ranks are multiples of a half, so that their products add up exactly.
        ranks -= (_observed_counts(ranks) + 1) / 2
        matrix = _correlate_centred(ranks)
        matrix *= np.pi / 6
        np.sin(matrix, out=matrix)
        matrix *= 2
    else:
        scores = winsorised_scores(values) if method == "truncated" else values
        matrix = _correlate_centred(standardise(scores)[0])
    for row in matrix:
        row[np.isnan(row)] = 0.0
    np.clip(matrix, -1.0, 1.0, out=matrix)
    np.fill_diagonal(matrix, 1.0)
    return matrix


def is_gram_matrix(values: Floats, method: str) -> bool:
    """Whether the estimate is a matrix of inner products, and so cannot be indefinite."""
    return method in ("truncated", "pearson") and not np.isnan(values).any()


def truncation_level(count: Floats) -> Floats:
    """The delta of Liu, Lafferty and Wasserman (2009)."""
    return 1 / (4 * count**0.25 * np.sqrt(np.pi * np.log(np.maximum(count, 2))))


def winsorised_scores(values: Floats) -> Floats:
    count = np.maximum(_observed_counts(values), 1)
    delta = truncation_level(count)
    scores: Floats = ndtri(np.clip(midranks(values) / count, delta, 1 - delta))
    return scores


def standardise(values: Floats) -> tuple[Floats, Floats, Floats]:
    """Standard scores of each row, with its mean and standard deviation, in any units."""
    observed = ~np.isnan(values)
    count = np.maximum(observed.sum(axis=1, keepdims=True), 1)
    # A power of two rescales without rounding, and keeps the squares in range.
    unit = np.ldexp(1.0, np.frexp(np.fmax.reduce(np.abs(values), axis=1, keepdims=True))[1] - 1)
    scores = values / unit
    mean = scores.sum(axis=1, keepdims=True, where=observed) / count
    scores -= mean
    deviation = np.sqrt(np.square(scores).sum(axis=1, keepdims=True, where=observed) / count)
    scores /= np.where(deviation > 0, deviation, 1.0)
    return scores, (mean * unit).ravel(), (deviation * unit).ravel()


def unit_diagonal(covariance: Floats) -> tuple[Floats, Floats]:
    """The correlation matrix, and the standard deviations."""
    deviations = np.sqrt(covariance.diagonal())
    matrix = covariance / np.outer(deviations, deviations)
    np.fill_diagonal(matrix, 1.0)
    return matrix, deviations


def shared_counts(values: Floats) -> Floats:
    """How many observations each pair of rows shares."""
    observed = (~np.isnan(values)).astype(float)
    return observed @ observed.T


def _observed_counts(values: Floats) -> Floats:
    counts: Floats = (~np.isnan(values)).sum(axis=1, keepdims=True, dtype=float)
    return counts


def _correlate_centred(scores: Floats) -> Floats:
    missing = np.isnan(scores)
    with np.errstate(divide="ignore", invalid="ignore"):
        if not missing.any():
            matrix = scores @ scores.T
            lengths = np.sqrt(matrix.diagonal())
            for length, row in zip(lengths, matrix, strict=True):
                row /= length * lengths
            return matrix
        counts = shared_counts(scores)
        scores, observed = np.where(missing, 0.0, scores), (~missing).astype(float)
        sums, squares = scores @ observed.T, np.square(scores) @ observed.T
        variation = squares - sums * sums / counts
        variation[variation <= 1e-12 * squares] = np.nan
        matrix = scores @ scores.T - sums * sums.T / counts
        matrix /= np.sqrt(variation * variation.T)
        return matrix
