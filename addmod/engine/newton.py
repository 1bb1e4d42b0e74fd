"""The one Newton loop: find the posterior mode while the prior's variances are learnt.

Each coefficient gets the normal prior that shrinks its estimate as much as the mixture of `prior`
would on average. The mode is then the average over which terms matter and how smooth they are.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from addmod.arrays import Bools, Floats, Ints
from addmod.engine.likelihood import Likelihood
from addmod.engine.prior import Beliefs, Evidence, Mixture, Sizes, update_beliefs
from addmod.engine.quadratic import Posterior, Quadratic
from addmod.engine.smoothness import KeptTerms

# Steps end when the last moved the fit by less than this share of its own sampling variance.
_SELECTION_TOLERANCE = 2e-3
_REML_TOLERANCE = 1e-9
_MOST_UPDATES = 9, 200  # with terms to select, and without
_MOST_STEPS = 300
_SETTLING = 0.9  # a dispersion that a step cuts to this share has further to fall
_LONGEST_STEP = 10.0  # in root mean square on the link scale, from a fit of zero
_DAMPING = 0.6  # the share of the way, in log variance, that an update goes
_UPDATES_PER_STEP = 3  # where each quadratic model costs a pass over the rows


@dataclass(frozen=True)
class Scales:
    """What the null model shows of the problem's units."""

    information: float  # about the coefficient of an orthonormal column
    signal: float  # the variance that all terms together might have
    dispersion: float
    least_dispersion: float  # anything less is rounding error


@dataclass(frozen=True)
class Learning:
    df_given: Bools  # by term: whether a kept term has its smoothness from df=
    absent: dict[int, float]  # by group of the prior: the candidates that are left out, as zero


@dataclass(frozen=True)
class Mode:
    """Vectors are flat: by predictor, then by column of the likelihood's basis."""

    likelihood: Likelihood
    quadratic: Quadratic  # about a point very near to `coefs`
    coefs: Floats
    variances: Floats  # of the prior: infinite where it is flat
    shrinkage: Floats
    averaging: Floats  # the variance that doubt about the prior adds to each coefficient
    design_effects: Floats
    dispersion: float
    inclusion: Floats  # by term
    converged: bool

    @property
    def precisions(self) -> Floats:
        return self.dispersion / self.variances

    @property
    def is_fitted(self) -> Bools:
        """By coefficient. One that is shrunk further takes too little from residuals to matter."""
        return self.shrinkage > 0.02

    def by_column(self, values: Floats) -> Floats:
        return values.reshape(self.likelihood.family.predictors, self.likelihood.basis.width)


class _Variances:
    """The changing state of the prior. Arrays are predictor by column."""

    def __init__(
        self, likelihood: Likelihood, scales: Scales, given: Floats, learn: Learning | None
    ) -> None:
        """`given` variances are NaN where there is none to start from."""
        basis, self._scales = likelihood.basis, scales
        self.values = given = given.reshape(likelihood.family.predictors, basis.width)
        self.averaging, self.adaptive_df = np.zeros_like(given), 0.0
        self.inclusion = basis.is_alive.astype(np.float64)
        self.selects, self.is_fixed, self.design_effects = False, True, np.ones(given.size)
        self._kept: KeptTerms | None = None
        if learn is None:
            return
        self._mixture = Mixture(basis, np.flatnonzero(basis.is_candidate))
        self._kept, self._absent = KeptTerms(basis, learn.df_given), learn.absent
        self._beliefs: Beliefs | None = None
        self._last: tuple[Floats, Floats] | None = None
        self._learnt = own = np.concatenate([self._mixture.columns, self._kept.columns])
        self.selects, self.is_fixed = len(self._mixture.terms) > 0, len(own) == 0
        self.values = np.full_like(given, np.inf)
        self.values[:, np.flatnonzero(basis.pieces.gain == 0)] = scales.signal
        for part in self._mixture, self._kept:
            self.values[:, part.columns] = part.first_variances(scales.signal / (2 * len(basis)))
        self.values[:, own] = np.where(np.isnan(given), self.values, given)[:, own]

    def precisions(self, dispersion: float) -> Floats:
        if self._kept is not None:
            given = self._kept.fixed_precisions(self._scales.information)
            self.values[:, self._kept.fixed] = dispersion / np.maximum(given, 1e-100)
        return dispersion / self.values.ravel()

    def update(
        self, posterior: Posterior, dispersion: float, design_effects: Floats | float
    ) -> None:
        assert self._kept is not None
        # Take each coefficient's own prior out of its posterior.
        shrinkage = np.clip(posterior.shrinkage, 1e-14, 1 - 1e-14).reshape(self.values.shape)
        estimate = posterior.mean.reshape(shrinkage.shape) / shrinkage
        relative = posterior.precisions.reshape(shrinkage.shape) / dispersion
        variance = (1 - shrinkage) / (shrinkage * np.where(relative > 0, relative, 1.0))
        noise, aim = dispersion / self._scales.information, self.values.copy()
        sizes = Sizes.between(noise, self._scales.signal)
        self.design_effects[:] = design_effects
        inflated = variance * self.design_effects.reshape(variance.shape)
        own: Ints
        if len(own := self._kept.columns):
            best = self._kept.variances(estimate, inflated, 30 * sizes.variances[-1])
            aim[:, own] = best * (variance / inflated)[:, own]
            self.averaging[:, own] = self._kept.averaging(estimate, inflated, shrinkage)
        if len(own := self._mixture.columns):
            beliefs = self._update_beliefs(self._mixture.evidence(sizes, estimate, inflated), sizes)
            mean, uncertainty = self._mixture.shrinkage(beliefs)
            self.averaging[:, own] = uncertainty * estimate[:, own] ** 2
            # Stein's count: a fit that adapts its own shrinkage uses more degrees of freedom.
            self.adaptive_df = float((self.averaging / variance * (1 - shrinkage))[:, own].sum())
            aim[:, own] = np.maximum(variance[:, own] * mean / (1 - mean), 1e-7 * noise)
        self._move(np.log(aim[:, self._learnt]))

    def _move(self, aim: Floats) -> None:
        """Part of the way to the log variances `aim`.

        Near copies move together and so overshoot, which shows as an aim that runs against them.
        """
        now, share = np.log(self.values[:, self._learnt]), _DAMPING
        if self._last is not None:
            moved, turned = now - self._last[0], aim - self._last[1]
            slope = moved * turned / (moved**2 + 1e-4)
            share = np.clip(1 / (1 - np.minimum(slope, 0)), _DAMPING / 5, _DAMPING)
        self._last = now, aim
        self.values[:, self._learnt] = np.exp(now + share * (aim - now))

    def _update_beliefs(self, evidence: Evidence, sizes: Sizes) -> Beliefs:
        beliefs = update_beliefs(evidence, sizes, self._beliefs, self._absent)
        self._beliefs = beliefs = update_beliefs(evidence, sizes, beliefs, self._absent)
        self.inclusion[self._mixture.terms] = beliefs.inclusion
        return beliefs


def find_mode(
    likelihood: Likelihood,
    scales: Scales,
    coefs: Floats,
    *,
    learn: Learning | None = None,
    variances: Floats,
    dispersion: float | None = None,
    solve: Callable[[Quadratic, Floats], Posterior] = lambda model, prior: model.posterior(prior),
) -> Mode:
    """From an earlier fit's values. Without `learn`, the prior keeps its `variances`."""
    prior = _Variances(likelihood, scales, variances, learn)
    tolerance = _SELECTION_TOLERANCE if prior.selects else _REML_TOLERANCE
    updates = 0 if prior.is_fixed else _MOST_UPDATES[not prior.selects]
    dispersion = dispersion or scales.dispersion
    quadratic, nobs = likelihood.expand(coefs), likelihood.rows.nobs
    least = max(scales.least_dispersion, 1e-13 * quadratic.pearson / nobs * likelihood.is_quadratic)
    posterior, settled, start = solve(quadratic, prior.precisions(dispersion)), False, coefs

    rounds, noise = 0, dispersion  # of learning, and the dispersion that it takes
    for step in range(_MOST_STEPS):
        edf = float(posterior.shrinkage.sum())
        settled = rounds > (not prior.is_fixed)
        settled &= posterior.decrement < tolerance * noise * (1 + edf)
        # A fit that is exact, as of copied rows, leaves steps of rounding error alone.
        rounding = 1e-10 * scales.signal * scales.information * likelihood.is_quadratic
        settled |= step > 3 * _MOST_UPDATES[0] and prior.selects and posterior.decrement < rounding
        coefs, before = _descend(likelihood, quadratic, posterior), likelihood
        likelihood = likelihood.refitted(coefs, posterior.precisions, edf)
        # Parameters that couple the rows, such as thresholds, are already part of each step.
        if likelihood is not before and likelihood.family.adds_over_rows:
            settled &= prior.selects and step > 3 * _MOST_UPDATES[0]
        if likelihood.is_quadratic and likelihood is before:
            quadratic = quadratic.moved(coefs)
        elif not (settled and prior.selects and quadratic.is_expected):
            quadratic = likelihood.expand(coefs, expected=settled)
        if settled:
            break
        used = edf + min(prior.adaptive_df, (nobs - edf) / 2)
        dispersion = max(likelihood.dispersion(quadratic, used), least)
        if prior.selects and likelihood.family.has_free_scale:
            # With more terms than rows, noise cannot be told from many tiny effects. At least half
            # of the error on new rows, as GCV estimates it, is taken to be noise.
            dispersion *= max(nobs / max(2 * (nobs - edf), 1.0), 1.0)
        last, noise = noise, dispersion
        if updates and not likelihood.is_quadratic:
            # Signal that the fit has yet to reach would pass for noise, and so be shrunk further.
            noise = likelihood.steady_dispersion(dispersion, quadratic.deviance, used)
            if noise < _SETTLING * last:
                posterior = solve(quadratic, prior.precisions(noise))
                continue
        # A first fit can absorb the clusters' own noise, which the starting residuals still show.
        seen = (coefs, posterior.shrinkage) if step else (start, 0 * start)
        effects = (
            likelihood.design_effects(*seen, uneven=prior.selects and step > 0) if updates else 1.0
        )
        if not (likelihood.is_quadratic and updates):
            posterior = solve(quadratic, prior.precisions(noise))
        for _ in range(min(1 if likelihood.is_quadratic else _UPDATES_PER_STEP, updates)):
            prior.update(posterior, noise, effects)
            posterior = solve(quadratic, prior.precisions(noise))
            updates -= 1
        rounds += 1
    return Mode(
        likelihood.on(likelihood.basis),
        quadratic,
        coefs,
        np.divide(dispersion, posterior.precisions, np.inf + coefs, where=posterior.precisions > 0),
        np.clip(posterior.shrinkage, 0, 1),
        prior.averaging.ravel(),
        prior.design_effects,
        dispersion,
        prior.inclusion,
        settled,
    )


def _descend(likelihood: Likelihood, quadratic: Quadratic, posterior: Posterior) -> Floats:
    """The longest of the halved Newton steps that lowers the penalised deviance."""
    start, coefs = quadratic.coefs, posterior.mean
    if likelihood.is_quadratic:
        return coefs
    if np.isfinite(likelihood.family.largest_variance):
        # Where rows are nearly certain the curvature vanishes, and a full step could go anywhere.
        longest = _LONGEST_STEP + np.linalg.norm(start)
        coefs = start + (coefs - start) * longest / max(np.linalg.norm(coefs - start), longest)
    before = quadratic.deviance + posterior.precisions @ start**2
    for _ in range(50):
        if likelihood.deviance(coefs) + posterior.precisions @ coefs**2 <= before + 1e-12 * abs(
            before
        ):
            return coefs
        coefs = (coefs + start) / 2
    return start
