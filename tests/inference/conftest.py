import numpy as np
import pandas as pd
import pytest

import addmod as am


@pytest.fixture(scope="session")
def mixed():
    """Numbers, factors and dates, and a response that depends on some of each."""
    random, n = np.random.default_rng(0), 300
    data = pd.DataFrame(random.normal(size=(n, 6)), columns=list("abczwe"))
    data["g"], data["h"] = random.choice(list("uvw"), n), random.choice(list("pq"), n)
    data["day"], data["weight"] = pd.date_range("2020", periods=n), random.uniform(0.5, 4, n)
    signal = np.sin(2 * data.a) + data.b * data.c + data.z * data.c + (data.g == "u")
    return data.assign(y=signal + random.normal(size=n) / 2)


@pytest.fixture(scope="session")
def fitted(mixed):
    formula = "y ~ s(a) + ti(b, c) + s(c, by=z) + s(g) + s(w, by=h) + s(day) + s(e)"
    return am.spam(formula, mixed).fit()
