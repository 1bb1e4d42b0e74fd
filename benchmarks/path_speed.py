"""The penalised path, from formula and frame, against adelie's solver alone and grpreg with ns."""

import argparse

import numpy as np
from designs import SPEED_CASES
from harness import add_names, best_time, peak_memory, print_table, run_peer

import addmod as am

FORMULA = "y ~ s(., k=7, fx=True)"
NLAM = 50
CHECKED = np.arange(7, NLAM, 7)


def objective(path, task, position):
    lam, y = np.asarray(path.lams)[position], task.train["y"].to_numpy()
    results = path.at(lam)
    linear = results.predict(task.train, which="linear").to_numpy()
    binomial = task.family == "binomial"
    losses = np.logaddexp(0, linear) - y * linear if binomial else (y - linear) ** 2 / 2
    return losses.mean() + lam * results.norms.sum()


def measure(name, *, with_addmod=True, with_grpreg=True):
    """One row of timings, and one of each solver's worst objective relative to the best."""
    design, min_ratio = SPEED_CASES[name]
    task = design.draw()
    arrays = {key: value for key, value in task.arrays().items() if key in ("x", "y")}
    options = {"family": task.family, "nlam": NLAM, "min_ratio": min_ratio}
    repeats = 20 if name == "small" else 3
    adelie = run_peer("ADDMOD_PYTHON_ADELIE", "adelie_path.py", arrays, repeats=repeats, **options)
    times = {"adelie": adelie["seconds"], "its threads": int(adelie["threads"])}
    objectives = {"adelie": adelie["objective"][CHECKED]}
    checks = {"terms at the end": int(adelie["active"][-1])}
    if with_grpreg:
        arrays["lams"] = adelie["lams"]
        options = {"family": task.family, "repeats": 1 + repeats // 4}
        grpreg = run_peer("ADDMOD_RSCRIPT_GRPREG", "grpreg_path.R", arrays, **options)
        times["grpreg"] = grpreg["seconds"]
        # grpreg returns a shorter path when it runs out of iterations.
        objectives["grpreg"] = np.r_[grpreg["objective"], np.full(NLAM, np.nan)][CHECKED]
    if with_addmod:

        def run():
            model = am.spam(FORMULA, task.train, family=task.family)
            return model.path(nlam=NLAM, min_ratio=min_ratio)

        path = run()
        np.testing.assert_allclose(path.lams, adelie["lams"], rtol=1e-4)
        objectives["addmod"] = [objective(path, task, position) for position in CHECKED]
        times["addmod"] = seconds = best_time(run, repeats)
        times |= {f"{peer} / addmod": times[peer] / seconds for peer in list(objectives)[:-1]}
        checks["peak memory / frame"] = peak_memory(run) / task.train.memory_usage().sum()
    best = np.nanmin(list(objectives.values()), axis=0)
    checks |= {key: f"{np.nanmax(value / best - 1):.0e}" for key, value in objectives.items()}
    return {"case": name, "n x p": f"{design.n:,} x {design.p:,}", **times}, {"case": name} | checks


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add_names(parser, SPEED_CASES)
    parser.add_argument("--peers-only", action="store_true", help="leave addmod out")
    parser.add_argument("--no-grpreg", action="store_true", help="leave out the slow peer")
    given = parser.parse_args()
    options = {"with_addmod": not given.peers_only, "with_grpreg": not given.no_grpreg}
    times, checks = zip(*(measure(name, **options) for name in given.names))
    print("Seconds:\n")
    print_table(times, {"adelie / addmod": ".1f", "grpreg / addmod": ".1f"})
    print(f"Each solver's largest relative excess in the objective, over {len(CHECKED)} lambdas:\n")
    print_table(checks, {"peak memory / frame": ".2f"})


if __name__ == "__main__":
    main()
