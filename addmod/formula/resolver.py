"""Settle which terms a formula holds: check its names, make its removals and fill its wildcards."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from addmod.errors import FormulaError
from addmod.formula.algebra import Term, expand, term_key
from addmod.formula.evaluation import check_function
from addmod.formula.expressions import names_in
from addmod.formula.functions import CONSTANTS
from addmod.formula.misreads import absent_column, misread_header
from addmod.formula.options import SmoothOptions, read_options
from addmod.formula.syntax import Atom, Formula, Product, Sum, Wildcard, atoms_in, has_wildcard
from addmod.formula.tables import Table
from addmod.formula.wording import quote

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


@dataclass
class Side:
    terms: dict[Hashable, Term] = field(default_factory=dict)
    left_out: set[str] = field(default_factory=set)
    intercept: bool = True
    removed_pairs: list[tuple[Any, ...]] = field(default_factory=list)  # from a search
    filled: dict[int, list[str]] = field(default_factory=dict)  # a wildcard's columns, by its id


class Resolver:
    """No wildcard takes the `reserved` columns."""

    def __init__(
        self, table: Table, context: Mapping[str, Any], reserved: set[str], accepts: Collection[str]
    ) -> None:
        self._table, self._context, self._accepts = table, context, accepts
        self._reserved = reserved
        self._uncrossed = set(reserved)  # what a wildcard inside an interaction may not take
        self._options: dict[Hashable, SmoothOptions] = {}
        self.named: set[str] = set()  # columns that the formula spells out
        self.notes: list[str] = []

    def resolve(self, formula: Formula) -> list[Side]:
        left, right = formula
        for written in (left, right):
            for atom in atoms_in(written) if written else ():
                self._check_accepted(_FEATURE_OF_KIND.get(atom.kind), atom)
                self._check_names(atom)
                self.named.update(_columns_in(atom))
                if written is left and has_wildcard(atom) and atom.arguments[0] != Wildcard():
                    self._uncrossed.update(self._matching(atom))
                elif written is left or atom.kind not in ("plain", "ti", "search"):
                    self._uncrossed.update(_columns_in(atom))
        sides = [Side() if left is None else self._fold(left), self._fold(right)]
        self._fill_wildcards(sides)
        return sides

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
        return [name for name in self._matching(atom) if name not in taken]

    def _fold(self, node: Sum) -> Side:
        """Add and remove terms from left to right. Wildcards stay whole, to be filled last."""
        side = Side()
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
                for term in expand(part, lambda atom: self._free_columns(atom, self._uncrossed)):
                    self._add(side, term)
        for key, (atom, *_) in list(side.terms.items()):
            if atom.margin is not None and term_key((atom._replace(kind="plain"),)) in side.terms:
                del side.terms[key]
        return side

    def _add(self, side: Side, term: Term) -> None:
        first = side.terms.setdefault(term_key(term), term)
        if first is term or term[0].margin is not None:
            return
        if first[0].margin is not None:  # A main effect that is written out overrules te()'s.
            side.terms[term_key(term)] = term
        elif self.options_of(first[0]) != self.options_of(term[0]):
            raise term[0].token.error("This term appears twice, with different options. Keep one.")

    def _remove(self, side: Side, part: Atom | Product | Sum, wild: list[Atom]) -> None:
        found = False
        for term in expand(part, self._matching):
            present = side.terms.pop(term_key(term), None) is not None
            atom, name = term[0], next(iter(term[0].arguments), None)
            if atom.kind == "ti" and any(t[0].kind == "search" for t in side.terms.values()):
                side.removed_pairs.append(atom.arguments)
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

    def _fill_wildcards(self, sides: list[Side]) -> None:
        """Share out the unused columns: to patterns in the order written, then to the dot."""
        atoms = [(atom, side) for side in sides for term in side.terms.values() for atom in term]
        wild = [(atom, side) for atom, side in atoms if has_wildcard(atom)]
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
        taken = self._reserved.union(*map(_columns_in, alone))
        crossed = {n for term in terms if len(term) > 1 for a in term for n in _columns_in(a)}
        for atom, side in sorted(wild, key=lambda pair: pair[0].arguments[0] == Wildcard()):
            barred = taken | side.left_out | (crossed if atom.kind == "s" else set())
            columns = side.filled[id(atom)] = self._free_columns(atom, barred)
            if len(wild) > 1:
                taken.update(columns, side.left_out.intersection(self._matching(atom)))

    def options_of(self, atom: Atom) -> SmoothOptions:
        key = id(atom.options), atom.kind, atom.margin
        if key not in self._options:
            self._options[key] = read_options(atom, self._context, self.notes)
            self._check_accepted("shape" if self._options[key].shape else None, atom)
        return self._options[key]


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


def _covers(atom: Atom, kind: str, name: str) -> bool:
    """Whether a wildcard could give the term that is being removed."""
    pattern = atom.arguments[0].pattern  # type: ignore[union-attr]
    return kind in ("plain", atom.kind) and (pattern is None or bool(pattern.search(name.strip())))
