"""What a model with `shape=` refuses, since the shape would not hold."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from addmod.arrays import Ints
from addmod.errors import FormulaError, OptionError
from addmod.formula import DesignFrame, Terms
from addmod.formula.wording import quote
from addmod.terms.basis import Basis
from addmod.terms.shape import shapes_of


def shaped_terms(terms: Terms) -> list[int]:
    shaped = np.array([bool(options.shape) for options in terms.options], bool)
    return np.flatnonzero(shaped[terms.option]).tolist()


def refuse_penalty(terms: Terms) -> None:
    if shaped := shaped_terms(terms):
        raise OptionError(
            f"The penalised estimator cannot keep the shape of {terms.labels[shaped[0]]}, so this "
            "model has no lambda, path or risk. Use fit() without lam=, criterion= or relax=, or "
            "remove shape=."
        )


def check_shapes(frame: DesignFrame, basis: Basis) -> None:
    """The shape is the whole model's only if no other term can move against it."""
    terms, pieces = frame.terms, basis.pieces
    shaped = np.array(shaped_terms(terms), np.int64)
    if len(shaped) == 0:
        return
    # Under a numeric by=, the shape is that of a coefficient, which other terms leave alone.
    _check_overlaps(frame, shaped[(terms.by[shaped] < 0) | (terms.level[shaped] >= 0)])
    lacking = np.intersect1d(shaped, pieces.owner[(pieces.roughness == 0) & (pieces.gain == 0)])
    for shape in shapes_of(basis.subset(lacking)) if len(lacking) else ():
        if not shape.has_line:
            raise FormulaError(
                f"{terms.labels[lacking[shape.block]]} cannot be given a shape, since other terms "
                "already hold its straight part. Remove those terms, or shape=."
            )


def _check_overlaps(frame: DesignFrame, shaped: Ints) -> None:
    terms, encoder, names = frame.terms, frame.encoder, list(frame.variables.names)
    # x and log(x) go by one name. A ratio keeps its own, as it can move while either column stays.
    for variable in encoder.recipes:
        columns = encoder.columns(variables=np.array([variable]), parametric=False)
        names[variable] = columns[0] if len(columns) == 1 else names[variable]
    source = np.append(np.unique(names, return_inverse=True)[1], -1)
    used = source[np.array([terms.variable, terms.partner, terms.by])]
    counts = np.bincount(used[used >= 0], minlength=len(names))
    elsewhere = dict.fromkeys(
        replace(encoder, offsets=()).columns(variables=shaped[:0]), "a parametric term"
    )
    for anchor in frame.pair_search.anchors if frame.pair_search else ():
        elsewhere[names[anchor]] = f"ti({frame.variables.names[anchor]}, .)"
    for term, own in zip(shaped.tolist(), terms.variable[shaped].tolist()):
        others = [elsewhere[names[own]]] if names[own] in elsewhere else []
        if counts[source[own]] > 1:
            alike = (terms.variable == own) & (terms.by == terms.by[term]) & (terms.partner < 0)
            sharing = (used == source[own]).any(axis=0) & ~alike
            others += [terms.labels[other] for other in np.flatnonzero(sharing)]
        if others:
            raise FormulaError(
                f"{terms.labels[term]} has a shape, but {quote(names[own])} is also in "
                f"{others[0]}, which could undo it. Remove one of them. For a shaped curve in "
                "each group, write s(x, by=g, shape=...) alone."
            )
