"""The exceptions and warnings that addmod raises."""

from __future__ import annotations

import os
import sys
import warnings
from collections.abc import Collection
from numbers import Integral, Real
from types import FrameType


class AddmodError(ValueError):
    """Base class of every error that bad input causes."""


class FormulaError(AddmodError):
    """The formula cannot be read, or does not suit the model."""


class DataError(AddmodError):
    """The data do not suit the formula or the family."""


class OptionError(AddmodError):
    """An option has a value that it cannot take."""


class LimitError(AddmodError):
    """The problem is past one of the stated limits."""


class ModelFileError(AddmodError):
    """A saved model is damaged, or comes from a newer release."""


class ConvergenceWarning(UserWarning):
    """A solver stopped short of its tolerance."""


class DataWarning(UserWarning):
    """New rows hold something that the training rows did not."""


def warn_unconverged(message: str) -> None:
    warn(message, ConvergenceWarning)


def warn(message: str, category: type[Warning]) -> None:
    """Warn at the first line of the user's own code on the stack."""
    package = os.path.dirname(__file__) + os.sep
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame is not None and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def check_choice(name: str, value: object, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        listed = ", ".join(repr(choice) for choice in choices)
        raise OptionError(f"{name}={value!r} is not known. Choose from {listed}.")
    return value


def check_flag(name: str, value: object) -> bool:
    import numpy as np

    if not isinstance(value, bool | np.bool_):
        raise OptionError(f"{name} must be True or False, not {value!r}.")
    return bool(value)


def check_count(name: str, value: object, *, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise OptionError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    return int(value)


def check_number(
    name: str, value: object, low: float, high: float = sys.float_info.max, *, strict: bool = False
) -> float:
    """Return `value` as a float between `low` and `high`, which `strict` excludes."""
    if isinstance(value, Real) and not isinstance(value, bool):
        number = float(value)
        if low < number < high or (not strict and low <= number <= high):
            return number
    if high == sys.float_info.max:
        allowed = f"above {low:g}" if strict else f"of at least {low:g}"
    else:
        allowed = f"{'strictly ' if strict else ''}between {low:g} and {high:g}"
    raise OptionError(f"{name} must be a finite number {allowed}, not {value!r}.")
