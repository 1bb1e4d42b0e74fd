"""Simulated graphs, after the designs of Zhao, Liu, Roeder, Lafferty and Wasserman (2012)."""

import numpy as np
import pandas as pd
from scipy import linalg, signal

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


COLUMN_KINDS = ("binary", "ordinal", "zero-inflated", "continuous")


def weighted_graph(size, count, rng):
    """Partial correlations with `count` random edges of size 0.2 to 0.35, and a zero diagonal."""
    first, second = np.triu_indices(size, 1)
    partial = np.zeros((size, size))
    for pair in rng.permutation(len(first)):
        trial = partial.copy()
        weight = rng.uniform(0.2, 0.35) * (1 if rng.random() < 0.5 else -1)
        trial[first[pair], second[pair]] = trial[second[pair], first[pair]] = weight
        if linalg.eigvalsh(trial)[-1] < 0.9:
            partial = trial
        if np.count_nonzero(partial) == 2 * count:
            break
    return partial


def normal_rows(partial, rows, rng, *, series=False):
    """Standard normal columns with these partial correlations.

    A `series` mixes autoregressions of unequal persistence, and so is not one itself.
    """
    covariance = linalg.inv(np.eye(len(partial)) - partial)
    noise = rng.normal(size=(rows, len(partial)))
    for column in noise.T if series else ():
        r = rng.uniform(0.2, 0.85)
        column[1:] = signal.lfilter([np.sqrt(1 - r * r)], [1, -r], column[1:], zi=[r * column[0]])[
            0
        ]
    normal = noise @ linalg.cholesky(covariance)
    return pd.DataFrame(normal / np.sqrt(covariance.diagonal())).add_prefix("x")


def coarsened(normal, rng):
    """Columns of each of `COLUMN_KINDS` in turn, cut at random places."""
    maps = [
        lambda z: 1.0 * (z > rng.uniform(-1, 1)),
        lambda z: np.digitize(z, np.array([-1.0, -0.3, 0.3, 1.0]) + rng.uniform(-0.8, 0.8)),
        lambda z: np.expm1(np.maximum(z - rng.uniform(-0.3, 0.7), 0)),
        np.exp,
    ]
    return pd.DataFrame({name: maps[j % 4](normal[name]) for j, name in enumerate(normal)})


def confounded(normal, rng):
    """Standardised columns that share a curve in age and a shift by sex, and those covariates."""
    rows, size = normal.shape
    covariates = {"age": rng.uniform(20, 80, rows), "sex": rng.choice(["f", "m"], rows)}
    shifted = normal + np.outer(np.sin(covariates["age"] / 10), rng.uniform(0.5, 1.5, size))
    shifted += np.outer(covariates["sex"] == "m", rng.uniform(0, 2, size))
    return (shifted - shifted.mean()) / shifted.std(), covariates


def with_factor(normal, rng):
    """Standard normal columns that share one hidden factor."""
    loadings = rng.uniform(0.5, 1.2, normal.shape[1])
    return (normal + np.outer(rng.normal(size=len(normal)), loadings)) / np.sqrt(1 + loadings**2)
