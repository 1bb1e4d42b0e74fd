"""Which pairs ti(.) finds among 60 variables, and how often its tests reject a false one."""

import argparse

import numpy as np
import pandas as pd

import addmod as am

VARIABLES = 60
TRUE = {"ti(x0, x1)", "ti(x4, x5)", "ti(x6, g)"}


def draw(rng, rows, correlation, response, with_pairs):
    """x4, x5, x6 and g have no main effects where the variables are independent."""
    shared = rng.normal(size=(rows, 1)) * np.sqrt(correlation)
    x = shared + rng.normal(size=(rows, VARIABLES - 1)) * np.sqrt(1 - correlation)
    data = pd.DataFrame(x).add_prefix("x").assign(g=rng.choice(list("abc"), rows))
    eta = np.sin(2 * data.x0) + 0.7 * data.x1 + np.abs(data.x2) - 0.5 * data.x3 - 0.8
    if with_pairs:
        eta += 0.6 * data.x0 * data.x1 + np.sin(1.5 * data.x4) * np.tanh(2 * data.x5)
        eta += 0.7 * data.x6 * data.g.map({"a": -1, "b": 0, "c": 1})
    if response == "binomial":
        return data.assign(y=1.5 * eta + rng.logistic(size=rows) > 0)
    noise = rng.standard_t(4, rows) * np.exp(data.x7 / 2) / 2
    return data.assign(y=eta + (noise if response == "uneven" else rng.normal(size=rows)))


def scores(seed, rows, correlation, response, with_pairs):
    data = draw(np.random.default_rng(seed), rows, correlation, response, with_pairs)
    family, true = (
        "binomial" if response == "binomial" else "gaussian",
        TRUE if with_pairs else set(),
    )
    results = am.spam("y ~ s(.) + ti(.)", data, family=family).fit()
    found = {label for label in results.active if label.startswith("ti(")}
    false = [label for label in results.labels if label.startswith("ti(") and label not in true]
    return {
        "share found": len(found & true) / len(true) if true else np.nan,
        "false pairs": len(found - true),
        "false rejection": bool(false) and results.inference().loc[false, "pvalue"].min() < 0.05,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=20)
    draws, table = parser.parse_args().draws, {}
    for design in (
        (600, 0, "normal"),
        (1000, 0.5, "normal"),
        (1000, 0, "uneven"),
        (2000, 0, "binomial"),
    ):
        for with_pairs in False, True:
            rows = [scores(seed, *design, with_pairs) for seed in range(draws)]
            table[(*design, with_pairs)] = pd.DataFrame(rows).mean()
    names = ["rows", "correlation", "response", "true pairs"]
    print(pd.DataFrame(table).T.rename_axis(names).round(2).to_string())


if __name__ == "__main__":
    main()
