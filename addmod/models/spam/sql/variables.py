"""A model's variables in SQL: plain columns, and the expressions of a formula."""

from __future__ import annotations

import ast
from dataclasses import dataclass
from functools import partial, reduce
from itertools import pairwise
from typing import Any

import numpy as np

from addmod.formula.columns import BOOLEAN, NUMBER, Scale
from addmod.formula.evaluation import evaluate_constant
from addmod.formula.expressions import called
from addmod.formula.factors import cut
from addmod.formula.functions import BASES, LEARNING, table_name
from addmod.formula.recipes import LABELS, Recipe
from addmod.formula.wording import shorten
from addmod.models.spam.sql.writer import NULL, Writer, case, inexpressible, literal, polynomial

_REMEDY = "Compute it as a column, both in the table and in the database, and fit that."
_FUNCTIONS = {
    **{name: f"{name.upper()}(_0)" for name in ("abs", "ceil", "exp", "floor", "sign", "sqrt")},
    **{name: f"{name.upper()}(_0)" for name in ("sin", "cos", "tan")},
    **{f"arc{name}": f"A{name.upper()}(_0)" for name in ("sin", "cos", "tan")},
    "absolute": "ABS(_0)",
    "arctan2": "ATAN2(_0, _1)",
    "as.numeric": "_0",
    "cbrt": "SIGN(_0) * POWER(ABS(_0), 1e0 / 3e0)",
    "cosh": "(EXP(_0) + EXP(-_0)) / 2e0",
    "deg2rad": f"_0 * {literal(np.pi / 180)}",
    "exp10": "POWER(10e0, _0)",
    "exp2": "POWER(2e0, _0)",
    "expm1": "EXP(_0) - 1e0",
    "hypot": "SQRT(_0 * _0 + _1 * _1)",
    "log10": "LN(_0) / LN(10e0)",
    "log1p": "LN(1e0 + _0)",
    "log2": "LN(_0) / LN(2e0)",
    "logit": "LN(_0) - LN(1e0 - _0)",
    "mod": "_0 - _1 * FLOOR(_0 / _1)",
    "power": "POWER(_0, _1)",
    "rad2deg": f"_0 * {literal(180 / np.pi)}",
    "reciprocal": "1e0 / _0",
    "sinh": "(EXP(_0) - EXP(-_0)) / 2e0",
    "arcsinh": "SIGN(_0) * LN(ABS(_0) + SQRT(_0 * _0 + 1e0))",
    "square": "_0 * _0",
    "tanh": "SIGN(_0) * (2e0 / (1e0 + EXP(-2e0 * ABS(_0))) - 1e0)",
    "trunc": "SIGN(_0) * FLOOR(ABS(_0))",
}
_OPERATORS: dict[type, str] = {
    ast.Add: "_0 + _1",
    ast.Sub: "_0 - _1",
    ast.Mult: "_0 * _1",
    ast.Div: "_0 / _1",
    ast.FloorDiv: "FLOOR(_0 / _1)",
    ast.Mod: _FUNCTIONS["mod"],
    ast.Pow: _FUNCTIONS["power"],
    ast.USub: "-_0",
    ast.UAdd: "_0",
}
_COMPARISONS = {
    ast.Eq: "=",
    ast.NotEq: "<>",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
}
# numpy rounds a half to the even side, and SQL away from zero.
_ROUND = "CASE WHEN _0 - FLOOR(_0) = 0.5 THEN 2e0 * FLOOR(_0 / 2e0 + 0.5) ELSE FLOOR(_0 + 0.5) END"


def variable_sql(writer: Writer, recipe: Recipe) -> list[str]:
    """A number for each part of the variable; or, of a factor, the value that holds its label."""
    if isinstance(recipe.source, str):
        value = _column(writer, recipe.source, recipe.scale)
        return [value.stored if recipe.scale.levels else value.sql]
    if recipe.functions:
        name = next(iter(recipe.functions))
        raise inexpressible(f"Your function {name}(), in {shorten(recipe.label)},", _REMEDY)
    walk = _Walk(writer, recipe)
    found = walk.value(recipe.source.tree)
    if isinstance(found, list):
        return found
    sql = found.stored if recipe.scale.levels else walk.number(found)
    # A comparison would turn a missing value into a result.
    gaps = " OR ".join(f"{writer.column(name)} IS NULL" for name in recipe.inputs)
    return [case([(gaps, NULL)], sql) if "CASE" in sql or recipe.scale.levels else sql]


@dataclass(frozen=True)
class _Value:
    sql: str  # a double or, for a factor, a label
    scale: Scale = NUMBER
    column: str | None = None  # as the database holds it

    @property
    def stored(self) -> str:
        return self.column or self.sql


def _column(writer: Writer, name: str, scale: Scale) -> _Value:
    stored = writer.column(name)
    if scale.kind == "duration":
        raise inexpressible(f"The duration {shorten(name)}", "Fit the model to a count of days.")
    if scale.kind == "date":
        sql = writer.days(name, zoned=scale.zone is not None)
    elif scale.kind == "boolean":
        sql = writer.switch(stored, BOOLEAN.levels, ["0e0", "1e0"], NULL, NULL)
    else:
        sql = stored if scale.kind == "factor" else writer.call("CAST(_0 AS DOUBLE)", stored)
    return _Value(sql, scale, stored)


class _Walk:
    """It follows `addmod.formula.evaluation`, and meets the calls that learn in the same order."""

    def __init__(self, writer: Writer, recipe: Recipe) -> None:
        self._writer, self._recipe, self._learners = writer, recipe, 0

    def value(self, node: Any) -> Any:
        """A `_Value`, a constant, or for a basis a list of SQL."""
        inputs = self._recipe.inputs
        if not any(isinstance(each, ast.Name) and each.id in inputs for each in ast.walk(node)):
            return evaluate_constant(node, self._recipe.constants)
        if isinstance(node, ast.Name):
            return _column(self._writer, node.id, inputs[node.id])
        if isinstance(node, ast.Call):
            return self._call(node)
        if isinstance(node, ast.Compare):
            sides = [self.value(side) for side in (node.left, *node.comparators)]
            return _truth(" AND ".join(map(self._compare, node.ops, sides, sides[1:])))
        if isinstance(node, ast.BoolOp):
            word = " AND " if isinstance(node.op, ast.And) else " OR "
            return _truth(word.join(f"{self.number(self.value(v))} <> 0" for v in node.values))
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not | ast.Invert):
            return _truth(f"{self.number(self.value(node.operand))} = 0")
        if not isinstance(node, ast.UnaryOp | ast.BinOp):
            raise self._refusal()
        operands = [node.operand] if isinstance(node, ast.UnaryOp) else [node.left, node.right]
        return self._apply(_OPERATORS[type(node.op)], *map(self.value, operands))

    def number(self, value: Any) -> str:
        if not isinstance(value, _Value):
            return literal(float(value))
        if value.scale.kind != "factor":
            return value.sql
        if not value.scale.levels:
            raise self._refusal()
        codes = [literal(code) for code in range(len(value.scale.levels))]
        return self._writer.switch(value.sql, value.scale.levels, codes, NULL, NULL)

    def _refusal(self) -> Exception:
        return inexpressible(shorten(self._recipe.label), _REMEDY)

    def _apply(self, template: str, *arguments: Any) -> _Value:
        return _Value(f"({self._writer.call(template, *map(self.number, arguments))})")

    def _call(self, node: ast.Call) -> Any:
        name = table_name(called(node) or "")
        if name == "C":
            return _Value(self.value(node.args[0]).stored, LABELS)
        first, *others = arguments = [self.value(argument) for argument in node.args]
        options = {str(keyword.arg): self.value(keyword.value) for keyword in node.keywords}
        if name in ("factor", "ordered", *LEARNING):
            self._learners += 1
            state = self._recipe.states.get(self._learners, {})
            if name in LEARNING:
                return self._learnt(name, state, first, others, options)
            return self._factor(state, first, *others, **options)
        if name in ("I", "relevel"):
            return first if name == "I" else _Value(first.stored, LABELS)
        if name in _FUNCTIONS:
            return self._apply(_FUNCTIONS[name], *arguments)
        second = [*others, *options.values()]
        if name == "log":
            return self._apply("LN(_0) / LN(_1)" if second else "LN(_0)", first, *second)
        if name == "round":
            unit = 10.0 ** (second[0] if second else 0)
            rounded = self._apply(_ROUND, self._apply("_0 * _1", first, unit))
            return self._apply("_0 / _1", rounded, unit)
        if name in ("maximum", "minimum"):
            return reduce(partial(self._extreme, ">" if name == "maximum" else "<"), arguments)
        if name == "clip":
            return self._extreme("<", self._extreme(">", first, others[0]), others[1])
        if name == "where":
            return self._where(*arguments)
        if name == "cut":
            return self._cut(first, *others, **options)
        raise self._refusal()

    def _extreme(self, sign: str, one: Any, other: Any) -> _Value:
        return self._apply(f"CASE WHEN _0 {sign} _1 THEN _0 ELSE _1 END", one, other)

    def _where(self, condition: Any, *choices: Any) -> _Value:
        test = f"{self.number(condition)} <> 0"
        if not any(isinstance(each, str) or _is_factor(each) for each in choices):
            return _Value(case([(test, self.number(choices[0]))], self.number(choices[1])))
        yes, no = (
            self._writer.call("CAST(_0 AS TEXT)", each.stored)
            if isinstance(each, _Value)
            else self._writer.text(str(each))
            for each in choices
        )
        return _Value(case([(test, yes)], no), LABELS)

    def _factor(
        self, state: Any, value: _Value, levels: Any = None, labels: Any = None, **_: Any
    ) -> _Value:
        if labels is None:
            return _Value(value.stored, Scale("factor", tuple(state.get("levels", ()))))
        texts = [self._writer.text(str(label)) for label in labels]
        sql = self._writer.switch(value.stored, state["levels"], texts, NULL, NULL)
        return _Value(sql, Scale("factor", tuple(map(str, labels))))

    def _cut(self, value: Any, breaks: Any, *others: Any, **options: Any) -> _Value:
        """The label at each break, and between each two, is found by asking `cut`."""
        x, edges = self.number(value), np.unique(np.array(breaks, float))
        points = np.column_stack([np.nextafter(edges, -np.inf), edges]).ravel()
        found = cut(points, breaks, *others, **options)
        labels = found.scale.display(found.values)
        texts = [self._writer.text(each) if isinstance(each, str) else NULL for each in labels]
        tests = [f"{x} {sign} {literal(edge)}" for edge in edges for sign in "<="]
        return _Value(case(zip(tests, texts)), found.scale)

    def _learnt(self, name: str, state: Any, value: Any, others: Any, options: Any) -> Any:
        if name not in BASES:
            if "value" in state:
                return state["value"]
            return self._apply("(_0 - _1) / _2", value, state["center"], state["scale"])
        if name == "cc" or options.get("extrapolation", "raise") != "raise":
            raise self._refusal()

        def columns(x: Any) -> Any:
            return np.array(list(LEARNING[name](state, x, *others, **options).values()))

        x, count = self.number(value), len(self._recipe.parts)
        if name == "poly":
            alpha, norms = state.get("alpha", {0: 0.0}), state.get("norms2", {0: 1.0, 1: 1.0})
            return _polynomials(columns, x, alpha[0], np.sqrt(norms[1] / norms[0]), count, -1)
        knots = np.unique(state["knots"])
        degree = np.count_nonzero(np.asarray(state["knots"]) == knots[0]) - 1 if name == "bs" else 3
        cells = [_polynomials(columns, x, a, b - a, int(degree)) for a, b in pairwise(knots)]
        tests = [f"{x} < {literal(knot)}" for knot in knots[:-1]] + [f"{x} <= {literal(knots[-1])}"]
        below = above = [NULL] * count
        if name != "bs":  # The others go on straight.
            span = knots[-1] - knots[0]
            below = _polynomials(columns, x, knots[0], -span, 1)
            above = _polynomials(columns, x, knots[-1], span, 1)
        return [case(zip(tests, own[:-1]), own[-1]) for own in zip(below, *cells, above)]

    def _compare(self, operator: ast.cmpop, left: Any, right: Any) -> str:
        if isinstance(operator, ast.In | ast.NotIn):
            items = right if isinstance(right, list) else [right]
            found = " OR ".join(self._compare(ast.Eq(), left, item) for item in items)
            return f"{'NOT ' * isinstance(operator, ast.NotIn)}({found})"
        sign, sides = _COMPARISONS[type(operator)], (left, right)
        own, *more = (side for side in sides if isinstance(side, _Value))
        if _is_factor(own) and sign in ("=", "<>"):
            if more:
                return f"{own.sql} {sign} {more[0].sql}"
            label = str(right if own is left else left)
            return f"{'NOT ' * (sign == '<>')}({self._writer.is_among(own.sql, [label])})"
        if not more and (_is_factor(own) or isinstance(left, str) or isinstance(right, str)):
            sides = tuple(s if s is own else own.scale.numeric("", s)[0] for s in sides)  # type: ignore[assignment]
        return f"{self.number(sides[0])} {sign} {self.number(sides[1])}"


def _is_factor(value: Any) -> bool:
    return isinstance(value, _Value) and value.scale.kind == "factor"


def _truth(condition: str) -> _Value:
    return _Value(case([(condition, "1e0")], "0e0"))


def _polynomials(
    columns: Any, x: str, origin: float, width: float, degree: int, start: float = 0.0
) -> list[str]:
    """Of functions that are polynomials from `start` to one width from `origin`."""
    nodes = (np.polynomial.chebyshev.chebpts1(degree + 1) + 1) / 2 * (1 - start) + start
    coefs = np.linalg.solve(np.vander(nodes, increasing=True), columns(origin + width * nodes).T)
    return [polynomial(x, origin, own / width ** np.arange(degree + 1)) for own in coefs.T]
