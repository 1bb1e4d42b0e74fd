"""Responses that are missing in some rows, where the other responses still count.

The fit maximises the normal likelihood of the observed values. As in Fisher scoring, it is the
fixed point of smoothing a working response, which is complete.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from addmod.arrays import Bools, Floats
from addmod.models.cram.noise import whitening

_NOISE_UPDATES = 10
_SCORING_STEPS = 30


class Gaps:
    """`missing` and `residual` are response by row. The noise is estimated from `residual`."""

    def __init__(self, missing: Bools, residual: Floats, least_noise: Floats) -> None:
        self._missing, counts = missing, missing.sum(axis=0)
        # Rows that lack equally many responses go together, and `_places` says which they lack.
        self._rows = [np.flatnonzero(counts == count) for count in np.unique(counts[counts > 0])]
        self._places = [
            np.nonzero(missing.T[rows])[1].reshape(len(rows), -1) for rows in self._rows
        ]
        seen = np.where(missing, 0.0, residual)
        covariance = np.diag((seen**2).sum(axis=1) / (~missing).sum(axis=1))
        df = float(((1 - counts / len(missing)) ** 2).sum())  # rows that have two given responses
        for _ in range(_NOISE_UPDATES):  # EM
            forward = whitening(covariance + np.diag(least_noise), df).forward
            self._precision = precision = forward.T @ forward
            self._conditional = [
                np.linalg.inv(precision[places[:, :, None], places[:, None]])
                for places in self._places
            ]
            unknown, filled = np.zeros(precision.shape), self.filled(residual)
            for places, own in zip(self._places, self._conditional):
                np.add.at(unknown, (places[:, :, None], places[:, None]), own / len(counts))
            covariance = filled @ filled.T / len(counts) + unknown
        # The inverse of the mean information, times the precision.
        self._step = np.linalg.inv(np.eye(len(unknown)) - unknown @ precision)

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
        """Approach the fitted values that `smooth` returns for their own working response.

        The steps are as short as EM's, and few. So a direction that only missing values could fix
        stays near its start, where an exact solution would run off.
        """
        fitted, length = start, 1 / np.linalg.eigvals(self._step).real.max()
        for _ in range(_SCORING_STEPS):
            fitted = fitted + length * (smooth(self.working(response, fitted)) - fitted)
        return fitted
