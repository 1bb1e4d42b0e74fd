"""Recognise what a misread file leaves in a table, and name the cause."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Sequence

import numpy as np

from addmod.arrays import Floats
from addmod.errors import DataError
from addmod.formula.columns import Column, parse_dates
from addmod.formula.tables import Table
from addmod.formula.wording import listing, near_match, quote, shorten, spelling

# So few labels do no harm as a factor, whatever they look like.
FEW_LEVELS = 12

NAMELESS = re.compile(r"Unnamed: \d+(\.\d+)?|_duplicated_\d+|__index_level_\d+__|\s*")

_NUMBER = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?")
_DECIMAL_COMMA = re.compile(r"[-+]?[\d.\s]*,\d+([eE][-+]?\d+)?")
_NUMBER_WITH_SIGNS = re.compile(r"(\W|USD|EUR|GBP|CHF)*\d[\d.,'’_\s]*([eE][-+]?\d+)?\D{0,4}")
_CODE = re.compile(r"(?P<zero>0)?\d+ ?(?P<ending>[A-Za-z]*)")
_MISSING = re.compile(r"(?i)[-–—?.*_/]+|n\.?/?[ad]\.?|#.+|nan|null|missing")
_DATE = re.compile(
    r"\d{1,4}([-/.])(\d{1,2}|[A-Za-z]{3})\1\d{2,4}([ T].*)?"
    r"|(\d\d? )?[A-Z][a-z]{2,8}\.? (\d\d?, )?\d{4}"
)
_TOTAL = re.compile(r"(?i)(grand )?(totals?|sum|summe|gesamt|totale|totaal|somme|suma):?")
_SEPARATORS = {";": '";"', "\t": r'"\t"', "|": '"|"', ",": '","', " ": r'r"\s+"'}


def check_text(column: Column) -> None:
    """Refuse text that is numbers, dates in no standard form, or a few labels spelt two ways."""
    if not column.text:
        return
    levels = column.scale.levels
    few = len(levels) <= FEW_LEVELS
    if not few and _mostly(_DATE, levels):
        odd = levels[parse_dates(levels).isna().argmax()]
        problem = (
            f"holds dates as text, and {quote(odd)} cannot be read as year-month-day. "
            "Correct it, or convert the column with pd.to_datetime(..., format=...)."
        )
    elif _holds_numbers(column):
        problem = _numbers_as_text(column)
    elif few and (twins := respelling(levels)):
        problem = f"has the labels {twins}. Give them one spelling."
    else:
        return
    raise DataError(
        f"{quote(column.name)} {problem} To take its values as labels, just as they are, "
        f"write C({shorten(spelling(column.name))})."
    )


def _mostly(pattern: re.Pattern[str], levels: Sequence[str]) -> bool:
    some = levels[:: len(levels) // 500 + 1]
    return sum(bool(pattern.fullmatch(level[:60])) for level in some) > 0.75 * len(some)


def _holds_numbers(column: Column) -> bool:
    """Codes such as 007 or 12, 12a, 12b, and a few labels such as yes, 2, 3, are not numbers."""
    levels = column.scale.levels
    if _mostly(_CODE, levels):
        codes = list(filter(None, map(_CODE.fullmatch, levels)))
        if any(code["zero"] for code in codes) or len({code["ending"] for code in codes}) > 2:
            return False
    if len(levels) > FEW_LEVELS:
        return _mostly(_NUMBER_WITH_SIGNS, levels)
    if column.padded is None and all(level.lstrip("-").isdecimal() for level in levels):
        return False
    real = [x for x in levels if not _MISSING.fullmatch(x) and x != column.name.strip()]
    return bool(real) and all(_NUMBER.fullmatch(x) or _DECIMAL_COMMA.fullmatch(x) for x in real)


def _numbers_as_text(column: Column) -> str:
    """Name the value that kept a column from being read as numbers, and the remedy."""
    levels, name = column.scale.levels, column.name.strip()
    odd = [level for level in levels if not _NUMBER.fullmatch(level)]
    if name in odd:
        return (
            f"holds its own name, {quote(name)}, among numbers: the header row is repeated in the "
            "data. Remove that row from the file and read it again."
        )
    if example := next(filter(_DECIMAL_COMMA.fullmatch, odd), None):
        remedy = 'Read the file with decimal="," (or thousands=",", if that is meant).'
    elif example := next(filter(_NUMBER_WITH_SIGNS.fullmatch, odd), None):
        remedy = "Remove the signs, units or separators, then use pd.to_numeric()."
    elif example := next(iter(odd), None):
        remedy = (
            f"If that marks a missing value, read the file with na_values=[{quote(example)}]; "
            "if it is a heading, a unit or a total, remove its row."
        )
    elif example := column.padded:
        remedy = "Read the file with skipinitialspace=True, or use pd.to_numeric()."
    else:
        example, remedy = levels[0], "Convert it with pd.to_numeric()."
    return f"holds numbers as text, such as {quote(example)}. {remedy}"


def respelling(levels: Sequence[str]) -> str | None:
    """Two labels that differ only in case or a full stop. Short ones, like Aa and aa, may."""
    seen: dict[str, str] = {}
    for level in levels:
        key = unicodedata.normalize("NFKC", level).casefold().rstrip(".")
        if len(key) > 2 and seen.setdefault(key, level) != level:
            return f"{quote(seen[key])} and {quote(level)}"
    return None


def check_alignment(table: Table, *, in_doubt: bool) -> None:
    """Refuse a table whose first column may have become the index, leaving the last one empty.

    Unless `in_doubt`, only an index of fractions is taken as a sign of it.
    """
    index = table.index
    if not table.is_pandas or any(index.names) or len(table.names) <= index.nlevels:
        return
    if len(index) < 5 or NAMELESS.fullmatch(table.names[-1]):
        return
    if in_doubt or index.dtype.kind == "f":
        last = [table.array(len(table.names) - 1 - back) for back in range(index.nlevels)]
        if all(values.dtype == np.float64 and np.isnan(values).all() for values in last):
            raise DataError(
                f"The last column, {quote(table.names[-1])}, is empty. If the file's rows end with "
                "a separator, its first column became the index and the others moved left: read it "
                "with index_col=False. If not, drop that column."
            )


def has_selected_rows(table: Table) -> bool:
    """Whether the index holds times, or row numbers that were filtered, shuffled or stacked."""
    index = table.index
    if index.dtype.kind not in "iu" or len(index) < 2:
        return index.dtype.kind in "mM"
    labels = index.to_numpy()
    steps = np.diff(labels)
    if (steps == 1).all():
        return False
    spread = 0 <= labels.min() <= len(labels) / 2 and labels.max() < 20 * len(labels)
    return bool(spread and (index.is_unique or np.isin(steps, (1, 2)).mean() > 0.8))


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
    if match is not None:
        return f"{absent} Did you mean {shorten(spelling(match))}?"
    return f"{absent} The columns are {listing(table.names, 8) or 'none'}."


def misread_header(table: Table, name: str | None = None) -> str | None:
    """The cause, if the header seems to be unsplit, or below the top of the file."""
    names = table.names
    if names and names[0].startswith("sep="):
        return 'The file starts with a line "sep=": read it with that separator and skiprows=1.'
    for separator, written in _SEPARATORS.items():
        parts = [part.strip(' "') for part in names[0].split(separator)] if names else []
        if len(parts) > 1 and (name in parts or (len(names) == 1 and separator not in ", ")):
            return f"The header {quote(names[0])} was not split: read the file with sep={written}."
    in_index = len(names) == 1 and table.index.nlevels > 1 and not any(table.index.names)
    if in_index or 2 * sum(bool(NAMELESS.fullmatch(each)) for each in names[1:]) > len(names):
        return "A title seems to have been read as the header: skip it with skiprows=."
    return None


def check_no_total(row_name: str, numbers: Sequence[Floats], factors: Iterable[Column]) -> None:
    """Refuse a last row that sums the others, or that is the only one labelled as a total."""
    sums = sum(map(_ends_in_sum, numbers))
    if (sums >= 2 and 2 * sums >= len(numbers)) or any(map(_ends_in_total, factors)):
        raise DataError(
            f"The last row ({row_name}) is a total of the rows above it. Remove it, as with "
            "data.iloc[:-1] or read_csv(skipfooter=1)."
        )


def _ends_in_total(column: Column) -> bool:
    last = column.values[-1]
    if not column.text or np.isnan(last) or not _TOTAL.fullmatch(column.scale.levels[int(last)]):
        return False
    return bool(np.count_nonzero(column.values == last) == 1)


def _ends_in_sum(values: Floats) -> bool:
    # In most data one of the first few values already rules it out.
    last = float(values[-1])
    if len(values) < 8 or any(abs(value) >= abs(last) for value in values[:7].tolist()):
        return False
    # Sparse counts and doubling series end in their sums by themselves.
    if np.count_nonzero(values[:-1]) < 5 or abs(last - 2 * float(values[-2])) < 0.01 * abs(last):
        return False
    with np.errstate(all="ignore"):
        return abs(float(np.nansum(values[:-1])) - last) <= 1e-3 * abs(last)
