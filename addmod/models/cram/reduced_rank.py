"""The refit of several responses: no penalty, and only the curves and the rank that have evidence.

A curve stays if its marginal likelihood pays for its loadings, and for its being the best of many.
"""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

import numpy as np

from addmod.arrays import Floats, Ints
from addmod.engine.backfit import Solution
from addmod.engine.problem import Problem
from addmod.engine.refit import Refit
from addmod.models.cram.adjustment import Adjustment
from addmod.models.cram.curves import Curves, Sums, direction_cost
from addmod.models.cram.response_noise import Whitening, whitening
from addmod.terms.pieces import starts_of

TRIED_AT_ONCE = 6
_ROWS_PER_RESPONSE = 10
_STRONG_PULL = 10.0
MOST_ROUNDS = 50
_MOST_PASSES = 300
# The change in log marginal likelihood, for each curve, at which tuning stops.
SEARCH_TOLERANCE = 0.05
_FINAL_TOLERANCE = 1e-3
# In log marginal likelihood. At these margins noise seldom adds a curve.
_CURVE_MARGIN = 2.0
_LEAST_ENTRY_COST = 1.5


class RankRefitter:
    """The changing state of the refits along one path. `eta` is response by row."""

    is_cramped = False

    def __init__(self, problem: Problem) -> None:
        self.problem, self._basis = problem, problem.design.basis
        self._weights = problem.weights * problem.nobs
        self._widths = np.where(self._basis.keep, 0, self._basis.pieces.width)
        self._adjustment = Adjustment(problem, self._weights)
        self._response = self._adjustment.residual(problem.response - problem.offset)
        sizes = [each**2 @ problem.weights for each in (self._response, problem.response)]
        self._least_noise = 1e-10 * sizes[0] + 1e-22 * sizes[1] + 1e-200

        # The columns of each term that was ever tried, with the adjustment regressed out.
        self._columns = np.zeros((0, problem.design.row_count))
        self._products = np.zeros((len(self._response), 0))
        self._first_column = np.full(len(self._basis), -1)
        self._noise = Whitening(*[np.eye(len(self._response))] * 2)
        self._curves = Curves.none(
            Sums(np.zeros((0, 0)), self._products, np.zeros(0), problem.nobs)
        )
        self._rank = len(self._response)  # the most directions that the loadings may span
        self._known_novelty: tuple[Ints, Floats, Floats] | None = None
        self._converged = True
        self._renew_noise()
        self._publish()

    def follow(self, solution: Solution) -> None:
        self._follow(solution)
        self.is_cramped = self._wants_room()

    def _follow(self, solution: Solution) -> None:
        raise NotImplementedError

    def _wants_room(self) -> bool:
        """Whether the path's solution limits the rank, so that a smaller lambda may raise it."""
        raise NotImplementedError

    def result(self) -> Refit:
        for _ in range(2):
            self._settle(_FINAL_TOLERANCE)
            self._renew_noise()
        self._publish()
        basis, curves, adjustment = self._basis, self._curves, self._adjustment
        coefs = np.zeros((len(self._response), basis.width))
        terms = np.unique(curves.terms)
        coefs[:, basis.positions(terms)] = self._coefs[:, self._places(terms)]
        rest = self.problem.response - self.problem.offset
        rest = rest - coefs[:, basis.positions(terms)] @ self.problem.design.columns(terms)
        coefs[:, basis.positions(basis.with_fixed(adjustment.terms))] = adjustment.coefs(rest)
        edf = np.zeros(len(basis))
        edf[adjustment.terms] = adjustment.edf[:-1] * len(coefs)
        np.add.at(edf, curves.terms, self._curve_edf())
        nothing = np.zeros(0)
        own = coefs[:, basis.positions(basis.with_fixed(self.terms))]
        return Refit(
            self.terms, own, nothing[None], nothing, edf[self.terms], nothing, 1.0, self._converged
        )

    def _search(self, room: Ints, space: Floats) -> None:
        """Add curves with loadings in `space`, up to `room` for each term, while any will stay."""
        count = TRIED_AT_ONCE
        for _ in range(MOST_ROUNDS):
            before = self._curves
            terms, loadings, pull = self._proposals(room, space, count)
            taken = self._try(terms, loadings)
            if not taken and not (pull > _STRONG_PULL and self._insist(terms[0], loadings[:, 0])):
                return
            count = max(TRIED_AT_ONCE, 2 * (len(self._curves) - len(before)))
            self._settle(SEARCH_TOLERANCE)
            if len(self._curves) <= len(before) and self._curves.evidence < before.evidence + 1:
                return
            space = self._moved(space)

    def _moved(self, space: Floats) -> Floats:
        """Where the next loadings are sought, now that the curves have changed."""
        return space

    def _try(self, terms: Ints, loadings: Floats) -> bool:
        """Offer new curves. Returns whether any was taken."""
        if len(terms) == 0:
            return False
        self._fetch(terms)
        old = self._curves
        curves = old.joined(terms, self.problem.design.widths[terms], loadings, self._places(terms))
        # A curve's size, which sets the cost of its loadings, is known only once it is in.
        entry = np.append(np.full(len(old), -np.inf), np.zeros(len(terms)))
        curves = curves.tuned(entry + self._thresholds(curves, np.zeros(len(curves)), len(old)))
        if len(curves) > len(old):
            curves = curves.tuned(self._thresholds(curves, curves.energies, len(old)))
        taken = not np.array_equal(curves.terms, old.terms)
        self._curves = curves if taken else old
        return taken

    def _insist(self, term: int, loading: Floats) -> bool:
        """Try a curve that helps only if collinear terms move with it, along the same loading."""
        old = self._curves
        terms, loadings = [term], [loading]
        for other in np.setdiff1d(old.terms, [term]):
            own = np.linalg.qr(old.loadings[:, old.terms == other]).Q
            rest = loading - own @ (own.T @ loading)
            if rest @ rest > 1e-3 and own.shape[1] < self._widths[other]:
                terms, loadings = [*terms, other], [*loadings, rest / np.linalg.norm(rest)]
        new = np.array(terms)
        curves = old.joined(new, self._widths[new], np.array(loadings).T, self._places(new))
        curves = curves.freed()
        for _ in range(3):
            curves = curves.loaded(curves.best_loadings(self._rank))
        self._curves = curves
        self._settle(SEARCH_TOLERANCE)
        added = max(len(self._curves) - len(old), 1)
        if self._curves.evidence > old.evidence + added * self._entry_cost(len(old)):
            return True
        self._curves = old
        return False

    def _proposals(self, room: Ints, space: Floats, count: int) -> tuple[Ints, Floats, float]:
        """The terms that smooth the most out of the residual along one direction in `space`.

        Also returns those directions, each at right angles to its term's other curves, and how
        far the best term stands out from noise.
        """
        curves = self._curves
        terms = np.flatnonzero(room > np.bincount(curves.terms, minlength=len(room)))
        pulls, loadings = np.empty(len(terms)), np.empty((len(terms), space.shape[1]))
        for alike, smooths, gains in self._smooths(terms, space):
            for at in np.flatnonzero(np.isin(terms[alike], curves.terms)):
                taken = np.linalg.qr(space.T @ curves.loadings[:, curves.terms == terms[alike[at]]])
                smooths[at] -= taken.Q @ (taken.Q.T @ smooths[at])
            vectors, values, _ = np.linalg.svd(smooths, full_matrices=False)
            loadings[alike], pulls[alike] = (
                vectors[..., 0],
                excess_over_noise(values[:, 0] ** 2, gains, space),
            )
        best = np.argsort(-pulls, kind="stable")[:count]
        return terms[best], space @ loadings[best].T, float(pulls.max(initial=0.0))

    def _smooths(self, terms: Ints, space: Floats) -> list[tuple[Ints, Floats, Floats]]:
        """For the terms of each width: their places, their smooths of the residual, and gains.

        A smooth is direction by column, and is scaled so that its square is the fall in squares.
        """
        design, pieces = self.problem.design, self._basis.pieces
        residual = (space.T @ self._noise.forward) @ self._residual() / np.sqrt(self.problem.nobs)
        (taken, novelty), inside = self._novelty, np.isin(terms, self._curves.terms)
        beyond = residual - (residual * self._weights) @ taken.T @ taken
        products = design.read(terms[~inside], beyond * self._weights, None) / np.sqrt(novelty)
        design.read(terms[inside], residual * self._weights, None, products)
        found: list[tuple[Ints, Floats, Floats]] = []
        for width in np.unique(design.widths[terms]):
            alike = np.flatnonzero(design.widths[terms] == width)
            places = self._basis.positions(terms[alike]).reshape(-1, width)
            gains = pieces.gain[places] / (1 + pieces.roughness[places]) ** 0.25
            smooths = products[:, places].transpose(1, 0, 2) * np.sqrt(gains)[:, None]
            found.append((alike, smooths, gains))
        return found

    @property
    def _novelty(self) -> tuple[Floats, Floats]:
        """Orthonormal functions that the curves are free to fit, and each column's share beyond.

        Among collinear covariates the best next term is often one that smooths little by itself.
        """
        places = self._curves.free_places
        if self._known_novelty is None or not np.array_equal(places, self._known_novelty[0]):
            values, vectors = np.linalg.eigh(self._curves.sums.gram[places][:, places])
            values = np.maximum(values, 1e-10 * self.problem.nobs)
            taken, novelty = (vectors / np.sqrt(values)).T @ self._columns[places], self._lengths
            if len(places):
                terms = np.flatnonzero(self._widths)
                overlaps = self.problem.design.read(terms, taken * self._weights, None)
                novelty = novelty - (overlaps**2).sum(axis=0) / self.problem.nobs
            self._known_novelty = places, taken, np.maximum(novelty, 1e-8)
        return self._known_novelty[1:]

    @cached_property
    def _lengths(self) -> Floats:
        """The columns' mean squares, which differ from one on a fold's rows."""
        design, lengths = self.problem.design, np.ones(self._basis.width)
        for term in range(0 if self.problem.orthonormal else len(self._basis)):
            lengths[self._basis.span(term)] = (
                design.columns(np.array([term])) ** 2 @ self.problem.weights
            )
        return lengths

    def _entry_cost(self, present: int) -> float:
        """Of being the best among the unused terms. It falls as more prove to matter."""
        unused = max(int(np.count_nonzero(self._widths)) - present, 1)
        return max(np.log(unused / (present + 1)) + _CURVE_MARGIN, _LEAST_ENTRY_COST)

    def _thresholds(self, curves: Curves, energies: Floats, present: int) -> Floats:
        return self._entry_cost(present) + direction_cost(self._freedom(curves), energies)

    def _freedom(self, curves: Curves) -> Floats:
        """By curve: the free coordinates of its loadings."""
        siblings = np.bincount(curves.terms)[curves.terms]
        return np.maximum(self._rank - siblings, 0.0)

    def _settle(self, tolerance: float) -> None:
        curves, self._converged = self._curves, True
        for _ in range(_MOST_PASSES if len(curves) else 0):
            before, curves = curves, curves.loaded(curves.best_loadings(self._rank))
            curves = curves.tuned(self._thresholds(curves, curves.energies, len(curves) - 1))
            gain = curves.evidence - before.evidence
            if len(curves) == 0 or (len(curves) == len(before) and gain < tolerance * len(curves)):
                break
        else:
            self._converged = len(curves) == 0
        self._curves = curves

    def _fetch(self, terms: Ints) -> None:
        new = terms[self._first_column[terms] < 0]
        if len(new) == 0:
            return
        design, sums = self.problem.design, self._curves.sums
        self._first_column[new] = len(self._columns) + starts_of(design.widths[new])[:-1]
        columns = design.columns(new)
        adjusted, weighted = self._adjustment.residual(columns), columns * self._weights
        self._columns = np.vstack([self._columns, adjusted])
        self._products = np.hstack([self._products, self._response @ weighted.T])
        cross, old = self._columns @ weighted.T, len(sums.gram)
        gram = np.block([[sums.gram, cross[:old]], [cross.T]])
        roughness = self._basis.pieces.roughness[self._basis.positions(new)]
        products = self._noise.forward @ self._products
        sums = Sums(gram, products, np.append(sums.roughness, roughness), sums.nobs)
        self._curves = replace(self._curves, sums=sums)

    def _places(self, terms: Ints) -> Ints:
        widths = self.problem.design.widths[terms]
        shift = self._first_column[terms] - starts_of(widths)[:-1]
        return shift.repeat(widths) + np.arange(widths.sum())

    def _residual(self) -> Floats:
        coefs = self._curves.coefs(self._noise.back @ self._curves.loadings)
        return self._response - coefs @ self._columns[: coefs.shape[1]]

    def _renew_noise(self, *, correlated: bool = True) -> None:
        residual = self._residual()
        used = self._adjustment.edf.sum() + self._curve_edf().sum() / len(residual)
        squares, left = (residual * self._weights) @ residual.T, max(self.problem.nobs - used, 1.0)
        self._set_noise(whitening(squares, left, self._least_noise, correlated=correlated))

    def _set_noise(self, noise: Whitening) -> None:
        curves = self._curves
        loadings, self._noise = noise.forward @ (self._noise.back @ curves.loadings), noise
        sums = replace(curves.sums, products=noise.forward @ self._products)
        self._curves = replace(curves, sums=sums).loaded(loadings)

    def _look_ahead(self, room: Ints) -> bool:
        """Estimate the noise as if the best further curve were in. Returns whether there is one.

        A curve that is not yet fitted passes for correlated noise. With few rows, that hides it.
        """
        responses = len(self._response)
        if self.problem.nobs > _ROWS_PER_RESPONSE * (responses + 6):
            return False
        old, rank, noise = self._curves, self._rank, self._noise
        self._renew_noise(correlated=False)
        self._rank = responses
        found = self._try(*self._proposals(room, np.eye(responses), 1)[:2])
        if found:
            self._settle(SEARCH_TOLERANCE)
            self._renew_noise()
        ahead = self._noise if found else noise
        self._curves = replace(old, sums=self._curves.sums)
        self._rank, self._noise = rank, noise
        self._set_noise(ahead)
        return found

    def _curve_edf(self) -> Floats:
        """With the curve's loadings, and its share of those of the directions."""
        curves = self._curves
        shared = self._rank * (len(self._response) - self._rank) / max(len(curves), 1)
        return curves.edf + self._freedom(curves) + shared

    def _publish(self) -> None:
        """Set the fit. Loadings are shrunk by the share of their squares that noise explains."""
        curves = self._curves
        loadings = curves.shrunk_loadings(self._freedom(curves))
        if self._rank < len(loadings):
            vectors, energies = (each[..., : self._rank] for each in curves.directions)
            shares = energies / (energies + len(loadings) - self._rank)
            loadings = (vectors * shares) @ (vectors.T @ loadings)
        self._coefs = curves.coefs(self._noise.back @ loadings)
        self.eta = self.problem.response - self._response + self._coefs @ self._columns
        self.terms = np.union1d(curves.terms, self._adjustment.terms)


def excess_over_noise(squares: Floats, gains: Floats, space: Floats) -> Floats:
    """How far the terms' best squares in `space` exceed those of noise, in standard deviations."""
    mean = gains.sum(axis=1) + (space.shape[1] - 1) * gains.max(axis=1)
    variance = 2 * ((gains**2).sum(axis=1) + (space.shape[1] - 1) * gains.max(axis=1) ** 2)
    return (squares - mean) / np.sqrt(variance + 1e-200)
