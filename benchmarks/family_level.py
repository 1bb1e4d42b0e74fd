"""Do the intervals and tests of the Cox, multinomial, ordinal and t families hold their level?"""

import argparse

import numpy as np
import pandas as pd
from harness import add_names, print_table
from scipy.special import expit, softmax

import addmod as am

CASES = ("cox", "cox-censored", "multinomial", "ordinal", "t", "t-wild")
SMOOTHS = " + ".join(f"s(x{j})" for j in range(8))
CUTS = np.array([-1.0, 0.0, 1.5])
GRID = np.linspace(-0.9, 0.9, 7)


def draw(case, rows, random):
    """x0 and x1 matter, x2 does not but follows x1, and z follows x0."""
    x = random.uniform(-1, 1, (rows, 8))
    x[:, 2] = 0.6 * x[:, 1] + 0.4 * x[:, 2]
    table = pd.DataFrame(x).add_prefix("x").assign(z=0.5 * x[:, 0] + random.normal(size=rows))
    eta = (np.sin(3 * x[:, 0]) + x[:, 1] + 0.3 * table["z"]).to_numpy()
    if case.startswith("cox"):
        event = random.exponential(np.exp(-eta))
        censoring = random.exponential(0.18 if case == "cox-censored" else 3, rows)
        table = table.assign(y=np.minimum(event, censoring), event=event < censoring)
        return table, np.exp(-0.2 * np.exp(eta))
    if case == "multinomial":
        utility = np.column_stack([0 * eta, eta, -eta / 2])
        y = (utility + random.gumbel(size=(rows, 3))).argmax(axis=1)
        return table.assign(y=y), softmax(utility, axis=1).T.ravel()
    if case == "ordinal":
        chances = np.diff(expit(CUTS[:, None] - eta), axis=0, prepend=0, append=1)
        return table.assign(y=np.digitize(eta + random.logistic(size=rows), CUTS)), chances.ravel()
    noise = random.standard_t(4, rows) if case == "t" else random.normal(size=rows)
    wild = (random.random(rows) < 0.05) * random.normal(0, 30, rows) * (case == "t-wild")
    return table.assign(y=eta + noise + wild, clean=eta + noise), eta


def replicate(case, rows, seed):
    random, family = np.random.default_rng(seed), case.split("-")[0]
    (table, _), (new, truth) = draw(case, rows, random), draw(case, 40, random)
    left = "Surv(y, event)" if family == "cox" else "y"
    fit = am.spam(f"{left} ~ z + {SMOOTHS}", table, family=family).fit()
    tests, found = fit.inference(), {}
    slope = tests.loc["1: z" if family == "multinomial" else "z"]
    found["coefficient"] = slope["lower"] < 0.3 < slope["upper"]

    band, curve = fit.effect("s(x0)", GRID), np.sin(3 * GRID) - np.sin(3 * table["x0"]).mean()
    curve = np.kron([-1 / 6, 5 / 6, -2 / 3], curve) if family == "multinomial" else curve
    found["curve"] = ((band["lower"] < curve) & (curve < band["upper"])).mean()
    bands = fit.get_survival(new, 0.2) if family == "cox" else fit.get_prediction(new).conf_int()
    found["prediction"] = ((bands["lower"] < truth) & (truth < bands["upper"])).mean()
    found["false test"] = (tests["pvalue"].tail(6) < 0.05).any()
    if family in ("cox", "ordinal"):
        checks = fit.check_proportional()["pvalue"] < 0.05
        found |= {"false check": checks.iloc[:-1].mean(), "false check of all": checks.iloc[-1]}
    if case == "t-wild":
        clean = am.spam(f"clean ~ z + {SMOOTHS}", table).fit()
        new, truth = draw(case, 1000, random)
        risks = (((each.predict(new) - truth) ** 2).mean() for each in (fit, clean))
        found |= dict(zip(("risk", "clean risk"), risks))
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add_names(parser, CASES)
    parser.add_argument("--rows", type=int, default=400)
    parser.add_argument("--draws", type=int, default=200)
    given, rows = parser.parse_args(), []
    for case in given.names:
        draws = pd.DataFrame([replicate(case, given.rows, seed) for seed in range(given.draws)])
        rows.append({"case": case, **draws.astype(float).mean()})
    print("Coverage of 95% intervals, and false rejections at 5%:\n")
    print_table(rows, dict.fromkeys(pd.DataFrame(rows).columns[1:], ".3f"))


if __name__ == "__main__":
    main()
