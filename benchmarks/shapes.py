"""shape= against the free fit: risk, time, the coverage of bands, and alarms in the summary."""

import argparse
import time

import harness
import numpy as np
import pandas as pd
from scipy.special import expit, ndtr

import addmod as am
from addmod.models.spam.shaped import shape_notes

UP, DOWN, CONVEX = ["increasing"], ["decreasing"], ["convex"]
CURVES = {
    "hinge": (lambda x: 3 * np.maximum(x - 0.6, 0), UP),
    "sigmoid": (lambda x: 1.5 * expit(25 * (x - 0.5)), UP),
    "root": (lambda x: 2 * x**0.4, ["increasing", "concave"]),
    "line": (lambda x: 0.8 * x, UP),
    "vee": (lambda x: 3 * np.abs(x - 0.5), CONVEX),
    "none": (lambda x: 0 * x, UP),
    "step": (lambda x: 1.0 * (x > 0.3), UP),
    "stairs": (lambda x: -0.6 * (expit(40 * (x - 0.25)) + expit(40 * (x - 0.75))), DOWN),
    "decay": (lambda x: 2 * np.exp(-7 * x), ["decreasing", "convex"]),
    "bowl": (lambda x: 20 * (x - 0.5) ** 4, CONVEX),
    "dip": (lambda x: 2 * x - 0.9 * np.exp(-(((x - 0.6) / 0.1) ** 2)), UP),
    "hump": (lambda x: 4 * x * (1 - x), UP),
}
FOUR = ["hinge", "sigmoid", "root", "vee"]
OTHERS = ["stairs", "decay", "bowl", "line"]
# Curves, rows, family, the correlation between variables, and further options of every term.
DESIGNS = {
    **{name: ([name], 400, "gaussian", 0.0, "") for name in [*FOUR, "line", *OTHERS[:3]]},
    "step": (["step"], 400, "gaussian", 0.0, ""),
    "tall-step": (["step"], 20_000, "gaussian", 0.0, ""),
    "kept": (FOUR, 400, "gaussian", 0.0, ", keep=True"),
    "kept-tall": (FOUR, 20_000, "gaussian", 0.0, ", keep=True"),
    "kept-flat": (["none"], 400, "gaussian", 0.0, ", keep=True"),
    "correlated": (OTHERS, 400, "gaussian", 0.8, ""),
    "sparse": (OTHERS + ["none"] * 26, 500, "gaussian", 0.3, ""),
    "logistic": (OTHERS, 2000, "binomial", 0.3, ""),
    "poisson": (FOUR, 300, "poisson", 0.3, ""),
    "tall": (OTHERS, 50_000, "binomial", 0.3, ""),
    "false-dip": (["dip"], 1000, "gaussian", 0.0, ""),
    "false-hump": (["hump"], 400, "gaussian", 0.0, ""),
}
GRID = np.linspace(0.01, 0.99, 50)


def draw(curves, rows, family, correlation, rng):
    shared, own = rng.normal(size=rows), rng.normal(size=(len(curves), rows))
    x = ndtr(correlation**0.5 * shared + (1 - correlation) ** 0.5 * own)
    eta = sum(CURVES[name][0](v) - CURVES[name][0](GRID).mean() for name, v in zip(curves, x))
    if family == "gaussian":
        y = eta + 0.7 * rng.normal(size=rows)
    else:
        y = rng.poisson(np.exp(eta)) if family == "poisson" else rng.binomial(1, expit(eta))
    return pd.DataFrame({f"x{j}": v for j, v in enumerate(x)}).assign(y=y), eta


def trial(design, rng):
    curves, rows, family, correlation, options = design
    (data, _), (test, truth) = (draw(curves, n, family, correlation, rng) for n in (rows, 2000))
    found = {}
    for kind in "free", "shaped":
        shapes = [f", shape={CURVES[name][1]}" * (kind == "shaped") for name in curves]
        terms = [f"s(x{j}{shape}{options})" for j, shape in enumerate(shapes)]
        start = time.process_time()
        results = am.spam("y ~ " + " + ".join(terms), data, family=family).fit()
        found[kind, "time"] = time.process_time() - start
        found[kind, "risk"] = ((results.predict(test, "linear") - truth) ** 2).mean()
        covered, widths = [], []
        for j, name in enumerate(curves[:4]):
            curve, band = CURVES[name][0], results.effect(f"s(x{j})", at=GRID)
            true = curve(GRID) - curve(data[f"x{j}"]).mean()
            covered.append(((band["lower"] <= true) & (true <= band["upper"])).mean())
            widths.append((band["upper"] - band["lower"]).mean())
        found[kind, "covers"], found[kind, "width"] = np.mean(covered), np.mean(widths)
    found["shaped", "alarms"] = bool(shape_notes(results))
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    harness.add_names(parser, DESIGNS)
    parser.add_argument("--repeats", type=int, default=50)
    arguments, table = parser.parse_args(), []
    for name in arguments.names:
        design, rng = DESIGNS[name], np.random.default_rng(0)
        trial(design, rng)  # Imports and compiles.
        repeats = arguments.repeats if design[1] < 10_000 else max(arguments.repeats // 5, 1)
        means = pd.DataFrame([trial(design, rng) for _ in range(repeats)]).mean()
        row = {"design": name}
        for what in "risk", "time", "width":
            row[f"{what} over free"] = means["shaped", what] / means["free", what]
        row |= {"covers": means["shaped", "covers"], "free covers": means["free", "covers"]}
        table.append(row | {"alarms": means["shaped", "alarms"]})
    harness.print_table(table, dict.fromkeys(list(table[0])[1:], ".2f"))


if __name__ == "__main__":
    main()
