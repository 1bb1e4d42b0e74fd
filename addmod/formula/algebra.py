"""Expand interactions such as `a*b` and `(a + b + c)**2`, with formulaic's operators."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from functools import cache
from typing import Any

from addmod import limits
from addmod.formula.syntax import Atom, Product, Sum, has_wildcard

Term = tuple[Atom, ...]
ColumnsOf = Callable[[Atom], list[str]]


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
        return _Interaction(node, columns_of).terms()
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


@cache
def _operators() -> Any:
    from formulaic.parser import DefaultOperatorResolver

    return DefaultOperatorResolver()


class _Interaction:
    """One product, which formulaic sees with a number in place of each operand and factor."""

    def __init__(self, product: Product, columns_of: ColumnsOf) -> None:
        self._product = product
        self._columns_of = columns_of
        self._aliases: dict[Hashable, str] = {}
        self._atoms: dict[str, Atom] = {}

    def terms(self) -> list[Term]:
        from formulaic.parser.algos import tokenize, tokens_to_ast

        operators = [token.text for token in self._product.operators]
        text = "_0" + "".join(f" {sign} _{i}" for i, sign in enumerate(operators, start=1))
        terms = self._evaluate(tokens_to_ast(tokenize(text), _operators()))
        return [tuple(self._atoms[factor.expr] for factor in term.factors) for term in terms]

    def _operand(self, leaf: Any) -> Atom | Sum:
        return self._product.operands[int(leaf.token[1:])]

    def _evaluate(self, node: Any) -> Any:
        if not hasattr(node, "operator"):
            return self._disguise(expand(self._operand(node), self._columns_of))
        left = self._evaluate(node.args[0])
        if node.operator.symbol not in ("**", "^"):
            return self._apply(node.operator, left, self._evaluate(node.args[1]))
        power = None if hasattr(node.args[1], "operator") else self._operand(node.args[1])
        digits = power.token.text if isinstance(power, Atom) and power.kind == "number" else ""
        if not digits.isdigit() or len(digits) > 9 or int(digits) < 1 or len(left) < 2:
            raise self._product.operators[0].error(
                "Outside a call, a power crosses the terms of a sum, as in (a + b + c)**2. "
                "For a square, write I(x**2), or s(x) for a curve."
            )
        result = left
        for _ in range(min(int(digits), len(left)) - 1):
            result = self._apply(_operators().operator_table[":"][0], result, left)
        return result

    def _apply(self, operator: Any, left: Any, right: Any) -> Any:
        if not left or not right:
            raise self._product.token.error("One side of this interaction has no terms.")
        limits.check_limit(
            len(left) * len(right),
            limits.INTERACTION_PRODUCTS,
            "The number of products in an interaction",
            "Cross fewer terms.",
        )
        return operator.to_terms(left, right)

    def _disguise(self, terms: Iterable[Term]) -> Any:
        from formulaic.parser import types

        return types.OrderedSet(
            types.Term([types.Factor(self._alias(atom)) for atom in term]) for term in terms
        )

    def _alias(self, atom: Atom) -> str:
        if atom.kind != "plain":
            raise atom.token.error(
                "This cannot be part of an interaction. Write s(x, by=g) for a curve "
                "per level or a varying coefficient, and ti(a, b) for a surface."
            )
        alias = self._aliases.setdefault(atom.arguments[0], f"_{len(self._aliases)}")
        self._atoms.setdefault(alias, atom)
        return alias
