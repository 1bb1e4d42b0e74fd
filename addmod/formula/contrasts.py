"""How factors are coded in parametric terms. formulaic decides, on a stand-in for the data."""

from __future__ import annotations

import ast
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from addmod import limits
from addmod.arrays import Floats
from addmod.errors import FormulaError
from addmod.formula.columns import Scale
from addmod.formula.evaluation import evaluate_constant
from addmod.formula.expressions import Source, called
from addmod.formula.wording import listing, quote, shorten

# A product of factors, each with whether it loses a level to the terms before it.
Block = tuple[tuple[int, bool], ...]

_CODINGS = {
    "Treatment": "treatment",
    "Sum": "sum",
    "Helmert": "helmert",
    "Diff": "diff",
    "Poly": "poly",
}


@lru_cache(maxsize=32)
def full_rank_blocks(
    terms: tuple[tuple[int, ...], ...], categorical: frozenset[int], intercept: bool
) -> list[list[Block]]:
    """For each term, the blocks of columns that add to the span of the terms before it."""
    from formulaic import Formula
    from formulaic.parser.types import Factor, Term

    for term in terms:
        limits.check_limit(
            len(categorical.intersection(term)),
            limits.FACTORS_IN_INTERACTION,
            "The number of factors in one interaction",
            "Cross fewer of them.",
        )
    two_levels = pd.Categorical([0, 1])
    stand_in = pd.DataFrame(
        {f"_{i}": two_levels if i in categorical else [0.0, 1.0] for term in terms for i in term}
    )
    aliased = [Term([Factor(f"_{i}", eval_method="lookup") for i in term]) for term in terms]
    one = [Term([Factor("1", eval_method="literal")])] * intercept
    matrix = Formula([*one, *aliased], _ordering="none").get_model_matrix(stand_in, context={})
    return [
        [
            tuple((int(f.factor.expr[1:]), f.reduced) for f in block.factors)
            for block in entry.scoped_terms
        ]
        for entry in matrix.model_spec.structure[intercept:]
    ]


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
    from formulaic.transforms.contrasts import ContrastsRegistry

    contrasts = getattr(ContrastsRegistry, name)()
    form = contrasts.get_factor_format(levels, reduced_rank=True)
    fields = contrasts.get_coding_column_names(levels, reduced_rank=True)
    matrix = np.array(contrasts.get_coding_matrix(levels, reduced_rank=True), dtype=float)
    return [form.format(name="", field=field) for field in fields], matrix
