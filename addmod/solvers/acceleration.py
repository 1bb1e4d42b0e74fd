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


def newton_change(
    gram: Floats, gradient: Floats, theta: Floats, widths: Ints, lams: Floats
) -> Floats:
    """A damped Newton step on blocks whose group penalty is smooth at `theta`.

    `gram` is the curvature of the loss and `gradient` minus its gradient; `lams` is by block.
    """
    from scipy.linalg import cho_factor, cho_solve

    block = np.repeat(np.arange(len(widths)), widths)

    def lengths(values: Floats) -> Floats:
        return np.sqrt(np.bincount(block, values**2, len(widths)))

    length = np.maximum(lengths(theta), 1e-300)
    tilt, direction = (lams / length)[block], theta / length[block]
    hessian = gram - (block[:, None] == block) * np.outer(tilt * direction, direction)
    hessian[np.diag_indices_from(hessian)] += tilt * (1 + 1e-10) + 1e-12 * gram.diagonal().max()
    factor = cho_factor(hessian, overwrite_a=True, check_finite=False)
    change = cho_solve(factor, gradient - tilt * theta, check_finite=False)
    slope, bend, penalty = gradient @ change, change @ gram @ change / 2, lams @ lengths(theta)
    steps = np.append(0.6 ** np.arange(20), 0.0)
    gains = [t * slope - t * t * bend + penalty - lams @ lengths(theta + t * change) for t in steps]
    return steps[np.argmax(gains)] * change
