"""adelie's group lasso on a ready orthonormal spline design. Only the solver is timed."""

import os
import time

import adelie
import numpy as np
from exchange import read_inputs, write_outputs

WIDTH = 6


def orthonormal_splines(x):
    """Centred natural cubic splines with knots at quantiles, each of mean square one."""
    knots = np.quantile(x, np.linspace(0, 1, WIDTH + 1))
    cubes = np.maximum(x[:, None] - knots[:-1], 0) ** 3 / (knots[-1] - knots[:-1])
    basis = np.column_stack([x, cubes[:, :-1] - cubes[:, -1:]])
    return np.linalg.qr(basis - basis.mean(axis=0))[0] * np.sqrt(len(x))


given = read_inputs()
x, y, binomial = given["x"], given["y"], given["family"] == "binomial"
n, p = x.shape
design = np.empty((n, p * WIDTH), order="F")
for j in range(p):
    design[:, j * WIDTH : (j + 1) * WIDTH] = orthonormal_splines(x[:, j])
largest = np.linalg.norm((design.T @ (y - y.mean()) / n).reshape(p, WIDTH), axis=1).max()
lams = largest * np.geomspace(1, given["min_ratio"], int(given["nlam"]))

runs = []
for threads in sorted({1, 2, os.cpu_count()}):
    for _ in range(int(given["repeats"])):
        start = time.perf_counter()
        state = adelie.grpnet(
            design,
            (adelie.glm.binomial if binomial else adelie.glm.gaussian)(y),
            groups=np.arange(p) * WIDTH,
            penalty=np.ones(p),
            lmda_path=lams,
            early_exit=False,
            n_threads=threads,
            progress_bar=False,
        )
        runs.append((time.perf_counter() - start, threads))

coefficients = state.betas.toarray()
norms = np.linalg.norm(coefficients.reshape(len(lams), p, WIDTH), axis=2)
linear = coefficients @ design.T + state.intercepts[:, None]
losses = np.logaddexp(0, linear) - y * linear if binomial else (y - linear) ** 2 / 2
seconds, threads = min(runs)
write_outputs(
    seconds=seconds,
    threads=threads,
    lams=lams,
    objective=losses.mean(axis=1) + lams * norms.sum(axis=1),
    active=np.count_nonzero(norms, axis=1),
)
