"""The nonparanormal graph: conditional independence among variables that need not be normal."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from addmod.copula.checks import check_no_sum
from addmod.copula.correlations import METHODS
from addmod.copula.estimate import LEAST_ROWS, CorrelationEstimate
from addmod.errors import OptionError, check_choice, check_count, check_flag, check_number
from addmod.models.graph import inputs
from addmod.models.graph.candidates import Candidates, GraphOptions
from addmod.models.graph.fitting import FitOptions, select_graph
from addmod.models.graph.grid import GRID_SIZE
from addmod.models.graph.groups import GroupResults, fit_groups
from addmod.models.graph.path import GraphPath
from addmod.models.graph.results import GraphResults, make_path, make_results
from addmod.models.graph.samples import read_frame, split_samples
from addmod.models.graph.training import Training
from addmod.runtime.parallel import limited_threads


class Graph:
    """A graph whose absent edges are conditional independences.

    Args:
        formula: The variables, as in `"~ ."` or `"~ a + b + c"`.
        data: A pandas, polars or Arrow table, or a dict of columns.
        method: The estimate of the correlations: `"spearman"`, `"kendall"`, `"truncated"`
            (Winsorised normal scores) or `"pearson"`, which assumes normal data.
        adjust: Covariates that the graph is conditional on, as in `"s(age) + gender"`.
        latent: The number of hidden common factors that the graph is conditional on.
        by: A column of groups. `fit` then gives a graph for each, and tests their differences.
        penalize_diagonal: Penalise the precision's diagonal too, as R's glasso and huge do.
        penalty: A symmetric matrix that multiplies lambda edge by edge.
        known: Pairs of variables whose edge is not penalised.
        forbidden: Pairs of variables that may have no edge.
        missing: `"pairwise"` correlates each pair on the rows that it shares; or `"drop"`, or
            `"raise"`.
        independent: Take the rows as independent, even if they repeat or look like time series.
        context: Functions and values that the formula may use.
    """

    def __init__(
        self,
        formula: str,
        data: Any,
        *,
        method: str = "spearman",
        adjust: str | None = None,
        latent: int = 0,
        by: str | None = None,
        penalize_diagonal: bool = False,
        penalty: Any = None,
        known: inputs.Pairs | None = None,
        forbidden: inputs.Pairs | None = None,
        missing: str = "pairwise",
        independent: bool = False,
        context: Any = None,
    ) -> None:
        check_choice("method", method, METHODS)
        check_choice("missing", missing, ("pairwise", "drop", "raise"))
        check_flag("independent", independent)
        adjusted = read_frame(formula, data, adjust, by, missing, context)
        names = adjusted.frame.variables.names
        options = _options(formula, names, penalty, known, forbidden, penalize_diagonal, latent)
        options = replace(options, adjust=adjusted.adjustment.text if adjusted.adjustment else None)
        self._by = by
        self._samples = split_samples(adjusted, data, by, options, method, independent)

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
        latent: int = 0,
        penalize_diagonal: bool = False,
        penalty: Any = None,
        known: inputs.Pairs | None = None,
        forbidden: inputs.Pairs | None = None,
    ) -> Graph:
        """A graph from a correlation matrix that was estimated on `nobs` rows.

        Without the rows there is no StARS, cross-validation, `stability`, `transform` or `logpdf`.
        """
        given, labels = inputs.read_correlation(matrix, names)
        estimate = CorrelationEstimate.from_matrix(
            given, check_count("nobs", nobs, least=LEAST_ROWS)
        )
        options = _options(None, labels, penalty, known, forbidden, penalize_diagonal, latent)
        model = cls.__new__(cls)
        model._by, model._samples = None, {None: Candidates(options, estimate)}
        return model

    def __repr__(self) -> str:
        groups = "" if self._by is None else f" in {len(self._samples)} groups"
        return f"<Graph of {len(self.names):,} variables on {self.nobs:,} rows{groups}>"

    @property
    def names(self) -> list[str]:
        """The variables."""
        return list(next(iter(self._samples.values())).options.names)

    @property
    def nobs(self) -> int:
        """The number of rows used."""
        return sum(sample.estimate.nobs for sample in self._samples.values())

    @property
    def method(self) -> str:
        """The estimate of the correlations."""
        return next(iter(self._samples.values())).estimate.method

    @property
    def correlation(self) -> pd.DataFrame:
        """The correlations by `method`, before any repair. With `by`, stacked group by group."""
        return self._labelled([sample.estimate.matrix() for sample in self._samples.values()])

    @property
    def latent_correlation(self) -> pd.DataFrame:
        """`correlation`, corrected for binary, ordinal and zero-inflated variables."""
        return self._labelled([sample.estimate.latent() for sample in self._samples.values()])

    def _labelled(self, matrices: list[np.ndarray]) -> pd.DataFrame:
        frames = [pd.DataFrame(matrix, self.names, self.names, copy=False) for matrix in matrices]
        return frames[0] if self._by is None else pd.concat(frames, keys=list(self._samples))

    def path(
        self,
        lams: Any = None,
        *,
        nlam: int = GRID_SIZE,
        min_ratio: float | None = None,
        tol: float | None = None,
    ) -> GraphPath[GraphResults]:
        """The graphical lasso at each lambda, with no selection.

        Args:
            lams: The lambdas, in any order. By default, `nlam` of them fall from the one that
                gives the empty graph to `min_ratio` times that.
            nlam: The size of the automatic grid.
            min_ratio: By default the grid ends where most new edges would be noise.
            tol: The largest violation of the optimality conditions. The default is 1e-8 up to
                200 variables, and 1e-3 beyond.
        """
        if self._by is not None:
            raise OptionError("With by=, each group has a path: see fit().graphs[level].path.")
        candidates = self._samples[None]
        if tol is not None:
            tol = check_number("tol", tol, 1e-12, 0.1)
        if min_ratio is not None:
            min_ratio = check_number("min_ratio", min_ratio, 0.0, 1.0, strict=True)
        nlam = check_count("nlam", nlam)
        grid = candidates.grid(nlam, min_ratio) if lams is None else inputs.read_lams(lams)
        return make_path(Training(self, candidates, candidates.path(grid, tol)))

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
    ) -> GraphResults | GroupResults:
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
            seed: For folds, subsamples and the permutations that compare groups.
            n_jobs: Cores for folds and subsamples; all by default. It does not change the result.
        """
        check_choice("criterion", criterion, ("ebic", "stars", "cv"))
        if lam is not None and (lams is not None or criterion != "ebic"):
            raise OptionError("lam leaves nothing to choose. Give it without criterion or lams.")
        samples = self._samples
        if (
            isinstance(lam, list | np.ndarray | pd.DataFrame)
            and np.ndim(np.array(lam, object)) == 2
        ):
            samples, lam = {key: _penalised(each, lam) for key, each in samples.items()}, 1.0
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
        with limited_threads(n_jobs):
            fits = {key: self._fit_sample(each, options) for key, each in samples.items()}
            return fits[None] if self._by is None else fit_groups(self._by, fits, options.seed)

    def _fit_sample(self, candidates: Candidates, options: FitOptions) -> GraphResults:
        if options.lam is None:
            check_no_sum(candidates.estimate.values, candidates.options.names)
        selected = select_graph(candidates, options)
        choice = selected.choice
        training = Training(self, candidates, selected.solutions, choice.risk, selected.refined)
        return make_results(training, selected.solution, choice)


def _options(
    formula: str | None,
    names: tuple[str, ...],
    penalty: Any,
    known: inputs.Pairs | None,
    forbidden: inputs.Pairs | None,
    penalize_diagonal: bool,
    latent: int,
) -> GraphOptions:
    size, latent = len(names), check_count("latent", latent, least=0)
    if latent and (latent >= size or (size - latent) ** 2 <= size + latent):  # Ledermann's bound
        raise OptionError(
            f"latent={latent} would explain any correlations among {size} variables, and leave "
            "nothing for edges. Use fewer factors."
        )
    weights = inputs.edge_weights(names, penalty, known, forbidden)
    diagonal = check_flag("penalize_diagonal", penalize_diagonal)
    return GraphOptions(formula, names, weights, diagonal, latent)


def _penalised(candidates: Candidates, matrix: Any) -> Candidates:
    options = candidates.options
    weights = inputs.with_penalties(options.weights, matrix, options.names)
    return replace(candidates, options=replace(options, weights=weights))


def graph(formula: str, data: Any, **options: Any) -> Graph:
    """A nonparanormal graph of the variables in `formula`. `Graph` lists the options."""
    return Graph(formula, data, **options)
