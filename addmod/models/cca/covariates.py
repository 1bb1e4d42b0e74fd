"""Take what the covariates explain out of each term's columns.

Covariates that add up in a variable do not add up in a curve of it: the square of age + sex holds
their product. So a curve is also regressed on polynomials in its variable's own fitted mean.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy import sparse, special

from addmod.arrays import Bools, Floats, Ints
from addmod.records import storable
from addmod.terms.pieces import runs

_MOST_DEGREE = 13
_ROWS_PER_DEGREE = 8
# In standard errors of a correlation: confounding below this is not worth a degree of freedom.
_NEGLIGIBLE_BIAS = 0.3
# Directions with less than this share of their variance left are damped, and not scaled up.
_LEAST_VARIANCE = 0.01
_SHARING_TERMS = 20
_SHARED = 0.25  # the mean share of a direction that the terms lose
_LEAST_STRATUM = 4


@storable("cca covariate effects")
@dataclass(frozen=True)
class CovariateEffects:
    """The regression of some terms' columns on the covariates."""

    intercepts: Floats  # by column
    slopes: Floats  # column by covariate
    index: Floats  # term by covariate: gives the standardised fitted mean of the term's variable
    limits: Floats  # term by 2: the range of that index
    polynomials: Floats  # column by degree, from 2 up

    def take(self, terms: Ints, starts: Ints) -> CovariateEffects:
        own = runs(starts, terms)
        by_term = self.index[terms], self.limits[terms]
        return CovariateEffects(
            self.intercepts[own], self.slopes[own], *by_term, self.polynomials[own]
        )

    def explained(self, coefs: Floats, starts: Ints, covariates: Floats) -> Floats:
        """The covariates' part of the scores that have these `coefs`: score by row."""
        values = (coefs @ self.intercepts)[:, None] + coefs @ self.slopes @ covariates
        for term, span in enumerate(slice(*ends) for ends in pairwise(starts)):
            if self.polynomials[span].any():
                index = np.clip(self.index[term] @ covariates, *self.limits[term])
                values += coefs[:, span] @ self.polynomials[span] @ _polynomials(index)
        return values


def remove_covariates(
    columns: Floats, starts: Ints, curves: Bools, covariates: Floats
) -> CovariateEffects:
    """Replace `columns` by their residuals. `curves` marks the terms that need polynomials."""
    width, rows = covariates.shape
    slopes = columns @ covariates.T / rows
    columns -= slopes @ covariates
    intercepts, polynomials = np.zeros(len(columns)), np.zeros((len(columns), _MOST_DEGREE - 1))
    index, limits = np.zeros((len(curves), width)), np.zeros((len(curves), 2))
    for term in np.flatnonzero(curves):
        span = slice(*starts[term : term + 2])
        # A term's smoothest column comes first, but for the one that was emptied of its gaps.
        line = slopes[span.start + int(np.abs(slopes[span.start]).max() < 1e-9)]
        degree = _degree(float(line @ line), width, rows)
        if degree < 2:
            continue
        index[term] = line / np.linalg.norm(line)
        fitted = index[term] @ covariates
        limits[term] = fitted.min(), fitted.max()
        new, means, linear = _regress(_polynomials(fitted)[: degree - 1], covariates)
        gram = new @ new.T / rows + _LEAST_VARIANCE**2 * np.eye(len(new))
        weights = np.linalg.solve(gram, new @ columns[span].T / rows).T
        columns[span] -= weights @ new
        polynomials[span, : degree - 1] = weights
        intercepts[span] = -weights @ means
        slopes[span] -= weights @ linear
    return CovariateEffects(intercepts, slopes, index, limits, polynomials)


def shared_directions(
    effects: Sequence[CovariateEffects], starts: Sequence[Ints], covariates: Floats
) -> Floats:
    """Orthonormal columns, beyond the covariates, that both sides' polynomials largely span.

    Residuals from one regression on all rows depend on each other. Where the two sides' do so
    alike, training rows would tell of held-out ones, unless they are made free of these too.
    """
    rows, spans = covariates.shape[1], []
    for own, ends in zip(effects, starts):
        terms = np.flatnonzero(own.index.any(axis=1))
        counts = np.count_nonzero(own.polynomials[ends[terms + 1] - 1], axis=1)
        strongest = np.lexsort((-np.ptp(own.limits[terms], axis=1), -counts))[:_SHARING_TERMS]
        for term, count in zip(terms[strongest], counts[strongest]):
            new = _regress(_polynomials(own.index[term] @ covariates)[:count], covariates)[0]
            spans.append(np.linalg.qr(new.T)[0].T / np.sqrt(len(effects) * len(strongest)))
    if not spans:
        return covariates[:0]
    _, values, directions = np.linalg.svd(np.vstack(spans), full_matrices=False)
    return directions[values**2 > _SHARED][: (rows - len(covariates)) // 5] * np.sqrt(rows)


def _regress(values: Floats, covariates: Floats) -> tuple[Floats, Floats, Floats]:
    """Residuals, intercepts and slopes."""
    means, slopes = values.mean(axis=1), values @ covariates.T / values.shape[1]
    return values - means[:, None] - slopes @ covariates, means, slopes


def _degree(explained: float, width: int, rows: int) -> int:
    """If covariates explain a share R of a normal variable, they explain R^k of its degree k."""
    share = 1 - (1 - explained) * (rows - 1) / (rows - 1 - width)
    biases = max(share, 0.0) ** np.arange(1, _MOST_DEGREE + 1) * np.sqrt(rows)
    return min(int((biases > _NEGLIGIBLE_BIAS).sum()), (rows - width) // _ROWS_PER_DEGREE)


def _polynomials(index: Floats) -> Floats:
    """Hermite polynomials from degree 2, which are orthonormal for a standard normal index."""
    norms = np.sqrt(special.factorial(np.arange(_MOST_DEGREE + 1)))
    return (np.polynomial.hermite_e.hermevander(index, _MOST_DEGREE) / norms).T[2:]


def orthonormalize(columns: Floats, starts: Ints) -> sparse.csr_array:
    """Gram-Schmidt within each term, in place. Returns the matrix that was applied."""
    mixings = []
    for span in (slice(*ends) for ends in pairwise(starts)):
        gram = columns[span] @ columns[span].T / columns.shape[1]
        gram += _LEAST_VARIANCE * (np.eye(len(gram)) - gram)
        mixings.append(np.linalg.inv(np.linalg.cholesky(gram)))
        columns[span] = mixings[-1] @ columns[span]
    return sparse.block_diag(list(map(sparse.coo_array, mixings)), "csr")


def strata(covariates: Floats, slopes: Floats, groups: Ints) -> Ints:
    """Split each group into small sets of rows whose covariates have like effects.

    Each split is at the median of the direction in which the effects vary most.
    """
    strengths, axes = np.linalg.eigh(slopes.T @ slopes)
    effects = (axes * np.sqrt(np.maximum(strengths, 0))).T @ covariates
    labels = np.empty(len(groups), np.int64)
    pending = np.split(np.argsort(groups, kind="stable"), np.bincount(groups).cumsum()[:-1])
    while pending:
        rows = pending.pop()
        lower = _lower_half(effects[:, rows]) if len(rows) >= 2 * _LEAST_STRATUM else None
        if lower is None:
            labels[rows] = rows[0]
        else:
            pending += [rows[lower], rows[~lower]]
    return np.unique(labels, return_inverse=True)[1]


def _lower_half(points: Floats) -> Bools | None:
    points = points - points.mean(axis=1, keepdims=True)
    along = np.round(np.linalg.eigh(points @ points.T)[1][:, -1] @ points, 8)
    along *= np.sign((along**3).sum()) or 1.0  # An eigenvector's sign is arbitrary.
    values, counts = np.unique(along, return_counts=True)
    if len(values) < 2:
        return None
    return along <= values[np.abs(counts.cumsum()[:-1] - len(along) / 2).argmin()]
