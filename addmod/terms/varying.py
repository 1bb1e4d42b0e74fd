"""`s(x, by=z)`: a coefficient that varies with x, or a curve for one level of a factor."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from addmod.arrays import Bools, Floats
from addmod.errors import DataError
from addmod.records import storable
from addmod.terms.pieces import Pieces
from addmod.terms.term import Request, Term, Total


@storable("by_number")
@dataclass(frozen=True)
class ByNumber(Term):
    @classmethod
    def draft(cls, request: Request) -> Term | None:
        return None if request.is_pair or request.level >= 0 else cls((_curve(request, None),))

    def factors(self, x: Floats, other: Floats, extrapolate: str = "level") -> Floats:
        return np.vstack([other, self.margins[0].columns(0, x, extrapolate) * other])

    @property
    def penalty(self) -> Floats:
        return np.append(0.0, self.margins[0].roughness)

    def covers(self, other: Floats) -> Floats:
        return other

    def shown(self, x: Floats, other: Floats | None, extrapolate: str) -> Floats:
        return self.mixing @ self.factors(x, np.ones(len(x)), extrapolate)


@storable("by_level")
@dataclass(frozen=True)
class ByLevel(Term):
    """The curve has mean zero over the rows of all levels, and not just over its own.

    The factor's coefficients then compare the levels at the same values of x.
    """

    level: int = 0
    pooled_mean: Floats = field(default_factory=lambda: np.zeros(1))  # by factor

    is_orthonormal = False

    @classmethod
    def draft(cls, request: Request) -> Term | None:
        if request.level < 0:
            return None
        return cls((_curve(request, request.other == request.level),), level=request.level)

    def factors(self, x: Floats, other: Floats, extrapolate: str = "level") -> Floats:
        curve, rows = self.margins[0], other == self.level
        out = np.zeros((curve.width[0], len(x)))
        out[:, rows] = curve.columns(0, x[rows], extrapolate) - self.pooled_mean[:, None]
        out[:, np.isnan(other)] = np.nan
        return out

    @property
    def penalty(self) -> Floats:
        return self.margins[0].roughness

    def covers(self, other: Floats) -> Floats:
        return (other == self.level) * 1.0

    def margin_weights(self, other: Floats, weights: Floats) -> Floats:
        return weights * self.covers(other)

    def constrained(self, total: Total) -> Term:
        sums = total(self._pooled_sums)
        return replace(self, pooled_mean=sums[1:] / sums[0])

    def _pooled_sums(self, x: Floats, other: Floats, weights: Floats) -> Floats:
        """Where other levels reach beyond this one's range, its curve goes on straight."""
        columns = self.margins[0].columns(0, x, "linear")
        known = ~np.isnan(columns).any(axis=0)
        return np.append(weights[known].sum(), columns[:, known] @ weights[known])

    def shown(self, x: Floats, other: Floats | None, extrapolate: str) -> Floats:
        return self.columns(x, np.full(len(x), float(self.level)), extrapolate)


def _curve(request: Request, rows: Bools | None) -> Pieces:
    if np.isnan(request.other).any():
        raise DataError(
            f"The by= variable of {request.label} has missing values, which cannot have a level "
            "of their own there. Fill them in, or drop those rows."
        )
    return request.margin(0, replace(request.options, df=None, fx=False), rows)
