"""Wrong edges, false plus missed, of the default graph and of huge's best method and criterion."""

import argparse

import numpy as np
import pandas as pd
from graph_designs import KINDS, draw, skewed
from harness import cached_peer, print_table

import addmod as am


def wrong_edges(frame, edges, method="spearman"):
    found = am.graph("~ .", frame, method=method).fit().precision.to_numpy() != 0
    return np.count_nonzero(np.triu(found, 1) != edges)


def measure(kind, given):
    ours, theirs = [], []
    criteria = {"mb": "ric" + " stars" * given.stars, "glasso": "ric ebic" + " stars" * given.stars}
    for seed in range(given.repeats):
        normal, edges = draw(kind, given.rows, given.size, seed, mixed=given.mixed)
        frame = skewed(normal)
        arrays = {"x": frame.to_numpy(), "edges": edges}
        theirs.append(cached_peer("ADDMOD_RSCRIPT", "huge_select.R", arrays, **criteria))
        ours.append(
            {
                "true edges": edges.sum(),
                "addmod": wrong_edges(frame, edges),
                "pearson": wrong_edges(frame, edges, "pearson"),
                "pearson, normal data": wrong_edges(normal, edges, "pearson"),
            }
        )
    peer = pd.DataFrame(theirs).mean()
    return {"graph": kind, **pd.DataFrame(ours).mean(), "huge": peer.min(), "by": peer.idxmin()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=400)
    parser.add_argument("--size", type=int, default=80)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--mixed", action="store_true", help="edges of either sign, and unequal")
    parser.add_argument("--stars", action="store_true", help="try huge's StARS too, which is slow")
    given = parser.parse_args()
    table = pd.DataFrame([measure(kind, given) for kind in KINDS])
    table.loc[len(table)] = {"graph": "mean", **table.mean(numeric_only=True), "by": ""}
    table["addmod / huge"] = table["addmod"] / table["huge"].where(table["huge"] > 0)
    print(f"Mean wrong edges in {given.repeats} data sets of {given.rows} x {given.size}:\n")
    formats = dict.fromkeys(table.select_dtypes("number"), ".1f") | {"addmod / huge": ".2f"}
    print_table(table, formats)


if __name__ == "__main__":
    main()
