"""Held-out loss of s(.) + ti(.) on real tables, over that of s(.), LightGBM and EBM with pairs.

ADDMOD_SUITE names a folder with the problems (suite.py) and the peers' losses (scores.csv).
With --time, the peers are also run on each problem's first fold, for their CPU time over ours.
"""

import argparse
import importlib
import os
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

import addmod as am


def timed(function, *arguments):
    start = time.process_time()
    return function(*arguments), time.process_time() - start


def fit(train, family, terms="s(.) + ti(.)"):
    return am.spam(f"y ~ {terms}", train, family=family).fit(n_jobs=1)


def lightgbm(train, family):
    """With the number of trees from five folds, which stop after 50 rounds of no gain."""
    import lightgbm as lgb

    x = train.drop(columns="y")
    x = x.astype(dict.fromkeys(x.select_dtypes(exclude="number"), "category"))
    objective = {"gaussian": "l2", "binomial": "binary"}.get(family, family)
    options = {"objective": objective, "learning_rate": 0.05, "num_leaves": 15}
    options |= {"verbose": -1, "num_threads": 1}
    data, stop = lgb.Dataset(x, train.y, free_raw_data=False), lgb.early_stopping(50, verbose=False)
    losses = lgb.cv(options, data, 3000, nfold=5, stratified=False, callbacks=[stop])
    return lgb.train(options, data, len(next(iter(losses.values()))))


def ebm(train, family):
    from interpret import glassbox

    kind = "Classifier" if family == "binomial" else "Regressor"
    model = getattr(glassbox, f"ExplainableBoosting{kind}")(outer_bags=4, n_jobs=1)
    return model.fit(train.drop(columns="y"), train.y)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="problems; by default all of one predictor")
    parser.add_argument("--time", nargs="*", choices=["lightgbm", "ebm"], default=[])
    arguments, folder = parser.parse_args(), Path(os.environ.get("ADDMOD_SUITE", ""))
    if not (folder / "suite.py").exists():
        sys.exit("Set ADDMOD_SUITE to the folder that holds suite.py and scores.csv.")
    sys.path.append(str(folder))
    suite, peers = importlib.import_module("suite"), pd.read_csv(folder / "scores.csv", index_col=0)
    usual = [name for name, each in suite.OPEN.items() if each.family not in ("cox", "multinomial")]

    table = {}
    for name in arguments.names or usual:
        family, folds = suite.OPEN[name].family, list(suite.splits(suite.load(suite.OPEN[name])))
        paired, additive = (
            np.mean([suite.loss(b, fit(a, family, terms).predict(b), family) for a, b in folds])
            for terms in ("s(.) + ti(.)", "s(.)")
        )
        others = {"s(.)": additive, **peers.loc[name, ["lightgbm", "ebm_pairs"]]}
        table[name] = {f"loss / {peer}": paired / loss for peer, loss in others.items()}
        table[name]["seconds"] = ours = timed(fit, folds[0][0], family)[1]
        for peer in arguments.time:
            if len(table) == 1:
                globals()[peer](folds[0][0].head(50), family)  # Imports are not timed.
            table[name][f"{peer} time / ours"] = (
                timed(globals()[peer], folds[0][0], family)[1] / ours
            )
    table = pd.DataFrame(table).T
    table.loc["geometric mean"] = np.exp(np.log(table).mean())
    print(table.round(3).to_string())


if __name__ == "__main__":
    main()
