"""Give each term of a formula its role in the model. Only the columns' names are needed."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, NamedTuple

from addmod.errors import FormulaError
from addmod.formula.algebra import Term
from addmod.formula.expressions import Source, call_of, called, label_of, names_in
from addmod.formula.functions import BASES, FACTORS, table_name
from addmod.formula.misreads import misread_header
from addmod.formula.options import SmoothOptions
from addmod.formula.resolver import Resolver
from addmod.formula.syntax import (
    Atom,
    Effects,
    Formula,
    atoms_in,
    has_wildcard,
)
from addmod.formula.tables import Table
from addmod.formula.wording import shorten

_SHAPES = {
    "graph": "has no left side, so it describes a graph: use am.graph()",
    "cca": "has s() on the left, so it describes a canonical correlation: use am.cca()",
    "cram": "has several responses: use am.cram(), or a binomial family for "
    "cbind(successes, failures)",
    "spam": 'has a response: use am.spam(). A graph\'s formula has no left side, as in "~ ."',
}
_SHAPES_OF_MODEL = {
    "spam": ("spam",),
    "rkhs": ("spam",),
    "cram": ("spam", "cram"),
    "cca": ("spam", "cram", "cca"),
    "graph": ("graph",),
    "adjust": ("graph",),  # the right side of a regression, alone
}
MODELS = tuple(_SHAPES_OF_MODEL)


class Group(NamedTuple):
    """Smooths, or a graph's nodes, that were written as one atom."""

    atom: Atom
    sources: list[Source]  # one for each term, or the two variables of ti() or of a surface
    options: SmoothOptions
    left: bool


class Random(NamedTuple):
    atom: Atom
    factors: tuple[Source, ...]  # whose combinations are the levels
    effects: Effects
    curve: Source | None = None
    k: int | None = None

    @property
    def grouping(self) -> Source:
        return _combined(self.factors)

    @property
    def sources(self) -> list[Source]:
        return [self.grouping, *self.effects.slopes, *([] if self.curve is None else [self.curve])]


class Search(NamedTuple):
    anchors: list[Source]
    sources: list[Source]
    skipped: list[tuple[Source, ...]]
    options: SmoothOptions


@dataclass
class Plan:
    responses: list[Source] = field(default_factory=list)
    offsets: list[Source] = field(default_factory=list)
    parametric: list[tuple[Source, ...]] = field(default_factory=list)
    groups: list[Group] = field(default_factory=list)
    intercept: bool = True
    named: set[str] = field(default_factory=set)  # columns that the formula spells out
    random: list[Random] = field(default_factory=list)
    search: Search | None = None
    survival: bool = False
    strata: Source | None = None
    notes: list[str] = field(default_factory=list)

    @property
    def smoothed(self) -> list[Source]:
        """The variables of the groups, with their by= variables."""
        inside = (g.sources if g.atom.by is None else [*g.sources, g.atom.by] for g in self.groups)
        return list(dict.fromkeys(chain.from_iterable(inside)))

    @property
    def variables(self) -> list[Any]:
        """The rows of the covariates."""
        others = [term.sources for term in (self.search, *self.random) if term is not None]
        return list(dict.fromkeys(chain(self.smoothed, *others))) if others else self.smoothed

    @property
    def essential(self) -> list[Source]:
        """The variables without which a row is never used."""
        strata = [] if self.strata is None else [self.strata]
        return [*self.responses, *self.offsets, *strata, *chain(*(r.sources for r in self.random))]

    @property
    def chosen_columns(self) -> list[str]:
        """The covariates' columns that a wildcard chose, and that are not spelt out."""
        sources = chain(*(g.sources for g in self.groups if has_wildcard(g.atom)), *self.parametric)
        return [s for s in dict.fromkeys(sources) if isinstance(s, str) and s not in self.named]

    @property
    def optional_columns(self) -> set[str]:
        """The columns that only s(.) or s(matches()) chose. By default their gaps drop no row."""
        wild = (g.sources for g in self.groups if g.atom.kind == "s" and has_wildcard(g.atom))
        return set(map(label_of, chain(*wild))) - self.named


def make_plan(
    formula: Formula,
    table: Table,
    *,
    model: str,
    context: Mapping[str, Any],
    weights: str | None,
    two_column_response: bool,
    offset: str | None = None,
    accepts: Collection[str] = (),
    reserved: Collection[str] = (),
) -> Plan:
    """`weights` and `offset` name columns. No wildcard takes those, nor the `reserved` ones."""
    shape = formula.shape
    if shape not in _SHAPES_OF_MODEL[model] and not (shape == "cram" and two_column_response):
        raise FormulaError(f"This formula {_SHAPES[shape]}.")
    options = {name for name in (weights, offset, *reserved) if name is not None}
    plan = _Planner(Resolver(table, context, options, accepts), table, model, context).plan(formula)
    plan.offsets += [] if offset is None else [offset]
    if model in ("spam", "rkhs") and shape == "cram":
        assert formula.left is not None
        if [atom.kind for atom in atoms_in(formula.left)] != ["cbind"] or len(plan.responses) != 2:
            raise FormulaError(f"This formula {_SHAPES[shape]}.")
    return plan


class _Planner:
    def __init__(
        self, resolver: Resolver, table: Table, model: str, context: Mapping[str, Any]
    ) -> None:
        self._resolver, self._table, self._model, self._context = resolver, table, model, context
        self._options_of = resolver.options_of
        self._plan = Plan(notes=resolver.notes)
        self._strata: list[Source] = []
        self._searches: list[Atom] = []

    def plan(self, formula: Formula) -> Plan:
        plan = self._plan
        left, right = self._resolver.resolve(formula)
        for side in (left, right):
            for term in side.terms.values():
                self._place(term, side.filled.get(id(term[0])), side is left)
        plan.named = self._resolver.named
        # Cox's baseline hazard stands for an intercept, so factors always lose a level.
        plan.intercept = right.intercept or plan.survival
        if formula.left is not None and not left.intercept and self._model != "cca":
            raise formula.left.token.error("The intercept is removed on the right of ~.")
        self._check_complete(formula)
        if self._searches:
            plan.search = self._search(right.removed_pairs)
        return plan

    def _place(self, term: Term, columns: list[str] | None, left: bool) -> None:
        """Give a term its role in the model."""
        plan, model, atom = self._plan, self._model, term[0]
        sources: list[Any] = list(atom.arguments) if columns is None else columns
        simple = len(term) == 1
        if model == "graph":
            if not simple or atom.kind != "plain":
                raise atom.token.error(
                    "A graph's formula lists its variables, as in ~ a + b + c. It needs no s(), "
                    "since it finds each variable's transform itself, and no interaction."
                )
            plan.groups.append(Group(atom, sources, SmoothOptions(), False))
        elif model == "cca":
            if not simple or atom.kind not in ("plain", "cbind", "s", "ti", "surface"):
                raise atom.token.error("CCA takes s() terms and plain columns, which are linear.")
            linear = atom.kind in ("plain", "cbind")
            options = SmoothOptions(bs="linear") if linear else self._options_of(atom)
            plan.groups.append(Group(atom, sources, options, left))
        elif left:
            if not simple or atom.kind not in ("plain", "cbind", "Surv"):
                raise atom.token.error(
                    "The left of ~ holds responses only. Put arithmetic in I(), as in I(a / b)."
                )
            plan.responses += sources
            plan.survival = atom.kind == "Surv"
        elif atom.kind in ("s", "ti", "surface"):
            plan.groups.append(Group(atom, sources, self._options_of(atom), False))
        elif atom.kind in ("random", "re", "fs"):
            plan.random.append(self._random(atom))
        elif atom.kind == "search":
            self._searches.append(atom)
        elif atom.kind == "strata":
            if not plan.survival:
                raise atom.token.error("strata() goes with the response Surv(time, event).")
            self._strata += sources
            plan.strata = _combined(self._strata)
        elif atom.kind == "offset":
            plan.offsets += sources
        elif atom.kind in ("cbind", "Surv"):
            raise atom.token.error(f"{atom.kind}() belongs on the left of ~. Join terms with +.")
        elif simple:
            plan.parametric += [(source,) for source in sources]
        else:
            plan.parametric.append(tuple(factor.arguments[0] for factor in term))  # type: ignore[misc]

    def _random(self, atom: Atom) -> Random:
        written: Any = atom.arguments
        if atom.effects is not None:
            return Random(atom, written, atom.effects)
        # mgcv tells the factor from the slope by type. Among numbers, the last is the factor.
        factors = tuple(filter(self._is_factor, written)) or written[-1:]
        numbers = tuple(source for source in written if source not in factors)
        k = self._options_of(atom).k
        if atom.kind == "re":
            return Random(atom, factors, Effects(not numbers, numbers, True))
        if not numbers:
            raise atom.token.error('bs="fs" needs a number for its curves, and both are factors.')
        return Random(atom, factors, Effects(True, (), False), numbers[0], k)

    def _is_factor(self, source: Source) -> bool:
        if isinstance(source, str):
            return self._table.column(source).scale.kind == "factor"
        return table_name(called(source.tree) or "") in FACTORS

    def _search(self, removed_pairs: list[tuple[Source, ...]]) -> Search:
        """The pairs to try. A function that may give several columns is not paired."""
        plan, first = self._plan, self._searches[0]
        for atom in self._searches:
            if self._options_of(atom) != self._options_of(first):
                raise atom.token.error("All searches for pairs must have the same options.")
        anchors = [source for atom in self._searches for source in atom.sources]
        parametric = [
            source
            for source in chain(*plan.parametric)
            if isinstance(source, str)
            or not any(f in self._context or table_name(f) in BASES for f in source.functions)
        ]
        positions = self._table.positions
        sources = sorted(
            dict.fromkeys([*plan.smoothed, *parametric, *anchors]),
            key=lambda source: min(
                positions.get(name, len(positions)) for name in names_in(source)
            ),
        )
        if len(sources) < 2:
            raise first.token.error(
                "This pairs the model's variables, and it has fewer than two. Write s(.) + ti(.)."
            )
        written = [
            *(tuple(g.sources) for g in plan.groups if g.atom.kind in ("ti", "surface")),
            *((s, g.atom.by) for g in plan.groups if g.atom.by is not None for s in g.sources),
            *(term for term in plan.parametric if len(term) == 2),
        ]
        everything = any(not atom.arguments for atom in self._searches)
        skipped = written + removed_pairs
        return Search([] if everything else anchors, sources, skipped, self._options_of(first))

    def _check_complete(self, formula: Formula) -> None:
        plan, (left, right) = self._plan, formula
        plan.groups = [group for group in plan.groups if group.sources]
        on_left = plan.responses + [s for group in plan.groups if group.left for s in group.sources]
        if left is not None and not on_left:
            raise left.token.error("No column is left for this side of the formula.")
        on_right = [group.sources for group in plan.groups if not group.left]
        if not (on_right or plan.parametric) and (
            self._model in ("cca", "graph") or any(map(has_wildcard, atoms_in(right)))
        ):
            cause = misread_header(self._table) or ""
            raise right.token.error(f"No column is left for this side of the formula. {cause}")
        if len(set(plan.responses)) < len(plan.responses):
            raise FormulaError("A response appears twice on the left of ~.")
        if plan.survival:  # The time of entry, such as an age, may also be a covariate.
            on_left = on_left[-2:]
        # A response made from one column gives that column away; y - baseline does not.
        inputs = ([n for n in names_in(source) if n in self._table] for source in on_left)
        revealed = {names[0] for names in inputs if len(names) == 1}.union(on_left)
        written = [g.sources for g in plan.groups if not (g.left or has_wildcard(g.atom))]
        by = [g.atom.by for g in plan.groups if g.atom.by is not None and not g.left]
        others = [atom.sources for atom in (*self._searches, *(r.atom for r in plan.random))]
        for sources in (*written, *plan.parametric, by, self._strata, *others):
            for source in sources:
                if source in revealed or not revealed.isdisjoint(names_in(source)):
                    name = shorten(label_of(source))
                    raise FormulaError(f"{name} is on both sides of ~. Remove it from one.")


def _combined(sources: Collection[Source]) -> Source:
    """One factor for the combinations of some variables, even if they hold numbers."""
    return call_of("factor" if len(sources) == 1 else "interaction", sources)
