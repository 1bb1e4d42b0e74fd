"""The columns of the parametric terms."""

from __future__ import annotations

import ast
import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from addmod import limits
from addmod.arrays import Floats
from addmod.errors import FormulaError
from addmod.formula.columns import Column
from addmod.formula.contrasts import coding
from addmod.formula.expressions import Source, as_source, called, label_of
from addmod.formula.from_formulaic import Block, full_rank_blocks
from addmod.formula.recipes import Recipe
from addmod.formula.tables import Table
from addmod.formula.wording import listing, quote
from addmod.records import storable

MISSING_LEVEL = "missing"
# A factor with more levels is eliminated from the fit, and gets no column for each.
MOST_DENSE_LEVELS = 60
# Of one term, where codes cannot stand for them. A fit's work is cubic in their number.
_MOST_DUMMIES = 5_000


@storable("parametric_factor")
@dataclass(frozen=True)
class Factor:
    """One variable of the parametric terms, numeric or categorical."""

    recipe: Recipe
    contrast: Floats | int = 0  # a matrix, or the reference level
    fill: Floats | None = None  # what stands for a missing value, where the fit had some
    # Those of a large factor's coefficients. Its one column then holds the codes of its levels.
    level_names: tuple[str, ...] = ()

    @property
    def level_count(self) -> int:
        return len(self.recipe.scale.levels) + (self.fill is not None)

    def width(self, reduced: bool) -> int:
        own = len(self.recipe.scale.levels) or len(self.recipe.parts) or 1
        return 1 if self.level_names else own + (self.fill is not None) - reduced

    def columns(self, values: Floats, reduced: bool) -> Floats:
        values = np.atleast_2d(values)
        categorical = bool(self.recipe.scale.levels)
        if self.fill is None and not categorical:
            return values
        gaps = np.isnan(values[0])
        if self.fill is not None:
            values = np.where(gaps, self.fill[:, None], values)
            if not categorical:
                return np.vstack([values, gaps])
        if self.level_names:
            return values
        if reduced and isinstance(self.contrast, np.ndarray):
            coded = self.contrast.T[:, np.fmax(values[0], 0).astype(int)]
        else:
            codes = np.arange(self.width(False))
            codes = codes[codes != self.contrast] if reduced else codes
            coded = values == codes[:, None]
        return np.where(gaps, np.nan, coded) if self.fill is None and gaps.any() else coded


@storable("parametric_design")
@dataclass(frozen=True)
class Design:
    """Makes the parametric columns of any rows."""

    factors: tuple[Factor, ...] = ()
    blocks: tuple[Block, ...] = ()

    def apply(self, table: Table) -> Floats:
        return self.assemble([factor.recipe.apply(table) for factor in self.factors], len(table))

    def assemble(self, values: Sequence[Floats], rows: int) -> Floats:
        widths = _widths(self.factors, self.blocks)
        _check_size(sum(widths), rows)
        out = np.empty((sum(widths), rows))
        start = 0
        for block, width in zip(self.blocks, widths):
            product, *others = (self.factors[i].columns(values[i], reduced) for i, reduced in block)
            for other in others:  # The first factor varies fastest, as in statsmodels.
                product = (other[:, None] * product).reshape(len(other) * len(product), rows)
            out[start : start + width] = product
            start += width
        return out


@dataclass(frozen=True)
class Parametric:
    design: Design
    values: Floats
    names: tuple[str, ...]
    terms: dict[str, slice]
    notes: tuple[str, ...]


def learn_parametric(
    terms: list[tuple[Source, ...]],
    learn: Callable[[Source], tuple[Recipe, Column]],
    *,
    rows: int,
    intercept: bool,
    context: Mapping[str, Any],
    takes_codes: bool = False,
) -> Parametric:
    terms = sorted(terms, key=len)
    place = {source: i for i, source in enumerate(dict.fromkeys(itertools.chain(*terms)))}
    learned = [learn(_identified(source, terms, intercept)) for source in place]
    described = [_describe(recipe, column, context) for recipe, column in learned]
    factors = tuple(factor for factor, _ in described)
    numbered = [tuple(place[source] for source in term) for term in terms]
    blocks = _blocks(numbered, factors, intercept)
    for i, reduced in _large_factors(blocks, factors, intercept) if takes_codes else ():
        coded = replace(factors[i], level_names=tuple(described[i][1][reduced]))
        factors, own = (*factors[:i], coded, *factors[i + 1 :]), [coded.recipe.label]
        described[i], at = (coded, (own, own)), blocks.index([((i, reduced),)])
        terms.append(terms.pop(at))
        blocks.append(blocks.pop(at))
    for term, its_blocks in zip(terms, blocks):
        limits.check_limit(
            sum(_widths(factors, its_blocks)),
            _MOST_DUMMIES,
            f"The number of columns of {quote(':'.join(map(label_of, term)))}",
            "Merge rare levels, or cross fewer factors. In Cox's model, write strata(g).",
        )
    design = Design(factors, tuple(itertools.chain(*blocks)))
    values = design.assemble([column.values for _, column in learned], rows)
    names: list[str] = []
    spans = {}
    for term, its_blocks in zip(terms, blocks):
        start = len(names)
        for block in its_blocks:
            choices = [described[i][1][reduced] for i, reduced in reversed(block)]
            names += [":".join(reversed(parts)) for parts in itertools.product(*choices)]
        if len(names) > start:
            spans[":".join(map(label_of, term))] = slice(start, len(names))
    check_distinct([*names, *["Intercept"] * intercept])
    return Parametric(design, values, tuple(names), spans, tuple(_notes(factors)))


def _large_factors(
    blocks: list[list[Block]], factors: Sequence[Factor], intercept: bool
) -> list[tuple[int, bool]]:
    """Those that stand alone and have dummies. Their codes come last, in the factors' order."""
    uses = Counter(i for term in blocks for block in term for i, _ in block)
    alone = sorted(term[0][0] for term in blocks if len(term) == 1 and len(term[0]) == 1)
    return [
        (i, reduced)
        for i, reduced in alone
        if uses[i] == 1 and reduced == intercept and isinstance(factors[i].contrast, int)
        if factors[i].level_count > MOST_DENSE_LEVELS
    ]


def _notes(factors: Sequence[Factor]) -> Iterator[str]:
    if single := [f.recipe.label for f in factors if f.recipe.scale.levels and f.level_count == 1]:
        yield f"No effect can be estimated for a factor with one level: {listing(single)}."
    if filled := [f.recipe.label for f in factors if f.fill is not None]:
        yield f"Missing values have a coefficient of their own in {listing(filled)}."


def _identified(source: Source, terms: list[tuple[Source, ...]], intercept: bool) -> Source:
    """cr() and cc() span the constant, so they are centred where the model has that already."""
    call = None if isinstance(source, str) else source.tree
    if not isinstance(call, ast.Call) or called(call) not in ("cr", "cc"):
        return source
    present = {frozenset(term) for term in [*terms, *[()] * intercept]}
    has_constant = all(term - {source} in present for term in present)
    if not has_constant or any(keyword.arg == "constraints" for keyword in call.keywords):
        return source
    keywords = [*call.keywords, ast.keyword("constraints", ast.Constant("center"))]
    centred: Any = as_source(ast.Call(call.func, call.args, keywords))
    return replace(centred, label=label_of(source))


def _describe(
    recipe: Recipe, column: Column, context: Mapping[str, Any]
) -> tuple[Factor, tuple[list[str], list[str]]]:
    """A factor, and the names of its columns: all of them, and when reduced."""
    label, levels = recipe.label, list(recipe.scale.levels)
    values = np.atleast_2d(column.values)
    gaps = np.isnan(values[0])
    incomplete = bool(gaps.any())
    if not levels:
        names = [f"{label}[{part}]" for part in recipe.parts] or [label]
        if not incomplete:
            return Factor(recipe), (names, names)
        fill = np.zeros(len(values)) if gaps.all() else values[:, ~gaps].mean(axis=1)
        names.append(f"{label}[{MISSING_LEVEL}]")
        return Factor(recipe, fill=fill), (names, names)
    code = np.array([float(len(levels))]) if incomplete else None
    if incomplete:
        levels.append(f"({MISSING_LEVEL})" if MISSING_LEVEL in levels else MISSING_LEVEL)
    suffixes, contrast = coding(recipe.source, recipe.scale, levels, context)
    full = [f"{label}[{level}]" for level in levels]
    return Factor(recipe, contrast, code), (full, [label + suffix for suffix in suffixes])


def _blocks(
    terms: list[tuple[int, ...]], factors: Sequence[Factor], intercept: bool
) -> list[list[Block]]:
    """Each term's blocks. Numeric terms matter to formulaic only where a factor multiplies them."""
    categorical = frozenset(i for i, factor in enumerate(factors) if factor.recipe.scale.levels)
    blocks: dict[tuple[int, ...], list[Block]] = {t: [tuple((i, False) for i in t)] for t in terms}
    if intercept and all(len(term) == 1 for term in terms):
        return [[((i, i in categorical),)] for (i,) in terms]
    numeric_parts = {frozenset(t) - categorical for t in terms if not categorical.isdisjoint(t)}
    coded = tuple(term for term in terms if frozenset(term) - categorical in numeric_parts)
    if coded:
        blocks.update(zip(coded, full_rank_blocks(coded, categorical, intercept)))
    return [blocks[term] for term in terms]


def _widths(factors: Sequence[Factor], blocks: Sequence[Block]) -> list[int]:
    return [math.prod(factors[i].width(reduced) for i, reduced in block) for block in blocks]


def _check_size(columns: int, rows: int) -> None:
    limits.check_memory(
        columns * (8 * rows + 200),
        f"{columns:,} parametric columns of {rows:,} rows",
        "Write s(g) for a factor with many levels, or cross fewer factors.",
    )


def check_distinct(labels: Sequence[str]) -> None:
    if len(set(labels)) < len(labels):
        seen: set[str] = set()
        twice = next(label for label in labels if label in seen or seen.add(label))  # type: ignore[func-returns-value]
        raise FormulaError(f"Two terms would both be called {quote(twice)}. Rename a column.")
