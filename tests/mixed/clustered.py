"""Simulated rows in clusters."""

import numpy as np
import pandas as pd


def clustered(rows=900, levels=70, seed=0):
    """`g` is crossed with `h` and nested in `top`. `w` varies only between its levels."""
    random = np.random.default_rng(seed)
    g, h = random.permutation(np.arange(rows) % levels), random.integers(0, 8, rows)
    table = pd.DataFrame({"x": random.random(rows), "z": random.normal(size=rows)})
    table = table.assign(g=[f"g{at:03}" for at in g], h=[f"h{at}" for at in h], top=g // 7)
    table = table.assign(t=random.integers(0, 2, rows), w=random.normal(size=levels)[g])
    effects = 0.7 * random.normal(size=levels)[g] + 0.4 * random.normal(size=8)[h]
    eta = np.sin(5 * table["x"]) + 0.5 * table["t"] + effects
    eta += 0.4 * random.normal(size=levels)[g] * table["z"]
    return table.assign(
        y=random.normal(eta),
        event=random.random(rows) < 1 / (1 + np.exp(-eta)),
        count=random.poisson(np.exp(1 + eta / 2)),
        weight=random.uniform(0.5, 2, rows),
    )
