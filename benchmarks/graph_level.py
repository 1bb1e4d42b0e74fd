"""The coverage of a graph's 95% intervals, and the size of its edge and group tests at 5%."""

import argparse

import numpy as np
import pandas as pd
from graph_designs import coarsened, confounded, normal_rows, skewed, weighted_graph, with_factor
from harness import add_names, print_table

import addmod as am

# Rows (of each group), variables, and what is done to the normal data.
DESIGNS = {
    "skewed": ([250], 25, []),
    "wide": ([90], 120, []),
    "mixed": ([400], 30, ["mixed"]),
    "mixed-missing": ([1500], 20, ["mixed", "missing"]),
    "adjusted": ([600], 16, ["mixed", "confounded"]),
    "factor": ([600], 25, ["factor"]),
    "series": ([600], 16, ["series"]),
    "groups-series": ([300, 500], 8, ["series"]),
    "groups": ([60, 400], 12, []),
    "groups-mixed-missing": ([100, 500], 10, ["mixed", "missing"]),
    "three-groups-adjusted": ([100, 200, 300], 8, ["confounded"]),
}


def fit(name, seed):
    (counts, size, changes), rng, options = DESIGNS[name], np.random.default_rng(seed), {}
    truth = weighted_graph(size, size * 5 // 4, np.random.default_rng(seed // 20))
    normal, extra = normal_rows(truth, sum(counts), rng, series="series" in changes), {}
    if len(counts) > 1:
        extra["group"], options["by"] = np.repeat(range(len(counts)), counts), "group"
        normal += np.outer(extra["group"], rng.uniform(0, 0.6, size))
    if "factor" in changes:
        normal, options["latent"] = with_factor(normal, rng), 1
    if "confounded" in changes:
        (normal, covariates), options["adjust"] = confounded(normal, rng), "s(age) + sex"
        extra |= covariates
    frame = coarsened(normal, rng) if "mixed" in changes else skewed(normal)
    frame = frame.mask(rng.random(frame.shape) < 0.15 * ("missing" in changes))
    return am.graph("~ .", frame.assign(**extra), **options).fit(), truth


def measure(name, seed):
    results, truth = fit(name, seed)
    if len(DESIGNS[name][0]) > 1:
        pair = results.differences["pvalue"].min()
        return {"any false pair": pair <= 0.05, "any difference": results.pvalue <= 0.05}
    table = results.inference()
    true = truth[tuple(table[end].str[1:].astype(int) for end in ("source", "target"))]
    covered = (table["lower"] <= true) & (true <= table["upper"])
    return {
        "covers edges": covered[true != 0].mean(),
        "covers zeros": covered[true == 0].mean(),
        "any false pair": table["pvalue"][true == 0].min() <= 0.05,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=200)
    add_names(parser, DESIGNS)
    given = parser.parse_args()
    seeds = range(1000, 1000 + given.repeats)
    means = {name: pd.DataFrame([measure(name, s) for s in seeds]).mean() for name in given.names}
    table = pd.DataFrame(means).T.rename_axis("design")
    print_table(table, dict.fromkeys(table, ".3f"))


if __name__ == "__main__":
    main()
