"""From a design frame to a basis: choose each term's smoother, and build like terms together."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, cast

import numpy as np

from addmod.arrays import Bools, Floats, Ints
from addmod.errors import FormulaError
from addmod.formula import DesignFrame, SmoothOptions
from addmod.limits import check_memory
from addmod.runtime.parallel import in_slices, single_threaded_blas
from addmod.terms.basis import Basis, Fixed
from addmod.terms.knots import quantile_knots
from addmod.terms.local import Smoother, kernel_pieces, user_pieces
from addmod.terms.outliers import inner_knots, may_have_outliers, with_ramps
from addmod.terms.pieces import Kind, Pieces
from addmod.terms.registry import KINDS
from addmod.terms.shape import shape_signs
from addmod.terms.splines import column_count, spline_pieces
from addmod.terms.tensor import main_effects
from addmod.terms.term import Request, Term, orthonormal_mixing

DEFAULT_KNOTS = 10
_TERMS_AT_ONCE = 1000
# Hours, minutes and degrees that run from zero to one of these have come full circle.
_FULL_CYCLES = (12, 24, 60, 360)

# Builds one numeric term from its values, weights that add up to one, options and label.
TermBuilder = Callable[[Floats, Floats, SmoothOptions, str], Pieces]


@dataclass(frozen=True)
class _Batch:
    """Terms of one shape, whose size is known before they are built."""

    terms: Ints
    kind: int
    cell_count: int
    width: int
    build: Callable[[], Pieces]

    @classmethod
    def ready(cls, term: int, pieces: Pieces) -> _Batch:
        shape = pieces.kind[0], pieces.cell_count[0], pieces.width[0]
        return cls(np.array([term]), *shape, lambda: pieces)


def unit_weights(frame: DesignFrame) -> Floats:
    """The frame's weights, scaled to add up to one."""
    weights = np.ones(frame.nobs) if frame.weights is None else frame.weights
    return weights / weights.sum()


def default_knots(nobs: int, terms: int) -> int:
    """For a regression. With many rows, ten knots would err by far more than the noise does."""
    knots = DEFAULT_KNOTS if nobs <= 3000 else 15 if nobs <= 30_000 else 18
    # Tall data are reduced to their cross-products, whose size is the square of all the knots.
    return knots if nobs <= 50_000 else min(knots, max(DEFAULT_KNOTS, 1500 // max(terms, 1)))


def knot_count(options: SmoothOptions, default: int) -> int:
    """`default` serves only where the data choose the smoothness."""
    if options.bs == "linear":
        return 2
    # A kept spline starts from mgcv's ten; but with a shape it cannot overshoot, and may need more.
    fixed = options.fx or options.df is not None or (options.keep and not options.shape)
    return options.k or max(DEFAULT_KNOTS if fixed else default, int(options.df or 0) + 2)


def build_basis(
    frame: DesignFrame, default: TermBuilder | None = None, *, knots: int = DEFAULT_KNOTS
) -> Basis:
    """`default` replaces the natural spline for numeric terms that name no smoother."""
    terms, weights = frame.terms, unit_weights(frame)
    other = np.maximum(terms.partner, terms.by).astype(np.int64)
    builder = _Builder(frame, weights, default, knots)
    products: dict[int, Term] = {}
    batches: list[_Batch] = []
    simple = np.flatnonzero(other < 0)
    simple = simple[np.argsort(terms.option[simple], kind="stable")]
    with single_threaded_blas():
        for alike in np.split(simple, np.flatnonzero(np.diff(terms.option[simple])) + 1):
            if len(alike):
                options = terms.options[terms.option[alike[0]]]
                batches += builder.batches(alike, terms.variable[alike], options)
        for term in np.flatnonzero(other >= 0).tolist():
            products[term], entry = builder.product(term)
            batches.append(_Batch.ready(term, entry))
        pieces = _assemble(batches, len(terms), frame.nobs)
    signs = np.array([shape_signs(options.shape) for options in terms.options], np.int64)
    pieces.shape[:] = signs.reshape(-1, 2)[terms.option]
    for term, product in products.items():
        product.margins[0].shape[:] = pieces.shape[term]
    keep = np.array([options.keep for options in terms.options], bool)[terms.option]
    fx = np.array([options.fx for options in terms.options], bool)[terms.option]
    variable = terms.variable.astype(np.int64)
    return Basis(pieces, products, _fixed_block(frame, weights), variable, other, keep, keep & fx)


def _assemble(batches: list[_Batch], count: int, rows: int) -> Pieces:
    kind, cell_count, width = np.zeros((3, count), np.int64)
    for batch in batches:
        kind[batch.terms], width[batch.terms] = batch.kind, batch.width
        cell_count[batch.terms] = batch.cell_count
    check_memory(32 * int(cell_count @ width), "The bases", "Lower k, or merge rare levels.")
    pieces = Pieces.blank(kind, cell_count, width)

    def fill(begin: int, end: int) -> None:
        for batch in batches[begin:end]:
            pieces.put(batch.terms, batch.build())

    in_slices(fill, len(batches), work=count * rows)
    return pieces


def _fixed_block(frame: DesignFrame, weights: Floats) -> Fixed:
    centre = frame.parametric @ weights * frame.intercept
    rows = frame.parametric - centre[:, None]
    mixing, kept = orthonormal_mixing(rows, weights, np.abs(centre))
    return Fixed(frame.intercept, centre, mixing, np.isin(np.arange(len(centre)), kept))


@dataclass(frozen=True)
class _Builder:
    frame: DesignFrame
    weights: Floats
    default: TermBuilder | None
    knots: int
    rows: Ints | None = None  # a by= level's rows, for which `x` and `weights` are cut down

    def batches(self, terms: Ints, variables: Ints, options: SmoothOptions) -> Iterator[_Batch]:
        levels = self.frame.variables.levels
        is_factor = np.isin(variables, list(levels)) if levels else np.zeros(len(terms), bool)
        x, places = self.frame.covariates, variables.astype(np.int64)
        if self.rows is not None:
            x, places = x[np.ix_(variables, self.rows)], np.arange(len(terms))

        adaptive = options.df is None and not options.keep
        penalty: dict[str, Any] = {"df": options.df, "fx": options.fx, "adaptive": adaptive}

        def splines(kind: Kind, some: Ints, edges: Floats, missing: bool) -> Iterator[_Batch]:
            cells, width = edges.shape[1] - 1 + missing, column_count(kind, edges.shape[1], missing)
            step = max(1, min(_TERMS_AT_ONCE, 2**18 // x.shape[1]))
            for part in (slice(start, start + step) for start in range(0, len(some), step)):
                data = x, places[some[part]], self.weights
                build = partial(spline_pieces, kind, edges[part], missing, *data, **penalty)
                yield _Batch(terms[some[part]], kind, cells, width, build)

        for at in np.flatnonzero(is_factor):
            edges = np.arange(len(levels[variables[at]]) + 1.0)[None]
            missing = bool(np.isnan(x[places[at]]).any())
            yield from splines(Kind.FACTOR, np.array([at]), edges, missing)

        numeric = np.flatnonzero(~is_factor)
        own_builder = self._own_builder(options)
        most = knot_count(options, self.knots)
        knots = quantile_knots(x, places[numeric], 3 if own_builder else most)
        shapes = 2 * knots.count + knots.missing
        for shape in np.unique(shapes).tolist():
            count, missing = shape // 2, bool(shape % 2)
            alike = shapes == shape
            some, edges = numeric[alike], knots.places[alike, :count]
            if count == 1:
                yield from splines(Kind.CONSTANT, some, edges + np.array([0.0, np.inf]), missing)
            elif count == 2 and not (options.bs == "cc" and options.knots):
                yield from splines(Kind.LINEAR, some, edges, missing)
            elif own_builder:
                built = self._one_by_one(own_builder, terms[some], x, places[some], options)
                yield from map(_Batch.ready, terms[some], built)
            else:
                kind = Kind.CYCLIC if options.bs == "cc" else Kind.SPLINE
                if options.knots is None and kind == Kind.SPLINE:
                    far = may_have_outliers(edges) & (not options.fx and not options.shape)
                    yield from splines(kind, some[~far], edges[~far], missing)
                    for at, own in zip(some[far], edges[far]):
                        inner = inner_knots(values := x[places[at]], own)[None]
                        spline = next(splines(kind, np.array([at]), inner, missing)).build()
                        ramped = with_ramps(spline, own[0], own[-1], values, self.weights)
                        yield _Batch.ready(terms[at], ramped)
                    continue
                for at, own in zip(some, edges):
                    if knots_given := options.knots or _period(x[places[at]]):
                        label = self.frame.terms.labels[terms[at]]
                        own = _given_knots(own, replace(options, knots=knots_given), most, label)
                    yield from splines(kind, np.array([at]), own[None], missing)

    def _own_builder(self, options: SmoothOptions) -> TermBuilder | None:
        if options.bs is None:
            return self.default
        return None if options.bs in ("cr", "cc", "linear") else _local_term

    def _one_by_one(
        self, builder: TermBuilder, terms: Ints, x: Floats, places: Ints, options: SmoothOptions
    ) -> list[Pieces]:
        labels = self.frame.terms.labels

        def build(begin: int, end: int) -> list[Pieces]:
            pairs = zip(terms[begin:end], places[begin:end])
            return [builder(x[place], self.weights, options, labels[term]) for term, place in pairs]

        # A user's smoother may not be safe in threads.
        work = len(terms) * (x.shape[1] + 10_000) * isinstance(options.bs, str | None)
        return [pieces for part in in_slices(build, len(terms), work=work) for pieces in part]

    def product(self, term: int) -> tuple[Term, Pieces]:
        terms, x = self.frame.terms, self.frame.covariates
        variables = terms.variable[term], max(terms.partner[term], terms.by[term])
        options, values = terms.options[terms.option[term]], (x[variables[0]], x[variables[1]])

        def margin(side: int, options: SmoothOptions, chosen: Bools | None) -> Pieces:
            builder = replace(self, default=None, knots=DEFAULT_KNOTS)
            if chosen is not None:
                rows = np.flatnonzero(chosen) if chosen.any() else np.arange(1)  # Then constant.
                weights = self.weights[rows] / self.weights[rows].sum()
                builder = replace(builder, weights=weights, rows=rows)
            own = np.array([term]), np.array([variables[side]])
            return next(builder.batches(*own, options)).build()

        kind = bool(terms.partner[term] >= 0), int(terms.level[term])
        mains = main_effects(self.frame, variables)
        request = Request(terms.labels[term], options, *kind, *values, self.weights, margin, mains)
        draft = next(filter(None, (each.draft(request) for each in KINDS)))
        return draft.orthonormalized(*values, self.weights, options)


def _local_term(x: Floats, weights: Floats, options: SmoothOptions, label: str) -> Pieces:
    if not isinstance(options.bs, str):
        return user_pieces(x, weights, cast(Smoother, options.bs), label)
    linear = options.bs == "loclin"
    return kernel_pieces(x, weights, linear=linear, h=options.h, df=options.df, label=label)


def _period(x: Floats) -> tuple[float, float] | None:
    """Of whole numbers such as months, whose last is one step before the first and not the same."""
    values = np.unique(x[~np.isnan(x)])
    if (values % 1).any() or np.abs(values).max() > 2**53:
        return None
    if values[0] == 0 and values[-1] in _FULL_CYCLES:
        return None
    return values[0], values[-1] + np.gcd.reduce(np.diff(values).astype(np.int64))


def _given_knots(quantiles: Floats, options: SmoothOptions, most: int, label: str) -> Floats:
    """The user's knots. Where they stop short of the data, the range's ends join them."""
    given, least, top = np.unique(options.knots or ()), quantiles[0], quantiles[-1]
    if options.bs != "cc":
        return np.union1d(given, [min(least, given[0]), max(top, given[-1])])
    if least < given[0] or top > given[-1]:
        raise FormulaError(
            f"The knots of {label} give a period from {given[0]:g} to {given[-1]:g}, "
            f"but its values run from {least:g} to {top:g}."
        )
    if len(given) > 2:
        return given
    return np.linspace(given[0], given[1], max(min(len(quantiles) + 1, most), 3))
