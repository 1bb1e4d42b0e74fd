"""How one variable is made from a table's columns: learned in the fit, repeated on new rows."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from addmod import limits
from addmod.arrays import Bools, Floats
from addmod.errors import DataError, FormulaError
from addmod.formula.columns import NUMBER, Column, Scale, as_dates, as_factor, conform, read_column
from addmod.formula.evaluation import evaluate
from addmod.formula.expressions import Expression, Source, called, label_of
from addmod.formula.functions import CONSTANTS, FACTORS, State, table_name
from addmod.formula.misreads import absent_column
from addmod.formula.tables import Table
from addmod.formula.wording import quote, shorten
from addmod.records import storable

# An expression takes any labels as its input. Only its result must have the fitted levels.
LABELS = Scale("factor")


@storable("recipe")
@dataclass(frozen=True)
class Recipe:
    source: Source
    scale: Scale = NUMBER
    parts: tuple[str, ...] = ()  # the columns of a basis such as poly(x, 2)
    inputs: dict[str, Scale] = field(default_factory=dict)
    constants: dict[str, Any] = field(default_factory=dict)
    functions: dict[str, Any] = field(default_factory=dict)  # the user's; None until handed over
    states: dict[int, State] = field(default_factory=dict)

    @property
    def label(self) -> str:
        return label_of(self.source)

    def apply(self, table: Table, *, allow_unseen: bool = False) -> Floats:
        """The variable on new rows, with NaN where a column that it needs is missing."""
        if isinstance(self.source, str):
            require_columns(table, [self.source])
            values = conform(
                table.column(self.source), self.scale, allow_unseen=allow_unseen
            ).values
            check_no_infinity(self.source, values, table)
            return values
        for name, function in self.functions.items():
            if function is None:
                raise FormulaError(
                    f"{shorten(self.label)} needs your function {name}(), which is not saved "
                    f"with a model. Load the model with context={{{quote(name)}: {name}}}."
                )
        require_columns(table, self.inputs)
        columns = [
            as_factor(table.column(name)) if scale == LABELS else conform(table.column(name), scale)
            for name, scale in self.inputs.items()
        ]
        parts, column = _compute(self, columns, table, None)
        if parts != self.parts:
            raise DataError(f"{shorten(self.label)} gives other columns than it did in the fit.")
        return conform(column, self.scale, allow_unseen=allow_unseen).values

    def with_functions(self, context: Mapping[str, Any]) -> Recipe:
        return replace(self, functions={name: context.get(name) for name in self.functions})


def learn_recipe(
    source: Source,
    table: Table,
    used: Bools | None,
    context: Mapping[str, Any],
    *,
    all_rows: bool = True,
    grouping: bool = False,
) -> tuple[Recipe, Column]:
    """A variable's recipe, and its values on the used rows (None: all).

    Unless the table holds `all_rows`, an expression may name a level that it lacks. A `grouping`,
    of strata or of a random effect, may have any number of levels.
    """

    def read(name: str) -> Column:
        return table.column(name) if used is None else table.column(name).take(used)

    if isinstance(source, str):
        column = _seen(as_dates(read(source)), grouping)
        check_no_infinity(source, column.values, table, used)
        return Recipe(source, column.scale), column
    columns = [read(name) for name in source.names if name in table]
    functions = {f: context[f] for f in source.functions if callable(context.get(f))}
    as_labels = _made_factors(source)
    if not functions:  # The user's own functions get text as it is.
        columns = [c if c.name in as_labels else as_dates(c) for c in columns]
    as_labels |= {c.name for c in columns if c.scale.kind == "factor" and not c.scale.ordered}
    constants = {name for name in source.names if name not in table}
    if "C" in source.functions:
        constants |= _names_in_levels(source, context)
    known = {name: context[name] if name in context else CONSTANTS[name] for name in constants}
    draft = Recipe(
        source,
        inputs={c.name: LABELS if c.name in as_labels else c.scale for c in columns},
        constants={name: _constant(name, known[name]) for name in sorted(known)},
        functions=functions,
    )
    parts, column = _compute(draft, columns, table, used, fitting=all_rows)
    column = _seen(column, grouping)
    return replace(draft, scale=column.scale, parts=parts), column


def _made_factors(source: Expression) -> set[str]:
    """The columns that the expression only takes as labels, as factor(g) does."""
    call = source.tree
    if not isinstance(call, ast.Call) or table_name(called(call) or "") not in FACTORS:
        return set()
    return {node.id for node in call.args if isinstance(node, ast.Name)}


def _names_in_levels(source: Expression, context: Mapping[str, Any]) -> set[str]:
    """The constants in C(g, levels=...), which are not among the expression's own names."""
    keywords = [node for node in ast.walk(source.tree) if isinstance(node, ast.keyword)]
    nodes = [node for k in keywords if k.arg == "levels" for node in ast.walk(k.value)]
    return {node.id for node in nodes if isinstance(node, ast.Name) and node.id in context}


def _seen(column: Column, grouping: bool) -> Column:
    column = column.with_seen_levels()
    if column.scale.kind in ("factor", "boolean") and not column.scale.levels:
        return Column(column.name, column.values)
    limits.check_limit(
        0 if grouping else len(column.scale.levels),
        limits.FACTOR_LEVELS,
        f"The number of levels of {quote(column.name)}",
        "Merge rare levels, or leave the column out.",
    )
    return column


def _constant(name: str, value: Any) -> Any:
    """A value from the context, as a copy that can be saved."""
    single = not pd.api.types.is_list_like(value)
    some = islice([value] if single else value, limits.FACTOR_LEVELS + 1)
    items = [x.item() if isinstance(x, np.generic | np.ndarray) and not x.ndim else x for x in some]
    plain = all(item is None or isinstance(item, str | int | float) for item in items)
    if not plain or isinstance(value, Mapping) or len(items) > limits.FACTOR_LEVELS:
        raise FormulaError(
            f"{quote(name)} in context= must be a number, a string or a list of them, unless it "
            "is called. Values that belong to rows go in the data, as a column."
        )
    return items[0] if single else items


def _compute(
    recipe: Recipe,
    columns: list[Column],
    table: Table,
    used: Bools | None,
    *,
    fitting: bool = False,
) -> tuple[tuple[str, ...], Column]:
    """Evaluate an expression on the rows where all of its columns are present."""
    assert isinstance(recipe.source, Expression)
    label = recipe.label
    complete = ~np.logical_or.reduce([np.isnan(column.values) for column in columns])
    count = int(np.count_nonzero(complete))
    if count == 0:
        shape = (len(recipe.parts),) if recipe.parts else ()
        return recipe.parts, Column(label, np.full((*shape, len(complete)), np.nan), recipe.scale)
    for column in columns:
        check_no_infinity(column.name, column.values, table, used)
    whole, columns = count == len(complete), [column.as_shown() for column in columns]
    values = {**recipe.constants, **{c.name: c if whole else c.take(complete) for c in columns}}
    result = evaluate(
        recipe.source.tree, label, values, recipe.functions, recipe.states, fitting=fitting
    )
    parts, column = _as_column(label, result, count)
    if not np.isfinite(column.values).all():
        flat = np.atleast_2d(column.values)
        part, row = np.argwhere(~np.isfinite(flat))[0]
        rows = np.flatnonzero(complete) if used is None else np.flatnonzero(used)[complete]
        inputs = ", ".join(
            f"{shorten(c.name)} = {c.scale.display(c.values[complete][row : row + 1])[0]}"
            for c in columns[:3]
        )
        raise DataError(
            f"{shorten(label)} is {'undefined' if np.isnan(flat[part, row]) else 'infinite'} in "
            f"{table.row_name(rows[row])}, where {inputs}. Change the expression (log1p takes "
            "zeros), or remove such rows."
        )
    if whole:
        return parts, column
    padded = np.full((*column.values.shape[:-1], len(complete)), np.nan)
    padded[..., complete] = column.values
    return parts, Column(label, padded, column.scale)


def _as_column(label: str, result: Any, count: int) -> tuple[tuple[str, ...], Column]:
    if isinstance(result, np.ndarray) and result.ndim == 2 and result.dtype.kind in "fiub":
        result = {str(i): column for i, column in enumerate(result.T)}
    parts: tuple[str, ...] = ()
    if isinstance(result, dict) and result:
        parts, result = tuple(result), Column(label, np.array(list(result.values()), dtype=float))
    elif isinstance(result, np.ndarray) and result.ndim == 1:
        result = read_column(label, result)
    if not isinstance(result, Column) or result.values.shape[-1] != count:
        raise DataError(f"{shorten(label)} must give one value for each row.")
    return parts, replace(result, name=label)


def require_columns(table: Table, names: Iterable[str]) -> None:
    for name in names:
        if name not in table:
            raise DataError(absent_column(table, name))


def check_no_infinity(name: str, values: Floats, table: Table, used: Bools | None = None) -> None:
    infinite = np.isinf(values)
    if infinite.any():
        row = int(infinite.argmax())
        place = table.row_name(row if used is None else np.flatnonzero(used)[row])
        raise DataError(
            f"{quote(name)} is infinite in {place}. Correct the value, or set it to NaN if it "
            "is missing."
        )
