"""How often the 95% interval of a cross-validated score holds the fit's score on new rows.

python benchmarks/validation_coverage.py [draws]
"""

import sys

import numpy as np
import pandas as pd

import addmod as am

# Rows and covariates. The last two were written after the method was fixed.
DESIGNS = {"binomial": (500, 5), "gaussian": (150, 8), "poisson": (300, 4)}


def table(seed, rows, columns, family):
    random = np.random.default_rng(seed)
    data = pd.DataFrame(random.uniform(-2, 2, (rows, columns))).add_prefix("x")
    eta = np.sin(1.5 * data.x0) + data.x1 / 2
    if family == "poisson":
        return data.assign(y=random.poisson(np.exp(eta / 2)))
    return data.assign(y=random.logistic(eta) > 0 if family == "binomial" else random.normal(eta))


if __name__ == "__main__":
    for family, (rows, columns) in DESIGNS.items():
        covered = []
        for seed in range(int(sys.argv[1]) if len(sys.argv) > 1 else 200):
            results = am.spam("y ~ s(.)", table(seed, rows, columns, family), family=family).fit()
            scores = results.validate().scores
            truth = results.validate(table([seed, 1], 15_000, columns, family)).scores.estimate
            covered.append(truth.between(scores.lower, scores.upper))
        print(family, pd.DataFrame(covered).mean().round(3).to_dict(), flush=True)
