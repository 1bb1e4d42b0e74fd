"""Work on several cores, with results that do not depend on how many."""

from __future__ import annotations

import ctypes
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cache
from numbers import Integral
from typing import Any, TypeVar

from addmod.errors import OptionError

Item = TypeVar("Item")
Result = TypeVar("Result")

# Below this many array elements, waking a thread costs more than it saves.
_WORK_PER_THREAD = 150_000


class _ThreadState(threading.local):
    busy = False  # inside a job or a slice
    n_jobs: int | None = None


_this_thread = _ThreadState()
_blas_lock = threading.Lock()
_blas_limits: list[Any] = []


@cache
def core_count() -> int:
    """The cores that affinity and a container's quota allow. `OMP_NUM_THREADS` lowers the count."""
    import joblib

    limit = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(joblib.cpu_count(), int(limit))) if limit.isdigit() else joblib.cpu_count()


def _check_jobs(n_jobs: int | None) -> int | None:
    """`n_jobs`, or else the one that `joblib.parallel_config` has set, if any."""
    if n_jobs is None:
        import joblib

        return joblib.parallel.get_active_backend()[1]
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise OptionError(f"n_jobs must be a count, or -1 for all cores, not {n_jobs!r}.")
    return n_jobs


def _thread_count(n_jobs: int | None) -> int:
    """As in joblib, -1 means all cores and -2 all but one."""
    n_jobs = n_jobs or -1
    return n_jobs if n_jobs > 0 else max(1, core_count() + 1 + n_jobs)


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


@contextmanager
def limited_threads(n_jobs: int | None) -> Iterator[None]:
    """Within this block, BLAS has one thread and `in_slices` at most `n_jobs`."""
    before = _this_thread.n_jobs
    _this_thread.n_jobs = before if n_jobs is None else _check_jobs(n_jobs)
    try:
        with single_threaded_blas():
            yield
    finally:
        _this_thread.n_jobs = before


def _as_worker(function: Callable[..., Result], *arguments: Any) -> Result:
    was_busy, _this_thread.busy = _this_thread.busy, True
    try:
        return function(*arguments)
    finally:
        _this_thread.busy = was_busy


def as_job(function: Callable[..., Result], *arguments: Any) -> Result:
    """Call `function` on one thread, since other jobs have the other cores."""
    with single_threaded_blas():
        return _as_worker(function, *arguments)


def run_jobs(
    function: Callable[[Item], Result], items: Iterable[Item], *, n_jobs: int | None
) -> Iterator[Result]:
    """Yield `function(item)` for each item, in order and as soon as it is ready.

    `None` means the `n_jobs` of `joblib.parallel_config`, or else all cores. Threads are the
    default, since kernels release the GIL; joblib may choose processes, so `function` must pickle.
    """
    n_jobs = _check_jobs(_this_thread.n_jobs if n_jobs is None else n_jobs)
    if n_jobs == 1 or _this_thread.busy:
        return (as_job(function, item) for item in items)
    import joblib

    backend = joblib.parallel.get_active_backend(prefer="threads")[0]
    if type(backend) is joblib.parallel.ThreadingBackend:
        # joblib's own threads are polled every 10 ms, which is longer than many jobs take.
        return _on_threads(function, items, _thread_count(n_jobs))
    pool = joblib.Parallel(
        n_jobs=n_jobs or -1,
        max_nbytes=None,  # Large arrays would otherwise arrive read-only.
        return_as="generator" if backend.supports_return_generator else "list",
    )
    return iter(pool(joblib.delayed(as_job)(function, item) for item in items))


def _on_threads(
    function: Callable[[Item], Result], items: Iterable[Item], count: int
) -> Iterator[Result]:
    if count == 1:
        yield from (as_job(function, item) for item in items)
        return
    with single_threaded_blas(), ThreadPoolExecutor(count, "addmod") as pool, _Batch(pool) as batch:
        waiting = deque(batch.submit(function, item) for item in items)
        while waiting:
            yield _result(waiting.popleft())


def _result(future: Future[Result]) -> Result:
    # Ctrl-C does not end a wait that has no time limit, on Windows or once polars is imported.
    while not future.done():
        wait([future], timeout=0.2)
    return future.result()


class _Batch:
    """Jobs that stop if their caller leaves early, as on Ctrl-C, which only the caller receives."""

    def __init__(self, pool: ThreadPoolExecutor) -> None:
        self._pool, self._lock = pool, threading.Lock()
        self._running: set[int] = set()
        self._stopped = False

    def submit(self, function: Callable[..., Result], *arguments: Any) -> Future[Result]:
        return self._pool.submit(self._run, function, *arguments)

    def _run(self, function: Callable[..., Result], *arguments: Any) -> Result:
        with self._lock:
            if self._stopped:
                raise CancelledError
            self._running.add(threading.get_ident())
        try:
            return _as_worker(function, *arguments)
        finally:
            with self._lock:
                self._running.discard(threading.get_ident())

    def __enter__(self) -> _Batch:
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._stopped = True
            for thread in self._running:
                # Python's own way to raise in another thread, once that is outside compiled code.
                ctypes.pythonapi.PyThreadState_SetAsyncExc(
                    ctypes.c_ulong(thread), ctypes.py_object(KeyboardInterrupt)
                )


@cache
def _threads(process: int) -> ThreadPoolExecutor:
    """One pool for each process, because threads do not survive a fork."""
    return ThreadPoolExecutor(core_count(), "addmod")


def in_slices(function: Callable[[int, int], Result], count: int, *, work: float) -> list[Result]:
    """Call `function(start, stop)` on slices of `range(count)`, on threads if `work` is large.

    `work` counts array elements. Inside a job or another slice, all runs on one thread.
    """
    parts = 1 if _this_thread.busy else int(min(count, work // _WORK_PER_THREAD))
    if parts > 1:
        parts = min(parts, core_count(), _thread_count(_check_jobs(_this_thread.n_jobs)))
    if parts < 2:
        return [function(0, count)]
    edges = [count * part // parts for part in range(parts + 1)]
    with _Batch(_threads(os.getpid())) as batch:
        others = [batch.submit(function, *edges[i : i + 2]) for i in range(1, parts)]
        first = _as_worker(function, edges[0], edges[1])
        return [first, *map(_result, others)]
