"""The LaTeX writer. Its output needs the booktabs package and nothing else."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import replace

from addmod.report.latex_text import latex_text
from addmod.report.layout import NUMBER, Grid, fact_lines, grid
from addmod.report.tables import Description, Facts

# A tabular cannot break across pages, so a long or wide table is set as several.
_LINES_PER_PAGE = 40
# About how many characters of \small fit the line of a plain article.
_LINE = 76
_SMALLER = ((r"\footnotesize", 88), (r"\scriptsize", 100))
_LONG_TEXT = 34
_NOTED = re.compile(r"(\S+) \((\S+)\)")  # an estimate with its standard error
_FILL = r"@{\extracolsep{\fill}}"


def write_latex(description: Description) -> str:
    lines = [r"% Needs \usepackage{booktabs}", r"\begin{center}", r"\small"]
    if description.title:
        lines.append(rf"\textbf{{{latex_text(description.title)}}}\par\nopagebreak\medskip")
    for block in description.blocks:
        lines += _facts(block) if isinstance(block, Facts) else _table(grid(block))
    if description.notes:
        lines.append(r"\footnotesize\raggedright")
        lines += [rf"{latex_text(note)}\par" for note in description.notes]
    return "\n".join([*lines, r"\end{center}"]) + "\n"


def _cell(text: str) -> str:
    """Numbers get a true minus sign and a power of ten."""
    if (noted := _NOTED.fullmatch(text)) and all(map(NUMBER.fullmatch, noted.groups())):
        return f"{_cell(noted[1])} ({_cell(noted[2])})"
    if not NUMBER.fullmatch(text):
        return latex_text(text)
    text = re.sub(r"e(?:\+|(-))?0*(\d+)", r"$\\times10^{\1\2}$", text.replace("%", r"\%"))
    return re.sub("^-", "$-$", text)


def _row(cells: Iterable[str]) -> str:
    return " & ".join(cells) + r" \\"


def _tabular(columns: str, body: list[str], title: str = "") -> list[str]:
    caption = [rf"\textit{{{latex_text(title)}}}\par\smallskip"] if title else []
    return [
        r"\begin{minipage}{\linewidth}\raggedright",
        *caption,
        rf"\begin{{tabular*}}{{\linewidth}}{{{_FILL}{columns}@{{}}}}",
        r"\toprule",
        *body,
        r"\bottomrule",
        r"\end{tabular*}",
        r"\end{minipage}\par\medskip",
    ]


def _box(source: str, share: float) -> str:
    """A cell that wraps within a share of the line."""
    return rf"\parbox[t]{{{share:.2f}\linewidth}}{{\raggedright\strut {source}\strut}}"


def _facts(facts: Facts) -> list[str]:
    lines = fact_lines(facts)
    margin = min(0.4, max((len(line[0]) + 2 for line in lines), default=0) / _LINE)
    second = min(0.4, max((len(line[2]) + 2 for line in lines if line[2:]), default=0) / _LINE)
    # The two columns of values share what room is left by their lengths.
    room = 0.98 - margin - second
    lengths = [max((len(line[at]) + 3 for line in lines if line[2:]), default=1) for at in (1, 3)]
    left = room * lengths[0] / sum(lengths)
    body = []
    for label, *rest in lines:
        shares = [0.98 - margin] if len(rest) == 1 else [left, second, room - left]
        boxes = (_box(_cell(text), share) for text, share in zip(rest, shares))
        body.append(_row([_box(_cell(label), margin), "".join(boxes)]))
    return _tabular("l@{}l", body)


def _table(table: Grid) -> list[str]:
    widths = [max(map(_length, [each.heading, *each.cells])) + 2 for each in table.columns]
    if sum(widths) <= _LINE:
        return _pages(table, [None] * len(widths))
    kept = [min(width, _LONG_TEXT) for width in widths]
    labels, values = table.columns[: table.stubs], table.columns[table.stubs :]
    if sum(kept) > _SMALLER[-1][1] and len(values) > 1:
        half = len(values) // 2
        left = replace(table, columns=labels + values[:half])
        right = replace(table, columns=labels + values[half:], title=_continued(table.title))
        return _table(left) + _table(right)
    size, line = next((each for each in _SMALLER if sum(kept) <= each[1]), _SMALLER[-1])
    shares = [_LONG_TEXT / line if width > _LONG_TEXT else None for width in widths]
    return [
        rf"\begingroup{size}\setlength{{\tabcolsep}}{{2pt}}",
        *_pages(table, shares),
        r"\endgroup",
    ]


def _pages(table: Grid, shares: list[float | None]) -> list[str]:
    """The table, with each column that has a share of the line wrapped within it."""

    def row(cells: Iterable[str]) -> str:
        return _row(_box(cell, share) if share else cell for cell, share in zip(cells, shares))

    columns = "".join("r" if column.right else "l" for column in table.columns)
    heading = [row(map(latex_text, table.headings)), r"\midrule"]
    rows = [row(map(_cell, cells)) for cells in table.rows]
    if table.rule is not None:
        rows[table.rule] = f"\\midrule\n{rows[table.rule]}"
    lines = []
    longest = max((_length(cell) for cells in table.rows for cell in cells), default=0)
    step = max(1, _LINES_PER_PAGE // (1 + longest // _LONG_TEXT if any(shares) else 1))
    for start in range(0, max(1, len(rows)), step):
        title = _continued(table.title) if start else table.title
        lines += _tabular(columns, heading + rows[start : start + step], title)
    return lines


def _continued(title: str) -> str:
    return f"{title.removesuffix('(continued)').strip()} (continued)".strip()


def _length(text: str) -> int:
    """Roughly the characters that `text` takes, where a code point takes eight."""
    return len(text) + 8 * latex_text(text).count("{[U+")
