"""Several classes with no order.

Each class has a linear predictor, and these add up to zero. The engine fits their orthonormal
contrasts, whose sum of squares is that of the classes, so penalties and priors favour no class.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations_with_replacement

import numpy as np

from addmod.arrays import Bools, Floats
from addmod.errors import OptionError
from addmod.families.base import Curvature, Family, Products
from addmod.families.classes import class_codes, class_weights, read_classes
from addmod.formula import DesignFrame
from addmod.records import storable


@dataclass(frozen=True)
class ClassCurvature(Curvature):
    contrasts: Floats = field(kw_only=True)  # predictor by class
    chances: Floats = field(kw_only=True)  # class by row
    row_weights: Floats = field(kw_only=True)

    def between(self, first: int, second: int) -> Floats:
        """By row: the information that two predictors share."""
        one, other = (self.contrasts[at, :, None] - self._means[at] for at in (first, second))
        return np.einsum("ki,ki,ki,i->i", one, other, self.chances, self.row_weights)

    def times(self, change: Floats) -> Floats:
        """Predictor by row: the fall in the score that a small change of the predictors brings."""
        by_class = self.contrasts.T @ change - (self._means * change).sum(axis=0)
        return self.contrasts @ (by_class * self.chances) * self.row_weights

    def _gram(self, columns: Floats, products: Products) -> Floats:
        count, width = len(self.contrasts), len(columns)
        gram = np.empty((count, width, count, width))
        for first, second in combinations_with_replacement(range(count), 2):
            block = products(self.between(first, second))
            gram[first, :, second] = gram[second, :, first] = block
        return gram.reshape(count * width, count * width)

    def root(self, columns: Floats) -> Floats:
        centred = self.contrasts[:, :, None] - self._means[:, None]
        rooted = centred * np.sqrt(self.chances * self.row_weights)
        return (rooted[:, None] * columns[:, None]).reshape(len(rooted) * len(columns), -1)

    @cached_property
    def _means(self) -> Floats:
        return self.contrasts @ self.chances


@storable("multinomial")
@dataclass(frozen=True)
class Multinomial(Family):
    # The classes' codes from the commonest to the rarest. It follows from the rows and not from
    # the labels, so that not even an approximation depends on which class comes first.
    order: tuple[int, ...] = ()

    name = title = "multinomial"
    default_link = "Logit"
    accepts = ("classes",)
    adds_over_rows = False
    models_probabilities = widens_prior = True

    @property
    def predictors(self) -> int:
        return len(self.order) - 1

    @cached_property
    def contrasts(self) -> Floats:
        """Predictor by class. Helmert's: each class against all commoner ones."""
        from scipy.linalg import helmert

        return np.ascontiguousarray(helmert(len(self.order))[:, np.argsort(self.order)])

    def read(self, frame: DesignFrame) -> DesignFrame:
        if frame.offset is not None:
            raise OptionError("An offset has no meaning in the multinomial family: leave it out.")
        return read_classes(frame)

    def suited_to(self, frame: DesignFrame) -> Family:
        sizes, codes = class_weights(frame), class_codes(frame.response)
        members, distances = codes == np.arange(len(sizes))[:, None], np.zeros(len(sizes))
        if len(np.unique(sizes)) < len(sizes):  # Ties go by distance from the other rows.
            for x in frame.covariates, frame.parametric:
                centred = np.nan_to_num(x - np.nanmedian(x, axis=1, keepdims=True))
                spread = np.maximum(np.einsum("ai,ai->a", centred, centred), 1e-300)
                distances += (members @ centred.T) ** 2 @ (1 / spread)
        return replace(self, order=tuple(np.lexsort((distances, -sizes)).tolist()))

    def start(self, y: Floats, weights: Floats, offset: Floats) -> Floats:
        shares = np.bincount(class_codes(y), weights, len(self.order)) / weights.sum()
        return self.contrasts @ np.log(np.maximum(shares, 1e-10))

    def by_class(self, eta: Floats) -> Floats:
        """Class by row: the linear predictors that add up to zero."""
        return self.contrasts.T @ eta

    def deviance(self, y: Floats, eta: Floats, weights: Floats) -> Floats:
        logs = self.by_class(eta)
        logs -= logs.max(axis=0)
        own = logs[class_codes(y), np.arange(len(weights))]
        return 2 * weights * (np.log(np.exp(logs).sum(axis=0)) - own)

    def curvature(
        self, y: Floats, eta: Floats, weights: Floats, *, expected: bool = False
    ) -> ClassCurvature:
        chances = self.mean(eta)
        score = (self.contrasts[:, class_codes(y)] - self.contrasts @ chances) * weights
        variances = chances * (1 - chances)
        # The mean curvature of a row's predictors or, for sweeps that must descend, the largest.
        if expected:
            own = variances.sum(axis=0) / self.predictors
        else:
            own = np.minimum(chances.max(axis=0), 2 * variances.max(axis=0))
        parts = {"contrasts": self.contrasts, "chances": chances, "row_weights": weights}
        return ClassCurvature(score, np.maximum(own, 1e-15) * weights, True, **parts)

    def mean(self, eta: Floats) -> Floats:
        """Class by row: the probabilities."""
        logs = self.by_class(eta)
        chances = np.exp(logs - logs.max(axis=0))
        return chances / chances.sum(axis=0)

    def is_separated(self, deviance: float, null_deviance: float) -> bool:
        return deviance < 0.01 * null_deviance

    def outcomes(self, y: Floats) -> Bools:
        return y[0] == np.arange(len(self.order))[:, None]
