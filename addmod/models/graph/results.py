"""A fitted graph."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from addmod.arrays import Floats, Ints
from addmod.copula.margins import Margins
from addmod.errors import DataError, OptionError, check_count, check_flag, check_number
from addmod.limits import check_memory
from addmod.models.base import Results
from addmod.models.graph import network, plots, tables, text
from addmod.models.graph.distribution import JointNormal
from addmod.models.graph.glasso import GlassoSolution
from addmod.models.graph.layout import layout_nodes
from addmod.models.graph.path import GraphPath
from addmod.models.graph.record import GraphChoice, GraphRecords
from addmod.models.graph.stability import GraphStability, assess_stability
from addmod.models.graph.training import Training

if TYPE_CHECKING:
    import networkx as nx
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from addmod.report.methods import Methods
    from addmod.report.tables import Description, Table

_MOST_PANELS = 12
_LEAST_ROWS_FOR_TESTS = 20


class GraphResults(Results):
    """The edges of a graph, their partial correlations, and the distribution that they define."""

    kind = "graph"

    def __init__(self, records: GraphRecords, training: Training | None = None) -> None:
        self._records, self._training = records, training
        self._source, self._choice = records.source, records.choice
        self._estimate = records.estimate
        self._precision, self._variables = records.estimate.precision, records.variables
        self._names = pd.Index(records.source.names)

    def __repr__(self) -> str:
        return f"<GraphResults: {self.n_edges:,} edges among {len(self._names):,} variables>"

    @property
    def lam(self) -> float:
        """The penalty. After refining, that of the graph from which the search started."""
        return self._estimate.lam

    @property
    def gamma(self) -> float | None:
        """The gamma of the extended BIC that settled the edges, if one did."""
        return self._choice.gamma

    @property
    def nobs(self) -> int:
        """The number of rows used."""
        return self._source.nobs

    @property
    def converged(self) -> bool:
        """Whether the solver met its tolerance, and any search for edges came to its end."""
        return self._records.converged

    @property
    def llf(self) -> float:
        """The Gaussian log-likelihood of the correlation matrix."""
        return self._estimate.loglik

    @property
    def repair(self) -> float:
        """The largest change to a correlation in making the matrix positive semidefinite."""
        return self._source.repair

    @property
    def n_edges(self) -> int:
        """The number of edges."""
        return len(self._precision.edges)

    @property
    def path(self) -> GraphPath[GraphResults]:
        """The graphical lasso at each lambda that was tried. A saved file does not hold it."""
        return make_path(self._fitted(AttributeError))

    @property
    def model(self) -> Any:
        """The `Graph` that was fitted. A saved file does not hold it."""
        return self._fitted(AttributeError).model

    @property
    def training(self) -> Training | None:
        """The rows and the problem behind the fit, or None once it is loaded from a file."""
        return self._training

    @property
    def records(self) -> GraphRecords:
        """What `save` writes."""
        return replace(self._records, margins=self._margins)

    @property
    def risk(self) -> pd.DataFrame:
        """A row for each lambda that was tried, with its edges and the criterion."""
        if self._choice.risk is not None:
            return self._choice.risk.copy()
        return pd.DataFrame({"edges": [self.n_edges]}, pd.Index([self.lam], name="lam"))

    @property
    def search(self) -> pd.DataFrame | None:
        """After refining, a row for each gamma: its edges, and the false edges to be expected."""
        return None if self._choice.search is None else self._choice.search.copy()

    @property
    def precision(self) -> pd.DataFrame:
        """The inverse correlation matrix of the normal scores: symmetric and positive definite."""
        return pd.DataFrame(
            self._precision.dense(), self._names.copy(), self._names.copy(), copy=False
        )

    @property
    def partial_correlation(self) -> pd.DataFrame:
        """The correlation of each pair given all other variables, with 1 on the diagonal."""
        matrix = np.eye(len(self._names))
        first, second = self._precision.ends
        matrix[first, second] = matrix[second, first] = self._precision.partial_correlations
        return pd.DataFrame(matrix, self._names.copy(), self._names.copy(), copy=False)

    @property
    def edges(self) -> pd.DataFrame:
        """`source`, `target` and `partial_correlation`, strongest first. StARS adds `stability`."""
        partial = self._precision.partial_correlations
        table = tables.pair_labels(self._names, *self._precision.ends)
        table["partial_correlation"] = partial
        if self._choice.stability is not None:
            table["stability"] = self._choice.stability
        return tables.sort_rows(table, -np.abs(partial))

    @property
    def nodes(self) -> pd.DataFrame:
        """Each variable's `degree`, `strength`, `expected_influence` and `predictability`.

        The middle two sum its weights, without and with their signs. The last is the share of its
        latent variance that its neighbours explain.
        """
        explained = 1 - 1 / (self._precision.diagonal * self._estimate.variances)
        columns = {
            "degree": self._precision.degree,
            **dict(zip(tables.CENTRALITIES, tables.weight_sums(self._precision))),
            "predictability": np.maximum(explained, 0.0),
        }
        return pd.DataFrame(columns, self._names.rename("variable"))

    @property
    def loadings(self) -> pd.DataFrame:
        """Each variable's correlation with each hidden factor of `latent=`."""
        loadings = self._estimate.loadings
        factors = [f"factor {number + 1}" for number in range(self._source.latent)]
        return pd.DataFrame(loadings, self._names.rename("variable"), factors, float, copy=True)

    def centralities(self) -> pd.DataFrame:
        """`nodes` with `closeness` and `betweenness`, for which an edge is 1 / |weight| long."""
        by_paths = tables.path_centralities(self._precision)
        return self.nodes.assign(**dict(zip(tables.CENTRALITIES[2:], by_paths)))

    def inference(self, *, alpha: float = 0.05) -> pd.DataFrame:
        """An estimate, an interval and a test for every pair, whether or not it has an edge.

        `lower` and `upper` have the level 1 - `alpha`. `unadjusted` tests one pair, and `pvalue`
        is adjusted over all pairs by Holm's method. The estimates do not take absent edges to be
        zero, and so differ a little from those in `edges`.
        """
        alpha = check_number("alpha", alpha, 0.0, 1.0, strict=True)
        if self._estimate.is_ambiguous:
            raise OptionError(
                f"Among {len(self._names)} variables, {self.n_edges} edges cannot be told well "
                "enough from the hidden factors to test them. Add variables, or lower latent=."
            )
        if self.nobs < _LEAST_ROWS_FOR_TESTS:
            raise DataError(f"Tests need {_LEAST_ROWS_FOR_TESTS} rows, and there are {self.nobs}.")
        size = len(self._names)
        check_memory(100 * size**2, f"Tests among {size:,} variables", "Keep fewer variables.")
        return tables.inference_table(self._names, self._fitted(OptionError).pairs, alpha)

    def stability(
        self,
        *,
        subsamples: int = 500,
        alpha: float = 0.05,
        seed: int = 0,
        n_jobs: int | None = None,
    ) -> GraphStability:
        """How often each edge is chosen, and how firm the centralities are.

        Args:
            subsamples: The number of fits. Half of them are on halves of the rows, and the others
                drop from 5% to 75% of the rows.
            alpha: One less the level of the centralities' intervals.
            seed: For the subsamples.
            n_jobs: Cores to use; all by default. It does not change the result.
        """
        training = self._fitted(OptionError)
        candidates = training.candidates
        if not candidates.estimate.has_rows:
            raise OptionError("stability() resamples rows. Give am.graph the observations.")
        refined = None if self._choice.search is None else training.refined
        return assess_stability(
            candidates,
            refined or self.lam,
            self._precision,
            self.nodes["predictability"],
            subsamples=check_count("subsamples", subsamples, least=20),
            alpha=check_number("alpha", alpha, 0.0, 1.0, strict=True),
            seed=check_count("seed", seed, least=0),
            n_jobs=n_jobs,
        )

    def transform(self, data: Any) -> pd.DataFrame:
        """The normal score of each value. A missing value stays missing."""
        index, scores, _ = self._scores(data)
        return pd.DataFrame(scores.T, index, self._names.copy())

    def logpdf(self, data: Any) -> pd.Series:
        """The log density of each row, in the variables' own units; NaN if a value is missing."""
        index, scores, log_slopes = self._scores(data)
        density = self._joint.logpdf(scores) + log_slopes.sum(axis=0)
        return pd.Series(density, index, name="logpdf")

    def sample(self, n: int, *, seed: int = 0) -> pd.DataFrame:
        """`n` rows from the fitted distribution. From a correlation matrix, they are normal."""
        n, size = check_count("n", n, least=0), len(self._names)
        check_memory(
            32 * n * size, f"A sample of {n:,} rows", "Draw it in parts, with other seeds."
        )
        noise = np.random.default_rng(check_count("seed", seed, least=0)).standard_normal((n, size))
        scores = self._joint.correlate(noise.T)
        values = scores if self._margins is None else self._margins.values(scores)
        return pd.DataFrame(
            {name: self._display(j, values[j]) for j, name in enumerate(self._names)}
        )

    def transformations(self, variables: str | Sequence[str] | None = None) -> pd.DataFrame:
        """Points on each variable's map to normal scores: `variable`, `value` and `score`."""
        positions = self._positions(variables)
        return tables.curve_table(self._names[positions], self._fitted_margins().take(positions))

    def difference(self, other: GraphResults, *, test: bool = True) -> pd.DataFrame:
        """The edges of two graphs, with `status` "both", "first" (this one) or "second".

        If the graphs come from different rows, chance alone gives each some edges of its own. Such
        an edge is then listed only if its `pvalue`, adjusted over all pairs, is under 0.05.
        `test=False` lists them all. To compare groups, prefer `am.graph(..., by=)`.
        """
        if not isinstance(other, GraphResults):
            raise OptionError(f"difference takes a fitted graph, not a {type(other).__name__}.")
        names = self._union(other)
        table = tables.difference_table(self.edges, other.edges, names)
        if not check_flag("test", test) or (table["status"] == "both").all():
            return table
        if self.training is None or other.training is None:
            raise OptionError(
                "A loaded graph has no rows to test a difference with. Pass test=False to list the "
                "edges that either graph has, some of which differ only by chance."
            )
        if self.training.has_same_rows(other.training):
            return table
        inferences = [self.inference(), other.inference()]
        table["pvalue"] = tables.difference_pvalues(table, inferences, names)
        by_chance = (table["status"] != "both") & (table["pvalue"] >= 0.05)
        return table[~by_chance].reset_index(drop=True)

    def _union(self, other: GraphResults) -> pd.Index:
        names = other.nodes.index.rename(None)
        if self._names.intersection(names).empty:
            raise OptionError(
                "The two graphs share no variable. Give their columns the same names."
            )
        return self._names.union(names, sort=False)

    def to_networkx(self) -> nx.Graph:
        """Every variable as a node. Edges hold the columns of `edges`, and an absolute `weight`."""
        return tables.as_network(self._names, self.edges)

    def layout(self, *, seed: int = 0) -> pd.DataFrame:
        """The `x` and `y` at which `plot` puts each variable."""
        return layout_nodes(self._names, self.edges, seed)

    def plot(
        self,
        groups: Any = None,
        *,
        minimum: float = 0.0,
        labels: bool | None = None,
        layout: pd.DataFrame | None = None,
        seed: int = 0,
        ax: Axes | None = None,
    ) -> Figure:
        """Draw the graph. Stronger edges are thicker and darker, and negative ones dashed.

        Args:
            groups: A label for each variable: a Series or dict by name, or a list in order.
            minimum: Leave out the edges that are weaker than this.
            labels: Write the variables' names. By default, if there are at most 60.
            layout: Positions from `layout()`, so that two graphs can share them.
            seed: For the layout.
            ax: The axes to draw on.
        """
        places = self.layout(seed=seed) if layout is None else layout
        return network.plot_network(self._names, places, self.edges, groups, labels, minimum, ax)

    def plot_difference(
        self,
        other: GraphResults,
        groups: Any = None,
        *,
        names: tuple[str, str] = ("first", "second"),
        test: bool = True,
        labels: bool | None = None,
        layout: pd.DataFrame | None = None,
        seed: int = 0,
        ax: Axes | None = None,
    ) -> Figure:
        """Draw `difference(other)`. `names` are for the legend; the rest is as for `plot`."""
        edges, nodes = self.difference(other, test=test), self._union(other)
        if layout is None:
            weights = edges.filter(like="partial").abs().max(axis=1)
            layout = layout_nodes(nodes, edges.assign(partial_correlation=weights), seed)
        return network.plot_difference(nodes, layout, edges, names, groups, labels, ax)

    def plot_transformations(self, variables: str | Sequence[str] | None = None) -> Figure:
        """Draw `transformations`; by default for the 12 variables that are furthest from normal."""
        if variables is None:
            bends = self._fitted_margins().bends()
            variables = self._names[np.argsort(-bends, kind="stable")[:_MOST_PANELS]]
        curves = self.transformations(variables)
        factors = self._variables.levels if self._variables else {}
        shown = dict(list(curves.groupby("variable", sort=False)))
        for position, (name, curve) in zip(self._positions(variables), shown.items(), strict=True):
            if position not in factors:
                shown[name] = curve.assign(value=self._display(position, curve["value"].to_numpy()))
        return plots.plot_transformations(shown)

    def plot_risk(self, *, ax: Axes | None = None) -> Figure:
        """Draw the criterion in `risk` against lambda."""
        return plots.plot_risk(self.risk, self.lam, self._choice.settings.get("cutoff"), ax)

    @property
    def _margins(self) -> Margins | None:
        """The estimate works them out on first use, which spares a fit that needs only edges."""
        training = self._training
        return self._records.margins if training is None else training.candidates.estimate.margins

    @cached_property
    def _joint(self) -> JointNormal:
        if self._source.adjust:
            raise OptionError(
                "An adjusted graph describes what the covariates leave unexplained, and has no "
                "density or samples of the variables themselves. Fit one without adjust=."
            )
        return JointNormal.from_estimate(self._estimate)

    def _fitted(self, error: type[Exception]) -> Training:
        if self._training is None:
            raise error(
                "A loaded graph has no rows, path or model. Fit it again; `risk` has the lambdas."
            )
        return self._training

    def _fitted_margins(self) -> Margins:
        if self._margins is None:
            raise OptionError(
                "A graph from a correlation matrix knows nothing of the variables' distributions. "
                "Give am.graph the observations."
            )
        return self._margins

    def _scores(self, data: Any) -> tuple[pd.Index, Floats, Floats]:
        margins = self._fitted_margins()
        assert self._records.encoder is not None
        rows = self._records.encoder.encode(data)
        return rows.index, *margins.scores(rows.covariates)

    def _display(self, position: int, values: Floats) -> Any:
        if self._variables is None:
            return values
        if position in self._variables.levels:
            levels = self._variables.levels[position]
            values = np.clip(np.rint(values), 0, len(levels) - 1)
            if levels == ("False", "True"):
                return values == 1
        return self._variables.display(position, values)

    def _positions(self, variables: str | Sequence[str] | None) -> Ints:
        if variables is None:
            return np.arange(len(self._names))
        wanted = list(dict.fromkeys([variables] if np.ndim(variables) == 0 else variables))
        positions = self._names.get_indexer([str(name) for name in wanted])
        if not wanted or (positions < 0).any():
            culprit = wanted[positions.argmin()] if wanted else wanted
            raise OptionError(f"{culprit!r} is no variable of the graph. `nodes` lists them.")
        return np.asarray(positions)

    def _describe(self, *, edges: int | None = 20) -> Description:
        shown = self.n_edges if edges is None else check_count("edges", edges, least=0)
        return text.describe(self._records, self.edges, shown)

    def _figures(self) -> Iterator[tuple[str, Figure]]:
        yield (
            "The graph. Stronger edges are thicker and darker, and negative ones dashed.",
            self.plot(),
        )
        if self._choice.risk is not None:
            yield "The criterion along the graphical lasso's path.", self.plot_risk()
        if self._margins is not None and self._source.method != "pearson":
            caption = "The maps to normal scores that bend most. A normal variable has a line."
            yield caption, self.plot_transformations()

    def _diagnostics(self) -> Sequence[Table]:
        return text.diagnostics(self._choice, self.nodes)

    def _methods(self) -> Methods:
        return text.methods(self._records)

    def comparison(self) -> tuple[pd.Series, dict[str, str]]:
        edges = tables.ordered_edges(self.edges, self._names.sort_values())
        return text.comparison(self._records, edges)

    def _state(self) -> dict[str, Any]:
        return self.records.to_state()

    @classmethod
    def _restore(cls, state: dict[str, Any], context: Any) -> GraphResults:
        return cls(GraphRecords.from_state(state, context))


def make_results(
    training: Training, solution: GlassoSolution, choice: GraphChoice | None = None
) -> GraphResults:
    """The results of a fit, or with no `choice`, those of a point on its path."""
    candidates, frame = training.candidates, training.candidates.frame
    estimate = candidates.summarise(solution, training.refined if choice else None)
    encoder, variables = (frame.encoder, frame.variables) if frame else (None, None)
    choice = choice or GraphChoice()
    records = GraphRecords(candidates.source, choice, estimate, None, encoder, variables)
    return GraphResults(records, training)


def make_path(training: Training) -> GraphPath[GraphResults]:
    results_at = partial(make_results, training)
    return GraphPath(training.candidates, training.solutions, training.risk, results_at)
