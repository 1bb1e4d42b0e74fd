"""Which effects each level of each factor has, and which variances they share. It holds no rows.

Effects are flat: by group, then by level, then by column. Variances are relative to the dispersion,
and a covariance matrix is linear in them.
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from addmod.arrays import Floats, Ints
from addmod.engine.mixed.elimination import Sparse
from addmod.formula import RandomTerm
from addmod.records import storable
from addmod.terms.pieces import Pieces

# The variance of a flat prior, over the sampling variance of a typical level's effect.
FLAT = 1e9

Array = np.ndarray[Any, Any]


@storable("random_part")
@dataclass(frozen=True)
class Part:
    """Effects of one term that are independent of all others."""

    term: RandomTerm
    names: tuple[str, ...]  # of the rows of its covariance matrix
    mixing: Floats  # takes the term's own columns to standardised ones
    # "random"; "smooth" for a large factor in s(); "flat" for a large parametric factor.
    role: str = "random"
    curve: Pieces | None = None  # the columns of a random curve, after the intercept
    reference: int = -1  # the level of a parametric factor that has no effect

    @property
    def width(self) -> int:
        return len(self.mixing)

    @property
    def is_shared(self) -> bool:
        """Whether all its columns have one variance, as the bends of a curve do."""
        return len(self.names) < self.width

    @property
    def order(self) -> int:
        """Of the covariance matrix that is estimated."""
        return 0 if self.role == "flat" else len(self.names)

    @cached_property
    def patterns(self) -> Floats:
        """For each variance or covariance: the derivative of the columns' covariance matrix."""
        if self.is_shared:
            return np.eye(self.width)[None]
        rows, columns = np.tril_indices(self.order)
        patterns, each = np.zeros((len(rows), self.width, self.width)), np.arange(len(rows))
        patterns[each, rows, columns] = patterns[each, columns, rows] = 1.0
        return patterns

    @property
    def to_names(self) -> Floats:
        """Takes its standardised effects to those of `names`."""
        return self.mixing[:, self.mixing.any(axis=0)].T

    def columns(self, codes: Floats, covariates: Any, extrapolate: str = "level") -> Floats:
        if self.role != "random":
            return (codes != self.reference)[None] * 1.0
        if self.curve is None:
            own = self.term.columns(covariates)
        else:
            curve = self.curve.columns(0, covariates[self.term.curve], extrapolate)
            own = np.vstack([np.ones(len(codes)), curve])
        return self.mixing @ own


@storable("random_group")
@dataclass(frozen=True)
class Group:
    """All that varies between the levels of one factor."""

    levels: int
    parts: tuple[Part, ...]
    has_missing: bool = False  # whether the last level is that of missing values

    def codes(self, covariates: Any, parametric: Floats) -> Floats:
        """A flat term's variable is a parametric column."""
        first = self.parts[0]
        codes = (parametric if first.role == "flat" else covariates)[first.term.variable]
        return np.nan_to_num(codes, nan=self.levels - 1) if self.has_missing else codes

    @property
    def width(self) -> int:
        return sum(part.width for part in self.parts)


@dataclass(frozen=True)
class Place:
    """Where a part lies."""

    part: Part
    group: int
    columns: slice  # among its group's
    variances: slice


@storable("random_layout")
@dataclass(frozen=True)
class Layout:
    groups: tuple[Group, ...]  # the largest first

    @cached_property
    def shapes(self) -> list[tuple[int, int]]:
        return [(group.levels, group.width) for group in self.groups]

    @cached_property
    def starts(self) -> Ints:
        return np.cumsum([0, *(levels * width for levels, width in self.shapes)])

    @cached_property
    def places(self) -> list[Place]:
        places, count = [], 0
        for at, group in enumerate(self.groups):
            column = 0
            for part in group.parts:
                own = slice(column, column + part.width), slice(count, count + len(part.patterns))
                places.append(Place(part, at, *own))
                column, count = own[0].stop, own[1].stop
        return places

    @property
    def count(self) -> int:
        """Of the variances and covariances."""
        return self.places[-1].variances.stop

    def with_role(self, *roles: str) -> list[Place]:
        return [place for place in self.places if place.part.role in roles]

    def labels(self, *roles: str) -> tuple[str, ...]:
        return tuple(dict.fromkeys(place.part.term.label for place in self.with_role(*roles)))

    def by_level(self, values: Array, group: int) -> Array:
        """A view of flat `values`, with their first axis parted into level and column."""
        own = values[self.starts[group] : self.starts[group + 1]]
        return own.reshape(*self.shapes[group], *values.shape[1:])

    def of_part(self, values: Array, place: Place) -> Array:
        return self.by_level(values, place.group)[:, place.columns]

    def design(
        self,
        covariates: Any,
        parametric: Floats,
        labels: Collection[str] | None = None,
        extrapolate: str = "level",
    ) -> Design:
        """Of all terms, or of those in `labels`. Only their variables are read."""
        shape = sum(width for _, width in self.shapes), parametric.shape[1]
        places, values, unseen = np.zeros(shape, np.int64), np.zeros(shape), np.zeros(shape)
        for at, group in enumerate(self.groups):
            own = [p for p in self.places if p.group == at]
            own = [p for p in own if labels is None or p.part.term.label in labels]
            codes = group.codes(covariates, parametric) if own else np.zeros(shape[1])
            rows, level = self.design_rows(at), np.fmax(codes, 0).astype(np.int64)
            places[rows] = self.starts[at] + level * group.width + np.c_[: group.width]
            for place in own:
                columns = place.part.columns(codes, covariates, extrapolate) + 0 * codes
                values[rows][place.columns] = columns * (codes >= 0)
                unseen[rows][place.columns] = columns * (codes < 0)
        return Design(places, values, unseen, int(self.starts[-1]))

    def design_rows(self, group: int) -> slice:
        start = sum(width for _, width in self.shapes[:group])
        return slice(start, start + self.shapes[group][1])


@dataclass(frozen=True)
class Design:
    """The effects that each row has, and what multiplies them. Arrays are column by row."""

    places: Ints
    values: Floats
    unseen: Floats  # the values of levels that the fit did not see, which have no effect
    size: int

    @cached_property
    def matrix(self) -> Sparse:
        """Row by effect."""
        from scipy.sparse import csr_array

        width, count = self.values.shape
        entries = self.values.T.ravel(), self.places.T.ravel(), np.arange(count + 1) * width
        return csr_array(entries, (count, self.size))

    def take(self, rows: Ints | slice) -> Design:
        return Design(self.places[:, rows], self.values[:, rows], self.unseen[:, rows], self.size)

    def owners(self, clusters: Ints | None) -> Ints:
        """By effect: the cluster that holds all of its level's rows, or -1 if there is none."""
        lowest, highest = np.full(self.size, self.places.shape[1]), np.full(self.size, -1)
        if clusters is not None:
            for own in self.places:
                np.minimum.at(lowest, own, clusters)
                np.maximum.at(highest, own, clusters)
        return np.where(lowest == highest, highest, -1)

    def times(self, effects: Floats) -> Floats:
        return self.matrix @ effects

    def sums(self, by_row: Floats) -> Floats:
        return self._transposed @ by_row

    def weighted(self, weights: Floats) -> Sparse:
        """Effect by row."""
        own = self._transposed
        return type(own)((own.data * weights[own.indices], own.indices, own.indptr), own.shape)

    @cached_property
    def _transposed(self) -> Sparse:
        return self.matrix.T.tocsr()
