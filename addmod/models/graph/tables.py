"""A graph's tables: its pairs, its nodes, and its edges beside another graph's."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.special import ndtr

from addmod.arrays import Floats, Ints
from addmod.copula.margins import Margins, spread_over
from addmod.models.graph.inference import PairEstimates, holm
from addmod.models.graph.precision import SparsePrecision, edge_keys

if TYPE_CHECKING:
    import networkx as nx

_CURVE_POINTS = 200
CENTRALITIES = ("strength", "expected_influence", "closeness", "betweenness")


def pair_labels(names: pd.Index, first: Ints, second: Ints) -> pd.DataFrame:
    return pd.DataFrame({"source": names[first], "target": names[second]})


def sort_rows(table: pd.DataFrame, *keys: Floats) -> pd.DataFrame:
    """In rising order of the first key, then of the next."""
    return table.take(np.lexsort(keys[::-1])).reset_index(drop=True)


def inference_table(names: pd.Index, pairs: PairEstimates, alpha: float) -> pd.DataFrame:
    lower, upper = pairs.intervals(alpha)
    unadjusted = pairs.pvalues()
    table = pair_labels(names, *np.triu_indices(len(names), 1)).assign(
        partial_correlation=pairs.estimates,
        std_err=pairs.errors,
        lower=lower,
        upper=upper,
        unadjusted=unadjusted,
        pvalue=holm(unadjusted),
    )
    return sort_rows(table, unadjusted, -np.abs(pairs.estimates))


def weight_sums(precision: SparsePrecision) -> list[Floats]:
    """Each node's strength and expected influence."""
    ends, weights = np.concatenate(precision.ends), np.tile(precision.partial_correlations, 2)
    return [np.bincount(ends, w, precision.size).astype(float) for w in (np.abs(weights), weights)]


def path_centralities(precision: SparsePrecision) -> list[Floats]:
    """Each node's closeness and betweenness, where an edge is as long as 1 over its weight."""
    import networkx as nx

    network, nodes = nx.Graph(), range(precision.size)
    network.add_nodes_from(nodes)
    lengths = 1 / np.abs(precision.partial_correlations)
    network.add_weighted_edges_from(zip(*(a.tolist() for a in (*precision.ends, lengths))))
    closeness = nx.closeness_centrality(network, distance="weight")
    betweenness = nx.betweenness_centrality(network, weight="weight", normalized=False)
    return [np.array([each[node] for node in nodes], float) for each in (closeness, betweenness)]


def as_network(names: pd.Index, edges: pd.DataFrame) -> nx.Graph:
    import networkx as nx

    network = nx.Graph()
    network.add_nodes_from(names)
    for edge in edges.to_dict("records"):
        ends = edge.pop("source"), edge.pop("target")
        network.add_edge(*ends, weight=abs(edge["partial_correlation"]), **edge)
    return network


def curve_table(names: pd.Index, margins: Margins) -> pd.DataFrame:
    values = spread_over(margins.spans(), _CURVE_POINTS)
    scores = margins.scores(values)[0]
    columns = {"value": values.ravel(), "score": scores.ravel()}
    return pd.DataFrame({"variable": names.repeat(_CURVE_POINTS), **columns})


def difference_table(first: pd.DataFrame, second: pd.DataFrame, names: pd.Index) -> pd.DataFrame:
    keys = [_edge_keys(edges, names) for edges in (first, second)]
    union = np.union1d(*keys)
    partials = np.zeros((2, len(union)))
    for row, key, edges in zip(partials, keys, (first, second), strict=True):
        row[np.searchsorted(union, key)] = edges["partial_correlation"]
    status = np.select([partials[1] == 0, partials[0] == 0], ["first", "second"], "both")
    table = pair_labels(names, *np.divmod(union, len(names))).assign(
        status=status,
        partial_correlation_first=partials[0],
        partial_correlation_second=partials[1],
    )
    return sort_rows(table, status, -np.abs(partials).max(axis=0))


def difference_pvalues(
    edges: pd.DataFrame, inferences: Sequence[pd.DataFrame], names: pd.Index
) -> Floats:
    """Wald's test that each edge is the same in two samples, adjusted over all shared pairs."""
    first, second = (table.set_axis(_edge_keys(table, names)) for table in inferences)
    gaps = first["partial_correlation"] - second["partial_correlation"]
    z = gaps.abs() / np.sqrt(first["std_err"] ** 2 + second["std_err"] ** 2)
    pvalues = pd.Series(holm(2 * ndtr(-z.to_numpy())), z.index)
    return np.asarray(pvalues.reindex(_edge_keys(edges, names)))


def ordered_edges(edges: pd.DataFrame, names: pd.Index) -> pd.DataFrame:
    """The same edges, each written with its ends in the order of `names`."""
    ends = np.divmod(_edge_keys(edges, names), len(names))
    return edges[["partial_correlation"]].assign(source=names[ends[0]], target=names[ends[1]])


def _edge_keys(edges: pd.DataFrame, names: pd.Index) -> Ints:
    source, target = (names.get_indexer(edges[end]) for end in ("source", "target"))
    return edge_keys(source, target, len(names))
