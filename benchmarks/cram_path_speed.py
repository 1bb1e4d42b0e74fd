"""The CRAM path with local linear smoothers, against plain NumPy with dense smoother matrices.

Both use the same 50 lambdas, warm starts, the same tolerance and, for the joint penalty, momentum.
"""

import argparse

import numpy as np
from cram_designs import Design
from harness import add_names, best_time, print_table

import addmod as am
from addmod.engine.backfit import PATH_TOLERANCE

CASES = {
    "small": Design(rows=150, covariates=4, responses=3, overlap=0.5),
    "usual": Design(rows=500, covariates=10, responses=10, overlap=0.5),
    "wide": Design(rows=400, covariates=50, responses=10, overlap=0.5),
    "tall": Design(rows=2000, covariates=10, responses=10, overlap=0.5),
}


def local_linear_matrix(x):
    distance = (x - x[:, None]) / (1.06 * x.std(ddof=1) * len(x) ** -0.2)
    kernel = np.exp(-(distance**2) / 2)
    first, second = ((kernel * distance**power).sum(axis=1, keepdims=True) for power in (1, 2))
    matrix = kernel * (second - distance * first)
    matrix /= matrix.sum(axis=1, keepdims=True)
    return matrix - matrix.mean(axis=0)


def shrunk(smooths, lam):
    flat = smooths.reshape(-1, smooths.shape[-1])
    squares, vectors = np.linalg.eigh(flat.T @ flat / smooths.shape[-2])
    return smooths @ (vectors * (1 - lam / np.sqrt(np.maximum(squares, lam**2))) @ vectors.T)


def dense_component_path(smoothers, y, lams):
    curves, residual = np.zeros((len(smoothers), *y.shape)), y.copy()
    for lam in lams:
        change = np.inf
        while change > PATH_TOLERANCE * lam * np.sqrt(len(y)):
            change = 0.0
            for smoother, curve in zip(smoothers, curves):
                step = shrunk(smoother @ (residual + curve), lam) - curve
                curve += step
                residual -= step
                change = max(change, np.linalg.norm(step))
    return curves.sum(axis=0)


def dense_joint_path(smoothers, y, lams):
    total, vector = smoothers.sum(axis=0), y[:, 0]
    for _ in range(20):
        vector = total @ vector / np.linalg.norm(vector)
    step, curves = 1 / np.linalg.norm(vector), np.zeros((len(smoothers), *y.shape))
    for lam in lams:
        ahead, run, change = curves, 0, np.inf
        while change > PATH_TOLERANCE * lam * np.sqrt(len(y)) * step:
            smooths = smoothers @ (y - ahead.sum(axis=0) + ahead)
            new = shrunk(ahead + step * (smooths - ahead), step * lam)
            change = np.linalg.norm(new - ahead)
            run = run + 1 if np.vdot(new - ahead, new - curves) > 0 else 0
            ahead, curves = new + run / (run + 3) * (new - curves), new
    return curves.sum(axis=0)


def compare(name, penalty):
    train = CASES[name].draw(0)[0]
    x, y = (train.filter(regex=f"^{letter}").to_numpy() for letter in "xy")

    def ours():
        model = am.cram('matches("^y") ~ s(., bs="loclin")', train, penalty=penalty)
        return model.path(min_ratio=0.01)

    def dense():
        smoothers = np.array([local_linear_matrix(column) for column in x.T])
        solve = dense_joint_path if penalty == "joint" else dense_component_path
        fits.append(solve(smoothers, (y - y.mean(axis=0)) / y.std(axis=0), path.lams))

    path, fits = ours(), []
    seconds, dense_seconds = best_time(ours, 5), best_time(dense, 1 if len(y) > 200 else 3)
    fitted = (path.at(path.lams[-1]).fittedvalues.to_numpy() - y.mean(axis=0)) / y.std(axis=0)
    return {
        "case": "{} x {}, {} responses".format(*x.shape, y.shape[1]),
        "penalty": penalty,
        "addmod (s)": seconds,
        "dense NumPy (s)": dense_seconds,
        "ratio": dense_seconds / seconds,
        "largest gap in the last fit (sd)": np.abs(fitted - fits[0]).max(),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    add_names(parser, CASES)
    names = parser.parse_args().names
    rows = [compare(name, penalty) for name in names for penalty in ("joint", "component")]
    print_table(rows, {"ratio": ".1f", "largest gap in the last fit (sd)": ".1e"})
