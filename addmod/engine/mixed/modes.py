"""The most likely effects of the levels, given the rest of the linear predictor."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from addmod.arrays import Floats
from addmod.data.observations import Observations
from addmod.engine.mixed.layout import Design
from addmod.engine.mixed.system import Prior, System
from addmod.families.base import Curvature, Family

_MOST_STEPS = 100
_TOLERANCE = 1e-13  # of the fall in deviance that a step promises, relative to the deviance
# The system is factored afresh unless the old one cuts the promised fall by this much a step.
_GOOD_PROGRESS = 0.02
_NUDGE = 1e-5


@dataclass(frozen=True)
class Levels:
    """The part of the problem that no coefficient changes."""

    rows: Observations
    family: Family
    design: Design
    prior: Prior

    def system(self, weights: Floats) -> System:
        return System(self.prior, self.design.weighted(weights) @ self.design.matrix)


@dataclass(frozen=True)
class Modes:
    levels: Levels
    rest: Floats  # the linear predictor without the effects
    spherical: Floats
    fixed_system: System | None = None  # for least squares, where it does not depend on the fit

    @cached_property
    def effects(self) -> Floats:
        return self.levels.prior.root @ self.spherical

    @cached_property
    def eta(self) -> Floats:
        return self.rest + self.levels.design.times(self.effects)

    @property
    def data(self) -> tuple[Floats, Floats, Floats]:
        return self.levels.rows.response, self.eta, self.levels.rows.weights

    @property
    def penalty(self) -> float:
        return float(self.spherical @ self.spherical)

    @cached_property
    def deviance(self) -> float:
        """With the effects' penalty."""
        family = self.levels.family
        if not family.allows(self.eta):
            return np.inf
        return float(family.deviance(*self.data).sum()) + self.penalty

    @cached_property
    def curvature(self) -> Curvature:
        return self.levels.family.curvature(*self.data, expected=True)

    @cached_property
    def system(self) -> System:
        return self.fixed_system or self.levels.system(self.curvature.weights)

    @cached_property
    def row_variances(self) -> Floats:
        return self.system.row_variances(self.levels.design)

    def determinant_scores(self, dispersion: float) -> tuple[Floats, Floats]:
        """Laplace's determinant depends on the linear predictor through the rows' weights.

        Returns its score for each row, with the effects left to follow, and how far the mean of
        the predictor lies from its mode.
        """
        (y, eta, prior_weights), weights = self.data, self.curvature.weights
        nudge = _NUDGE * (1 if np.isfinite(self.levels.family.largest_variance) else eta[0])
        moved = self.levels.family.curvature(y, eta + nudge, prior_weights, expected=True).weights
        scores = -dispersion / 2 * self.row_variances * (moved - weights) / nudge
        design = self.levels.design
        skew = design.times(self.system.effects(design.sums(scores)))
        return scores - weights * skew, skew


def least_squares_modes(levels: Levels, rest: Floats, system: System) -> Modes:
    scores = levels.design.sums((levels.rows.response - rest)[0] * levels.rows.weights)
    return Modes(levels, rest, system.spherical(scores), system)


def newton_modes(levels: Levels, rest: Floats, effects: Floats) -> Modes:
    """From earlier `effects`, or from zero if those no longer suit."""
    root, family = levels.prior.root, levels.family
    starts = levels.prior.inverse_root @ effects, 0 * effects
    modes = min((Modes(levels, rest, start) for start in starts), key=lambda each: each.deviance)
    system, promised = None, np.inf
    for _ in range(_MOST_STEPS if np.isfinite(modes.deviance) else 0):
        curvature = family.curvature(*modes.data)
        gradient = root.T @ levels.design.sums(curvature.score[0]) - modes.spherical
        step = None if system is None else system.factored.solve(gradient)
        if step is None or step @ gradient > _GOOD_PROGRESS * promised:
            system = levels.system(curvature.weights)
            step = system.factored.solve(gradient)
        promised = float(step @ gradient)
        for _ in range(30):
            trial = Modes(levels, rest, modes.spherical + step)
            if trial.deviance <= modes.deviance * (1 + 1e-12):
                break
            step = step / 2
        else:
            break
        modes = trial
        if promised <= _TOLERANCE * modes.deviance:
            break
    return modes
