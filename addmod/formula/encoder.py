"""Treat new rows exactly as the fitted ones were treated."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from addmod.arrays import Floats, Ints
from addmod.errors import DataError
from addmod.formula.misreads import check_alignment
from addmod.formula.parametric import Design
from addmod.formula.recipes import Recipe, check_no_infinity, require_columns
from addmod.formula.rows import read_row_values, read_weights
from addmod.formula.tables import Table, open_table
from addmod.formula.wording import listing, shorten
from addmod.records import storable


@dataclass(frozen=True, eq=False)
class NewRows:
    """One entry for each input row, with NaN in place of what is missing."""

    index: pd.Index
    covariates: Floats
    parametric: Floats
    offset: Floats | None
    response: Floats | None
    weights: Floats | None = None  # with the response, if the weights were a column


@storable("encoder")
@dataclass(frozen=True, eq=False, repr=False)
class Encoder:
    """The names, levels and learned transforms of a fit. It holds none of its rows."""

    names: tuple[str, ...]
    recipes: dict[int, Recipe]  # by position, of the variables that are not plain numeric columns
    design: Design = field(default_factory=Design)
    offsets: tuple[Recipe, ...] = ()
    responses: tuple[Recipe, ...] = ()
    weights: str | None = None
    offset_column: str | None = None  # what offset= named; it is the last of `offsets`
    needs_offset: bool = False  # whether offset= gave values, which new rows must then bring too
    survival: bool = False
    strata: Recipe | None = None
    allows_unseen: bool = False  # whether a covariate's unseen level gets the code -1

    def encode(
        self,
        data: Any,
        *,
        variables: Ints | None = None,
        parametric: bool = True,
        response: bool = False,
        offset: Any = None,
    ) -> NewRows:
        """Encode `variables` (None: all), in that order, reading only the columns behind them.

        `parametric=False` leaves out the parametric terms and the offset. `offset` stands in for
        the model's `offset=`, and adds to the offsets of its formula.
        """
        table = open_table(data)
        check_alignment(table, in_doubt=False)  # New rows often end in an empty response.
        rows = len(table)
        wanted = range(len(self.names)) if variables is None else np.asarray(variables).tolist()
        responses = weights = None
        if response:
            parts = [recipe.apply(table) for recipe in self.responses]
            parts += [self.strata_of(table)] if self.survival else []
            responses = np.array(parts).reshape(len(parts), rows)
            if self.weights is not None:
                weights = np.array(read_weights(self.weights, table)[0])
        # This comes first, so that an unseen level that it refuses gets no warning beforehand.
        design = self.design.apply(table) if parametric else np.empty((0, rows))
        return NewRows(
            table.index,
            self._covariates(table, wanted),
            design,
            self._offset(table, offset) if parametric else None,
            responses,
            weights,
        )

    def strata_of(self, table: Table) -> Floats:
        """Their codes. A model without strata() has one."""
        return self.strata.apply(table) if self.strata else np.zeros(len(table))

    def columns(self, *, variables: Ints | None = None, parametric: bool = True) -> list[str]:
        """The columns that `encode` reads when it is given the same options."""
        wanted = range(len(self.names)) if variables is None else np.asarray(variables).tolist()
        recipes = [self.recipe(position) for position in wanted]
        if parametric:
            recipes += [*(factor.recipe for factor in self.design.factors), *self.offsets]
        inputs = ([r.source] if isinstance(r.source, str) else r.inputs for r in recipes)
        return list(dict.fromkeys(name for names in inputs for name in names))

    def _offset(self, table: Table, given: Any) -> Floats | None:
        values = read_row_values("offsets", given, table)[0]
        if values is None and self.needs_offset:
            raise DataError(
                "The model was given offset= as values, so new rows need theirs: pass offset=, "
                "with one value a row. Or put offset(...) in the formula, which reads a column."
            )
        replaced = values is not None and self.offset_column is not None
        parts = [
            recipe.apply(table) for recipe in (self.offsets[:-1] if replaced else self.offsets)
        ]
        parts += [] if values is None else [values]
        return np.sum(parts, axis=0) if parts else None

    def _covariates(self, table: Table, wanted: Any) -> Floats:
        plain = [row for row, i in enumerate(wanted) if i not in self.recipes]
        names = [self.names[wanted[row]] for row in plain]
        require_columns(table, names)
        positions = np.full(len(wanted), -1)
        positions[plain] = table.locate(names)
        values = np.empty((len(wanted), len(table)))
        copied, finite = table.copy_numbers(positions, values)
        for row in np.flatnonzero(~finite).tolist():
            name = self.names[wanted[row]]
            if copied[row]:
                check_no_infinity(name, values[row], table)
            else:
                recipe = self.recipe(wanted[row])
                values[row] = recipe.apply(table, allow_unseen=self.allows_unseen)
                table.forget()
        return values

    def raw_column(self, position: int) -> str | None:
        """The one column that a variable is made from, or None if there are several."""
        columns = self.columns(variables=np.array([position]), parametric=False)
        return columns[0] if len(columns) == 1 else None

    def from_raw(self, position: int, values: Any) -> Floats:
        """A variable, such as log(income), at values of its column. Dates may be strings."""
        recipe, name = self.recipe(position), self.raw_column(position)
        if name is None:
            raise DataError(
                f"{shorten(recipe.label)} is made from the columns {listing([*recipe.inputs])}, so "
                "one value does not set it. Pass a table of them to predict()."
            )
        scale = recipe.inputs.get(name, recipe.scale)
        column = scale.parse(name, values)
        return np.array(recipe.apply(open_table({name: column})))

    def recipe(self, position: int) -> Recipe:
        return self.recipes.get(position) or Recipe(self.names[position])

    def with_functions(self, context: Mapping[str, Any] | None) -> Encoder:
        """A copy with the user's functions from `context`. With None, it can be saved."""

        def bind(recipe: Recipe) -> Recipe:
            return recipe.with_functions(context or {})

        factors = tuple(replace(f, recipe=bind(f.recipe)) for f in self.design.factors)
        return replace(
            self,
            recipes={position: bind(recipe) for position, recipe in self.recipes.items()},
            design=replace(self.design, factors=factors),
            offsets=tuple(map(bind, self.offsets)),
            responses=tuple(map(bind, self.responses)),
            strata=self.strata and bind(self.strata),
        )
