"""How often CRAM's 95% intervals cover the true means of new rows, and how wide they are."""

import argparse

import numpy as np
from cram_designs import DESIGNS
from harness import add_names, print_table

import addmod as am


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add_names(parser, DESIGNS)
    parser.add_argument("--draws", type=int, default=10)
    options, rows = parser.parse_args(), []
    for name in options.names:
        found = []
        for seed in range(options.draws):
            train, new, truth = DESIGNS[name].draw(seed)
            fit = am.cram('matches("^y") ~ s(.)', train).fit()
            ends, truth = fit.get_prediction(new[:200]).conf_int(), truth[:200]
            covered = (ends["lower"] <= truth) & (truth <= ends["upper"])
            found.append([covered.mean(axis=None), (ends["upper"] - ends["lower"]).mean(axis=None)])
        rows.append({"design": name} | dict(zip(("covered", "width"), np.mean(found, axis=0))))
    print_table(rows, {"covered": ".3f", "width": ".2f"})


if __name__ == "__main__":
    main()
