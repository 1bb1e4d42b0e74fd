"""Choose the model from the shape of its formula."""

from __future__ import annotations

import inspect
from importlib import import_module
from typing import Any

from addmod.errors import OptionError
from addmod.families.registry import as_family
from addmod.formula import formula_shape

_CLASSES = {"spam": "SpAM", "cram": "CRAM", "cca": "CCA", "graph": "Graph"}


def model(formula: str, data: Any, **options: Any) -> Any:
    """The model that the formula's shape asks for. `options` go to its constructor.

    `y ~ s(a)` is `spam`, `y1 + y2 ~ s(a)` is `cram`, `s(y) ~ s(a)` is `cca` and `~ a + b` is
    `graph`. With a binomial family, `cbind(successes, failures) ~ s(a)` is `spam`.
    """
    shape = formula_shape(formula)
    if shape == "cram" and as_family(options.get("family", "gaussian")).takes_two_columns:
        shape = "spam"
    constructor = getattr(import_module("addmod"), _CLASSES[shape])
    if unknown := sorted(options.keys() - inspect.signature(constructor).parameters.keys()):
        raise OptionError(f"This formula is for am.{shape}, which has no option {unknown[0]}=.")
    return constructor(formula, data, **options)
