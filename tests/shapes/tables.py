"""A table whose curves have plateaus, on which a free fit wiggles; and checks of a shape."""

import numpy as np
import pandas as pd

UP = "shape='increasing'"


def table(rows=600, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.uniform(size=(rows, 5)), columns=list("abcde"))
    data["g"] = rng.choice(list("pqr"), rows)
    data["grade"] = pd.Categorical(rng.integers(6, size=rows), range(-1, 7), ordered=True)
    eta = 2 * (data.a > 0.4) + 4 * np.abs(data.b - 0.5) - data.c + (data.grade.cat.codes > 3) - 2
    return data.assign(
        y=eta + 0.5 * rng.normal(size=rows),
        event=rng.binomial(1, 1 / (1 + np.exp(-eta))),
        count=rng.poisson(np.exp(eta) * rng.gamma(10, 0.1, rows)),
        cost=rng.gamma(4, np.exp(eta / 2)),
        level=np.digitize(eta + rng.logistic(size=rows), [-1, 1]),
    )


def along(results, data, name="a", which="linear", **options):
    """Predictions as one variable runs well beyond both ends of its range."""
    rows = data.iloc[np.zeros(3001, int)].assign(**{name: np.linspace(-1, 2, 3001)})
    return np.asarray(results.predict(rows, which, **options))


def has_shape(values, shape):
    """But for rounding error."""
    steps, bends, slack = np.diff(values), np.diff(values, 2), 1e-15 * np.abs(values).max()
    holds = {
        "increasing": steps >= -slack,
        "decreasing": steps <= slack,
        "convex": bends >= -1000 * slack,
        "concave": bends <= 1000 * slack,
    }
    return all(holds[word].all() for word in shape.split())
