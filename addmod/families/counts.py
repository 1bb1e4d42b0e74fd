"""What the families of counts share: a dispersion of one, unless the data clearly deny it."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from addmod.arrays import Floats
from addmod.families.base import Family, Total
from addmod.families.glm import GLMFamily
from addmod.formula import DesignFrame

_STANDARD_ERRORS = 3


@dataclass(frozen=True)
class CountFamily(GLMFamily):
    """A row is a count over its weight: an exposure, or a number of trials."""

    binary: bool = False  # whether every response is 0 or 1, and so can show no dispersion

    @property
    def may_be_overdispersed(self) -> bool:
        return not (self.estimates_scale or self.binary or self.scale)

    def suited_to(self, frame: DesignFrame) -> Family:
        super().suited_to(frame)
        return replace(self, binary=bool(np.isin(frame.response, (0, 1)).all()))

    def copies(self, y: Floats, weights: Floats) -> Floats | float:
        return 1.0 if (y % 1).any() or (weights % 1).any() else np.maximum(weights, 1)

    def excess_kurtosis(self, mean: Floats, size: Floats) -> Floats:
        """Of the count from `size` exposures or trials; infinite if it can show no dispersion."""
        raise NotImplementedError

    def dispersion(self, total: Total, pearson: float, residual_df: float) -> float:
        if not self.may_be_overdispersed:
            return super().dispersion(total, pearson, residual_df)
        (rows, fractions, tallied, parts), as_rates, as_tallies = total(self._dispersion_sums)
        # Whole numbers are no means of several counts, so their weights say how often each arose.
        squares, weight, precise_squares, precision = as_rates if fractions else as_tallies
        if precision == 0:
            return 1.0
        more = 0.0 if fractions or parts else tallied - rows
        inflation = (rows + more) / (residual_df + more)
        excess = precise_squares / precision * inflation - 1
        clear = excess * np.sqrt(precision / inflation) > _STANDARD_ERRORS
        return max(float(squares / weight * inflation), 1.0) if clear else 1.0

    def _dispersion_sums(self, y: Floats, eta: Floats, weights: Floats) -> Floats:
        """Small counts have wild squared residuals, so the test weighs each by its precision."""
        mean, ones = self.mean(eta[0]), np.ones(len(weights))
        squares = (y[0] - mean) ** 2 / self.variance(mean)
        sums = [[len(ones), np.count_nonzero(y % 1), weights.sum(), np.count_nonzero(weights % 1)]]
        for size, copies in (weights, ones), (ones, weights):
            counted = np.where(copies % 1, np.minimum(copies, 1), copies)
            precision = counted / (2 + self.excess_kurtosis(mean, size))
            own = squares * size
            sums.append([own @ copies, copies.sum(), own @ precision, precision.sum()])
        return np.array(sums)


def whole_counts(y: Floats, weights: Floats) -> tuple[Floats, Floats] | None:
    """The counts behind a response, and their exposures or trials; None if they are not whole."""
    for size in np.ones(len(y)), weights:
        if is_whole(y * size):
            return np.round(y * size), size
    return None


def is_whole(values: Floats) -> bool:
    return bool(np.abs(values - np.round(values)).max() < 1e-6)
