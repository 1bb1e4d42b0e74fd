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
from addmod.engine.quadratic import Posterior, Quadratic, cholesky
from addmod.families.base import Family
from addmod.terms.shape import Shape, shaped_blocks, shapes_of

# The parts into which a curve is cut: with terms to select, whose prior is rough, and without.
_PARTS = 720, 3600
_TOLERANCE = 1e-5  # of a projection, in standard errors
# A term that the constraints cut to this share of its size is flat, but for rounding error.
_FLAT = 1e-9
# A monotone term gets a line of this share of its size, so that rounding cannot reverse a plateau.
_TILT = 1e-9


def shaped_estimate(
    fit: AveragedFit, estimator: Callable[[AveragedFit], Estimate]
) -> tuple[Estimate, Family]:
    """What `estimator` makes of the constrained mode, and the family with its parameters there."""
    family, shapes = fit.mode.likelihood.family, shapes_of(fit.basis)
    if not shapes:
        return estimator(fit), family
    odds, parts = shaped_predictors(family), _PARTS[not fit.basis.is_candidate.any()]
    cones = {}
    for shape in shapes:
        constraints = np.asarray(np.kron(odds, shape.constraints(parts)), np.float64)
        cones[shape] = Cone(constraints, fit.places(np.array([shape.block])))
    held, edf = _constrained_mode(fit, list(cones.values()))
    estimate = estimator(held)
    blocks = fit.basis.with_fixed(np.searchsorted(fit.terms, estimate.terms))
    kept = {shape: cone for shape, cone in cones.items() if shape.block in blocks}
    coefs = _restored(held, kept, fit.places(blocks), estimate.coefs.ravel())
    estimate = replace(estimate, coefs=coefs.reshape(len(fit.coefs), -1), edf=edf[blocks])
    return _without_flat_terms(estimate), held.mode.likelihood.family


def shaped_predictors(family: Family) -> Floats:
    """As rows, what must have the shape: the predictor, or each class's log odds on the first."""
    if family.predictors == 1 and not hasattr(family, "by_class"):
        return np.ones((1, 1))
    by_class = family.by_class(np.eye(family.predictors))  # type: ignore[attr-defined]
    return by_class[1:] - by_class[0]


class _Constrained(Posterior):
    """Its `mean` is the constrained mode of the quadratic model."""

    def __init__(
        self, cones: Sequence[Cone], dispersion: float, quadratic: Quadratic, precisions: Floats
    ) -> None:
        free = quadratic.posterior(precisions)
        rows = free.covariance(np.concatenate([cone.places for cone in cones]))
        for cone, stop in zip(cones, np.cumsum([len(cone.places) for cone in cones])):
            cone.rows = rows[stop - len(cone.places) : stop]
        self.precisions, self.shrinkage = precisions, free.shrinkage
        self.mean = project(free.mean, cones, _TOLERANCE * np.sqrt(dispersion))
        for own in (cone.places for cone in cones):
            if np.linalg.norm(self.mean[own]) <= _FLAT * np.linalg.norm(free.mean[own]):
                self.mean[own] = 0.0
        step = self.mean - quadratic.coefs
        self.decrement = float(step @ (quadratic.times(step) + precisions * step))


def _obeys(coefs: Floats, cones: Sequence[Cone]) -> bool:
    """But for rounding error."""
    return all(
        (cone.constraints @ coefs[cone.places] >= -1e-13 * np.abs(coefs[cone.places]).max()).all()
        for cone in cones
    )


def _constrained_mode(fit: AveragedFit, cones: Sequence[Cone]) -> tuple[AveragedFit, Floats]:
    """Also gives the degrees of freedom by block, as if binding constraints were equalities."""
    mode = fit.mode
    if _obeys(mode.coefs, cones):
        return fit, fit.edf
    solve = partial(_Constrained, cones, mode.dispersion)
    mode = replace(mode, coefs=solve(mode.quadratic, mode.precisions).mean)
    if not mode.likelihood.is_quadratic:
        # Halving a step keeps the shapes, since both of its ends have them.
        held = find_mode(
            mode.likelihood,
            fit.scales,
            mode.coefs,
            variances=mode.variances,
            dispersion=mode.dispersion,
            solve=solve,
        )
        converged = mode.converged and held.converged
        mode = replace(held, inclusion=mode.inclusion, converged=converged)
    shares = mode.shrinkage.copy()
    for cone in cones:
        root = cholesky(cone.rows[:, cone.places])
        blocked = root @ np.linalg.qr((cone.constraints[cone.binding] @ root).T)[0]
        shares[cone.places] += mode.precisions[cone.places] * (blocked**2).sum(axis=1)
        shares[cone.places[0]] -= len(cone.binding)
    return replace(fit, mode=mode), np.maximum(fit.by_block(shares), 0)


def _restored(fit: AveragedFit, cones: dict[Shape, Cone], places: Ints, coefs: Floats) -> Floats:
    """Terms that stand in for dropped ones may lose their shape: the nearest that have it.

    `coefs` are those at `places` of the fit.
    """
    mode, coefs = fit.mode, coefs.copy()
    for cone in cones.values():
        cone.places, cone.gradient = np.searchsorted(places, cone.places), 0 * cone.gradient
    if not _obeys(coefs, held := list(cones.values())):
        precisions = mode.precisions[places]
        about = Quadratic(coefs, precisions * coefs, 0.0, 0.0, mode.quadratic.block(places))
        coefs = _Constrained(held, mode.dispersion, about, precisions).mean
    odds = shaped_predictors(mode.likelihood.family)
    alike = np.linalg.solve(odds, np.ones(len(odds)))
    for shape, cone in cones.items():
        line, own = np.outer(alike, shape.line).ravel(), coefs[cone.places]
        slopes = cone.constraints @ line
        short = -(cone.constraints @ own)[slopes > _TILT] / slopes[slopes > _TILT]
        coefs[cone.places] += (short.max(initial=0.0) + _TILT * np.linalg.norm(own)) * line
    return coefs


def _without_flat_terms(estimate: Estimate) -> Estimate:
    basis, shaped = estimate.basis, shaped_blocks(estimate.basis)
    is_flat = ~basis.norms(estimate.coefs).any(axis=0) & ~basis.keep
    if not is_flat[shaped].any():
        return estimate
    kept = np.delete(np.arange(len(basis)), shaped[is_flat[shaped]])
    blocks = basis.with_fixed(kept)
    coefs, edf = estimate.coefs[:, basis.positions(blocks)], estimate.edf[blocks]
    return replace(
        estimate, terms=estimate.terms[kept], basis=basis.subset(kept), coefs=coefs, edf=edf
    )
