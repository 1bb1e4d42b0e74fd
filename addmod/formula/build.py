"""Join a formula and a table in a design frame."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np

from addmod import limits
from addmod.arrays import Bools, Floats
from addmod.errors import DataError, FormulaError, OptionError, check_choice
from addmod.formula import misreads
from addmod.formula.columns import NUMBER, Column
from addmod.formula.copying import keep_columns
from addmod.formula.encoder import Encoder
from addmod.formula.expressions import Source, label_of, names_in
from addmod.formula.frame import DesignFrame
from addmod.formula.parametric import check_distinct, learn_parametric
from addmod.formula.plan import MODELS, Plan, make_plan
from addmod.formula.recipes import Recipe, check_no_infinity, learn_recipe
from addmod.formula.responses import Survival, read_response, read_survival
from addmod.formula.rows import choose_rows, read_row_values, read_weights
from addmod.formula.smooths import (
    lay_out_random,
    lay_out_search,
    lay_out_terms,
    missing_main_effects,
)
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
    offset: Any = None,
    missing: str = "auto",
    context: Mapping[str, Any] | None = None,
    two_column_response: bool = False,
    accepts: Collection[str] = (),
    reserved: Collection[str] = (),
    rows: Bools | None = None,
    partial_responses: bool = False,
) -> DesignFrame:
    """The arrays for `model`: "spam", "rkhs", "cram", "cca", "graph" or "adjust".

    `accepts` lists what else the model can fit: "surface", "search", "shape", "random",
    "survival" and "classes". A formula that asks for more is refused. No wildcard takes the
    `reserved` columns, and rows that are False in `rows` count as missing. With
    `partial_responses`, a row stays unless all its responses are missing.
    """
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
    all_offsets, offset_column = read_row_values("offsets", offset, table)
    all_offsets = None if offset_column is not None else all_offsets  # The plan reads a column.
    plan = make_plan(
        parsed,
        table,
        model=model,
        context=context,
        weights=weights_column,
        two_column_response=two_column_response,
        offset=offset_column,
        accepts=accepts,
        reserved=reserved,
    )
    if not len(table):
        raise DataError("The data have no rows.")
    reader = _Reader(plan, table, context)
    given = {"offset": all_offsets, "adjust=": None if rows is None else np.where(rows, 0, np.nan)}
    used, dropped = reader.keep_rows(all_weights, given, missing, model, partial_responses)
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
    random = lay_out_random(plan.random, reader.rows, variables)
    check_distinct([*terms.labels, *(term.label for term in random)] if random else ())
    learned = [reader.learn_single(source) for source in plan.responses]
    names = list(map(label_of, plan.responses))
    survival = strata = None
    if plan.survival:
        responses, codes = read_survival(learned), np.zeros(nobs)
        if plan.strata is not None:
            strata, column = reader.learn_single(plan.strata)
            codes = column.values
        survival = Survival(len(learned) == 3, strata.scale.levels if strata else ())
        response = np.array([*(values for _, values in responses), codes])
        names.append("stratum")
    else:
        classes = "classes" in accepts
        responses = [read_response(*each, model=model, classes=classes) for each in learned]
        response = np.array([values for _, values in responses]).reshape(len(responses), nobs)
    offsets = [_offset(*reader.learn_single(source)) for source in plan.offsets]
    shifts = [values for _, values in offsets] + (
        [] if all_offsets is None else [all_offsets[used]]
    )
    reader.check_last_row(used, [*response[:2], *parametric.values[:2]])
    table.forget()
    labelled = len(responses) == 1 and responses[0][0].scale.kind == "factor"
    return DesignFrame(
        formula=formula,
        index=table.index,
        used=used,
        dropped=dropped,
        response=response,
        response_names=tuple(names),
        response_levels=responses[0][0].scale.levels if labelled else None,
        response_ordered=labelled and responses[0][0].scale.ordered,
        survival=survival,
        weights=None if all_weights is None else all_weights[used],
        offset=np.sum(shifts, axis=0) if shifts else None,
        intercept=plan.intercept,
        parametric=parametric.values,
        parametric_names=parametric.names,
        parametric_terms=parametric.terms,
        covariates=covariates,
        variables=variables,
        terms=terms,
        random=random,
        notes=tuple(dict.fromkeys(plan.notes)),
        pair_search=None if plan.search is None else lay_out_search(plan.search, reader.rows),
        encoder=Encoder(
            variables.names,
            recipes,
            parametric.design,
            tuple(recipe for recipe, _ in offsets),
            tuple(recipe for recipe, _ in responses),
            weights_column,
            offset_column,
            needs_offset=all_offsets is not None,
            survival=plan.survival,
            strata=strata,
            allows_unseen=model != "graph",
        ),
        _table=table,
    )


def check_options(model: str, missing: str, context: Any) -> None:
    check_choice("model", model, MODELS)
    keeping = "pairwise" if model == "graph" else "level"
    check_choice("missing", missing, ("auto", "drop", keeping, "raise"))
    if not isinstance(context, Mapping | None):
        raise OptionError('context must be a dict of names, as in context={"f": f}.')


class _Reader:
    """Reads a plan's columns: plain numbers in bulk, and all else one variable at a time."""

    def __init__(self, plan: Plan, table: Table, context: Mapping[str, Any]) -> None:
        self._plan, self._table, self._context = plan, table, context
        self._used: Bools | None = None
        self._responses = set(plan.responses)
        self._factors: list[Column] = []
        self._groupings = {plan.strata, *(term.grouping for term in plan.random)}
        self._sources: list[Any] = plan.variables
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
        self,
        weights: Floats | None,
        given: dict[str, Floats | None],
        missing: str,
        model: str,
        partial_responses: bool,
    ) -> tuple[Bools, dict[str, int]]:
        plan = self._plan
        essential = plan.essential
        given = {"weights": weights, **given}
        others = [*(self._sources[row] for row in self._others), *itertools.chain(*plan.parametric)]
        for source in dict.fromkeys([*essential, *others]):
            if isinstance(source, str):
                misreads.check_text(self._table.column(source))
        if partial_responses and missing != "raise":
            essential = essential[len(plan.responses) :]
            sums = [np.sum([v for _, v in self._inputs([y])], axis=0) for y in plan.responses]
            given["every response"] = np.fmax.reduce(sums)
        used, dropped = choose_rows(
            self._table,
            [*self._inputs(essential), *((n, v) for n, v in given.items() if v is not None)],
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
        recipe, column = learn_recipe(
            source, self._table, self._used, self._context, grouping=source in self._groupings
        )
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
