"""What a regression solver is asked: a design, a response and a family."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from addmod.arrays import Bools, Floats
from addmod.engine.design import Design
from addmod.families.base import Family


@dataclass(frozen=True)
class Problem:
    design: Design
    family: Family
    response: Floats  # response by row; a binomial response is a proportion
    weights: Floats  # they add up to one over the original rows
    offset: Floats
    nobs: int
    total_weight: float  # of the weights as given, which fixes the dispersion's unit
    # Whether the basis is orthonormal under `weights`, which spares the solver much work.
    orthonormal: bool = True
    # Where the response is another family's working response: that family, the null model's mean
    # information, and the mean deviance that the sum of squares leaves out.
    stands_for: Family | None = None
    information: float = 1.0
    extra_deviance: float = 0.0

    def on(self, chosen: Bools) -> Problem:
        """The same problem with no weight on the other rows."""
        weights = self.weights * chosen
        if self.design.rows is None:
            share = float(self._energy @ weights / (self._energy @ self.weights))
            nobs = round(self.nobs * share)
        else:
            share, nobs = weights.sum(), int(np.count_nonzero(weights))
        return replace(
            self,
            weights=weights / share,
            nobs=nobs,
            total_weight=self.total_weight * share,
            orthonormal=False,
        )

    @cached_property
    def _energy(self) -> Floats:
        """Compressed rows stand for original ones in proportion to their columns' squares."""
        return np.einsum("ai,ai->i", self.design.layout.dense, self.design.layout.dense)

    def mean_deviance(self, eta: Floats) -> float:
        return float(self.deviances(eta).sum()) + self.extra_deviance

    def deviances(self, eta: Floats, rows: Bools | slice = slice(None)) -> Floats:
        """These rows' shares of the mean deviance. `eta` is that of all rows."""
        weights, unit = self._given_weights
        if self.family.needs_all_rows:
            return self.family.deviance(self.response, eta, weights)[rows] / unit
        return self.family.deviance(self.response[:, rows], eta[:, rows], weights[rows]) / unit

    def slopes(self, eta: Floats, *, expected: bool = False) -> tuple[Floats, Floats]:
        """The score of half the mean deviance, and by row its curvature."""
        weights, unit = self._given_weights
        curvature = self.family.curvature(self.response, eta, weights, expected=expected)
        return curvature.score / unit, curvature.weights / unit

    def profiled(self, eta: Floats) -> Problem:
        """With the family's thresholds, if it has any, at their best for `eta`."""
        family = self.family.profiled(lambda each: each(self.response, eta, self.weights))
        return self if family is self.family else replace(self, family=family)

    @cached_property
    def _given_weights(self) -> tuple[Floats, float]:
        """Student's loss is not proportional to the weights, so it needs them in their own unit."""
        unit = 1.0 if self.family.is_linear else self.total_weight
        return self.weights * unit, unit

    def is_saturated(self, mean_deviance: float, null_deviance: float) -> bool:
        """Whether the classes are separated, so that a smaller lambda only inflates the fit."""
        return (self.stands_for or self.family).is_separated(mean_deviance, null_deviance)

    @cached_property
    def _weighted(self) -> Bools:
        return self.weights > 0

    def allows(self, eta: Floats) -> bool:
        return self.family.allows(eta[:, self._weighted])

    def start(self) -> Floats:
        """Coefficients of the fixed block from which Newton's method is safe."""
        columns = self.design.columns(np.array([len(self.design.basis)]))
        weighted, target = columns * self.weights, self.response - self.offset
        if not self.family.is_linear:
            level = self.family.start(self.response, self.weights, self.offset)
            target = np.outer(level, np.ones(len(self.weights)))
        return target @ weighted.T @ np.linalg.pinv(weighted @ columns.T, 1e-13, hermitian=True)

    def safe_step(self, eta: Floats, change: Floats, score: Floats, weights: Floats) -> float:
        """The share of a Newton step that is sure to descend, whatever the convex penalty.

        The step lowers its quadratic model by at least half of `promised`, so it descends
        while the deviance bends by less than that. `score` and `weights` include row weights.
        """
        if self.family.is_linear:
            return 1.0
        before = self.mean_deviance(eta) / 2
        slope, promised = (score * change).sum(), (change**2).sum(axis=0) @ weights
        step = 1.0
        for _ in range(40):
            trial = eta + step * change
            if self.allows(trial):
                bend = self.mean_deviance(trial) / 2 - before + step * slope
                if bend <= 0.85 * step * promised + 1e-13 * before:
                    break
            step /= 2
        return step
