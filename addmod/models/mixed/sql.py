"""The levels' effects in SQL."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from addmod.arrays import Floats
from addmod.engine.mixed.layout import Part
from addmod.formula import Encoder
from addmod.models.mixed.large_factors import coded_factors
from addmod.models.mixed.record import MixedRecord
from addmod.models.spam.sql.prediction import linear_parts
from addmod.models.spam.sql.terms import Variable
from addmod.models.spam.sql.writer import NULL, ZERO, Writer, literal


def mixed_parts(
    writer: Writer, record: MixedRecord, encoder: Encoder, extrapolate: str
) -> list[str]:
    """What adds up to the linear predictor. A new level of a random term adds zero."""
    design, layout = encoder.design, record.layout
    coded = coded_factors(design.factors)
    dense = replace(design, blocks=design.blocks[: len(design.blocks) - len(coded)])
    parts = linear_parts(writer, record, replace(encoder, design=dense), np.ones(1), extrapolate)
    for factor in coded:
        if (place := record.large_factor(factor.recipe.label)) is not None:
            values = list(map(literal, layout.of_part(record.effects, place)[:, 0]))
            missing = NULL if factor.fill is None else values.pop()
            parts.append(
                Variable.of(writer, factor.recipe, extrapolate).by_code([*values, NULL, missing])
            )

    def variable(row: int) -> Variable:
        return Variable.of(writer, encoder.recipe(row), extrapolate)

    for place in layout.with_role("random"):
        part = place.part
        effects = layout.of_part(record.effects, place) @ part.mixing
        for column in np.flatnonzero(part.mixing.any(axis=0)).tolist():
            by_level = variable(part.term.variable).by_code(
                [*map(literal, effects[:, column]), ZERO, NULL]
            )
            at = column - (part.curve is not None or part.term.intercept)
            row = part.term.curve if part.curve is not None or at < 0 else part.term.slopes[at]
            parts.append(by_level if at < 0 else f"{by_level} * {_column(part, at, variable(row))}")
    return parts


def _column(part: Part, at: int, variable: Variable) -> str:
    """A slope, a dummy or a column of a curve."""
    if part.curve is not None:
        return variable.curve(part.curve, np.eye(len(part.curve.gain))[at])
    if not variable.levels:
        return variable.sql
    codes: Floats = variable.codes
    level = part.term.slope_levels[at]
    return variable.by_code(
        list(map(literal, codes if level < 0 else (codes == level) + 0 * codes))
    )
