"""Read a plan's variables from a table: plain numbers in bulk, and all else one at a time."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from itertools import chain
from typing import Any

import numpy as np

from addmod import limits
from addmod.arrays import Bools, Floats
from addmod.errors import FormulaError
from addmod.formula import misreads
from addmod.formula.columns import NUMBER, Column, as_dates
from addmod.formula.expressions import Source, label_of, names_in
from addmod.formula.parametric import check_distinct
from addmod.formula.plan import Plan
from addmod.formula.recipes import Recipe, check_no_infinity, learn_recipe
from addmod.formula.tables import Table
from addmod.formula.terms import Variables
from addmod.formula.usable import check_not_identifier
from addmod.formula.wording import listing, quote, shorten


class Reader:
    """It starts on all rows. After `keep_rows`, everything is learned from the used ones."""

    def __init__(self, plan: Plan, table: Table, context: Mapping[str, Any]) -> None:
        self._plan, self._table, self._context = plan, table, context
        self._used: Bools | None = None
        self._factors: list[Column] = []
        self._groupings = {plan.strata, *(term.grouping for term in plan.random)}
        self._responses = set(plan.responses)
        self._sources = plan.variables
        count = len(self._sources)
        self.rows: dict[Source, int] = dict(zip(self._sources, range(count)))
        limits.check_memory(
            8 * count * len(table),
            f"A copy of {count:,} columns of {len(table):,} rows",
            "Use fewer rows or columns, or pass a Dask DataFrame.",
        )
        named = [row for row, source in enumerate(self._sources) if isinstance(source, str)]
        positions = np.full(count, -1)
        positions[named] = table.locate([self._sources[row] for row in named])
        self.covariates = np.empty((count, len(table)))
        copied, finite = table.copy_numbers(positions, self.covariates)
        self._copied, self._computed = np.flatnonzero(copied), np.flatnonzero(~copied).tolist()
        self._not_finite = np.flatnonzero(copied & ~finite).tolist()
        self.has_complete_covariate = bool(finite.any())
        self._others = [*(self._sources[row] for row in self._computed), *chain(*plan.parametric)]
        for source in dict.fromkeys([*plan.essential, *self._others]):
            if isinstance(source, str):
                misreads.check_text(as_dates(table.column(source)))

    def inputs(self, sources: Iterable[Source]) -> dict[str, Floats]:
        """The columns behind some variables, on all rows."""
        names = (name for source in sources for name in names_in(source) if name in self._table)
        return {name: self._table.column(name).values for name in names}

    def incomplete_covariates(self) -> dict[str, Floats]:
        """The columns on the right of ~ that may have gaps."""
        copied = {self._sources[row]: self.covariates[row] for row in self._not_finite}
        return copied | self.inputs(self._others)

    def keep_rows(self, used: Bools) -> None:
        if used.all():
            return
        # In place, since the covariates may take most of the memory.
        count, kept = len(self.covariates), int(used.sum())
        packed = self.covariates.reshape(-1)[: count * kept].reshape(count, kept)
        for row, values in enumerate(self.covariates):
            packed[row] = values[used]
        self._used, self.covariates = used, packed

    def finish_covariates(self) -> tuple[Variables, dict[int, Recipe]]:
        """Check the plain numbers, and compute the other variables."""
        for row in self._not_finite:
            check_no_infinity(self._sources[row], self.covariates[row], self._table, self._used)
        recipes = {}
        for row in self._computed:
            recipe, column = self.learn_single(self._sources[row])
            self.covariates[row] = column.values
            if recipe.scale != NUMBER or not isinstance(recipe.source, str):
                recipes[row] = recipe
        names = tuple(map(label_of, self._sources))
        check_distinct(names)
        scales = {row: recipe.scale for row, recipe in recipes.items() if recipe.scale != NUMBER}
        levels = {row: scale.levels for row, scale in scales.items() if scale.levels}
        return Variables(names, levels, scales), recipes

    def learn(self, source: Source) -> tuple[Recipe, Column]:
        recipe, column = learn_recipe(
            source, self._table, self._used, self._context, grouping=source in self._groupings
        )
        if isinstance(source, str) and column.text and source not in self._responses:
            if source in self._plan.named:
                check_not_identifier(column)
            self._factors.append(column)
        return recipe, column

    def learn_single(self, source: Source) -> tuple[Recipe, Column]:
        recipe, column = self.learn(source)
        if recipe.parts:
            raise FormulaError(
                f"{shorten(recipe.label)} gives several columns, so it can only be a parametric "
                "term. For a curve, write s(x)."
            )
        return recipe, column

    def check_last_row(self, others: list[Floats]) -> None:
        numbers = [*others, *(self.covariates[row] for row in self._copied[:6])]
        last = len(self._table) - 1 if self._used is None else int(np.flatnonzero(self._used)[-1])
        misreads.check_no_total(self._table.row_name(last), numbers, self._factors)

    def notes(self, terms_with_level: bool) -> list[str]:
        """Sentences on labels that may be misspelt, and on gaps that have a level of their own."""
        notes = [
            f"{quote(column.name)} has the labels {twins}, which count as different levels."
            for column in self._factors
            if (twins := misreads.respelling(column.scale.levels))
        ]
        rows = sorted([*self._not_finite, *self._computed]) if terms_with_level else []
        if names := [
            label_of(self._sources[i]) for i in rows if np.isnan(self.covariates[i]).any()
        ]:
            notes.append(f"Missing values have a level of their own in {listing(names, 8)}.")
        return notes
