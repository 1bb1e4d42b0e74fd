"""One term on its own: find it by label, and evaluate it on a grid."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from addmod.arrays import Floats
from addmod.errors import OptionError
from addmod.formula import Encoder, Terms, Variables
from addmod.formula.wording import listing, near_match, quote
from addmod.terms.basis import Basis

_CURVE_POINTS = 100
_SURFACE_POINTS = 30


def find_term(terms: Terms, label: object) -> int:
    """The position of a smooth term, given its label or, for `s(x)`, just `x`."""
    if not isinstance(label, str):
        raise OptionError(f'A term is named by its label, such as "s(x)", not by {quote(label)}.')
    for spelt in (label, f"s({label})", label.replace("`", "")):
        if spelt in terms.labels:
            return terms.labels.index(spelt)
    if len(terms) == 0:
        raise OptionError(f"{quote(label)} is not a smooth term: the model has none. See .params.")
    if parts := [each for each in terms.labels if each.startswith((f"{label}:", f"s({label}):"))]:
        raise OptionError(f"{quote(label)} has a by= variable. Ask for {listing(parts)}.")
    match = near_match(label, terms.labels) or near_match(f"s({label})", terms.labels)
    advice = f"Did you mean {quote(match)}?" if match else f"It has {listing(terms.labels)}."
    raise OptionError(f"{quote(label)} is not a smooth term of this model. {advice}")


def variable_ranges(basis: Basis, count: int) -> Floats:
    """The least and greatest value of each of `count` variables, from the basis of all terms."""
    ranges, simple = np.full((count, 2), np.nan), basis.other < 0
    ranges[basis.variable[simple]] = basis.pieces.bounds[simple]
    for term, product in basis.products.items():
        for variable, pieces in zip((basis.variable[term], basis.other[term]), product.margins):
            (least, most), known = pieces.bounds[0], ranges[variable]
            ranges[variable] = np.fmin(least, known[0]), np.fmax(most, known[1])
    return np.where(np.isinf(ranges), ranges[:, :1], ranges)


@dataclass(frozen=True)
class Grid:
    """Where one term is evaluated. `shown` has the column `x`, and for `ti()` also `x2`."""

    x: Floats
    other: Floats | None  # ti()'s second variable
    shown: pd.DataFrame

    def columns(self, basis: Basis, block: int, extrapolate: str = "level") -> Floats:
        """The block's columns: column by point. Under a numeric by=, per unit of that variable."""
        if block not in basis.products:
            return basis.pieces.columns(block, self.x, extrapolate)
        return basis.products[block].shown(self.x, self.other, extrapolate)


def grid_on(terms: Terms, variables: Variables, term: int, x: Floats, x2: Floats | None) -> Grid:
    """The grid at numeric values of the term's variables."""
    shown = {"x": variables.display(terms.variable[term], x)}
    if x2 is not None:
        shown["x2"] = variables.display(terms.partner[term], x2)
    return Grid(x, x2, pd.DataFrame(shown))


def has_missing_level(basis: Basis, block: int) -> bool:
    if block in basis.products:
        return bool(basis.products[block].margins[0].low[-1] == np.inf)
    return bool(basis.pieces.low[basis.pieces.cells.cell_starts[block + 1] - 1] == np.inf)


def given_values(name: str, at: Any) -> Any:
    """One variable's values, from a value, a list or a table."""
    if isinstance(at, pd.DataFrame | dict):
        if name not in at:
            raise OptionError(f"at needs a column {quote(name)}.")
        at = at[name]
    if np.ndim(at) > 1:
        raise OptionError(f"at must be a list of values of {quote(name)}.")
    return at if np.ndim(at) else [at]


def effect_grid(
    terms: Terms,
    variables: Variables,
    ranges: Floats,
    term: int,
    at: Any,
    *,
    missing: bool = False,
    encoder: Encoder | None = None,
) -> Grid:
    """`at` is None for the training range, or values. For `ti()` it is a table of pairs.

    With `missing`, the training range is followed by NaN. With an `encoder`, values of a variable
    such as log(income) are those of its column, and are shown so.
    """
    first, second = int(terms.variable[term]), int(terms.partner[term])
    raw: dict[str, list[Any]] = {}

    def points(variable: int, count: int) -> Floats:
        if variable in variables.levels:
            return np.arange(len(variables.levels[variable]), dtype=float)
        return np.unique(np.linspace(ranges[variable, 0], ranges[variable, 1], count))

    def read(variable: int, values: Any) -> Floats:
        own = name = variables.names[variable]
        is_table = isinstance(values, pd.DataFrame | dict)
        if encoder is not None and not (is_table and name in values):
            name = encoder.raw_column(variable) or name
        values = given_values(name, values)
        if encoder is None or name == own or variable in variables.levels:
            return variables.numeric(variable, values)
        raw["x" if variable == first else "x2"] = list(values)
        return encoder.from_raw(variable, values)

    def grid(x: Floats, x2: Floats | None) -> Grid:
        found = grid_on(terms, variables, term, x, x2)
        return replace(found, shown=found.shown.assign(**raw))

    if second < 0:
        usual = np.append(points(first, _CURVE_POINTS), [np.nan] * missing)
        x = usual if at is None else read(first, at)
        return grid(x, None)
    if at is None:
        axes = points(first, _SURFACE_POINTS), points(second, _SURFACE_POINTS)
        x, x2 = (each.ravel() for each in np.meshgrid(*axes, indexing="ij"))
    elif isinstance(at, pd.DataFrame | dict):
        x, x2 = read(first, at), read(second, at)
    elif (pairs := np.array(at, dtype=object)).ndim == 2 and pairs.shape[1] == 2:
        x, x2 = read(first, list(pairs[:, 0])), read(second, list(pairs[:, 1]))
    else:
        raise OptionError(f"For {terms.labels[term]}, at must be a table or a list of pairs.")
    if len(x) != len(x2):
        raise OptionError("The two columns of at differ in length.")
    return grid(x, x2)
