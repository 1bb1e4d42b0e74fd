"""Coverage and false selections with clustered rows.

python benchmarks/mixed_coverage.py [draws] [first seed] [design ...]
"""

import sys

import numpy as np
import pandas as pd

import addmod as am

NOISE = [f"w{at}" for at in range(5)]
SEARCH = " + ".join(f"s({name})" for name in ["x", *NOISE])
# The family, the right side, and the SD of the clusters' slopes on z.
DESIGNS = {
    "linear": ("gaussian", "s(x, keep=True) + t + z + (1 | g)", 0.0),
    "slopes": ("gaussian", "s(x, keep=True) + t + z + (1 + z | g)", 0.4),
    "selected": ("gaussian", f"{SEARCH} + t + z + (1 | g)", 0.0),
    "binomial": ("binomial", "s(x, keep=True) + t + z + (1 | g)", 0.0),
    "poisson": ("poisson", "s(x, keep=True) + t + z + (1 | g)", 0.0),
}
SD = 0.7


def draw(random, clusters, family, slope_sd):
    """`t` and the noise vary only between the clusters, whose sizes are uneven."""
    g = np.arange(clusters).repeat(random.integers(3, 40 if clusters < 50 else 12, clusters))
    table = pd.DataFrame({name: random.normal(size=clusters)[g] for name in NOISE})
    x, z, effects = random.random(len(g)), random.normal(size=len(g)), random.normal(size=clusters)
    table = table.assign(g=g, x=x, z=z, t=g % 2)
    slopes = 0.3 + slope_sd * random.normal(size=clusters)
    eta = np.sin(5 * x) + 0.5 * table["t"] + slopes[g] * z + SD * effects[g]
    if family == "binomial":
        return table.assign(y=random.random(len(g)) < 1 / (1 + np.exp(-eta))), eta
    noisy = random.poisson(np.exp(eta)) if family == "poisson" else random.normal(eta)
    return table.assign(y=noisy), eta


def one(seed, clusters, family, right, slope_sd):
    table, eta = draw(np.random.default_rng(seed), clusters, family, slope_sd)
    results = am.spam(f"y ~ {right}", table, family=family).fit()
    tests, sd = results.inference(), results.variance_components.iloc[0]
    ends = results.get_prediction().conf_int()
    mean = results.record.family.mean(eta.to_numpy())
    return {
        "between": tests.lower["t"] < 0.5 < tests.upper["t"],
        "within": tests.lower["z"] < 0.3 < tests.upper["z"],
        "sd": sd.lower <= SD <= sd.upper,
        "rows": ((ends.lower < mean) & (mean < ends.upper)).mean(),
        "noise selected": len(set(results.active) - {"s(x)"}) / len(NOISE),
        "noise rejected": (tests.unadjusted.filter(like="s(w") < 0.05).mean(),
        "converged": results.converged,
    }


if __name__ == "__main__":
    draws, first = map(int, [*sys.argv[1:3], *["400", "0"][len(sys.argv[1:3]) :]])
    for name in sys.argv[3:] or DESIGNS:
        for clusters in 15, 160:
            rows = (one(seed, clusters, *DESIGNS[name]) for seed in range(first, first + draws))
            found = pd.DataFrame(rows).mean().dropna().round(3).to_dict()
            print(name, clusters, found, flush=True)
