"""The refit: no sparsity penalty, each term's own smoothness, and only terms with evidence.

Terms come from a support that the path proposes. One stays if its marginal likelihood exceeds
what the best of the unused terms would reach by chance.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from addmod.arrays import Bools, Floats, Ints
from addmod.engine.backfit import Solution
from addmod.engine.evidence import Priors, Scale, tune_terms
from addmod.engine.problem import Problem
from addmod.families.base import is_overdispersed
from addmod.limits import check_memory
from addmod.terms.pieces import runs, starts_of

_TRIED_AT_ONCE = 8
_WIDE = 20
_MANY_VALUES = 200_000
_MOST_ROUNDS = 100
# Terms could take turns for ever. One that is in needs less evidence to stay, and may leave twice.
_TENURE = 0.3
_MOST_EXITS = 2
# In log marginal likelihood: what a curve must gain over a line, and what a term gains from
# having its smoothness tuned to the data.
_CURVE_COST = 0.3
_TUNING_COST = 1.5
# The largest change in any term's log marginal likelihood at which tuning stops.
SEARCH_TOLERANCE = 0.1
FINAL_TOLERANCE = 1e-7


@dataclass(frozen=True)
class Refit:
    terms: Ints  # in order
    coefs: Floats  # response by column of `terms` and the fixed block
    covariance: Floats  # of those columns: Bayesian, with the dispersion included
    precisions: Floats  # of their priors, relative to the dispersion
    edf: Floats  # by term
    evidence: Floats  # by term: its gain in log marginal likelihood
    dispersion: float
    converged: bool


def entry_threshold(candidates: int, present: int, nobs: int) -> float:
    """The gain in log marginal likelihood that admits a term.

    A useless term gains g with a chance of about exp(-g) / 8, so about half a one gets in.
    Each term already found makes another more plausible. With many rows, so weak a term is
    too small to matter, and the bar rises.
    """
    return (
        max(np.log(max(candidates - present, 1)) - 1 - 0.35 * np.log(present + 1), 1.1)
        + max(np.log(nobs / 2000), 0) / 2
    )


class Refitter:
    """The changing state of the refits along one path. `eta` is every row's linear predictor."""

    is_cramped = False

    def __init__(self, problem: Problem, *, prune: bool = True) -> None:
        """Without `prune`, every term that is offered stays, with a flat prior on its line."""
        self.problem, self._prune = problem, prune
        self._basis = basis = problem.design.basis
        self._weights = problem.weights * problem.total_weight
        self.terms: Ints = np.zeros(
            0, np.int64
        )  # in the order of their columns; the fixed block is last
        self._columns = problem.design.columns(basis.with_fixed(self.terms))
        self._coefs = problem.start()[0]
        self._eta = problem.offset + self._coefs @ self._columns
        self._gram = np.zeros((0, 0))
        self._factorized: tuple[Floats, ...] = (np.zeros(0),) * 4
        self._gram_weights = self._weights
        self._linearize(renew=True)
        self._unit = (
            float(self._gram.diagonal().max()) if self._gram.size else self._gram_weights.sum()
        )
        self._off, self._least = 1e7 * self._unit, 1e-13 * self._unit
        self._precisions = np.full(len(self._coefs), self._least)
        self._gains, self._hidden = np.zeros((2, 0))
        self._tried = np.zeros(len(basis), bool)
        self._pull: Floats = np.full(len(basis), np.nan)
        self._covariance = self._gram
        self.dispersion, self.converged = 1.0, True
        self._null_deviance = problem.mean_deviance(self._eta[None])
        self._exits = np.zeros(len(basis), np.int64)
        # A fit this close is exact: what is left is rounding, and is no evidence for any term.
        self._least_squares = max(1e-12 * self._pearson, 1e-28 * self._unit * (self._eta**2).mean())
        self._add(np.flatnonzero(basis.keep & (basis.pieces.width > 0)))
        self._settle(SEARCH_TOLERANCE)
        self.eta = self._eta

    def follow(self, solution: Solution) -> None:
        before = self._eta
        self.offer(solution.terms)
        if self._eta is not before:
            self.eta = self.problem.offset + self._doubted()[1] @ self._columns

    def offer(self, support: Ints) -> None:
        """Refit within `support`."""
        allowed = self._basis.keep.copy()
        allowed[support] = True
        if not allowed[self.terms].all():
            self._remove(allowed[self.terms])
            self._settle(SEARCH_TOLERANCE)
        count = _TRIED_AT_ONCE
        for _ in range(_MOST_ROUNDS):
            candidates = self._candidates(support, count if self._prune else len(support))
            if len(candidates) == 0:
                break
            before, state = self.terms, (self._precisions.copy(), self._covariance)
            self._add(candidates)
            self._tried[candidates] = True
            self._tune()
            added = len(np.setdiff1d(self.terms, before))
            if added or len(self.terms) < len(before):
                self._settle(SEARCH_TOLERANCE)
                if not np.array_equal(np.sort(before), np.sort(self.terms)):
                    self._tried[:] = False
                count = max(_TRIED_AT_ONCE, 2 * added)
            else:
                self._precisions, self._covariance = state

    def result(self, tolerance: float = FINAL_TOLERANCE) -> Refit:
        self._settle(tolerance)
        precisions, coefs, covariance = self._doubted()
        self.eta = self.problem.offset + coefs @ self._columns
        order = np.argsort(self.terms)
        places = runs(self._starts(), np.append(order, len(order)))
        covariance = covariance[np.ix_(places, places)]
        covariance = np.triu(covariance) + np.triu(covariance, 1).T
        precisions = precisions[places]
        edf = np.clip(1 - covariance.diagonal() * precisions, 0, 1)
        on = precisions < self._off
        widths = self.problem.design.widths[self._basis.with_fixed(self.terms[order])]
        return Refit(
            self.terms[order],
            (coefs[places] * on)[None],
            covariance * self.dispersion,
            precisions,
            np.add.reduceat(np.append(edf * on, 0.0), starts_of(widths)[:-1])[:-1],
            self._gains[order],
            self.dispersion,
            self.converged,
        )

    def _doubted(self) -> tuple[Floats, Floats, Floats]:
        """Precisions, mode and covariance, with each term shrunk by the chance that it is real."""
        if len(self._covariance) != len(self._coefs):
            self._move(0.1)
        present, absent = len(self.terms), len(self._basis) - len(self.terms)
        odds = self._gains - _TUNING_COST + np.log((present + 1) / (absent + 1))
        against = (
            np.exp(-np.maximum(odds + self._hidden, -3))
            * ~self._basis.keep[self.terms]
            * self._prune
        )
        if against.max(initial=0) < 1e-3:
            return self._precisions, self._coefs, self._covariance
        against = np.append(against, 0).repeat(np.diff(self._starts()))
        precisions = np.minimum(self._precisions + against / self._covariance.diagonal(), self._off)
        change, covariance, _ = self._posterior(precisions)
        return precisions, self._coefs + change, covariance

    def _starts(self) -> Ints:
        return starts_of(self.problem.design.widths[self._basis.with_fixed(self.terms)])

    def _candidates(self, support: Ints, count: int) -> Ints:
        """The untried among the terms that would smooth the most out of the residual."""
        outside = np.setdiff1d(support, self.terms, assume_unique=True)
        outside = outside[self._exits[outside] < _MOST_EXITS]
        if self._tried[outside].all():
            return outside[:0]
        design = self.problem.design
        noise = self._unit * self.dispersion
        unknown = outside[np.isnan(self._pull[outside])]
        if len(unknown):
            positions = self._basis.positions(unknown)
            products = design.read(unknown, self._score[None], None)[0, positions]
            gain, starts = (
                self._basis.pieces.gain[positions],
                starts_of(design.widths[unknown])[:-1],
            )
            gain = gain / (1 + self._basis.pieces.roughness[positions]) ** 0.25
            mean, spread = np.add.reduceat(gain, starts), np.add.reduceat(gain**2, starts)
            total = np.add.reduceat(gain * products**2, starts)
            self._pull[unknown] = (total - noise * mean) / np.sqrt(spread + 1e-300)
        best = outside[np.argsort(-self._pull[outside], kind="stable")[:count]]
        # A term that costs much to try must show some promise first.
        cheap = design.widths[best] <= min(_WIDE, _MANY_VALUES / design.row_count)
        promising = cheap | (self._pull[best] > 3 * noise) | (not self._prune)
        return best[promising & ~self._tried[best]]

    def _add(self, terms: Ints) -> None:
        """Append terms, switched off."""
        if len(terms) == 0:
            return
        design, at = self.problem.design, len(self._coefs) - self._basis.fixed.width
        width = int(design.widths[terms].sum())
        size = len(self._coefs) + width
        check_memory(8 * size * (2 * design.row_count + 4 * size), "The refit", "Pass relax=0.")
        new = design.columns(terms)
        rooted = new * np.sqrt(self._gram_weights)
        own, cross = rooted @ rooted.T, (new * self._gram_weights) @ self._columns.T
        cross = np.hstack([cross[:, :at], own, cross[:, at:]])
        self._columns = np.concatenate([self._columns[:at], new, self._columns[at:]])
        old, gram = np.r_[:at, at + width : size], np.empty((size, size))
        gram[np.ix_(old, old)] = self._gram
        gram[at : at + width], gram[:, at : at + width] = cross, cross.T
        self._gram, self.terms = gram, np.concatenate([self.terms, terms])
        self._gains = np.append(self._gains, np.full(len(terms), -np.inf))
        self._coefs = np.concatenate([self._coefs[:at], np.zeros(width), self._coefs[at:]])
        off = np.full(width, self._off)
        self._precisions = np.concatenate([self._precisions[:at], off, self._precisions[at:]])

    def _remove(self, staying: Bools) -> None:
        within = np.append(staying, True).repeat(np.diff(self._starts()))
        moved = self._coefs[~within].any()
        self.terms, self._gains = self.terms[staying], self._gains[staying]
        self._hidden, self._covariance = self._hidden[staying], self._gram[:0]
        self._columns, self._gram = self._columns[within], self._gram[np.ix_(within, within)]
        self._coefs, self._precisions = self._coefs[within], self._precisions[within]
        if moved:
            self._eta = self.problem.offset + self._coefs @ self._columns
            self._tried[:] = False
            self._linearize()

    def _linearize(self, *, renew: bool = False, drift: float = 0.1) -> None:
        problem, y = self.problem, self.problem.response[0]
        self._pull = np.full(len(self._basis), np.nan)
        if problem.family.is_linear:
            self._score = (y - self._eta) * self._weights
            self._pearson = float(self._score @ (y - self._eta))
        else:
            score, information = problem.family.working(y, self._eta)
            self._score, weights = score * self._weights, information * self._weights
            self._pearson = float(self._score @ (score / np.maximum(information, 1e-300)))
            if not renew:  # A rare direction can change much while the weights change little.
                shift = np.einsum(
                    "ai,ai,i->a", self._columns, self._columns, abs(weights - self._gram_weights)
                )
                renew = bool((shift > 2 * drift * (self._gram.diagonal() + self._precisions)).any())
            self._gram_weights = weights if renew else self._gram_weights
        if renew:
            rooted = self._columns * np.sqrt(self._gram_weights)
            self._gram = rooted @ rooted.T

    def _posterior(self, precisions: Floats) -> tuple[Floats, Floats, float]:
        """The step to the mode, the covariance's upper triangle, and the penalised squares."""
        from scipy.linalg.lapack import dpotrs

        if len(self._coefs) == 0:
            return self._coefs, self._gram, self._pearson
        # A flat prior's precision only steadies the step, and pulls nothing towards zero.
        pull = np.where(precisions > self._least, precisions, 0.0) * self._coefs
        gradient = self._columns @ self._score - pull
        factor, covariance = self._factorize(precisions)
        change = dpotrs(factor, gradient, lower=1)[0]
        squares = self._pearson + pull @ self._coefs - change @ gradient
        return change, covariance, max(float(squares), self._least_squares, 1e-300)

    def _factorize(self, precisions: Floats) -> tuple[Floats, Floats]:
        """The posterior precision's Cholesky factor, and the upper triangle of its inverse."""
        from scipy.linalg.lapack import dpotrf, dpotri

        gram, known, factor, inverse = self._factorized
        if gram is self._gram and np.array_equal(known, precisions):
            return factor, inverse
        jitter, failed = 0.0, True
        while failed:
            matrix = self._gram.copy()
            matrix.flat[:: len(matrix) + 1] += precisions + jitter
            factor, failed = dpotrf(matrix.T, lower=1, overwrite_a=1)
            jitter = max(100 * jitter, 1e-11 * self._unit)
        inverse = dpotri(factor, lower=1)[0].T
        self._factorized = self._gram, precisions.copy(), factor, inverse
        return factor, inverse

    def _move(self, drift: float) -> float:
        """Step to the posterior mode. Returns the step's size in log likelihood."""
        change, self._covariance, _ = self._posterior(self._precisions)
        shift, total = change @ self._columns, self.problem.total_weight
        step = self.problem.safe_step(
            self._eta[None], shift[None], self._score / total, self._gram_weights / total
        )
        self._coefs, self._eta = self._coefs + step * change, self._eta + step * shift
        size = float(shift**2 @ self._gram_weights)
        edf = len(change) - self._covariance.diagonal() @ self._precisions
        self._linearize(renew=step < 1, drift=drift)
        self.dispersion = self._estimate_dispersion(max(self.problem.nobs - edf, 1e-3))
        return 0.0 if self.problem.family.is_linear else size / self.dispersion

    def _estimate_dispersion(self, residual_df: float) -> float:
        problem = self.problem
        estimate = max(self._pearson / residual_df, 1e-300)
        if problem.has_free_scale:
            return estimate
        clear = problem.may_be_overdispersed and is_overdispersed(estimate, residual_df)
        return estimate if clear else 1.0

    def _settle(self, tolerance: float) -> None:
        drift = min(np.sqrt(tolerance) / 3, 0.1)
        improvement, earlier = np.inf, [np.inf, np.inf]
        for _ in range(_MOST_ROUNDS):
            size = self._move(drift)
            if size > 20:  # Smoothness is not judged on a poor quadratic model.
                continue
            terms, precisions = self.terms, self._precisions.copy()
            improvement = self._tune()
            # A term may be straight and curved by turns, where the two are all but equally likely.
            alternates = (
                0.05 < improvement < 1 and abs(improvement - earlier[0]) < 1e-4 * improvement
            )
            earlier = [earlier[1], improvement]
            if len(terms) == len(self.terms) and (max(improvement, size) < tolerance or alternates):
                self._precisions, self.converged = precisions, True
                break
        else:
            # Near copies trade their variance for ever, with no effect on the fit.
            # And where classes are separated, there is no mode to reach.
            deviance = self.problem.mean_deviance(self._eta[None])
            separated = self.problem.is_saturated(deviance, 5 * self._null_deviance)
            self.converged = separated or max(improvement, size) < 1e-2
            self._move(drift)
        if tolerance < SEARCH_TOLERANCE:
            self._linearize(drift=0.0)
            self._move(0.0)

    def _tune(self) -> float:
        """One pass over the terms, after which those that are switched off leave."""
        if len(self.terms) == 0:
            return 0.0
        basis, problem = self._basis, self.problem
        change, covariance, squares = self._posterior(self._precisions)
        starts = self._starts()[:-1]
        roughness = basis.pieces.roughness[basis.positions(self.terms)]
        kept = basis.keep[self.terms] | (not self._prune)
        # keep=True with fx=True asks for no penalty at all.
        unsmoothed = basis.unpenalized[self.terms].repeat(np.diff(starts))
        roughness = np.where(unsmoothed, 0.0, roughness)
        inside = np.isfinite(self._gains)
        present = int(inside.sum())
        self._hidden = self._hidden_gains(covariance, starts)
        threshold = entry_threshold(len(basis), present, problem.nobs)
        thresholds = np.where(kept, -np.inf, threshold - _TENURE * inside - self._hidden)
        flat = basis.fixed.width + int((kept.repeat(np.diff(starts)) & (roughness == 0)).sum())
        scale = Scale(
            0.0 if problem.has_free_scale else self.dispersion,
            float(max(problem.nobs - flat, 1)),
            self._least,
            1 / 400 if problem.family.name == "binomial" else self._least,
            self._off,
        )
        priors = Priors(starts, roughness, _CURVE_COST, kept, thresholds)
        widest = int(np.diff(starts).max())
        work, column = np.empty((3, widest, widest + 1)), np.empty(len(change))
        mean, gains = self._coefs + change, self._gains
        improvement = tune_terms(
            priors, scale, squares, covariance.copy(), mean, self._precisions, gains, work, column
        )
        on = kept | np.logical_or.reduceat(self._precisions[: starts[-1]] < self._off, starts[:-1])
        if not on.all():
            self._exits[self.terms[~on & inside]] += 1
            self._remove(on)
        return improvement

    def _hidden_gains(self, covariance: Floats, starts: Ints) -> Floats:
        """What a quadratic model misses of each term's worth: near separation, nearly all."""
        hidden = np.zeros(len(self.terms))
        if self.problem.family.is_linear:
            return hidden
        doubtful = np.flatnonzero(np.isfinite(self._gains) & (self._gains < 25))
        if len(doubtful) == 0:
            return hidden
        covariance = np.triu(covariance) + np.triu(covariance, 1).T
        moves = np.empty((len(doubtful), len(covariance)))
        for row, term in enumerate(doubtful):
            own = slice(starts[term], starts[term + 1])
            moves[row] = -np.linalg.solve(covariance[own, own], self._coefs[own]) @ covariance[own]
        shifts, deviance = moves @ self._columns, self.problem.family.deviance
        y = self.problem.response[0]
        rise = (deviance(y, self._eta + shifts) - deviance(y, self._eta)) @ self._weights
        modelled = shifts**2 @ self._gram_weights - 2 * shifts @ self._score
        hidden[doubtful] = np.maximum(rise - modelled, 0) / (2 * self.dispersion)
        return hidden
