"""Sparse additive models and their relatives, from a formula and a data frame."""

from addmod.errors import (
    AddmodError,
    ConvergenceWarning,
    DataError,
    FormulaError,
    LimitError,
    ModelFileError,
    OptionError,
)

__version__ = "0.1.0"

__all__ = [
    "AddmodError",
    "ConvergenceWarning",
    "DataError",
    "FormulaError",
    "LimitError",
    "ModelFileError",
    "OptionError",
]
