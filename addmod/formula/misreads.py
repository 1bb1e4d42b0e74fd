"""Recognise what a misread file leaves in a table, and name the cause."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from addmod.arrays import Floats
from addmod.errors import DataError
from addmod.formula.columns import Column
from addmod.formula.wording import listing, near_match, quote, shorten, spelling

if TYPE_CHECKING:
    from addmod.formula.tables import Table

_CLEAN_NUMBER = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?")
_DRESSED_NUMBER = re.compile(
    r"['=\"(]{0,2}\s?[-+−–]?\s?([$€£¥]|USD|EUR|GBP|CHF)?\s?[-+−]?[.,]?\d[\d.,'’_\s]*"
    r"([eE][-+]?\d+)?\s?([%$€£¥]|USD|EUR|GBP|CHF)?[-)\"*]?"
)
_WITH_UNIT = re.compile(r"[-+]?\d[\d.,]*\s?[^\W\d]{1,4}")
_DECIMAL_COMMA = re.compile(r"[-+]?[\d.\s]*,\d+([eE][-+]?\d+)?")
_DATE = re.compile(
    r"\d{1,4}([-/.])(\d{1,2}|[A-Za-z]{3})\1\d{1,4}([ T].*)?|\d{4}-\d\d|\d\d?:\d\d(:\d\d)?"
    r"|(\d\d? )?[A-Z][a-z]{2,8}\.? (\d\d?, )?\d{4}"
)
_NAMELESS = re.compile(r"Unnamed: \d+(\.\d+)?|_duplicated_\d+|__index_level_\d+__|\s*")
_ID_NAME = re.compile(r"(?i:(.*[\W_])?id|id[\W_].*|index|row_?(names?|id|num(ber)?))|.*[a-z]I[Dd]")
_TOTAL = re.compile(r"(?i)(grand )?(totals?|sum|summe|gesamt|totale|totaal|somme|suma):?")
_SEPARATORS = {";": '";"', "\t": r'"\t"', "|": '"|"', ",": '","', " ": r'r"\s+"'}

# Up to this many distinct codes or dates, kept as text, are taken as labels.
_FEW_LEVELS = 12


def check_text(column: Column) -> None:
    """Refuse text that is mostly numbers or dates, or whose labels are spelt in several ways."""
    if not column.text:
        return
    levels = column.scale.levels
    few = len(levels) <= _FEW_LEVELS
    if few and column.padded is None and all(level.isdecimal() for level in levels):
        return
    dates = _is_mostly(_DATE, column)
    if dates and not few:
        example = quote(next(filter(_DATE.fullmatch, levels)))
        problem = f"holds dates or times as text, such as {example}. Use pd.to_datetime() on it."
    elif not dates and (
        _is_mostly(_DRESSED_NUMBER, column) or (not few and _is_mostly(_WITH_UNIT, column))
    ):
        problem = _numbers_as_text(column)
    elif twins := _respellings(levels):
        problem = f"has the labels {quote(twins[0])} and {quote(twins[1])}. Give them one spelling."
    else:
        return
    raise DataError(
        f"{quote(column.name)} {problem} To take its values as labels, just as they are, "
        f"write C({shorten(spelling(column.name))})."
    )


def _is_mostly(pattern: re.Pattern[str], column: Column) -> bool:
    """Whether most labels match, counted once each or, if they are few, by rows."""
    levels = column.scale.levels
    hits = [bool(pattern.fullmatch(level[:60])) for level in levels[:: len(levels) // 500 + 1]]
    if 2 * sum(hits) > len(hits):
        return True
    if len(levels) > _FEW_LEVELS or sum(hits) < 2:
        return False
    return 2 * np.isin(column.values, np.flatnonzero(hits)).sum() > len(column.values)


def _numbers_as_text(column: Column) -> str:
    """Name the value that kept a column from being read as numbers, and the remedy."""
    levels, name = column.scale.levels, column.name.strip()
    odd = [level for level in levels if not _CLEAN_NUMBER.fullmatch(level)]
    commas = [level for level in odd if _DECIMAL_COMMA.fullmatch(level)]
    if name in odd:
        return (
            f"holds its own name, {quote(name)}, among numbers: the header row is repeated in the "
            "data. Remove that row from the file and read it again."
        )
    if commas:
        example = commas[0]
        remedy = 'Read the file with decimal="," (or thousands=",", if that is meant).'
    elif odd and _DRESSED_NUMBER.search(odd[0]) and not odd[0].startswith("#"):
        example, remedy = odd[0], "Remove the signs, units or separators, then use pd.to_numeric()."
    elif odd:
        example = odd[0]
        remedy = (
            f"If that marks a missing value, read the file with na_values=[{quote(example)}]; "
            "if it is a heading, a unit or a total, remove its row."
        )
    elif column.padded is not None:
        example = column.padded
        remedy = "Read the file with skipinitialspace=True, or use pd.to_numeric()."
    else:
        example, remedy = levels[0], "Convert it with pd.to_numeric()."
    return f"holds numbers as text, such as {quote(example)}. {remedy}"


def _respellings(levels: Sequence[str]) -> tuple[str, str] | None:
    """Two labels that differ only in case or a full stop. Short ones, like Aa and aa, may."""
    seen: dict[str, str] = {}
    for level in levels:
        key = unicodedata.normalize("NFKC", level).casefold().rstrip(".")
        if len(key) > 2 and seen.setdefault(key, level) != level:
            return seen[key], level
    return None


def check_not_identifier(column: Column, *, named: bool) -> None:
    """Refuse a factor that has about a level a row. One `named` in the formula has more room."""
    levels = column.scale.levels
    rows = int(np.count_nonzero(~np.isnan(column.values)))
    crowded = len(levels) > _FEW_LEVELS and len(levels) > rows * (0.9 if named else 0.5)
    if (column.text or not named) and (crowded or len(levels) == rows >= 8):
        raise _identifier(column.name, len(levels), rows, levels[0], "C")


def check_not_numbering(name: str, values: Floats) -> None:
    """Refuse whole numbers that all differ, in a column whose name says that they identify."""
    if _ID_NAME.fullmatch(name.strip()) and len(values) >= 8 and _all_differ(values):
        raise _identifier(name, len(values), len(values), f"{values[0]:.0f}", "s")


def _identifier(name: str, count: int, rows: int, example: str, call: str) -> DataError:
    written = shorten(spelling(name))
    return DataError(
        f"{quote(name)} looks like an identifier: it has {count:,} different values in {rows:,} "
        f"rows, such as {quote(example)}. Leave it out with - {written}, "
        f"or write {call}({written}) if it is meant."
    )


def _all_differ(values: Floats) -> bool:
    seen = values[~np.isnan(values)]
    return bool((seen == np.round(seen)).all()) and len(np.unique(seen)) == len(seen)


def nameless_columns(table: Table) -> list[str]:
    """The columns that had no heading in their file."""
    joined = "\n".join(table.names)
    marks = ("Unnamed: ", "_duplicated_", "__index_level_")
    if "" in table or " " in table or any(mark in joined for mark in marks):
        return [name for name in table.names if _NAMELESS.fullmatch(name)]
    return []


def check_leftover(table: Table, name: str) -> None:
    """Pass a nameless column that is empty or a saved index, which `.` then leaves out."""
    column = table.column(name)
    if np.isnan(column.values).all():
        return
    before = table.names[: table.positions[name]]
    leading = all(_NAMELESS.fullmatch(other) for other in before)
    if name.startswith("__index") or (leading and _all_differ(column.values)):
        return
    written = spelling(name)
    raise DataError(
        f"The column {quote(name)} has values but no heading. If a title stands above the header, "
        f"read the file with skiprows=. Otherwise leave it out with - {written}, or name it."
    )


def check_alignment(table: Table, *, fitting: bool) -> None:
    """Refuse a table whose first column became the index, so that each name is one place off.

    New rows often end in an empty response, so there only an index of fractions is suspect.
    """
    index = table.index
    if any(index.names) or len(table.names) <= index.nlevels or len(index) < 5:
        return
    if index.dtype.kind != "f" and (not fitting or _holds_row_numbers(table)):
        return
    try:
        last = [table.array(len(table.names) - 1 - back) for back in range(index.nlevels)]
    except DataError:
        return
    if all(values.dtype == np.float64 and np.isnan(values).all() for values in last):
        raise DataError(
            f"The last column, {quote(table.names[-1])}, is empty. {SHIFTED} "
            "If not, drop that column."
        )


def _holds_row_numbers(table: Table) -> bool:
    """Whether the index could come from 0, 1, 2, ... by filtering, shuffling or stacking."""
    index = table.index
    if index.dtype.kind not in "iu":
        return index.dtype.kind in "mM"
    labels = index.to_numpy()
    steps = np.diff(labels)
    if (steps == 1).all():
        return bool(labels[0] == 0)
    spread = 0 <= labels.min() <= len(labels) / 2 and labels.max() < 20 * len(labels)
    stacked = np.mean(steps > 0) > 0.8 and np.median(steps) <= 2
    return bool(spread and (index.is_unique or stacked))


SHIFTED = (
    "If the file's rows end with a separator, its first column became the index and the others "
    "moved left: read it with index_col=False."
)


def absent_column(table: Table, name: str) -> str:
    """Say that a column is absent, and why if the table shows it."""
    absent = f"The data have no column {quote(name)}."
    match = near_match(name, table.names)
    if match is not None and match.strip() == name.strip():
        return (
            f"{absent} There is {quote(match)}, with stray spaces: "
            "remove them with data.rename(columns=str.strip)."
        )
    if cause := misread_header(table, name):
        return f"{absent} {cause}"
    if name in table.index.names:
        return f"{absent} It is the index: call data.reset_index() first."
    repaired = name.encode().decode("latin-1")
    if not name.isascii() and repaired in table:
        return f'{absent} There is {quote(repaired)}: read the file with encoding="utf-8".'
    if match is not None:
        return f"{absent} Did you mean {shorten(spelling(match))}?"
    return f"{absent} The columns are {listing(table.names, 8) or 'none'}."


def misread_header(table: Table, name: str | None = None) -> str | None:
    """The cause, if the header seems to be unsplit, missing, or below the top of the file."""
    names = table.names
    if len(names) == 1 and names[0].startswith("sep="):
        return (
            f"The file starts with {quote(names[0])}: read it with that separator and skiprows=1."
        )
    for separator, written in _SEPARATORS.items():
        for heading in names[:3]:
            parts = [part.strip(' "') for part in heading.split(separator)]
            alone = len(names) == 1 and separator not in ", " and len(parts) > 1
            if alone or (
                name in parts and len(parts) > 1 and (len(names) == 1 or separator != " ")
            ):
                return (
                    f"The header {quote(heading)} was not split: read the file with sep={written}."
                )
    skip = "a title was read as the header: skip the lines above the real one with skiprows=."
    if name is not None and any(name in re.split(r"\s*[;\t,]\s*", c) for c in _top_cells(table)):
        return f"That name is among the first rows, so {skip}"
    if len(names) == 1 and table.index.nlevels > 1 and not any(table.index.names):
        return f"The others are in the index, as when {skip}"
    if len(names) > 1 and 2 * sum(
        "." in n and bool(_CLEAN_NUMBER.fullmatch(n)) for n in names
    ) > len(names):
        return "The headings are numbers: if the file has no header, use header=None and names=."
    return None


def _top_cells(table: Table) -> Iterable[str]:
    for label in table.index[:10]:
        yield from (str(part).strip() for part in (label if isinstance(label, tuple) else [label]))
    for position in range(min(len(table.names), 1000)):
        try:
            cells = table.array(position)[:10]
        except DataError:
            continue
        if cells.dtype.kind not in "fiub":
            yield from (cell.strip() for cell in cells if isinstance(cell, str))


def check_no_total(row_name: str, numbers: Sequence[Floats], factors: Iterable[Column]) -> None:
    """Refuse a last row that sums the others, or that is the only one labelled as a total."""
    remedy = "Remove it, as with data.iloc[:-1] or read_csv(skipfooter=1)."
    for column in factors:
        last = column.values[-1]
        if column.text and not np.isnan(last):
            label = column.scale.levels[int(last)]
            if _TOTAL.fullmatch(label) and np.count_nonzero(column.values == last) == 1:
                raise DataError(
                    f"The last row ({row_name}) is a total: {quote(column.name)} is "
                    f"{quote(label)} there. {remedy}"
                )
    sums = sum(map(_ends_in_sum, numbers))
    if sums >= 2 and 2 * sums >= len(numbers):
        raise DataError(f"The last row ({row_name}) is a total of the rows above it. {remedy}")


def _ends_in_sum(values: Floats) -> bool:
    # In most data one of the first few values already rules it out.
    last = float(values[-1])
    if len(values) < 8 or not all(abs(v) < abs(last) or v != v for v in values[:7].tolist()):
        return False
    # Sparse counts and doubling series end in their sums by themselves.
    if np.count_nonzero(values[:-1]) < 5 or abs(last - 2 * float(values[-2])) < 0.01 * abs(last):
        return False
    with np.errstate(all="ignore"):
        return abs(float(np.nansum(values[:-1])) - last) <= 1e-3 * abs(last)
