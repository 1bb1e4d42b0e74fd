"""A fitted graph."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from addmod.arrays import Floats, Ints
from addmod.copula.margins import Margins, spread_over
from addmod.errors import OptionError, check_count
from addmod.formula import Encoder, Variables
from addmod.limits import check_memory
from addmod.models.base import Results
from addmod.models.graph import plots as graph_plots
from addmod.models.graph import text as graph_text
from addmod.models.graph.layout import layout_nodes
from addmod.models.graph.precision import edge_keys
from addmod.models.graph.record import GraphChoice, GraphEstimate, GraphSource

if TYPE_CHECKING:
    import networkx as nx
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from addmod.models.graph.model import Graph
    from addmod.models.graph.path import GraphPath
    from addmod.report.methods import Methods
    from addmod.report.tables import Description, Table

_CURVE_POINTS = 200
_MOST_PANELS = 12


class GraphResults(Results):
    """The edges of a graph, their partial correlations, and the distribution that they define."""

    kind = "graph"

    def __init__(
        self,
        source: GraphSource,
        choice: GraphChoice,
        estimate: GraphEstimate,
        margins: Margins | None,
        encoder: Encoder | None,
        variables: Variables | None,
        path: GraphPath | None = None,
    ) -> None:
        self._source, self._choice, self._estimate = source, choice, estimate
        self._saved_margins, self._encoder, self._variables = margins, encoder, variables
        self._path, self._precision = path, estimate.precision
        self._names = pd.Index(source.names)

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
        """Whether the solver met its tolerance."""
        return self._estimate.converged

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
    def path(self) -> GraphPath:
        """The graphical lasso at each lambda that was tried. A saved file does not hold it."""
        if self._path is None:
            raise AttributeError(
                "A loaded graph has no path or model. `risk` has the lambdas tried."
            )
        return self._path

    @property
    def model(self) -> Graph:
        """The model that was fitted. A saved file does not hold it."""
        return self.path._candidates.model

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
        first, second = self._precision.ends
        partial = self._precision.partial_correlations
        table = pd.DataFrame(
            {
                "source": self._names[first],
                "target": self._names[second],
                "partial_correlation": partial,
            }
        )
        if self._choice.stability is not None:
            table["stability"] = self._choice.stability
        return table.take(np.argsort(-np.abs(partial), kind="stable")).reset_index(drop=True)

    @property
    def nodes(self) -> pd.DataFrame:
        """Each variable's `degree`, and its `strength`: the sum of its absolute edge weights."""
        weights = np.tile(np.abs(self._precision.partial_correlations), 2)
        strength = np.bincount(np.concatenate(self._precision.ends), weights, len(self._names))
        columns = {"degree": self._precision.degree, "strength": strength.astype(float)}
        return pd.DataFrame(columns, self._names.rename("variable"))

    def transform(self, data: Any) -> pd.DataFrame:
        """The normal score of each value. A missing value stays missing."""
        index, scores, _ = self._scores(data)
        return pd.DataFrame(scores.T, index, self._names.copy())

    def logpdf(self, data: Any) -> pd.Series:
        """The log density of each row, in the variables' own units; NaN if a value is missing."""
        index, scores, log_slopes = self._scores(data)
        variances = self._estimate.variances
        scores = scores * np.sqrt(variances)[:, None]
        distances = (scores * (self._precision.matrix() @ scores)).sum(axis=0)
        constant = self._estimate.log_determinant + np.log(variances / (2 * np.pi)).sum()
        return pd.Series((constant - distances) / 2 + log_slopes.sum(axis=0), index, name="logpdf")

    def sample(self, n: int, *, seed: int = 0) -> pd.DataFrame:
        """`n` rows from the fitted distribution. From a correlation matrix, they are normal."""
        n, size = check_count("n", n, least=0), len(self._names)
        check_memory(
            32 * n * size, f"A sample of {n:,} rows", "Draw it in parts, with other seeds."
        )
        noise = np.random.default_rng(check_count("seed", seed, least=0)).standard_normal((n, size))
        scores = self._precision.correlate(noise.T) / np.sqrt(self._estimate.variances)[:, None]
        values = scores if self._margins is None else self._margins.values(scores)
        return pd.DataFrame(
            {name: self._display(j, values[j]) for j, name in enumerate(self._names)}
        )

    def transformations(self, variables: str | Sequence[str] | None = None) -> pd.DataFrame:
        """Points on each variable's map to normal scores: `variable`, `value` and `score`."""
        positions = self._positions(variables)
        margins = self._fitted_margins().take(positions)
        values = spread_over(margins.spans(), _CURVE_POINTS)
        return pd.DataFrame(
            {
                "variable": self._names[positions].repeat(_CURVE_POINTS),
                "value": values.ravel(),
                "score": margins.scores(values)[0].ravel(),
            }
        )

    def difference(self, other: GraphResults) -> pd.DataFrame:
        """The edges of either graph, with `status` "both", "first" (this one) or "second"."""
        if not isinstance(other, GraphResults):
            raise OptionError(f"difference takes a fitted graph, not a {type(other).__name__}.")
        if self._names.intersection(other._names).empty:
            raise OptionError(
                "The two graphs share no variable. Give their columns the same names."
            )
        return _difference(self.edges, other.edges, self._names.union(other._names, sort=False))

    def to_networkx(self) -> nx.Graph:
        """Every variable as a node. Edges hold the columns of `edges`, and an absolute `weight`."""
        import networkx as nx

        network = nx.Graph()
        network.add_nodes_from(self._source.names)
        for edge in self.edges.to_dict("records"):
            ends = edge.pop("source"), edge.pop("target")
            network.add_edge(*ends, weight=abs(edge["partial_correlation"]), **edge)
        return network

    def layout(self, *, seed: int = 0) -> pd.DataFrame:
        """The `x` and `y` at which `plot` puts each variable."""
        return layout_nodes(self._names, self.edges, check_count("seed", seed, least=0))

    def plot(
        self,
        groups: Any = None,
        *,
        labels: bool | None = None,
        layout: pd.DataFrame | None = None,
        seed: int = 0,
        ax: Axes | None = None,
    ) -> Figure:
        """Draw the graph. Stronger edges are thicker, and negative ones dashed.

        Args:
            groups: A label for each variable: a Series or dict by name, or a list in order.
            labels: Write the variables' names. By default, if there are at most 60.
            layout: Positions from `layout()`, so that two graphs can share them.
            seed: For the layout.
            ax: The axes to draw on.
        """
        places = self.layout(seed=seed) if layout is None else layout
        return graph_plots.plot_network(self._names, places, self.edges, groups, labels, ax)

    def plot_difference(
        self,
        other: GraphResults,
        groups: Any = None,
        *,
        names: tuple[str, str] = ("first", "second"),
        labels: bool | None = None,
        layout: pd.DataFrame | None = None,
        seed: int = 0,
        ax: Axes | None = None,
    ) -> Figure:
        """Draw `difference(other)`. `names` are for the legend; the rest is as for `plot`."""
        edges, nodes = self.difference(other), self._names.union(other._names, sort=False)
        if layout is None:
            weights = edges.filter(like="partial").abs().max(axis=1)
            seed = check_count("seed", seed, least=0)
            layout = layout_nodes(nodes, edges.assign(partial_correlation=weights), seed)
        return graph_plots.plot_difference(nodes, layout, edges, names, groups, labels, ax)

    def plot_transformations(self, variables: str | Sequence[str] | None = None) -> Figure:
        """Draw `transformations`; by default for the 12 variables that are furthest from normal."""
        if variables is None:
            bends = self._fitted_margins().bends()
            variables = self._names[np.argsort(-bends, kind="stable")[:_MOST_PANELS]]
        curves = self.transformations(variables)
        shown = {}
        for position, (name, curve) in zip(
            self._positions(variables), curves.groupby("variable", sort=False), strict=True
        ):
            is_factor = self._variables is not None and position in self._variables.levels
            shown[name] = (
                curve
                if is_factor
                else curve.assign(value=self._display(position, curve["value"].to_numpy()))
            )
        return graph_plots.plot_transformations(shown)

    def plot_risk(self, *, ax: Axes | None = None) -> Figure:
        """Draw the criterion in `risk` against lambda."""
        return graph_plots.plot_risk(self.risk, self.lam, self._choice.settings.get("cutoff"), ax)

    @property
    def _margins(self) -> Margins | None:
        """The model works them out on first use, which spares a fit that needs only edges."""
        return self._saved_margins if self._path is None else self.model._margins

    def _fitted_margins(self) -> Margins:
        if self._margins is None:
            raise OptionError(
                "A graph from a correlation matrix knows nothing of the variables' distributions. "
                "Give am.graph the observations."
            )
        return self._margins

    def _scores(self, data: Any) -> tuple[pd.Index, Floats, Floats]:
        margins = self._fitted_margins()
        assert self._encoder is not None
        rows = self._encoder.encode(data)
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
        return graph_text.describe(self._source, self._choice, self._estimate, self.edges, shown)

    def _figures(self) -> Iterator[tuple[str, Figure]]:
        yield "The graph. Stronger edges are thicker, and negative ones dashed.", self.plot()
        if self._choice.risk is not None:
            yield "The criterion along the graphical lasso's path.", self.plot_risk()
        if self._margins is not None and self._source.method != "pearson":
            caption = "The maps to normal scores that bend most. A normal variable has a line."
            yield caption, self.plot_transformations()

    def _diagnostics(self) -> Sequence[Table]:
        return graph_text.diagnostics(self._choice, self.nodes)

    def _methods(self) -> Methods:
        return graph_text.methods(self._source, self._choice, self._estimate)

    def _comparison(self) -> tuple[pd.Series, dict[str, str]]:
        edges = _ordered_edges(self.edges, self._names.sort_values())
        return graph_text.comparison(self._source, self._choice, self._estimate, edges)

    def _state(self) -> dict[str, Any]:
        return {
            "source": self._source,
            "choice": self._choice,
            "estimate": self._estimate,
            "margins": self._margins,
            "encoder": None if self._encoder is None else self._encoder.to_state(),
            "variables": self._variables,
        }

    @classmethod
    def _restore(cls, state: dict[str, Any], context: Any) -> GraphResults:
        if state["encoder"] is not None:
            state["encoder"] = Encoder.from_state(state["encoder"], context)
        return cls(**state)


def _difference(first: pd.DataFrame, second: pd.DataFrame, names: pd.Index) -> pd.DataFrame:
    keys = [_edge_keys(edges, names) for edges in (first, second)]
    union = np.union1d(*keys)
    partials = np.zeros((2, len(union)))
    for row, key, edges in zip(partials, keys, (first, second), strict=True):
        row[np.searchsorted(union, key)] = edges["partial_correlation"]
    status = np.select([partials[1] == 0, partials[0] == 0], ["first", "second"], "both")
    columns = {
        "source": names[union // len(names)],
        "target": names[union % len(names)],
        "status": status,
        "partial_correlation_first": partials[0],
        "partial_correlation_second": partials[1],
    }
    order = np.lexsort([-np.abs(partials).max(axis=0), status])
    return pd.DataFrame(columns).take(order).reset_index(drop=True)


def _edge_keys(edges: pd.DataFrame, names: pd.Index) -> Ints:
    source, target = (names.get_indexer(edges[end]) for end in ("source", "target"))
    return edge_keys(source, target, len(names))


def _ordered_edges(edges: pd.DataFrame, names: pd.Index) -> pd.DataFrame:
    """The same edges, each written with its ends in the order of `names`."""
    ends = np.divmod(_edge_keys(edges, names), len(names))
    return edges[["partial_correlation"]].assign(source=names[ends[0]], target=names[ends[1]])
