"""CCA on nutrimouse: how much the seed changes, and the correlation on mice that are set aside."""

import itertools
import os
from pathlib import Path

import harness
import numpy as np
import pandas as pd

import addmod as am

FORMULA = 's(matches("^gene_")) ~ s(matches("^lipid_"))'


def main():
    mice = pd.read_csv(Path(os.environ["ADDMOD_DATA"], "nutrimouse.csv"))
    fits = [am.cca(FORMULA, mice).fit(seed=seed) for seed in range(12)]
    pairs = itertools.combinations([set(fit.active) for fit in fits], 2)
    overlaps = [len(a & b) / len(a | b) for a, b in pairs]
    reported = [fit.correlations[1] for fit in fits]
    aside = []
    for seed in range(30):
        shuffled = mice.sample(frac=1, random_state=seed)
        left, right = am.cca(FORMULA, shuffled[8:]).fit().transform(shuffled[:8])
        aside.append(left[1].corr(right[1]))
    row = {"mean Jaccard": np.mean(overlaps), "least": min(overlaps)}
    row |= {"reported": np.mean(reported), "its sd": np.std(reported), "set aside": np.mean(aside)}
    harness.print_table([row], dict.fromkeys(row, ".3f"))


if __name__ == "__main__":
    main()
