"""statsmodels' `Summary` and `SimpleTable`, with writers that escape what users typed."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import pandas as pd
from statsmodels.iolib import summary, table

from addmod.report.csv import write_csv
from addmod.report.html import write_html
from addmod.report.latex import write_latex
from addmod.report.layout import grid, pairs
from addmod.report.markdown import write_markdown
from addmod.report.tables import Description, Facts, Table
from addmod.report.text import write_text


class _Writers:
    def _description(self) -> Description:
        raise NotImplementedError

    def as_text(self) -> str:
        """Plain text, for a terminal."""
        return write_text(self._description())

    def as_html(self) -> str:
        """An HTML fragment that needs no style sheet."""
        return write_html(self._description())

    def as_latex(self) -> str:
        """A LaTeX fragment that needs the booktabs package."""
        return write_latex(self._description())

    def as_markdown(self) -> str:
        """Markdown with pipe tables."""
        return write_markdown(self._description())

    def as_csv(self) -> str:
        """CSV with unrounded numbers, and a blank line between tables."""
        return write_csv(self._description())

    def __str__(self) -> str:
        return self.as_text()

    def __repr__(self) -> str:
        return self.as_text()

    def _repr_html_(self) -> str:
        return self.as_html()

    def _repr_latex_(self) -> str:
        return self.as_latex()

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(self.as_text())


class SimpleTable(_Writers, table.SimpleTable):
    """One block of a summary."""

    def __init__(self, block: Facts | Table) -> None:
        self._block = block
        if isinstance(block, Facts):
            super().__init__(pairs(block))
        else:
            cells = grid(block)
            super().__init__(cells.rows, headers=cells.headings, title=cells.title)

    @property
    def block(self) -> Facts | Table:
        """With the title that it has now."""
        own = self._block
        return own if isinstance(own, Facts) else replace(own, title=self.title)

    def _description(self) -> Description:
        return Description(self.title if isinstance(self._block, Facts) else "", [self.block])

    def as_latex_tabular(self) -> str:
        """The same as `as_latex`, under statsmodels' name."""
        return self.as_latex()

    def __reduce__(self) -> tuple[Any, ...]:
        return SimpleTable, (self._block,), {"title": self.title}


class Summary(_Writers, summary.Summary):
    """A summary that writes itself as text, HTML, LaTeX, Markdown or CSV.

    Tables taken out of `tables`, and lines given to `add_extra_txt`, show in every format.
    """

    def __init__(self, description: Description) -> None:
        super().__init__()
        self.title = description.title
        self.notes = list(description.notes)
        self.tables = [SimpleTable(block) for block in description.blocks]

    def _description(self) -> Description:
        blocks = [block for each in self.tables for block in _blocks(each)]
        return Description(self.title, blocks, [*self.notes, *(self.extra_txt or "").splitlines()])


def _blocks(source: table.SimpleTable) -> list[Facts | Table]:
    if isinstance(source, SimpleTable):
        return [source.block]
    headings, *rows = source.data
    return [Table(source.title or "", pd.DataFrame(rows, columns=headings))]
