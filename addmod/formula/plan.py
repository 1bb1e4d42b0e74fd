"""Settle a formula against a table's column names: wildcards, removals, and each term's role."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, NamedTuple

from addmod.errors import FormulaError
from addmod.formula.algebra import Term, expand, term_key
from addmod.formula.evaluation import check_function
from addmod.formula.expressions import Source, call_of, called, label_of, names_in
from addmod.formula.functions import BASES, CONSTANTS, FACTORS, table_name
from addmod.formula.misreads import absent_column, check_leftover, misread_header, nameless_columns
from addmod.formula.options import SmoothOptions, read_options
from addmod.formula.syntax import (
    Atom,
    Effects,
    Formula,
    Product,
    Sum,
    Wildcard,
    atoms_in,
    has_wildcard,
)
from addmod.formula.tables import Table
from addmod.formula.wording import quote, shorten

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

# The kinds of term that a model must ask for in `accepts`, by the word that it uses there.
_FEATURE_OF_KIND = {
    "surface": "surface",
    "search": "search",
    **dict.fromkeys(("random", "re", "fs"), "random"),
    **dict.fromkeys(("Surv", "strata"), "survival"),
}
_REFUSALS = {
    "surface": "This model takes no surface s(a, b), as am.spam does. Write te(a, b).",
    "search": "This model does not search for pairs, as am.spam does. Name them: ti(a, b).",
    "shape": "This model does not take shape=. am.spam does.",
    "random": "This model takes no random effects. am.spam does.",
    "survival": 'Surv() and strata() belong to Cox\'s model: use am.spam with family="cox".',
}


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
    def optional_columns(self) -> set[str]:
        """The columns that only s(.) or s(matches()) chose. By default their gaps drop no row."""
        wild = (g.sources for g in self.groups if g.atom.kind == "s" and has_wildcard(g.atom))
        return set(map(label_of, chain(*wild))) - self.named


@dataclass
class _Side:
    terms: dict[Hashable, Term] = field(default_factory=dict)
    left_out: set[str] = field(default_factory=set)
    intercept: bool = True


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
    """`weights` and `offset` name the columns that those options use. No wildcard takes them,
    nor the `reserved` ones.
    """
    shape = formula.shape
    if shape not in _SHAPES_OF_MODEL[model] and not (shape == "cram" and two_column_response):
        raise FormulaError(f"This formula {_SHAPES[shape]}.")
    options = {name for name in (weights, offset, *reserved) if name is not None}
    plan = _Planner(formula, table, model, context, options, accepts).plan()
    plan.offsets += [] if offset is None else [offset]
    if model in ("spam", "rkhs") and shape == "cram":
        assert formula.left is not None
        if [atom.kind for atom in atoms_in(formula.left)] != ["cbind"] or len(plan.responses) != 2:
            raise FormulaError(f"This formula {_SHAPES[shape]}.")
    return plan


class _Planner:
    def __init__(
        self,
        formula: Formula,
        table: Table,
        model: str,
        context: Mapping[str, Any],
        in_options: set[str],
        accepts: Collection[str],
    ) -> None:
        self._formula, self._table, self._model, self._context = formula, table, model, context
        self._plan = Plan()
        self._in_options, self._accepts = in_options, accepts
        self._options: dict[Hashable, SmoothOptions] = {}
        self._reserved = set(in_options)  # what a wildcard inside an interaction may not take
        self._strata: list[Source] = []
        self._searches: list[Atom] = []
        self._removed_pairs: list[tuple[Any, ...]] = []

    def plan(self) -> Plan:
        left, right = self._formula
        for written in (left, right):
            for atom in atoms_in(written) if written else ():
                self._check_accepted(_FEATURE_OF_KIND.get(atom.kind), atom)
                self._check_names(atom)
                if written is left and has_wildcard(atom) and atom.arguments[0] != Wildcard():
                    self._reserved.update(self._matching(atom))
                elif written is left or atom.kind not in ("plain", "ti", "search"):
                    self._reserved.update(_columns_in(atom))
        sides = [_Side() if left is None else self._fold(left), self._fold(right)]
        filled = self._fill_wildcards(sides)
        for side, is_left in zip(sides, (True, False)):
            for term in side.terms.values():
                self._place(term, filled.get(id(term[0])), is_left)
        # Cox's baseline hazard stands for an intercept, so factors always lose a level.
        self._plan.intercept = sides[1].intercept or self._plan.survival
        if left is not None and not sides[0].intercept and self._model != "cca":
            raise left.token.error("The intercept is removed on the right of ~.")
        self._check_complete()
        if self._searches:
            self._plan.search = self._search()
        return self._plan

    def _check_accepted(self, feature: str | None, atom: Atom) -> None:
        if feature is not None and feature not in self._accepts:
            raise atom.token.error(_REFUSALS[feature])

    def _check_names(self, atom: Atom) -> None:
        for source in atom.sources:
            if isinstance(source, str):
                if source not in self._table:
                    raise self._absent(atom, source)
            else:
                for function in source.functions:
                    try:
                        check_function(function, self._context)
                    except FormulaError as error:
                        raise atom.token.error(str(error)) from None
                for name in source.names:
                    if not (name in self._table or name in self._context or name in CONSTANTS):
                        raise self._absent(atom, name)
                if not any(name in self._table for name in source.names):
                    raise atom.token.error("This uses no column of the data.")

    def _absent(self, atom: Atom, name: str) -> FormulaError:
        if name in self._context:
            message = f"{quote(name)} is in context=, but a variable must be a column of the data."
        else:
            message = absent_column(self._table, name)
        return atom.token.error(message)

    def _matching(self, atom: Atom) -> list[str]:
        wildcard = atom.arguments[0]
        assert isinstance(wildcard, Wildcard)
        if wildcard.pattern is None:
            if len(self._table.names) == 1 and (cause := misread_header(self._table)):
                raise atom.token.error(f"The data have only one column. {cause}")
            return self._table.names
        search = wildcard.pattern.search
        names = [name for name in self._table.names if search(name) or search(name.strip())]
        if not names:
            cause = misread_header(self._table) or "Patterns are case-sensitive."
            raise atom.token.error(f"No column's name matches this pattern. {cause}")
        return names

    def _free_columns(self, atom: Atom, taken: set[str]) -> list[str]:
        names = [name for name in self._matching(atom) if name not in taken]
        if nameless := set(nameless_columns(self._table)).intersection(names):
            for name in sorted(nameless):
                check_leftover(self._table, name)
            return [name for name in names if name not in nameless]
        return names

    def _fold(self, node: Sum) -> _Side:
        """Add and remove terms from left to right. Wildcards stay whole, to be filled last."""
        side = _Side()
        parts = list(_flatten(node, False))
        wild = [
            p for removed, p in parts if not removed and isinstance(p, Atom) and has_wildcard(p)
        ]
        for removed, part in parts:
            if isinstance(part, Atom) and part.kind == "number" and part.token.text in ("0", "1"):
                side.intercept = (part.token.text == "1") != removed
            elif removed:
                self._remove(side, part, wild)
            elif isinstance(part, Atom) and part.kind != "number":
                self._add(side, (part,))
            else:
                for term in expand(part, lambda atom: self._free_columns(atom, self._reserved)):
                    self._add(side, term)
        for key, (atom, *_) in list(side.terms.items()):
            if atom.margin is not None and term_key((atom._replace(kind="plain"),)) in side.terms:
                del side.terms[key]
        return side

    def _add(self, side: _Side, term: Term) -> None:
        first = side.terms.setdefault(term_key(term), term)
        if first is term or term[0].margin is not None:
            return
        if first[0].margin is not None:  # A main effect that is written out overrules te()'s.
            side.terms[term_key(term)] = term
        elif self._options_of(first[0]) != self._options_of(term[0]):
            raise term[0].token.error("This term appears twice, with different options. Keep one.")

    def _remove(self, side: _Side, part: Atom | Product | Sum, wild: list[Atom]) -> None:
        found = False
        for term in expand(part, self._matching):
            present = side.terms.pop(term_key(term), None) is not None
            atom, name = term[0], next(iter(term[0].arguments), None)
            if atom.kind == "ti" and any(t[0].kind == "search" for t in side.terms.values()):
                self._removed_pairs.append(atom.arguments)
                present = True
            if len(term) == 1 and atom.kind in ("plain", "s") and atom.by is None:
                if not present and atom.kind == "plain":
                    present = side.terms.pop(term_key((atom._replace(kind="s"),)), None) is not None
                if isinstance(name, str):
                    side.left_out.add(name)
                    present = present or any(_covers(other, atom.kind, name) for other in wild)
            found = found or present
        if not found:
            raise part.token.error("This is not in the model, so it cannot be removed.")

    def _fill_wildcards(self, sides: list[_Side]) -> dict[int, list[str]]:
        """Share out the unused columns: to patterns in the order written, then to the dot."""
        atoms = [(atom, side) for side in sides for term in side.terms.values() for atom in term]
        wild = [(atom, side) for atom, side in atoms if has_wildcard(atom)]
        self._plan.named = {name for atom, _ in atoms for name in _columns_in(atom)}
        dots = [atom for atom, _ in wild if atom.arguments[0] == Wildcard()]
        if len(dots) > 1:
            raise dots[1].token.error(
                'An earlier . already takes all unused columns. Write matches("...") for one.'
            )
        # An interaction leaves the main effects of its variables to a wildcard of its own kind.
        terms = [term for side in sides for term in side.terms.values()]
        alone = (
            term[0] for term in terms if len(term) == 1 and term[0].kind not in ("ti", "search")
        )
        taken = self._in_options.union(*map(_columns_in, alone))
        crossed = {n for term in terms if len(term) > 1 for a in term for n in _columns_in(a)}
        filled = {}
        for atom, side in sorted(wild, key=lambda pair: pair[0].arguments[0] == Wildcard()):
            barred = taken | side.left_out | (crossed if atom.kind == "s" else set())
            filled[id(atom)] = self._free_columns(atom, barred)
            if len(wild) > 1:
                taken.update(filled[id(atom)], side.left_out.intersection(self._matching(atom)))
        return filled

    def _options_of(self, atom: Atom) -> SmoothOptions:
        key = id(atom.options), atom.kind, atom.margin
        if key not in self._options:
            self._options[key] = read_options(atom, self._context, self._plan.notes)
            self._check_accepted("shape" if self._options[key].shape else None, atom)
        return self._options[key]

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

    def _search(self) -> Search:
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
        skipped = written + self._removed_pairs
        return Search([] if everything else anchors, sources, skipped, self._options_of(first))

    def _check_complete(self) -> None:
        plan, (left, right) = self._plan, self._formula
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


def _flatten(node: Sum, removed: bool) -> Iterator[tuple[bool, Atom | Product | Sum]]:
    """The parts of a sum, with brackets opened wherever that keeps the meaning."""
    for minus, part in node.parts:
        if isinstance(part, Sum) and _opens(part, removed != minus):
            yield from _flatten(part, removed != minus)
        else:
            yield removed != minus, part


def _opens(node: Sum, removed: bool) -> bool:
    atoms = atoms_in(node)
    if any(atom.kind == "number" for _, atom in node.parts if isinstance(atom, Atom)):
        return False
    return not any(minus for minus, _ in node.parts) or (
        not removed and any(map(has_wildcard, atoms))
    )


def _columns_in(atom: Atom) -> Iterable[str]:
    """The names that an atom spells out."""
    for source in atom.sources:
        yield from names_in(source)


def _combined(sources: Collection[Source]) -> Source:
    """One factor for the combinations of some variables, even if they hold numbers."""
    return call_of("factor" if len(sources) == 1 else "interaction", sources)


def _covers(atom: Atom, kind: str, name: str) -> bool:
    """Whether a wildcard could give the term that is being removed."""
    pattern = atom.arguments[0].pattern  # type: ignore[union-attr]
    return kind in ("plain", atom.kind) and (pattern is None or bool(pattern.search(name.strip())))
