import numpy as np
import pandas as pd
import pytest


def _draw(seed=0, rows=200, covariates=5, responses=4, noise=1.0, overlap=0.0):
    """Responses that share a curve of x0 and one of x1. Returns the frame and the true means."""
    rng = np.random.default_rng(seed)
    loadings = rng.normal(size=(2, responses))
    loadings += 0.4 * np.sign(loadings)
    x = (rng.uniform(size=(rows, covariates)) + overlap * rng.uniform(size=(rows, 1))) / (
        1 + overlap
    )
    curves = np.column_stack([1.5 * np.sin(2 * np.pi * x[:, 0]), 3 * (2 * x[:, 1] - 1) ** 2])
    mean = pd.DataFrame(curves @ loadings).add_prefix("y")
    return pd.DataFrame(x).add_prefix("x").join(mean + noise * rng.normal(size=mean.shape)), mean


@pytest.fixture(scope="session")
def draw():
    return _draw


@pytest.fixture
def data():
    return _draw()[0]


@pytest.fixture(params=["joint", "component"])
def penalty(request):
    return request.param
