"""The graphical lasso path and Kendall's matrix, against glassoFast, pyhuge and pcaPP.

addmod starts from the formula and the frame; the path's peers are handed the correlation matrix.
"""

import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from graph_designs import draw
from harness import best_time, print_table, run_peer

import addmod as am


def stock_returns():
    file = Path(os.environ.get("ADDMOD_DATA", ""), "sp500_prices.csv.gz")
    if not file.exists():
        sys.exit("Set ADDMOD_DATA to a folder that holds sp500_prices.csv.gz.")
    return np.log(pd.read_csv(file)).diff().iloc[1:]


def residual(correlation, precision, lam):
    """The largest violation of the optimality conditions, with the diagonal penalised."""
    precision = (precision + precision.T) / 2
    slope = np.linalg.inv(precision) - correlation
    return np.where(precision, abs(slope - lam * np.sign(precision)), abs(slope) - lam).max()


def time_path(case, frame, nlam, min_ratio):
    def model():
        return am.graph("~ .", frame, method="truncated", penalize_diagonal=True)

    path = model().path(nlam=nlam, min_ratio=min_ratio)
    arrays = {"s": model().correlation.to_numpy(), "lams": path.lams.to_numpy()}
    last = path.lams[-1]
    ours = {
        "seconds": best_time(lambda: model().path(nlam=nlam, min_ratio=min_ratio), 5),
        "precision": path.at(last).precision.to_numpy(),
    }
    runs = {
        "addmod": ours,
        "glassoFast": run_peer("ADDMOD_RSCRIPT_GLASSOFAST", "glassofast_path.R", arrays, repeats=2),
        "pyhuge": run_peer("ADDMOD_PYTHON_PEERS", "pyhuge_path.py", arrays),
    }
    for name, run in runs.items():
        error = residual(arrays["s"], run["precision"], last)
        yield row(case, name, run["seconds"], ours["seconds"], f"{error:.0e}")


def time_kendall(case, frame):
    def correlate():
        return am.graph("~ .", frame, method="kendall").correlation

    peer = run_peer("ADDMOD_RSCRIPT", "pcapp_kendall.R", {"x": frame.to_numpy()})
    np.testing.assert_allclose(correlate(), np.sin(np.pi / 2 * peer["tau"]), atol=1e-10)
    seconds = best_time(correlate, 5)
    return [row(case, "addmod", seconds, seconds), row(case, "cor.fk", peer["seconds"], seconds)]


def row(case, program, seconds, ours, error=""):
    return {
        "work": case,
        "program": program,
        "seconds": seconds,
        "over addmod": seconds / ours,
        "residual at the last lambda": error,
    }


def main():
    returns = stock_returns()
    rows = [
        *time_path("S&P 500, 20 lambdas to 0.1", returns, 20, 0.1),
        *time_path("500 x 2,000, 10 lambdas to 0.3", draw("random", 500, 2000, 0)[0], 10, 0.3),
        *time_kendall("S&P 500, Kendall's tau", returns),
    ]
    print_table(rows, {"seconds": ".3f", "over addmod": ".1f"})


if __name__ == "__main__":
    main()
