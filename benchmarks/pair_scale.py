"""CPU time of s(.) + ti(.) on one thread, for very many rows and for very many variables."""

import time

import numpy as np
import pandas as pd

import addmod as am


def table(rows, columns):
    """Of the three pairs, the second has no main effects."""
    rng = np.random.default_rng(0)
    x = pd.DataFrame(rng.uniform(-1, 1, (columns, rows)).T).add_prefix("x")
    curves = np.sin(3 * x.x0) + x.x1**2 + x.x2
    pairs = 2 * x.x0 * x.x1 + 2 * np.sin(3 * x.x3) * x.x4 + np.sin(3 * x.x5) * np.cos(3 * x.x6)
    return x.assign(y=curves + pairs + rng.normal(size=rows))


if __name__ == "__main__":
    # The first size only warms up the imports and the compiled kernels.
    for size in (30_000, 8), (1000, 5000), (1_000_000, 30):
        data, start = table(*size), time.process_time()
        results = am.spam("y ~ s(.) + ti(.)", data).fit(n_jobs=1)
        pairs = [label for label in results.active if label.startswith("ti(")]
        print(size, f"{time.process_time() - start:.1f} s", *pairs, flush=True)
