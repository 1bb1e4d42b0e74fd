"""The default fit on real prediction problems: its held-out loss, and with --time its speed.

ADDMOD_SUITE names a folder with suite.py, which loads the problems, and the peers' scores.csv.
"""

import argparse
import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from harness import best_time, print_table, run_peer
from tasks import Task

import addmod as am

if "ADDMOD_SUITE" not in os.environ:
    sys.exit("Set ADDMOD_SUITE to the folder that holds suite.py.")
sys.path.insert(0, os.environ["ADDMOD_SUITE"])
import suite

SCORES = pd.read_csv(Path(os.environ["ADDMOD_SUITE"], "scores.csv"), index_col=0)
RELEASED = SCORES["addmod 0.1.0"].dropna()
MOST_FOR_MGCV = 44  # covariates; it takes minutes with more


def losses(name):
    problem, found = suite.OPEN[name], []
    for train, test in suite.splits(suite.load(problem)):
        model = am.spam("y ~ s(.)", train, family=problem.family)
        fits = model.fit(), model.fit(sparse=False)
        found.append([suite.loss(test, fit.predict(test), problem.family) for fit in fits])
    sparse, dense = np.mean(found, axis=0)
    best = SCORES.loc[name, ["glmnet", "mgcv", "ebm"]].min()
    return {
        "over 0.1.0": sparse / RELEASED[name],
        "sparse=False": dense / RELEASED[name],
        "over the best additive peer": sparse / best,
    }


def times(name):
    """On the first split."""
    problem = suite.OPEN[name]
    train, test = next(suite.splits(suite.load(problem)))
    train = train.astype(dict.fromkeys(train.select_dtypes(exclude="number"), "category"))
    ours = best_time(lambda: am.spam("y ~ s(.)", train, family=problem.family).fit())
    arrays = Task(train, train.head(2).drop(columns="y"), test["y"], problem.family, []).arrays()
    options = {"family": problem.family, "repeats": 1}
    row = {"seconds": ours}
    row["cv.glmnet"] = (
        run_peer("ADDMOD_RSCRIPT", "glmnet_cv.R", arrays, **options)["seconds"] / ours
    )
    if train.shape[1] <= MOST_FOR_MGCV + 1:
        options |= {"select": True, "discrete": True, "threads": 2}
        row["bam"] = (
            run_peer("ADDMOD_RSCRIPT", "mgcv_select.R", arrays, **options)["seconds"] / ours
        )
    return row


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--time", action="store_true", help="peers' times over addmod's")
    measure = times if parser.parse_args().time else losses
    table = pd.DataFrame({name: measure(name) for name in RELEASED.index}).T
    table.loc["geometric mean"] = np.exp(np.log(table).mean())
    print_table(table.round(3).rename_axis("problem"))
