"""Cox and multinomial models against adelie's path, mgcv's cox.ph and cv.grpsurv, in CPU time."""

import argparse
import time

import numpy as np
import pandas as pd
from harness import add_names, print_table, run_peer
from scipy.special import logsumexp

import addmod as am

WIDTH = 6
# Family, rows, variables, and the last lambda as a share of the first.
PATHS = {
    "cox-small": ("cox", 500, 20, 0.01),
    "cox-wide": ("cox", 300, 2000, 0.2),
    "cox-tall": ("cox", 10_000, 50, 0.01),
    "classes-small": ("multinomial", 500, 20, 0.02),
    "classes-wide": ("multinomial", 300, 2000, 0.2),
    "classes-tall": ("multinomial", 10_000, 50, 0.01),
}
FITS = {
    "mgcv": ("ADDMOD_RSCRIPT", 1000, 10),
    "grpsurv": ("ADDMOD_RSCRIPT_GRPREG", 500, 100),
    "genes": (None, 300, 20_000),
}


def draw(family, rows, variables, seed=0):
    """A table in which four variables matter, and its true linear predictors."""
    random = np.random.default_rng(seed)
    x = random.uniform(-1, 1, (rows, variables))
    curves = np.array([x[:, 0], np.sin(3 * x[:, 1]), 2 * x[:, 2] ** 2, np.abs(x[:, 3] - 0.3)])
    table = pd.DataFrame(x).add_prefix("x")
    if family == "cox":
        linear = curves.sum(axis=0)
        event, censoring = random.exponential([np.exp(-linear), np.ones(rows)])
        return table.assign(y=np.minimum(event, censoring), event=event < censoring), linear
    linear = 1.5 * (curves - curves.mean(axis=1, keepdims=True))
    return table.assign(y=(linear + random.gumbel(size=linear.shape)).argmax(axis=0)), linear


def cpu_time(function, repeats=3):
    times = []
    for _ in range(repeats):
        start = time.process_time()
        value = function()
        times.append(time.process_time() - start)
    return min(times), value


def splines(x):
    """Centred natural cubic splines with knots at quantiles, each of mean square one."""
    knots = np.quantile(x, np.linspace(0, 1, WIDTH + 1))
    cubes = np.maximum(x[:, None] - knots[:-1], 0) ** 3 / (knots[-1] - knots[:-1])
    basis = np.column_stack([x, cubes[:, :-1] - cubes[:, -1:]])
    return np.linalg.qr(basis - basis.mean(axis=0))[0] * np.sqrt(len(x))


def mean_loss(table, linear):
    """`linear` is row by predictor. No times are tied."""
    if "event" not in table:
        return np.mean(logsumexp(linear, axis=1) - linear[np.arange(len(table)), table["y"]])
    order = np.argsort(-table["y"].to_numpy())
    own = linear[order, 0]
    return np.mean((np.logaddexp.accumulate(own) - own) * table["event"].to_numpy()[order])


def left_side(family):
    return "Surv(y, event)" if family == "cox" else "y"


def measure_path(name):
    family, rows, variables, min_ratio = PATHS[name]
    table = draw(family, rows, variables)[0]
    formula = f"{left_side(family)} ~ s(., k={WIDTH + 1}, fx=True)"
    seconds, path = cpu_time(
        lambda: am.spam(formula, table, family=family).path(min_ratio=min_ratio)
    )
    lams = np.asarray(path.lams)
    arrays = {key: table[key].to_numpy(float) for key in ("y", "event") if key in table}
    arrays |= {"design": np.hstack([splines(table[f"x{j}"].to_numpy()) for j in range(variables)])}
    options = {"family": family, "width": WIDTH, "repeats": 2}
    peer = run_peer(
        "ADDMOD_PYTHON_ADELIE", "adelie_families.py", arrays | {"lams": lams}, **options
    )
    last = path.at(lams[-1])
    linear = last.predict(table, "linear").to_numpy().reshape(rows, -1)
    penalty = np.linalg.norm(last.record.basis.norms(last.record.coefs), axis=0).sum()
    ours = mean_loss(table, linear) + lams[-1] * penalty
    theirs = mean_loss(table, peer["linear"].reshape(rows, -1)) + lams[-1] * peer["penalty"]
    times = {"addmod": seconds, "peer": peer["seconds"], "ratio": peer["seconds"] / seconds}
    return {"case": name, "n x p": f"{rows:,} x {variables:,}", **times, "excess": ours - theirs}


def measure_fit(name):
    variable, rows, variables = FITS[name]
    table, (new, truth) = draw("cox", rows, variables)[0], draw("cox", 500, variables, seed=1)
    seconds, fit = cpu_time(lambda: am.spam("Surv(y, event) ~ s(.)", table).fit(), 2)
    row = {"case": name, "n x p": f"{rows:,} x {variables:,}", "addmod": seconds}
    if variable is None:
        return row
    arrays = {"x": table.filter(like="x"), "new": new.filter(like="x")}
    arrays = {
        key: np.asarray(each, float) for key, each in (arrays | dict(table[["y", "event"]])).items()
    }
    peer = run_peer(variable, "survival_fits.R", arrays, peer=name)
    excess = np.var(fit.predict(new, "linear") - truth) - np.var(peer["linear"] - truth)
    return row | {"peer": peer["seconds"], "ratio": peer["seconds"] / seconds, "excess": excess}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add_names(parser, PATHS | FITS)
    names = parser.parse_args().names
    print("`excess` is addmod's less the peer's: a path's last objective, or a fit's risk.\n")
    rows = [(measure_path if name in PATHS else measure_fit)(name) for name in names]
    print_table(rows, {"addmod": ".3f", "peer": ".3f", "ratio": ".1f", "excess": ".1e"})


if __name__ == "__main__":
    main()
