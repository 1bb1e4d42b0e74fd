"""`shape=` as linear inequalities on a term's coefficients."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from addmod.arrays import Floats, Ints
from addmod.terms.basis import Basis
from addmod.terms.pieces import Kind


def shape_signs(shape: Sequence[str]) -> tuple[int, int]:
    """The signs that the slope and the curvature must have; zero where either is free."""
    direction = ("increasing" in shape) - ("decreasing" in shape)
    return direction, ("convex" in shape) - ("concave" in shape)


@dataclass(frozen=True, eq=False)
class Shape:
    """The curve of one term, or under a numeric by= the coefficient, and the shape it must have."""

    block: int
    direction: int
    bend: int
    knots: Floats  # for a factor, the codes of its levels
    cubics: Floats  # by column of the curve, cell and power
    mixing: Floats  # the term's columns by the curve's
    kind: Kind

    def constraints(self, parts: int) -> Floats:
        """The term has its shape, between the knots too, if these times its coefficients are >= 0.

        A cubic is monotone if its Bezier polygon is. With the curve cut into many `parts`, the
        converse nearly holds too.
        """
        slopes, curvatures = self._derivatives(max(parts // (len(self.knots) - 1), 4))
        if self.bend:  # The slope then has its sign everywhere, if it has at the flatter end.
            slopes = slopes[:, :1] if self.direction == self.bend else slopes[:, -1:]
        rows = (self.mixing @ np.hstack([self.direction * slopes, self.bend * curvatures])).T
        lengths = np.linalg.norm(rows, axis=1, keepdims=True)
        return (rows / (lengths + 1e-300))[lengths[:, 0] > 0]

    @property
    def line(self) -> Floats:
        """Coefficients of length one, for a straight line that runs in the shape's direction."""
        position = (self.knots - self.knots[0]) / np.ptp(self.knots)
        steps = np.diff(self.mixing @ self._values).T
        line = np.linalg.lstsq(steps, np.diff(position), rcond=None)[0]
        return self.direction * line / (np.linalg.norm(line) + 1e-300)

    @property
    def has_line(self) -> bool:
        """Whether the term can be straight, which it cannot if other terms took its line."""
        slopes = np.diff(replace(self, direction=1).line @ self.mixing @ self._values)
        slopes /= np.diff(self.knots)
        return bool(np.ptp(slopes) < 1e-4 * slopes.mean())

    def local_means(self) -> tuple[Floats, Floats]:
        """Means over the training rows near each knot: of the variable, and of the term's columns.

        Rows are weighted by B-splines. A spline that cannot follow a monotone or convex function
        overshoots it, but has the same such means, and those keep the function's shape.
        """
        is_spline = self.kind == Kind.SPLINE
        weights = _natural_b_splines(self.knots) if is_spline else np.eye(len(self.knots))
        # The columns are orthonormal, so a weight's coefficients are its products with them.
        columns = np.vstack([np.ones(len(self.knots)), self._values])
        columns = np.column_stack([columns, np.append(1.0, self._missing)])
        position = np.append(self.knots - self.knots[0], 0.0)
        targets = np.column_stack([np.pad(weights, ((0, 1), (0, 0))), position])
        known = len(self.knots) + bool(self._missing.any())
        products = np.linalg.lstsq(columns.T[:known], targets[:known], rcond=None)[0]
        seen = np.flatnonzero(products[0, :-1] > 1e-9)
        means = products[:, seen] / products[0, seen]
        return self.knots[0] + products[:, -1] @ means, self.mixing @ means[1:]

    @property
    def _spans(self) -> Floats:
        return self.cubics[:, : len(self.knots) - (self.kind != Kind.FACTOR)]

    @property
    def _missing(self) -> Floats:
        """By column of the curve: its value where the variable is missing, if it ever is."""
        return self.cubics[:, self._spans.shape[1] :, 0].sum(axis=1)

    @cached_property
    def _values(self) -> Floats:
        """Column of the curve by knot."""
        starts, end = self._spans[..., 0], self._spans[:, -1].sum(axis=1)
        return starts if self.kind == Kind.FACTOR else np.column_stack([starts, end])

    def _derivatives(self, parts: int) -> tuple[Floats, Floats]:
        """Multiples of the Bezier polygon's slopes, and of the curvature at the inner knots.

        The curvature is linear between knots, and zero at both ends.
        """
        if self.kind != Kind.SPLINE:
            return np.diff(self._values), np.diff(self._values, 2)
        spans, cuts = self._spans, np.linspace(0, 1, parts + 1)
        left, right = cuts[:-1], cuts[1:]
        middles = spans[..., 1:] @ np.array([np.ones(parts), left + right, 3 * left * right])
        first, last = spans[:, 0, 1], spans[:, -1] @ np.arange(4.0)
        return np.column_stack([first, middles.reshape(len(spans), -1), last]), spans[:, 1:, 2]


def shaped_blocks(basis: Basis) -> Ints:
    signs = np.count_nonzero(basis.pieces.shape, axis=1) > 0
    signs[list(basis.products)] = [each.margins[0].shape.any() for each in basis.products.values()]
    return np.flatnonzero(signs & basis.is_alive)


def shapes_of(basis: Basis) -> list[Shape]:
    """Of the terms that must have a shape, and could lack it."""
    found = []
    for block in shaped_blocks(basis).tolist():
        product = basis.products.get(block)
        pieces, term = (basis.pieces, block) if product is None else (product.margins[0], 0)
        kind, cubics = Kind(pieces.kind[term]), pieces.term_cubics(term)
        low = pieces.low[slice(*pieces.cells.cell_starts[term : term + 2])]
        knots = low[low < np.inf]
        if kind in (Kind.LINEAR, Kind.SPLINE):
            knots = np.append(knots, pieces.bounds[term, 1])
        direction, bend = pieces.shape[term].tolist()
        if len(knots) > (1 if direction else 2):
            mixing = np.eye(len(cubics)) if product is None else product.mixing[:, -len(cubics) :]
            found.append(Shape(block, direction, bend, knots, cubics, mixing, kind))
    return found


def _natural_b_splines(knots: Floats) -> Floats:
    """Knot by function: the values of non-negative natural splines that add up to one."""
    from scipy.interpolate import BSpline

    x = (knots - knots[0]) / np.ptp(knots)
    values = BSpline.design_matrix(x, np.pad(x, 3, mode="edge"), 3).toarray()
    # With no curvature at an end, the second control point lies between its neighbours.
    for end, second, third, share in (
        (0, 1, 2, x[1] / (x[1] + x[2])),
        (-1, -2, -3, (1 - x[-2]) / (2 - x[-2] - x[-3])),
    ):
        values[:, [end, third]] += np.outer(values[:, second], [1 - share, share])
    return np.delete(values, [1, -2], axis=1)
