"""Expand interactions such as `a*b` and `(a + b + c)**2` into their terms, as R does."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from itertools import chain

from addmod import limits
from addmod.formula.syntax import Atom, Product, Sum, has_wildcard

Term = tuple[Atom, ...]
ColumnsOf = Callable[[Atom], list[str]]

_PRECEDENCE = {"*": 0, "/": 0, "%in%": 0, ":": 1, "**": 2, "^": 2}
_SQUARE = "For a square, write I(x**2), or s(x) for a curve."


def term_key(term: Term) -> Hashable:
    """What makes two terms the same. The order of factors and a smooth's options do not count."""
    if len(term) > 1:
        return frozenset(atom.arguments[0] for atom in term)
    atom = term[0]
    arguments = frozenset(atom.arguments) if atom.kind in ("ti", "surface") else atom.arguments
    return atom.kind, arguments, atom.by, atom.effects


def expand(node: Atom | Product | Sum, columns_of: ColumnsOf) -> list[Term]:
    """The terms that a node stands for. `columns_of` gives the columns of a wildcard."""
    if isinstance(node, Product):
        return _expand_product(node, columns_of)
    if isinstance(node, Atom):
        if node.kind == "number":
            raise node.token.error(
                "A number is not a term. Write 0 or 1 for the intercept outside all brackets, "
                "arithmetic as I(2 * x), and a column whose name is a number in back-quotes."
            )
        if has_wildcard(node):
            return [(node._replace(arguments=(name,)),) for name in columns_of(node)]
        return [(node,)]
    terms: dict[Hashable, Term] = {}
    for removed, part in node.parts:
        found = {term_key(term): term for term in expand(part, columns_of)}
        if not removed:
            terms.update((key, term) for key, term in found.items() if key not in terms)
        elif not [terms.pop(key) for key in found if key in terms]:
            raise part.token.error("This is not among the terms before it in these brackets.")
    return list(terms.values())


def _expand_product(node: Product, columns_of: ColumnsOf) -> list[Term]:
    """Split at the last of the operators that bind most loosely, and combine the two sides."""
    operands, operators, token = node
    if not operators:
        terms = expand(operands[0], columns_of)
        if not terms:
            raise token.error("One side of this interaction has no terms.")
        for atom in chain(*terms):
            if atom.kind != "plain":
                raise atom.token.error(
                    "This cannot be part of an interaction. Write s(x, by=g) for a curve per "
                    "level or a varying coefficient, and ti(a, b) for a surface."
                )
        return terms
    at = min(reversed(range(len(operators))), key=lambda i: _PRECEDENCE[operators[i].text])
    operator = operators[at]
    left = _expand_product(Product(operands[: at + 1], operators[:at], token), columns_of)
    if operator.text in ("**", "^"):
        digits = operands[-1].token.text if isinstance(operands[-1], Atom) else ""
        if not digits.isdecimal() or len(digits) > 9 or int(digits) < 1 or len(left) < 2:
            raise operator.error(
                f"Outside a call, a power crosses the terms of a sum, as in (a + b)**2. {_SQUARE}"
            )
        terms = left
        for _ in range(min(int(digits), len(left)) - 1):
            terms = _cross(terms, left)
        return terms
    right = _expand_product(Product(operands[at + 1 :], operators[at + 1 :], token), columns_of)
    if _repeats_a_variable(operands[: at + 1], operands[at + 1 :]):
        raise operator.error(f"Crossing a variable with itself gives only that variable. {_SQUARE}")
    if operator.text == ":":
        return _cross(left, right)
    if operator.text == "*":
        return _distinct([*left, *right, *_cross(left, right)])
    outer, inner = (left, right) if operator.text == "/" else (right, left)
    return _distinct([*outer, *_cross([tuple(chain(*outer))], inner)])


def _repeats_a_variable(left: Iterable[Atom | Sum], right: Iterable[Atom | Sum]) -> bool:
    first, second = (
        {source for atom in side if isinstance(atom, Atom) for source in atom.sources}
        for side in (left, right)
    )
    return not first.isdisjoint(second)


def _cross(left: list[Term], right: list[Term]) -> list[Term]:
    what = "The number of products in an interaction"
    limits.check_limit(len(left) * len(right), limits.INTERACTION_PRODUCTS, what, "Cross fewer.")
    products = ({atom.arguments[0]: atom for atom in a + b} for a in left for b in right)
    return _distinct(tuple(atoms.values()) for atoms in products)


def _distinct(terms: Iterable[Term]) -> list[Term]:
    first: dict[Hashable, Term] = {}
    for term in terms:
        first.setdefault(term_key(term), term)
    return list(first.values())
