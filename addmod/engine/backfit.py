"""Soft-thresholded backfitting from one lambda to the next.

Sweeps run on a working set. The other terms are checked, and admitted if they violate the
optimality conditions. Other families wrap each round of sweeps in a proximal Newton step.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from addmod.arrays import Floats, Ints
from addmod.engine.acceleration import anderson_weights, newton_solution
from addmod.engine.problem import Problem
from addmod.engine.screening import Screen
from addmod.engine.sweeps import Curvature, measure_blocks, sweep
from addmod.engine.two_norms import two_norm_solution
from addmod.runtime.grams import weighted_gram
from addmod.terms.basis import Basis

# The largest violation of the optimality conditions, as a share of lambda.
PATH_TOLERANCE = 5e-3
FINAL_TOLERANCE = 1e-7

_MOST_ROUNDS = 200
_MOST_MOMENTUM_STEPS = 2000
_MOST_SWEEPS = 5000
_ANDERSON_MEMORY = 5
_MOST_JUMP_COLUMNS = 3000
_SMALLEST_SCREENED = 200_000
_NO_WEIGHTS = np.zeros(0)
_IDENTITY = Curvature(np.zeros(0, np.int64), _NO_WEIGHTS, _NO_WEIGHTS)


@dataclass(frozen=True)
class Shrinkage:
    """The rule that follows each smooth. The default scales a term towards zero as a whole."""

    nuclear: bool = False  # shrink the singular values of a term's curves instead
    variances: Floats | None = None  # by column: the kernel's eigenvalues, for rho |f|_H
    rho: Callable[[float], float] | None = None  # as a function of lambda


@dataclass(frozen=True)
class Solution:
    """One point of a path, stored sparsely."""

    lam: float
    terms: Ints  # the nonzero terms, in order
    coefs: Floats  # response by column of `terms` and the fixed block, on orthonormal columns
    mean_deviance: float
    violation: float  # as a share of lambda
    sweeps: int
    converged: bool

    def squares(self, basis: Basis) -> Floats:
        """By nonzero term: its mean square, summed over the responses."""
        owner = np.arange(len(self.terms)).repeat(basis.pieces.width[self.terms])
        by_column = np.square(self.coefs[:, : len(owner)]).sum(axis=0)
        return np.asarray(np.bincount(owner, by_column, len(self.terms)), np.float64)


class Backfitter:
    """The changing state of one path. `eta` holds the linear predictor of every row."""

    def __init__(self, problem: Problem, rule: Shrinkage = Shrinkage()) -> None:
        self.problem, self.rule = problem, rule
        self.design = design = problem.design
        basis, responses = design.basis, len(start := problem.start())
        self._all = np.flatnonzero(design.widths > 0)
        self._penalized = np.append(~basis.keep, False).astype(np.float64)
        self._work = design.scratch(responses)
        widest = int(design.widths.max())
        self._nuclear = np.empty(2 * responses * widest + 1) if rule.nuclear else None

        self.theta = np.zeros((responses, basis.width))
        self.theta[:, basis.span(len(basis))] = start
        self.eta = problem.offset + design.values(np.array([len(basis)]), self.theta)
        self.entry_lams = np.zeros(len(basis) + 1)  # by block: the lambda at which it would be zero
        self._working = self._always = self._all[self._penalized[self._all] == 0]
        self._history: list[tuple[float, Ints, Floats, Floats]] = []
        self._lam = self._rho = 1.0
        # The ratio of a sweep's largest update to the violation that it leaves, as last seen.
        self._update_ratio = 1.0
        self._sweeps = 0

        # The loss is divided by the null model's mean information, so that a smoother's df
        # means the same in every family.
        self.information = problem.information
        self._weights = problem.weights / self.information
        self._curvature = _IDENTITY if problem.orthonormal else None
        self._uniform = (
            problem.orthonormal and design.rows is not None and np.ptp(problem.weights) == 0
        )
        self._screen: Screen | None = None
        if not problem.family.is_linear:
            self.information = float(problem.slopes(self.eta, expected=True)[1].sum()) or 1.0
            self._uniform, self._curvature = False, None
        self._linearize()
        # No gradient is known better than the rounding of the linear predictor.
        self._rounding = 1e-13 * float(np.sqrt((self.eta**2 @ self._weights).sum())) + 1e-290
        self._pose(np.inf)
        # Where all counts are zero, or all rows are of one class, there is no finite optimum.
        if problem.family.is_linear or problem.mean_deviance(self.eta) > 1e-9:
            self._solve(FINAL_TOLERANCE * self._score_size() / 100 + self._rounding, admit=False)
        self.score_size = self._score_size()
        self.null_deviance = self.problem.mean_deviance(self.eta)

        large = design.row_count * len(basis) > _SMALLEST_SCREENED and len(basis) > 20
        if (
            large
            and len(design.unit_weights)
            and basis.is_orthonormal
            and not design.has_local_terms
        ):
            self._screen = Screen(design, responses, design.unit_weights)
        self._pose(np.inf)
        self._check(everything=True)
        self._first_entry = float((self.entry_lams * self._penalized).max())
        self._is_blank = self._first_entry <= 1e-9 * self.score_size + self._rounding

    @property
    def largest_lam(self) -> float:
        """The smallest lambda at which every penalised term is zero, leaving `rho` aside."""
        # The margin keeps rounding from admitting a term. With nothing to explain, any will do.
        return 1.0 if self._is_blank else self._first_entry * self.information * (1 + 1e-6)

    def solve(self, lam: float, tolerance: float = PATH_TOLERANCE) -> Solution:
        """Move to `lam`, from the last solution."""
        self._pose(max(lam, 1.0) if self._is_blank and self._penalized.any() else lam)
        self._sweeps = 0
        self._start_ahead(lam)
        unit = max(self._lam, 1e-4 * self.score_size if lam == 0 else 1e-9 * self.score_size)
        unit = max(unit, self._rounding / tolerance)
        violation = self._solve(tolerance * unit, admit=True) / unit

        basis = self.design.basis
        positions = basis.positions(self._working)
        values = self.theta[:, positions]
        sizes = self.design.widths[self._working]
        nonzero = (
            np.logical_or.reduceat(values.any(axis=0), sizes.cumsum() - sizes)
            if len(sizes)
            else sizes > 0
        )
        nonzero |= self._penalized[self._working] == 0
        self._working, within = self._working[nonzero], nonzero.repeat(sizes)
        positions, values = positions[within], values[:, within]
        self._history = [*self._history[-1:], (lam, positions, values, self.eta)]
        terms = self._working[self._working < len(basis)]
        coefs = values * self.design.layout.scale[positions]
        deviance = self.problem.mean_deviance(self.eta)
        return Solution(
            lam, terms, coefs, deviance, violation, self._sweeps, violation <= tolerance
        )

    def restart(self, solution: Solution) -> None:
        """Take up from a stored solution."""
        basis = self.design.basis
        blocks = basis.with_fixed(solution.terms)
        positions, self.theta[:] = basis.positions(blocks), 0.0
        scale = self.design.layout.scale[positions]
        self.theta[:, positions] = solution.coefs / np.where(scale > 0, scale, 1.0)
        self._working, self._history = np.union1d(solution.terms, self._always), []
        self.eta = self.problem.offset + self.design.values(self._working, self.theta)
        self.entry_lams[:] = 0.0
        self._linearize()

    def _pose(self, lam: float) -> None:
        self._lam = min(lam / self.information, 1e300)
        self._rho = self.rule.rho(lam) / self.information if self.rule.rho and lam < np.inf else 0.0

    def _score_size(self) -> float:
        """The size of the score, against which tolerances at lambda 0 are set."""
        weights = self.problem.weights
        rows = weights > 0
        return float(np.sqrt((self.score[:, rows] ** 2 / weights[rows]).sum())) or 1e-100

    def _start_ahead(self, lam: float) -> None:
        """Extrapolate the last two solutions, and admit the terms that are about to enter."""
        entering = self.entry_lams >= self._lam * 0.98
        entering[self._working] = False
        self._admit(np.flatnonzero(entering))
        if len(self._history) < 2:
            return
        (lam0, places0, theta0, eta0), (lam1, places1, theta1, eta1) = self._history
        reach = (lam - lam1) / (lam1 - lam0) if lam1 != lam0 else 0.0
        # A term that has just left would come back with its sign reversed.
        if not 0 < reach < 1.5 or (self.theta[0, places0] == 0).sum() > (theta0[0] == 0).sum():
            return
        eta = eta1 + reach * (eta1 - eta0)
        if self.problem.family.is_linear or self.problem.allows(eta):
            self.theta[:, places1] += reach * theta1
            self.theta[:, places0] -= reach * theta0
            self.eta = eta
            self._linearize()

    def _admit(self, blocks: Ints) -> None:
        """A far start violates the conditions nearly everywhere, so the worst come first."""
        room = max(50, len(self._working))
        if len(blocks) > room and self._lam > 0:
            blocks = blocks[np.argsort(-self.entry_lams[blocks], kind="stable")[:room]]
        if len(blocks):
            blocks = blocks[self.design.widths[blocks] > 0]
            self._working = np.sort(np.concatenate([self._working, blocks]))

    def _solve(self, tolerance: float, *, admit: bool) -> float:
        """Return the violation reached."""
        violation = np.inf
        for done in range(_MOST_ROUNDS):
            target = tolerance * self._update_ratio
            if not self.problem.family.is_linear and violation < np.inf:
                target = max(target, violation / 30)  # The quadratic model is no better.
            if done > 1 and not self.problem.family.adds_over_rows:
                self._accelerate(tolerance, violation)
                target = tolerance
            last_update = self._newton_step(target)
            blocks, violations = self._check() if admit else self._measure(self._working)
            violation = float(violations.max(initial=0.0))
            if violation <= tolerance or self._sweeps >= _MOST_SWEEPS:
                if last_update > 0 and self.problem.family.is_linear:
                    ratio = last_update / (violation + 1e-300)
                    self._update_ratio = min(max(0.7 * ratio, 0.5), 1.5 * self._update_ratio, 8.0)
                break
            violators = np.setdiff1d(blocks[violations > tolerance / 2], self._working, True)
            self._admit(violators)
            if len(violators) == 0 and self.problem.family.is_linear:
                self._update_ratio = min(self._update_ratio, 0.7 * last_update / violation + 1e-3)
        return violation

    def _accelerate(self, tolerance: float, violation: float) -> None:
        """Nesterov's momentum on the working set, for families whose weights are a stand-in.

        Their steps fall short in the directions that the coupling flattens.
        """
        positions, count = self.design.basis.positions(self._working), 0
        theta, eta = self.theta[:, positions], self.eta
        for done in range(1, _MOST_MOMENTUM_STEPS):
            if done % 20 == 0:  # The weights of a separated level vanish unseen beside the rest.
                self._curvature = None
                self._linearize()
            ahead = self.eta
            self._newton_step(violation / 3)
            violation = float(self._measure(self._working)[1].max(initial=0.0))
            if violation <= 0.7 * tolerance or self._sweeps >= _MOST_SWEEPS:
                return
            step, change = self.theta[:, positions] - theta, self.eta - eta
            theta, eta = self.theta[:, positions], self.eta
            has_overshot = ((eta - ahead) * change).sum(axis=0) @ self._weights < 0
            count = 0 if has_overshot else count + 1
            if count > 1:
                momentum = (count - 1) / (count + 2)
                self.theta[:, positions], self.eta = (
                    theta + momentum * step,
                    eta + momentum * change,
                )
                self._linearize()

    def _linearize(self) -> None:
        """Set the score at `eta`. The weights are renewed only once they have drifted."""
        problem = self.problem
        if problem.family.is_linear:
            self._residual = problem.response - self.eta
            self.score = self._residual * self._weights
            return
        self.problem = problem = problem.profiled(self.eta)
        self.score, weights = (each / self.information for each in problem.slopes(self.eta))
        weights = np.maximum(weights, 1e-6 * weights.sum() * problem.weights)
        if self._curvature is None or np.abs(weights - self._weights).sum() > 0.15 * weights.sum():
            self._weights, self._curvature = weights, None
        self._residual = self.score / np.where(self._weights > 0, self._weights, 1.0)

    def _newton_step(self, target: float) -> float:
        """Minimise the quadratic model on the working set, and move towards its minimum."""
        if self._curvature is None or len(self._curvature.starts):
            self._curvature = self.design.add_curvature(
                self._curvature, self._working, self._weights
            )
        if self.problem.family.is_linear:
            update = self._descend(target)
            self.eta = self.problem.response - self._residual
            self.score = self._residual * self._weights
            return update
        positions = self.design.basis.positions(self._working)
        theta, residual = self.theta[:, positions], self._residual.copy()
        update = self._descend(target)
        change, unit = residual - self._residual, self.information
        step = self.problem.safe_step(self.eta, change, self.score * unit, self._weights * unit)
        if step < 1:
            aim = self.theta[:, positions]
            # Short steps alone would never bring a term to exactly zero.
            arrived = (aim == 0) & (np.abs(theta) < 1e4 * self._rounding)
            self.theta[:, positions] = np.where(arrived, 0.0, theta + step * (aim - theta))
            self._curvature = None
        self.eta = self.eta + step * change
        self._linearize()
        return update

    def _sweep(self, target: float, most: int, *, shuffle: bool = True) -> float:
        # The fixed block is last, and goes first, so that the residual is centred.
        update, done = sweep(
            self.design.layout,
            self._working[::-1].copy(),
            self._penalized,
            self._lam,
            self._rho,
            self.rule.variances,
            self._nuclear,
            self.theta,
            self._residual,
            _NO_WEIGHTS if self._uniform else self._weights,
            self._curvature or _IDENTITY,
            target,
            most,
            shuffle * (12345 + 7919 * self._sweeps),
            self._work,
        )
        self._sweeps += done
        return update

    def _descend(self, target: float) -> float:
        """Sweep until no update exceeds `target`, with help where that is slow."""
        update = self._sweep(target, 6)
        if update <= target:
            return update
        positions = self.design.basis.positions(self._working)
        jump_at = self._sweeps + self._sweeps_worth_a_jump(len(positions))
        while update > target and self._sweeps < _MOST_SWEEPS:
            if self._sweeps >= jump_at:
                self._jump(positions, target / 4)
                jump_at, update = 2 * self._sweeps + 100, self._sweep(target, 1)
            else:
                before, update = update, self._sweep(target, 6)
                if update > max(target, before / 3):
                    update = self._anderson(positions, target)
        return update

    def _anderson(self, positions: Ints, target: float) -> float:
        thetas, residuals = [self.theta[:, positions]], []
        for _ in range(_ANDERSON_MEMORY):
            update = self._sweep(target, 1, shuffle=False)
            if update <= target:
                return update
            thetas.append(self.theta[:, positions])
            residuals.append(self._residual.copy())
        stacked = np.array(thetas)
        weights = anderson_weights(stacked.reshape(len(thetas), -1))
        self.theta[:, positions] = np.tensordot(weights, stacked[1:], 1)
        self._residual = np.tensordot(weights, np.array(residuals), 1)
        accelerated = self._sweep(target, 2)
        if accelerated < 1.5 * update:
            return accelerated
        self.theta[:, positions], self._residual = thetas[-1], residuals[-1]
        return update

    def _sweeps_worth_a_jump(self, columns: int) -> float:
        """How many sweeps cost as much as solving the working set by Newton's method."""
        rows, terms = self.design.row_count, len(self._working)
        plain = len(self.theta) == 1
        if (
            not plain
            or self.design.has_local_terms
            or columns > min(_MOST_JUMP_COLUMNS, 5e7 / rows)
        ):
            return np.inf
        nanoseconds = 1e6 + columns**3 / 30 + 30 * columns**2 + rows * columns * (2 + columns / 25)
        return nanoseconds / (2e4 + terms * (2 * rows + 500))

    def _jump(self, positions: Ints, tolerance: float) -> None:
        design, blocks = self.design, self._working
        scale, theta = design.layout.scale[positions], self.theta[0, positions]
        columns = design.columns(blocks) * scale[:, None]
        gram = weighted_gram(columns, self._weights) + np.diag(1 - scale**2)
        target = columns @ (self._weights * (self._residual[0] + theta @ columns))
        lams = self._lam * self._penalized[blocks]
        system = gram, target, theta, design.widths[blocks], lams, tolerance
        if self.rule.variances is None:
            new = newton_solution(*system)
        else:
            variances = np.append(self.rule.variances, np.full(design.basis.fixed.width, np.inf))
            new = two_norm_solution(*system, rho=self._rho, variances=variances[positions])
        self.theta[0, positions] = new
        self._residual -= (new - theta) @ columns

    def _check(self, *, everything: bool = False) -> tuple[Ints, Floats]:
        """The blocks that may violate the conditions, and by how much they do."""
        if self._screen is None:
            return self._measure(self._all)
        if not everything:
            doubtful = (
                self._screen.estimate(self.score, self.entry_lams) + self.entry_lams > self._lam
            )
            doubtful[self._working] = True
            blocks = np.flatnonzero(doubtful)
            if len(blocks) - len(self._working) < 0.25 * (len(self._all) - len(self._working)):
                return self._measure(blocks)
        gradient = np.zeros_like(self.theta)
        result = self._measure(self._all, gradient)
        positions = self.design.basis.positions(self._working)
        ridge = 1 - self.design.layout.scale[positions] ** 2
        gradient[:, positions] += ridge * self.theta[:, positions]
        self._screen.remember(self.score, gradient)
        return result

    def _measure(self, blocks: Ints, out: Floats | None = None) -> tuple[Ints, Floats]:
        out = np.empty_like(self.theta) if out is None else out
        gradient = self.design.read(blocks, self.score, self.theta, out)
        violations = np.empty(len(blocks))
        measure_blocks(
            self.design.basis.starts,
            blocks,
            self._penalized,
            self._lam,
            self._rho,
            self.rule.variances,
            self._nuclear,
            self.theta,
            gradient,
            self._work,
            self.entry_lams,
            violations,
        )
        return blocks, violations
