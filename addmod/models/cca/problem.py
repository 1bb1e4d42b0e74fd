"""From a formula and a table to the two blocks."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from addmod.arrays import Bools, Floats
from addmod.errors import DataError, FormulaError
from addmod.formula import DesignFrame
from addmod.formula.wording import listing, spelling
from addmod.models.adjustment import Adjustment, adjusted_frame
from addmod.models.cca.blocks import Block, make_block
from addmod.models.cca.covariates import shared_directions
from addmod.models.cca.fences import fenced
from addmod.terms.basis import Basis
from addmod.terms.build import build_basis

_GAPS_NOTE = "have a level of their own", "add nothing to the score"


@dataclass(frozen=True)
class Problem:
    frame: DesignFrame
    inside: DesignFrame  # with far values moved in to their fences
    fenced: Bools  # by variable
    basis: Basis
    blocks: tuple[Block, Block]
    adjustment: Adjustment | None
    covariates: Floats  # column by row


def make_problem(
    formula: str, data: Any, adjust: str | None, missing: str, context: Any
) -> Problem:
    frame, covariates, adjustment = adjusted_frame(
        formula, data, adjust, model="cca", missing=missing, context=context
    )
    terms = frame.terms
    _check_plain_factors(frame)
    levels = missing == "level"
    if not levels:
        notes = (note.replace(*_GAPS_NOTE) for note in frame.notes)
        frame = replace(frame, notes=tuple(notes))
    inside, moved = fenced(frame)
    basis = build_basis(inside)
    projections = np.array([options.fx for options in terms.options], bool)[terms.option]
    left, right = (
        make_block(basis, np.flatnonzero(side), inside, projections, covariates, levels=levels)
        for side in (terms.left, ~terms.left)
    )
    for name, block in ("left", left), ("right", right):
        if not (np.abs(block.columns) > 1e-6).any():
            cause = "is fixed by adjust=" if block.side.gain.any() else "has one value"
            raise DataError(
                f"The {name} side does not vary, so it has no correlation: each of "
                f"{listing([terms.labels[term] for term in block.terms])} {cause}."
            )
    if left.effects and right.effects:
        starts = left.side.starts, right.side.starts
        shared = shared_directions((left.effects, right.effects), starts, covariates)
        left, right = (
            replace(b, covariates=np.vstack([covariates, shared])) for b in (left, right)
        )
    return Problem(frame, inside, moved, basis, (left, right), adjustment, covariates)


def _check_plain_factors(frame: DesignFrame) -> None:
    """In a regression `s(x) + group` adjusts for the group, so here it could mean either."""
    terms, names = frame.terms, frame.variables.names
    smooth = np.array([label != names[at] for label, at in zip(terms.labels, terms.variable)])
    plain_factor = ~smooth & np.isin(terms.variable, list(frame.variables.levels))
    among_smooths = np.isin(terms.left, terms.left[smooth])
    found = [names[at] for at in terms.variable[plain_factor & among_smooths]]
    if found:
        written = [name if name.endswith(")") else spelling(name) for name in found[:3]]
        raise FormulaError(
            f"A factor outside s() among smooth terms can be read in two ways: {listing(found)}. "
            f'For the correlation given it, take it out of the formula and pass adjust="'
            f"{' + '.join(written)}\". To let it join its side's score, write "
            f"{' + '.join(f's({name})' for name in written)}."
        )
