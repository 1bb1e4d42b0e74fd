"""The log likelihood's quadratic model, and its posterior under independent normal priors.

Coefficients are flat: by predictor, then by column. Information and precisions are for a
dispersion of one, and a precision of zero is a flat prior.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from addmod.arrays import Floats, Ints

# Keeps a system definite where columns are exact copies, relative to its diagonal.
_JITTER = 1e-12


@dataclass(frozen=True)
class Quadratic:
    """The information is `gram` or, with more coefficients than rows, `root @ root.T`."""

    coefs: Floats  # about which the model is made
    score: Floats
    deviance: float
    pearson: float
    gram: Floats | None = None
    root: Floats | None = None
    is_expected: bool = True  # whether the information is Fisher's, as standard errors need

    @cached_property
    def diagonal(self) -> Floats:
        if self.gram is not None:
            return self.gram.diagonal()
        assert self.root is not None
        return np.einsum("ai,ai->a", self.root, self.root)

    def times(self, vector: Floats) -> Floats:
        if self.gram is not None:
            return self.gram @ vector
        assert self.root is not None
        return self.root @ (vector @ self.root)

    def block(self, rows: Ints, columns: Ints | None = None) -> Floats:
        """Part of the information: by default, a square."""
        if self.gram is not None:
            return self.gram[rows][:, rows if columns is None else columns]
        assert self.root is not None
        own = self.root[rows]
        return own @ (own if columns is None else self.root[columns]).T

    def moved(self, coefs: Floats) -> Quadratic:
        """The same model about other coefficients, which is exact for least squares."""
        step = coefs - self.coefs
        score = self.score - self.times(step)
        fall = float(step @ (self.score + score))
        squares = {"deviance": self.deviance - fall, "pearson": self.pearson - fall}
        return replace(self, coefs=coefs, score=score, **squares)  # type: ignore[arg-type]

    def posterior(self, precisions: Floats) -> Posterior:
        return (_ByColumns if self.root is None else _ByRows)(self, precisions)


class Posterior:
    """`shrinkage` is the share of each coefficient that its prior lets through: its df."""

    shrinkage: Floats

    def __init__(self, quadratic: Quadratic, precisions: Floats) -> None:
        self.precisions = precisions
        gradient = quadratic.score - precisions * quadratic.coefs
        step = self.solve(gradient)
        self.mean = quadratic.coefs + step
        self.decrement = float(step @ gradient)  # the fall in penalised deviance that it promises

    def solve(self, values: Floats) -> Floats:
        """`values` times the covariance. They are a vector, or the rows of a matrix."""
        raise NotImplementedError

    def covariance(self, places: Ints) -> Floats:
        """Some of its rows."""
        unit = np.zeros((len(places), len(self.precisions)))
        unit[np.arange(len(places)), places] = 1.0
        return self.solve(unit)


class _ByColumns(Posterior):
    def __init__(self, quadratic: Quadratic, precisions: Floats) -> None:
        assert quadratic.gram is not None
        self._whitener = whitener = inverse_root(quadratic.gram, precisions)
        self.shrinkage = 1 - precisions * np.einsum("ab,ab->b", whitener, whitener)
        super().__init__(quadratic, precisions)

    def solve(self, values: Floats) -> Floats:
        return values @ self._whitener.T @ self._whitener


class _ByRows(Posterior):
    """Woodbury's identity, after the columns with flat priors have been projected out."""

    def __init__(self, quadratic: Quadratic, precisions: Floats) -> None:
        from scipy.linalg.blas import dtrmm

        assert quadratic.root is not None
        self._flat = flat = np.flatnonzero(precisions == 0)
        self._flat_whitener = inverse_root(quadratic.block(flat), precisions[flat])
        directions = self._flat_whitener @ quadratic.root[flat]
        self._loadings = quadratic.root @ directions.T
        self._deviation = np.divide(1, np.sqrt(precisions), 0 * precisions, where=precisions > 0)
        scaled = quadratic.root - self._loadings @ directions
        scaled *= self._deviation[:, None]
        whitener = inverse_root(scaled.T @ scaled, np.ones(scaled.shape[1]))
        self._explained = dtrmm(1.0, whitener, scaled.T, lower=1, overwrite_b=1).T
        self.shrinkage = np.einsum("ai,ai->a", self._explained, self._explained) + (precisions == 0)
        super().__init__(quadratic, precisions)

    def solve(self, values: Floats) -> Floats:
        whitened = values[..., self._flat] @ self._flat_whitener.T
        rest = (values - whitened @ self._loadings.T) * self._deviation
        solution = (rest - rest @ self._explained @ self._explained.T) * self._deviation
        solution[..., self._flat] = (whitened - solution @ self._loadings) @ self._flat_whitener
        return solution


def cholesky(gram: Floats, added: Floats | float = 0.0) -> Floats:
    """The lower factor of `gram` with `added` on its diagonal. The sum may be singular."""
    from scipy.linalg.lapack import dpotrf

    diagonal, jitter = gram.diagonal() + added, _JITTER
    diagonal = np.where(diagonal > 0, diagonal, diagonal.max(initial=0.0) or 1.0)
    while True:
        matrix = gram.copy()
        matrix.flat[:: len(matrix) + 1] = diagonal * (1 + jitter)
        factor, failed = dpotrf(matrix.T, lower=1, overwrite_a=1) if len(gram) else (matrix, 0)
        if not failed or jitter > 1:
            return factor
        jitter *= 100


def inverse_root(gram: Floats, added: Floats | float = 0.0) -> Floats:
    """The inverse W of `cholesky`, so that the matrix's own inverse is W' W."""
    from scipy.linalg.lapack import dtrtri

    return dtrtri(cholesky(gram, added), lower=1, overwrite_c=1)[0] if len(gram) else gram


def invert(gram: Floats, added: Floats | float = 0.0) -> Floats:
    root = inverse_root(gram, added)
    return root.T @ root
