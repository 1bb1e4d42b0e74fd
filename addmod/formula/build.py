"""Join a formula and a table in a design frame."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from addmod import limits
from addmod.arrays import Bools, Floats
from addmod.errors import DataError, FormulaError, OptionError, check_choice
from addmod.formula import misreads
from addmod.formula.columns import BOOLEAN, NUMBER, Column, conform
from addmod.formula.copying import keep_columns
from addmod.formula.encoder import Encoder
from addmod.formula.expressions import Source, label_of, names_in
from addmod.formula.frame import DesignFrame
from addmod.formula.parametric import check_distinct, learn_parametric
from addmod.formula.plan import MODELS, Plan, make_plan
from addmod.formula.recipes import Recipe, check_no_infinity, learn_recipe
from addmod.formula.rows import choose_rows, read_weights
from addmod.formula.smooths import lay_out_terms, missing_main_effects
from addmod.formula.syntax import read_formula
from addmod.formula.tables import Table, is_dask, open_table
from addmod.formula.terms import Variables
from addmod.formula.wording import listing, quote, shorten, spelling


def build_frame(
    formula: str,
    data: Any,
    *,
    model: str,
    weights: Any = None,
    missing: str = "drop",
    context: Mapping[str, Any] | None = None,
    two_column_response: bool = False,
) -> DesignFrame:
    """The arrays for `model`: "spam", "rkhs", "cram", "cca" or "graph"."""
    check_options(model, missing, context)
    if is_dask(data):
        raise DataError(
            f"am.{model} cannot take a Dask DataFrame, as am.spam and am.cram can. "
            "Call .compute() on it, or on a sample of it."
        )
    context = context or {}
    parsed = read_formula(formula)
    table = open_table(data)
    misreads.check_alignment(table, fitting=True)
    all_weights, weights_column = read_weights(weights, table)
    plan = make_plan(
        parsed,
        table,
        model=model,
        context=context,
        weights=weights_column,
        two_column_response=two_column_response,
    )
    if not len(table):
        raise DataError("The data have no rows.")
    reader = _Reader(plan, table, context)
    used, dropped = reader.keep_rows(all_weights, missing, model)
    variables, recipes = reader.finish_covariates()
    covariates = reader.covariates
    nobs = covariates.shape[1]
    if model == "graph":
        _check_nodes(variables)
    terms = lay_out_terms([] if model == "graph" else plan.groups, reader.rows, variables)
    main_effects = [] if model == "cca" else missing_main_effects(plan, reader.rows, variables)
    parametric = learn_parametric(
        plan.parametric + main_effects,
        reader.learn,
        rows=nobs,
        intercept=plan.intercept,
        context=context,
    )
    responses = [_response(*reader.learn_single(source), model) for source in plan.responses]
    offsets = [_offset(*reader.learn_single(source)) for source in plan.offsets]
    response = np.array([values for _, values in responses]).reshape(len(responses), nobs)
    reader.check_last_row(used, [*response[:2], *parametric.values[:2]])
    table.forget()
    labelled = len(responses) == 1 and responses[0][0].scale.kind == "factor"
    return DesignFrame(
        formula=formula,
        index=table.index,
        used=used,
        dropped=dropped,
        response=response,
        response_names=tuple(map(label_of, plan.responses)),
        response_levels=responses[0][0].scale.levels if labelled else None,  # type: ignore[arg-type]
        weights=None if all_weights is None else all_weights[used],
        offset=np.sum([values for _, values in offsets], axis=0) if offsets else None,
        intercept=plan.intercept,
        parametric=parametric.values,
        parametric_names=parametric.names,
        parametric_terms=parametric.terms,
        covariates=covariates,
        variables=variables,
        terms=terms,
        encoder=Encoder(
            variables.names,
            recipes,
            parametric.design,
            tuple(recipe for recipe, _ in offsets),
            tuple(recipe for recipe, _ in responses),
            weights_column,
        ),
        _table=table,
    )


def check_options(model: str, missing: str, context: Any) -> None:
    check_choice("model", model, MODELS)
    check_choice("missing", missing, ("drop", "pairwise" if model == "graph" else "level", "raise"))
    if not isinstance(context, Mapping | None):
        raise OptionError('context must be a dict of names, as in context={"f": f}.')


class _Reader:
    """Reads a plan's columns: plain numbers in bulk, and all else one variable at a time."""

    def __init__(self, plan: Plan, table: Table, context: Mapping[str, Any]) -> None:
        self._plan, self._table, self._context = plan, table, context
        self._used: Bools | None = None
        self._responses = set(plan.responses)
        self._factors: list[Column] = []
        inside = (g.sources if g.atom.by is None else [*g.sources, g.atom.by] for g in plan.groups)
        self._sources: list[Any] = list(dict.fromkeys(itertools.chain.from_iterable(inside)))
        count = len(self._sources)
        self.rows: dict[Source, int] = dict(zip(self._sources, range(count)))
        self._all_plain = set(map(type, self._sources)) <= {str}
        if self._all_plain:
            positions = table.locate(self._sources)
        else:
            plain = [row for row, source in enumerate(self._sources) if isinstance(source, str)]
            positions = np.full(count, -1)
            positions[plain] = table.locate([self._sources[row] for row in plain])
        limits.check_memory(
            8 * count * len(table),
            f"A copy of {count:,} columns of {len(table):,} rows",
            "Use fewer rows or columns, or pass a Dask DataFrame.",
        )
        self.covariates = np.empty((count, len(table)))
        copied, finite = table.copy_numbers(positions, self.covariates)
        self._others = np.flatnonzero(~copied).tolist()
        self._suspects = np.flatnonzero(copied & ~finite).tolist()
        self._copied = np.flatnonzero(copied)

    def keep_rows(
        self, weights: Floats | None, missing: str, model: str
    ) -> tuple[Bools, dict[str, int]]:
        plan = self._plan
        essential = [*plan.responses, *plan.offsets]
        others = [*(self._sources[row] for row in self._others), *itertools.chain(*plan.parametric)]
        for source in dict.fromkeys([*essential, *others]):
            if isinstance(source, str):
                misreads.check_text(self._table.column(source))
        used, dropped = choose_rows(
            self._table,
            [*self._inputs(essential), *([] if weights is None else [("weights", weights)])],
            [
                *((self._sources[i], self.covariates[i]) for i in self._suspects),
                *self._inputs(others),
            ],
            complete_covariates=len(self._suspects) < len(self._copied),
            weights=weights,
            missing=missing,
            model=model,
        )
        if dropped:
            self._used = used
            self.covariates = keep_columns(self.covariates, used)
        return used, dropped

    def _inputs(self, sources: Iterable[Source]) -> list[tuple[str, Floats]]:
        names = dict.fromkeys(name for source in sources for name in names_in(source))
        return [(name, self._table.column(name).values) for name in names if name in self._table]

    def finish_covariates(self) -> tuple[Variables, dict[int, Recipe]]:
        """Check the plain numbers, and compute the other variables on the used rows."""
        for row in self._suspects:
            check_no_infinity(self._sources[row], self.covariates[row], self._table, self._used)
        first = self.covariates[self._copied, :3]
        whole = (first == np.round(first)).all(axis=1) & (first[:, 0] != first[:, -1])
        for row in self._copied[whole].tolist():
            if self._sources[row] not in self._plan.named:
                misreads.check_not_numbering(self._sources[row], self.covariates[row])
        recipes = {}
        for row in self._others:
            recipe, column = self.learn_single(self._sources[row])
            self.covariates[row] = column.values
            if recipe.scale != NUMBER or not isinstance(recipe.source, str):
                recipes[row] = recipe
        names = tuple(self._sources if self._all_plain else map(label_of, self._sources))
        if not self._all_plain:
            check_distinct(names)
        scales = {row: recipe.scale for row, recipe in recipes.items() if recipe.scale != NUMBER}
        levels = {row: scale.levels for row, scale in scales.items() if scale.levels}
        return Variables(names, levels, scales), recipes

    def learn(self, source: Source) -> tuple[Recipe, Column]:
        recipe, column = learn_recipe(source, self._table, self._used, self._context)
        if isinstance(source, str) and source not in self._responses:
            named = source in self._plan.named
            if column.scale.kind == "factor":
                misreads.check_not_identifier(column, named=named)
                self._factors.append(column)
            elif column.scale.kind == "number" and not named:
                misreads.check_not_numbering(source, column.values)
        return recipe, column

    def learn_single(self, source: Source) -> tuple[Recipe, Column]:
        recipe, column = self.learn(source)
        if recipe.parts:
            raise FormulaError(
                f"{shorten(recipe.label)} gives several columns, so it can only be a parametric "
                "term. For a curve, write s(x)."
            )
        return recipe, column

    def check_last_row(self, used: Bools, others: list[Floats]) -> None:
        numbers = [*others, *(self.covariates[row] for row in self._copied[:6])]
        last = len(used) - 1 if self._used is None else int(np.flatnonzero(used)[-1])
        misreads.check_no_total(self._table.row_name(last), numbers, self._factors)


def _response(recipe: Recipe, column: Column, model: str) -> tuple[Recipe, Floats]:
    scale, name = column.scale, quote(column.name)
    if scale.kind == "boolean":  # True is 1 even if no row is False.
        return replace(recipe, scale=BOOLEAN), conform(column, BOOLEAN).values
    if scale.kind == "factor" and (len(scale.levels) != 2 or model == "cram"):
        raise DataError(
            f"The response {name} has {len(scale.levels):,} label(s): {listing(scale.levels)}. "
            f"It must hold numbers{'' if model == 'cram' else ' or two labels'}. "
            "For one class against the rest, write "
            f"I({shorten(spelling(column.name))} == {quote(scale.levels[0])})."
        )
    if scale.kind == "date":
        raise DataError(f"The response {name} holds dates. Use the time since some start.")
    return recipe, column.values


def _offset(recipe: Recipe, column: Column) -> tuple[Recipe, Floats]:
    if column.scale.kind not in ("number", "duration"):
        raise DataError(
            f"The offset {quote(column.name)} must hold numbers, not {column.scale.description}."
        )
    return recipe, column.values


def _check_nodes(variables: Variables) -> None:
    unordered = [
        variables.names[row]
        for row, scale in variables.scales.items()
        if len(scale.levels) > 2 and not scale.ordered
    ]
    if unordered:
        raise DataError(
            f"A graph needs values that can be ranked, but the levels of {listing(unordered)} have "
            f"no order. Leave each out, as with - {shorten(spelling(unordered[0]))}, or make it "
            "an ordered Categorical."
        )
