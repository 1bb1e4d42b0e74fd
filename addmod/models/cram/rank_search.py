"""How the refit of several responses follows the path, whose solution caps its rank.

The cap is on each term under the component penalty, and on all terms together under the joint one.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from addmod.arrays import Floats, Ints
from addmod.engine.backfit import Solution
from addmod.engine.problem import Problem
from addmod.models.cram.curves import Curves, direction_cost
from addmod.models.cram.low_rank import stacked_rank, term_ranks
from addmod.models.cram.reduced_rank import (
    MOST_ROUNDS,
    SEARCH_TOLERANCE,
    TRIED_AT_ONCE,
    RankRefitter,
    excess_over_noise,
)

# In log marginal likelihood. At this margin noise seldom adds a direction.
_DIRECTION_MARGIN = 1.5


class ComponentRefitter(RankRefitter):
    """Each curve has loadings of its own."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self._room = np.zeros(len(self._basis), np.int64)
        self._offered: Ints = np.zeros(0, np.int64)

    def _wants_room(self) -> bool:
        terms, counts = np.unique(self._curves.terms, return_counts=True)
        most = np.minimum(self._widths[terms], len(self._response))
        return bool(((counts >= self._room[terms]) & (counts < most)).any())

    def _follow(self, solution: Solution) -> None:
        room = np.zeros_like(self._room)
        room[solution.terms] = term_ranks(self._basis, solution.terms, solution.coefs)
        room[self._basis.keep] = 0
        if np.array_equal(room, self._room):
            return
        self._room, before, everywhere = room, self._curves, np.eye(len(self._response))
        if not room[before.terms].all():
            self._curves = before.only(room[before.terms] > 0)
        elif np.isin(self._proposals(room, everywhere, TRIED_AT_ONCE)[0], self._offered).all():
            return
        for _ in range(MOST_ROUNDS):
            count = len(self._curves)
            self._search(room, everywhere)
            if len(self._curves) == count and self._look_ahead(room):
                self._search(room, everywhere)
            elif len(self._curves) == count == len(before):
                break
            self._renew_noise()
            self._settle(SEARCH_TOLERANCE)
            if len(self._curves) <= count:
                break
        self._offered = self._proposals(room, everywhere, TRIED_AT_ONCE)[0]
        self._publish()


class JointRefitter(RankRefitter):
    """All loadings lie in one space, which grows by a direction at a time."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self._rank, self._complete = 0, False

    def _wants_room(self) -> bool:
        return not self._complete and self._rank < min(len(self._response), self._widths.sum())

    def _follow(self, solution: Solution) -> None:
        if self._complete:
            return
        for _ in range(stacked_rank(self._basis, solution.terms, solution.coefs) - self._rank):
            self._complete = not self._grow()
            if self._complete and self._look_ahead(np.minimum(self._widths, self._rank + 1)):
                self._complete = not self._grow()
                self._renew_noise()
            self._publish()
            if self._complete:
                break

    def _grow(self) -> bool:
        """Try one more direction. Returns whether it stays."""
        old, old_rank = self._curves, self._rank
        space = self._space()
        space = np.hstack([space, self._next_direction(space)])
        self._rank += 1
        self._settle(SEARCH_TOLERANCE)
        self._search(np.minimum(self._widths, self._rank), space)
        new = self._curves
        if len(new) >= self._rank and self._gain(old, new) > _DIRECTION_MARGIN:
            for _ in range(MOST_ROUNDS):  # Less noise may show weaker curves.
                count = len(self._curves)
                self._renew_noise()
                self._settle(SEARCH_TOLERANCE)
                self._search(np.minimum(self._widths, self._rank), self._space())
                if len(self._curves) <= count:
                    return True
            return True
        self._curves, self._rank = replace(old, sums=new.sums), old_rank
        return False

    def _gain(self, old: Curves, new: Curves) -> float:
        """In log marginal likelihood, less the cost of the new curves and of the direction."""
        energy, rank = new.directions[1][self._rank - 1], self._rank
        cost = sum(map(self._entry_cost, range(len(old), len(new))), 0.0)
        cost += float(direction_cost(len(self._response) - rank, energy))
        cost += float(direction_cost(len(new) - 1 if rank > 1 else 0, energy))
        return new.evidence - old.evidence - cost

    def _space(self) -> Floats:
        return self._curves.directions[0][:, : self._rank]

    def _moved(self, space: Floats) -> Floats:
        moved = self._space()
        return moved if moved.shape[1] == self._rank else space

    def _next_direction(self, space: Floats) -> Floats:
        """The best single term's direction outside `space`, pooled with the terms that agree."""
        outside = np.linalg.svd(space)[0][:, space.shape[1] :] if space.size else np.eye(len(space))
        groups = self._smooths(np.flatnonzero(self._widths), outside)
        best = -np.inf
        for _, smooths, gains in groups:
            vectors, values, _ = np.linalg.svd(smooths, full_matrices=False)
            pulls = excess_over_noise(values[:, 0] ** 2, gains, outside)
            if pulls.max() > best:
                best, direction = pulls.max(), vectors[pulls.argmax(), :, 0]
        for _ in range(4):
            pooled = 1e-9 * direction
            for _, smooths, gains in groups:
                along = direction @ smooths
                pulls = excess_over_noise((along**2).sum(axis=1), gains, outside[:, :1])
                pooled += np.einsum("tdc,tc->d", smooths[pulls > 2], along[pulls > 2])
            direction = pooled / np.linalg.norm(pooled)
        return outside @ direction[:, None]
