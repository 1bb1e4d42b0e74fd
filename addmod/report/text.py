"""The plain-text writer."""

from __future__ import annotations

import textwrap

from addmod.report.layout import Grid, display_width, fact_lines, grid, visible
from addmod.report.tables import Description, Facts

_WIDTH = 78
_GAP = 2
_WIDEST_GAP = 8


def write_text(description: Description) -> str:
    blocks = [each if isinstance(each, Facts) else grid(each) for each in description.blocks]
    width = max([_WIDTH, *(_least_width(block) for block in blocks)])
    lines = [visible(description.title).center(width)] if description.title else []
    for block in blocks:
        if isinstance(block, Facts):
            lines += ["=" * width, *_facts(block, width)]
        else:
            lines += ["=" * width, *_table(block, width)]
    lines.append("=" * width)
    for note in description.notes:
        lines += _wrap(visible(note), width, indent="  ")
    return "\n".join(line.rstrip() for line in lines)


def _pad(text: str, width: int, *, right: bool = False) -> str:
    space = " " * (width - display_width(text))
    return space + text if right else text + space


def _wrap(text: str, width: int, indent: str = "") -> list[str]:
    return textwrap.wrap(
        text, width, subsequent_indent=indent, break_long_words=True, break_on_hyphens=False
    )


def _column_widths(table: Grid) -> list[int]:
    return [max(map(display_width, [column.heading, *column.cells])) for column in table.columns]


def _least_width(block: Facts | Grid) -> int:
    if isinstance(block, Facts):
        return 0
    return sum(_column_widths(block)) + _GAP * (len(block.columns) - 1)


def _facts(facts: Facts, width: int) -> list[str]:
    rows = fact_lines(facts)
    margin = max((display_width(row[0]) + 2 for row in rows if len(row) == 2), default=0)
    half = (width - _GAP) // 2
    lines = []
    for row in rows:
        if len(row) == 2:
            first, *rest = _wrap(row[1], max(width - margin, half)) or [""]
            lines += [_pad(f"{row[0]}:", margin) + first, *(" " * margin + line for line in rest)]
        else:
            lines.append(_pad(_justified(row[:2], half), width - half) + _justified(row[2:], half))
    return lines


def _justified(pair: tuple[str, ...], width: int) -> str:
    label, value = pair
    label = f"{label}: " if label else ""
    return label + _pad(value, width - display_width(label), right=True)


def _table(table: Grid, width: int) -> list[str]:
    widths = _column_widths(table)
    gap = " " * min(_WIDEST_GAP, (width - sum(widths)) // max(1, len(widths) - 1))
    if table.columns[-1].right:
        widths[0] += width - sum(widths) - len(gap) * (len(widths) - 1)
    heading, *rows = (
        gap.join(
            _pad(cell, size, right=column.right)
            for cell, size, column in zip(row, widths, table.columns)
        )
        for row in [table.headings, *table.rows]
    )
    if table.rule is not None:
        rows.insert(table.rule, "-" * width)
    return [*_wrap(table.title, width), heading, "-" * width, *rows]
