"""CCA on blocks that are unrelated, or related only through covariates: does it see a link?"""

import argparse

import cca_designs
import harness
import numpy as np
import pandas as pd

import addmod as am

PERMUTATIONS = 19


def confounded(data, rng, strength=1.0):
    """Covariates with an effect of their own on each column. Also their table."""
    rows, count = data.shape
    age, sex = rng.uniform(-1.7, 1.7, (rows, 1)), rng.choice([-1.0, 1.0], (rows, 1))
    a, b, c = rng.normal([[0.6], [0.3], [0.5]], 0.4, (3, count))
    means = strength * (a * age + b * np.cos(2 * age) + c * sex)
    return data + means, {"age": age[:, 0], "sex": np.where(sex[:, 0] > 0, "f", "m")}


def adjusted(spoil, strength=1.0):
    def draw(data, rng):
        data, covariates = confounded(data, rng, strength)
        return spoil(data, covariates).assign(**covariates), "s(age) + sex"

    return draw


def uneven(data, rng):
    """The covariate sets the spread as well as the mean."""
    age = rng.uniform(-1.7, 1.7, len(data))
    return data.mul(np.exp(0.6 * age), axis=0).add(age, axis=0).assign(age=age), "s(age)"


def many_lines(data, rng):
    names = [f"pc{j}" for j in range(6)]
    covariates = pd.DataFrame(rng.standard_normal((len(data), 6)), columns=names)
    means = covariates.to_numpy() @ rng.normal(0.3, 0.3, (6, data.shape[1]))
    return (data + means).join(covariates), 'matches("^pc")'


def small_sites(data, rng):
    site = np.arange(len(data)) // 5
    means = rng.standard_normal((site.max() + 1, 1)) * rng.normal(1, 0.4, data.shape[1])
    return (data + means[site]).assign(site=site), "C(site)"


KINDS = {
    "normal": lambda data, rng: (data, None),
    "heavy-tails": lambda data, rng: (data / rng.standard_normal(data.shape), None),
    "ties": lambda data, rng: ((data > rng.uniform(0, 1.8, data.shape[1])) * data.round(), None),
    "confounded": adjusted(lambda data, _: data),
    "strongly-confounded": adjusted(lambda data, _: data, 2.5),
    "confounded-skewed": adjusted(lambda data, _: np.exp(0.7 * data)),
    "confounded-zeros": adjusted(lambda data, _: data.clip(lower=0)),
    "uneven-spread": uneven,
    "many-lines": many_lines,
    "small-sites": small_sites,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    harness.add_names(parser, KINDS)
    parser.add_argument("--draws", type=int, default=100, help="data sets of each kind")
    parser.add_argument("--rows", type=int, default=100)
    parser.add_argument("--count", type=int, default=8, help="variables a side")
    options, rows = parser.parse_args(), []
    for name in options.names:
        found = []
        for seed in range(options.draws):
            data = cca_designs.draw("unrelated", seed, options.rows, options.count).train
            data, adjust = KINDS[name](data, np.random.default_rng([seed, 1]))
            results = am.cca(cca_designs.FORMULA, data, adjust=adjust).fit()
            pvalue = results.permutation_test(PERMUTATIONS).pvalue
            found.append((results.correlations[1], results.conf_int().iloc[0, 0] > 0, pvalue))
        held_out, above, pvalues = np.transpose(found)
        row = {"variables": name, "held out": held_out.mean(), "interval above 0": above.mean()}
        rows.append(row | {f"p <= {a}": (pvalues <= a + 1e-9).mean() for a in (0.05, 0.1, 0.5)})
    harness.print_table(rows, dict.fromkeys(list(rows[0])[1:], ".3f"))


if __name__ == "__main__":
    main()
