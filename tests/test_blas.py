import threading
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from shrinkage import blas, threads


def counts():
    pools = (pool for pool in threadpool_info() if pool.get("threading_layer") != "disabled")
    return {pool["num_threads"] for pool in pools if pool["user_api"] == "blas"}


def counts_when_limited_to(limit):
    with threadpool_limits(limit, "blas"):
        return counts()


def test_another_thread_can_still_set_limits_afterwards():
    with threads.budget(None):
        assert counts() == {1}
    with ThreadPoolExecutor(1) as other:
        assert list(other.map(counts_when_limited_to, [1, 2])) == [{1}, {2}]


def test_the_last_of_two_overlapping_callers_restores_the_counts():
    before = counts()
    first, second = threads.budget(None), threads.budget(None)
    with ThreadPoolExecutor(1) as other:
        first.__enter__()
        other.submit(second.__enter__).result()
        first.__exit__(None, None, None)
        during = counts()
        other.submit(second.__exit__, None, None, None).result()
        assert (during, counts()) == ({1}, before)


@pytest.mark.parametrize("limit", [1, 2])
def test_the_callers_own_limit_is_reported_and_restored(limit):
    with threadpool_limits(limit, "blas"):
        with blas.single_threaded() as allowed:
            assert set(allowed) == {limit}
        assert counts() == {limit}


class PerThreadLibrary(threading.local):
    """Counts as MKL and OpenMP keep them."""

    count = 4

    def get_num_threads(self):
        return self.count

    def set_num_threads(self, count):
        self.count = count


def test_a_library_with_a_count_for_each_thread_is_limited_and_restored_in_each(monkeypatch):
    library, barrier = PerThreadLibrary(), threading.Barrier(4, timeout=20)
    blas._no_libraries()
    monkeypatch.setattr(blas._controller(), "lib_controllers", [library])
    monkeypatch.setattr(blas, "_libraries", cache(blas._libraries.__wrapped__))
    monkeypatch.setattr(threads, "_pool", cache(threads._pool.__wrapped__))

    def count_with_all_running(_):
        barrier.wait()
        return library.count

    def caller(_):
        with threads.budget(2):
            during = threads.each(count_with_all_running, range(2))
        return during, library.count

    with ThreadPoolExecutor(2) as callers:
        assert list(callers.map(caller, range(2))) == [([1, 1], 4)] * 2
