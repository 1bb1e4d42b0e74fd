"""The dot means whatever is usable: find the columns that are not, and say why."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np

from addmod import limits
from addmod.errors import DataError
from addmod.formula.columns import Column, as_dates
from addmod.formula.misreads import FEW_LEVELS, NAMELESS, check_text
from addmod.formula.tables import Table
from addmod.formula.wording import listing, quote, shorten, spelling

_ID_NAME = re.compile(r"(?i:(.*[\W_])?id|id[\W_].*|index|row_?(names?|id|num(ber)?))|.*[a-z]I[Dd]")
_SUSPECT_NAME = re.compile(r"(?i)id|index|row|unnamed|_duplicated_|^\s*$")  # a quick first look

_IDENTIFIER = "an identifier"


def unusable_columns(names: Sequence[str], table: Table, *, ranked: bool = False) -> dict[str, str]:
    """Those of a wildcard's columns that it leaves out, each with what it is.

    A graph's variables must be `ranked`. Misread text is an error, since it holds a real variable.
    """
    # A column that starts with a plain, finite number needs a closer look only for its name.
    _, fine = table.copy_numbers(table.locate(names), np.empty((len(names), min(len(table), 1))))
    doubtful = (name for name, ok in zip(names, fine) if not ok or _SUSPECT_NAME.search(name))
    ordered = sorted(doubtful, key=lambda name: not NAMELESS.fullmatch(name))  # A title spoils all.
    return {name: reason for name in ordered if (reason := _why_unusable(name, table, ranked))}


def describe_unusable(reasons: dict[str, str]) -> list[str]:
    """A sentence for each reason."""
    return [
        f"Left out as {reason}: {listing([n for n, why in reasons.items() if why == reason], 8)}."
        for reason in dict.fromkeys(reasons.values())
    ]


def _why_unusable(name: str, table: Table, ranked: bool) -> str | None:
    try:
        column = as_dates(table.column(name))
    except DataError:
        return "neither numbers nor labels"
    levels = column.scale.levels
    if np.isnan(column.values).all():
        return "empty"
    if NAMELESS.fullmatch(name):
        _check_saved_index(column, table)
        return "a saved index"
    if _ID_NAME.fullmatch(name.strip()) and _identifies(column, 0.5):
        return _IDENTIFIER
    check_text(column)
    if levels and (_identifies(column, 0.5) or len(levels) > limits.FACTOR_LEVELS):
        return _IDENTIFIER
    if ranked and len(column.with_seen_levels().scale.levels) > 2 and not column.scale.ordered:
        return "labels with no order"
    return None


def _identifies(column: Column, share: float) -> bool:
    """Whether the column has labels or whole numbers, and more of them than `share` of its rows."""
    seen = column.values[~np.isnan(column.values)]
    if column.scale.kind not in ("number", "factor") or (seen != np.round(seen)).any():
        return False
    count = len(np.unique(seen))
    return count > max(FEW_LEVELS, share * len(seen)) or count == len(seen) >= 8


def _check_saved_index(column: Column, table: Table) -> None:
    """Refuse a column without a heading, unless it is an index that was written to the file."""
    leading = all(map(NAMELESS.fullmatch, table.names[: table.positions[column.name]]))
    if not (column.name.startswith("__index") or (leading and _identifies(column, 0.5))):
        raise DataError(
            f"The column {quote(column.name)} has values but no heading. If a title stands above "
            "the header, read the file with skiprows=. Otherwise leave it out with "
            f"- {spelling(column.name)}, or name it."
        )


def check_not_identifier(column: Column) -> None:
    """Refuse text with about a label a row, in a term that names it."""
    if column.text and _identifies(column, 0.9):
        levels, written = column.scale.levels, shorten(spelling(column.name))
        raise DataError(
            f"{quote(column.name)} looks like an identifier: it has {len(levels):,} different "
            f"values in {len(column.values):,} rows, such as {quote(levels[0])}. Leave it out, "
            f"or write C({written}) if it is meant."
        )
