"""From a design frame to a basis: choose each term's smoother, and build like terms together."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, cast

import numpy as np

from addmod.arrays import Floats, Ints
from addmod.errors import DataError, FormulaError
from addmod.formula import DesignFrame, SmoothOptions
from addmod.limits import check_memory
from addmod.runtime.parallel import in_slices, single_threaded_blas
from addmod.terms.basis import Basis, Fixed
from addmod.terms.knots import quantile_knots
from addmod.terms.local import Smoother, kernel_pieces, user_pieces
from addmod.terms.pieces import Kind, Pieces
from addmod.terms.products import Product, orthonormal_mixing, product_term
from addmod.terms.splines import column_count, spline_pieces

DEFAULT_KNOTS = 10
DEFAULT_MARGIN_KNOTS = 5
_TERMS_AT_ONCE = 1000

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
    fixed = options.fx or options.keep or options.df is not None
    return options.k or max(DEFAULT_KNOTS if fixed else default, int(options.df or 0) + 2)


def build_basis(
    frame: DesignFrame, default: TermBuilder | None = None, *, knots: int = DEFAULT_KNOTS
) -> Basis:
    """`default` replaces the natural spline for numeric terms that name no smoother."""
    terms, weights = frame.terms, unit_weights(frame)
    other = np.maximum(terms.partner, terms.by).astype(np.int64)
    builder = _Builder(frame, weights, default, knots)
    products: dict[int, Product] = {}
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
                if options.knots is None:
                    yield from splines(kind, some, edges, missing)
                    continue
                for at, own in zip(some, edges):
                    given = _given_knots(own, options, most, self.frame.terms.labels[terms[at]])
                    yield from splines(kind, np.array([at]), given[None], missing)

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

    def product(self, term: int) -> tuple[Product, Pieces]:
        terms, x = self.frame.terms, self.frame.covariates
        options, level = terms.options[terms.option[term]], int(terms.level[term])
        variable, partner = terms.variable[term], terms.partner[term]
        other = x[max(partner, terms.by[term])]
        if partner < 0 and np.isnan(other).any():
            raise DataError(
                f"The by= variable of {terms.labels[term]} has missing values, which cannot have "
                "a level of their own there. Fill them in, or drop those rows."
            )
        margin_options = replace(options, df=None, fx=False)
        if partner >= 0:
            margin_options = replace(margin_options, k=options.k or DEFAULT_MARGIN_KNOTS)
        builder = replace(self, default=None, knots=DEFAULT_KNOTS)
        if level >= 0:
            rows = np.flatnonzero(other == level)
            rows = rows if len(rows) else np.arange(1)  # The term is then constant.
            builder = replace(
                builder, weights=self.weights[rows] / self.weights[rows].sum(), rows=rows
            )

        def margin(variable: int) -> Pieces:
            return next(
                builder.batches(np.array([term]), np.array([variable]), margin_options)
            ).build()

        first, second = margin(variable), margin(partner) if partner >= 0 else None
        return product_term(
            first, second, level, x[variable], other, self.weights, df=options.df, fx=options.fx
        )


def _local_term(x: Floats, weights: Floats, options: SmoothOptions, label: str) -> Pieces:
    if not isinstance(options.bs, str):
        return user_pieces(x, weights, cast(Smoother, options.bs), label)
    linear = options.bs == "loclin"
    return kernel_pieces(x, weights, linear=linear, h=options.h, df=options.df, label=label)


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
