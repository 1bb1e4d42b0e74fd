"""Make a basis that is orthonormal on a sample so on all rows.

Each term keeps its span, its penalty and its degrees of freedom. The result is the basis that all
rows would have given with the same knots.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import numpy as np

from addmod.arrays import Floats
from addmod.data.observations import Observations
from addmod.formula import DesignFrame
from addmod.terms.basis import Basis, Fixed
from addmod.terms.pieces import Kind, Pieces, cell_grams
from addmod.terms.splines import gains_for, order_by_roughness
from addmod.terms.term import Moments, moments_of, orthonormal_mixing

Total = Callable[[Callable[[Observations], Any]], Any]


@dataclass(frozen=True)
class _Moments:
    """Weighted sums of the products of a constant and some columns, by block."""

    grams: dict[Any, Floats]
    fixed: Moments  # a root, since parametric columns may be nearly dependent

    def __add__(self, other: _Moments) -> _Moments:
        grams = {key: gram + other.grams[key] for key, gram in self.grams.items()}
        return _Moments(grams, self.fixed + other.fixed)


def whitened(draft: Basis, sample: DesignFrame, total: Total) -> Basis:
    """`total` adds a function over all rows. Products take a second pass, after their margins."""
    moments: _Moments = total(partial(_first_moments, draft))
    options = [sample.terms.options[option] for option in sample.terms.option]
    terms, drafts = [draft.pieces.take(np.array([term])) for term in range(len(draft))], {}
    for term, own in enumerate(options):
        if term not in draft.products:
            terms[term] = _whitened_pieces(terms[term], moments.grams[term], own.fx)
            continue
        margins = tuple(
            _whitened_pieces(margin, moments.grams[term, side], False)
            for side, margin in enumerate(draft.products[term].margins)
        )
        drafts[term] = replace(draft.products[term], margins=margins)
    located = [(each, draft.variable[term], draft.other[term]) for term, each in drafts.items()]
    products = {}
    for term, sums in zip(drafts, total(partial(moments_of, located)) if drafts else ()):
        products[term], terms[term] = drafts[term].whitened(sums, options[term])
    pieces = reduce(Pieces.joined, terms, draft.pieces.take(np.arange(0)))
    fixed = _fixed(draft.fixed, moments.fixed.root)
    return replace(draft, pieces=pieces, products=products, fixed=fixed)


def _first_moments(basis: Basis, rows: Observations) -> _Moments:
    x, weights = rows.covariates, rows.weights
    grams: dict[Any, Floats] = {}
    for term, (variable, other) in enumerate(zip(basis.variable, basis.other)):
        product = basis.products.get(term)
        if product is None:
            grams[term] = _gram(basis.pieces, term, x[variable], weights)
            continue
        own = product.margin_weights(x[other], weights)
        for side, (margin, values) in enumerate(zip(product.margins, x[[variable, other]])):
            grams[term, side] = _gram(margin, 0, values, own)
    return _Moments(grams, Moments.of(rows.parametric - basis.fixed.centre[:, None], weights))


def _gram(pieces: Pieces, term: int, x: Floats, weights: Floats) -> Floats:
    sums = pieces.term_sums(term, x, weights)
    constant = np.tile(np.eye(1, 4), (1, len(sums), 1))
    cubics = np.concatenate([constant, pieces.term_cubics(term)])
    moments = np.einsum("acp,cpq->acq", cubics, cell_grams(sums))
    return np.tensordot(moments, cubics, ((1, 2), (1, 2)))


def _whitened_pieces(term: Pieces, gram: Floats, fx: bool) -> Pieces:
    if not term.gain.any():
        return term
    mixing, mean, term = _whitening(term, gram, fx)
    cubics = term.term_cubics(0).copy()
    cubics[:, :, 0] -= mean[:, None]
    return replace(term, cubics=np.tensordot(mixing, cubics, 1).ravel())


def _whitening(term: Pieces, gram: Floats, fx: bool) -> tuple[Floats, Floats, Pieces]:
    """The matrix for one term's centred columns, their means, and its new roughness and gains.

    Columns are taken in order, so that the unpenalised ones, which come first, stay so.
    """
    from scipy.linalg import solve_triangular

    mean, alive = gram[0, 1:] / gram[0, 0], np.flatnonzero(term.gain > 0)
    covariance = gram[1:, 1:] / gram[0, 0] - np.outer(mean, mean)
    mixing, square = np.zeros_like(covariance), np.ix_(alive, alive)
    root = np.linalg.cholesky(covariance[square])
    mixing[square] = solve_triangular(root, np.eye(len(alive)), lower=True)
    curved = alive[term.roughness[alive] > 0]
    if fx or not len(curved):
        return mixing, mean, term
    roughness, gain = term.roughness.copy(), np.sign(term.gain)
    penalty_root = mixing[curved] * np.sqrt(roughness)
    rotation, roughness[curved], _ = order_by_roughness(penalty_root[None], gain[None, curved])
    mixing[curved] = rotation[0] @ mixing[curved]
    if term.kind[0] != Kind.FACTOR:
        gain *= gains_for(roughness[None], gain[None], term.trace[0])[0]
    return mixing, mean, replace(term, roughness=roughness, gain=gain)


def _fixed(draft: Fixed, root: Floats) -> Fixed:
    root = root / root[0, 0]
    centre = draft.centre + root[0, 1:] * draft.intercept
    centred = root[int(draft.intercept) :, 1:]
    mixing, kept = orthonormal_mixing(centred.T, np.ones(len(centred)), np.abs(centre))
    return Fixed(draft.intercept, centre, mixing, np.isin(np.arange(len(centre)), kept))
