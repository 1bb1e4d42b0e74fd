import numpy as np
import pandas as pd
import pytest

import addmod as am


@pytest.fixture(scope="session")
def blocks():
    """Independent normal columns y0, y1, ... and x0, x1, ..."""

    def draw(rows, count, seed=0):
        names = [f"{side}{j}" for side in "yx" for j in range(count)]
        values = np.random.default_rng(seed).standard_normal((rows, 2 * count))
        return pd.DataFrame(values, columns=names)

    return draw


@pytest.fixture(scope="session")
def model():
    def build(data, inside="", **options):
        return am.cca(f's(matches("^y"){inside}) ~ s(matches("^x"){inside})', data, **options)

    return build


@pytest.fixture(scope="session")
def linked(blocks):
    """Two links: y1 with x2 and x4, and more weakly y3 with x0."""
    data = blocks(200, 6)
    data["y1"] = data.x2**2 + 1.5 * np.sin(1.5 * data.x4) + 0.3 * data.y1
    data["y3"] = np.abs(data.x0) + 0.4 * data.y3
    return data


@pytest.fixture(scope="session")
def fitted(model, linked):
    return model(linked).fit(n_components=2)
