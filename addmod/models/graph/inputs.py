"""Checks on what a graph is given: a correlation matrix, and penalties on edges."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from addmod.arrays import Floats
from addmod.copula.checks import check_size
from addmod.errors import DataError, OptionError, check_number
from addmod.models.graph.components import NO_WEIGHTS

_ROUNDING = 1e-6

Pairs = Iterable[tuple[str, str]]


def read_correlation(matrix: Any, names: Sequence[str] | None) -> tuple[Floats, tuple[str, ...]]:
    """Our own symmetric copy of the user's matrix, and the names of its variables."""
    if isinstance(matrix, pd.DataFrame):
        if matrix.columns.is_unique and sorted(map(str, matrix.index)) == sorted(map(str, matrix)):
            matrix = matrix.set_axis(matrix.index.map(str)).loc[matrix.columns.map(str)]
        names = list(matrix.columns) if names is None else names
    try:
        values = np.array(matrix, dtype=float, order="C")
    except (TypeError, ValueError):
        raise DataError(
            "The correlation matrix must hold only numbers. Row names belong in the index, as "
            "with read_csv(..., index_col=0)."
        ) from None
    if values.ndim != 2 or values.shape[0] != values.shape[1]:
        raise DataError(
            f"A correlation matrix is square, not of shape {values.shape}. For observations, use "
            "am.graph('~ .', data)."
        )
    size = len(values)
    check_size(size, "A graph")
    labels = tuple(map(str, (f"x{i}" for i in range(size)) if names is None else names))
    if len(labels) != size or len(set(labels)) != size:
        raise OptionError(f"names must be {size} distinct labels, one for each variable.")
    for position, row in enumerate(values):
        fault = _row_fault(row, values[:, position], position)
        if fault:
            raise DataError(f"The correlations of {labels[position]!r} {fault}.")
        values[:position, position] = row[:position]
    np.fill_diagonal(values, 1.0)
    return np.clip(values, -1.0, 1.0, out=values), labels


def _row_fault(row: Floats, column: Floats, position: int) -> str:
    largest = np.abs(row).max()
    if not np.isfinite(largest):
        return "are not all finite. Leave the variable out, or give am.graph the observations"
    if abs(row[position] - 1) > _ROUNDING:
        return "lack a 1 on the diagonal. Divide a covariance matrix by its standard deviations"
    if largest > 1 + _ROUNDING:
        return "are not all between -1 and 1. Check how the matrix was made"
    if np.abs(row - column).max() > _ROUNDING:
        return "differ between its row and its column. Fill both triangles alike"
    return ""


def edge_weights(
    names: Sequence[str], penalty: Any, known: Pairs | None, forbidden: Pairs | None
) -> Floats:
    """What multiplies lambda on each edge; empty if all are 1."""
    if penalty is None and known is None and forbidden is None:
        return NO_WEIGHTS
    size = len(names)
    weights = (
        np.ones((size, size)) if penalty is None else read_penalties(penalty, names, "penalty")
    )
    free, barred = _positions(names, known, "known"), _positions(names, forbidden, "forbidden")
    for a, b in sorted(free & barred):
        raise OptionError(f"The edge {names[a]!r} to {names[b]!r} is both known and forbidden.")
    for pairs, weight in (free, 0.0), (barred, np.inf):
        for a, b in pairs:
            weights[a, b] = weights[b, a] = weight
    return weights


def read_penalties(matrix: Any, names: Sequence[str], option: str) -> Floats:
    if isinstance(matrix, pd.DataFrame) and not isinstance(matrix.columns, pd.RangeIndex):
        matrix = matrix.rename(index=str, columns=str)
        for name in names:
            if name not in matrix.index or name not in matrix.columns:
                raise OptionError(f"{option} has no row or no column named {name!r}.")
        matrix = matrix.loc[list(names), list(names)]
    size = len(names)
    try:
        weights = np.array(matrix, dtype=float, order="C")
    except (TypeError, ValueError):
        weights = np.empty(0)
    if weights.shape != (size, size):
        raise OptionError(f"A matrix for {option} must be {size} by {size}, and hold numbers.")
    if not ((weights >= 0).all() and np.allclose(weights, weights.T)):
        raise OptionError(f"{option} must be symmetric, with no negative or missing entry.")
    if np.isinf(weights.diagonal()).any():
        raise OptionError(f"The diagonal of {option} must be finite.")
    return np.minimum(weights, weights.T, out=weights)


def with_constraints(weights: Floats, others: Floats) -> Floats:
    """`others`, but 0 where `weights` marks a known edge and inf where a forbidden one."""
    return np.where((weights == 0) | np.isinf(weights), weights, others) if len(weights) else others


def with_penalties(weights: Floats, matrix: Any, names: Sequence[str]) -> Floats:
    """The weights times a matrix given as `lam`. Known and forbidden edges stay so."""
    penalties = read_penalties(matrix, names, "lam")
    with np.errstate(invalid="ignore"):
        return with_constraints(weights, penalties * weights if len(weights) else penalties)


def read_lams(lams: Any) -> Floats:
    """Distinct and decreasing."""
    values = [check_number("Each lambda", lam, 0.0) for lam in np.ravel(np.array(lams, object))]
    if not values:
        raise OptionError("lams is empty. Leave it out for an automatic grid.")
    return np.unique(values)[::-1].copy()


def _positions(names: Sequence[str], pairs: Pairs | None, option: str) -> set[tuple[int, int]]:
    if isinstance(pairs, pd.DataFrame):
        pairs = pairs.iloc[:, :2].to_numpy().tolist()
    places = {name: position for position, name in enumerate(names)}
    found = set()
    for pair in () if pairs is None else pairs if isinstance(pairs, Iterable) else [pairs]:
        ends = [] if isinstance(pair, str) or not isinstance(pair, Iterable) else [*map(str, pair)]
        if len(ends) != 2 or ends[0] == ends[1]:
            raise OptionError(f"{option} takes pairs of variables, as in [('a', 'b')]: {pair!r}.")
        for name in ends:
            if name not in places:
                raise OptionError(f"{option} names {name!r}, which is no variable of the graph.")
        first, second = sorted(places[name] for name in ends)
        found.add((first, second))
    return found
