"""The HTML writer. Styles are inline, because notebooks may strip a style sheet."""

from __future__ import annotations

from html import escape
from itertools import pairwise

from addmod.report.layout import NUMBER, Grid, fact_lines, grid, visible
from addmod.report.tables import Description, Facts

_LINE = 76  # about how many characters fit a printed line
_RULE = "solid currentColor"
_TABLE = (
    "border-collapse:collapse;table-layout:auto;width:100%;margin:0 0 1.1em;color:inherit;"
    f"font-variant-numeric:tabular-nums;border-top:2px {_RULE};border-bottom:2px {_RULE}"
)
_CELL = "padding:.15em .6em;vertical-align:top"
_CAPTION = "caption-side:top;text-align:left;font-weight:bold;color:inherit;padding:0 0 .3em"


def write_html(description: Description) -> str:
    # The two classes stop MathJax, in a notebook, from reading a name such as $x$ as mathematics.
    parts = ['<div class="addmod tex2jax_ignore mathjax_ignore" style="max-width:50em">']
    if description.title:
        style = "font-weight:bold;font-size:1.15em;margin:0 0 .5em"
        parts.append(f'<p style="{style}">{html_text(description.title)}</p>')
    for block in description.blocks:
        parts += _facts(block) if isinstance(block, Facts) else _table(grid(block))
    for note in description.notes:
        parts.append(f'<p style="font-size:.9em;margin:.25em 0">{html_text(note)}</p>')
    return "\n".join([*parts, "</div>"])


def html_text(text: str) -> str:
    return escape(visible(text))


def _cell(tag: str, text: str, *, right: bool = False, style: str = "", extra: str = "") -> str:
    space = "nowrap" if NUMBER.fullmatch(text) else "pre-wrap"
    style = f"text-align:{'right' if right else 'left'};white-space:{space};{style}"
    return f'<{tag}{extra} style="{_CELL};{style}">{escape(text)}</{tag}>'


def _label(text: str, style: str = "") -> str:
    return _cell("th", text, style=f"font-weight:normal;{style}", extra=' scope="row"')


def _row(cells: list[str]) -> str:
    return f'<tr style="background:none">{"".join(cells)}</tr>'


def _facts(facts: Facts) -> list[str]:
    rows = []
    for label, value, *other in fact_lines(facts):
        cells = [_label(label, "opacity:.75;white-space:pre")]
        if other:
            cells += [_cell("td", value), _label(other[0], "opacity:.75"), _cell("td", other[1])]
        else:
            cells.append(_cell("td", value, style="overflow-wrap:anywhere", extra=' colspan="3"'))
        rows.append(_row(cells))
    return [f'<table style="{_TABLE}">', *rows, "</table>"]


def _size(table: Grid) -> str:
    """A smaller font for a wide table, whose last columns would be cut off in print."""
    width = sum(
        max(map(len, [*each.heading.split(), *each.cells, ""])) + 2 for each in table.columns
    )
    return f";font-size:{max(_LINE / width, 0.65):.0%}" if width > _LINE else ""


def _table(table: Grid) -> list[str]:
    # Text that follows a column of numbers would otherwise run into it.
    gaps = [""] + [
        "padding-left:2.5em" * (before.right and not column.right)
        for before, column in pairwise(table.columns)
    ]
    headings = [
        _cell("th", column.heading, right=column.right, style=gap, extra=' scope="col"')
        for column, gap in zip(table.columns, gaps)
    ]
    rows = [
        _row(
            [
                _label(cell)
                if position < table.stubs
                else _cell("td", cell, right=column.right, style=gaps[position])
                for position, (cell, column) in enumerate(zip(row, table.columns))
            ]
        )
        for row in table.rows
    ]
    if table.rule is not None:
        rows.insert(table.rule, f'</tbody><tbody style="border-top:1px {_RULE}">')
    caption = [f'<caption style="{_CAPTION}">{escape(table.title)}</caption>'] * bool(table.title)
    head = f'<thead style="border-bottom:1px {_RULE}">{_row(headings)}</thead>'
    return [
        f'<table style="{_TABLE}{_size(table)}">',
        *caption,
        head,
        "<tbody>",
        *rows,
        "</tbody>",
        "</table>",
    ]
