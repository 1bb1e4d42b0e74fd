"""Pieces of SQL. Arithmetic and CASE are the same everywhere; sqlglot spells all the rest."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from functools import cache

import numpy as np
import sqlglot
from sqlglot import exp

from addmod.arrays import Floats
from addmod.errors import OptionError
from addmod.formula.wording import quote

NULL, ZERO = "NULL", "0e0"
# Engines limit the depth of an expression, and each + in a row adds one to it.
_LONGEST_SUM = 40
_WHOLE = re.compile(r"(-?[0-9]+)(\.0)?")
_TRUTHS = {"True": ("true", "1", "1.0"), "False": ("false", "0", "0.0")}
_DAYS = {
    "sqlite": "(JULIANDAY({0}) - 2440587.5e0)",
    "duckdb": "(EPOCH(CAST({0} AS TIMESTAMP{1})) / 86400e0)",
    "postgres": "(DATE_PART('epoch', CAST({0} AS TIMESTAMP{1})) / 86400e0)",
}


def inexpressible(what: str, remedy: str) -> OptionError:
    return OptionError(f"{what} cannot be written in SQL. {remedy}")


def literal(value: float) -> str:
    """With an exponent, which makes it a double and not a decimal."""
    if np.isnan(value):
        return NULL
    text = repr(float(np.clip(value, -1e308, 1e308)) + 0.0)
    text = text if "e" in text else f"{text.removesuffix('.0')}e0"
    return f"({text})" if value < 0 else text


def total(parts: Iterable[str]) -> str:
    parts = [part for part in parts if part != ZERO]
    if not parts:
        return ZERO
    if len(parts) <= _LONGEST_SUM:
        return f"({' + '.join(parts)})"
    return total(total(parts[at : at + _LONGEST_SUM]) for at in range(0, len(parts), _LONGEST_SUM))


def case(branches: Iterable[tuple[str, str]], otherwise: str = NULL) -> str:
    whens = " ".join(f"WHEN {condition} THEN {value}" for condition, value in branches)
    return f"CASE {whens} ELSE {otherwise} END" if whens else otherwise


def polynomial(x: str, origin: float, coefs: Floats) -> str:
    """In powers of the distance from `origin`, by Horner's rule."""
    *lower, text = map(literal, np.trim_zeros(np.asarray(coefs), "b") if any(coefs) else [0.0])
    for coef in reversed(lower):
        text = f"({coef} + ({x} - {literal(origin)}) * {text})"
    return text


class Writer:
    """For one dialect. Names and labels pass through sqlglot, and so stay text."""

    def __init__(self, dialect: str, table: str | None) -> None:
        known = sorted(each.value for each in sqlglot.Dialects if each.value)
        if dialect not in known:
            raise OptionError(f"dialect={dialect!r} is not known. Choose from {', '.join(known)}.")
        self.dialect = dialect
        self._generator = sqlglot.Dialect.get_or_raise(dialect).generator()
        self._prefix = "" if table is None else f"{self._identifier(table)}."

    def column(self, name: str) -> str:
        return self._prefix + self._identifier(name)

    def text(self, label: str) -> str:
        return self._generator.generate(exp.Literal.string(_without_nul(label)), copy=False)

    def call(self, template: str, *arguments: str) -> str:
        """`template` is in DuckDB's dialect, with the arguments as _0, _1 and so on."""
        spelt = _spelt(template, self.dialect)
        return re.sub(r"\b_(\d)\b", lambda found: arguments[int(found[1])], spelt)

    def days(self, name: str, *, zoned: bool) -> str:
        """Since 1970."""
        if self.dialect not in _DAYS:
            raise inexpressible(
                f"In the {self.dialect} dialect, the date {quote(name)}",
                "Fit the model to a count of days.",
            )
        return _DAYS[self.dialect].format(self.column(name), "TZ" * zoned)

    def is_among(self, value: str, labels: Sequence[str]) -> str:
        spellings = [each for group in _spellings(labels) for each in group]
        return f"{self._label(value, labels)} IN ({', '.join(map(self.text, spellings))})"

    def switch(
        self, value: str, levels: Sequence[str], results: Sequence[str], unseen: str, missing: str
    ) -> str:
        """One of `results` for each level."""
        label, spellings = self._label(value, levels), _spellings(levels)
        if all(len(each) == 1 for each in spellings):
            pairs = (f"WHEN {self.text(a)} THEN {b}" for a, b in zip(levels, results))
            found = f"CASE {label} {' '.join(pairs)} ELSE {unseen} END"
        else:
            lists = (", ".join(map(self.text, each)) for each in spellings)
            found = case(((f"{label} IN ({a})", b) for a, b in zip(lists, results)), unseen)
        return found if missing == unseen else case([(f"{label} IS NULL", missing)], found)

    def _label(self, value: str, levels: Sequence[str]) -> str:
        """As text is read in a fit: without its outer spaces, and missing if that leaves none."""
        text = self.call("CAST(_0 AS TEXT)", value)
        if any(not level or level != level.strip() for level in levels):
            return text
        return self.call("NULLIF(TRIM(_0), '')", text)

    def _identifier(self, name: str) -> str:
        if self.dialect == "sqlite":  # It would read an absent column in double quotes as text.
            return f"`{_without_nul(name).replace('`', '``')}`"
        identifier = exp.to_identifier(_without_nul(name), quoted=True)
        return self._generator.generate(identifier, copy=False)


@cache
def _spelt(template: str, dialect: str) -> str:
    return sqlglot.transpile(template, read="duckdb", write=dialect)[0]


def _spellings(levels: Sequence[str]) -> list[tuple[str, ...]]:
    """A database may hold 2 as 2.0, and True as 1."""
    taken, found = set(levels), []
    for level in levels:
        whole = _WHOLE.fullmatch(level)
        others = (whole[1], f"{whole[1]}.0") if whole else _TRUTHS.get(level, ())
        found.append((level, *(each for each in others if each not in taken)))
    return found


def _without_nul(text: str) -> str:
    if "\0" in text:
        raise inexpressible(f"{quote(text)}, which holds a NUL character,", "Rename it.")
    return text
