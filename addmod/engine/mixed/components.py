"""Estimate variance components by scoring, with the average information."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from addmod.arrays import Floats
from addmod.engine.mixed.layout import FLAT, Layout, Place
from addmod.engine.mixed.system import Prior, Regression, System

# The information about any mix of variances is at least this share of what they have singly.
_LEAST_INFORMATION = 0.01
_MOST_GROWTH = 100.0  # of a variance, in one step


@dataclass(frozen=True)
class Scoring:
    """The slope and curvature, in the variances, of minus twice the marginal log likelihood."""

    system: System
    scores: Floats  # of the effects, over the root of the dispersion
    drift: Floats  # their scores in the determinant of Laplace's approximation, scaled alike
    regression: Regression
    # Multiplies rows by the covariance of those coefficients that are integrated out.
    covary: Callable[[Floats], Floats]
    residual_df: float  # infinite if the dispersion is not estimated

    @property
    def _layout(self) -> Layout:
        return self.system.prior.layout

    @cached_property
    def precisions(self) -> list[Floats]:
        """By group, then by level: the covariance that its scores should have."""
        prior = self.system.prior
        return [
            np.einsum("ab,lac,cd->lbd", inverse, np.eye(len(inverse)) - blocks, inverse)
            for inverse, blocks in zip(prior.inverse_roots, self.system.blocks)
        ]

    @cached_property
    def expected(self) -> list[Floats]:
        """By group: the expected sum of squares and products of its levels' scores."""
        layout, totals = self._layout, []
        for group, inverse in enumerate(self.system.prior.inverse_roots):
            own = layout.by_level(self.regression.loadings, group)
            levels, width, count = own.shape
            if levels > width * count:
                covariance = self.covary(np.eye(count))
                taken = np.einsum("apbq,pq->ab", self.regression.squares(group), covariance)
            else:
                spread = self.covary(own.reshape(levels * width, count)).reshape(own.shape)
                taken = np.einsum("lap,lbp->ab", own, spread)
            totals.append(self.precisions[group].sum(axis=0) - inverse.T @ taken @ inverse)
        return totals

    @cached_property
    def gradient(self) -> Floats:
        layout, observed = self._layout, []
        for group in range(len(layout.groups)):
            scores, drift = layout.by_level(self.scores, group), layout.by_level(self.drift, group)
            observed.append(scores.T @ (scores + 2 * drift))
        return self._by_variance(self.expected) - self._by_variance(observed)

    @cached_property
    def information(self) -> Floats:
        """With the dispersion profiled out.

        The scores are first rescaled to their expected size. A step is then as good from afar as
        one of Fisher's, whose information would take the whole inverse.
        """
        layout, prior = self._layout, self.system.prior
        scores, moves = self.scores.copy(), np.zeros((len(self.scores), layout.count))
        alone = np.zeros((layout.count, layout.count))
        for place in layout.with_role("random", "smooth"):
            own, patterns = layout.of_part(scores, place), place.part.patterns
            expected = self.expected[place.group][place.columns, place.columns]
            own = own @ _power(own.T @ own, -0.5) @ _power(expected, 0.5)
            layout.of_part(moves, place)[..., place.variances] = np.einsum(
                "jab,lb->laj", patterns, own
            )
            precisions = self.precisions[place.group][:, place.columns, place.columns]
            halves = np.einsum("lab,jbc->jlac", precisions, patterns)
            alone[place.variances, place.variances] = np.einsum("ilab,jlba->ij", halves, halves)
        moves = prior.inverse_root @ moves
        through = moves.T @ self.regression.loadings
        average = moves.T @ (moves - self.system.factored.solve(moves))
        average -= self.covary(through) @ through.T
        average -= np.outer(self.trade_off, self._by_variance(self.expected))

        scale = np.sqrt(np.abs(alone.diagonal())) + 1e-150
        alone = alone / np.outer(scale, scale) + 1e-9 * np.eye(len(scale))
        whiten, back = _power(alone, -0.5) / scale, _power(alone, 0.5) * scale
        sizes, axes = np.linalg.eigh(whiten @ average @ whiten.T)
        return back.T @ (axes * np.maximum(sizes, _LEAST_INFORMATION)) @ axes.T @ back

    @cached_property
    def trade_off(self) -> Floats:
        """How far the log of the best dispersion falls as each variance rises."""
        return self._by_variance(self.expected) / self.residual_df

    @cached_property
    def error_root(self) -> Floats:
        """R such that the variances' estimates have covariance 2 R' R."""
        scale = np.sqrt(self.information.diagonal())
        return _power(self.information / np.outer(scale, scale), -0.5) / scale

    def step(self, pace: float) -> Floats:
        """To the best variances under the quadratic model, with its curvature divided by `pace`."""
        prior, information = self.system.prior, self.information / pace
        aim = prior.variances - np.linalg.solve(information, self.gradient)
        places = [place for place in self._layout.places if place.part.order]
        if any(np.linalg.eigvalsh(_matrix(aim, place))[0] < 0 for place in places):
            aim = _nearest_definite(aim, information, places)
        for place in places:  # Under separation or an exact fit, the model sets no bound.
            unit, size = prior.units[place.group], np.abs(prior.variances[place.variances]).max()
            most = min(FLAT * unit, _MOST_GROWTH * (size + unit))
            aim[place.variances] *= most / max(np.abs(aim[place.variances]).max(), most)
        return aim - prior.variances

    def _by_variance(self, by_group: list[Floats]) -> Floats:
        parts = (
            np.tensordot(each.part.patterns, by_group[each.group][each.columns, each.columns])
            for each in self._layout.places
        )
        return np.concatenate(list(parts))


def first_prior(layout: Layout, information: float, nobs: int, largest: float) -> Prior:
    """`information` is that of all rows together, and `largest` a bound on sensible variances."""
    variances = np.zeros(layout.count)
    for place in layout.places:
        rows, columns = np.tril_indices(place.part.order)
        variances[place.variances] = (rows == columns) * min(nobs / information / 4, largest / 16)
    return Prior(
        layout, variances, np.array([group.levels / information for group in layout.groups])
    )


def _power(matrix: Floats, power: float) -> Floats:
    sizes, axes = np.linalg.eigh(matrix)
    return (
        axes * np.maximum(sizes, 1e-12 * np.abs(sizes).max(initial=0.0) + 1e-200) ** power @ axes.T
    )


def _matrix(variances: Floats, place: Place) -> Floats:
    matrix, (a, b) = np.zeros((place.part.order,) * 2), np.tril_indices(place.part.order)
    matrix[a, b] = matrix[b, a] = variances[place.variances]
    return matrix


def _nearest_definite(aim: Floats, information: Floats, places: list[Place]) -> Floats:
    """The variances nearest to `aim` that make covariance matrices, found as Cholesky factors."""
    from scipy.optimize import minimize, nnls

    if all(place.part.order == 1 for place in places):
        scale = np.sqrt(information.diagonal())
        root = np.linalg.cholesky(information / np.outer(scale, scale)).T
        return nnls(root, root @ (aim * scale))[0] / scale

    # All matrices lie along the diagonal of one, in units of their own standard errors.
    ends = np.cumsum([0, *(place.part.order for place in places)])
    a, b = np.hstack([np.add(np.tril_indices(p.part.order), at) for p, at in zip(places, ends)])
    unit = information.diagonal()[a == b] ** -0.25
    scale = unit[a] * unit[b]
    aim, information = aim / scale, information * np.outer(scale, scale)

    def lower(values: Floats) -> Floats:
        matrix = np.zeros((ends[-1], ends[-1]))
        matrix[a, b] = values
        return matrix

    def distance(values: Floats) -> tuple[float, Floats]:
        root = lower(values)
        gap = (root @ root.T)[a, b] - aim
        slope = lower(information @ gap)
        return float(gap @ slope[a, b]) / 2, ((slope + slope.T) @ root)[a, b]

    sizes, axes = np.linalg.eigh(lower(aim))
    start = np.linalg.cholesky(axes * np.maximum(sizes, 0.05) @ axes.T)[a, b]
    root = lower(minimize(distance, start, jac=True, method="BFGS", options={"gtol": 1e-8}).x)
    return (root @ root.T)[a, b] * scale
