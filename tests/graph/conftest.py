import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import addmod as am


@pytest.fixture(scope="session")
def chain():
    """Normal data in which each column depends on the one before."""

    def draw(rows, size, strength=0.5, seed=0):
        values = np.random.default_rng(seed).normal(size=(size, rows))
        for node in range(1, size):
            values[node] = strength * values[node - 1] + np.sqrt(1 - strength**2) * values[node]
        return pd.DataFrame(values.T).add_prefix("x")

    return draw


@pytest.fixture(scope="session")
def chain_partials():
    """The true partial correlations of `chain`, with zeros on the diagonal."""

    def matrix(size, strength=0.5):
        precision = np.linalg.inv(strength ** np.abs(np.subtract.outer(range(size), range(size))))
        scale = np.sqrt(precision.diagonal())
        return (np.eye(size) - precision / np.outer(scale, scale)).round(12)

    return matrix


@pytest.fixture(scope="session")
def coarsen():
    """Binary, five-level, zero-inflated and lognormal columns in turn."""
    maps = [
        lambda z: 1.0 * (z > 0.4),
        lambda z: np.digitize(z, [-1, -0.2, 0.5, 1.3]),
        lambda z: np.maximum(z - 0.2, 0) ** 2,
        np.exp,
    ]
    return lambda frame: pd.DataFrame(
        {name: maps[j % 4](frame[name]) for j, name in enumerate(frame)}
    )


@pytest.fixture(scope="session")
def wrong_edges():
    """False plus missed edges, against a chain unless another graph is given."""

    def count(results, truth=None):
        found = np.triu(results.precision.to_numpy() != 0, 1)
        return np.count_nonzero(found != (np.eye(len(found), k=1) if truth is None else truth))

    return count


@pytest.fixture(scope="session")
def peer():
    """A frame, and what huge and glassoFast make of it."""
    values = json.loads(Path(__file__).with_name("peer_values.json").read_text())
    return am.datasets.load("diabetes").iloc[:80, :7], values
