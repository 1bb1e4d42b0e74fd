"""Reproducing kernels in one variable."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from addmod.arrays import Floats
from addmod.errors import OptionError, check_choice, check_number

LENGTH_SCALES = {"gaussian": 0.15, "matern": 0.4}

# How a user's function may want its points: as two vectors, to broadcast, or as two columns.
_SHAPES = (((-1,), (-1,)), ((-1, 1), (1, -1)), ((-1, 1), (-1, 1)))


@dataclass(frozen=True)
class Kernel:
    name: str
    length_scale: float | None = None
    function: Any = None

    def gram(self, x: Floats, label: str) -> Floats:
        """`x` is increasing and spans the training range, which built-in kernels map to [0, 1]."""
        if self.function is not None:
            return _users_gram(self.function, x, label)
        u = (x - x[0]) / (x[-1] - x[0])
        distance = np.abs(u - u[:, None])
        if self.name == "sobolev":
            line, arch, apart = u - 0.5, ((u - 0.5) ** 2 - 1 / 12) / 2, (distance - 0.5) ** 2
            bend = np.outer(arch, arch) - (apart * (apart - 0.5) + 7 / 240) / 24
            return np.outer(line, line) + bend
        distance /= self.length_scale
        if self.name == "gaussian":
            return np.exp(-(distance**2) / 2)
        distance *= np.sqrt(5)
        return (1 + distance + distance**2 / 3) * np.exp(-distance)


def as_kernel(kernel: object, length_scale: float | None) -> Kernel:
    name = (
        "user" if callable(kernel) else check_choice("kernel", kernel, ("sobolev", *LENGTH_SCALES))
    )
    if length_scale is None:
        return Kernel(name, LENGTH_SCALES.get(name), kernel if callable(kernel) else None)
    if name not in LENGTH_SCALES:
        raise OptionError('length_scale= goes with kernel="gaussian" or kernel="matern".')
    return Kernel(name, check_number("length_scale", length_scale, 1e-3, 1e3))


def _users_gram(function: Any, x: Floats, label: str) -> Floats:
    cause = None
    for first, second in _SHAPES:
        try:
            # Vectors of two lengths tell a matrix of all pairs from any other result.
            values = function(x.reshape(first).copy(), np.append(x, x[0]).reshape(second))
            matrix = np.asarray(values, float)
        except (ValueError, TypeError, IndexError) as error:
            cause = cause or error
            continue
        if matrix.shape == (len(x), len(x) + 1):
            matrix = matrix[:, :-1]
            if not np.isfinite(matrix).all():
                raise OptionError(f"The kernel is not finite over the range of {label}.")
            if np.abs(matrix - matrix.T).max() > 1e-8 * np.abs(matrix).max():
                raise OptionError(f"The kernel is not symmetric over the range of {label}.")
            return matrix
    raise OptionError(
        "kernel must take two arrays and return the matrix of its values at all pairs, "
        "as lambda s, t: np.exp(-np.subtract.outer(s, t) ** 2) does."
    ) from cause
