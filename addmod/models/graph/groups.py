"""A graph for each group, and the tests of their differences."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from addmod.errors import OptionError, check_count, check_number
from addmod.models.base import Results
from addmod.models.graph import network, tables, text
from addmod.models.graph.candidates import Candidates
from addmod.models.graph.fitting import find_pilot
from addmod.models.graph.group_test import compare_groups, pool
from addmod.models.graph.layout import layout_nodes
from addmod.models.graph.record import Comparison, GraphRecords
from addmod.models.graph.results import GraphResults

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from addmod.report.methods import Methods
    from addmod.report.tables import Description


class GroupResults(Results):
    """What `fit` returns with `by=`."""

    kind = "graph_groups"

    def __init__(self, graphs: Mapping[Any, GraphResults], comparison: Comparison) -> None:
        self._graphs, self._tests = dict(graphs), comparison
        self._names = next(iter(graphs.values())).nodes.index.rename(None)

    def __repr__(self) -> str:
        count = len(self._graphs)
        return f"<GroupResults: {count} graphs by {self._tests.by!r}, p = {self.pvalue:.3f}>"

    @property
    def graphs(self) -> dict[Any, GraphResults]:
        """Each level's own graph."""
        return dict(self._graphs)

    @property
    def nobs(self) -> int:
        """The number of rows used, in all groups."""
        return sum(graph.nobs for graph in self._graphs.values())

    @property
    def pvalue(self) -> float:
        """For the hypothesis that all groups have the same partial correlations."""
        return self._tests.pvalue

    @property
    def differences(self) -> pd.DataFrame:
        """A row for each pair, clearest first, with a `pvalue` adjusted over all pairs.

        `difference` is the second group's partial correlation less the first's. Among more groups
        it is the largest less the smallest. The last columns hold each group's own.
        """
        return self._tests.differences.copy()

    def layout(self, *, seed: int = 0) -> pd.DataFrame:
        """The `x` and `y` of each variable, which all groups share."""
        edges = pd.concat([graph.edges for graph in self._graphs.values()])
        weights = (
            edges["partial_correlation"].abs().groupby([edges["source"], edges["target"]]).sum()
        )
        return layout_nodes(self._names, weights.reset_index(), seed)

    def plot(
        self,
        groups: Any = None,
        *,
        minimum: float = 0.0,
        labels: bool | None = None,
        layout: pd.DataFrame | None = None,
        seed: int = 0,
    ) -> Figure:
        """Draw the graphs side by side, on one layout and scale. See `GraphResults.plot`."""
        places = self.layout(seed=seed) if layout is None else layout
        panels = {
            f"{self._tests.by} = {level} (n = {graph.nobs:,})": graph.edges
            for level, graph in self._graphs.items()
        }
        return network.plot_networks(self._names, places, panels, groups, labels, minimum)

    def plot_difference(
        self,
        groups: Any = None,
        *,
        alpha: float = 0.05,
        labels: bool | None = None,
        layout: pd.DataFrame | None = None,
        seed: int = 0,
        ax: Axes | None = None,
    ) -> Figure:
        """Draw the pairs that differ at the level `alpha`, by the group in which each is higher."""
        table = self.differences
        table = table[table["pvalue"] < check_number("alpha", alpha, 0.0, 1.0, strict=True)]
        highest = table.iloc[:, -len(self._graphs) :].fillna(-np.inf).to_numpy().argmax(axis=1)
        sets = {
            f"highest for {level}": table[highest == position]
            for position, level in enumerate(self._graphs)
        }
        edges = pd.concat([graph.edges for graph in self._graphs.values()])
        edges = edges[["source", "target"]].drop_duplicates()
        places = self.layout(seed=seed) if layout is None else layout
        return network.plot_edge_sets(
            self._names, places, ("any edge", edges), sets, groups, labels, ax
        )

    def _describe(self, *, edges: int | None = 10) -> Description:
        tests = self._tests
        shown = len(tests.differences) if edges is None else check_count("edges", edges, least=0)
        records = {level: graph.records for level, graph in self._graphs.items()}
        return text.describe_groups(records, tests, shown)

    def _figures(self) -> Iterator[tuple[str, Figure]]:
        yield "Each group's graph. An edge in only one of them need not differ.", self.plot()
        yield "The pairs that differ at the 5% level, over all pairs.", self.plot_difference()

    def _methods(self) -> Methods:
        records = {level: graph.records for level, graph in self._graphs.items()}
        return text.group_methods(records, self._tests)

    def comparison(self) -> tuple[pd.Series, dict[str, str]]:
        raise OptionError("To set the groups' graphs side by side, use compare(results.graphs).")

    def _state(self) -> dict[str, Any]:
        states = [graph.records.to_state() for graph in self._graphs.values()]
        return {"levels": pd.Index(list(self._graphs)), "graphs": states, "tests": self._tests}

    @classmethod
    def _restore(cls, state: dict[str, Any], context: Any) -> GroupResults:
        graphs = [GraphResults(GraphRecords.from_state(each, context)) for each in state["graphs"]]
        return cls(dict(zip(state["levels"].tolist(), graphs, strict=True)), state["tests"])


def fit_groups(by: str, fits: Mapping[Any, GraphResults], seed: int) -> GroupResults:
    trainings = [fit.training for fit in fits.values() if fit.training]
    estimates = [training.candidates.estimate for training in trainings]
    coarse = np.any([estimate.coarse for estimate in estimates], axis=0)
    estimates = [replace(estimate, coarse=coarse) for estimate in estimates]
    options = trainings[0].candidates.options
    pooled = pool(estimates)
    pilot = find_pilot(Candidates(options, pooled))
    test = compare_groups(estimates, [each.pilot for each in trainings], pooled, pilot, seed)
    own = pd.DataFrame(test.estimates.T, columns=[f"partial_correlation_{level}" for level in fits])
    gaps = own.diff(axis=1).iloc[:, 1] if len(fits) == 2 else own.max(axis=1) - own.min(axis=1)
    table = tables.pair_labels(pd.Index(options.names), *np.triu_indices(pooled.size, 1))
    table = table.assign(difference=gaps, pvalue=test.pvalues).join(own)
    table = tables.sort_rows(table, test.pvalues, -gaps.abs().to_numpy())
    return GroupResults(fits, Comparison(by, test.pvalue, test.permutations, table))
