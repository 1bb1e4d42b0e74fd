"""Where a graph's nodes are drawn."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from addmod.arrays import Floats
from addmod.errors import check_count

if TYPE_CHECKING:
    import networkx as nx

MOST_LABELS = 60
LONGEST_INNER_LABEL = 4  # a name this short is written inside its node
_BETWEEN_COMMUNITIES = 0.2  # weakens those springs, so that clusters stand apart
_MOST_NODES_SPRING = 1200  # springs take quadratic time


def layout_nodes(names: pd.Index, edges: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Lay out each component alone, then shelve them from the largest to the single nodes.

    The unit is the room that one node needs.
    """
    import networkx as nx

    seed, network = check_count("seed", seed, least=0), nx.Graph()
    network.add_nodes_from(range(len(names)))
    weights = edges["partial_correlation"].abs().to_numpy()
    ends = (names.get_indexer(edges[end]).tolist() for end in ("source", "target"))
    network.add_weighted_edges_from(zip(*ends, weights, strict=True))
    components = sorted(map(sorted, nx.connected_components(network)), key=len, reverse=True)
    named_outside = len(names) <= MOST_LABELS and max(map(len, names)) > LONGEST_INNER_LABEL
    gap = 1.9 if named_outside else 1.0
    shapes = [_place_component(network, nodes, gap, seed) for nodes in components]
    places = np.empty((len(names), 2))
    for nodes, shape in zip(components, _shelve(shapes, 1.2 * gap), strict=True):
        places[nodes] = shape
    return pd.DataFrame(places, names.rename("variable"), ["x", "y"])


def label_offsets(points: Floats, halves: Floats, radius: float) -> Floats:
    """Where each label goes, from its node, so that it covers least of other labels and nodes.

    `halves` holds half the width and height of each label, in the units of `points`.
    """
    sides = np.array([(0, 1), (0, -1), (1, 0), (-1, 0), (0.7, 1), (-0.7, 1), (0.7, -1), (-0.7, -1)])
    choices = sides * (halves + radius)[:, None]
    offsets, count = choices[:, 0].copy(), len(points)
    reach = np.vstack([halves, np.full((count, 2), radius)])
    for node in np.tile(np.arange(count if count <= MOST_LABELS else 0), 3):
        centres = np.vstack([points + offsets, points])
        gaps = np.abs(points[node] + choices[node][:, None] - centres)
        covered = np.maximum(halves[node] + reach - gaps, 0).prod(axis=2)
        covered[:, [node, count + node]] = 0
        offsets[node] = choices[node, covered.sum(axis=1).argmin()]
    return offsets


def _place_component(network: nx.Graph, nodes: list[int], gap: float, seed: int) -> Floats:
    import networkx as nx

    count = len(nodes)
    if count <= 2:
        return np.array([[0.0, 0.0], [1.2 * gap, 0.0]])[:count]
    links = nx.to_scipy_sparse_array(network, nodes)
    links.data /= links.data.mean()
    if count > _MOST_NODES_SPRING:
        places = _by_distances(links, seed)
    else:
        weights = links.toarray() ** 2
        community = np.empty(count, int)
        for label, members in enumerate(
            nx.community.louvain_communities(nx.from_numpy_array(weights), seed=seed)
        ):
            community[list(members)] = label
        weights *= np.where(community == community[:, None], 1.0, _BETWEEN_COMMUNITIES)
        # Scaling by degree keeps a dense core from collapsing to a point.
        root = np.sqrt(weights.sum(axis=1))
        springs = nx.from_numpy_array(4 * weights / np.outer(root, root))
        start = dict(enumerate(_by_distances(links, seed)))
        found = nx.spring_layout(
            springs, pos=start, iterations=200 if count < 500 else 40, seed=seed
        )
        places = np.array([found[node] for node in range(count)])
    places -= places.mean(axis=0)
    places = places @ np.linalg.svd(places, full_matrices=False)[2].T
    places *= 0.8 * np.sqrt(count / np.square(places).sum(axis=1).mean())
    return gap * _spaced(places / gap)


def _by_distances(links: Any, seed: int) -> Floats:
    """Classical scaling of the path lengths to a few pivots (Brandes and Pich, 2006)."""
    from scipy.sparse.csgraph import dijkstra

    rng = np.random.default_rng(seed)
    count = links.shape[0]
    lengths = links.copy()
    lengths.data, lengths.indices, lengths.indptr = (
        1 / np.sqrt(links.data),
        links.indices.astype(np.int32),
        links.indptr.astype(np.int32),
    )
    squares = dijkstra(lengths, indices=rng.permutation(count)[:100]).T ** 2
    squares -= squares.mean(axis=0)
    squares -= squares.mean(axis=1, keepdims=True)
    places = np.linalg.svd(squares, full_matrices=False)[0][:, :2]
    return places / np.ptp(places, axis=0).max() + rng.normal(0, 0.01, places.shape)


def _spaced(places: Floats) -> Floats:
    """Push apart the nodes that are nearer than one unit."""
    from scipy.spatial import KDTree

    for _ in range(100):
        first, second = KDTree(places).query_pairs(1.0, output_type="ndarray").T
        gaps = places[first] - places[second]
        lengths = np.maximum(np.linalg.norm(gaps, axis=1, keepdims=True), 1e-9)
        pushes = 0.4 * gaps / lengths * (1 - lengths)
        np.add.at(places, first, pushes)
        np.subtract.at(places, second, pushes)
    return places


def _shelve(shapes: list[Floats], gap: float) -> list[Floats]:
    boxes = np.array([np.ptp(shape, axis=0) + gap for shape in shapes])
    width = max(boxes[:, 0].max(), np.sqrt(1.3 * boxes.prod(axis=1).sum()))
    left = top = height = 0.0
    placed = []
    for shape, box in zip(shapes, boxes, strict=True):
        if left + box[0] > width + 1e-9:
            left, top, height = 0.0, top - height, 0.0
        placed.append(shape - [shape[:, 0].min() - left, shape[:, 1].max() - top])
        left, height = left + box[0], max(height, box[1])
    return placed
