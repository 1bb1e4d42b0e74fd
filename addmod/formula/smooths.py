"""Lay out the smooth terms, once it is known which variables are factors."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from addmod import limits
from addmod.formula.expressions import Source, label_of
from addmod.formula.options import SmoothOptions
from addmod.formula.parametric import check_distinct
from addmod.formula.plan import Group, Plan
from addmod.formula.syntax import has_wildcard
from addmod.formula.terms import Terms, Variables
from addmod.formula.wording import quote


def lay_out_terms(groups: list[Group], rows: Mapping[Source, int], variables: Variables) -> Terms:
    """One term for each variable of each group, times the levels of its by= factor."""
    labels: list[str] = []
    variable: list[int] = []
    shared = []  # for each stretch of terms: its length, partner, by, level, option and side
    options: dict[SmoothOptions, int] = {}
    for group in groups:
        atom = group.atom
        own = [rows[source] for source in group.sources]
        by = -1 if atom.by is None else rows[atom.by]
        _check_group(group, own, by, variables)
        option = options.setdefault(group.options, len(options))
        if atom.kind == "ti":
            labels.append(f"ti({variables.names[own[0]]}, {variables.names[own[1]]})")
            variable.append(own[0])
            shared.append((1, own[1], -1, -1, option, group.left))
            continue
        names = variables.names
        bare = [f"s({names[i]})" for i in own] if atom.kind == "s" else [names[i] for i in own]
        count = len(labels) + len(own) * max(1, len(variables.scale(by).levels))
        limits.check_limit(count, limits.SMOOTH_TERMS, "The number of smooth terms", "Use fewer.")
        if by in variables.levels:
            for row, label in zip(own, bare):
                for code, level in enumerate(variables.levels[by]):
                    labels.append(f"{label}:{names[by]}[{level}]")
                    variable.append(row)
                    shared.append((1, -1, by, code, option, group.left))
        else:
            labels += bare if by < 0 else [f"{label}:{names[by]}" for label in bare]
            variable += own
            shared.append((len(own), -1, by, -1, option, group.left))
    check_distinct(labels)
    table = np.array(shared, dtype=np.int64).reshape(-1, 6).T
    partner, by_row, level_code, chosen, left = np.repeat(table[1:], table[0], axis=1)
    rows_of_terms = np.array(variable, dtype=np.int64)
    if variables.levels:  # The options of a curve, as in s(., k=5), pass a factor by.
        for term in np.flatnonzero(np.isin(rows_of_terms, list(variables.levels))):
            keep = list(options)[chosen[term]].keep
            chosen[term] = options.setdefault(SmoothOptions(keep=keep), len(options))
    return Terms(
        tuple(labels), rows_of_terms, partner, by_row, level_code, chosen, tuple(options), left > 0
    )


def _check_group(group: Group, own: list[int], by: int, variables: Variables) -> None:
    atom = group.atom
    if by >= 0 and by in own:
        raise atom.token.error("by= must name another variable than the smooth's own.")
    if not variables.scales:
        return
    if by >= 0 and variables.scale(by).kind == "date":
        raise atom.token.error("by= takes a factor or a number, and this is a date.")
    factor = next((quote(variables.names[row]) for row in own if row in variables.levels), None)
    if factor is None:
        return
    if atom.kind == "ti":
        raise atom.token.error(f"{factor} is a factor. For a curve per level, write s(x, by=g).")
    if by >= 0:
        raise atom.token.error(
            f"{factor} is a factor, so it has no curve to vary. Write the interaction as a:b."
        )
    options = group.options
    curved = options not in (
        SmoothOptions(keep=options.keep),
        SmoothOptions(fx=True, keep=options.keep),
    )
    if curved and atom.kind == "s" and not has_wildcard(atom) and options.bs != "linear":
        raise atom.token.error(
            f"{factor} is a factor, so only keep= applies. Remove the other options, or convert "
            "the column to numbers."
        )


def missing_main_effects(
    plan: Plan, rows: Mapping[Source, int], variables: Variables
) -> list[tuple[Source, ...]]:
    """The by= factors that need a parametric term, since each level's curve is centred."""
    factors = [g.atom.by for g in plan.groups if g.atom.by is not None]
    factors = [by for by in dict.fromkeys(factors) if rows[by] in variables.levels]
    if not factors:
        return []
    present = {label_of(term[0]) for term in plan.parametric if len(term) == 1}
    for group in plan.groups:
        if group.atom.kind == "s" and group.atom.by is None:
            present.update(map(label_of, group.sources))

    coded = {label.partition(",")[0] + ")" for label in present if label.startswith("C(")}
    return [
        (by,)
        for by in factors
        if label_of(by) not in present and f"C({label_of(by)})" not in present | coded
    ]
