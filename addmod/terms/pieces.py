"""Many one-variable terms, each a few orthonormal piecewise-cubic columns."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields
from enum import IntEnum
from functools import cached_property

import numpy as np

from addmod.arrays import Bools, Floats, Ints
from addmod.records import storable
from addmod.terms.cells import RUN, Cells, add_cubics, add_power_sums, place_rows


class Kind(IntEnum):
    CONSTANT = 0
    LINEAR = 1
    SPLINE = 2
    CYCLIC = 3
    FACTOR = 4
    LOCAL = 5
    HILBERT = 6
    PRODUCT = 7


def starts_of(sizes: Ints) -> Ints:
    """Where each of several runs starts when they lie end to end, and where the last one stops."""
    starts = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=starts[1:])
    return starts


def runs(starts: Ints, chosen: Ints) -> Ints:
    """The positions of all entries of the chosen runs."""
    first = starts[chosen]
    sizes = starts[chosen + 1] - first
    stops = sizes.cumsum()
    return (first - stops + sizes).repeat(sizes) + np.arange(stops[-1] if len(stops) else 0)


@storable("pieces")
@dataclass(frozen=True)
class Pieces:
    """Terms' columns, with mean zero and unit mean square on the training rows.

    A column that the data cannot determine is zero, and so is its gain.
    """

    # By term.
    kind: Ints
    cell_count: Ints
    width: Ints
    bounds: Floats  # the training range, or a cyclic term's period
    trace: Floats  # of the smoother on the path
    # By cell.
    low: Floats
    inverse_width: Floats
    # By column.
    roughness: Floats  # the penalty of a unit coefficient, up to each term's own factor
    gain: Floats  # the share of a column that the smoother on the path lets through
    # By term, column, cell and power.
    cubics: Floats
    # A local smoother is not symmetric: it reads a residual through other columns than it writes.
    # A row holds one reading's weights on the cells' moments, then on the term's own coefficients.
    readers: Floats
    # By term: the signs that shape= gives its slope and its curvature, or zeros.
    shape: Ints = field(default_factory=lambda: np.zeros((0, 2), np.int64))

    def __post_init__(self) -> None:
        if len(self.shape) == 0:
            object.__setattr__(self, "shape", np.zeros((len(self.kind), 2), np.int64))

    @classmethod
    def blank(cls, kind: Ints, cell_count: Ints, width: Ints) -> Pieces:
        cells, columns = cell_count.sum(), width.sum()
        return cls(
            kind,
            cell_count,
            width,
            bounds=np.zeros((len(kind), 2)),
            trace=np.zeros(len(kind)),
            low=np.zeros(cells),
            inverse_width=np.zeros(cells),
            roughness=np.zeros(columns),
            gain=np.zeros(columns),
            cubics=np.zeros((4 * cell_count * width).sum()),
            readers=np.zeros(_reader_sizes(kind, cell_count, width).sum()),
        )

    def __len__(self) -> int:
        return len(self.kind)

    @cached_property
    def starts(self) -> Ints:
        return starts_of(self.width)

    @cached_property
    def owner(self) -> Ints:
        """By column: its term."""
        return np.arange(len(self)).repeat(self.width)

    @cached_property
    def reader_starts(self) -> Ints:
        return starts_of(_reader_sizes(self.kind, self.cell_count, self.width))

    @cached_property
    def cells(self) -> Cells:
        cubic_starts = starts_of(4 * self.cell_count * self.width)
        cell_starts = starts_of(self.cell_count)
        return Cells(cell_starts, self.low, self.inverse_width, cubic_starts, self.cubics)

    def _positions(self, terms: Ints) -> Sequence[Ints | slice]:
        """Where the entries of `terms` lie in each field."""
        adjacent = len(terms) > 0 and bool((np.diff(terms) == 1).all())
        cell, column, cubic, reader = (
            slice(starts[terms[0]], starts[terms[-1] + 1]) if adjacent else runs(starts, terms)
            for starts in (
                self.cells.cell_starts,
                self.starts,
                self.cells.cubic_starts,
                self.reader_starts,
            )
        )
        return [terms] * 5 + [cell, cell, column, column, cubic, reader, terms]

    def take(self, terms: Ints) -> Pieces:
        places = zip(fields(self), self._positions(terms))
        return Pieces(*(getattr(self, each.name)[place].copy() for each, place in places))

    def joined(self, other: Pieces) -> Pieces:
        names = (each.name for each in fields(self))
        return Pieces(*(np.concatenate([getattr(self, n), getattr(other, n)]) for n in names))

    def put(self, terms: Ints, other: Pieces) -> None:
        """Fill in some terms of a blank."""
        for each, place in zip(fields(self), self._positions(terms)):
            getattr(self, each.name)[place] = getattr(other, each.name)

    def power_sums(self, terms: Ints, x: Floats, variables: Ints, weights: Floats) -> Floats:
        sums = np.zeros((self.cell_count[terms].sum(), 7))
        add_power_sums(self.cells, terms, x, variables, weights, np.empty(RUN, np.uint32), sums)
        return sums

    def term_sums(self, term: int, x: Floats, weights: Floats) -> Floats:
        """`power_sums` of one term, whose variable is `x`."""
        variables = np.ascontiguousarray(x[None]), np.zeros(1, np.int64)
        return self.power_sums(np.array([term]), *variables, weights)

    def place_rows(self, x: Iterable[Floats], cell: Ints, t: Floats) -> None:
        """Fill in each row's cell, and its position there. All are by term."""
        for term, values in enumerate(x):
            own = slice(*self.cells.cell_starts[term : term + 2])
            place_rows(values, self.low[own], self.inverse_width[own], cell[term], t[term])

    def term_cubics(self, term: int) -> Floats:
        """Column by cell by power."""
        first, last = self.cells.cubic_starts[term : term + 2].tolist()
        return self.cubics[first:last].reshape(self.width[term], self.cell_count[term], 4)

    def add_functions(
        self, term: int, x: Floats, mixing: Floats | None, out: Floats, extrapolate: str = "level"
    ) -> None:
        """Add to each row of `out` a combination of the term's columns (all, for `None`) at `x`."""
        cubics = self.term_cubics(term)
        if cubics.size == 0:
            return
        if mixing is not None:
            cubics = (mixing @ cubics.reshape(len(cubics), -1)).reshape(len(mixing), -1, 4)
        own = slice(*self.cells.cell_starts[term : term + 2].tolist())
        low, inverse_width = self.low[own], self.inverse_width[own]
        # numpy's scalars are many times slower than Python's to compare with an enum.
        kind, (least, most) = self.kind.item(term), self.bounds[term].tolist()
        if kind == Kind.CYCLIC:
            inside = least + (x - least) % (most - least)
        else:
            inside = np.minimum(np.maximum(x, least), most)
        add_cubics(inside, low, inverse_width, cubics, np.empty(RUN, np.uint32), np.empty(RUN), out)
        for end, past, how in zip(
            (least, most), (np.less, np.greater), self.ends(term, extrapolate)
        ):
            if how != "level":
                slopes, beyond = _slopes(cubics, low, inverse_width, end), past(x, end)
                change = np.outer(slopes, x[beyond] - end) if how == "linear" else np.nan
                out[:, beyond] += change
        if kind == Kind.FACTOR and (unseen := x < 0).any():
            out[:, unseen] -= cubics[:, :1, 0]  # A new level is the average one, and not the first.
        if low[-1] < np.inf:
            missing: Bools = np.isnan(x)
            if missing.any():
                out[:, missing] = np.nan

    def ends(self, term: int, extrapolate: str) -> tuple[str, str]:
        """How a term goes on below its range, and above it.

        To level off would break a convex or concave shape, except at a monotone one's flatter end.
        """
        if self.kind.item(term) in (Kind.CYCLIC, Kind.FACTOR):
            return "level", "level"
        direction, bend = self.shape[term].tolist()
        if extrapolate != "level" or not bend:
            return extrapolate, extrapolate
        return (
            "level" if direction == bend else "linear",
            "level" if direction == -bend else "linear",
        )

    def knot_variances(self) -> Floats:
        """By column: its variance over the ends of its cells, each counted alike.

        This is far above one where a few rows carry the column: a rare level, or a long tail.
        """
        cubics, sizes = self.cubics.reshape(-1, 4), self.cell_count[self.owner]
        ends, column = np.array([cubics[:, 0], cubics.sum(axis=1)]), np.arange(len(sizes))
        first, second = (
            np.bincount(column.repeat(sizes), (ends**power).mean(axis=0), len(sizes))
            / np.maximum(sizes, 1)
            for power in (1, 2)
        )
        return second - first**2

    def columns(self, term: int, x: Floats, extrapolate: str = "level") -> Floats:
        out = np.zeros((self.width[term], len(x)))
        self.add_functions(term, x, None, out, extrapolate)
        return out


def _reader_sizes(kind: Ints, cell_count: Ints, width: Ints) -> Ints:
    return (kind == Kind.LOCAL) * width * (4 * cell_count + width)


def _slopes(cubics: Floats, low: Floats, inverse_width: Floats, x: float) -> Floats:
    cell = max(int(np.searchsorted(low, x, side="right")) - 1, 0)
    t = (x - low[cell]) * inverse_width[cell] if inverse_width[cell] else 0.0
    return cubics[:, cell] @ np.array([0.0, 1.0, 2 * t, 3 * t * t]) * inverse_width[cell]


def cell_grams(sums: Floats) -> Floats:
    """By cell, from its power sums: the weighted products of 1, t, t^2 and t^3."""
    return sums[:, np.add.outer(np.arange(4), np.arange(4))]


def cell_roots(sums: Floats) -> Floats:
    """For each cell, a matrix R such that |R a|^2 is the weighted square of the cubic a."""
    values, vectors = np.linalg.eigh(cell_grams(sums))
    return np.sqrt(np.maximum(values, 0))[:, :, None] * vectors.transpose(0, 2, 1)


def blank_on_edges(kind: Kind, edges: Floats, missing: bool, width: int) -> Pieces:
    """Blank terms of one shape. `edges` is term by edge; `missing` adds a cell for NaN."""
    count, spans = edges.shape[0], edges.shape[1] - 1
    pieces = Pieces.blank(*(np.full(count, n, np.int64) for n in (kind, spans + missing, width)))
    low = pieces.low.reshape(count, -1)
    low[:, :spans], low[:, spans:] = edges[:, :-1], np.inf
    if kind not in (Kind.FACTOR, Kind.CONSTANT):
        pieces.inverse_width.reshape(count, -1)[:, :spans] = 1 / (edges[:, 1:] - edges[:, :-1])
    pieces.bounds[:] = edges[:, [0, -1]]
    return pieces
