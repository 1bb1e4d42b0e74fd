"""How often the 95% interval of a CCA covers the fitted pair's correlation on new rows."""

import argparse

import cca_designs
import harness
import numpy as np

import addmod as am


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    harness.add_names(parser, cca_designs.DESIGNS)
    parser.add_argument("--draws", type=int, default=100, help="data sets for each design")
    parser.add_argument("--rows", type=int, default=150)
    options, rows = parser.parse_args(), []
    for name in options.names:
        found = []
        for seed in range(1000, 1000 + options.draws):
            draw = cca_designs.draw(name, seed, options.rows, 24)
            results = am.cca(cca_designs.FORMULA, draw.train).fit()
            left, right = results.transform(draw.new)
            found.append((left[1].corr(right[1]), *results.conf_int().loc[1]))
        new, lower, upper = np.transpose(found)
        row = {"design": name, "on new rows": new.mean(), "width": (upper - lower).mean()}
        rows.append(row | {"covered": ((lower <= new) & (new <= upper)).mean()})
    harness.print_table(rows, dict.fromkeys(list(rows[0])[1:], ".3f"))


if __name__ == "__main__":
    main()
