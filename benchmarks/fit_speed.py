"""The default fit against mgcv's bam and five-fold cv.grpreg: seconds, with excess risk beside."""

import argparse
from dataclasses import replace

from designs import MILLION, SPEED_CASES
from harness import add_names, print_table, run_peer
from tasks import score_addmod, score_peer

from addmod.runtime.parallel import core_count

CASES = {name: design for name, (design, _) in SPEED_CASES.items()} | {"million": MILLION}
# A peer takes a minute or more on each of these.
SLOW = ("tall", "logistic", "million")


def bam(task, *, select, discrete, threads=1, repeats=1):
    options = {"select": select, "discrete": discrete, "threads": threads, "repeats": repeats}
    return score_peer(task, "ADDMOD_RSCRIPT", "mgcv_select.R", run_peer, **options)


def peers(name, task):
    if name == "small":
        return {
            "bam()": bam(task, select=False, discrete=False, repeats=3),
            "bam(discrete)": bam(task, select=False, discrete=True, repeats=3),
            "bam(discrete, select)": bam(task, select=True, discrete=True, repeats=3),
        }
    if name == "million":
        return {
            "bam(discrete, select)": bam(task, select=True, discrete=True, threads=core_count())
        }
    # Fifty lambdas over the timed path's range, which is less work than grpreg's own default.
    path = {"penalty": "grLasso", "folds": 5, "nlam": 50, "min_ratio": SPEED_CASES[name][1]}
    return {"cv.grpreg": score_peer(task, "ADDMOD_RSCRIPT_GRPREG", "grpreg_cv.R", run_peer, **path)}


def measure(name, rows, *, with_addmod):
    design = replace(CASES[name], n=rows or CASES[name].n)
    task = design.draw()
    if with_addmod:
        runs = [score_addmod(task) for _ in range(5 if name == "small" else 2)]
        ours = min(runs, key=lambda run: run["seconds"])
    for peer, theirs in peers(name, task).items():
        row = {"case": name, "n x p": f"{design.n:,} x {design.p:,}", "peer": peer}
        row |= {"peer seconds": theirs["seconds"], "peer risk": theirs["loss"]}
        if with_addmod:
            row |= {"addmod seconds": ours["seconds"], "addmod risk": ours["loss"]}
            row["times faster"] = theirs["seconds"] / ours["seconds"]
        yield row


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add_names(parser, CASES)
    parser.set_defaults(names=[name for name in CASES if name not in SLOW])
    parser.add_argument("--slow", action="store_true", help=f"add {', '.join(SLOW)}")
    parser.add_argument("--rows", type=int, help="rows in place of each case's own, for a trial")
    parser.add_argument("--peers-only", action="store_true", help="leave addmod out")
    given = parser.parse_args()
    names = dict.fromkeys([*given.names, *(SLOW if given.slow else ())])
    rows = [row for n in names for row in measure(n, given.rows, with_addmod=not given.peers_only)]
    print_table(rows, {"times faster": ".1f"})


if __name__ == "__main__":
    main()
