"""The likelihood with the levels' effects integrated out: exactly, or by Laplace's approximation.

Least squares gets REML. Other families maximise over the parametric coefficients, as lme4 does.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from addmod.arrays import Floats, Ints
from addmod.data.observations import Rows
from addmod.engine.likelihood import Likelihood, constant_coefs
from addmod.engine.mixed.components import Scoring, first_prior
from addmod.engine.mixed.elimination import Sparse
from addmod.engine.mixed.layout import Design, Layout
from addmod.engine.mixed.level_sums import LevelSums
from addmod.engine.mixed.modes import Levels, Modes, least_squares_modes, newton_modes
from addmod.engine.mixed.system import Prior, Regression, System
from addmod.engine.quadratic import Quadratic
from addmod.families.base import Curvature, Family
from addmod.terms.basis import Basis

# The variances have settled once a step promises less than this fall in the deviance.
_TOLERANCES = 1e-7, 4e-2  # without terms to select, and with
_PACES = 0.02, 2.0
_TAIL, _LEAST_DF = 0.0005, 3.0
_NUDGE = 0.01  # in standard errors of the variances
_VALUES_AT_ONCE = 2**20


@dataclass(frozen=True)
class State:
    """What `refitted` changes."""

    prior: Prior
    effects: Floats  # to start from
    tilt: Floats  # by row: the score of Laplace's determinant, which is taken to be linear
    system: System | None  # for least squares
    # The last step of the variances, the slope along it, and the share of a full step that it was.
    step: Floats | None = None
    slope: float = 0.0
    pace: float = 1.0


@dataclass(frozen=True)
class Expansion:
    modes: Modes
    regression: Regression
    quadratic: Quadratic

    @property
    def loadings(self) -> Floats:
        return self.regression.loadings


@dataclass(frozen=True, eq=False)
class MixedLikelihood(Likelihood):
    design: Design = field(kw_only=True)
    state: State = field(kw_only=True)
    tolerance: float = field(kw_only=True)

    @classmethod
    def of(cls, plain: Likelihood, layout: Layout) -> MixedLikelihood:
        rows, family, basis, held = plain.rows, plain.family, plain.basis, plain.rows.observations
        eta = held.predictor(basis, constant_coefs(basis, family, held))
        weights = family.curvature(held.response, eta, held.weights, expected=True).weights
        prior = first_prior(layout, weights.sum(), rows.nobs, family.largest_variance)
        design = layout.design(held.covariates, held.parametric)
        system = Levels(held, family, design, prior).system(weights) if family.is_linear else None
        state = State(prior, np.zeros(design.size), np.zeros(rows.nobs), system)
        tolerance = _TOLERANCES[bool(basis.is_candidate.any())]
        return cls(
            rows, family, basis, plain.clusters, design=design, state=state, tolerance=tolerance
        )

    @property
    def layout(self) -> Layout:
        return self.state.prior.layout

    def modes(self, coefs: Floats) -> Modes:
        last = self._memory.get("modes")
        if last is not None and np.array_equal(last[0], coefs):
            return last[1]
        held, state = self.rows.observations, self.state
        levels = Levels(held, self.family, self.design, state.prior)
        rest = self._memory.get("rest", (None,))
        if not np.array_equal(rest[0], coefs):
            self._memory["rest"] = rest = coefs.copy(), self._rest(coefs)
        if state.system is not None:
            modes = least_squares_modes(levels, rest[1], state.system)
        else:
            modes = newton_modes(levels, rest[1], last[1].effects if last else state.effects)
        self._memory["modes"] = coefs.copy(), modes
        return modes

    def expand(self, coefs: Floats, *, expected: bool = False) -> Quadratic:
        return self.expansion(coefs).quadratic

    def expansion(self, coefs: Floats) -> Expansion:
        modes, last = self.modes(coefs), self._memory.get("expansion")
        if last is not None and last.modes is modes:
            return last
        if last is not None and self.is_quadratic:
            return Expansion(modes, last.regression, last.quadratic.moved(coefs))
        weights, root = modes.curvature.weights, self.state.prior.root
        plain, crossed = self._cross_products(coefs, modes)
        regression = modes.system.regression(crossed)
        loadings = regression.loadings
        if plain.gram is not None:
            information = {"gram": plain.gram - regression.explained}
        else:
            centred = self._columns - self.design.times(root @ loadings).T
            information = {"root": np.hstack([centred * np.sqrt(weights), loadings.T])}
        deviance = self.deviance(coefs)
        pearson = deviance if self.is_quadratic else self.family.pearson(*modes.data)
        quadratic = Quadratic(coefs, plain.score + self._tilt, deviance, pearson, **information)  # type: ignore[arg-type]
        self._memory["expansion"] = found = Expansion(modes, regression, quadratic)
        return found

    def deviance(self, coefs: Floats) -> float:
        return self.modes(coefs).deviance - 2 * float(self._tilt @ coefs)

    def total(self, coefs: Floats, function: Callable[[Floats, Floats, Floats], Any]) -> Any:
        return function(*self.modes(coefs).data)

    def curvature(self, coefs: Floats) -> Curvature:
        return self.modes(coefs).curvature

    def dispersion(self, quadratic: Quadratic, edf: float) -> float:
        if self.is_quadratic:  # The squares include the effects' own.
            return super().dispersion(quadratic, edf + self.flat_df)
        if not (self.family.has_free_scale or self.family.may_be_overdispersed):
            return super().dispersion(quadratic, edf)
        used = min(edf + self.level_df(quadratic.coefs), self.rows.nobs - 1.0)
        return super().dispersion(quadratic, used)

    def design_effects(self, coefs: Floats, shrinkage: Floats, *, uneven: bool) -> Floats | float:
        """A variance from few levels may be too small by chance, which makes noise look strong.

        Such a column's variance is raised until the normal's tail matches that of Student's t.
        """
        from scipy.special import ndtri, stdtrit

        found, inverse_df = self._memory.get("expansion") or self.expansion(coefs), 1e-12
        for group in {place.group for place in self.layout.with_role("random") if uneven}:
            own, (levels, width) = (
                self.layout.by_level(found.loadings, group),
                self.layout.shapes[group],
            )
            shares = np.einsum("lap,lap->p", own, own) / (found.quadratic.diagonal + 1e-300)
            inverse_df += shares**2 / max(levels - shrinkage @ shares / width, _LEAST_DF)
        tails = (stdtrit(1 / inverse_df, _TAIL) / ndtri(_TAIL)) ** 2
        return tails * super().design_effects(coefs, shrinkage, uneven=False)

    @property
    def level_variance(self) -> float:
        prior = self.state.prior
        return sum(map(prior.mean_variance, prior.layout.with_role("random", "smooth")))

    def of_least_squares(self, rows: Rows, basis: Basis) -> Likelihood:
        return MixedLikelihood.of(super().of_least_squares(rows, basis), self.layout)

    def level_df(self, coefs: Floats) -> float:
        return float(self.modes(coefs).system.shares.sum())

    @cached_property
    def flat_df(self) -> int:
        """The number of effects with a flat prior."""
        layout, sizes = self.layout, self.design.sums(np.ones(self.rows.nobs))
        return sum(int((layout.of_part(sizes, at) > 0).sum()) for at in layout.with_role("flat"))

    def interval_df(self, residual_df: float) -> float:
        """The fewest that any combination is likely to have. See `covariance_slopes`."""
        layout = self.layout
        counts = [layout.groups[place.group].levels - 1.0 for place in layout.with_role("random")]
        return min([super().interval_df(max(residual_df - self.flat_df, 1e-3)), *counts])

    def covariance_slopes(
        self, coefs: Floats, precisions: Floats, edf: float, rows: Floats, places: Ints
    ) -> tuple[Floats, float] | None:
        if not self.layout.count:
            return None
        scoring, dispersion = self.scoring(coefs, precisions, edf)
        moves = self.state.prior.inverse_root.T @ (scoring.regression.loadings @ rows.T)
        sampling = rows[:, places] - rows * precisions @ rows.T
        slopes = -scoring.trade_off[:, None, None] * sampling
        for place in self.layout.places:
            own = self.layout.of_part(moves, place)
            for slope, pattern in zip(slopes[place.variances], place.part.patterns):
                slope += np.tensordot(own, pattern @ own, ([0, 1], [0, 1]))
        slopes = np.tensordot(scoring.error_root, slopes, 1)
        return dispersion * np.concatenate([sampling[None], slopes]), scoring.residual_df

    def score_drift(self, coefs: Floats, precisions: Floats, edf: float) -> Floats:
        """Under a curved link, a larger variance goes with larger coefficients."""
        if self.is_quadratic or not self.layout.with_role("random"):
            return super().score_drift(coefs, precisions, edf)
        (scoring, dispersion), modes = self.scoring(coefs, precisions, edf), self.modes(coefs)
        prior, is_free = self.state.prior, np.zeros(self.layout.count)
        for place in self.layout.places:
            is_free[place.variances] = not prior.is_zero(place)

        def score(step: Floats) -> Floats:
            levels = replace(modes.levels, prior=replace(prior, variances=prior.variances + step))
            own = newton_modes(levels, modes.rest, modes.effects) if step.any() else modes
            return own.curvature.score[0] + own.determinant_scores(dispersion)[0]

        steps, at_fit = _NUDGE * np.sqrt(2) * scoring.error_root * is_free, score(0 * is_free)
        return np.column_stack([self._row_sums(score(each) - at_fit) for each in steps]) / _NUDGE

    def retained_information(self, coefs: Floats, basis: Basis) -> Floats | float:
        """Each column is taken to vary between the levels as its term's variable does."""
        modes, x = self.modes(coefs), self.rows.observations.covariates
        weights, shares = modes.curvature.weights, np.ones(len(x))
        weighted, step = self.design.weighted(weights), max(_VALUES_AT_ONCE // len(weights), 1)
        for some in (slice(start, start + step) for start in range(0, len(x), step)):
            values = np.nan_to_num(
                x[some] - (np.nan_to_num(x[some]) @ weights)[:, None] / weights.sum()
            )
            sums = weighted @ values.T
            taken = np.einsum("la,la->a", sums, modes.system.effects(sums))
            shares[some] = 1 - taken / (values**2 @ weights + 1e-300)
        return np.maximum(shares, 1e-6)[basis.variable[basis.pieces.owner]]

    def scoring(self, coefs: Floats, precisions: Floats, edf: float) -> tuple[Scoring, float]:
        """Also gives the dispersion."""
        modes, found = self.modes(coefs), self._memory.get("expansion")
        if found is None or self.is_quadratic:
            found = self.expansion(coefs)
        quadratic = found.quadratic
        if not self.is_quadratic:  # The information of the last step is near enough.
            quadratic = replace(quadratic, coefs=coefs, pearson=self.family.pearson(*modes.data))
        dispersion = max(self.dispersion(quadratic, edf), self._least_dispersion)
        scores, drift = self.design.sums(modes.curvature.score[0]), np.zeros(self.design.size)
        if not self.is_quadratic:
            drift = self.design.sums(modes.determinant_scores(dispersion)[0])
            precisions = np.where(precisions > 0, precisions, 1e10 * quadratic.diagonal + 1e-100)
        df = self.rows.nobs - self.flat_df - edf if self.family.has_free_scale else np.inf
        # A weak term whose prior adapts to the data uses about twice its degrees of freedom.
        adapts = np.append(self.basis.is_candidate, False).repeat(np.diff(self.basis.starts))
        precisions = precisions / (1 + adapts)
        root, covary = np.sqrt(dispersion), quadratic.posterior(precisions).solve
        parts = scores / root, drift / root, found.regression, covary, max(df, 1.0)
        return Scoring(modes.system, *parts), dispersion

    def refitted(self, coefs: Floats, precisions: Floats, edf: float) -> Likelihood:
        if not self.layout.count:
            return self._changed(self.family.refitted(partial(self.total, coefs), edf), self.state)
        (scoring, dispersion), state = self.scoring(coefs, precisions, edf), self.state
        modes, family, pace, tilt = self.modes(coefs), self.family, state.pace, state.tilt
        if state.step is not None and state.slope < 0:
            # The slope that is left shows how long the last step should have been.
            left = float(scoring.gradient @ state.step) / state.slope
            pace = float(np.clip(pace / max(1 - left, 0.5), *_PACES))
        step = scoring.step(pace)
        slope = float(scoring.gradient @ step)
        change = -slope / pace
        if not self.is_quadratic:
            dispersion = self.steady_dispersion(dispersion, modes.deviance, edf)
            tilt, skew = modes.determinant_scores(dispersion)
            shift = self._row_sums(tilt) - self._tilt
            posterior = self._memory["expansion"].quadratic.posterior(precisions)
            change += shift @ posterior.solve(shift) / dispersion
            deviation = np.sqrt(dispersion * modes.row_variances)
            family = family.refitted(partial(_posterior_total, modes, skew, deviation), edf)
        if change < self.tolerance:
            return self._changed(family, state)
        prior = replace(state.prior, variances=state.prior.variances + step)
        system = state.system and System(prior, state.system.information)
        return self._changed(family, State(prior, modes.effects, tilt, system, step, slope, pace))

    def centred_columns(self, coefs: Floats, places: Ints, rows: Ints) -> Floats:
        """Some columns on some rows, less their regression on the levels."""
        held, blocks = self.rows.observations.take(rows), np.arange(len(self.basis) + 1)
        on_levels = self.design.take(rows).matrix @ self.state.prior.root
        taken = on_levels @ self.expansion(coefs).loadings
        return (self.basis.columns(blocks, held) - taken.T)[places]

    def _changed(self, family: Family, state: State) -> MixedLikelihood:
        if family is self.family and state is self.state:
            return self
        likelihood = self._with_columns(replace(self, family=family, state=state))
        kept = {
            name: self._memory[name] for name in ("rest", "sums", "cells") if name in self._memory
        }
        vars(likelihood)["_memory"] = kept
        return likelihood

    @cached_property
    def _memory(self) -> dict[str, Any]:
        """The latest results, since Newton's method asks several things about each point."""
        return {}

    @cached_property
    def _tilt(self) -> Floats:
        tilt = self.state.tilt
        return self._row_sums(tilt) if tilt.any() else np.zeros(self.basis.width)

    @cached_property
    def _least_dispersion(self) -> float:
        held = self.rows.observations
        squares = float(held.response[0] ** 2 @ held.weights) / self.rows.nobs
        return 1e-26 * squares * self.is_quadratic + 1e-200

    def _rest(self, coefs: Floats) -> Floats:
        if self._is_dense:
            return self._predictor(coefs)
        return self.rows.observations.predictor(self.basis, coefs[None])

    def _row_sums(self, by_row: Floats) -> Floats:
        from scipy.sparse import csr_array

        if self._is_dense:
            return self._columns @ by_row
        count = len(by_row)
        return self._level_sums(csr_array((by_row, np.arange(count), [0, count])))[0]

    def _level_sums(self, left: Sparse) -> Floats:
        if "cells" not in self._memory:
            self._memory["cells"] = LevelSums(self.basis, self.rows.observations)
        return self._memory["cells"](left)

    def _cross_products(self, coefs: Floats, modes: Modes) -> tuple[Quadratic, Floats]:
        """The quadratic model at fixed effects, and the columns' products with the effects' own."""
        if "sums" in self._memory:
            plain, crossed, effects = self._memory["sums"]
            plain = plain.moved(coefs)
            return replace(plain, score=plain.score - (modes.effects - effects) @ crossed), crossed
        held = self.rows.observations
        offset = held.offset + (modes.eta - modes.rest)[0]
        given = Likelihood(Rows(replace(held, offset=offset)), self.family, self.basis)
        plain = self._with_columns(given).expand(coefs, expected=True)
        crossed = self._level_sums(self.design.weighted(modes.curvature.weights))
        if self.is_quadratic:
            self._memory["sums"] = plain, crossed, modes.effects
        return plain, crossed


def _posterior_total(
    modes: Modes, skew: Floats, deviation: Floats, function: Callable[[Floats, Floats, Floats], Any]
) -> Any:
    """The expected total over the effects' posterior, by a rule of two points.

    At the modes alone the residuals would be too small, and a family's own parameters biased.
    """
    y, eta, weights = modes.data
    return sum(function(y, eta + skew + side * deviation, weights) for side in (-1, 1)) / 2
