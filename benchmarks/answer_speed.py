"""The CPU time of each question asked of a fresh fit, over that of the fit itself.

python benchmarks/answer_speed.py
"""

import copy
import time

import numpy as np
import pandas as pd

import addmod as am

CALLS = {
    "effect": lambda fit, data: fit.effect("x0"),
    "ref": lambda fit, data: fit.effect("x0", ref=0),
    "joint band": lambda fit, data: fit.effect("x0", simultaneous=True),
    "one contrast": lambda fit, data: fit.contrast(data[:1].assign(x0=1.0), data[:1]),
    "treatment": lambda fit, data: fit.contrast(
        data.assign(t=1), data.assign(t=0), "mean", average=True
    ),
    "every row": lambda fit, data: fit.contrast(data.assign(x0=1.0), data, "mean"),
    "validate": lambda fit, data: fit.validate(data).scores,
    "to_sql": lambda fit, data: fit.to_sql(),
    "lookup_table": lambda fit, data: fit.lookup_table(),
}


def seconds(function, *arguments):
    start = time.process_time()
    function(*arguments)
    return time.process_time() - start


def ratios(rows, columns):
    """For the first call on a fit, and for the next."""
    random = np.random.default_rng(0)
    data = pd.DataFrame(random.normal(size=(rows, columns))).add_prefix("x")
    data["t"] = random.integers(0, 2, rows)
    data["y"] = random.logistic(np.sin(2 * data.x0) + data.x1 + data.t / 2) > 0

    def fit():
        return am.spam("y ~ t + s(.)", data, family="binomial").fit()

    results, own, found = fit(), seconds(fit), {}
    for name, call in CALLS.items():
        fresh = copy.copy(results)
        found[name] = " / ".join(f"{seconds(call, fresh, data) / own:.2f}" for _ in range(2))
    return {"fit, seconds": f"{own:.3f}", **found}


if __name__ == "__main__":
    ratios(200, 3)  # Imports and compilation.
    sizes = (500, 10), (200, 1000), (200_000, 10)
    print(pd.DataFrame({f"{n:,} x {p:,}": ratios(n, p) for n, p in sizes}).to_string())
