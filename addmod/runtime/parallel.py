"""Work on several cores, with results that do not depend on how many."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache, partial
from numbers import Integral
from typing import Any, TypeVar

from addmod.errors import OptionError

Item = TypeVar("Item")
Result = TypeVar("Result")

# Below this many array elements, waking a thread costs more than it saves.
_WORK_PER_THREAD = 150_000

_worker = threading.local()
_blas_lock = threading.Lock()
_blas_limits: list[Any] = []


@cache
def core_count() -> int:
    """The cores that this process may use. `OMP_NUM_THREADS` lowers the count."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(cores or 1, int(limit))) if limit.isdigit() else cores or 1


@cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401  (loads scipy's own BLAS, so that it is limited too)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Hold BLAS to one thread. The limit is global, so the last thread to leave lifts it."""
    with _blas_lock:
        _blas_limits.append(None if _blas_limits else _blas().limit(limits=1))
    try:
        yield
    finally:
        with _blas_lock:
            limit = _blas_limits.pop()
            if limit is not None:
                limit.restore_original_limits()


def _as_worker(function: Callable[..., Result], *arguments: Any) -> Result:
    was_busy = getattr(_worker, "busy", False)
    _worker.busy = True
    try:
        return function(*arguments)
    finally:
        _worker.busy = was_busy


def as_job(function: Callable[..., Result], *arguments: Any) -> Result:
    """Call `function` on one thread, since other jobs have the other cores."""
    with single_threaded_blas():
        return _as_worker(function, *arguments)


def run_jobs(
    function: Callable[[Item], Result], items: Iterable[Item], *, n_jobs: int | None
) -> Iterator[Result]:
    """Yield `function(item)` for each item, in order and as soon as it is ready.

    `None` means all cores. Threads are the default, since kernels release the GIL;
    `joblib.parallel_config` chooses another backend, so `function` must pickle.
    """
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise OptionError(f"n_jobs must be a count, or -1 for all cores, not {n_jobs!r}.")
    if n_jobs == 1 or getattr(_worker, "busy", False):
        return (as_job(function, item) for item in items)
    import joblib

    backend = joblib.parallel.get_active_backend(prefer="threads")[0]
    if type(backend) is joblib.parallel.ThreadingBackend:
        # joblib's own threads are polled every 10 ms, which is longer than many jobs take.
        count = backend.effective_n_jobs(n_jobs or core_count())
        return _on_threads(partial(as_job, function), items, count)
    pool = joblib.Parallel(
        n_jobs=n_jobs or -1,
        max_nbytes=None,  # Large arrays would otherwise arrive read-only.
        return_as="generator" if backend.supports_return_generator else "list",
    )
    return iter(pool(joblib.delayed(as_job)(function, item) for item in items))


def _on_threads(
    function: Callable[[Item], Result], items: Iterable[Item], count: int
) -> Iterator[Result]:
    with ThreadPoolExecutor(count, thread_name_prefix="addmod") as pool:
        yield from pool.map(function, items)


@cache
def _threads(process: int) -> ThreadPoolExecutor:
    """One pool for each process, because threads do not survive a fork."""
    return ThreadPoolExecutor(core_count(), thread_name_prefix="addmod")


def in_slices(function: Callable[[int, int], Result], count: int, *, work: float) -> list[Result]:
    """Call `function(start, stop)` on slices of `range(count)`, on threads if `work` is large.

    `work` counts array elements. Inside a job or another slice, all runs on one thread.
    """
    parts = int(min(core_count(), count, work // _WORK_PER_THREAD))
    if parts < 2 or getattr(_worker, "busy", False):
        return [function(0, count)]
    edges = [count * part // parts for part in range(parts + 1)]
    pool = _threads(os.getpid())
    others = [pool.submit(_as_worker, function, *edges[i : i + 2]) for i in range(1, parts)]
    first = _as_worker(function, edges[0], edges[1])
    return [first, *(future.result() for future in others)]
