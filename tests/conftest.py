"""Fixtures that every test may use."""

import os
from pathlib import Path

import matplotlib
import pandas as pd
import pytest

matplotlib.use("Agg")


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    import matplotlib.pyplot as plt

    plt.close("all")


@pytest.fixture(scope="session")
def real_data():
    """Read a data set by name from the folder `ADDMOD_DATA`, or skip the test."""

    def read(name):
        folder = os.environ.get("ADDMOD_DATA")
        files = sorted(Path(folder).glob(f"{name}.csv*")) if folder else []
        if not files:
            pytest.skip(f"needs {name}.csv in the folder that ADDMOD_DATA names")
        return pd.read_csv(files[0])

    return read
