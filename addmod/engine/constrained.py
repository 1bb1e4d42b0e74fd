"""The posterior mode among the coefficients that give each term the shape it must have.

The prior is the one that the free fit learnt. That fit stays behind the tests and the bands.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from addmod.arrays import Floats, Ints
from addmod.engine.cones import Cone, project
from addmod.engine.default_fit import AveragedFit
from addmod.engine.estimate import Estimate
from addmod.engine.newton import find_mode
from addmod.engine.quadratic import Posterior, Quadratic
from addmod.families.base import Family
from addmod.terms.basis import Basis
from addmod.terms.shape import Shape, shapes_of

# A term that the constraints cut to this share of its size is flat, but for rounding error.
_FLAT = 1e-9
# A monotone term gets a line of this share of its size, so that rounding cannot reverse a plateau.
_TILT = 1e-9

Placed = tuple[Shape, Ints]


def placed_shapes(basis: Basis, predictors: int) -> list[Placed]:
    """Each shape, once for each predictor, with its places in a flat vector of coefficients."""
    every = np.arange(predictors * basis.width).reshape(predictors, basis.width)
    return [(shape, own) for shape in shapes_of(basis) for own in every[:, basis.span(shape.block)]]


def shaped_estimate(
    fit: AveragedFit, estimator: Callable[[AveragedFit], Estimate]
) -> tuple[Estimate, Family]:
    """What `estimator` makes of the constrained mode, and the family with its parameters there."""
    shapes = placed_shapes(fit.basis, len(fit.coefs))
    if not shapes:
        return estimator(fit), fit.mode.likelihood.family
    held, edf = _constrained_mode(fit, shapes)
    estimate = estimator(held)
    blocks = fit.basis.with_fixed(np.searchsorted(fit.terms, estimate.terms))
    estimate = replace(estimate, coefs=_restored(held, estimate, blocks), edf=edf[blocks])
    return _without_flat_terms(estimate), held.mode.likelihood.family


class _Constrained(Posterior):
    """Its `mean` is the constrained mode of the quadratic model."""

    def __init__(self, shapes: Sequence[Placed], quadratic: Quadratic, precisions: Floats) -> None:
        free = quadratic.posterior(precisions)
        rows = free.covariance(np.concatenate([places for _, places in shapes]))
        stops = np.cumsum([len(places) for _, places in shapes])
        self._cones = [
            Cone(shape.constraints, places, own)
            for (shape, places), own in zip(shapes, np.split(rows, stops[:-1]))
        ]
        self.precisions, self.shrinkage = precisions, free.shrinkage
        self.mean = project(free.mean[None], self._cones)[0]
        for _, own in shapes:
            if np.linalg.norm(self.mean[own]) <= _FLAT * np.linalg.norm(free.mean[own]):
                self.mean[own] = 0.0
        step = self.mean - quadratic.coefs
        self.decrement = float(step @ (quadratic.times(step) + precisions * step))

    def degrees_of_freedom(self) -> Floats:
        """They add up by term, to those of a fit in which binding constraints are equalities."""
        shares = self.shrinkage.copy()
        for cone in self._cones:
            blocked = cone.root @ np.linalg.qr(cone.binding.T)[0]
            lost = len(cone.binding) - self.precisions[cone.places] @ (blocked**2).sum(axis=1)
            shares[cone.places] *= max(1 - lost / (shares[cone.places].sum() + 1e-300), 0)
        return shares


def _obeys(coefs: Floats, shapes: Sequence[Placed]) -> bool:
    return all((shape.constraints @ coefs[places] >= 0).all() for shape, places in shapes)


def _constrained_mode(fit: AveragedFit, shapes: Sequence[Placed]) -> tuple[AveragedFit, Floats]:
    """Also gives the degrees of freedom by block."""
    mode, solve = fit.mode, partial(_Constrained, shapes)
    if _obeys(mode.coefs, shapes):
        return fit, fit.edf
    found = solve(mode.quadratic, mode.precisions)
    if not mode.likelihood.is_quadratic:
        # Halving a step keeps the shapes, since both of its ends have them.
        prior = {"variances": mode.variances, "dispersion": mode.dispersion}
        held = find_mode(mode.likelihood, fit.scales, found.mean, solve=solve, **prior)
        kept = {"inclusion": mode.inclusion, "converged": mode.converged and held.converged}
        mode = replace(held, **kept)
        found = solve(mode.quadratic, mode.precisions)
    edf = fit.by_block(np.maximum(found.degrees_of_freedom(), 0))
    return replace(fit, mode=replace(mode, coefs=found.mean)), edf


def _restored(fit: AveragedFit, estimate: Estimate, blocks: Ints) -> Floats:
    """Terms that stand in for dropped ones may lose their shape: the nearest that have it."""
    shapes, coefs = placed_shapes(estimate.basis, len(estimate.coefs)), estimate.coefs.flatten()
    places, mode = fit.places(blocks), fit.mode
    if not (np.array_equal(coefs, mode.coefs[places]) or _obeys(coefs, shapes)):
        precisions, gram = mode.precisions[places], mode.quadratic.block(places)
        about = Quadratic(coefs, precisions * coefs, 0.0, 0.0, gram)
        coefs = _Constrained(shapes, about, precisions).mean
    for shape, own in shapes:
        coefs[own] += _TILT * np.linalg.norm(coefs[own]) * shape.line
    return coefs.reshape(estimate.coefs.shape)


def _without_flat_terms(estimate: Estimate) -> Estimate:
    basis = estimate.basis
    is_flat = ~basis.norms(estimate.coefs).any(axis=0) & basis.pieces.shape.any(axis=1)
    kept = np.flatnonzero(~is_flat | basis.keep)
    blocks = basis.with_fixed(kept)
    coefs, edf = estimate.coefs[:, basis.positions(blocks)], estimate.edf[blocks]
    return replace(
        estimate, terms=estimate.terms[kept], basis=basis.subset(kept), coefs=coefs, edf=edf
    )
