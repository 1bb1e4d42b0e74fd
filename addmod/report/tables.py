"""What a summary says, apart from how it is written."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral, Real

import pandas as pd

from addmod.records import storable


@storable("facts")
@dataclass(frozen=True)
class Facts:
    """A block of (label, value) pairs. Long values, such as the formula, get a line each."""

    items: Sequence[tuple[str, str]]


@dataclass(frozen=True, eq=False)
class Table:
    """A frame under a title.

    The index labels the rows, unless it is an unnamed `RangeIndex`. `formats` maps a column to a
    format specification, to "pvalue", or to a count such as "3 digits". A missing value is left
    blank. The last `footer` rows stand under a rule.
    """

    title: str
    frame: pd.DataFrame
    formats: Mapping[str, str] = field(default_factory=dict)
    footer: int = 0


@dataclass(frozen=True)
class Description:
    """Everything in a summary, as plain text and numbers. The writers do the escaping."""

    title: str
    blocks: Sequence[Facts | Table]
    notes: Sequence[str] = ()


def number(value: float, digits: int = 4) -> str:
    """`value` to `digits` significant digits; counts in full; NaN as an empty string."""
    if isinstance(value, Integral):
        return f"{int(value):,}"
    if math.isnan(value):
        return ""
    if value == 0:
        return "0"
    rounded = float(f"{value:.{digits}g}")
    if not 1e-4 <= abs(rounded) < 1e9:
        return f"{value:.{digits - 1}e}"
    return f"{value:,.{_decimals(rounded, digits)}f}"


def with_ends(estimate: float, lower: float, upper: float) -> str:
    """Such as "1.82 (1.41 to 2.35)", with three digits, or two of the interval's half-width."""
    if not 0 < upper - lower < math.inf:
        return number(estimate, 3)
    places = max(_decimals((upper - lower) / 2, 2), _decimals(max(abs(lower), abs(upper)), 3))
    spec = f",.{places}f"
    return f"{estimate:{spec}} ({lower:{spec}} to {upper:{spec}})"


def interval_headings(alpha: float) -> list[str]:
    """As statsmodels has them: [0.025 and 0.975]."""
    return [f"[{alpha / 2:g}", f"{1 - alpha / 2:g}]"]


def pvalue(value: float) -> str:
    return "" if math.isnan(value) else "<0.001" if value < 0.001 else f"{value:.3f}"


def format_column(values: Sequence[object], spec: str | None) -> list[str]:
    """The cells of one column. By default its numbers share their decimals, so that they align."""
    spec = spec or shared_format(values)
    return [_format_cell(value, spec) for value in values]


def is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def _decimals(value: float, digits: int) -> int:
    return max(0, digits - 1 - math.floor(math.log10(abs(value))))


def shared_format(values: Sequence[object]) -> str:
    """Give four digits to the largest value and three to the smallest, if they are near enough."""
    floats = [value for value in values if isinstance(value, float)]
    sizes = [abs(value) for value in floats if value and math.isfinite(value)]
    if not sizes or min(sizes) < max(1e-4, max(sizes) / 1e4) or max(sizes) >= 1e9:
        return "4 digits"
    return f",.{max(_decimals(max(sizes), 4), _decimals(min(sizes), 3))}f"


def _format_cell(value: object, spec: str) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if pd.isna(value) is True:
        return ""
    if not isinstance(value, Real):
        return str(value)
    if spec.endswith(" digits"):
        return number(value, int(spec.split()[0]))  # type: ignore[arg-type]
    if spec == "pvalue":
        return pvalue(float(value))
    # A column of counts turns to floats as soon as one is missing.
    return format(round(value) if spec.endswith("d") else value, spec)
