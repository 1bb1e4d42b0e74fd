import numpy as np
import pandas as pd


def table(rows=800, columns=8, seed=0, correlation=0.0):
    """Normal x0, x1, ..., factors g and h, and standard normal noise e."""
    rng = np.random.default_rng(seed)
    shared = rng.normal(size=(rows, 1)) * np.sqrt(correlation)
    x = shared + rng.normal(size=(rows, columns)) * np.sqrt(1 - correlation)
    data = pd.DataFrame(x, columns=[f"x{j}" for j in range(columns)])
    data = data.assign(g=rng.choice(list("abc"), rows), h=rng.choice(list("uvwz"), rows))
    return data, rng.normal(size=rows)


def with_product(rows=800, columns=8, seed=0):
    data, noise = table(rows, columns, seed)
    return data.assign(y=np.sin(2 * data.x0) + data.x1 * data.x2 + noise)


def pairs_of(results):
    return {label for label in results.active if label.startswith("ti(")}
