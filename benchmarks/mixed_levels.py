"""What a factor of 15,000 levels adds to a fit's CPU time.

python benchmarks/mixed_levels.py [rows ...]
"""

import sys
import time

import numpy as np
import pandas as pd

import addmod as am

LEVELS, TERMS = 15_000, 10


def seconds(formula, table, family):
    start = time.process_time()
    am.spam(formula, table, family=family).fit()
    return time.process_time() - start


for rows in map(int, sys.argv[1:] or [100_000, 1_000_000]):
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.random((rows, TERMS))).add_prefix("x")
    smooths, g = " + ".join(f"s({x})" for x in table), random.permutation(np.arange(rows) % LEVELS)
    eta = np.sin(5 * table["x0"]) + table["x1"] + 0.7 * random.normal(size=LEVELS)[g]
    responses = {"gaussian": random.normal(eta), "binomial": random.logistic(eta) > 0}
    for family, y in responses.items():
        data = table.assign(y=y, g=pd.Categorical(g))
        seconds(f"y ~ {smooths} + (1 | g)", data.head(20_000), family)  # Loads the kernels.
        without = min(seconds(f"y ~ {smooths}", data, family) for _ in range(2))
        ratios = {
            term: round(seconds(f"y ~ {smooths} + {term}", data, family) / without, 1)
            for term in ("(1 | g)", "s(g)", "g")
        }
        print(f"{rows:,} rows, {family}: {without:.2f} s without; times that: {ratios}", flush=True)
