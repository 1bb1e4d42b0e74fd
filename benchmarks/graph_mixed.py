"""Wrong edges and weights with discrete columns, a confounder or a hidden factor.

Each graph has 40 variables and 50 edges of size 0.2 to 0.35.
"""

import argparse
from itertools import combinations_with_replacement

import numpy as np
import pandas as pd
from graph_designs import (
    COLUMN_KINDS,
    coarsened,
    confounded,
    normal_rows,
    skewed,
    weighted_graph,
    with_factor,
)
from harness import print_table

import addmod as am

SIZE, EDGES = 40, 50


def fits(normal, rng):
    """Each case's name and its partial correlations."""
    shifted, covariates = confounded(normal, rng)
    hidden, adjust = with_factor(normal, rng), {"adjust": "s(age) + sex"}
    cases = {
        "skewed": (skewed(normal), {}),
        "skewed, confounded, adjust=": (skewed(shifted).assign(**covariates), adjust),
        "skewed, factor, latent=1": (skewed(hidden), {"latent": 1}),
        "mixed": (coarsened(normal, rng), {}),
        "mixed, confounded, adjust=": (coarsened(shifted, rng).assign(**covariates), adjust),
        "mixed, factor, latent=1": (coarsened(hidden, rng), {"latent": 1}),
    }
    for name, (frame, options) in cases.items():
        yield name, am.graph("~ .", frame, **options).fit().partial_correlation.to_numpy()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=20)
    parser.add_argument("--seed", type=int, default=1000)
    given, counts, weights = parser.parse_args(), [], []
    first, second = pairs = np.triu_indices(SIZE, 1)
    kinds = np.sort([first % 4, second % 4], axis=0)
    for rows in (300, 2000):
        for seed in range(given.seed, given.seed + given.repeats):
            rng = np.random.default_rng(seed)
            truth = weighted_graph(SIZE, EDGES, rng)
            edge = truth[pairs] != 0
            for case, partial in fits(normal_rows(truth, rows, rng), rng):
                found = partial[pairs] != 0
                wrong = {"false": (found & ~edge).sum(), "missed": (edge & ~found).sum()}
                counts.append({"rows": rows, "case": case, **wrong})
                if (case, rows) == ("mixed", 2000):
                    ratios = partial[pairs][edge] / truth[pairs][edge]
                    weights.append(pd.Series(ratios, [*kinds[:, edge]]))
    table = pd.DataFrame(counts).groupby(["rows", "case"], sort=False).mean().reset_index()
    print_table(table, {"false": ".2f", "missed": ".2f"})
    means = pd.concat(weights).groupby(level=[0, 1]).mean()
    print("Mean weight over the truth, for mixed columns on 2,000 rows:\n")
    print_table(
        [
            {"pair": f"{COLUMN_KINDS[a]}, {COLUMN_KINDS[b]}", "ratio": means[a, b]}
            for a, b in combinations_with_replacement(range(4), 2)
        ]
    )


if __name__ == "__main__":
    main()
