"""The Markdown writer, with pipe tables as GitHub and Pandoc read them."""

from __future__ import annotations

import re
from collections.abc import Sequence

from addmod.report.layout import display_width, grid, pairs, visible
from addmod.report.tables import Description, Facts

# An underscore inside a word, and a tilde or star between spaces, mean nothing and stay readable.
_MARKUP = re.compile(r"[\\`\[\]|$^{}@]|(?<![^\W_])_|_(?![^\W_])|(?<! )[*~]|[*~](?! )")
_BLOCK_START = re.compile(r"^(\d*)([-+#=:]|(?<=\d)[.)](?= ))")
# Not every dialect takes a backslash before these.
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})


def write_markdown(description: Description) -> str:
    parts = [f"### {_escape(description.title)}"] if description.title else []
    for block in description.blocks:
        if isinstance(block, Facts):
            parts.append(_table(["", ""], pairs(block), [False, False]))
            continue
        table = grid(block)
        if table.title:
            parts.append(f"**{_escape(table.title)}**")
        parts.append(_table(table.headings, table.rows, [each.right for each in table.columns]))
    parts += [_BLOCK_START.sub(r"\1\\\2", _escape(note)) for note in description.notes]
    return "\n\n".join(parts) + "\n"


def _escape(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", visible(text)).translate(_ENTITIES)


def _table(headings: Sequence[str], rows: Sequence[Sequence[str]], right: Sequence[bool]) -> str:
    cells = [[_escape(cell) for cell in row] for row in [headings, *rows]]
    widths = [max(3, *map(display_width, column)) for column in zip(*cells)]
    rule = [
        f"{'-' * (n - 1)}:" if flush else f":{'-' * (n - 1)}" for n, flush in zip(widths, right)
    ]
    lines = []
    for row in [cells[0], rule, *cells[1:]]:
        spaces = (" " * (width - display_width(cell)) for cell, width in zip(row, widths))
        padded = (
            gap + cell if flush else cell + gap for cell, gap, flush in zip(row, spaces, right)
        )
        lines.append(f"| {' | '.join(padded)} |")
    return "\n".join(lines)
