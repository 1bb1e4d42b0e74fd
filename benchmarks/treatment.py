"""Intervals for a confounded treatment. Usage: treatment.py [draws] [case ...]

The oracle is a linear model on the true confounders, each through its true function.
"""

import sys
from dataclasses import replace

import pandas as pd
from harness import print_table
from inference_level import BASE, CONFOUNDERS, WIDE

import addmod as am

EFFECT = 0.3
CASES = {
    "n > p": replace(BASE, rows=500, terms=12, signals=CONFOUNDERS, treatment=EFFECT),
    "30 terms": replace(BASE, signals=CONFOUNDERS, treatment=EFFECT),
    "p > n": replace(WIDE, signals=CONFOUNDERS, treatment=EFFECT),
    "weak confounders": replace(BASE, rows=400, signals=(("line", 0.1),) * 10, treatment=EFFECT),
    "binomial": replace(BASE, rows=600, signals=CONFOUNDERS, treatment=EFFECT, noise="binomial"),
}


def measure(scenario, seed):
    draw = scenario.draw(seed)
    known = {label[2:-1]: true(draw.data[label[2:-1]]) for label, true in draw.components.items()}
    results = am.spam("y ~ s(.) + t", draw.data, family=scenario.family).fit()
    oracle = am.spam(
        f"y ~ {' + '.join(known)} + t", draw.data.assign(**known), family=scenario.family
    ).fit()
    (lower,), (upper,) = (end[1:] for end in results.params_of(results.tested_fit).interval(0.05))
    least, most = oracle.conf_int().loc["t"]
    return {
        "coverage": lower < EFFECT < upper,
        "oracle's coverage": least < EFFECT < most,
        "width / oracle's": (upper - lower) / (most - least),
        "bias / width": ((upper + lower) / 2 - EFFECT) / (upper - lower),
    }


if __name__ == "__main__":
    draws = int(sys.argv[1]) if len(sys.argv) > 1 else 200
    rows = {
        name: pd.DataFrame([measure(CASES[name], seed) for seed in range(draws)]).mean()
        for name in sys.argv[2:] or CASES
    }
    print_table(pd.DataFrame(rows).T.round(3).rename_axis("case"))
