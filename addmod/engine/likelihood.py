"""A family's likelihood for the coefficients of a basis, on rows that may be anywhere."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np

from addmod.arrays import Floats, Ints
from addmod.data.cross_products import MOST_COLUMNS, column_products, cross_products
from addmod.data.observations import Observations, Rows
from addmod.engine.coupled import ClassQuadratic, pays_to_join, summed_quadratic
from addmod.engine.quadratic import Quadratic
from addmod.families.base import Curvature, Family
from addmod.families.gaussian import Gaussian
from addmod.families.multinomial import ClassCurvature
from addmod.limits import check_memory
from addmod.terms.basis import Basis

Own = TypeVar("Own", bound="Likelihood")

# Beyond this many rows, cross-products are quicker from tables than from dense columns.
_MOST_DENSE_ROWS = 15_000
# Residuals that are larger still, on one column's rows, more likely show that it is underfitted.
_MOST_UNEVEN = 3.0


@dataclass(frozen=True, eq=False)
class Likelihood:
    """Coefficients are flat: by predictor, then by column of the basis."""

    rows: Rows
    family: Family
    basis: Basis
    clusters: Ints | None = None  # by row, where rows may depend on each other

    def on(self, basis: Basis) -> Likelihood:
        """For other terms, or for the same without the memory that fitting them took."""
        return replace(self, basis=basis)

    def start(self) -> Floats:
        held = self.rows.observations
        return constant_coefs(self.basis, self.family, held).ravel()

    def expand(self, coefs: Floats, *, expected: bool = False) -> Quadratic:
        """The quadratic model about `coefs`."""
        if not self._is_dense:
            return self._summed(coefs, expected)
        held, family, columns = self.rows.observations, self.family, self._columns
        data = held.response, self._predictor(coefs), held.weights
        curvature = family.curvature(*data, expected=expected)
        by_rows = len(columns) > 1.5 * len(held.weights)
        score, deviance = (curvature.score @ columns.T).ravel(), float(family.deviance(*data).sum())
        products = partial(column_products, self.basis, held, columns)
        if isinstance(curvature, ClassCurvature) and not pays_to_join(len(coefs), *columns.shape):
            factors = {"curvature": curvature, "columns": columns, "products": products}
            return ClassQuadratic(coefs, score, deviance, 0.0, **factors)  # type: ignore[arg-type]
        return Quadratic(
            coefs,
            score,
            deviance,
            family.pearson(*data),
            None if by_rows else curvature.gram(columns, products),
            curvature.root(columns) if by_rows else None,
            expected or curvature.is_expected,
        )

    def deviance(self, coefs: Floats) -> float:
        """Infinite where the coefficients stand for no distribution."""
        total = partial(self.total, coefs)
        return total(partial(_deviance, self.family.profiled(total)))

    def total(self, coefs: Floats, function: Callable[[Floats, Floats, Floats], Any]) -> Any:
        """The sum of `function(y, eta, weights)` over all rows."""
        if self._is_dense:
            held = self.rows.observations
            return function(held.response, self._predictor(coefs), held.weights)
        return self.rows.total(partial(_at_fit, self.basis, self._shaped(coefs), function))

    def dispersion(self, quadratic: Quadratic, edf: float) -> float:
        total, df = partial(self.total, quadratic.coefs), max(self.rows.nobs - edf, 1e-3)
        return self.family.dispersion(total, quadratic.pearson, df)

    def steady_dispersion(self, pearson: float, deviance: float, edf: float) -> float:
        """One underfitted row can make Pearson's estimate explode. The deviance grows slowly."""
        bound = 2 * deviance / max(self.rows.nobs - edf, 1)
        if self.family.has_free_scale:
            return min(pearson, bound) if bound > 0 else pearson
        return min(pearson, max(bound, 1.0)) if self.family.may_be_overdispersed else pearson

    def refitted(self, coefs: Floats, precisions: Floats, edf: float) -> Likelihood:
        """With its own parameters estimated afresh; itself, once they have settled."""
        family = self.family.refitted(partial(self.total, coefs), edf)
        return self if family is self.family else self._with_columns(replace(self, family=family))

    def _with_columns(self, other: Own) -> Own:
        """`other` has the same basis and covariates, and is spared making their columns again."""
        if self._is_dense:
            vars(other)["_columns"] = self._columns
        return other

    @property
    def is_quadratic(self) -> bool:
        """Whether one expansion holds everywhere."""
        return self.family.is_linear

    def curvature(self, coefs: Floats) -> Curvature:
        """On the rows that are held in memory."""
        function = partial(self.family.curvature, expected=True)
        return _at_fit(self.basis, self._shaped(coefs), function, self.rows.observations)

    def information(self, coefs: Floats) -> float:
        """About the coefficient of a typical orthonormal column."""
        return float(self.curvature(coefs).weights.mean()) * self.rows.nobs

    def interval_df(self, residual_df: float) -> float:
        """As in statsmodels, only least squares gets Student's t."""
        return residual_df if self.family.is_linear and self.family.has_free_scale else np.inf

    def covariance_slopes(
        self, coefs: Floats, precisions: Floats, edf: float, rows: Floats, places: Ints
    ) -> tuple[Floats, float] | None:
        """For Satterthwaite's df, if there are variance components: see `Fit.slopes`.

        `rows` are those of `places` in the covariance at a dispersion of one.
        """
        return None

    def score_drift(self, coefs: Floats, precisions: Floats, edf: float) -> Floats:
        """Coefficient by error: how the score moves with the errors of variance components."""
        return np.zeros((len(coefs), 0))

    @property
    def level_variance(self) -> float:
        """What random effects add to the variance of a row's predictor, over the dispersion."""
        return 0.0

    def level_df(self, coefs: Floats) -> float:
        """The degrees of freedom of the effects that were integrated out."""
        return 0.0

    def of_least_squares(self, rows: Rows, basis: Basis) -> Likelihood:
        """For another response on some of the same rows, with the same random terms."""
        return Likelihood(rows, Gaussian(), basis)

    def retained_information(self, coefs: Floats, basis: Basis) -> Floats | float:
        """By column of the terms: the share of its information that random effects leave it."""
        return 1.0

    def design_effects(self, coefs: Floats, shrinkage: Floats, *, uneven: bool) -> Floats | float:
        """By coefficient: how many times its estimate varies more than the family says.

        The rows of a cluster may share their noise and, if `uneven`, a family's variance
        function may be wrong. `shrinkage` gives the fit's df, by coefficient.
        """
        family, count = self.family, self.rows.nobs
        uneven &= family.may_be_overdispersed or (family.has_free_scale and not family.is_linear)
        if not self._is_dense or not (uneven or self.clusters is not None):
            return 1.0
        curvature = self.total(coefs, family.curvature)
        squares, weights = (curvature.score**2).sum(axis=0), curvature.weights + 1e-300
        seen, own = np.array([squares, weights]) @ self._squared_columns.T + 1e-300
        effects = np.ones(len(own))
        if uneven:
            effects = np.clip(seen / (own * np.mean(squares / weights) + 1e-300), 1, _MOST_UNEVEN)
        if self.clusters is not None:
            from scipy.sparse import csr_array

            # The residuals of a cluster are taken to be equally correlated.
            members = csr_array((np.sqrt(weights), (self.clusters, np.arange(count))))
            sums = np.array([np.bincount(self.clusters, each) for each in curvature.score])
            if_alike = (members.sum(axis=1) ** 2).sum() / weights.sum() - 1
            between = ((members @ self._columns.T) ** 2).sum(axis=0)
            # Columns that are constant within clusters use up the clusters' degrees of freedom.
            shares = np.minimum(between / (own * (if_alike + 1)), 1)
            used = self._shaped(shrinkage).mean(axis=0) @ shares / members.shape[0]
            excess = (sums**2).sum() / (squares.sum() + 1e-300) / max(1 - used, 0.1) ** 2 - 1
            correlation = np.clip(excess / max(if_alike, 1e-9), 0, 1)
            effects += correlation * np.maximum(between / own - 1, 0)
        return np.tile(effects, family.predictors)

    @cached_property
    def _squared_columns(self) -> Floats:
        return self._columns**2

    @cached_property
    def _is_dense(self) -> bool:
        tall = self.rows.nobs > _MOST_DENSE_ROWS and self.basis.width <= MOST_COLUMNS
        summable = self.family.adds_over_rows and self.clusters is None
        return self.rows.complete and not (tall and summable)

    @cached_property
    def _columns(self) -> Floats:
        width, count = self.basis.width, self.rows.nobs
        size = 8 * width * (3 * count + 4 * min(width, count))
        check_memory(size, "The fit", "Lower k, or leave out terms.")
        return self.basis.columns(np.arange(len(self.basis) + 1), self.rows.observations)

    def _shaped(self, coefs: Floats) -> Floats:
        return coefs.reshape(self.family.predictors, self.basis.width)

    def _predictor(self, coefs: Floats) -> Floats:
        return self.rows.observations.offset + self._shaped(coefs) @ self._columns

    def _summed(self, coefs: Floats, expected: bool) -> Quadratic:
        if not self.family.adds_over_rows:
            return summed_quadratic(self.rows, self.family, self.basis, self._shaped(coefs))
        at = partial(cross_products, self.basis, family=self.family, coefs=self._shaped(coefs))
        sums = self.rows.total(partial(at, expected=expected))
        gram, squares = sums.grams[0], (float(sums.deviance[0]), float(sums.pearson[0]))
        held = self.rows.observations.take(slice(1))
        fisher = _at_fit(self.basis, self._shaped(coefs), self.family.curvature, held).is_expected
        return Quadratic(coefs, gram[-1, :-1], *squares, gram[:-1, :-1], None, expected or fisher)


def constant_coefs(basis: Basis, family: Family, rows: Observations) -> Floats:
    """Predictor by column: coefficients of the fixed block that come nearest to a constant fit."""
    level = family.start(rows.response, rows.weights, rows.offset)
    coefs, fixed = np.zeros((len(level), basis.width)), basis.span(len(basis))
    if basis.fixed.intercept:
        coefs[:, fixed.start] = level
    else:  # The columns are orthonormal.
        means = basis.fixed.columns(rows.parametric) @ rows.weights / rows.weights.sum()
        coefs[:, fixed] = np.outer(level, means)
    return coefs


def _at_fit(basis: Basis, coefs: Floats, function: Callable[..., Any], rows: Observations) -> Any:
    return function(rows.response, rows.predictor(basis, coefs), rows.weights)


def _deviance(family: Family, y: Floats, eta: Floats, weights: Floats) -> float:
    return float(family.deviance(y, eta, weights).sum()) if family.allows(eta) else np.inf
