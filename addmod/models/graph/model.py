"""The nonparanormal graph: conditional independence among variables that need not be normal."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from addmod.arrays import Floats
from addmod.copula.correlations import METHODS, estimate_correlation, shared_counts
from addmod.copula.margins import Margins, fit_margins
from addmod.copula.repair import Repaired, repair, repaired_correlation
from addmod.errors import OptionError, check_choice, check_count, check_flag, check_number
from addmod.formula import build_frame
from addmod.models.graph import inputs
from addmod.models.graph.candidates import Candidates
from addmod.models.graph.components import NO_WEIGHTS
from addmod.models.graph.fitting import FitOptions, select_graph
from addmod.models.graph.glasso import GlassoProblem
from addmod.models.graph.grid import GRID_SIZE
from addmod.models.graph.record import GraphSource

if TYPE_CHECKING:
    from addmod.formula import DesignFrame
    from addmod.models.graph.path import GraphPath
    from addmod.models.graph.results import GraphResults


class Graph:
    """A graph whose absent edges are conditional independences.

    Args:
        formula: The variables, as in `"~ ."` or `"~ a + b + c"`.
        data: A pandas, polars or Arrow table, or a dict of columns.
        method: The estimate of the correlations: `"spearman"`, `"kendall"`, `"truncated"`
            (Winsorised normal scores) or `"pearson"`, which assumes normal data.
        penalize_diagonal: Penalise the precision's diagonal too, as R's glasso and huge do.
        penalty: A symmetric matrix that multiplies lambda edge by edge.
        known: Pairs of variables whose edge is not penalised.
        forbidden: Pairs of variables that may have no edge.
        missing: `"pairwise"` correlates each pair on the rows that it shares; or `"drop"`, or
            `"raise"`.
        context: Functions and values that the formula may use.
    """

    def __init__(
        self,
        formula: str,
        data: Any,
        *,
        method: str = "spearman",
        penalize_diagonal: bool = False,
        penalty: Any = None,
        known: inputs.Pairs | None = None,
        forbidden: inputs.Pairs | None = None,
        missing: str = "pairwise",
        context: Any = None,
    ) -> None:
        check_choice("method", method, METHODS)
        check_choice("missing", missing, ("pairwise", "drop", "raise"))
        frame = build_frame(formula, data, model="graph", missing=missing, context=context)
        names = frame.variables.names
        inputs.check_size(len(names))
        inputs.check_observations(frame.covariates, names)
        self._frame: DesignFrame | None = frame
        self._given: Floats | None = None
        self._set_up(names, frame.nobs, method, penalize_diagonal)
        self._weights = inputs.edge_weights(names, penalty, known, forbidden)

    @classmethod
    def from_formula(cls, formula: str, data: Any, **options: Any) -> Graph:
        """The constructor, under statsmodels' name for it."""
        return cls(formula, data, **options)

    @classmethod
    def from_correlation(
        cls,
        matrix: Any,
        nobs: int,
        *,
        names: Sequence[str] | None = None,
        penalize_diagonal: bool = False,
        penalty: Any = None,
        known: inputs.Pairs | None = None,
        forbidden: inputs.Pairs | None = None,
    ) -> Graph:
        """A graph from a correlation matrix that was estimated on `nobs` rows.

        Without the rows there is no StARS, cross-validation, `transform` or `logpdf`.
        """
        model = cls.__new__(cls)
        model._frame = None
        model._given, labels = inputs.read_correlation(matrix, names)
        nobs = check_count("nobs", nobs, least=inputs.LEAST_ROWS)
        model._set_up(labels, nobs, "given", penalize_diagonal)
        model._weights = inputs.edge_weights(labels, penalty, known, forbidden)
        return model

    def _set_up(self, names: tuple[str, ...], nobs: int, method: str, diagonal: bool) -> None:
        self._names, self._nobs, self._method = names, nobs, method
        self._penalize_diagonal = check_flag("penalize_diagonal", diagonal)

    def __repr__(self) -> str:
        return f"<Graph of {len(self._names):,} variables on {self._nobs:,} rows>"

    @property
    def names(self) -> list[str]:
        """The variables."""
        return list(self._names)

    @property
    def nobs(self) -> int:
        """The number of rows used."""
        return self._nobs

    @property
    def method(self) -> str:
        """The estimate of the correlations."""
        return self._method

    @property
    def correlation(self) -> pd.DataFrame:
        """The estimated correlation matrix, before any repair."""
        if self._frame is None:
            matrix = np.array(self._given)
        else:
            matrix = estimate_correlation(self._frame.covariates, self._method)
        return pd.DataFrame(matrix, self.names, self.names, copy=False)

    def path(
        self,
        lams: Any = None,
        *,
        nlam: int = GRID_SIZE,
        min_ratio: float | None = None,
        tol: float | None = None,
    ) -> GraphPath:
        """The graphical lasso at each lambda, with no selection.

        Args:
            lams: The lambdas, in any order. By default, `nlam` of them fall from the one that
                gives the empty graph to `min_ratio` times that.
            nlam: The size of the automatic grid.
            min_ratio: By default the grid ends where most new edges would be noise.
            tol: The largest violation of the optimality conditions. The default is 1e-8 up to
                200 variables, and 1e-3 beyond.
        """
        candidates = self._candidates(self._weights)
        if tol is not None:
            tol = check_number("tol", tol, 1e-12, 0.1)
        if lams is not None:
            return candidates.path(inputs.read_lams(lams), tol)
        if min_ratio is not None:
            min_ratio = check_number("min_ratio", min_ratio, 0.0, 1.0, strict=True)
        return candidates.path(candidates.grid(check_count("nlam", nlam), min_ratio), tol)

    def fit(
        self,
        lam: Any = None,
        *,
        criterion: str = "ebic",
        refine: bool | None = None,
        gamma: float | None = None,
        lams: Any = None,
        folds: Any = 5,
        subsamples: int = 20,
        cutoff: float = 0.05,
        seed: int = 0,
        n_jobs: int | None = None,
    ) -> GraphResults:
        """Estimate the graph. `fit()` is recommended; `fit(lam=...)` is the plain graphical lasso.

        Args:
            lam: A penalty, or a matrix of them. By default `criterion` chooses it.
            criterion: `"ebic"` (on the refitted likelihood), `"stars"` or `"cv"`.
            refine: Add and drop single edges while the extended BIC falls, and return the
                unpenalised fit on that graph. The default only when `"ebic"` chooses lambda.
            gamma: The extended BIC's weight on the number of variables. By default lambda is
                chosen at 0.5, and refining takes the gamma with the fewest expected wrong edges.
            lams: The lambdas to choose among, in place of the automatic grid.
            folds: For `"cv"`: a count, a column of group labels, or a scikit-learn splitter.
            subsamples: For `"stars"`: how many to draw.
            cutoff: For `"stars"`: the greatest instability. 0.05 here is huge's 0.1.
            seed: For folds and subsamples.
            n_jobs: Cores for folds and subsamples; all by default. It does not change the result.
        """
        check_choice("criterion", criterion, ("ebic", "stars", "cv"))
        if lam is not None and (lams is not None or criterion != "ebic"):
            raise OptionError("lam leaves nothing to choose. Give it without criterion or lams.")
        weights = self._weights
        if (
            isinstance(lam, list | np.ndarray | pd.DataFrame)
            and np.ndim(np.array(lam, object)) == 2
        ):
            weights, lam = self._with_penalties(lam), 1.0
        default = lam is None and criterion == "ebic"
        options = FitOptions(
            lam=None if lam is None else check_number("lam", lam, 0.0),
            criterion=criterion,
            refine=default if refine is None else check_flag("refine", refine),
            gamma=None if gamma is None else check_number("gamma", gamma, 0.0),
            lams=None if lams is None else inputs.read_lams(lams),
            folds=folds,
            subsamples=check_count("subsamples", subsamples, least=2),
            cutoff=check_number("cutoff", cutoff, 0.0, 0.5, strict=True),
            seed=check_count("seed", seed, least=0),
            n_jobs=n_jobs,
        )
        return select_graph(self._candidates(weights), options)

    def _under(self, method: str) -> Graph:
        """The same data under another estimate of the correlations."""
        model = Graph.__new__(Graph)
        model._frame, model._given, model._weights = self._frame, None, self._weights
        model._set_up(self._names, self._nobs, method, self._penalize_diagonal)
        return model

    def _with_penalties(self, matrix: Any) -> Floats:
        penalties = inputs.read_penalties(matrix, self._names, "lam")
        if len(self._weights):
            fixed = (self._weights == 0) | np.isinf(self._weights)
            penalties = np.where(
                fixed, self._weights, penalties * np.where(fixed, 1, self._weights)
            )
        return penalties

    @cached_property
    def _repaired(self) -> Repaired:
        if self._frame is None:
            return repair(np.asarray(self._given), self._nobs)
        return repaired_correlation(self._frame.covariates, self._method)

    @cached_property
    def _margins(self) -> Margins | None:
        return fit_margins(self._frame.covariates, self._method) if self._frame else None

    def _candidates(self, weights: Floats) -> Candidates:
        frame, shared = self._frame, NO_WEIGHTS
        pair_nobs, least = float(self._nobs), self._nobs
        if frame is not None and np.isnan(frame.covariates).any():
            shared = shared_counts(frame.covariates)
            counts = shared[~np.tri(len(shared), dtype=bool)]
            pair_nobs, least = max(float(counts.mean()), inputs.LEAST_ROWS), int(counts.min())
            if least < inputs.LEAST_ROWS:  # Nothing is known of such a pair, not even a zero.
                given = weights if len(weights) else 1.0
                weights = np.where(shared < inputs.LEAST_ROWS, np.inf, given)
        source = GraphSource(
            formula=frame.formula if frame else None,
            names=self._names,
            method=self._method,
            nobs=self._nobs,
            pair_nobs=pair_nobs,
            least_pair_nobs=least,
            dropped=dict(frame.dropped) if frame else {},
            repair=self._repaired.change,
            penalize_diagonal=self._penalize_diagonal,
            known=int(np.triu(weights == 0, 1).sum()),
            forbidden=int(np.triu(np.isinf(weights), 1).sum()),
        )
        problem = GlassoProblem(self._repaired.matrix, weights, self._penalize_diagonal)
        return Candidates(self, source, problem, shared)


def graph(formula: str, data: Any, **options: Any) -> Graph:
    """A nonparanormal graph of the variables in `formula`. `Graph` lists the options."""
    return Graph(formula, data, **options)
