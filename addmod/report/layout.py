"""Blocks set out as rows of cells, which every writer starts from."""

from __future__ import annotations

import re
import unicodedata
from dataclasses import dataclass
from itertools import groupby

import pandas as pd

from addmod.report.tables import Facts, Table, format_column, is_number

# A label and value longer than this together do not share their line with another pair.
_HALF_LINE = 36

_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_DIGITS = r"(\d+(,\d{3})*\.?\d*|\.\d+)(e[-+]?\d+)?"
NUMBER = re.compile(rf"[-+]?{_DIGITS}%?", re.ASCII)


@dataclass(frozen=True)
class Column:
    heading: str
    cells: list[str]
    values: list[object]
    right: bool


@dataclass(frozen=True)
class Grid:
    """A table as text. Its first `stubs` columns label the rows; a rule precedes row `rule`."""

    title: str
    columns: list[Column]
    stubs: int
    rule: int | None

    @property
    def headings(self) -> list[str]:
        return [column.heading for column in self.columns]

    @property
    def rows(self) -> list[tuple[str, ...]]:
        return list(zip(*(column.cells for column in self.columns)))


def visible(text: object) -> str:
    """Spell out line breaks and other control characters, which would break a row."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], str(text))


def display_width(text: str) -> int:
    """The cells that `text` takes in a terminal."""
    if text.isascii():
        return len(text)
    spacing = (letter for letter in text if not unicodedata.combining(letter))
    return sum(1 + (unicodedata.east_asian_width(letter) in "WF") for letter in spacing)


def grid(table: Table) -> Grid:
    frame, index = table.frame, table.frame.index
    numbered = isinstance(index, pd.RangeIndex) and index.name is None and frame.shape[1] > 0
    columns = []
    for level, name in enumerate([] if numbered else index.names):
        labels = index.get_level_values(level).tolist()
        cells = format_column(labels, table.formats.get(name))
        columns.append(Column(_heading(name), [*map(visible, cells)], labels, right=False))
    stubs = len(columns)
    for position, name in enumerate(frame.columns):
        values = frame.iloc[:, position].tolist()
        cells = [visible(cell) for cell in format_column(values, table.formats.get(name))]
        right = any(
            cell and (is_number(value) or NUMBER.fullmatch(cell))
            for value, cell in zip(values, cells)
        )
        columns.append(Column(_heading(name), cells, values, right))
    rule = len(frame) - table.footer if 0 < table.footer < len(frame) else None
    return Grid(visible(table.title), columns, stubs, rule)


def pairs(facts: Facts) -> list[tuple[str, str]]:
    return [(visible(label), visible(value)) for label, value in facts.items]


def fact_lines(facts: Facts) -> list[tuple[str, ...]]:
    """A line for each long pair. A run of short pairs is read down two columns."""
    lines: list[tuple[str, ...]] = []
    for short, group in groupby(pairs(facts), lambda p: display_width("".join(p)) <= _HALF_LINE):
        run = list(group)
        if not short or len(run) == 1:
            lines += run
            continue
        half = (len(run) + 1) // 2
        lines += [left + right for left, right in zip(run[:half], [*run[half:], ("", "")])]
    return lines


def _heading(name: object) -> str:
    parts = name if isinstance(name, tuple) else (name,)
    return visible(" ".join(str(part) for part in parts if part is not None).strip())
