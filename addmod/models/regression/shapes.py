"""What a model with `shape=` refuses, since the shape would not hold."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from addmod.errors import FormulaError, OptionError
from addmod.formula import DesignFrame, Terms
from addmod.formula.wording import quote
from addmod.terms.basis import Basis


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
    terms, encoder = frame.terms, frame.encoder
    shaped = np.array(shaped_terms(terms), np.int64)
    if len(shaped) == 0:
        return
    readers: dict[str, list[int]] = {}  # by column of the table, the variables that read it
    for variable in range(len(frame.variables)):
        for column in encoder.columns(variables=np.array([variable]), parametric=False):
            readers.setdefault(column, []).append(variable)
    parametric = set(replace(encoder, offsets=()).columns(variables=shaped[:0]))
    # Under a numeric by=, the shape is that of a coefficient, which other terms leave alone.
    for term in shaped[(terms.by[shaped] < 0) | (terms.level[shaped] >= 0)].tolist():
        label, own = terms.labels[term], terms.variable[term]
        columns = encoder.columns(variables=own[None], parametric=False)
        # A variable made of several columns, such as a ratio, can move while any one stays put.
        if len(columns) == 1 and columns[0] in parametric:
            raise FormulaError(_overlap(label, columns[0], "a parametric term"))
        related = [own] if len(columns) != 1 else readers[columns[0]]
        uses = np.isin([terms.variable, terms.partner, terms.by], related).any(axis=0)
        alike = (terms.variable == own) & (terms.by == terms.by[term]) & (terms.partner < 0)
        if len(others := np.flatnonzero(uses & ~alike)):
            name = columns[0] if len(columns) == 1 else frame.variables.names[own]
            raise FormulaError(_overlap(label, name, terms.labels[others[0]]))
    pieces = basis.pieces
    for term in shaped.tolist():
        own = basis.span(term)
        if ((pieces.roughness[own] == 0) & (pieces.gain[own] == 0)).any() and basis.is_alive[term]:
            raise FormulaError(
                f"{terms.labels[term]} cannot be given a shape, since other terms already hold its "
                "straight part. Remove those, such as its by= variable on its own, or shape=."
            )


def _overlap(label: str, name: str, other: str) -> str:
    return (
        f"{label} has a shape, but {quote(name)} is also in {other}, which could undo it. Remove "
        "one of them. For a shaped curve in each group, write s(x, by=g, shape=...) alone."
    )
