"""What a term depends on, in the units that the user's table has, and its values there."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from addmod.arrays import Floats, Ints
from addmod.errors import DataError
from addmod.formula import DesignFrame, Encoder
from addmod.formula.columns import Scale, as_dates, read_column
from addmod.formula.parametric import Design
from addmod.formula.recipes import Recipe
from addmod.formula.tables import open_table
from addmod.models.effects import given_values
from addmod.models.regression.fit_record import FitRecord


@dataclass(frozen=True)
class Input:
    """A factor, whose values are codes, or a number between `ends`."""

    name: str
    scale: Scale
    ends: tuple[float, float]
    is_binary: bool = False  # whether a number has no values between its ends
    recipe: Recipe | None = None  # makes the model's variable, if that is not the input itself

    @classmethod
    def of(cls, recipe: Recipe, ranges: dict[str, Floats]) -> Input:
        """For log(income) that is income, if `ranges` knows it."""
        column = _numeric_column(recipe)
        if column in ranges and column != recipe.label:
            low, high, between = ranges[column]
            return cls(column, recipe.inputs[column], (low, high), not between, recipe)
        low, high, between = ranges.get(recipe.label, (np.nan, np.nan, 1))
        return cls(recipe.label, recipe.scale, (low, high), not between)

    def points(self, count: int) -> Floats:
        """All levels, or evenly spaced numbers."""
        if self.scale.levels:
            return np.arange(len(self.scale.levels), dtype=float)
        if np.isnan(self.ends[0]):
            raise DataError(
                f"These results do not hold the range of {self.name}. Make it a column of the "
                "table, and fit the model again."
            )
        return np.unique(np.linspace(*self.ends, 2 if self.is_binary else count))

    def read(self, values: Any) -> Floats:
        """Values that a user gave as `at` or `ref`."""
        return self.scale.numeric(self.name, given_values(self.name, values))

    def encoded(self, values: Floats) -> Floats:
        if self.recipe is None:
            return values
        return self.recipe.apply(open_table({self.name: self.scale.display(values)}))


@dataclass(frozen=True)
class ParametricTerm:
    label: str
    span: slice  # among the parametric columns
    design: Design  # of this term alone

    def inputs(self, ranges: dict[str, Floats]) -> list[Input]:
        return [Input.of(factor.recipe, ranges) for factor in self.design.factors]

    def columns(self, *values: Floats) -> Floats:
        """At encoded values of each input."""
        return self.design.assemble(values, values[0].shape[-1])


def parametric_terms(record: FitRecord, encoder: Encoder) -> dict[str, ParametricTerm]:
    factors, blocks, terms = encoder.design.factors, iter(encoder.design.blocks), {}
    for label, span in record.parametric_terms.items():
        own, width = [], 0
        while width < span.stop - span.start:
            block = next(blocks)
            if size := int(np.prod([factors[at].width(reduced) for at, reduced in block])):
                own.append(block)
                width += size
        used = list(dict.fromkeys(at for block in own for at, _ in block))
        renumbered = (tuple((used.index(at), reduced) for at, reduced in block) for block in own)
        design = replace(
            encoder.design, factors=tuple(factors[at] for at in used), blocks=tuple(renumbered)
        )
        terms[label] = ParametricTerm(label, span, design)
    return terms


def intercept_and_slopes(record: FitRecord) -> tuple[Floats, Floats]:
    """By predictor: its value where all columns are zero, and the parametric coefficients."""
    basis, fixed = record.basis, record.basis.fixed
    params = record.coefs[:, basis.span(len(basis))] @ fixed.to_params.T
    return (params[:, 0], params[:, 1:]) if fixed.intercept else (-params @ fixed.centre, params)


def column_ranges(frame: DesignFrame, variables: Ints) -> dict[str, Floats]:
    """By name: the least and the greatest value, and 1 if any lies between them.

    They are of parametric and by= numbers, and of the columns that `variables` are computed from.
    """
    encoder = frame.encoder
    recipes = [factor.recipe for factor in encoder.design.factors]
    recipes += [encoder.recipe(at) for at in variables if at in encoder.recipes]
    labels = {recipe.label for recipe in recipes}
    columns = {
        name: x for name, x in zip(frame.parametric_names, frame.parametric) if name in labels
    }
    multipliers = frame.terms.by[(frame.terms.by >= 0) & (frame.terms.level < 0)]
    columns |= {frame.variables.names[at]: frame.covariates[at] for at in np.unique(multipliers)}
    for name in set(filter(None, map(_numeric_column, recipes))) - set(columns):
        with suppress(DataError):  # A pickled frame has left its table behind.
            columns[name] = as_dates(read_column(name, frame.column(name))).values
    return {name: _range(x) for name, x in sorted(columns.items())}


def _range(x: Floats) -> Floats:
    low, high = np.fmin.reduce(x), np.fmax.reduce(x)
    return np.array([low, high, ((x > low) & (x < high)).any()])


def _numeric_column(recipe: Recipe) -> str | None:
    """The one column of numbers from which a numeric variable is made."""
    if recipe.scale.levels:
        return None
    if isinstance(recipe.source, str):
        return recipe.source
    kinds = [scale.kind for scale in recipe.inputs.values()]
    return next(iter(recipe.inputs)) if kinds in (["number"], ["date"], ["duration"]) else None
