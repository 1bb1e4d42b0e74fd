"""Held-out error on the yeast cell-cycle data: 18 time points on 106 transcription factors."""

import argparse
import os
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from harness import print_table

import addmod as am

RIDGES = np.geomspace(1e-2, 10, 10)


def reduced_rank_slopes(x, y, ridge):
    """The slopes of every rank, on centred data."""
    slopes = np.linalg.solve(x.T @ x + ridge * len(x) * np.eye(x.shape[1]), x.T @ y)
    directions = np.linalg.eigh(y.T @ x @ slopes)[1][:, ::-1]
    return np.cumsum((slopes @ directions).T[:, :, None] * directions.T[:, None, :], axis=0)


def linear_reduced_rank(train, test, responses, ridges):
    """Rank and ridge by five-fold cross-validation. New rows are clipped, as smooths are."""
    x, y = train.drop(columns=responses), train[responses].to_numpy()
    new = test[x.columns].clip(x.min(), x.max(), axis=1)
    x, new = (((each - x.mean()) / x.std()).to_numpy() for each in (x, new))

    def predictions(rows, at, ridge):
        centre, level = x[rows].mean(axis=0), y[rows].mean(axis=0)
        return level + (at - centre) @ reduced_rank_slopes(x[rows] - centre, y[rows] - level, ridge)

    losses = np.zeros((len(ridges), len(responses)))
    for fold in range(5):
        held = np.arange(len(x)) % 5 == fold
        for row, ridge in zip(losses, ridges):
            row += ((predictions(~held, x[held], ridge) - y[held]) ** 2).sum(axis=(1, 2))
    best, rank = np.unravel_index(losses.argmin(), losses.shape)
    return predictions(slice(None), new, ridges[best])[rank], rank + 1


def constrained_rank(train, test, smooth="s(.)", relax=None, **options):
    fit = am.cram(f'matches("^alpha") ~ {smooth}', train, **options).fit(relax=relax)
    return fit.predict(test).to_numpy(), fit.rank


def separate(train, test, responses):
    fits = (am.spam(f'{name} ~ s(matches("_YPD$"))', train).fit() for name in responses)
    return np.column_stack([fit.predict(test) for fit in fits]), np.nan


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--splits", type=int, default=3, help="how many of the five folds to test")
    parser.add_argument("--only", default="", help="a word in the names of the methods to run")
    options = parser.parse_args()
    if "ADDMOD_DATA" not in os.environ:
        sys.exit("Set ADDMOD_DATA to the folder that holds yeast.csv.gz.")
    data = pd.read_csv(Path(os.environ["ADDMOD_DATA"], "yeast.csv.gz"))
    names = list(data.filter(regex="^alpha"))
    methods = {
        "am.cram, default": constrained_rank,
        "am.cram, refit alone": lambda *split: constrained_rank(*split, relax=1),
        "am.cram, component": lambda *split: constrained_rank(*split, penalty="component"),
        "am.cram, straight lines": lambda *split: constrained_rank(*split, 's(., bs="linear")'),
        "separate am.spam": lambda *split: separate(*split, names),
        "linear reduced rank": lambda *split: linear_reduced_rank(*split, names, [1e-9]),
        "linear reduced rank, ridge": lambda *split: linear_reduced_rank(*split, names, RIDGES),
        "training means": lambda train, test: (train[names].mean().to_numpy(), 0),
    }
    folds, rows = np.random.default_rng(0).permutation(len(data)) % 5, []
    for name, method in methods.items():
        for fold in range(options.splits if options.only in name else 0):
            train, test = data[folds != fold], data[folds == fold]
            start = time.perf_counter()
            predicted, rank = method(train, test)
            error = ((predicted - test[names].to_numpy()) ** 2).mean()
            rows.append((name, error, rank, time.perf_counter() - start))
    table = pd.DataFrame(rows, columns=["method", "held-out MSE", "rank", "seconds"])
    print_table(table.groupby("method", sort=False).mean(), {"rank": ".1f", "seconds": ".2f"})


if __name__ == "__main__":
    main()
