"""Terms that overlap, as `x + s(x)` and `s(x) + s(x, by=g)` do, give up what others hold."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from addmod.arrays import Bools, Floats, Ints
from addmod.formula import DesignFrame
from addmod.terms.basis import Basis
from addmod.terms.pieces import Kind

# A column is determined by others if they leave less than this share of its square.
_DETERMINED = 1e-9
# A pair's product of lines has lost its overlap with the margins' curves, so is only nearly a:b.
_NEARLY_DETERMINED = 0.25


def constrained(basis: Basis, frame: DesignFrame, total: Callable[..., Any]) -> Basis:
    """`total` adds a function over all rows, of which `frame` may be a sample."""
    products = {
        term: product.constrained(partial(_on_pair, total, basis.variable[term], basis.other[term]))
        for term, product in basis.products.items()
    }
    basis = replace(basis, products=products)
    return without_columns(basis, _determined(basis, frame))


def _on_pair(total: Callable[..., Any], first: int, second: int, function: Any) -> Any:
    return total(partial(_of_pair, function, first, second))


def _of_pair(function: Any, first: int, second: int, rows: Any) -> Any:
    return function(rows.covariates[first], rows.covariates[second], rows.weights)


def _determined(basis: Basis, frame: DesignFrame) -> Ints:
    """The columns that the parametric terms and the lines of earlier terms span.

    Penalties tell curves apart, but not what they leave alone. A line that selection may drop
    determines others only if it is a main effect.
    """
    terms, pieces, found = _overlapping(basis, frame), basis.pieces, []
    if len(terms) == 0:
        return terms
    held = np.linalg.qr(basis.fixed.columns(frame.parametric).T)[0].T
    for term in terms.tolist():
        own = np.arange(basis.width)[basis.span(term)]
        columns, alive = basis.columns(np.array([term]), frame), pieces.gain[own] > 0
        if not _left(columns[alive], held, _DETERMINED)[1].any():
            found += list(own)
            continue
        free = (pieces.roughness[own] == 0) | basis.unpenalized[term]
        is_pair = len(basis.margins(term)) > 1 and not basis.unpenalized[term]
        least = _NEARLY_DETERMINED if is_pair else _DETERMINED
        for at in np.flatnonzero(free & alive):
            rest, remains = _left(columns[at : at + 1], held, least)
            if not remains[0]:
                found.append(own[at])
            elif basis.keep[term] or basis.other[term] < 0:
                held = np.vstack([held, rest / np.linalg.norm(rest)])
    return np.array(found, np.int64)


def _left(columns: Floats, held: Floats, least: float) -> tuple[Floats, Bools]:
    rest = columns - columns @ held.T @ held
    return rest, (rest**2).sum(axis=1) > least * (columns**2).sum(axis=1)


def _overlapping(basis: Basis, frame: DesignFrame) -> Ints:
    """The terms that share a variable with another term, main effects first."""
    paired = basis.other >= 0
    shared = np.zeros(len(frame.variables) + 1, bool)  # The last stands for no variable.
    shared[basis.variable[paired]] = shared[basis.other[paired]] = True
    if parametric := " ".join(frame.parametric_terms):
        shared[:-1] |= np.array([name in parametric for name in frame.variables.names], bool)
    large = (basis.pieces.kind == Kind.FACTOR) & (basis.pieces.width > basis.fixed.width)
    terms = np.flatnonzero((shared[basis.variable] & ~large) | basis.unpenalized)
    return terms[np.argsort(paired[terms], kind="stable")]


def without_columns(basis: Basis, columns: Ints) -> Basis:
    """The basis with these columns zero, as are all that the data cannot determine."""
    if len(columns) == 0:
        return basis
    pieces, products = basis.pieces.take(np.arange(len(basis))), dict(basis.products)
    pieces.gain[columns] = 0.0
    for term in np.unique(pieces.owner[columns]).tolist():
        gain = pieces.gain[basis.span(term)]
        pieces.trace[term] = min(pieces.trace[term], gain.sum())
        if product := products.get(term):
            alive = gain > 0
            mixing, centre = product.mixing * alive[:, None], product.centre * alive
            products[term] = replace(product, mixing=mixing, centre=centre)
        else:
            pieces.term_cubics(term)[gain == 0] = 0.0
    return replace(basis, pieces=pieces, products=products)
