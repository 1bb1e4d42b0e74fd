"""How often 95% bands and intervals cover the truth. Usage: band_coverage.py [draws] [case ...]"""

import sys
from dataclasses import replace

import numpy as np
import pandas as pd
from harness import print_table
from scenarios import STRONG, Scenario, scaled

import addmod as am

BASE, WIDE = Scenario(300, 20), Scenario(150, 400)
GENTLE = Scenario(300, 10, signals=(("gentle", 1.0),) * 4)
WEAK = STRONG[:2] + (("line", 0.15), ("wave", 0.15), ("bowl", 0.15)) * 2
# Each case: the data, the options of s(), and the options of fit().
CASES = {
    "default": (BASE, "", {}),
    "correlation 0.9": (replace(BASE, rho=0.9), "", {}),
    "near copies": (Scenario(300, 4, 0.99, STRONG[:2]), "", {}),
    "skewed": (replace(BASE, skewed=True), "", {}),
    "gentle curves": (GENTLE, "", {}),
    "gentle curves, keep": (replace(GENTLE, terms=7), ", keep=True", {}),
    "weak terms": (replace(BASE, signals=WEAK, gap=1), "", {}),
    "blend": (BASE, "", {"relax": 0.5}),
    "lam=0.3": (BASE, "", {"lam": 0.3}),
    "GCV": (BASE, "", {"criterion": "gcv"}),
    "kernel, GCV": (BASE, ', bs="kernel"', {"criterion": "gcv"}),
    "p > n": (WIDE, "", {}),
    "p > n, weak terms": (replace(WIDE, signals=WEAK, gap=1), "", {}),
    "p > n, 30 weak terms": (
        replace(WIDE, signals=STRONG[:2] + (("line", 0.15),) * 30, gap=5),
        "",
        {},
    ),
    "p > n, lam=0.2": (WIDE, "", {"lam": 0.2}),
    "binomial": (Scenario(500, 20, noise="binomial"), "", {}),
    "Poisson": (replace(BASE, signals=scaled(0.4), noise="poisson"), "", {}),
    "overdispersed": (replace(BASE, signals=scaled(0.5), noise="overdispersed"), "", {}),
    "Gamma": (replace(BASE, signals=scaled(0.5), noise="gamma"), "", {}),
    "Tweedie": (replace(BASE, signals=scaled(0.5), noise="tweedie"), "", {}),
}


def measure(scenario: Scenario, smooth: str, options: dict, seed: int) -> dict:
    train, new = scenario.draw(seed), scenario.draw(10**6 + seed)
    results = am.spam(f"y ~ s(.{smooth})", train.data, family=scenario.family).fit(**options)
    inside, on_grid = [], []
    for label, truth in train.components.items():
        for found, at in ((inside, train.data[label[2:-1]]), (on_grid, None)):
            band = results.effect(label, at)
            found.append(truth(band["x"]).between(band["lower"], band["upper"]).mean())
    table = results.get_prediction(new.data).summary_frame()
    error = np.abs(table["mean"] - new.mean).quantile(0.95)
    return {
        "bands": np.mean(inside),
        "bands, even grid": np.mean(on_grid),
        "mean": pd.Series(new.mean).between(table["mean_ci_lower"], table["mean_ci_upper"]).mean(),
        "new observation": new.data["y"]
        .between(table["obs_ci_lower"], table["obs_ci_upper"])
        .mean(),
        "width / 95% error": (table["mean_ci_upper"] - table["mean"]).mean() / error,
    }


if __name__ == "__main__":
    draws = int(sys.argv[1]) if len(sys.argv) > 1 else 20
    rows = {
        name: pd.DataFrame([measure(*CASES[name], seed) for seed in range(draws)]).mean().round(3)
        for name in sys.argv[2:] or CASES
    }
    print_table(pd.DataFrame(rows).T.rename_axis("case"))
