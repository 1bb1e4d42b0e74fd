"""What a formula needs of a table, known from the columns' names alone."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from addmod.arrays import Bools
from addmod.errors import FormulaError, OptionError
from addmod.formula.build import check_options
from addmod.formula.expressions import Source, label_of, names_in
from addmod.formula.functions import LEARNING, table_name
from addmod.formula.plan import Plan, make_plan
from addmod.formula.recipes import require_columns
from addmod.formula.rows import read_weights
from addmod.formula.syntax import read_formula
from addmod.formula.tables import Table
from addmod.formula.wording import shorten


@dataclass(frozen=True)
class RowRule:
    """Which rows are used. Unlike `choose_rows`, it lets a partition lose all of its own."""

    essential: tuple[str, ...]  # the columns behind the response, offsets and weights
    covariates: tuple[str, ...]
    optional: frozenset[str]  # the covariates whose gaps drop no row
    weights: str | None
    missing: str

    @property
    def columns(self) -> tuple[str, ...]:
        return self.essential + self.covariates

    def stages(self, table: Table) -> tuple[Bools, Bools, Bools]:
        """The rows with weight; of those, the ones with a response; of those, the used ones."""
        weights = read_weights(self.weights, table)[0]
        weighted = np.ones(len(table), bool) if weights is None else weights != 0
        answered = weighted & _complete(table, self.essential)
        required = (name for name in self.covariates if name not in self.optional)
        return weighted, answered, answered & _complete(table, required)

    def used(self, table: Table) -> Bools:
        return self.stages(table)[2]


def _complete(table: Table, names: Iterable[str]) -> Bools:
    gaps = np.zeros(len(table), bool)
    for name in names:
        gaps |= np.isnan(table.column(name).values)
    return ~gaps


@dataclass(frozen=True)
class Needs:
    rule: RowRule
    sources: tuple[Source, ...]  # every variable
    pairs: tuple[tuple[Source, Source], ...]  # a variable, and one that it is crossed with
    parametric: tuple[Source, ...]
    groupings: frozenset[Source]  # the factors of random effects
    chosen: list[str]  # the columns that only a wildcard asks for
    context: Mapping[str, Any]


def find_needs(
    formula: str,
    table: Table,
    *,
    model: str,
    weights: Any = None,
    offset: Any = None,
    missing: str = "auto",
    context: Mapping[str, Any] | None = None,
    **options: Any,
) -> Needs:
    """The arguments are `build_frame`'s. What partitions cannot do is refused at once."""
    check_options(model, missing, context)
    context = context or {}
    for option, name in {"weights": weights, "offset": offset}.items():
        if not isinstance(name, str | None):
            raise OptionError(
                f"With a Dask DataFrame, {option} must be the name of one of its columns."
            )
        require_columns(table, [] if name is None else [name])
    options |= {"model": model, "context": context, "weights": weights, "offset": offset}
    plan = make_plan(read_formula(formula), table, **options)
    if plan.survival:
        raise FormulaError(
            "Cox's model compares each event with all rows at risk, and so cannot take a Dask "
            "DataFrame. Call .compute() first."
        )
    parametric = tuple(dict.fromkeys(itertools.chain(*plan.parametric)))
    leading = [*plan.essential, *([] if weights is None else [weights])]
    sources = tuple(dict.fromkeys([*leading, *plan.variables, *parametric]))
    _refuse_local_smoothers(plan)
    _refuse_learning(sources, context)
    essential = _columns(leading, table)
    others = tuple(name for name in _columns(sources, table) if name not in essential)
    optional = {"level": others, "auto": plan.optional_columns}.get(missing, ())
    rule = RowRule(essential, others, frozenset(optional), weights, missing)
    groupings = frozenset(term.grouping for term in plan.random)
    pairs = tuple(dict.fromkeys(_pairs(plan)))
    return Needs(rule, sources, pairs, parametric, groupings, plan.chosen_columns, context)


def _columns(sources: Iterable[Source], table: Table) -> tuple[str, ...]:
    return tuple(dict.fromkeys(n for source in sources for n in names_in(source) if n in table))


def _pairs(plan: Plan) -> Iterable[tuple[Source, Source]]:
    for group in plan.groups:
        if group.atom.by is not None:
            yield from itertools.product(group.sources, [group.atom.by])
        elif group.atom.kind == "ti":
            yield from itertools.permutations(group.sources, 2)


def _refuse_local_smoothers(plan: Plan) -> None:
    for group in plan.groups:
        if (bs := group.options.bs) not in (None, "cr", "cc", "linear", "surface"):
            name = f'bs="{bs}"' if isinstance(bs, str) else "your own smoother"
            raise FormulaError(
                f"s({shorten(label_of(group.sources[0]))}) uses {name}, which needs all rows at "
                'once, and so cannot take a Dask DataFrame. Use bs="cr", or call .compute() first.'
            )


def _refuse_learning(sources: Iterable[Source], context: Mapping[str, Any]) -> None:
    for source in sources:
        for function in () if isinstance(source, str) else source.functions:
            if table_name(function) in LEARNING and not callable(context.get(function)):
                raise FormulaError(
                    f"{function}() in {shorten(label_of(source))} learns from all rows at once, "
                    "and so cannot take a Dask DataFrame. Compute it as a column first, or write "
                    "s(x, keep=True) for a curve."
                )
