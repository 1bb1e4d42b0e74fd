"""The grammar: a formula is two sums of products of atoms. No data are needed to read it."""

from __future__ import annotations

import ast
import re
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate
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

SPECIAL_CALLS = ("s", "ti", "te", "t2", "offset", "cbind", "Surv", "strata", "matches")

_NUMBER = re.compile(NUMBER)
_PLAIN_SMOOTH = re.compile(rf"s\(\s*([^\W\d][\w.]*|{BACKQUOTED})\s*(,.*)?\)", re.DOTALL)
_INTERACTIONS = frozenset({":", "*", "/", "**", "^", "%in%"})
_USAGE = {
    "offset": "offset() takes one expression, as in offset(log(t)).",
    "cbind": "cbind() takes the responses, as in cbind(y1, y2).",
    "Surv": "Write Surv(time, event), or Surv(start, stop, event) for delayed entry.",
    "strata": "strata() takes one or more factors, as in strata(clinic).",
}
_MISPLACED_WILDCARD = (
    ". and matches() stand alone or as the variable of s(), and . also in ti(.) and ti(a, .). "
    "Name a column."
)


@dataclass(frozen=True)
class Wildcard:
    """`.`, or `matches(pattern)`."""

    pattern: re.Pattern[str] | None = None


class Effects(NamedTuple):
    """What stands before the bar of a random effect."""

    intercept: bool
    slopes: tuple[Source, ...]
    correlated: bool


class Atom(NamedTuple):
    """One term as written.

    Its kind is "plain", "number", the name of a special call, "surface" for s(a, b), "search" for
    ti(.), "random" for (1 | g), or "re" and "fs" for those bases.
    """

    kind: str
    arguments: tuple[Source | Wildcard, ...]
    token: Token
    by: Source | None = None
    options: tuple[ast.keyword, ...] = ()
    effects: Effects | None = None
    margin: int | None = None  # which variable of te() this main effect belongs to

    @property
    def sources(self) -> list[Source]:
        """The variables that it spells out."""
        written = (*self.arguments, self.by, *(self.effects.slopes if self.effects else ()))
        return [each for each in written if each is not None and not isinstance(each, Wildcard)]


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


def is_survival(formula: str) -> bool:
    """Whether the response is Surv()."""
    left = read_formula(formula).left
    return left is not None and any(atom.kind == "Surv" for atom in atoms_in(left))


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
        self._smooths: dict[str | None, Atom | Sum] = {}  # by the text of their options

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
        if token.text in ("|", "||"):
            raise token.error("A random effect has one bar and its own brackets, as in (1 | g).")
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
        if self._peek().text in ("|", "||"):
            effects = _read_effects(inner, correlated=self._next().text == "|")
            groups = _read_groups(self._product(depth + 1))
            whole = token._replace(text=token.formula[token.start : self._peek().start + 1])
            atoms = (Atom("random", group, whole, effects=effects) for group in groups)
            inner = Sum(tuple((False, atom) for atom in atoms), whole)
        self._expect(")")
        return inner

    def _call(self, token: Token) -> Atom | Sum:
        """Read a call. Smooths of plain columns that share their options are parsed once."""
        plain = _PLAIN_SMOOTH.fullmatch(token.text)
        if plain is None or plain[1] in KEYWORDS:
            return _read_call(token)
        name, options = plain.groups()
        if options not in self._smooths:
            self._smooths[options] = _read_call(token)
        first = self._smooths[options]
        if not isinstance(first, Atom) or first.kind != "s":
            return _read_call(token)
        column = unquote(name) if name[0] == "`" else name
        return Atom("s", (column,), token, first.by, first.options)


def _variable(node: Atom | Product | Sum, rule: str) -> Source:
    if not isinstance(node, Atom) or node.kind != "plain" or has_wildcard(node):
        raise node.token.error(rule)
    return node.sources[0]


def _read_effects(node: Sum, *, correlated: bool) -> Effects:
    intercept, slopes = True, []
    for removed, part in node.parts:
        if isinstance(part, Atom) and part.token.text in ("0", "1"):
            intercept = (part.token.text == "1") != removed
            continue
        rule = "Before the bar go 1 or 0 and variables, as in (1 + x | g). A product is I(a * b)."
        if removed:
            raise part.token.error(rule)
        slopes.append(_variable(part, rule))
    if not (intercept or slopes):
        raise node.token.error("This random effect has neither an intercept nor a slope.")
    return Effects(intercept, tuple(dict.fromkeys(slopes)), correlated)


def _read_groups(node: Atom | Product | Sum) -> list[tuple[Source, ...]]:
    """The variables of each grouping. As in lme4, a/b gives a and b:a."""
    rule = "After the bar goes a factor, or a/b for nested ones, or a:b for their combinations."
    if not isinstance(node, Product):
        return [(_variable(node, rule),)]
    levels = [[_variable(node.operands[0], rule)]]
    for operator, operand in zip(node.operators, node.operands[1:]):
        if operator.text == "/":
            levels.append([])
        elif operator.text != ":":
            raise operator.error(rule)
        levels[-1].append(_variable(operand, rule))
    return list(accumulate(map(tuple, levels), lambda outer, inner: inner + outer))


def _read_call(token: Token) -> Atom | Sum:
    braced = token.text[0] == "{" and token.text[-1] == "}"
    tree = read_tree(token.part(1, -1) if braced else token)
    kind = called(tree)
    if not isinstance(tree, ast.Call) or kind not in SPECIAL_CALLS or kind == "matches":
        return Atom("plain", (_argument(tree, token),), token)
    if kind in ("s", "ti", "te", "t2"):
        return _read_smooth(kind, tree, token)
    nodes = _survival_arguments(tree) if kind == "Surv" else [] if tree.keywords else tree.args
    arguments = tuple(_argument(node, token) for node in nodes)
    if not arguments or (kind == "offset" and len(arguments) > 1):
        raise token.error(_USAGE[kind])
    if Wildcard in map(type, arguments):
        raise token.error(_MISPLACED_WILDCARD)
    return Atom(kind, arguments, token)


def _survival_arguments(call: ast.Call) -> list[ast.expr]:
    """The times and then the event, which R lets one name. Empty if they are not that."""
    named = {keyword.arg: keyword.value for keyword in call.keywords}
    nodes = list(call.args)
    for place, role in enumerate(("time", "time2", "event")):
        if role in named:
            nodes.insert(place, named.pop(role))
    return nodes if len(nodes) in (2, 3) and not named else []


def _read_smooth(name: str, call: ast.Call, token: Token) -> Atom | Sum:
    arguments = tuple(_argument(node, token) for node in call.args)
    named = tuple(each for each in arguments if not isinstance(each, Wildcard))
    given = {keyword.arg: keyword.value for keyword in call.keywords}
    by = _argument(given["by"], token) if "by" in given else None
    basis = getattr(given.get("bs"), "value", None)
    options = tuple(keyword for keyword in call.keywords if keyword.arg != "by")
    if len(arguments) not in (1, 2) or len(set(arguments)) < len(arguments):
        raise token.error(
            f"{name}() takes one or two different variables, and its options by name, as in "
            f"{name}(a, b, k=5)."
        )
    if name == "s" and basis in ("re", "fs"):
        kind = str(basis)
    elif name == "ti" and arguments.count(Wildcard()) == 1 and len(named) == len(arguments) - 1:
        kind, arguments = "search", named
    else:
        kind = "s" if len(arguments) == 1 else "surface" if name == "s" else "ti"
    if isinstance(by, Wildcard) or (named != arguments and (name, kind) != ("s", "s")):
        raise token.error(_MISPLACED_WILDCARD)
    if by is not None and kind != "s":
        raise token.error("Only a smooth of one variable takes by=, as in s(x, by=g).")
    if kind == "fs" and len(arguments) != 2:
        raise token.error('bs="fs" takes a variable and a factor, as in s(x, g, bs="fs").')
    atom = Atom(kind, arguments, token, by, options)
    if kind != "ti" or name == "ti":
        return atom
    main = [Atom("s", (each,), token, None, options, margin=i) for i, each in enumerate(arguments)]
    return Sum(tuple((False, part) for part in (*main, atom)), token)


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
