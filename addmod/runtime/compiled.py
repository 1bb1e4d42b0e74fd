"""The one way in which kernels are compiled.

numba's cache watches only a kernel's own file, so a kernel calls no kernel of another file.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered, so that they vectorise; NaN and infinity keep their meaning.
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "fastmath": {"reassoc", "contract", "nsz"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL and is cached on disk."""
    try:
        return cast(Function, numba.njit(cache=True, **_OPTIONS)(function))
    except RuntimeError:  # Neither the install nor the home folder is writable.
        return cast(Function, numba.njit(**_OPTIONS)(function))


def subkernel(function: Function) -> Function:
    """Compile a function that only kernels call, which spares it a Python wrapper."""
    return cast(Function, numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function))
