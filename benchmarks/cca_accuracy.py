"""The default CCA beside PMA and cca-zoo, each tuned: correlation on new rows, terms and time."""

import argparse
import time

import cca_designs
import harness
import numpy as np
import pandas as pd

import addmod as am

PEERS = {
    "PMA": ("ADDMOD_RSCRIPT_PMA", "pma_cca.R", ""),
    "cca-zoo PMDCCA": ("ADDMOD_PYTHON_PEERS", "ccazoo_cca.py", "sparse"),
}
SLOW_PEERS = {"cca-zoo GAMCCA": ("ADDMOD_PYTHON_PEERS", "ccazoo_cca.py", "additive")}


def score_addmod(draw):
    start = time.perf_counter()
    results = am.cca(cca_designs.FORMULA, draw.train).fit()
    seconds = time.perf_counter() - start
    left, right = results.transform(draw.new)
    return {
        "correlation": left[1].corr(right[1]),
        "reported": results.correlations[1],
        "kept": results.norms.to_numpy() > 0,
        "seconds": seconds,
    }


def score_peer(draw, variable, script, method):
    arrays = {
        prefix + side: frame.filter(regex=f"^{side}").to_numpy()
        for prefix, frame in (("", draw.train), ("new_", draw.new))
        for side in "yx"
    }
    return harness.run_peer(variable, script, arrays, method=method or "default")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    harness.add_names(parser, cca_designs.DESIGNS)
    parser.add_argument("--draws", type=int, default=2, help="data sets for each design")
    parser.add_argument("--slow", action="store_true", help="add cca-zoo's additive CCA")
    options = parser.parse_args()
    peers = PEERS | (SLOW_PEERS if options.slow else {})
    score_addmod(cca_designs.draw("line", 0))  # compiles
    rows = []
    for name in options.names:
        for seed in range(100, 100 + options.draws):
            draw = cca_designs.draw(name, seed)
            true = draw.train.columns.isin(draw.true)
            scores = {peer: score_peer(draw, *how) for peer, how in peers.items()}
            for method, score in ({"addmod": score_addmod(draw)} | scores).items():
                kept = np.asarray(score["kept"]) > 0
                row = {"design": name, "method": method, "on new rows": score["correlation"]}
                row |= {"reported": score.get("reported", np.nan)}
                row |= {"missed": (true & ~kept).sum(), "false": (kept & ~true).sum()}
                rows.append(row | {"seconds": score["seconds"]})
    table = pd.DataFrame(rows).groupby(["design", "method"], sort=False).mean().reset_index()
    table["times addmod"] = table.seconds / table.groupby("design").seconds.transform("first")
    formats = dict.fromkeys(["on new rows", "reported", "seconds"], ".3f")
    harness.print_table(table, formats | dict.fromkeys(["missed", "false", "times addmod"], ".1f"))


if __name__ == "__main__":
    main()
