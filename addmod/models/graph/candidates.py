"""One graphical lasso problem with its labels: what a path and a fit both draw on."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from addmod.arrays import Floats, Ints
from addmod.copula.coarse import is_coarse, spurious_edges
from addmod.copula.completion import Completion
from addmod.copula.correlations import tie_inflation
from addmod.copula.ranks import midranks
from addmod.errors import DataError, warn_unconverged
from addmod.models.graph.components import Linkage, link_nodes
from addmod.models.graph.ebic import log_likelihood
from addmod.models.graph.glasso import (
    FIT_TOLERANCE,
    PATH_TOLERANCE,
    GlassoProblem,
    GlassoSolution,
    glasso_path,
)
from addmod.models.graph.grid import GRID_SIZE, automatic_lams
from addmod.models.graph.path import GraphPath
from addmod.models.graph.record import GraphChoice, GraphEstimate, GraphSource
from addmod.models.graph.results import GraphResults
from addmod.models.graph.search import EdgeSearch, Evidence, price_scales
from addmod.runtime.progress import progress

if TYPE_CHECKING:
    from addmod.models.graph.model import Graph

_MOST_NODES_TIGHT = 200


@dataclass(frozen=True, eq=False)
class Candidates:
    model: Graph
    source: GraphSource
    problem: GlassoProblem
    shared: Floats  # rows behind each correlation; empty if no value is missing

    @cached_property
    def linkage(self) -> Linkage:
        return link_nodes(self.problem.correlation, self.problem.weights)

    def grid(self, count: int = GRID_SIZE, min_ratio: float | None = None) -> Floats:
        size, nobs = len(self.source.names), self.source.pair_nobs
        return automatic_lams(self.linkage.largest_lam, size, nobs, count, min_ratio)

    def solve(self, lams: Sequence[float] | Floats, tol: float) -> Iterator[GlassoSolution]:
        if min(lams) == 0 and self.model._repaired.singular and not len(self.problem.weights):
            raise DataError("The correlation matrix is singular, so lam must be above 0.")
        path = glasso_path(self.problem, lams, tol=tol, linkage=self.linkage)
        return progress(path, "Graphical lasso", len(lams))

    @property
    def tolerance(self) -> float:
        return FIT_TOLERANCE if len(self.source.names) <= _MOST_NODES_TIGHT else PATH_TOLERANCE

    def path(self, lams: Floats, tol: float | None) -> GraphPath:
        solutions = list(self.solve(lams, tol or self.tolerance))
        _warn_if_unconverged(max(solutions, key=lambda solution: solution.residual))
        return GraphPath(self, solutions)

    def search(self, *, rough: bool = False) -> EdgeSearch:
        frame, method, nobs = self.model._frame, self.source.method, self.source.pair_nobs
        counts, completion = self.shared, None
        if frame is not None and len(counts):
            completion = Completion(frame.covariates, method)
        if frame is not None and method == "kendall":
            inflation = tie_inflation(frame.covariates)
            if (inflation != 1).any():
                counts = (counts if len(counts) else nobs) / np.outer(inflation, inflation)
        scales = price_scales(self.problem.weights, counts, nobs)
        evidence = Evidence(nobs, self.model._repaired.singular, completion, scales)
        return EdgeSearch(self.problem, self.linkage.order, evidence, rough=rough)

    @cached_property
    def by_spearman(self) -> Candidates | None:
        """The same problem under Spearman's correlations, if some variable has heavy ties.

        With such ties, the errors in Kendall's do not cancel in a partial correlation.
        """
        frame = self.model._frame
        if frame is None or self.source.method == "pearson":
            return None
        if not is_coarse(frame.covariates).any():
            return None
        if self.source.method == "spearman":
            return self
        return self.model._under("spearman")._candidates(self.problem.weights)

    def firm_edges(self, edges: Ints) -> Ints:
        """Those that are known, or that the coarseness of the variables does not explain."""
        if self.by_spearman is None or self.model._frame is None:
            return edges
        ranks, spearman = midranks(self.model._frame.covariates), self.by_spearman.problem
        spurious = spurious_edges(ranks, spearman.correlation, edges, self.source.pair_nobs)
        if len(self.problem.weights):
            spurious &= self.problem.weights.ravel()[edges] != 0
        return edges[~spurious]

    def results(
        self, solution: GlassoSolution, choice: GraphChoice, path: GraphPath
    ) -> GraphResults:
        precision = solution.precision
        log_determinant = precision.log_determinant()
        if np.isnan(log_determinant):
            raise DataError(
                f"No positive definite precision matrix was found at lam={solution.lam:g}, as the "
                "correlations are nearly singular. Raise lam."
            )
        _warn_if_unconverged(solution)
        loss = precision.trace_with(self.problem.correlation) - log_determinant
        estimate = GraphEstimate(
            lam=solution.lam,
            precision=precision,
            variances=self.problem.variances(solution.lam if choice.search is None else 0.0),
            log_determinant=log_determinant,
            loglik=log_likelihood(loss, precision.size, self.source.pair_nobs),
            residual=solution.residual,
            converged=solution.converged,
        )
        frame = self.model._frame
        encoder = frame.encoder if frame else None
        variables = frame.variables if frame else None
        return GraphResults(self.source, choice, estimate, None, encoder, variables, path)


def _warn_if_unconverged(solution: GlassoSolution) -> None:
    if not solution.converged:
        warn_unconverged(
            f"The graph at lam={solution.lam:g} stopped at an optimality residual of "
            f"{solution.residual:.1e}. Raise lam, or leave out variables that nearly repeat others."
        )
