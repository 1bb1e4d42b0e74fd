"""Every use of formulaic, which is imported late, since that takes longer than a small fit.

Its own entry points parse and evaluate in time that is quadratic in the number of terms, and run
the formula as Python. So we call three parts below them, which tests/formula/test_properties.py
holds to `formulaic.model_matrix`. They give parametric terms the columns that statsmodels has.
"""

from __future__ import annotations

import copy
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from addmod import limits
from addmod.arrays import Floats

# A product of factors, each with whether it loses a level to the terms before it.
Block = tuple[tuple[int, bool], ...]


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


def contrast_matrix(name: str, levels: list[str]) -> tuple[list[str], Floats]:
    """The suffixes of a coding's columns, and their values at each level."""
    from formulaic.transforms.contrasts import ContrastsRegistry

    contrasts = getattr(ContrastsRegistry, name)()
    form = contrasts.get_factor_format(levels, reduced_rank=True)
    fields = contrasts.get_coding_column_names(levels, reduced_rank=True)
    matrix = np.array(contrasts.get_coding_matrix(levels, reduced_rank=True), dtype=float)
    return [form.format(name="", field=field) for field in fields], matrix


def basis(
    name: str, state: dict[str, Any], x: Floats, *arguments: Any, **options: Any
) -> dict[str, Any]:
    """The columns of poly(), bs(), cr() or cc(). An empty `state` is filled with what it learns."""
    from formulaic.transforms import TRANSFORMS

    for size in (*arguments[:1], *arguments[2:3], options.get("df"), options.get("degree")):
        if isinstance(size, int | float):
            limits.check_limit(int(size), limits.KNOTS, f"The size of {name}()", "Ask for fewer.")
    if any(option.startswith("_") for option in options):
        raise TypeError("options do not start with an underscore")
    if "Boundary.knots" in options:  # R's names for the options of bs()
        options["lower_bound"], options["upper_bound"] = options.pop("Boundary.knots")
    if "intercept" in options:
        options["include_intercept"] = options.pop("intercept")
    learned = copy.deepcopy(state)
    columns = TRANSFORMS[name](x, *arguments, **options, _state=learned)
    if not state:
        state.update(learned)
    if isinstance(columns, dict):
        return {str(key): np.asarray(column) for key, column in columns.items()}
    return {str(i): column for i, column in enumerate(np.asarray(columns).T, start=1)}
