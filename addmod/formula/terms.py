"""The smooth and random terms of a model, and the variables inside them."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from addmod.arrays import Bools, Floats, Ints
from addmod.formula.columns import NUMBER, Scale
from addmod.formula.options import SmoothOptions
from addmod.records import storable


@storable("variables")
@dataclass(frozen=True)
class Variables:
    """What each row of `covariates` is. `levels` and `scales` are by position."""

    names: tuple[str, ...]
    levels: dict[int, tuple[str, ...]] = field(default_factory=dict)
    scales: dict[int, Scale] = field(default_factory=dict)  # of all that are not plain numbers

    def __len__(self) -> int:
        return len(self.names)

    def scale(self, position: int) -> Scale:
        return self.scales.get(int(position), NUMBER)

    def display(self, position: int, values: Floats) -> Any:
        """Numbers as the user knows them: dates, durations, labels of levels, or themselves."""
        return self.scale(position).display(values)

    def numeric(self, position: int, values: Any) -> Floats:
        """The inverse of `display`."""
        return self.scale(position).numeric(self.names[position], values).copy()


@storable("terms")
@dataclass(frozen=True, eq=False)
class Terms:
    """The `s()` and `ti()` terms, as parallel arrays. -1 means that a term has no such part."""

    labels: tuple[str, ...]
    variable: Ints  # row of the covariates
    partner: Ints  # row of the second variable of ti() or of a surface
    by: Ints  # row of the by= variable
    level: Ints  # code of the by= factor's level
    option: Ints  # index into `options`
    options: tuple[SmoothOptions, ...]
    left: Bools  # on the left side of a CCA

    def __len__(self) -> int:
        return len(self.labels)

    def with_pairs(
        self, pairs: Iterable[tuple[int, int]], variables: Variables, options: SmoothOptions
    ) -> Terms:
        """These terms, and then ti(a, b) for each pair of covariate rows."""
        first, second = np.array(list(pairs), dtype=np.int64).reshape(-1, 2).T
        names, absent = variables.names, np.full(len(first), -1)
        all_options = tuple(dict.fromkeys([*self.options, options]))
        return Terms(
            (*self.labels, *(f"ti({names[a]}, {names[b]})" for a, b in zip(first, second))),
            np.append(self.variable, first),
            np.append(self.partner, second),
            np.append(self.by, absent),
            np.append(self.level, absent),
            np.append(self.option, np.full(len(first), all_options.index(options))),
            all_options,
            np.append(self.left, np.zeros(len(first), dtype=bool)),
        )

    def savable(self) -> Terms:
        """The same terms, with the word "user" in place of the user's own smoothers."""
        options = (
            o if isinstance(o.bs, str | None) else replace(o, bs="user") for o in self.options
        )
        return replace(self, options=tuple(options))


@dataclass(frozen=True)
class PairSearch:
    """What `ti(.)` or `ti(a, .)` asks for. Variables are rows of the covariates."""

    anchors: tuple[int, ...]  # each pair holds one of these; empty for all pairs
    variables: tuple[int, ...]  # in the table's order
    skipped: tuple[tuple[int, int], ...]  # sorted pairs that the formula has already, or removes
    options: SmoothOptions


@storable("random_term")
@dataclass(frozen=True)
class RandomTerm:
    """Effects that vary between the levels of one factor. Variables are rows of the covariates."""

    label: str
    group: str
    variable: int  # holds the codes of the levels, and -1 for one that the fit did not see
    names: tuple[str, ...]  # of the intercept and the slopes
    intercept: bool = True
    slopes: tuple[int, ...] = ()
    slope_levels: tuple[int, ...] = ()  # for a factor's dummy its level, and otherwise -1
    correlated: bool = True
    curve: int = -1  # the variable of s(x, g, bs="fs")
    k: int | None = None

    @property
    def rows(self) -> tuple[int, ...]:
        """All the variables that it reads."""
        return tuple(row for row in {self.variable, *self.slopes, self.curve} if row >= 0)

    def columns(self, covariates: Any) -> Floats:
        """What each of `names` multiplies."""
        columns = [np.ones(len(covariates[self.variable]))] * self.intercept
        for row, level in zip(self.slopes, self.slope_levels):
            x = covariates[row]
            columns.append(x if level < 0 else np.where(np.isnan(x), np.nan, x == level))
        return np.array(columns)
