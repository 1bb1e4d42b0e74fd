"""Which terms could matter, without smoothing the residual with all of them.

The gradient is linear in the score. Write the score as a combination of earlier scores, whose
gradients are known, plus a remainder: no smoother lengthens the remainder.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from addmod.arrays import Floats, Ints
from addmod.engine.design import Design
from addmod.runtime.compiled import bare_kernel

_REMEMBERED = 4
# Past this many coefficients one gradient is remembered, since every fold holds its own.
_MOST_COEFS = 300_000


class Screen:
    def __init__(self, design: Design, responses: int, weights: Floats) -> None:
        """`weights` are those under which the basis is orthonormal."""
        self._starts = design.basis.starts
        self._root = np.sqrt(weights)
        self._scores = np.zeros((_REMEMBERED, responses * design.row_count))
        count = _REMEMBERED if responses * design.basis.width <= _MOST_COEFS else 1
        self._gradients = np.zeros((count, responses, design.basis.width), np.float32)
        self._inverse: NDArray[Any] = np.zeros((_REMEMBERED, _REMEMBERED))
        self._count = 0

    def remember(self, score: Floats, gradient: Floats) -> None:
        """`gradient` is that of every block, as if its coefficients were zero."""
        slot, self._count = self._count % len(self._gradients), self._count + 1
        whitened = (score / self._root).ravel()
        size = np.linalg.norm(whitened) or 1.0
        self._scores[slot] = whitened / size
        np.multiply(gradient, 1 / size, out=self._gradients[slot], casting="same_kind")
        self._inverse = np.linalg.inv(self._scores @ self._scores.T + 1e-9 * np.eye(_REMEMBERED))

    def estimate(self, score: Floats, lengths: Floats) -> float:
        """Fill in each block's estimated gradient length, and return a bound on the error."""
        whitened = (score / self._root).ravel()
        mixing = self._inverse @ (self._scores @ whitened)
        _combined_lengths(self._starts, self._gradients, mixing, lengths)
        rounding = 2e-7 * np.abs(mixing).sum()
        return float(np.linalg.norm(whitened - mixing @ self._scores) + rounding)


@bare_kernel
def _combined_lengths(
    starts: Ints, gradients: NDArray[np.float32], mixing: Floats, lengths: Floats
) -> None:
    for block in range(len(lengths)):
        lengths[block] = 0.0
    m0, m1, m2, m3 = mixing[0], mixing[1], mixing[2], mixing[3]
    count = len(gradients)
    for k in range(gradients.shape[1]):
        g0, g1 = gradients[0, k], gradients[1 % count, k]
        g2, g3 = gradients[2 % count, k], gradients[3 % count, k]
        for block in range(len(lengths)):
            i, stop, total = np.uint64(starts[block]), np.uint64(starts[block + 1]), 0.0
            while i < stop:
                total += (m0 * g0[i] + m1 * g1[i] + m2 * g2[i] + m3 * g3[i]) ** 2
                i += np.uint64(1)
            lengths[block] += total
    for block in range(len(lengths)):
        lengths[block] = np.sqrt(lengths[block])
