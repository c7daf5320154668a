import multiprocessing
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from reference import make
from threadpoolctl import threadpool_info, threadpool_limits

import shrinkage as sh
from shrinkage import threads

X, Y = make("binomial", 3000, 60)


def curve(_=None):
    return sh.cv_path(X, Y, "binomial", lams=[0.1, 0.05, 0.02], cv=3, n_jobs=2).mean


def test_fits_from_eight_threads_agree_and_leave_blas_as_it_was():
    expected = curve()
    with threadpool_limits(2, "blas"), ThreadPoolExecutor(8) as pool:
        before = threadpool_info()
        for mean in pool.map(curve, range(8)):
            np.testing.assert_array_equal(mean, expected)
        assert threadpool_info() == before


@pytest.mark.skipif(sys.platform != "linux", reason="fork is safe only on Linux")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_fits_work_after_fork_and_inside_joblib():
    expected = curve()
    context = multiprocessing.get_context("fork")
    results = context.SimpleQueue()
    child = context.Process(target=lambda: results.put(curve()))
    child.start()
    child.join(120)
    assert child.exitcode == 0
    np.testing.assert_array_equal(results.get(), expected)
    job = joblib.delayed(sh.cv_path)(X, Y, "binomial", lams=[0.1, 0.05, 0.02], cv=3)
    np.testing.assert_array_equal(joblib.Parallel(2)([job])[0].mean, expected)


def test_one_job_uses_one_thread():
    with threads.budget(1):
        assert set(threads.each(lambda _: threading.get_ident(), range(9))) == {threading.get_ident()}
        assert {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"} == {1}


def test_a_failure_in_one_thread_stops_the_others():
    def work(item):
        if item:
            raise KeyError(item)
        while True:
            threads.checkpoint()

    with threads.budget(2), pytest.raises(KeyError):
        threads.each(work, [0, 1])


def test_nested_calls_finish_when_they_ask_for_more_threads_than_the_pool_has():
    def row(i):
        return threads.each(lambda j: (i, j), range(20))

    with threads.budget(1000):
        assert threads.each(row, range(50)) == [[(i, j) for j in range(20)] for i in range(50)]


def two_threads_meet():
    barrier = threading.Barrier(2, timeout=20)
    with threads.budget(2):
        assert sorted(threads.each(lambda _: barrier.wait(), range(2))) == [0, 1]


@pytest.mark.skipif(sys.platform != "linux", reason="fork is safe only on Linux")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_gets_workers_of_its_own():
    two_threads_meet()
    child = multiprocessing.get_context("fork").Process(target=two_threads_meet)
    child.start()
    child.join(60)
    assert child.exitcode == 0


OUTLIVES_MAIN = """
import threading
from shrinkage import threads
def work():
    with threads.budget(2):
        threading.main_thread().join()
        print(threads.each(abs, [-1, -2]))
with threads.budget(2):
    threading.Thread(target=work).start()
"""


def test_work_goes_on_after_the_main_thread_has_ended():
    assert subprocess.check_output([sys.executable, "-c", OUTLIVES_MAIN], timeout=60).strip() == b"[1, 2]"


ENDLESS = """
import numpy as np, shrinkage as sh
rng = np.random.default_rng(0)
X, y = rng.normal(size=(4000, 300)), rng.integers(0, 2, 4000)
sh.cv_path(X, y, "binomial", lams=[0.01, 0.009], cv=2)
print("started", flush=True)
try:
    sh.cv_path(X, y, "binomial", lams=np.geomspace(0.01, 1e-4, 2000), cv=2000, n_jobs=2)
except KeyboardInterrupt:
    print("stopped")
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_ctrl_c_stops_a_fit_that_would_take_hours():
    def allow_interrupts():
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with subprocess.Popen(
        [sys.executable, "-c", ENDLESS], stdout=subprocess.PIPE, preexec_fn=allow_interrupts
    ) as child:
        try:
            child.stdout.readline()
            with pytest.raises(subprocess.TimeoutExpired):
                child.wait(1)
            child.send_signal(signal.SIGINT)
            assert child.communicate(timeout=60)[0].strip() == b"stopped"
        finally:
            child.kill()


def test_two_instances_compute_a_lazy_value_at_the_same_time():
    both_inside = threading.Barrier(2, timeout=10)

    class Fold:
        @threads.lazy
        def place(self):
            return both_inside.wait()

    folds = [Fold(), Fold()]
    with threads.budget(2):
        places = threads.each(lambda fold: fold.place, folds)
    assert sorted(places) == [0, 1]
    assert [fold.place for fold in folds] == places
