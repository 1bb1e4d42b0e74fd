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
