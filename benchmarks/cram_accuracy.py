"""CRAM's default fit against a default SpAM fit of each response: excess risk, rank and time."""

import argparse
import time

import numpy as np
import pandas as pd
from cram_designs import DESIGNS
from harness import add_names, print_table

import addmod as am


def score(design, seed):
    train, new, truth = design.draw(seed)
    start = time.perf_counter()
    fit = am.cram('matches("^y") ~ s(.)', train).fit()
    middle = time.perf_counter()
    apart = [am.spam(f'{name} ~ s(matches("^x"))', train).fit() for name in truth]
    end = time.perf_counter()
    separate = np.column_stack([each.predict(new) for each in apart])
    return {
        "cram": ((fit.predict(new) - truth) ** 2).mean(axis=None),
        "separate": ((separate - truth) ** 2).mean(axis=None),
        "right rank": fit.rank == design.rank,
        "noise terms": (fit.norms.iloc[design.rank * design.terms :] > 0).sum(),
        "cram (s)": middle - start,
        "separate (s)": end - middle,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    add_names(parser, DESIGNS)
    parser.add_argument("--draws", type=int, default=4)
    options = parser.parse_args()
    seeds = range(100, 100 + options.draws)
    means = {
        name: pd.DataFrame([score(DESIGNS[name], seed) for seed in seeds]).mean()
        for name in options.names
    }
    table = pd.DataFrame(means).T.rename_axis("design")
    table.insert(2, "ratio", table["cram"] / table["separate"])
    print_table(table, {"ratio": ".2f", "right rank": ".0%", "noise terms": ".2f"})
