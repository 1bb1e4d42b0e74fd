"""Excess risk of the default fit and its peers on simulations, with noise terms in brackets."""

import argparse

from designs import DESIGNS as TUNED
from fresh_designs import FRESH_DESIGNS
from harness import add_names, print_table
from tasks import comparison, mean_scores, verdict

DESIGNS = TUNED | FRESH_DESIGNS


def draws(name, count=6):
    return (DESIGNS[name].draw(seed) for seed in range(count))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add_names(parser, DESIGNS)
    parser.add_argument("--draws", type=int, default=6, help="data sets for each design")
    parser.add_argument("--peers-only", action="store_true", help="leave addmod out")
    given = parser.parse_args()
    scores = {
        name: mean_scores(draws(name, given.draws), peers_only=given.peers_only)
        for name in given.names
    }
    table = comparison(scores)
    shapes = [DESIGNS[name] for name in given.names]
    table.insert(0, "n x p, true", [f"{d.n} x {d.p}, {len(d.components)}" for d in shapes])
    print_table(table, {"over best peer": ".2f"})
    if not given.peers_only:
        print(verdict(scores))


if __name__ == "__main__":
    main()
