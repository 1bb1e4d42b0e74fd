"""The LaTeX writer. Its output needs the booktabs package and nothing else."""

from __future__ import annotations

import re
from collections.abc import Iterable

from addmod.report.latex_text import latex_text
from addmod.report.layout import NUMBER, Grid, fact_lines, grid
from addmod.report.tables import Description, Facts

# A tabular cannot break across pages, so a long table is set as several.
_ROWS_PER_PAGE = 40
# About how many characters of \small fit the line of a plain article.
_LINE = 76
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


def _facts(facts: Facts) -> list[str]:
    lines = fact_lines(facts)
    margin = max((len(line[0]) for line in lines), default=0)
    wide = rf"p{{{max(0.3, 0.96 - margin / _LINE):.2f}\linewidth}}@{{}}"
    body = []
    for label, value, *other in lines:
        if other:
            body.append(_row(map(_cell, [label, value, *other])))
        else:
            value = rf"\multicolumn{{3}}{{{wide}}}{{\raggedright {_cell(value)}}}"
            body.append(_row([_cell(label), value]))
    return _tabular("llll", body)


def _table(table: Grid) -> list[str]:
    columns = "".join("r" if column.right else "l" for column in table.columns)
    rows = [_row(map(_cell, row)) for row in table.rows]
    lines = []
    for start in range(0, max(1, len(rows)), _ROWS_PER_PAGE):
        body = [_row(map(latex_text, table.headings)), r"\midrule"]
        title = f"{table.title} (continued)".strip() if start else table.title
        lines += _tabular(columns, body + rows[start : start + _ROWS_PER_PAGE], title)
    width = sum(max(map(len, [each.heading, *each.cells])) + 2 for each in table.columns)
    if width <= _LINE:
        return lines
    size = r"\footnotesize" if width < 1.25 * _LINE else r"\scriptsize"
    return [rf"\begingroup{size}\setlength{{\tabcolsep}}{{2pt}}", *lines, r"\endgroup"]
