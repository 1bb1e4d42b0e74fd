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


def _cached(function: Function, options: dict[str, Any]) -> Function:
    try:
        return cast(Function, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # Neither the install nor the home folder is writable.
        return cast(Function, numba.njit(**options)(function))


def _inner(function: Function, options: dict[str, Any]) -> Function:
    options = options | {"no_cpython_wrapper": True}
    return cast(Function, numba.njit(**options)(function))


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL and is cached on disk."""
    return _cached(function, _OPTIONS)


def subkernel(function: Function) -> Function:
    """Compile a function that only kernels call, which spares it a Python wrapper."""
    return _inner(function, _OPTIONS)


def bare_kernel(function: Function) -> Function:
    """A kernel that allocates nothing, and so counts no references.

    Each slice of an array otherwise costs an atomic operation, for which threads contend.
    """
    return _cached(function, _OPTIONS | {"_nrt": False})


def bare_subkernel(function: Function) -> Function:
    """A subkernel that allocates nothing."""
    return _inner(function, _OPTIONS | {"_nrt": False})


def scalar_subkernel(function: Function) -> Function:
    """A bare subkernel whose sums stay in order, because vector gathers are slower than loads."""
    options: dict[str, Any] = _OPTIONS | {"_nrt": False, "fastmath": {"contract"}}
    return _inner(function, options)
