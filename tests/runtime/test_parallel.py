"""Jobs on threads, which is the default."""

import signal
import threading
import time

import joblib
import pytest

from addmod.runtime import parallel
from addmod.runtime.parallel import in_slices, limited_threads, run_jobs


def test_jobs_run_at_once_and_come_back_in_order():
    meeting = threading.Barrier(3, timeout=20)
    assert list(run_jobs(lambda i: (meeting.wait(), i)[1], range(6), n_jobs=3)) == [*range(6)]


def test_a_result_arrives_before_the_later_jobs_end():
    seen = threading.Event()
    results = run_jobs(lambda i: i == 0 or seen.wait(20), range(2), n_jobs=2)
    assert next(results)
    seen.set()
    assert next(results)


def test_a_job_s_error_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        list(run_jobs(lambda i: 1 / i, [1, 0, 2], n_jobs=2))


@pytest.fixture
def _four_cores(monkeypatch):
    monkeypatch.setattr(parallel, "core_count", lambda: 4)


def threads_of_jobs(n_jobs=None):
    return set(run_jobs(lambda _: threading.get_ident(), range(8), n_jobs=n_jobs))


def slice_count():
    return len(in_slices(lambda start, stop: None, 100, work=1e9))


@pytest.mark.usefixtures("_four_cores")
@pytest.mark.parametrize("limit", [lambda n: joblib.parallel_config(n_jobs=n), limited_threads])
def test_a_limit_on_jobs_holds_for_jobs_and_slices_unless_the_call_has_its_own(limit):
    me = threading.get_ident()
    with limit(1):
        assert (threads_of_jobs(), slice_count()) == ({me}, 1)
        assert me not in threads_of_jobs(n_jobs=2)
    with limit(-2):
        assert slice_count() == 3
    assert me not in threads_of_jobs() and slice_count() == 4


@pytest.mark.parametrize(("variable", "expected"), [("", 3), ("2", 2), ("64", 3)])
def test_the_cores_are_those_of_the_container_s_quota(monkeypatch, variable, expected):
    monkeypatch.setattr(joblib, "cpu_count", lambda: 3)
    monkeypatch.setenv("OMP_NUM_THREADS", variable)
    assert parallel.core_count.__wrapped__() == expected


@pytest.fixture
def _interruptible():
    """A process that a shell starts in the background ignores Ctrl-C."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.usefixtures("_four_cores", "_interruptible")
@pytest.mark.parametrize(
    "run",
    [
        lambda job: list(run_jobs(job, range(50), n_jobs=2)),
        lambda job: in_slices(lambda start, stop: job(start), 2, work=1e9),
    ],
    ids=["jobs", "slices"],
)
def test_ctrl_c_stops_the_running_jobs_and_starts_no_more(run):
    both, stopped, finished = threading.Barrier(2, timeout=20), threading.Semaphore(0), []

    def job(item):
        try:
            both.wait()
            if item == 1:
                time.sleep(0.1)
                signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            for _ in range(1000):
                time.sleep(0.01)
            finished.append(item)
        finally:
            stopped.release()

    with pytest.raises(KeyboardInterrupt):
        run(job)
    assert stopped.acquire(timeout=20) and stopped.acquire(timeout=20)
    assert not finished and not stopped.acquire(timeout=0.1)
    assert slice_count() == 4
