"""The mean width of 95% bands over that of mgcv's, where both fit only the true terms."""

from dataclasses import replace

import numpy as np
from designs import DESIGNS
from harness import print_table, run_peer

import addmod as am


def ratio(design, seed, options):
    task = replace(design, p=len(design.components)).draw(seed)
    theirs = run_peer("ADDMOD_RSCRIPT", "mgcv_bands.R", task.arrays(), family=task.family)
    results = am.spam(f"y ~ s(.{options})", task.train, family=task.family).fit()
    bands = [results.effect(name, task.train[name]) for name in task.new]
    return np.mean([band["upper"] - band["lower"] for band in bands]) / (
        2 * 1.96 * theirs["errors"].mean()
    )


if __name__ == "__main__":
    fits = {"default": "", "k=10": ", k=10", "keep=True": ", keep=True"}
    rows = [
        {"design": name}
        | {
            label: np.mean([ratio(DESIGNS[name], seed, options) for seed in range(2)])
            for label, options in fits.items()
        }
        for name in ("narrow", "kinks", "skewed", "linear", "logistic")
    ]
    print_table(rows, dict.fromkeys(fits, ".2f"))
