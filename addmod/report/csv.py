"""The CSV writer. Tables keep their numbers unrounded, for further work."""

from __future__ import annotations

import csv
import io
import re

from addmod.report.layout import NUMBER, Column, grid, pairs, visible
from addmod.report.tables import Description, Facts, is_number

# Where a spreadsheet would start a formula: at a cell's start, or after a semicolon, which
# separates cells in many locales.
_FORMULA = re.compile(r"(^|;)(?=[\s\"]*[-+=@＝＋－＠])")


def write_csv(description: Description) -> str:
    sections: list[list[list[str]]] = [[[visible(description.title)]]] if description.title else []
    for block in description.blocks:
        if isinstance(block, Facts):
            sections.append([list(pair) for pair in pairs(block)])
            continue
        table = grid(block)
        title = [[table.title]] if table.title else []
        rows = map(list, zip(*map(_unrounded, table.columns)))
        sections.append([*title, table.headings, *rows])
    if description.notes:
        sections.append([[visible(note)] for note in description.notes])
    return "\n".join(map(_section, sections))


def _unrounded(column: Column) -> list[str]:
    return [
        str(value) if cell and is_number(value) else cell
        for value, cell in zip(column.values, column.cells)
    ]


def _inert(cell: str) -> str:
    """Mark text that would run as a formula with an apostrophe, as spreadsheets themselves do."""
    return cell if NUMBER.fullmatch(cell) else _FORMULA.sub(r"\1'", cell)


def _section(rows: list[list[str]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_inert, row) for row in rows)
    return text.getvalue()
