"""Held-out loss on real data with ten shuffled columns added, and how many of those are kept."""

import argparse
import os
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from harness import add_names, print_table
from tasks import Task, comparison, mean_scores, verdict

SHUFFLED = 10
HELD_OUT = 0.25


@dataclass(frozen=True)
class Source:
    response: str
    splits: int
    family: str = "gaussian"
    left_out: tuple[str, ...] = ()


# Left out are columns that leak the response, a constant one, and Boston's race-derived one.
SOURCES = {
    "boston": Source("medv", 6, left_out=("black",)),
    "ozone": Source("upo3", 6),
    "saheart": Source("chd", 5, "binomial"),
    "eyedata": Source("trim32", 12),
    "riboflavin": Source("y", 10),
    "wage": Source("wage", 3, left_out=("logwage", "region")),
    "california": Source("median_house_value", 2),
    "bikeshare": Source("bikers", 2, "poisson", left_out=("casual", "registered")),
    "spam": Source("type", 2, "binomial"),
}


def read(name):
    """Complete rows with the response as `y`, less any row that is alone in its level."""
    files = sorted(Path(os.environ.get("ADDMOD_DATA", "")).glob(f"{name}.csv*"))
    if not files:
        sys.exit(f"Set ADDMOD_DATA to a folder that holds {name}.csv.")
    source = SOURCES[name]
    frame = pd.read_csv(files[0]).drop(columns=list(source.left_out)).dropna().copy()
    frame = frame.rename(columns={source.response: "y"})
    if source.family == "binomial":
        frame["y"] = pd.factorize(frame["y"], sort=True)[0]
    factors = frame.select_dtypes(exclude="number").columns
    for column in factors:
        frame = frame[frame[column].duplicated(keep=False)]
    return frame.astype(dict.fromkeys(factors, "category")).reset_index(drop=True)


def splits(name, count=None):
    """A `Task` for each seeded split, each with shuffled copies of its own."""
    frame, source = read(name), SOURCES[name]
    numeric = frame.drop(columns="y").select_dtypes("number").columns
    for seed in range(count or source.splits):
        rng = np.random.default_rng(seed)
        copied = np.resize(rng.permutation(numeric), SHUFFLED)
        noise = {f"shuffled{j}": rng.permutation(frame[each]) for j, each in enumerate(copied)}
        full = pd.concat([frame, pd.DataFrame(noise)], axis=1)
        held = rng.permutation(len(full)) < HELD_OUT * len(full)
        new, target = full[held].drop(columns="y"), full["y"][held].to_numpy(float)
        yield Task(full[~held], new, target, source.family, list(noise))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add_names(parser, SOURCES)
    parser.add_argument("--splits", type=int, help="splits for each set, instead of its own count")
    parser.add_argument("--peers-only", action="store_true", help="leave addmod out")
    given = parser.parse_args()
    scores = {
        name: mean_scores(splits(name, given.splits), peers_only=given.peers_only)
        for name in given.names
    }
    print_table(comparison(scores), {"over best peer": ".3f"})
    if not given.peers_only:
        print(verdict(scores))


if __name__ == "__main__":
    main()
