"""Each term of a fit in SQL."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from addmod.arrays import Floats
from addmod.formula.parametric import Design, Factor
from addmod.formula.recipes import Recipe
from addmod.models.spam.sql.variables import variable_sql
from addmod.models.spam.sql.writer import (
    NULL,
    ZERO,
    Writer,
    case,
    inexpressible,
    literal,
    polynomial,
    total,
)
from addmod.terms.pieces import Kind, Pieces
from addmod.terms.surface import Surface
from addmod.terms.term import Term

_TOLERANCE = 1e-10  # of a pair's reconstruction, beside its largest value


@dataclass(frozen=True)
class Variable:
    """Of a smooth term."""

    writer: Writer
    sql: str
    levels: tuple[str, ...]
    extrapolate: str

    @classmethod
    def of(cls, writer: Writer, recipe: Recipe, extrapolate: str) -> Variable:
        return cls(writer, variable_sql(writer, recipe)[0], recipe.scale.levels, extrapolate)

    @property
    def codes(self) -> Floats:
        """Of each level, of an unseen one, and of a missing one."""
        return np.append(np.arange(len(self.levels)), [-1, np.nan])

    def by_code(self, results: list[str]) -> str:
        return self.writer.switch(self.sql, self.levels, results[:-2], *results[-2:])

    def points(self, pieces: Pieces) -> Floats:
        """Values that determine any function of `pieces`, the last of which is NaN."""
        if self.levels:
            return self.codes
        edges = _edges(pieces)
        inside = np.interp(np.arange(4 * len(edges) - 3) / 4, np.arange(len(edges)), edges)
        return np.append(inside, np.nan)

    def curve(self, pieces: Pieces, coefs: Floats, constant: float = 0.0) -> str:
        """`pieces` holds one term."""

        def at(*x: float) -> Floats:
            return constant + coefs @ pieces.columns(0, np.array(x, float), self.extrapolate)

        if self.levels:
            return self.by_code([literal(value) for value in at(*self.codes)])
        x, edges = self.sql, _edges(pieces)
        branches = [(f"{x} IS NULL", literal(at(np.nan)[0]))]
        if len(edges) < 2:
            return case(branches, literal(at(edges[0])[0]))
        low, high, span = edges[0], edges[-1], edges[-1] - edges[0]
        if pieces.kind[0] == Kind.CYCLIC:
            template = "(_0 - _2 * FLOOR((_0 - _1) / _2))"
            x = self.writer.call(template, x, literal(low), literal(span))
        else:
            for end, sign, step in ((low, "<", -span), (high, ">", span)):
                value, beyond = at(end, end + step)
                line = polynomial(x, end, np.array([value, (beyond - value) / step]))
                branches.append((f"{x} {sign} {literal(end)}", NULL if np.isnan(beyond) else line))
        cubics = np.tensordot(coefs, pieces.term_cubics(0), 1)
        cubics *= pieces.inverse_width[:, None] ** np.arange(4)
        cubics[:, 0] += constant
        cells = [polynomial(x, edge, cubic) for edge, cubic in zip(edges[:-1], cubics)]
        branches += [(f"{x} < {literal(edge)}", cell) for edge, cell in zip(edges[1:-1], cells)]
        return case(branches, cells[-1])


def _edges(pieces: Pieces) -> Floats:
    edges = np.unique(np.append(pieces.low, pieces.bounds[0]))
    return edges[np.isfinite(edges)]


def product_sql(label: str, term: Term, coefs: Floats, first: Variable, second: Variable) -> str:
    """A term in two variables. Any kind will do that is a sum of products of its margins."""
    if isinstance(term, Surface):
        return _surface(term, coefs, first, second)
    margins: list[Pieces | None] = [*term.margins, None][:2]
    sides = [_Side(variable, pieces) for variable, pieces in zip((first, second), margins)]
    grid = np.meshgrid(*(side.points for side in sides), indexing="ij")
    values = (coefs @ term.columns(grid[0].ravel(), grid[1].ravel())).reshape(grid[0].shape)
    if first.levels or (not second.levels and sides[0].count < sides[1].count):
        sides, values = sides[::-1], values.T
    inner, outer = sides
    size = np.nanmax(np.abs(values))
    if outer.variable.levels:
        return outer.variable.by_code([inner.through(own, size, label) for own in values.T])
    known = ~np.isnan(outer.columns[0] + values[0])
    weights = _solved(outer.columns[:, known], values[:, known].T, size, label)
    factors = (outer.function(unit) for unit in np.eye(outer.count))
    parts = (f"{a} * {inner.through(own, size, label)}" for a, own in zip(factors, weights))
    # The first factor is the constant, which must be missing where the variable is.
    gap = [] if known[-1] else [(f"{outer.variable.sql} IS NULL", NULL)]
    return case(gap, total(parts))


class _Side:
    """The constant and a margin's columns, or the variable itself where it has no margin."""

    def __init__(self, variable: Variable, pieces: Pieces | None) -> None:
        self.variable, self._pieces = variable, pieces
        if pieces is None:
            self.points = variable.codes if variable.levels else np.array([0.0, 1.0, 2.0, np.nan])
            own = self.points[None]
        else:
            self.points = variable.points(pieces)
            own = pieces.columns(0, self.points)
        self.columns = np.vstack([1 + 0 * own.sum(axis=0), own])
        self.count = len(self.columns)

    def function(self, weights: Floats) -> str:
        if not weights[1:].any():
            return literal(weights[0])
        if self._pieces is None:
            return polynomial(self.variable.sql, 0.0, weights)
        return self.variable.curve(self._pieces, weights[1:], weights[0])

    def through(self, values: Floats, size: float, label: str) -> str:
        """The function that has `values` at the points."""
        if np.isnan(values).all() or (values == values[0]).all():
            return literal(values[0])
        if self.variable.levels:
            return self.variable.by_code([literal(value) for value in values])
        known = ~np.isnan(self.columns[0] + values)
        if not values[known].any():
            return case([(f"{self.variable.sql} IS NULL", NULL)], ZERO)
        return self.function(_solved(self.columns[:, known], values[known], size, label))


def _solved(columns: Floats, values: Floats, size: float, label: str) -> Floats:
    weights = np.linalg.pinv(columns.T) @ values
    if (np.abs(columns.T @ weights - values) > _TOLERANCE * size).any():
        raise inexpressible(f"The term {label}", "Hand it over with lookup_table().")
    return weights


def _surface(term: Surface, coefs: Floats, *variables: Variable) -> str:
    weights, parts, inside = coefs @ term.mixing, [literal(-float(coefs @ term.centre))], []
    for variable, margin in zip(variables, term.margins):
        own, weights = np.split(weights, [len(margin.gain)])
        parts.append(variable.curve(margin, own))
        x, (low, high) = variable.sql, map(literal, margin.bounds[0])
        inside.append(case([(f"{x} < {low}", low), (f"{x} > {high}", high)], x))
    call, bumps = variables[0].writer.call, []
    variance = term.centres.var(axis=0).sum() if len(term.loadings) else 1.0
    for centre, weight in zip(term.centres, weights @ term.loadings):
        squares = (call("POWER(_0 - _1, 2)", x, literal(at)) for x, at in zip(inside, centre))
        square = f"({total(squares)} / {literal(variance)})"
        bumps.append(call("_0 * _1 * LN(_1 + 1e-300)", literal(weight / 2), square))
    return total([*parts, f"COALESCE({total(bumps)}, 0e0)"])


def parametric_sql(writer: Writer, design: Design, slopes: Floats) -> list[str]:
    """A part for each block of columns."""
    parts, values = [], [variable_sql(writer, factor.recipe) for factor in design.factors]
    for block in design.blocks:
        widths = [design.factors[at].width(reduced) for at, reduced in block]
        own, slopes = np.split(slopes, [int(np.prod(widths))])
        product: Callable[[Floats], str] = literal  # type: ignore[assignment]
        for at, reduced in block:
            product = partial(_times, writer, design.factors[at], reduced, values[at], product)
        if own.size:
            parts.append(product(own.reshape(widths[::-1])))
    return parts


def _times(
    writer: Writer,
    factor: Factor,
    reduced: bool,
    values: list[str],
    rest: Callable[[Floats], str],
    slopes: Floats,
) -> str:
    """The sum over the factor's columns, which run along the first axis of `slopes`."""
    if levels := factor.recipe.scale.levels:
        columns = factor.columns(np.append(np.arange(len(levels)), np.nan), reduced) * 1.0
        by_level = np.tensordot(columns.T, slopes, 1)
        *results, missing = (NULL if np.isnan(own).any() else rest(own) for own in by_level)
        return writer.switch(values[0], levels, results, NULL, missing)
    if factor.fill is not None:
        filled = [f"COALESCE({x}, {literal(fill)})" for x, fill in zip(values, factor.fill)]
        values = [*filled, case([(f"{values[0]} IS NULL", "1e0")], "0e0")]
    return total(f"{rest(own)} * {x}" for own, x in zip(slopes, values))
