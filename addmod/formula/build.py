"""Join a formula and a table in a design frame."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from functools import partial
from typing import Any

import numpy as np

from addmod.arrays import Bools, Floats
from addmod.errors import DataError, FormulaError, OptionError, check_choice
from addmod.formula.encoder import Encoder
from addmod.formula.frame import DesignFrame
from addmod.formula.misreads import check_alignment, has_selected_rows
from addmod.formula.parametric import check_distinct, learn_parametric
from addmod.formula.plan import MODELS, Plan, make_plan
from addmod.formula.reader import Reader
from addmod.formula.recipes import Recipe
from addmod.formula.responses import read_responses, read_survival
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
from addmod.formula.usable import describe_unusable, unusable_columns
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
    "survival", "classes" and "levels" (codes in place of a large factor's dummies).
    A formula that asks for more is refused. No wildcard takes the
    `reserved` columns, and rows that are False in `rows` count as missing. With
    `partial_responses`, a row stays unless all its responses are missing.
    """
    check_options(model, missing, context)
    if is_dask(data):
        raise DataError(
            "This model cannot take a Dask DataFrame, as am.spam and am.cram can. "
            "Call .compute() on it, or on a sample of it."
        )
    context, parsed, table = context or {}, read_formula(formula), open_table(data)
    check_alignment(table, in_doubt=not has_selected_rows(table))
    all_weights, weights_column = read_weights(weights, table)
    all_offsets, offset_column = read_row_values("offsets", offset, table)
    if offset_column is not None:  # The plan has it among its own offsets.
        all_offsets = None
    plan_without = partial(
        make_plan,
        parsed,
        table,
        model=model,
        context=context,
        weights=weights_column,
        two_column_response=two_column_response,
        offset=offset_column,
        accepts=accepts,
    )
    plan = _usable_plan(plan_without, reserved, table, model)

    reader = Reader(plan, table, context)
    essential = _essential_columns(plan, reader, partial_responses and missing != "raise")
    allowed = None if rows is None else np.where(rows, 0, np.nan)
    given = {"weights": all_weights, "offset": all_offsets, "adjust=": allowed}
    incomplete = reader.incomplete_covariates()
    used, dropped = choose_rows(
        table,
        essential | {name: values for name, values in given.items() if values is not None},
        incomplete,
        optional=_optional_columns(plan, incomplete, missing, model),
        drop_empty=model in ("cca", "graph") and not reader.has_complete_covariate,
        weights=all_weights,
        missing=missing,
        model=model,
    )
    reader.keep_rows(used)
    nobs = reader.covariates.shape[1]

    variables, recipes = reader.finish_covariates()
    if model == "graph":
        _check_nodes(variables)
    terms = lay_out_terms([] if model == "graph" else plan.groups, reader.rows, variables)
    random = lay_out_random(plan.random, reader.rows, variables)
    check_distinct([*terms.labels, *(term.label for term in random)])
    main_effects = [] if model == "cca" else missing_main_effects(plan, reader.rows, variables)
    parametric = learn_parametric(
        plan.parametric + main_effects,
        reader.learn,
        rows=nobs,
        intercept=plan.intercept,
        context=context,
        takes_codes="levels" in accepts,
    )
    left = [reader.learn_single(source) for source in plan.responses]
    if plan.survival:
        response = read_survival(left, reader.learn_single(plan.strata) if plan.strata else None)
    else:
        response = read_responses(left, nobs, model=model, classes="classes" in accepts)
    offsets, total_offset = _offsets(
        plan, reader, None if all_offsets is None else all_offsets[used]
    )
    reader.check_last_row([*response.values[:2], *parametric.values[:2]])
    table.forget()

    return DesignFrame(
        formula=formula,
        index=table.index,
        used=used,
        dropped=dropped,
        response=response.values,
        response_names=response.names,
        response_levels=response.scale.levels if response.scale.kind == "factor" else None,
        response_ordered=response.scale.ordered,
        survival=response.survival,
        weights=None if all_weights is None else all_weights[used],
        offset=total_offset,
        intercept=plan.intercept,
        parametric=parametric.values,
        parametric_names=parametric.names,
        parametric_terms=parametric.terms,
        covariates=reader.covariates,
        variables=variables,
        terms=terms,
        random=random,
        pair_search=None if plan.search is None else lay_out_search(plan.search, reader.rows),
        notes=tuple(
            dict.fromkeys([*plan.notes, *reader.notes(model != "graph"), *parametric.notes])
        ),
        encoder=Encoder(
            variables.names,
            recipes,
            parametric.design,
            offsets,
            response.recipes,
            weights_column,
            offset_column,
            needs_offset=all_offsets is not None,
            survival=plan.survival,
            strata=response.strata,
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


def _usable_plan(
    plan_without: partial[Plan], reserved: Collection[str], table: Table, model: str
) -> Plan:
    """The plan in which wildcards pass over the columns that cannot be used."""
    plan = plan_without(reserved=reserved)
    if not len(table):
        raise DataError("The data have no rows.")
    unusable = unusable_columns(plan.chosen_columns, table, ranked=model == "graph")
    if table.names[-1] in unusable or table.names[-1] in plan.named:
        check_alignment(table, in_doubt=True)
    if not unusable:
        return plan
    notes = describe_unusable(unusable)
    try:
        plan = plan_without(reserved=[*reserved, *unusable])
    except FormulaError as error:
        raise DataError(" ".join([*notes, str(error)])) from None
    plan.notes += notes
    return plan


def _essential_columns(plan: Plan, reader: Reader, partial_responses: bool) -> dict[str, Floats]:
    if not partial_responses:
        return reader.inputs(plan.essential)
    responses = [np.sum([*reader.inputs([source]).values()], axis=0) for source in plan.responses]
    others = reader.inputs(plan.essential[len(responses) :])
    return {"every response": np.fmax.reduce(responses), **others}


def _optional_columns(
    plan: Plan, columns: Collection[str], missing: str, model: str
) -> Collection[str]:
    """Those of the covariates' columns whose gaps drop no row."""
    if missing in ("drop", "raise") or not columns:
        return ()
    return plan.optional_columns if missing == "auto" and model != "graph" else columns


def _offsets(
    plan: Plan, reader: Reader, given: Floats | None
) -> tuple[tuple[Recipe, ...], Floats | None]:
    """The recipes of the offsets that the table holds, and the sum of all offsets."""
    learned = [reader.learn_single(source) for source in plan.offsets]
    for _, column in learned:
        if column.scale.kind not in ("number", "duration"):
            held = column.scale.description
            raise DataError(f"The offset {quote(column.name)} must hold numbers, not {held}.")
    parts = [column.values for _, column in learned] + ([] if given is None else [given])
    return tuple(recipe for recipe, _ in learned), np.sum(parts, axis=0) if parts else None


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
