"""Jobs on threads, which is the default."""

import threading

import pytest

from addmod.runtime.parallel import run_jobs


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
