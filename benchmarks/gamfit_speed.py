"""The default fit against gamfit's, on models that both can fit: seconds and excess risk."""

import argparse

import numpy as np
from designs import LIN_ZHANG, Design
from harness import add_names, print_table, run_peer
from tasks import score_addmod

CASES = {
    "small": Design(300, 4, LIN_ZHANG),
    "noise": Design(300, 8, LIN_ZHANG),
    "long": Design(5000, 4, LIN_ZHANG),
    "binomial": Design(1000, 4, LIN_ZHANG, family="binomial"),
}


def compare(task):
    ours = min((score_addmod(task) for _ in range(3)), key=lambda run: run["seconds"])
    theirs = run_peer("ADDMOD_PYTHON_GAMFIT", "gamfit_fit.py", task.arrays(), family=task.family)
    return theirs["seconds"] / ours["seconds"], ours["loss"], task.loss(theirs["mean"])


def measure(name, draws):
    design = CASES[name]
    faster, ours, theirs = np.array([compare(design.draw(100 + seed)) for seed in range(draws)]).T
    ratio = ours.mean() / theirs.mean()
    return {
        "case": name,
        "n x p": f"{design.n:,} x {design.p}",
        "times faster": np.median(faster),
        "risk over gamfit's": ratio,
        "its error": np.std(ours - ratio * theirs, ddof=1) / np.sqrt(draws) / theirs.mean(),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    add_names(parser, CASES)
    parser.add_argument("--draws", type=int, default=10)
    given = parser.parse_args()
    formats = {"times faster": ".0f", "risk over gamfit's": ".2f", "its error": ".2f"}
    print_table([measure(name, given.draws) for name in given.names], formats)
