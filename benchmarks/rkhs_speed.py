"""The kernel model beside cvxpy on the same cone program, and its growth with the rows."""

import time

import cvxpy as cp
import numpy as np
from designs import LIN_ZHANG, Design
from harness import best_time, print_table

import addmod as am
from addmod.terms.kernels import Kernel

FORMULA = "y ~ s(.)"
LAM, RHO = 0.1, 0.003


def cone_program(frame, tolerance):
    """cvxpy's fitted values and its solver's own time, on eigenvectors down to `tolerance`."""
    n, parts, penalty = len(frame), [], 0
    centre = np.eye(n) - 1 / n
    for name in frame.columns[1:]:
        distinct, at = np.unique(frame[name], return_inverse=True)
        gram = Kernel("sobolev").gram(distinct, name)[np.ix_(at, at)]
        values, vectors = np.linalg.eigh(centre @ gram @ centre / n)
        kept = values > tolerance * values[-1]
        beta, root = cp.Variable(kept.sum()), np.sqrt(values[kept])
        parts.append(vectors[:, kept] * root * np.sqrt(n) @ beta)
        penalty += LAM * cp.norm(cp.multiply(root, beta)) + RHO * cp.norm(beta)
    fitted = cp.Variable() + sum(parts)
    loss = cp.sum_squares(frame["y"].to_numpy() - fitted) / (2 * n)
    problem = cp.Problem(cp.Minimize(loss + penalty))
    problem.solve(solver="CLARABEL")
    return fitted.value, problem.solver_stats.solve_time


def beside_cvxpy():
    frame = Design(300, 20, LIN_ZHANG).draw().train

    def fit():
        return am.rkhs(FORMULA, frame).fit(LAM, rho=RHO)

    ours, seconds = fit().fittedvalues.to_numpy(), best_time(fit, 10)
    for name, tolerance in {"whole kernels": 1e-14, "addmod's low rank": 1e-6}.items():
        start = time.perf_counter()
        theirs, solver_seconds = cone_program(frame, tolerance)
        whole = time.perf_counter() - start
        yield {
            "cvxpy, n = 300, p = 20, on": name,
            "cvxpy (s)": whole,
            "its solver alone (s)": solver_seconds,
            "addmod (s)": seconds,
            "times faster": whole / seconds,
            "largest difference / sd": np.abs(ours - theirs).max() / frame["y"].std(),
        }


def growth():
    for n in (5000, 50_000):
        frame = Design(n, 100, LIN_ZHANG * 3).draw().train
        calls = {
            "one fit": lambda model: model.fit(LAM, rho=RHO),
            "path": lambda model: model.path(),
            "default fit": lambda model: model.fit(),
        }
        row = {"n, with p = 100": n}
        for name, call in calls.items():
            row[f"{name} (s)"] = best_time(lambda c=call, f=frame: c(am.rkhs(FORMULA, f)), 2)
        yield row


if __name__ == "__main__":
    am.rkhs(FORMULA, Design(200, 5, LIN_ZHANG).draw().train).fit()  # Compiles.
    print_table(list(beside_cvxpy()))
    print_table(list(growth()))
