"""The error rates and power of inference() at 5%. Usage: inference_level.py [draws] [case ...]"""

import sys
import time
from dataclasses import replace

import numpy as np
import pandas as pd
from harness import print_table
from scenarios import STRONG, Scenario, scaled

import addmod as am

BASE, WIDE = Scenario(200, 30, 0.7, scaled(0.6)), Scenario(150, 400, 0.7, scaled(0.8))
CONFOUNDERS = (("line", 0.2), ("bowl", 0.2), ("line", 0.6), ("wave", 0.15))
CASES = {
    "n > p": replace(BASE, rows=400, terms=12, signals=scaled(0.4)),
    "correlation 0.7": BASE,
    "correlation 0.95": replace(BASE, rho=0.95, signals=STRONG),
    "skewed": replace(BASE, skewed=True),
    "p > n": WIDE,
    "p > n, no signal": replace(WIDE, signals=()),
    "p > n, one factor, 20 weak": replace(
        WIDE, rho=0.5, equal=True, signals=(("line", 0.15),) * 20
    ),
    "p > n, heavy tails": replace(WIDE, noise="heavy"),
    "uneven variance": replace(BASE, noise="uneven"),
    "binomial": replace(BASE, rows=400, signals=STRONG, noise="binomial"),
    "Poisson": replace(BASE, signals=scaled(0.35), noise="poisson"),
    "overdispersed": replace(BASE, noise="overdispersed"),
    "p > n, overdispersed": replace(WIDE, noise="overdispersed"),
    "Gamma": replace(BASE, signals=scaled(0.5), noise="gamma"),
    "treatment": replace(BASE, signals=CONFOUNDERS, treatment=0.0),
    "p > n, treatment": replace(WIDE, signals=CONFOUNDERS, treatment=0.0),
    "binomial, treatment": replace(
        BASE, rows=400, signals=CONFOUNDERS, treatment=0.0, noise="binomial"
    ),
}


def measure(scenario: Scenario, seed: int) -> dict:
    draw, treated = scenario.draw(seed), scenario.treatment is not None
    formula = "y ~ s(.) + t" if treated else "y ~ s(.)"
    results = am.spam(formula, draw.data, family=scenario.family).fit()
    start = time.perf_counter()
    rejected = results.inference(n_jobs=1)["pvalue"] < 0.05
    seconds, true = time.perf_counter() - start, list(draw.components)
    return {
        "any false smooth": rejected[results.norms.index].drop(true).any(),
        "false treatment": rejected["t"] if treated else np.nan,
        "power": rejected[true].mean(),
        "seconds": seconds,
    }


if __name__ == "__main__":
    draws = int(sys.argv[1]) if len(sys.argv) > 1 else 50
    rows = {
        name: pd.DataFrame(
            [measure(CASES[name], seed) for seed in range(draws)], dtype=float
        ).mean()
        for name in sys.argv[2:] or CASES
    }
    print_table(pd.DataFrame(rows).T.round(3).rename_axis("case"))
