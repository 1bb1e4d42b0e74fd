"""CCA on unrelated blocks: the held-out correlation, and how often the permutation test rejects."""

import argparse

import cca_designs
import harness
import numpy as np

import addmod as am

PERMUTATIONS = 19


def normal(data, rng):
    return data


def heavy_tails(data, rng):
    return data / rng.standard_normal(data.shape)


def ties_and_rare_levels(data, rng):
    return (data > rng.uniform(0, 1.8, data.shape[1])) * data.round()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=100, help="data sets of each kind")
    draws, rows = parser.parse_args().draws, []
    for spoil in normal, heavy_tails, ties_and_rare_levels:
        found = []
        for seed in range(draws):
            data = cca_designs.draw("unrelated", seed, rows=80, count=20).train
            results = am.cca(
                cca_designs.FORMULA, spoil(data, np.random.default_rng([seed, 1]))
            ).fit()
            pvalue = results.permutation_test(PERMUTATIONS).pvalue
            found.append((results.training_correlations[1], results.correlations[1], pvalue))
        training, held_out, pvalues = np.transpose(found)
        row = {"variables": spoil.__name__.replace("_", " "), "training": training.mean()}
        row |= {"held out": held_out.mean(), "its sd": held_out.std()}
        rows.append(row | {f"p <= {a}": (pvalues <= a + 1e-9).mean() for a in (0.05, 0.1, 0.5)})
    harness.print_table(rows, dict.fromkeys(list(rows[0])[1:], ".3f"))


if __name__ == "__main__":
    main()
