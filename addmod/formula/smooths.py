"""Lay out the smooth and random terms, once it is known which variables are factors."""

from __future__ import annotations

import ast
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from addmod import limits
from addmod.formula.columns import Scale
from addmod.formula.expressions import Source, as_source, called, label_of
from addmod.formula.functions import FACTORS, table_name
from addmod.formula.options import SmoothOptions
from addmod.formula.parametric import check_distinct
from addmod.formula.plan import Group, Plan, Random, Search
from addmod.formula.syntax import has_wildcard
from addmod.formula.terms import PairSearch, RandomTerm, Terms, Variables
from addmod.formula.wording import quote

# A pair's basis gives no more levels than this a column, and the work is cubic in the columns.
_MOST_PAIRED_LEVELS, _MOST_PAIR_COLUMNS = 150, 10_000
# For each level of a random term. Correlated effects have half the square of this as parameters.
_MOST_RANDOM_COLUMNS = 50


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
            _check_pair_size(group.options, own, variables)
        if atom.kind in ("ti", "surface"):
            call = "ti" if atom.kind == "ti" else "s"
            labels.append(f"{call}({variables.names[own[0]]}, {variables.names[own[1]]})")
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
        for term in np.flatnonzero(np.isin(rows_of_terms, list(variables.levels)) & (partner < 0)):
            own_options = _for_factor(list(options)[chosen[term]], variables.scale(variable[term]))
            chosen[term] = options.setdefault(own_options, len(options))
    return Terms(
        tuple(labels), rows_of_terms, partner, by_row, level_code, chosen, tuple(options), left > 0
    )


def _for_factor(options: SmoothOptions, scale: Scale) -> SmoothOptions:
    ordered = scale.ordered or scale.kind == "boolean"
    return SmoothOptions(keep=options.keep, shape=options.shape if ordered else ())


def _check_group(group: Group, own: list[int], by: int, variables: Variables) -> None:
    atom = group.atom
    if by >= 0 and by in own:
        raise atom.token.error("by= must name another variable than the smooth's own.")
    if not variables.scales:
        return
    if by >= 0 and variables.scale(by).kind == "date":
        raise atom.token.error("by= takes a factor or a number. For dates, write by=C(day).")
    row = next((row for row in own if row in variables.levels), None)
    if row is None or atom.kind == "ti":
        return
    factor = quote(variables.names[row])
    if atom.kind == "surface":
        raise atom.token.error(
            f'{factor} is a factor. For a curve per level, write s(x, by=g) or s(x, g, bs="fs").'
        )
    if by >= 0:
        raise atom.token.error(
            f"{factor} is a factor, so it has no curve to vary. Write the interaction as ti(a, b)."
        )
    options, applied = group.options, _for_factor(group.options, variables.scale(row))
    if has_wildcard(atom) or atom.margin is not None or options.bs == "linear":
        return
    if options.shape != applied.shape:
        raise atom.token.error(
            f"The levels of {factor} have no order, so shape= does not apply. Make it an ordered "
            "Categorical."
        )
    if replace(options, fx=False) != applied:
        raise atom.token.error(
            f"{factor} is a factor, so only keep= and shape= apply. Remove the other options, or "
            "convert the column to numbers."
        )


def _check_pair_size(options: SmoothOptions, own: list[int], variables: Variables) -> None:
    knots, columns = (options.k, options.partner_k or options.k), 1
    label = f"ti({', '.join(variables.names[row] for row in own)})"
    for row, k in zip(own, knots):
        levels, name = len(variables.scale(row).levels), variables.names[row]
        remedy = f"Merge rare levels, or use a random effect such as (1 + x | {name})."
        what = f"The number of levels of {quote(name)} in {label}"
        limits.check_limit(levels, _MOST_PAIRED_LEVELS, what, remedy)
        columns *= levels or k or 1
    what = f"The number of products in {label}"
    limits.check_limit(columns, _MOST_PAIR_COLUMNS, what, "Lower k, or merge rare levels.")


def lay_out_search(search: Search, rows: Mapping[Source, int]) -> PairSearch:
    known = (sorted(map(rows.__getitem__, p)) for p in search.skipped if set(p) <= rows.keys())
    return PairSearch(
        tuple(rows[source] for source in search.anchors),
        tuple(rows[source] for source in search.sources),
        tuple(dict.fromkeys((first, second) for first, second in known)),
        search.options,
    )


def lay_out_random(
    written: list[Random], rows: Mapping[Source, int], variables: Variables
) -> tuple[RandomTerm, ...]:
    terms = tuple(_random_term(random, rows, variables) for random in written)
    seen: set[tuple[frozenset[Source], str]] = set()
    for random, term in zip(written, terms):
        if len(variables.levels[term.variable]) < 2:
            raise random.atom.token.error(
                f"{quote(term.group)} has one level, so nothing can vary between its levels."
            )
        for name in term.names if random.curve is None else ():
            if (frozenset(random.factors), name) in seen:
                raise random.atom.token.error(
                    f"{quote(term.group)} has the random effect {quote(name)} twice. "
                    "For a slope without an intercept, write (0 + x | g)."
                )
            seen.add((frozenset(random.factors), name))
    return terms


def _random_term(random: Random, rows: Mapping[Source, int], variables: Variables) -> RandomTerm:
    intercept, sources, correlated = random.effects
    slopes: list[tuple[int, int, str]] = []  # the row, the level and the name of each
    has_constant = intercept
    for row in (rows[source] for source in sources):
        name, levels = variables.names[row], variables.scale(row).levels
        if not levels:
            slopes.append((row, -1, name))
            continue
        prefix, first = ("T.", 1) if has_constant else ("", 0)
        slopes += [(row, i, f"{name}[{prefix}{levels[i]}]") for i in range(first, len(levels))]
        has_constant = True
    group = ":".join(map(label_of, random.factors))
    if random.atom.kind == "random":
        effects = " + ".join([str(int(intercept)), *map(label_of, sources)])
        label = f"({effects} {'|' if correlated else '||'} {group})"
    else:
        label = f"s({', '.join(map(label_of, random.atom.sources))})"
    limits.check_limit(
        random.k or intercept + len(slopes),
        _MOST_RANDOM_COLUMNS,
        f"The number of effects for each level in {label}",
        "Lower k." if random.k else "For an effect of each pair of levels, write (1 | f:g).",
    )
    return RandomTerm(
        label,
        group,
        rows[random.grouping],
        names=(*["Intercept"] * intercept, *(name for _, _, name in slopes)),
        intercept=intercept,
        slopes=tuple(row for row, _, _ in slopes),
        slope_levels=tuple(level for _, level, _ in slopes),
        correlated=correlated,
        curve=-1 if random.curve is None else rows[random.curve],
        k=random.k,
    )


def missing_main_effects(
    plan: Plan, rows: Mapping[Source, int], variables: Variables
) -> list[tuple[Source, ...]]:
    """The by= factors that need a parametric term, since each level's curve is centred."""
    factors = [g.atom.by for g in plan.groups if g.atom.by is not None]
    factors = [by for by in dict.fromkeys(factors) if rows[by] in variables.levels]
    if not factors:
        return []
    alone = [term[0] for term in plan.parametric if len(term) == 1]
    alone += [s for g in plan.groups if g.atom.kind == "s" and g.atom.by is None for s in g.sources]
    # A plain column beside by=factor(k) may be a number, and is then no main effect of the factor.
    present = {*alone, *(_without_coding(source) for source in alone)}
    recoded = {_without_coding(source) for source in alone if not isinstance(source, str)}
    return [(by,) for by in factors if by not in present and _without_coding(by) not in recoded]


def _without_coding(source: Source) -> Source:
    """g, for C(g, Sum), factor(g) or relevel(g, "b")."""
    if isinstance(source, str) or not isinstance(source.tree, ast.Call) or not source.tree.args:
        return source
    if table_name(called(source.tree) or "") not in set(FACTORS) - {"interaction"}:
        return source
    return _without_coding(as_source(source.tree.args[0]))
