"""How a factor is coded in parametric terms."""

from __future__ import annotations

import ast
from collections.abc import Mapping
from typing import Any

from addmod import limits
from addmod.arrays import Floats
from addmod.errors import FormulaError
from addmod.formula.columns import Scale
from addmod.formula.evaluation import evaluate_constant
from addmod.formula.expressions import Source, called
from addmod.formula.from_formulaic import contrast_matrix
from addmod.formula.wording import listing, quote, shorten

_CODINGS = {
    "Treatment": "treatment",
    "Sum": "sum",
    "Helmert": "helmert",
    "Diff": "diff",
    "Poly": "poly",
}


def coding(
    source: Source, scale: Scale, levels: list[str], context: Mapping[str, Any]
) -> tuple[list[str], Floats | int]:
    """The suffixes of a factor's reduced columns, and its contrast matrix or reference level."""
    node = None
    if (
        not isinstance(source, str)
        and isinstance(source.tree, ast.Call)
        and called(source.tree) == "C"
    ):
        named = [keyword.value for keyword in source.tree.keywords if keyword.arg == "contrasts"]
        node = next(iter([*source.tree.args[1:], *named]), None)
    if node is None:
        return [f"[T.{level}]" for level in levels[1:]], 0
    written = called(node) or getattr(node, "id", "")
    name = _CODINGS.get(written, written.removeprefix("contr."))
    if name not in _CODINGS.values() or written == name:
        raise FormulaError(
            f"{shorten(ast.unparse(node))} is not a coding. Choose from {', '.join(_CODINGS)}, "
            'as in C(g, Treatment("a")).'
        )
    given = [*node.args, *(k.value for k in node.keywords)] if isinstance(node, ast.Call) else []
    keywords = {k.arg for k in node.keywords} if isinstance(node, ast.Call) else set()
    if len(given) > (name == "treatment") or keywords - {"reference", "base"}:
        raise FormulaError("Of the codings, only Treatment takes an argument: the reference level.")
    if name == "treatment":
        label = str(evaluate_constant(given[0], context)) if given else levels[0]
        base = scale.code(label) if given else 0
        if base is None:
            raise FormulaError(
                f"The reference {quote(label)} is not among the levels: {listing(levels)}."
            )
        return [f"[T.{level}]" for code, level in enumerate(levels) if code != base], base
    if len(levels) == 1:
        return [], 0
    limits.check_limit(len(levels), limits.KNOTS, f"The number of levels in {written}", "Use C(g).")
    return contrast_matrix(name, levels)
