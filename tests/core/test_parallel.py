import itertools
import multiprocessing
import threading

import pytest
from threadpoolctl import threadpool_limits

from stablelearn._core import parallel
from stablelearn._core.parallel import in_threads, thread_count
from stablelearn._core.progress import track
from stablelearn._core.threads import _blas_pools


@pytest.fixture(autouse=True)
def four_cores(monkeypatch):
    monkeypatch.setattr(parallel, "_core_count", lambda: 4)
    thread_count()  # loads OpenMP, so that the limit reaches it
    with threadpool_limits(4, "openmp"):
        yield


def test_calls_run_together_and_come_back_in_order():
    meeting = threading.Barrier(4, timeout=30)
    assert list(in_threads(lambda item: (meeting.wait(), item)[1], range(20))) == list(range(20))


def test_a_limit_of_one_starts_no_thread():
    with threadpool_limits(1):
        assert set(in_threads(lambda _: threading.get_ident(), range(9))) == {threading.get_ident()}


def test_calls_that_run_together_share_the_limit():
    meeting = threading.Barrier(4, timeout=30)

    def count(_):
        n_threads = thread_count()
        meeting.wait()
        return n_threads

    assert list(in_threads(count, range(4))) == [1] * 4


def test_calls_that_run_together_leave_blas_one_thread():
    def blas_threads(_):
        return max(pool["num_threads"] for pool in _blas_pools().info())

    with threadpool_limits(2, "blas"):
        before = blas_threads(None)
        assert list(in_threads(blas_threads, range(3))) == [1, 1, 1]
        assert blas_threads(None) == before


def test_an_endless_stream_is_read_only_a_little_ahead():
    source = itertools.count()
    assert list(itertools.islice(in_threads(abs, source), 5)) == [0, 1, 2, 3, 4]
    assert next(source) < 20


def test_an_error_reaches_the_caller_and_stops_the_other_calls():
    started, n_before = threading.Event(), threading.active_count()

    def work(is_endless):
        if not is_endless:
            started.wait(30)
            raise KeyError("failed")
        for _ in track(itertools.count(), "Working"):
            started.set()

    with pytest.raises(KeyError, match="failed"):
        list(in_threads(work, [False, True]))
    assert threading.active_count() <= n_before


def add_up():
    assert sum(in_threads(abs, range(100))) == 4950


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="This system cannot fork.")
def test_a_forked_child_starts_threads_of_its_own():
    add_up()
    child = multiprocessing.get_context("fork").Process(target=add_up)
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0
