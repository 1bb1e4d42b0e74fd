"""A real cluster on loopback, and data with more rows than the sample holds."""

import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster


@pytest.fixture(scope="package")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with LocalCluster(n_workers=2, scheduler_kwargs={"dashboard": False}, **options) as running:
        yield running


@pytest.fixture
def client(cluster):
    with Client(cluster) as connected:
        yield connected


@pytest.fixture(autouse=True)
def _small_sample(monkeypatch):
    monkeypatch.setattr("addmod.data.distributed.survey.SAMPLE_ROWS", 1500)


@pytest.fixture(scope="package")
def table():
    rng, n = np.random.default_rng(0), 12_000
    data = pd.DataFrame(rng.uniform(size=(n, 4)), columns=list("abcd"))
    data = data.assign(z=rng.normal(size=n), g=rng.choice(list("pqr"), n), w=rng.uniform(1, 3, n))
    data = data.assign(t=rng.uniform(1, 2, n), site=rng.integers(30, size=n))
    # With fewer distinct values than the survey draws, the knots are those of all rows.
    data[list("abcd")] = (data[list("abcd")] * 60).round() / 60
    eta = np.sin(5 * data.a) + 2 * (data.b - 0.5) ** 2 + 0.3 * data.z + 0.4 * (data.g == "q")
    mean = np.exp(eta / 2) * data.t
    return data.assign(
        y=eta + rng.normal(size=n) / 2,
        y2=100 * (rng.normal(size=n) / 2 - eta),
        crossed=eta
        + np.cos(4 * data.c) * (data.g == "p")
        + 4 * data.a * data.d
        + rng.normal(size=n),
        label=np.where(rng.logistic(size=n) < eta, "yes", "no"),
        coded=1 + (rng.logistic(size=n) < eta),
        count=rng.poisson(mean),
        other=rng.poisson(1.0, n),
        spread=rng.poisson(mean * rng.gamma(2, 0.5, n)),
        positive=rng.gamma(3, mean / 3),
    ).set_axis(np.arange(n) * 2 + 7)
