"""How often 95% intervals of contrasts hold the truth, after selection and under confounding.

    python benchmarks/contrast_coverage.py [draws] [design ...]

The exposure x depends on covariates that each affect the response a little, and so are apt to be
dropped. It enters as a parametric term, or as one of the candidates.
"""

import sys

import numpy as np
import pandas as pd
from scipy.special import expit

import addmod as am

# Rows, covariates, family, the exposure's term, and whether it is binary.
DESIGNS = {
    "treatment": (300, 15, "gaussian", "x", True),
    "risk": (600, 10, "binomial", "x", True),
    "curve": (300, 15, "gaussian", "s(x)", False),
    "candidate": (300, 15, "gaussian", "s(x)", True),
    "odds": (600, 10, "binomial", "s(x)", False),
    # These were written after the method was fixed.
    "wide": (150, 200, "gaussian", "x", True),
    "rates": (500, 25, "poisson", "s(x)", False),
    "mean_count": (400, 8, "poisson", "x", False),
}
MEANS = {"gaussian": lambda eta: eta, "binomial": expit, "poisson": np.exp}


def draw(seed, rows, columns, family, term, binary):
    """Whether the interval covers, and its width."""
    random = np.random.default_rng(seed)
    z = random.normal(size=(rows, columns))
    x = z[:, :4].sum(axis=1) / 2 + 0.7 * random.normal(size=rows)
    x = (x > 0) * 1.0 if binary else x
    size = 0.4 if family == "poisson" else 1.0

    def mean(x):
        own = 0.5 * x if term == "x" or binary else 0.6 * np.tanh(x)
        others = 0.12 * z[:, :4].sum(axis=1) + np.sin(1.5 * z[:, 4]) + 0.4 * z[:, 5]
        return MEANS[family](size * (own + others))

    if family == "gaussian":
        y = random.normal(mean(x))
    else:
        y = random.binomial(1, mean(x)) if family == "binomial" else random.poisson(mean(x))
    data = pd.DataFrame(z).add_prefix("z").assign(x=x, y=y)
    results = am.spam(f"y ~ {term} + s(.)", data, family=family).fit()
    high, low = (1.0, 0.0) if binary else (1.0, -1.0)
    found = results.contrast(data.assign(x=high), data.assign(x=low), "mean", average=True).iloc[0]
    truth = (mean(high) - mean(low)).mean()
    return found.lower <= truth <= found.upper, found.upper - found.lower, found.estimate - truth


if __name__ == "__main__":
    draws = int(sys.argv[1]) if len(sys.argv) > 1 else 400
    print(f"{'design':12}{'coverage':>10}{'width':>8}{'bias':>8}")
    for name in sys.argv[2:] or DESIGNS:
        covered, width, bias = np.mean([draw(seed, *DESIGNS[name]) for seed in range(draws)], 0)
        print(f"{name:12}{covered:10.3f}{width:8.3f}{bias:8.3f}", flush=True)
