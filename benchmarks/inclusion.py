"""Of the terms with about each `inclusion`, the share that matter. Usage: inclusion.py [draws]"""

import sys

import numpy as np
import pandas as pd
from harness import print_table
from scenarios import SHAPES, Scenario

import addmod as am

EDGES = [0, 0.05, 0.2, 0.5, 0.8, 0.95, 1]


def measure(seed):
    """Each draw has its own size, share of terms that matter, correlation and family."""
    random = np.random.default_rng(seed)
    rows, terms = random.choice([150, 400, 1000]), random.choice([10, 30, 80])
    count, noise = (
        random.binomial(terms, random.uniform(0.05, 0.4)),
        random.choice(["gaussian", "binomial"]),
    )
    unit = (4 if noise == "gaussian" else 8) / np.sqrt(rows)
    sizes = unit * np.exp(random.normal(size=count) * 0.6) * random.choice([-1, 1], count)
    signals = tuple(zip(random.choice(list(SHAPES), count), sizes))
    scenario = Scenario(rows, terms, random.choice([0, 0.5, 0.8]), signals, noise)
    draw = scenario.draw(seed)
    inclusion = am.spam("y ~ s(.)", draw.data, family=scenario.family).fit().inclusion
    return inclusion.to_frame().assign(matters=inclusion.index.isin(list(draw.components)))


if __name__ == "__main__":
    terms = pd.concat(map(measure, range(int(sys.argv[1]) if len(sys.argv) > 1 else 200)))
    groups = terms.groupby(pd.cut(terms["inclusion"], EDGES, include_lowest=True), observed=True)
    print_table(groups.mean().round(3).assign(terms=groups.size()).rename(index=str))
