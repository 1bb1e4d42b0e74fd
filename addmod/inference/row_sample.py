"""Training rows for checks that cross-products cannot make. Of very many rows, a part will do."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from addmod.arrays import Floats, Ints
from addmod.engine.compress import Observations
from addmod.engine.posterior import Posterior, linearize, score_spread
from addmod.engine.reference import Reference
from addmod.families.base import Family
from addmod.terms.basis import Basis

MOST_ROWS = 50_000
_ROWS_AT_ONCE = 5000


@dataclass(frozen=True)
class RowSample:
    rows: Observations
    family: Family
    groups: Ints | None = None  # numbered from zero, and then no row is left out

    @property
    def group_count(self) -> int | None:
        return None if self.groups is None else int(self.groups.max()) + 1

    def linearize(self, reference: Reference) -> tuple[Floats, Floats]:
        """The working weights and working residuals at the reference fit."""
        basis, rows = reference.basis, self.rows
        blocks = basis.with_fixed(reference.refit.terms)
        eta = rows.offset + basis.values(blocks, reference.coefs[None], rows)[0]
        return linearize(self.family, rows.response[0], eta, rows.weights)

    def columns(self, basis: Basis, terms: Ints, some: Ints) -> Floats:
        """Of `terms` and the fixed block, on some rows. Other variables are not copied."""
        part, needed = basis.take(terms)
        rows = replace(self.rows, covariates=self.rows.covariates[needed]).take(some)
        return part.columns(np.arange(len(terms) + 1), rows)

    def score_spread(
        self, reference: Reference, columns_on: Callable[[Ints], Floats], posterior: Posterior
    ) -> Floats:
        """The covariance of the score of all training rows. `columns_on` takes some of these."""
        weights, residual = self.linearize(reference)
        total = np.zeros_like(posterior.covariance)
        for some in self._batches():
            columns = columns_on(some)
            groups = None if self.groups is None else self.groups[some]
            total += score_spread(posterior, columns, weights[some], residual[some], groups)
        return total * reference.problem.nobs / len(weights)

    def _batches(self) -> Iterator[Ints]:
        """No group is split."""
        count = len(self.rows.weights)
        groups = np.arange(count) if self.groups is None else self.groups
        batch = ((np.bincount(groups).cumsum() - 1) // _ROWS_AT_ONCE)[groups]
        return (np.flatnonzero(batch == each) for each in np.unique(batch))
