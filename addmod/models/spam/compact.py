"""Covariances that take little room in a file. A fit of 100 terms has a million entries in each."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from addmod.inference.fit import Fit

_MOST_EXACT = 500  # coefficients
_PRECISION = 1e-3


def compact(fit: Fit) -> Fit:
    """With a large covariance rounded, which leaves mostly zeros and short numbers to compress.

    The unit is a coefficient's deviation given all the others, since no combination's error is
    much smaller than that. Standard errors keep three or four digits.
    """
    if len(fit.covariance) <= _MOST_EXACT:
        return fit
    errors = np.sqrt(np.abs(fit.covariance.diagonal())) + 1e-100
    correlations = fit.covariance / np.outer(errors, errors)
    inflation = np.abs(np.linalg.inv(correlations + 1e-12 * np.eye(len(errors))).diagonal())
    # Multiples of a power of two end in zero bits.
    units = 2.0 ** np.round(np.log2(_PRECISION * errors**2 / inflation) / 2)
    steps = np.outer(units, units)
    return replace(fit, covariance=np.round(fit.covariance / steps) * steps + 0.0)


def term_by_term(fit: Fit) -> Fit:
    """Without the covariances between terms."""
    blocks = np.arange(len(fit.basis) + 1).repeat(np.diff(fit.basis.starts))
    owner = blocks[fit.places % fit.basis.width]
    return replace(fit, covariance=np.where(owner[:, None] == owner, fit.covariance, 0.0))
