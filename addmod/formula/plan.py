"""Settle a formula against a table's column names: wildcards, removals, and each term's role."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from addmod.errors import FormulaError
from addmod.formula.algebra import Term, expand, term_key
from addmod.formula.evaluation import R_SPELLINGS, check_function
from addmod.formula.expressions import Source, label_of, names_in
from addmod.formula.functions import CONSTANTS
from addmod.formula.misreads import absent_column, check_leftover, misread_header, nameless_columns
from addmod.formula.options import SmoothOptions, read_options
from addmod.formula.syntax import Atom, Formula, Product, Sum, Wildcard, atoms_in, has_wildcard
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
}
MODELS = tuple(_SHAPES_OF_MODEL)


class Group(NamedTuple):
    """Smooths, or a graph's nodes, that were written as one atom."""

    atom: Atom
    sources: list[Source]  # one for each term, or the two variables of ti()
    options: SmoothOptions
    left: bool


@dataclass
class Plan:
    responses: list[Source] = field(default_factory=list)
    offsets: list[Source] = field(default_factory=list)
    parametric: list[tuple[Source, ...]] = field(default_factory=list)
    groups: list[Group] = field(default_factory=list)
    intercept: bool = True
    named: set[str] = field(default_factory=set)  # columns that the formula spells out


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
) -> Plan:
    shape = formula.shape
    if shape not in _SHAPES_OF_MODEL[model] and not (shape == "cram" and two_column_response):
        raise FormulaError(f"This formula {_SHAPES[shape]}.")
    plan = _Planner(formula, table, model, context, weights).plan()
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
        weights: str | None,
    ) -> None:
        self._formula, self._table, self._model, self._context = formula, table, model, context
        self._plan = Plan()
        self._options: dict[int, SmoothOptions] = {}
        self._weights = set() if weights is None else {weights}
        self._reserved = set(self._weights)  # what a wildcard inside an interaction may not take

    def plan(self) -> Plan:
        left, right = self._formula
        for written in (left, right):
            for atom in atoms_in(written) if written else ():
                self._check_names(atom)
                if written is left and has_wildcard(atom) and atom.arguments[0] != Wildcard():
                    self._reserved.update(self._matching(atom))
                elif written is left or atom.kind in ("s", "offset"):
                    self._reserved.update(_columns_in(atom))
        sides = [_Side() if left is None else self._fold(left), self._fold(right)]
        filled = self._fill_wildcards(sides)
        for side, is_left in zip(sides, (True, False)):
            for term in side.terms.values():
                self._place(term, filled.get(id(term[0])), is_left)
        self._plan.intercept = sides[1].intercept
        if left is not None and not sides[0].intercept and self._model != "cca":
            raise left.token.error("The intercept is removed on the right of ~.")
        self._check_complete()
        return self._plan

    def _check_names(self, atom: Atom) -> None:
        for source in (*atom.arguments, atom.by):
            if isinstance(source, str):
                if source not in self._table:
                    raise self._absent(atom, source)
            elif source is not None and not isinstance(source, Wildcard):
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
        elif len(name) > 1 and name.upper() in R_SPELLINGS:
            message = f"Write {R_SPELLINGS[name.upper()]} in place of {name}."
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
        return side

    def _add(self, side: _Side, term: Term) -> None:
        first = side.terms.setdefault(term_key(term), term)
        if first is not term and self._options_of(first[0]) != self._options_of(term[0]):
            raise term[0].token.error("This term appears twice, with different options. Keep one.")

    def _remove(self, side: _Side, part: Atom | Product | Sum, wild: list[Atom]) -> None:
        found = False
        for term in expand(part, self._matching):
            present = side.terms.pop(term_key(term), None) is not None
            atom, name = term[0], term[0].arguments[0]
            if len(term) == 1 and atom.kind in ("plain", "s") and atom.by is None:
                if not present and atom.kind == "plain":
                    present = side.terms.pop(("s", atom.arguments, None), None) is not None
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
        alone = (term[0] for term in terms if len(term) == 1 and term[0].kind != "ti")
        taken = self._weights.union(*map(_columns_in, alone))
        crossed = {n for term in terms if len(term) > 1 for a in term for n in _columns_in(a)}
        filled = {}
        for atom, side in sorted(wild, key=lambda pair: pair[0].arguments[0] == Wildcard()):
            barred = taken | side.left_out | (crossed if atom.kind == "s" else set())
            filled[id(atom)] = self._free_columns(atom, barred)
            if len(wild) > 1:
                taken.update(filled[id(atom)], side.left_out.intersection(self._matching(atom)))
        return filled

    def _options_of(self, atom: Atom) -> SmoothOptions:
        key = id(atom.options)
        if key not in self._options:
            self._options[key] = read_options(atom, self._context)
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
            if not simple or atom.kind == "offset":
                raise atom.token.error("CCA takes s() terms and plain columns, which are linear.")
            linear = atom.kind in ("plain", "cbind")
            options = SmoothOptions(bs="linear") if linear else self._options_of(atom)
            plan.groups.append(Group(atom, sources, options, left))
        elif left:
            if not simple or atom.kind == "offset":
                raise atom.token.error(
                    "The left of ~ holds responses only. Put arithmetic in I(), as in I(a / b)."
                )
            plan.responses += sources
        elif atom.kind in ("s", "ti"):
            plan.groups.append(Group(atom, sources, self._options_of(atom), False))
        elif atom.kind == "offset":
            plan.offsets += sources
        elif atom.kind == "cbind":
            raise atom.token.error("cbind() belongs on the left of ~. Join terms with +.")
        elif simple:
            plan.parametric += [(source,) for source in sources]
        else:
            plan.parametric.append(tuple(factor.arguments[0] for factor in term))  # type: ignore[misc]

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
        # A response made from one column gives that column away; y - baseline does not.
        inputs = ([n for n in names_in(source) if n in self._table] for source in on_left)
        revealed = {names[0] for names in inputs if len(names) == 1}.union(on_left)
        written = [g.sources for g in plan.groups if not (g.left or has_wildcard(g.atom))]
        by = [g.atom.by for g in plan.groups if g.atom.by is not None and not g.left]
        for sources in (*written, *plan.parametric, by):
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
    for source in (*atom.arguments, atom.by):
        if source is not None and not isinstance(source, Wildcard):
            yield from names_in(source)


def _covers(atom: Atom, kind: str, name: str) -> bool:
    """Whether a wildcard could give the term that is being removed."""
    pattern = atom.arguments[0].pattern  # type: ignore[union-attr]
    return kind in ("plain", atom.kind) and (pattern is None or bool(pattern.search(name.strip())))
