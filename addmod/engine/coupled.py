"""Quadratic models for the families whose rows or predictors are coupled."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from addmod.arrays import Floats, Ints
from addmod.data.observations import Observations, Rows
from addmod.engine.quadratic import Posterior, Quadratic, inverse_root
from addmod.families.base import Family, Products
from addmod.families.multinomial import ClassCurvature
from addmod.terms.basis import Basis, Fixed
from addmod.terms.term import orthonormal_mixing

_ROWS_AT_ONCE = 4096
_MOST_EXACT = 4000  # the largest system that is solved whole for a covariance
_MOST_ITERATIONS = 300


def without_intercept(basis: Basis, family: Family, rows: Observations) -> Basis:
    """For a family whose baselines take its place. What is constant within strata is aliased."""
    from scipy.sparse import csr_array

    weights, strata = rows.weights / rows.weights.sum(), family.strata(rows.response).astype(int)
    members = csr_array((weights, (strata, np.arange(len(strata)))))
    means = (members @ rows.parametric.T).T / np.maximum(members.sum(axis=1), 1e-300)
    sizes = np.sqrt(rows.parametric**2 @ weights)
    mixing, kept = orthonormal_mixing(rows.parametric - means[:, strata], weights, sizes)
    fixed = Fixed(False, rows.parametric @ weights, mixing, np.isin(np.arange(len(sizes)), kept))
    return replace(basis, fixed=fixed)


def summed_quadratic(rows: Rows, family: Family, basis: Basis, coefs: Floats) -> Quadratic:
    """From one pass over rows that may be anywhere. `coefs` is predictor by column."""
    sums, size = rows.total(partial(_joint_sums, family, basis, coefs)), coefs.size
    joint = sums[:-1, :-1]
    explained = inverse_root(joint[size:, size:]) @ joint[size:, :size]
    gram = joint[:size, :size] - explained.T @ explained
    return Quadratic(coefs.ravel(), sums[-1, :size], float(sums[-1, -1]), 0.0, gram)


def _joint_sums(family: Family, basis: Basis, coefs: Floats, rows: Observations) -> Floats:
    """The information, bordered by the score and the deviance."""
    total = np.zeros(())
    for start in range(0, len(rows.weights), _ROWS_AT_ONCE):
        part = rows.take(slice(start, start + _ROWS_AT_ONCE))
        columns = basis.columns(np.arange(len(basis) + 1), part)
        fit = part.response, part.offset + coefs @ columns, part.weights
        curvature = family.curvature(*fit)
        sums = np.pad(curvature.joint_gram(columns), (0, 1))
        sums[-1, : coefs.size] = (curvature.score @ columns.T).ravel()
        sums[-1, -1] = family.deviance(*fit).sum()
        total = total + sums
    return total


def pays_to_join(size: int, width: int, rows: int) -> bool:
    """Whether factoring the whole system of `size` costs less than iterating over the columns."""
    return size <= 600 or size**3 <= 400 * width * rows


@dataclass(frozen=True)
class ClassQuadratic(Quadratic):
    """For many classes or columns: the information is kept as its factors, and never formed."""

    curvature: ClassCurvature = field(kw_only=True)
    columns: Floats = field(kw_only=True)
    products: Products = field(kw_only=True)

    @cached_property
    def parts(self) -> list[Quadratic]:
        """The model of each predictor while the others stay."""
        zero, parts = np.zeros(len(self.columns)), []
        for at in range(len(self.curvature.score)):
            weights, part = self.curvature.between(at, at), Quadratic(zero, zero, 0.0, 0.0)
            if len(zero) > 1.5 * len(weights):
                parts.append(replace(part, root=self.columns * np.sqrt(weights)))
            else:
                parts.append(replace(part, gram=self.products(weights)))
        return parts

    @cached_property
    def diagonal(self) -> Floats:
        return np.concatenate([part.diagonal for part in self.parts])

    def times(self, vector: Floats) -> Floats:
        change = vector.reshape(-1, len(self.columns)) @ self.columns
        return (self.curvature.times(change) @ self.columns.T).ravel()

    def block(self, rows: Ints, columns: Ints | None = None) -> Floats:
        down, across = self._by_predictor(rows), self._by_predictor(rows, columns)
        out = np.empty((len(rows), len(rows if columns is None else columns)))
        for first, (places, own) in down.items():
            for second, (others, other) in across.items():
                if columns is None and second < first:
                    out[np.ix_(places, others)] = out[np.ix_(others, places)].T
                else:
                    weighted = own * self.curvature.between(first, second)
                    out[np.ix_(places, others)] = weighted @ other.T
        return out

    def posterior(self, precisions: Floats) -> Posterior:
        return _ByClasses(self, precisions)

    def _by_predictor(self, places: Ints, others: Ints | None = None) -> dict[int, tuple]:
        """Which of `others`, or else of `places`, belong to each predictor; and their columns."""
        predictor, column = np.divmod(places if others is None else others, len(self.columns))
        found = {at: np.flatnonzero(predictor == at) for at in np.unique(predictor).tolist()}
        return {at: (own, self.columns[column[own]]) for at, own in found.items()}


class _ByClasses(Posterior):
    """The mean is exact, by conjugate gradients. Shrinkage is taken one predictor at a time."""

    def __init__(self, quadratic: ClassQuadratic, precisions: Floats) -> None:
        self._quadratic, by_predictor = quadratic, precisions.reshape(len(quadratic.parts), -1)
        self._parts = [part.posterior(own) for part, own in zip(quadratic.parts, by_predictor)]
        self.shrinkage = np.concatenate([part.shrinkage for part in self._parts])
        super().__init__(quadratic, precisions)

    def solve(self, values: Floats) -> Floats:
        if values.ndim == 1:
            return self._iterate(values)
        # Coefficients that their priors all but fix are independent of the rest.
        largest = np.argsort(-self.shrinkage, kind="stable")[:_MOST_EXACT]
        free = np.union1d(largest[self.shrinkage[largest] > 1e-3], self._flat)
        whitener = inverse_root(self._quadratic.block(free), self.precisions[free])
        solution = values * np.divide(
            1 - self.shrinkage, self.precisions, 0 * self.precisions, where=self.precisions > 0
        )
        solution[:, free] = values[:, free] @ whitener.T @ whitener
        return solution

    @property
    def _flat(self) -> Ints:
        return np.flatnonzero(self.precisions == 0)

    def _iterate(self, values: Floats) -> Floats:
        from scipy.sparse.linalg import LinearOperator, cg

        def system(vector: Floats) -> Floats:
            return self._quadratic.times(vector) + self.precisions * vector

        def nearly_inverse(vector: Floats) -> Floats:
            pairs = zip(self._parts, vector.reshape(len(self._parts), -1))
            return np.concatenate([part.solve(own) for part, own in pairs])

        shape = len(values), len(values)
        own, near = (LinearOperator(shape, each, dtype=float) for each in (system, nearly_inverse))
        return cg(own, values, rtol=1e-3, maxiter=_MOST_ITERATIONS, M=near)[0]
