"""The functions of a formula that make factors, with R's meanings."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from addmod import limits
from addmod.errors import DataError
from addmod.formula.columns import Column, Scale, as_factor, from_labels, without_point
from addmod.formula.wording import listing, quote


def factor(
    state: dict[str, Any],
    column: Column,
    levels: Sequence[object] | None = None,
    labels: Sequence[object] | None = None,
    ordered: bool = False,
) -> Column:
    """Where their places matter, `state` keeps the fitted levels, since new rows may lack some."""
    column = as_factor(column, state.get("levels", levels))
    if not state and (ordered or labels is not None):
        column = column if levels else column.with_seen_levels()
        state["levels"] = list(column.scale.levels)
    if labels is not None:
        own = column.scale.levels
        if not isinstance(labels, list) or len(labels) != len(own):
            raise DataError(
                f"labels= must name each level of {quote(column.name)}: {listing(own)}."
            )
        column = from_labels(column.name, column.values, list(map(str, labels)))
    return replace(column, scale=replace(column.scale, ordered=True)) if ordered else column


def relevel(column: Column, ref: object, *, fitting: bool) -> Column:
    """The factor with the level `ref` first. A number that is no label is a level's position."""
    column = as_factor(column)
    levels = column.scale.levels
    code = column.scale.code(str(ref))
    if code is None and isinstance(ref, int) and 1 <= ref <= len(levels):
        code = ref - 1
    if code is None and fitting:
        raise DataError(f"The reference {quote(ref)} is not among the levels: {listing(levels)}.")
    return column if code is None else as_factor(column, [levels[code], *levels])


def interaction(columns: list[Column]) -> Column:
    """A factor whose levels are the combinations that occur. No column may have gaps."""
    factors = [as_factor(column) for column in columns]
    codes = np.zeros(len(factors[0].values), np.intp)
    for each in factors:
        joined = codes * len(each.scale.levels) + each.values.astype(np.intp)
        _, first, codes = np.unique(joined, return_index=True, return_inverse=True)
    parts = [map(without_point, each.scale.display(each.values[first])) for each in factors]
    return from_labels("interaction()", codes, [":".join(labels) for labels in zip(*parts)])


def cut(x: Any, breaks: Any, labels: Any = None, right: bool = True, **options: bool) -> Column:
    """The interval that each value falls in. A value outside them all is undefined."""
    closed = options.pop("include.lowest", False)
    if options or not isinstance(breaks, list) or len(breaks) < 2:
        raise TypeError("cut() takes a list of breaks, labels=, right= and include.lowest=")
    limits.check_limit(len(breaks), limits.KNOTS, "The number of breaks", "Use fewer.")
    edges = np.unique(np.array(breaks, dtype=float))
    names = [f"({a:g},{b:g}]" if right else f"[{a:g},{b:g})" for a, b in pairwise(edges)]
    codes = np.searchsorted(edges, x, side="left" if right else "right") - 1.0
    if closed:
        end = 0 if right else -1
        codes[x == edges[end]] = end % len(names)
        names[end] = f"[{names[end][1:-1]}]"
    if labels is not None and (not isinstance(labels, list) or len(set(labels)) != len(names)):
        raise TypeError(f"labels= must be {len(names)} different names")
    codes[(codes < 0) | (codes >= len(names))] = np.nan
    return Column("cut()", codes, Scale("factor", tuple(map(str, labels or names))))
