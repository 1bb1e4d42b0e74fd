"""Simulated graphs, after the designs of Zhao, Liu, Roeder, Lafferty and Wasserman (2012)."""

import numpy as np
import pandas as pd
from scipy import linalg

KINDS = ("chain", "random", "hub", "cluster")
GROUP_SIZE = 20


def adjacency(kind, size, rng):
    first, second = np.ogrid[:size, :size]
    together = first // GROUP_SIZE == second // GROUP_SIZE
    if kind == "chain":
        joined = second == first + 1
    elif kind == "hub":
        joined = together & (first % GROUP_SIZE == 0)
    elif kind == "random":
        joined = rng.random((size, size)) < 3 / size
    else:
        joined = together & (rng.random((size, size)) < 0.3)
    return np.triu(joined, 1)


def draw(kind, rows, size, seed, *, mixed=False):
    """Normal data and the true edges, as an upper triangle. `mixed` varies signs and strengths."""
    rng = np.random.default_rng(seed)
    edges = adjacency(kind, size, rng)
    precision = 0.3 * edges
    if mixed:
        precision *= rng.choice([-1, 1], edges.shape) * rng.uniform(0.7, 1.3, edges.shape)
    precision += precision.T
    smallest = linalg.eigvalsh(precision, subset_by_index=[0, 0])[0]
    np.fill_diagonal(precision, 0.2 - smallest)
    normal = linalg.solve_triangular(linalg.cholesky(precision), rng.normal(size=(size, rows))).T
    return pd.DataFrame(normal / normal.std(axis=0)).add_prefix("x"), edges


def skewed(normal):
    """Lognormal, heavy-tailed and bounded margins in turn."""
    maps = [np.exp, lambda z: z**3, lambda z: 1 / (1 + np.exp(2 - 2 * z))]
    return pd.DataFrame({name: maps[j % 3](normal[name]) for j, name in enumerate(normal)})
