"""Canonical pairs on one set of rows: the start, the bounded fit, its refit, and deflation."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from addmod.arrays import Bools, Floats, Ints
from addmod.models.cca.blocks import Block, Deflation, centred, training_sides
from addmod.models.cca.screening import Ranking, screen
from addmod.models.cca.sweeps import (
    Rules,
    Side,
    State,
    allocate_norms,
    alternate,
    blank_state,
    refit,
)

_STARTS = 5
_BROAD_STARTS = 3
_POWER_STEPS = 5
_TRIAL_TERMS = 8
_TERMS_NEAR_START = 150
# Twice the log evidence that a term needs, over the log of the count of terms on its side.
_STRICTNESS = 2.5
# Two flexible curves can both turn into a spike on a few rows, and correlate perfectly there.
_EXTREME_ROWS = 6
_DEFLATION_DEGREE = 7
# Near a correlation of one, every function of a score is canonical too, and a longer refit only
# drifts among them, towards those that rest on few rows.
_REFIT_SWEEPS = 20
_NARROW = 200  # columns

FORMS = ("bounded", "refitted", "straight")


class Setting(NamedTuple):
    left: float
    right: float
    form: str  # one of FORMS


class Accuracy(NamedTuple):
    tolerance: float
    sweeps: int


ROUGH = Accuracy(2e-2, 7)
_STARTING = Accuracy(1e-2, 12)
SCORING = Accuracy(1e-3, 100)
EXACT = Accuracy(1e-7, 3000)


@dataclass(frozen=True)
class Pair:
    """By side: the coefficients, and which terms the fit chose."""

    coefs: tuple[Floats, Floats]
    chosen: tuple[Bools, Bools]
    converged: bool


@dataclass(frozen=True)
class PairSolver:
    """Fits the pair that follows `earlier`, on `rows`."""

    blocks: tuple[Block, Block]
    capped: bool
    rows: Ints
    gram: Floats | None
    ranking: Ranking | None  # None: screen here, where the covariates can be removed first
    earlier: tuple[Pair, ...] = ()

    def after(self, pair: Pair) -> PairSolver:
        return replace(self, ranking=self._first_ranking, earlier=(*self.earlier, pair))

    def solve(self, settings: Sequence[Setting], accuracy: Accuracy) -> list[Pair]:
        """Each setting starts from the same scores, so its fit does not depend on the others."""
        pairs = []
        for setting in settings:
            fit = self._refitted if setting.form == "refitted" else self._bounded
            f, g, converged = fit(setting, accuracy)
            pairs.append(Pair((f.coefs, g.coefs), (f.norms > 0, g.norms > 0), converged))
        return [self._uncorrelated(pair) for pair in pairs] if self.earlier else pairs

    def _bounded(self, setting: Setting, accuracy: Accuracy) -> tuple[State, State, bool]:
        sides, span = self._short_sides
        if setting.form == "straight":
            sides, start = self._straightened(sides), self._broad_start
        else:
            start = self._start[1].score
        return self._alternate(sides, start if span is None else start @ span, setting, accuracy)

    @cached_property
    def _short_sides(self) -> tuple[tuple[Side, Side], Floats | None]:
        """The sides within the span of the narrower one, and its basis, where that saves time.

        A bounded fit depends only on the products of left with right columns, which that keeps.
        """
        narrow = min((side.columns for side in self._sides), key=len)
        if len(narrow) > min(_NARROW, narrow.shape[1] / 4):
            return self._sides, None
        span = np.linalg.qr(narrow.T)[0]
        left, right = (side._replace(columns=side.columns @ span) for side in self._sides)
        return (left, right), span

    def _alternate(
        self, sides: tuple[Side, Side], start: Floats, setting: Setting, accuracy: Accuracy
    ) -> tuple[State, State, bool]:
        f, g = map(blank_state, sides)
        g.score[:] = start
        return f, g, alternate(*sides, f, g, np.array(setting[:2], float), self.capped, *accuracy)

    def _refitted(self, setting: Setting, accuracy: Accuracy) -> tuple[State, State, bool]:
        """Refit the terms that the bounds admit at the start.

        Left to settle, a loose bound trades one strong link for many chance ones, and loses it.
        """
        pools = []
        for side, (sizes, order), bound in zip(self._sides, self._smooth_norms, setting[:2]):
            norms = np.zeros(len(sizes))
            allocate_norms(order, sizes, side.keep, float(bound), self.capped, norms)
            pools.append(order[norms[order] > 0])
        start = self._start[1].score
        if min(setting[:2]) == np.inf:
            f, g, converged = self._refit(pools, start, accuracy, -np.inf)
        else:
            brief = Accuracy(max(accuracy.tolerance, 1e-4), _REFIT_SWEEPS)
            f, g, converged = *self._refit(pools, start, brief, _STRICTNESS)[:2], True
        for state in f, g:
            np.divide(state.coefs, np.linalg.norm(state.fitted) or 1.0, out=state.coefs)
        return f, g, converged

    def _refit(
        self, pools: Sequence[Ints], start: Floats, accuracy: Accuracy, strictness: float
    ) -> tuple[State, State, bool]:
        f, g = map(blank_state, self._sides)
        for state, pool in zip((f, g), pools):
            state.terms[: len(pool)], state.listed[0] = pool, len(pool)
        g.score[:] = start
        # The columns are orthonormal on all rows, so on a part of them a full step may overshoot.
        step = min(1.0, 1.6 * len(self.rows) / self.blocks[0].columns.shape[1])
        on_rows, curved = self.gram is None, any(block.curves.any() for block in self.blocks)
        extremes = min(_EXTREME_ROWS, len(self.rows) // 10) * (
            on_rows and curved and strictness > 0
        )
        df = float(len(self.rows) - len(self.blocks[0].covariates))
        rules = Rules(df, step, strictness, extremes)
        return f, g, refit(*self._sides, f, g, rules, *accuracy)

    @cached_property
    def _start(self) -> tuple[State, State]:
        """The best small model that grows from one of the top screened pairs."""
        ranking = self._ranking_after_deflation() if self.earlier else self._first_ranking
        near = [_leaders(ranking.left), _leaders(ranking.right)]
        start, most = (blank_state(self._sides[0]), blank_state(self._sides[1])), -np.inf
        tried: set[tuple[int, int]] = set()
        for j in near[0][:_STARTS].tolist():
            k = int(ranking.partner[j])
            if (j, k) in tried:
                continue
            pools = [np.append(own, pool[pool != own]) for own, pool in zip((j, k), near)]
            f, g, _ = self._refit(
                pools, _marginal_score(*self._sides, j, k), _STARTING, _STRICTNESS
            )
            found = [np.flatnonzero(state.norms).tolist() for state in (f, g)]
            tried.update((a, b) for a in found[0] for b in found[1])
            evidence = -len(self.rows) * float(np.log(1 + 1e-4 - (f.score @ g.score) ** 2))
            for side, state, terms in zip(self._sides, (f, g), found):
                evidence -= (side.cost[terms, state.level[terms]] + _STRICTNESS * side.entry).sum()
            if evidence > most and g.score.any():
                start, most = (f, g), evidence
        return start

    @cached_property
    def _broad_start(self) -> Floats:
        """For straight lines: the best of the start and the leading unbounded solutions."""
        sides, start = self._straightened(self._sides), self._start[1].score
        left, right = (side.columns[side.gain > 0] for side in sides)
        leading = right[np.argsort(-np.abs(right @ start), kind="stable")[:_BROAD_STARTS]].T
        for _ in range(_POWER_STEPS):
            leading = np.linalg.qr(right.T @ (right @ (left.T @ (left @ leading))))[0]
        bound = _TRIAL_TERMS if self.capped else _TRIAL_TERMS**0.5
        trial = Setting(bound, bound, "straight")
        fits = [self._alternate(sides, each, trial, ROUGH)[:2] for each in (start, *leading.T)]
        return max(fits, key=lambda fit: round(float(fit[0].norms @ fit[0].sizes), 9))[1].score

    def _straightened(self, sides: tuple[Side, Side]) -> tuple[Side, Side]:
        left, right = (s._replace(gain=b.straight_gain) for s, b in zip(sides, self.blocks))
        return left, right

    @cached_property
    def _smooth_norms(self) -> list[tuple[Floats, Ints]]:
        """By side: the norm of each term's smooth of the other's start, and an order of trial."""
        found: list[tuple[Floats, Ints]] = []
        for side, own, other in zip(self._sides, self._start, self._start[::-1]):
            owner = np.arange(len(side.keep)).repeat(np.diff(side.starts))
            squares = (side.gain * (side.columns @ other.score)) ** 2
            sizes = np.sqrt(np.bincount(owner, squares, len(side.keep)))
            sizes[sizes < 1e-9] = 0.0
            found.append((sizes, np.lexsort((-sizes, own.norms == 0))))
        return found

    @cached_property
    def _first_ranking(self) -> Ranking:
        return self.ranking or self._screen([np.arange(len(b.terms)) for b in self.blocks])

    def _screen(self, terms: list[Ints]) -> Ranking:
        probes = []
        for block, some, deflation in zip(self.blocks, terms, self._deflations):
            own = block.probes.take(some)
            columns = own.columns.take(self.rows, axis=1)
            deflation.remove(columns, block.curves[some], own.starts)
            probes.append(replace(own, columns=columns))
        return screen(probes[0], probes[1], [np.arange(len(self.rows))], [()])[0]

    def _ranking_after_deflation(self) -> Ranking:
        before = self._first_ranking.left, self._first_ranking.right
        terms = [_leaders(best) for best in before]
        found = self._screen(terms)
        left, right = (np.full(len(best), -np.inf) for best in before)
        partner = np.zeros(len(left), np.int64)
        left[terms[0]], right[terms[1]] = found.left, found.right
        partner[terms[0]] = terms[1][found.partner]
        return Ranking(left, right, partner)

    @cached_property
    def _sides(self) -> tuple[Side, Side]:
        return training_sides(self.blocks, self.rows, self.gram, self._deflations)

    @cached_property
    def _earlier_coefs(self) -> list[Floats]:
        return [np.array([pair.coefs[side] for pair in self.earlier]) for side in (0, 1)]

    @cached_property
    def _earlier_scores(self) -> list[Floats]:
        both = zip(self._earlier_coefs, self.blocks)
        return [centred(coefs @ block.columns, self.rows) for coefs, block in both]

    @cached_property
    def _deflations(self) -> list[Deflation]:
        covariates = centred(self.blocks[0].covariates, self.rows)
        if not self.earlier:
            return [Deflation.of(covariates, covariates[:0], 0)] * 2
        degree = min(_DEFLATION_DEGREE, len(self.rows) // (10 * len(self.earlier)))
        return [
            Deflation.of(covariates, scores, degree * bool(block.curves.any()))
            for scores, block in zip(self._earlier_scores, self.blocks)
        ]

    def _uncorrelated(self, pair: Pair) -> Pair:
        """The pair less the multiples of earlier ones that make its scores uncorrelated."""
        left, right = (
            own - (reading @ own) @ coefs
            for own, reading, coefs in zip(pair.coefs, self._slopes, self._earlier_coefs)
        )
        return replace(pair, coefs=(left, right))

    @cached_property
    def _slopes(self) -> list[Floats]:
        """By side: each column's regression on the earlier scores."""
        both = zip(self._earlier_scores, self.blocks)
        return [np.linalg.pinv(s.T, 1e-9) @ centred(b.columns, self.rows).T for s, b in both]


def _leaders(statistics: Floats) -> Ints:
    """The terms that screened best. Those that cannot vary have minus infinity, and stay out."""
    order = np.argsort(-statistics, kind="stable")[:_TERMS_NEAR_START]
    return order[statistics[order] > -np.inf]


def _marginal_score(left: Side, right: Side, j: int, k: int) -> Floats:
    """The right score of the smoothed canonical correlation of two terms."""
    spans = slice(*left.starts[j : j + 2]), slice(*right.starts[k : k + 2])
    a, b = (s.columns[own] * np.sqrt(s.gain[own, None]) for s, own in zip((left, right), spans))
    score = np.linalg.svd(a @ b.T, full_matrices=False)[2][0] @ b
    return score / (np.linalg.norm(score) or 1.0)
