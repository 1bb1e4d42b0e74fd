"""One graph problem with its labels: what a path, a fit and its tests all draw on."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from addmod.arrays import Floats, Ints
from addmod.copula.estimate import LEAST_ROWS, CorrelationEstimate
from addmod.copula.repair import Repaired
from addmod.errors import DataError, warn_unconverged
from addmod.formula import DesignFrame
from addmod.models.graph.ebic import log_likelihood
from addmod.models.graph.glasso import (
    FIT_TOLERANCE,
    PATH_TOLERANCE,
    GlassoProblem,
    GlassoSolution,
    glasso_path,
)
from addmod.models.graph.grid import GRID_SIZE, automatic_lams
from addmod.models.graph.record import GraphEstimate, GraphSource
from addmod.models.graph.search import EdgeSearch
from addmod.models.graph.stepwise import Refined, Stepwise
from addmod.models.graph.target import Target
from addmod.runtime.progress import progress

_MOST_NODES_TIGHT = 200


@dataclass(frozen=True, eq=False)
class GraphOptions:
    """What the user says of the graph, apart from the data."""

    formula: str | None
    names: tuple[str, ...]
    weights: Floats  # on lambda: 0 for a known edge, inf for a forbidden one; empty if all are 1
    penalize_diagonal: bool
    latent: int
    adjust: str | None = None


@dataclass(frozen=True, eq=False)
class Candidates:
    options: GraphOptions
    estimate: CorrelationEstimate
    frame: DesignFrame | None = None
    serial: float = 0.0

    def take(self, rows: Ints) -> Candidates:
        """The same problem on some of the rows."""
        return replace(self, estimate=self.estimate.take(rows), frame=None)

    @cached_property
    def weights(self) -> Floats:
        """Nothing is known of a pair that shares next to no rows, so it is forbidden too."""
        given, shared = self.options.weights, self.estimate.shared
        if shared is None or shared.min() >= LEAST_ROWS:
            return given
        apart = (shared < LEAST_ROWS) & ~np.eye(len(shared), dtype=bool)
        return np.where(apart, np.inf, given if len(given) else 1.0)

    @cached_property
    def source(self) -> GraphSource:
        options, estimate = self.options, self.estimate
        has_gaps = estimate.shared is not None
        return GraphSource(
            formula=options.formula,
            names=options.names,
            method=estimate.method,
            nobs=estimate.nobs,
            pair_nobs=estimate.pair_nobs + estimate.covariate_count,
            least_pair_nobs=int(estimate.counts.min() if has_gaps else estimate.nobs),
            dropped=dict(self.frame.dropped) if self.frame else {},
            repair=estimate.repaired.change,
            penalize_diagonal=options.penalize_diagonal,
            known=int(np.triu(self.weights == 0, 1).sum()),
            forbidden=int(np.triu(np.isinf(self.weights), 1).sum()),
            adjust=options.adjust,
            latent=options.latent,
            coarse=int(estimate.coarse.sum()),
            notes=self.frame.notes if self.frame else (),
            serial=self.serial,
        )

    @cached_property
    def target(self) -> Target:
        """The lasso's matrix. Hidden factors leave it as they do in ordinary factor analysis."""
        return Target(self.estimate.repaired, factors=self.options.latent)

    @cached_property
    def problem(self) -> GlassoProblem:
        return GlassoProblem(self.target.matrix, self.weights, self.options.penalize_diagonal)

    @cached_property
    def stepwise(self) -> Stepwise:
        return Stepwise(
            self.estimate, self.weights, self.options.latent, self.problem.linkage.order
        )

    def grid(self, count: int = GRID_SIZE, min_ratio: float | None = None) -> Floats:
        size, nobs = self.estimate.size, self.estimate.pair_nobs
        return automatic_lams(self.problem.linkage.largest_lam, size, nobs, count, min_ratio)

    def solve(self, lams: Sequence[float] | Floats, tol: float) -> Iterator[GlassoSolution]:
        if min(lams) == 0 and self.estimate.repaired.singular and not len(self.weights):
            raise DataError("The correlation matrix is singular, so lam must be above 0.")
        path = glasso_path(self.problem, lams, tol)
        return progress(path, "Graphical lasso", len(lams))

    @property
    def tolerance(self) -> float:
        return FIT_TOLERANCE if self.estimate.size <= _MOST_NODES_TIGHT else PATH_TOLERANCE

    def path(self, lams: Floats, tol: float | None) -> list[GlassoSolution]:
        solutions = list(self.solve(lams, tol or self.tolerance))
        _warn_if_unconverged(max(solutions, key=lambda solution: solution.residual))
        return solutions

    def search(self, *, rough: bool = False) -> EdgeSearch:
        """What refits the lasso's graphs on the lasso's own matrix."""
        matrix = Repaired(self.problem.correlation, self.estimate.repaired.singular)
        return self.stepwise.search(Target(matrix), rough=rough)

    def summarise(self, solution: GlassoSolution, refined: Refined | None) -> GraphEstimate:
        precision = solution.precision
        log_determinant = precision.log_determinant()
        if np.isnan(log_determinant):
            raise DataError(
                f"No positive definite precision matrix was found at lam={solution.lam:g}, as the "
                "correlations are nearly singular. Raise lam."
            )
        _warn_if_unconverged(solution)
        if refined and refined.cut_short:
            warn_unconverged(
                "The search for edges reached its limit on work while it was still improving. "
                "Keep fewer variables, or give a larger gamma."
            )
        target = refined.target if refined else self.target
        loss = precision.trace_with(target.matrix) - log_determinant
        return GraphEstimate(
            lam=solution.lam,
            precision=precision,
            variances=self.problem.variances(0.0 if refined else solution.lam),
            log_determinant=log_determinant,
            loglik=log_likelihood(loss, precision.size, self.estimate.pair_nobs),
            residual=solution.residual,
            converged=solution.converged,
            loadings=target.loadings if self.options.latent else None,
        )


def _warn_if_unconverged(solution: GlassoSolution) -> None:
    if not solution.converged:
        warn_unconverged(
            f"The graph at lam={solution.lam:g} stopped at an optimality residual of "
            f"{solution.residual:.1e}. Raise lam, or leave out variables that nearly repeat others."
        )
