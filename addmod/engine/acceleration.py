"""Two ways past slow backfitting, for strongly correlated terms."""

from __future__ import annotations

import numpy as np

from addmod.arrays import Floats, Ints


def anderson_weights(iterates: Floats) -> Floats:
    """The combination of all iterates but the first that makes the steps between them cancel."""
    steps = np.diff(iterates, axis=0)
    gram = steps @ steps.T
    ridge = 1e-12 * np.trace(gram) + 1e-300
    weights = np.linalg.solve(gram / ridge + np.eye(len(gram)), np.ones(len(gram)))
    return weights / weights.sum()


def newton_solution(
    gram: Floats, target: Floats, theta: Floats, widths: Ints, lams: Floats, tolerance: float
) -> Floats:
    """Minimise theta' gram theta / 2 - target' theta + sum of lams |theta_j|, from `theta`.

    Since |t| is the least of (|t|^2 / s + s) / 2, this is a ridge problem for given sizes s of
    the blocks, and its value is smooth and convex in them. Projected Newton steps on the sizes
    let blocks enter and leave, and do not slow down with correlation.
    """
    from scipy.linalg import cho_solve, cholesky, solve_triangular
    from scipy.optimize import nnls

    block, free = np.repeat(np.arange(len(widths)), widths), lams == 0
    starts, held = widths.cumsum() - widths, np.flatnonzero(lams > 0)
    jitter = 1e-13 * gram.diagonal().max()

    def ridge(sizes: Floats) -> tuple[float, Floats, Ints, Floats]:
        on = np.flatnonzero((free | (sizes > 0))[block])
        penalty = (lams / np.maximum(sizes, 1e-250))[block[on]] + jitter
        factor = cholesky(gram[np.ix_(on, on)] + np.diag(penalty), lower=True, check_finite=False)
        solution = np.zeros(len(theta))
        solution[on] = cho_solve(
            (factor, True), target[on] + jitter * theta[on], check_finite=False
        )
        return float(lams @ sizes - target @ solution) / 2, solution, on, factor

    sizes = np.sqrt(np.add.reduceat(theta**2, starts)) * ~free
    value, solution, on, factor = ridge(sizes)
    for _ in range(50):
        score = target - gram @ solution
        lengths = np.sqrt(np.add.reduceat(score**2, starts))
        moving = held[(sizes[held] > 0) | (lengths[held] > lams[held])]
        if np.abs(lengths - lams)[moving].max(initial=0) <= tolerance:
            break
        directions = (block[:, None] == moving) * score[:, None] / lams[moving]
        bent = gram @ directions
        absorbed = solve_triangular(factor, bent[on], lower=True, check_finite=False)
        hessian = directions.T @ bent
        hessian += np.diag(1e-10 * hessian.diagonal() + jitter) - absorbed.T @ absorbed
        gradient = (lams**2 - lengths**2)[moving] / (2 * lams[moving])
        values, vectors = np.linalg.eigh(hessian)
        roots = np.sqrt(np.maximum(values, jitter))
        root = roots[:, None] * vectors.T
        change = np.zeros(len(widths))
        aim = root @ sizes[moving] - gradient @ vectors / roots
        change[moving] = nnls(root, aim, maxiter=100 * len(moving))[0] - sizes[moving]
        for step in 0.5 ** np.arange(12):
            trial = ridge(sizes + step * change)
            if trial[0] <= value + 1e-4 * step * (gradient @ change[moving]) + 1e-14 * abs(value):
                break
        else:
            break
        sizes, (value, solution, on, factor) = sizes + step * change, trial
    return solution
