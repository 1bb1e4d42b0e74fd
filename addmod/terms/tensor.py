"""`ti(a, b)`: the products of one variable's columns with another's, less both main effects.

A margin's columns are ordered like a series of waves, and the *order* of a product is the product
of its two frequencies. Low orders carry most interactions, so a pair's resolution is the highest
order that it has.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from addmod.arrays import Bools, Floats, Ints
from addmod.formula import DesignFrame, SmoothOptions
from addmod.records import storable
from addmod.terms.pieces import Kind, Pieces
from addmod.terms.term import Moments, Request, Term, moments_by_gram

PAIR_GROUP = 1
# Where the formula fixes the smoothness but gives no k, each margin has mgcv's five knots.
_FIXED_KNOTS = 5
_WRITTEN_ORDER = 16
_HIGHEST_ORDER = 72
_MOST_KNOTS = 25
# An adaptive pair has at most this many products, or this many for each unit of its order.
_MOST_PRODUCTS, _PRODUCTS_PER_ORDER = 150, 5
# And it has no column whose prior variance is a smaller share of the first's.
_LEAST_VARIANCE = 1e-5
_ROWS_PER_COLUMN = 8


@storable("tensor")
@dataclass(frozen=True)
class Tensor(Term):
    order: int = 0  # the highest of its products, or 0 for all of them
    held: tuple[int, ...] = (0, 0)  # by margin: the leading columns that a main effect holds

    prior_group = PAIR_GROUP

    @classmethod
    def draft(cls, request: Request) -> Term | None:
        if not request.is_pair:
            return None
        given = request.options
        options, adapts = replace(given, df=None, fx=False), has_free_resolution(given)
        knots = None if adapts else given.k or _FIXED_KNOTS
        first = request.margin(0, replace(options, k=knots), None)
        second = request.margin(1, replace(options, k=given.partner_k or knots), None)
        return cls.on((first, second), request.mains, _WRITTEN_ORDER * adapts)

    @classmethod
    def on(cls, margins: tuple[Pieces, ...], mains: Sequence[str], order: int) -> Tensor:
        return cls(margins, order=order, held=tuple(map(_held_columns, margins, mains)))

    def finer(self, request: Request) -> Term | None:
        if not 0 < self.order <= _HIGHEST_ORDER // 2:
            return None
        order, margins = 2 * self.order, list(self.margins)
        knots = min(order, _MOST_KNOTS, len(request.x) // _ROWS_PER_COLUMN)
        for side, margin in enumerate(margins):
            if margin.kind[0] == Kind.SPLINE and 1.5 * margin.cell_count[0] < knots:
                margins[side] = request.margin(side, SmoothOptions(k=knots), None)
        finer = self.on(tuple(margins), request.mains, order)
        fits = len(self.penalty) < len(finer.penalty) <= len(request.x) / _ROWS_PER_COLUMN
        return finer if fits else None

    @cached_property
    def pairing(self) -> tuple[Ints, Ints]:
        """By product: its column of each margin."""
        orders = np.outer(*map(frequencies, self.margins))
        if self.order == 0:
            return np.divmod(np.arange(orders.size), orders.shape[1])
        stiffness = np.outer(*map(stiffnesses, self.margins))
        ranked = np.lexsort((stiffness.ravel(), orders.ravel()))
        most = max(_MOST_PRODUCTS, _PRODUCTS_PER_ORDER * self.order)
        chosen = ranked[orders.ravel()[ranked] <= self.order][:most]
        return np.divmod(np.sort(chosen), orders.shape[1])

    def factors(self, x: Floats, other: Floats, extrapolate: str = "level") -> Floats:
        first, second = self._margin_columns(x, other, extrapolate)
        held, (left, right) = sum(self.held), self.pairing
        out = np.empty((held + len(left), len(x)))
        out[: self.held[0]], out[self.held[0] : held] = (
            first[: self.held[0]],
            second[: self.held[1]],
        )
        for row, a, b in zip(out[held:], left, right):
            np.multiply(first[a], second[b], out=row)
        return out

    def columns(self, x: Floats, other: Floats, extrapolate: str = "level") -> Floats:
        return self._without_new_levels(super().columns(x, other, extrapolate), x, other)

    def values(self, coefs: Floats, x: Floats, other: Floats, extrapolate: str = "level") -> Floats:
        """A bilinear form in the margins' columns, which spares making their products."""
        first, second = self._margin_columns(x, other, extrapolate)
        left, right, products = np.split(coefs @ self.mixing, np.cumsum(self.held), axis=1)
        forms = np.zeros((len(coefs), len(first), len(second)))
        forms[(slice(None), *self.pairing)] = products
        values = np.einsum("kai,ai->ki", forms @ second, first) - (coefs @ self.centre)[:, None]
        values += left @ first[: self.held[0]] + right @ second[: self.held[1]]
        return self._without_new_levels(values, x, other)

    def _margin_columns(self, x: Floats, other: Floats, extrapolate: str) -> list[Floats]:
        return [each.columns(0, at, extrapolate) for each, at in zip(self.margins, (x, other))]

    def _without_new_levels(self, columns: Floats, x: Floats, other: Floats) -> Floats:
        for margin, codes in zip(self.margins, (x, other)):
            if margin.kind[0] == Kind.FACTOR:
                columns[:, codes < 0] *= 0.0  # A new level modifies nothing.
        return columns

    @cached_property
    def penalty(self) -> Floats:
        """That of a Brownian sheet. The product of two straight lines is free."""
        stiffness = np.outer(*map(stiffnesses, self.margins))
        return (stiffness * ~np.outer(*map(_is_line, self.margins)))[self.pairing]

    @property
    def main_penalty(self) -> Floats:
        """That of a cubic spline, which leaves lines and levels free."""
        held = [frequencies(margin)[:count] for margin, count in zip(self.margins, self.held)]
        return 3.0 * (np.concatenate(held) ** 4 - 1.0)

    @cached_property
    def knot_variances(self) -> Floats:
        """Over all crossings of the margins' knots, many of which may lie far from the data."""
        x, other = np.meshgrid(*map(knots_of, self.margins))
        return (self.columns(x.ravel(), other.ravel()) ** 2).mean(axis=1)

    def moments(self, x: Floats, other: Floats, weights: Floats) -> Moments:
        return moments_by_gram(self, x, other, weights)

    def roughness_of(self, variances: Floats) -> Floats:
        """Squared, to be on the scale of a cubic spline's."""
        return 1 / variances[variances > _LEAST_VARIANCE * (self.order > 0)] ** 2


def has_free_resolution(options: SmoothOptions) -> bool:
    return not (options.k or options.partner_k or options.df or options.fx or options.keep)


def main_effects(frame: DesignFrame, variables: Sequence[int]) -> tuple[str, ...]:
    """What the model has for each variable on its own: a "curve", a "line" or "none"."""
    terms, names = frame.terms, frame.variables.names
    alone = (terms.partner < 0) & ((terms.by < 0) | (terms.level >= 0))
    is_straight = np.array([options.bs == "linear" for options in terms.options], bool)
    curves = set(terms.variable[alone & ~is_straight[terms.option]].tolist())
    lines = set(terms.variable[alone].tolist())

    def kind(variable: int) -> str:
        if variable in curves:
            return "curve"
        return "line" if variable in lines or names[variable] in frame.parametric_terms else "none"

    return tuple(map(kind, variables))


def frequencies(margin: Pieces) -> Ints:
    """By column. A factor's levels, and the extra columns, all count as the first."""
    count = len(margin.gain)
    if margin.kind[0] == Kind.FACTOR:
        return np.ones(count, np.int64)
    return np.maximum(np.arange(count) + 1 - _extra_columns(margin), 1)


def stiffnesses(margin: Pieces) -> Floats:
    """By column: one over its prior variance.

    A column that few rows carry, as of a rare level or a long tail, is large on those rows, and so
    is stiff in proportion.
    """
    if not margin.gain.any():
        return np.ones(len(margin.gain))
    return frequencies(margin) ** 2.0 * np.maximum(margin.knot_variances(), 0.1)


def knots_of(margin: Pieces) -> Floats:
    """For a factor, the codes of its levels."""
    low = margin.low[margin.low < np.inf]
    return (
        low
        if margin.kind[0] in (Kind.FACTOR, Kind.CONSTANT)
        else np.append(low, margin.bounds[0, 1])
    )


def _has_line(margin: Pieces) -> bool:
    return margin.kind[0] in (Kind.LINEAR, Kind.SPLINE)


def _extra_columns(margin: Pieces) -> int:
    """Those for missing values and far outliers, which come before the line and the curves."""
    return int(np.count_nonzero(margin.roughness == 0)) - _has_line(margin)


def _is_line(margin: Pieces) -> Bools:
    return (np.arange(len(margin.gain)) == _extra_columns(margin)) & _has_line(margin)


def _held_columns(margin: Pieces, main: str) -> int:
    count = len(margin.gain)
    if main == "none":
        return 0
    if main == "curve" or margin.kind[0] == Kind.FACTOR:
        return count
    return (1 + _extra_columns(margin)) * _has_line(margin)
