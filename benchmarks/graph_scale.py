"""Memory for a graph of 10,000 variables, and the growth of Kendall's tau with the rows."""

import argparse
import resource
import time

import numpy as np
import pandas as pd
from harness import best_time, print_table

import addmod as am


def chain(rows, size):
    values = np.random.default_rng(0).normal(size=(size, rows))
    for node in range(1, size):
        values[node] = 0.5 * values[node - 1] + np.sqrt(0.75) * values[node]
    return pd.DataFrame(np.exp(values.T)).add_prefix("x")


def kendall_growth():
    for rows in (12_500, 25_000, 50_000, 100_000, 200_000):
        model = am.graph("~ .", chain(rows, 10), method="kendall")
        seconds = best_time(lambda model=model: model.correlation)
        yield {
            "rows": rows,
            "seconds": seconds,
            "ns / (n log n)": 1e9 * seconds / rows / np.log(rows),
        }


def wide_fits(size, method):
    model = am.graph("~ .", chain(500, size), method=method)
    for call, options in [("fit(lam=0.3)", {"lam": 0.3}), ("fit()", {})]:
        start = time.perf_counter()
        edges = model.fit(**options).n_edges
        yield {
            "call": call,
            "edges": edges,
            "seconds": time.perf_counter() - start,
            "peak GB so far": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9,
        }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=10_000)
    parser.add_argument("--method", default="spearman")
    given = parser.parse_args()
    print("Kendall's tau among 10 variables:\n")
    print_table(list(kendall_growth()))
    print(f"A chain of {given.size:,} variables on 500 rows:\n")
    print_table(list(wide_fits(given.size, given.method)))


if __name__ == "__main__":
    main()
