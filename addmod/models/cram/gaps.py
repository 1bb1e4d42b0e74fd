"""Responses that are missing in some rows, where the other responses still count.

The fit maximises the normal likelihood of the observed values. As in Fisher scoring, it is the
fixed point of smoothing a working response, which is complete.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy.sparse.linalg import LinearOperator, gmres

from addmod.arrays import Bools, Floats
from addmod.models.cram.noise import whitening

_NOISE_UPDATES = 10


class Gaps:
    """`missing` and `residual` are response by row. The noise is estimated from `residual`."""

    def __init__(self, missing: Bools, residual: Floats, least_noise: Floats) -> None:
        self._missing, counts = missing, missing.sum(axis=0)
        self._rows = [np.flatnonzero(counts == count) for count in np.unique(counts[counts > 0])]
        self._places = [
            np.nonzero(missing.T[rows])[1].reshape(len(rows), -1) for rows in self._rows
        ]
        seen = np.where(missing, 0.0, residual)
        covariance = np.diag((seen**2).sum(axis=1) / (~missing).sum(axis=1))
        pairs = float(
            (1 - counts / len(missing)) @ (1 - counts / len(missing))
        )  # behind a covariance
        for _ in range(_NOISE_UPDATES):  # EM
            forward = whitening(covariance + np.diag(least_noise), pairs).forward
            self._precision = precision = forward.T @ forward
            self._conditional = [
                np.linalg.inv(precision[places[:, :, None], places[:, None]])
                for places in self._places
            ]
            doubt, filled = np.zeros(precision.shape), self.filled(residual)
            for places, own in zip(self._places, self._conditional):
                np.add.at(doubt, (places[:, :, None], places[:, None]), own / len(counts))
            covariance = filled @ filled.T / len(counts) + doubt
        # The inverse of the mean information, times the precision.
        self._step = np.linalg.inv(np.eye(len(doubt)) - doubt @ precision)

    def filled(self, residual: Floats) -> Floats:
        """With each missing residual's mean, given the observed ones of its row."""
        filled = np.where(self._missing, 0.0, residual)
        for rows, places, conditional in zip(self._rows, self._places, self._conditional):
            scores = np.take_along_axis(filled[:, rows].T @ self._precision, places, axis=1)
            filled[places, rows[:, None]] = -np.einsum("iab,ib->ia", conditional, scores)
        return filled

    def working(self, response: Floats, fitted: Floats) -> Floats:
        return fitted + self._step @ self.filled(response - fitted)

    def solve(self, smooth: Callable[[Floats], Floats], response: Floats, start: Floats) -> Floats:
        """The fitted values that the linear map `smooth` returns for their own working response."""

        def apply(flat: Floats) -> Floats:
            change = flat.reshape(start.shape)
            return flat - smooth(self.working(0 * change, change)).ravel()

        shortfall = (smooth(self.working(response, start)) - start).ravel()
        operator = LinearOperator((start.size,) * 2, apply, dtype=float)
        change = gmres(operator, shortfall, atol=0.0, restart=25, maxiter=2)[0]
        return start + change.reshape(start.shape)
