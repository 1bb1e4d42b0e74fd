"""Compute an expression by walking its tree. Only tabled and handed-over functions are called."""

from __future__ import annotations

import ast
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np
import pandas as pd

from addmod.errors import AddmodError, DataError, FormulaError
from addmod.formula import factors
from addmod.formula.columns import Column, as_factor, read_column
from addmod.formula.expressions import called
from addmod.formula.functions import (
    ADVICE,
    CONSTANTS,
    ELEMENTWISE,
    FACTORS,
    FUNCTION_NAMES,
    LEARNING,
    State,
    sequence,
    table_name,
)
from addmod.formula.misreads import check_text
from addmod.formula.wording import listing, quote, shorten, suggestion

_OPERATORS: dict[type, Any] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
    ast.And: np.logical_and,
    ast.Or: np.logical_or,
    **dict.fromkeys((ast.Invert, ast.Not), np.logical_not),
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
}
# The options that R's functions of numbers take by name, each in the place of a second argument.
_SECOND_ARGUMENTS = {"log": "base", "round": "digits"}


def check_function(name: str, context: Mapping[str, Any]) -> None:
    if callable(context.get(name)) or table_name(name) in FUNCTION_NAMES:
        return
    if name in ADVICE:
        raise FormulaError(f"{name}() {ADVICE[name]}")
    raise FormulaError(
        f"{shorten(name)}() is not a function that formulas know."
        f"{suggestion(table_name(name), sorted(FUNCTION_NAMES))} "
        f"Hand over your own as context={{{quote(name)}: function}}."
    )


def evaluate_constant(node: ast.expr, context: Mapping[str, Any]) -> Any:
    """The value of an option, which may name entries of `context` but no column."""
    return evaluate(node, "The value", {**CONSTANTS, **context}, context, {})


def evaluate(
    tree: ast.expr,
    label: str,
    values: Mapping[str, Any],
    functions: Mapping[str, Any],
    states: dict[int, State],
    *,
    fitting: bool = True,
) -> Any:
    """Compute a tree. `states` holds what its calls have learned, and is filled at first use."""
    try:
        with np.errstate(all="ignore"):
            return _Walk(values, functions, states, fitting).value(tree)
    except AddmodError:
        raise
    except Exception as error:  # numpy, formulaic and the user's functions raise what they like.
        reason = shorten(" ".join(str(error).split()), 160) or type(error).__name__
        raise DataError(f"{shorten(label)} cannot be computed: {reason}") from error


@dataclass
class _Walk:
    _values: Mapping[str, Any]
    _functions: Mapping[str, Any]
    _states: dict[int, State]
    _fitting: bool
    _learners: int = 0

    def value(self, node: Any) -> Any:
        if isinstance(node, ast.Constant):
            return node.value
        if isinstance(node, ast.Name):
            return self._name(node.id)
        if isinstance(node, ast.List | ast.Tuple):
            return [self.value(item) for item in node.elts]
        if isinstance(node, ast.Call):
            return self._call(node)
        if isinstance(node, ast.Compare):
            sides = [self.value(side) for side in (node.left, *node.comparators)]
            compare = partial(_compare, fitting=self._fitting)
            return reduce(np.logical_and, map(compare, node.ops, sides, sides[1:]))
        operator = _OPERATORS[type(node.op)]
        if isinstance(node, ast.UnaryOp):
            return _plain(operator(_numbers(self.value(node.operand))))
        operands = node.values if isinstance(node, ast.BoolOp) else (node.left, node.right)
        return _plain(reduce(operator, [_numbers(self.value(operand)) for operand in operands]))

    def _name(self, name: str) -> Any:
        if name in self._values:
            return self._values[name]
        raise FormulaError(
            f"{quote(name)} is not known. Write its value, or pass it as "
            f"context={{{quote(name)}: ...}}."
        )

    def _call(self, node: ast.Call) -> Any:
        written = called(node) or ""
        check_function(written, self._functions)
        name = table_name(written)
        own = self._functions.get(written)
        if name == "C" and not callable(own):
            return self._coded_factor(node)
        arguments = [self.value(argument) for argument in node.args]
        options = {str(keyword.arg): self.value(keyword.value) for keyword in node.keywords}
        if callable(own):
            result = own(*map(_series, arguments), **{k: _series(v) for k, v in options.items()})
            if np.ndim(result) != 1:
                return np.asarray(result) if np.ndim(result) else result
            return read_column(f"{written}()", pd.Series(result).array)
        if name == "c" and not options:
            return [x for item in arguments for x in (item if isinstance(item, list) else [item])]
        if name == "seq":
            return sequence(*arguments, **options)
        if name in FACTORS and arguments:
            return self._factor(name, arguments, options)
        if name == "cut" and arguments:
            return factors.cut(_numbers(arguments[0]), *arguments[1:], **options)
        if name in LEARNING and arguments:
            return LEARNING[name](self._state(), _numbers(arguments[0]), *arguments[1:], **options)
        if _SECOND_ARGUMENTS.get(name) in options:
            arguments.append(options.pop(_SECOND_ARGUMENTS[name]))
        function, counts = ELEMENTWISE.get(name, (None, (3,) if name == "where" else (1,)))
        if options or len(arguments) not in counts:
            wanted = " or ".join(map(str, counts)) if len(counts) < 3 else f"{min(counts)} or more"
            raise FormulaError(f"{written}() takes {wanted} unnamed argument(s).")
        if function is not None:
            return _plain(function(*map(_numbers, arguments)))
        if name == "where":
            return np.where(_numbers(arguments[0]) != 0, *map(_choice, arguments[1:]))
        return arguments[0]

    def _state(self) -> State:
        """What the next call that learns has learned."""
        self._learners += 1
        return self._states.setdefault(self._learners, {})

    def _factor(self, name: str, arguments: list[Any], options: dict[str, Any]) -> Column:
        first, *others = arguments
        if name == "interaction":
            return factors.interaction([_column(each) for each in arguments], **options)
        if name == "relevel":
            return factors.relevel(_column(first), *others, **options, fitting=self._fitting)
        options = {"ordered": name == "ordered", **options}
        return factors.factor(self._state(), _column(first), *others, **options)

    def _coded_factor(self, node: ast.Call) -> Column:
        """C(), whose coding is read later, by `contrasts`."""
        if len(node.args) not in (1, 2) or {k.arg for k in node.keywords} - {"levels", "contrasts"}:
            raise FormulaError('C() takes a column, a coding such as Treatment("a"), and levels=.')
        column = _column(self.value(node.args[0]))
        levels = next((self.value(k.value) for k in node.keywords if k.arg == "levels"), None)
        return as_factor(column, levels)


def _column(value: Any) -> Column:
    return value if isinstance(value, Column) else read_column("The value", np.atleast_1d(value))


def _choice(value: Any) -> Any:
    """A branch of where(), which may hold labels."""
    if isinstance(value, Column) and value.scale.kind == "factor":
        check_text(value)
        return value.scale.display(value.values)
    is_text = isinstance(value, str | np.ndarray) and np.asarray(value).dtype.kind in "UO"
    return value if is_text else _numbers(value)


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value


def _numbers(value: Any) -> Any:
    """An operand as floats, so that no integer overflows and no huge power is ever worked out."""
    if isinstance(value, Column):
        if value.scale.kind == "factor":
            check_text(value)
            raise DataError(
                f"{quote(value.name)} holds labels ({listing(value.scale.levels, 3)}), so it "
                "cannot be used in arithmetic. Compare it with a label, or convert it to numbers."
            )
        return value.values
    if isinstance(value, list):
        raise TypeError("a list is not a number, and values that belong to rows go in the data")
    if isinstance(value, str | dict) or value is None:
        raise TypeError(f"{'a basis' if isinstance(value, dict) else quote(value)} is not a number")
    return np.asarray(value, dtype=float)


def _series(value: Any) -> Any:
    """An argument as the user's own function expects it."""
    if isinstance(value, Column):
        boolean = value.scale.kind == "boolean"
        shown = value.values > 0 if boolean else value.scale.display(value.values)
        return pd.Series(shown, name=value.name, copy=True)
    return pd.Series(value) if isinstance(value, np.ndarray) and value.ndim == 1 else value


def _compare(operator: ast.cmpop, left: Any, right: Any, *, fitting: bool) -> Any:
    if isinstance(operator, ast.In | ast.NotIn):
        right = [right] if isinstance(right, str | int | float) else right
        if not isinstance(right, list) or not right:
            raise TypeError("'in' needs a list on its right")
        matches = [_compare(ast.Eq(), left, item, fitting=fitting) for item in right]
        found = reduce(np.logical_or, matches)
        return found if isinstance(operator, ast.In) else np.logical_not(found)
    function = _OPERATORS[type(operator)]
    columns = [side for side in (left, right) if isinstance(side, Column)]
    labelled = [column for column in columns if column.scale.kind == "factor"]
    for factor in labelled:
        check_text(factor)
        if not (factor.scale.ordered or isinstance(operator, ast.Eq | ast.NotEq)):
            raise DataError(f"The levels of {quote(factor.name)} have no order. Use == or in.")
    if len(labelled) == 2:
        if left.scale == right.scale:
            return function(left.values, right.values)
        if not isinstance(operator, ast.Eq | ast.NotEq):
            raise TypeError("the two factors have different levels")
        return function(left.scale.display(left.values), right.scale.display(right.values))
    if len(columns) == 1:
        return function(*(_beside(columns[0], side, fitting) for side in (left, right)))
    return function(_numbers(left), _numbers(right))


def _beside(column: Column, side: Any, fitting: bool) -> Any:
    """One side of a comparison, on the scale of the column that it involves."""
    scale = column.scale
    if side is column:
        return column.values
    if scale.kind == "factor":
        code = scale.code(str(side))
        if code is None and fitting:  # New rows need not have the level; in a fit it is a slip.
            raise DataError(
                f"{quote(column.name)} has no level {quote(side)}. It has {listing(scale.levels)}."
            )
        return -1 if code is None else code
    if isinstance(side, str) and scale.kind in ("date", "duration"):
        return scale.numeric(column.name, str(side))
    return _numbers(side)
