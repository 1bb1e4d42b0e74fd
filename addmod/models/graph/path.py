"""The graphical lasso's solutions along a grid of lambdas."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Generic, TypeVar

import numpy as np
import pandas as pd

from addmod.errors import check_number
from addmod.models.graph.candidates import Candidates
from addmod.models.graph.ebic import PATH_GAMMA, score_path
from addmod.models.graph.glasso import FIT_TOLERANCE, GlassoSolution
from addmod.models.graph.plots import plot_path

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Fitted = TypeVar("Fitted")


class GraphPath(Generic[Fitted]):
    """Sparse precision matrices, from the largest lambda to the smallest."""

    def __init__(
        self,
        candidates: Candidates,
        solutions: Sequence[GlassoSolution],
        risk: pd.DataFrame | None,
        results_at: Callable[[GlassoSolution], Fitted],
    ) -> None:
        self._results_at = results_at
        self._candidates, self._solutions, self._given_risk = candidates, solutions, risk

    def __len__(self) -> int:
        return len(self._solutions)

    def __repr__(self) -> str:
        first, last = self._solutions[0].lam, self._solutions[-1].lam
        return f"<GraphPath of {len(self)} lambdas from {first:.4g} to {last:.4g}>"

    @property
    def lams(self) -> pd.Index:
        """The lambdas, decreasing."""
        return pd.Index([solution.lam for solution in self._solutions], name="lam")

    @property
    def n_edges(self) -> pd.Series:
        """The number of edges at each lambda."""
        counts = [len(solution.precision.edges) for solution in self._solutions]
        return pd.Series(counts, self.lams, name="edges")

    @property
    def residuals(self) -> pd.Series:
        """A bound on the violation of the optimality conditions at each lambda."""
        return pd.Series([each.residual for each in self._solutions], self.lams, name="residual")

    @property
    def risk(self) -> pd.DataFrame:
        """A row for each lambda: its edges, and the criterion. By default, the refitted EBIC."""
        return self._risk.copy()

    @cached_property
    def _risk(self) -> pd.DataFrame:
        if self._given_risk is not None:
            return self._given_risk
        scored = score_path(self._solutions, self._candidates.search(), PATH_GAMMA, least=len(self))
        return self.n_edges.to_frame().assign(loglik=scored.loglik, ebic=scored.ebic)

    @property
    def partial_correlations(self) -> pd.DataFrame:
        """A row for each lambda, and a column for each edge that is ever present."""
        precisions = [solution.precision for solution in self._solutions]
        edges = np.unique(np.concatenate([precision.edges for precision in precisions]))
        table = np.zeros((len(self), len(edges)))
        for row, precision in zip(table, precisions, strict=True):
            row[np.searchsorted(edges, precision.edges)] = precision.partial_correlations
        names = pd.Index(self._candidates.source.names)
        ends = [names[end] for end in np.divmod(edges, len(names))]
        columns = pd.MultiIndex.from_arrays(ends, names=["source", "target"])
        return pd.DataFrame(table, self.lams, columns)

    def at(self, lam: float) -> Fitted:
        """The results at `lam`, which is solved afresh if it is not on the grid."""
        lam = check_number("lam", lam, 0.0)
        near = np.flatnonzero(np.isclose(self.lams, lam, rtol=1e-12, atol=0))
        if len(near):
            solution = self._solutions[near[0]]
        else:
            (solution,) = self._candidates.solve([lam], FIT_TOLERANCE)
        return self._results_at(solution)

    def plot(self, *, ax: Axes | None = None) -> Figure:
        """Draw `partial_correlations` against lambda."""
        return plot_path(self.partial_correlations, ax)
