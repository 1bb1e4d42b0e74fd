"""`s(lon, lat)`: a thin-plate spline, which is as smooth in one direction as in any other."""

from __future__ import annotations

import heapq
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from addmod.arrays import Floats
from addmod.formula import SmoothOptions
from addmod.records import storable
from addmod.terms.pieces import Pieces
from addmod.terms.tensor import has_free_resolution
from addmod.terms.term import Moments, Request, Term, moments_by_gram

DEFAULT_SIZE = 30  # basis functions, the constant included, as in mgcv
_LARGEST_SIZE = 810
_ROWS_PER_CENTRE = 5
_MOST_POINTS = 50_000
_ROWS_AT_ONCE = 2**11


@storable("surface")
@dataclass(frozen=True)
class Surface(Term):
    """Its margins are straight lines, which know the variables' ranges and missing values."""

    centres: Floats = field(default_factory=lambda: np.zeros((0, 2)))  # in the variables' units
    loadings: Floats = field(default_factory=lambda: np.zeros((0, 0)))  # factor by centre
    size: int = 0  # as asked for, or 0 if that is the user's k

    prior_group = 2

    @classmethod
    def draft(cls, request: Request) -> Term | None:
        options = request.options
        if options.bs != "surface":
            return None
        line = SmoothOptions(bs="linear")
        margins = request.margin(0, line, None), request.margin(1, line, None)
        size = options.k or max(DEFAULT_SIZE, int(options.df or 0) + 4)
        return cls._on(margins, request, size, has_free_resolution(options))

    @classmethod
    def _on(cls, margins: tuple[Pieces, ...], request: Request, size: int, adapts: bool) -> Surface:
        points = request.x + 1j * request.other
        points = np.unique(points[~np.isnan(points)])
        points = points[:: 1 + len(points) // _MOST_POINTS]
        centres = _spread_centres(np.column_stack([points.real, points.imag]), size)
        return cls(margins, centres=centres, loadings=_loadings(centres), size=size * adapts)

    def finer(self, request: Request) -> Term | None:
        size = min(3 * self.size, _LARGEST_SIZE, len(request.x) // _ROWS_PER_CENTRE)
        if size < 1.5 * self.size or len(self.centres) != self.size:
            return None
        return self._on(self.margins, request, size, True)

    def factors(self, x: Floats, other: Floats, extrapolate: str = "level") -> Floats:
        pairs = list(zip(self.margins, (x, other)))
        planes = np.vstack([margin.columns(0, values, extrapolate) for margin, values in pairs])
        points = np.column_stack([np.clip(values, *margin.bounds[0]) for margin, values in pairs])
        out = np.vstack([planes, np.zeros((len(self.loadings), len(x)))])
        for start in range(0, len(x) if len(self.loadings) else 0, _ROWS_AT_ONCE):
            some = slice(start, start + _ROWS_AT_ONCE)
            out[len(planes) :, some] = self.loadings @ _radial(self.centres, points[some])
        out[len(planes) :, np.isnan(points).any(axis=1)] = 0.0
        return out

    @cached_property
    def penalty(self) -> Floats:
        planes = sum(len(margin.gain) for margin in self.margins)
        if len(self.loadings) == 0:
            return np.zeros(planes)
        bending = self.loadings @ _radial(self.centres, self.centres) * self.loadings
        return np.append(np.zeros(planes), bending.sum(axis=1))

    def moments(self, x: Floats, other: Floats, weights: Floats) -> Moments:
        return moments_by_gram(self, x, other, weights)


def _radial(centres: Floats, points: Floats) -> Floats:
    """Centre by point: r^2 log r, in units of the centres' spread."""
    from scipy.spatial.distance import cdist

    squares = cdist(centres, points, "sqeuclidean") / centres.var(axis=0).sum()
    return squares * np.log(squares + 1e-300) / 2


def _loadings(centres: Floats) -> Floats:
    """Combinations of radial functions that hold no plane, and are orthonormal on the centres."""
    if len(centres) <= 3:
        return np.zeros((0, len(centres)))
    planes = np.column_stack([np.ones(len(centres)), centres - centres.mean(axis=0)])
    rest = np.linalg.qr(planes, mode="complete")[0][:, 3:]
    sizes, axes = np.linalg.eigh(rest.T @ _radial(centres, centres) @ rest)
    real = sizes > 1e-11 * sizes[-1]
    return (rest @ axes[:, real] / sizes[real]).T


def _spread_centres(points: Floats, count: int) -> Floats:
    """The means of `count` cells, made by halving the most scattered one across its longest axis.

    They follow the data's density, and turn with the data if these are rotated.
    """
    if len(points) <= count:
        return points
    cells = [(0.0, 0, points)]
    for number in range(1, count):
        cell = heapq.heappop(cells)[2]
        centred = cell - cell.mean(axis=0)
        side = centred @ np.linalg.eigh(centred.T @ centred)[1][:, -1] > 0
        for half, own in enumerate((cell[side], cell[~side])):
            if len(own):
                heapq.heappush(cells, (-own.var(axis=0).sum() * len(own), 2 * number + half, own))
    return np.array([cell.mean(axis=0) for _, _, cell in cells])
