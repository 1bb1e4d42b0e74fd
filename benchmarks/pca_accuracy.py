"""The error of sparse components, against scikit-learn's SparsePCA on standardised columns.

The error is the sine of the angle to the true loadings, averaged over components. SparsePCA runs
at its default alpha, and at the best of a few alphas, which only the truth can tell.
"""

import argparse
import time

import numpy as np
import pandas as pd
from graph_designs import skewed
from harness import add_names, print_table
from scipy.optimize import linear_sum_assignment
from sklearn.decomposition import SparsePCA

import addmod as am

# Rows, variables, and for each component its number of variables and their typical correlation.
DESIGNS = {
    "two blocks": (200, 100, [(10, 0.4), (10, 0.2)], False),
    "wide": (80, 300, [(15, 0.4), (8, 0.4)], False),
    "unequal": (300, 60, [(12, 0.4), (12, 0.25)], True),
    "three blocks": (150, 200, [(25, 0.3), (6, 0.6), (10, 0.2)], True),
    "tall": (1000, 40, [(8, 0.5), (5, 0.3)], False),
}


def draw(rows, size, blocks, unequal, rng):
    factors, start = np.zeros((size, len(blocks))), 0
    for column, (count, correlation) in zip(factors.T, blocks):
        sizes = rng.uniform(0.6, 1.25, count) if unequal else 1.0
        column[start : start + count] = np.sqrt(correlation) * sizes * rng.choice([-1, 1], count)
        start += count
    own = np.sqrt(1 - (factors**2).sum(axis=1))
    normal = rng.normal(size=(rows, len(blocks))) @ factors.T + own * rng.normal(size=(rows, size))
    truth = np.linalg.eigh(factors @ factors.T + np.diag(own**2))[1][:, -len(blocks) :]
    return pd.DataFrame(normal).add_prefix("x"), truth


def error(loadings, truth):
    sines = np.sqrt(np.maximum(1 - (np.asarray(loadings).T @ truth) ** 2, 0))
    return sines[linear_sum_assignment(sines)].mean()


def measure(frame, truth, alphas):
    count, start = truth.shape[1], time.process_time()
    ours = am.pca("~ .", frame).fit(count, sparse=True).loadings
    row = {"addmod": error(ours, truth), "seconds": time.process_time() - start}
    for alpha in alphas:
        start = time.process_time()
        peer = SparsePCA(count, alpha=alpha, random_state=0)
        row[alpha] = error(peer.fit((frame - frame.mean()) / frame.std()).components_.T, truth)
        row.setdefault("SparsePCA seconds", time.process_time() - start)
    return row


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=8)
    add_names(parser, DESIGNS)
    given, alphas, rows = parser.parse_args(), (1, 2, 3), []
    for name in given.names:
        draws = [
            draw(*DESIGNS[name], np.random.default_rng(1000 + s)) for s in range(given.repeats)
        ]
        for margins, change in ("normal", pd.DataFrame), ("skewed", skewed):
            mean = pd.DataFrame([measure(change(z), truth, alphas) for z, truth in draws]).mean()
            peer = {"SparsePCA": mean[1], "at its best alpha": mean[list(alphas)].min()}
            times = mean[["seconds", "SparsePCA seconds"]]
            rows.append(
                {"design": name, "margins": margins, "addmod": mean["addmod"], **peer, **times}
            )
    print_table(rows, dict.fromkeys(list(rows[0])[2:], ".3f"))


if __name__ == "__main__":
    main()
