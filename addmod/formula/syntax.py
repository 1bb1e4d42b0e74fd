"""The grammar: a formula is two sums of products of atoms. No data are needed to read it."""

from __future__ import annotations

import ast
import re
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from addmod.errors import FormulaError
from addmod.formula.expressions import (
    NUMBER,
    Source,
    as_source,
    called,
    only_string,
    read_tree,
)
from addmod.formula.tokens import BACKQUOTED, Token, check_nesting, split_tokens, unquote
from addmod.formula.wording import KEYWORDS

SPECIAL_CALLS = ("s", "ti", "offset", "cbind", "matches")

_NUMBER = re.compile(NUMBER)
_PLAIN_SMOOTH = re.compile(rf"s\(\s*([^\W\d][\w.]*|{BACKQUOTED})\s*(,.*)?\)", re.DOTALL)
_INTERACTIONS = frozenset({":", "*", "/", "**", "^", "%in%"})


@dataclass(frozen=True)
class Wildcard:
    """`.`, or `matches(pattern)`."""

    pattern: re.Pattern[str] | None = None


class Atom(NamedTuple):
    kind: str  # "plain", "number", "s", "ti", "offset" or "cbind"
    arguments: tuple[Source | Wildcard, ...]
    token: Token
    by: Source | None = None
    options: tuple[ast.keyword, ...] = ()


class Product(NamedTuple):
    """Operands joined by `:`, `*` and the like."""

    operands: tuple[Atom | Sum, ...]
    operators: tuple[Token, ...]
    token: Token


class Sum(NamedTuple):
    parts: tuple[tuple[bool, Atom | Product | Sum], ...]  # each with whether it is removed
    token: Token


class Formula(NamedTuple):
    left: Sum | None
    right: Sum

    @property
    def shape(self) -> str:
        if self.left is None:
            return "graph"
        atoms = atoms_in(self.left)
        if any(atom.kind in ("s", "ti") for atom in atoms):
            return "cca"
        single = len(atoms) == 1 and atoms[0].kind != "cbind" and not has_wildcard(atoms[0])
        return "spam" if single else "cram"


def atoms_in(node: Atom | Product | Sum) -> list[Atom]:
    if isinstance(node, Atom):
        return [node]
    children = node.operands if isinstance(node, Product) else [part for _, part in node.parts]
    return [atom for child in children for atom in atoms_in(child)]


def has_wildcard(atom: Atom) -> bool:
    return bool(atom.arguments) and isinstance(atom.arguments[0], Wildcard)


def formula_shape(formula: str) -> str:
    """The model that a formula asks for: "spam", "cram", "cca" or "graph"."""
    return read_formula(formula).shape


def read_formula(formula: str) -> Formula:
    if not isinstance(formula, str):
        raise FormulaError(
            f'The formula comes first, as a string such as "y ~ s(.)"; '
            f"this is a {type(formula).__name__}."
        )
    return _read_once(formula)


@lru_cache(maxsize=1)  # Choosing the model and building its frame read the same text.
def _read_once(formula: str) -> Formula:
    return _Reader(formula).formula()


class _Reader:
    def __init__(self, formula: str) -> None:
        self._tokens = split_tokens(formula)
        self._position = 0
        self._smooths: dict[str | None, Atom] = {}  # by the text of their options

    def _peek(self) -> Token:
        return self._tokens[self._position]

    def _next(self) -> Token:
        self._position += 1
        return self._tokens[self._position - 1]

    def formula(self) -> Formula:
        if not any(token.text == "~" for token in self._tokens):
            raise self._peek().error('A formula needs a ~, as in "y ~ s(.)", or "~ ." for a graph.')
        left = None if self._peek().text == "~" else self._sum(0)
        self._expect("~")
        right = self._sum(0)
        self._expect("")
        return Formula(left, right)

    def _expect(self, text: str) -> None:
        token = self._next()
        if token.text == text:
            return
        if token.kind == "end":
            raise token.error("A closing bracket is missing.")
        if token.text == "~":
            raise token.error("A formula has one ~, outside all brackets.")
        if token.text == ")":
            raise token.error("This bracket was never opened.")
        raise token.error(
            "A + is missing before this. A name with spaces goes in back-quotes: `crime rate`."
        )

    def _sum(self, depth: int) -> Sum:
        check_nesting(depth)
        first = self._peek()
        parts: list[tuple[bool, Atom | Product | Sum]] = []
        while not parts or self._peek().text in ("+", "-"):
            removed = False
            while self._peek().text in ("+", "-"):
                removed ^= self._next().text == "-"
            parts.append((removed, self._product(depth)))
        return Sum(tuple(parts), first)

    def _product(self, depth: int) -> Atom | Product | Sum:
        first = self._operand(depth)
        if self._peek().text not in _INTERACTIONS:
            return first
        operands, operators = [first], []
        while self._peek().text in _INTERACTIONS:
            operators.append(self._next())
            check_nesting(depth + len(operators))
            operands.append(self._operand(depth))
        return Product(tuple(operands), tuple(operators), first.token)

    def _operand(self, depth: int) -> Atom | Sum:
        token = self._next()
        if token.kind == "call":
            return self._call(token)
        if token.kind == "quoted":
            return Atom("plain", (unquote(token.text),), token)
        if token.kind == "word":
            if _NUMBER.fullmatch(token.text):
                return Atom("number", (), token)
            return Atom("plain", (Wildcard() if token.text == "." else token.text,), token)
        if token.text != "(":
            raise token.error("A term is missing here.")
        inner = self._sum(depth + 1)
        self._expect(")")
        return inner

    def _call(self, token: Token) -> Atom:
        """Read a call. Smooths of plain columns that share their options are parsed once."""
        plain = _PLAIN_SMOOTH.fullmatch(token.text)
        if plain is None or plain[1] in KEYWORDS:
            return _read_call(token)
        name, options = plain.groups()
        if options not in self._smooths:
            self._smooths[options] = _read_call(token)
        first = self._smooths[options]
        column = unquote(name) if name[0] == "`" else name
        return Atom("s", (column,), token, first.by, first.options)


def _read_call(token: Token) -> Atom:
    braced = token.text[0] == "{" and token.text[-1] == "}"
    tree = read_tree(token.part(1, -1) if braced else token)
    kind = called(tree)
    if not isinstance(tree, ast.Call) or kind not in ("s", "ti", "offset", "cbind"):
        return Atom("plain", (_argument(tree, token),), token)
    arguments = tuple(_argument(node, token) for node in tree.args)
    count = len(arguments)
    if kind == "s" and count != 1:
        raise token.error(
            "s() takes one variable, and its options by name, as in s(x, k=5). "
            "For a surface, write s(a) + s(b) + ti(a, b)."
        )
    if kind == "ti" and (count != 2 or arguments[0] == arguments[1]):
        raise token.error("ti() takes two different variables, as in ti(a, b).")
    if kind == "offset" and (count != 1 or tree.keywords):
        raise token.error("offset() takes one expression, as in offset(log(t)).")
    if kind == "cbind" and (count == 0 or tree.keywords):
        raise token.error("cbind() takes the responses, as in cbind(y1, y2).")
    by = next((_argument(k.value, token) for k in tree.keywords if k.arg == "by"), None)
    if by is not None and kind == "ti":
        raise token.error("ti() does not take by=.")
    if isinstance(by, Wildcard) or (kind != "s" and Wildcard in map(type, arguments)):
        raise token.error(". and matches() stand alone or as the variable of s(). Name a column.")
    return Atom(kind, arguments, token, by, tuple(k for k in tree.keywords if k.arg != "by"))


def _argument(node: ast.expr, token: Token) -> Source | Wildcard:
    if isinstance(node, ast.Name) and node.id == "." and "`.`" not in token.text:
        return Wildcard()
    if isinstance(node, ast.Call) and called(node) == "matches":
        pattern = only_string(node)
        if pattern is None:
            raise token.error('matches() takes one pattern in quotes, as in matches("^gene_").')
        try:
            return Wildcard(re.compile(pattern))
        except (re.error, OverflowError, RecursionError, Warning) as error:
            raise token.error(f"The pattern is not a regular expression: {error}.") from None
    if isinstance(node, ast.Constant):
        raise token.error(
            "A column is needed here. Write its name without quotes, or in back-quotes if it is "
            "a number or holds spaces: `2020`, `crime rate`."
        )
    source = as_source(node)
    if not isinstance(source, str):
        if "." in source.names and "`.`" not in token.text:
            raise token.error(". cannot stand inside an expression. Transform the columns first.")
        for name in source.functions:
            if name in SPECIAL_CALLS:
                raise token.error(f"{name}() cannot stand inside another call.")
    return source
