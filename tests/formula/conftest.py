import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "y": rng.normal(size=40),
            "a": rng.uniform(1, 2, 40),
            "b": rng.uniform(1, 2, 40),
            "z": rng.normal(size=40),
            "g": rng.permutation(np.resize(["p", "q", "r"], 40)),
        }
    )


@pytest.fixture
def build():
    from addmod.formula import build_frame

    return lambda formula, data, model="spam", **options: build_frame(
        formula, data, model=model, **options
    )
