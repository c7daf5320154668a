"""Past each limit in the manual there is a clear refusal, before the memory or the time is spent."""

import os
import subprocess
import sys

import pytest

PAST_THE_LIMITS = """
import resource, numpy as np, scipy.sparse as sp, shrinkage as sh
resource.setrlimit(resource.RLIMIT_DATA, (2 * 10**9,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (90, 90))
rng = np.random.default_rng(0)
tall, wide = rng.normal(size=(100_000, 41)), rng.normal(size=(50, 3000))
square = sp.random_array((30_000, 30_000), density=2e-4, rng=rng, format="csr")
with open("huge.json", "wb") as file:
    file.truncate(3 * 10**9)
for call in (
    lambda: sh.LogisticRegression().fit(tall, np.arange(100_000) // 2),
    lambda: sh.Lasso(degree=3).fit(wide, wide[:, 0]),
    lambda: sh.Lasso(degree=4).fit(tall, tall[:, 0]),
    lambda: sh.Lasso(degree=10**9).fit(tall, tall[:, 0]),
    lambda: sh.Lasso(splines={0: 10**5}).fit(tall, tall[:, 0]),
    lambda: sh.select_features(tall, tall[:, 0], "best"),
    lambda: sh.Ridge(1, solver="normal").fit(square, tall[:30_000, 0]),
    lambda: sh.Ridge(1, solver="bfgs").fit(square, tall[:30_000, 0]),
    lambda: sh.Ridge(1).fit(square, tall[:30_000, 0]).posterior(),
    lambda: sh.load("huge.json"),
):
    try:
        call()
    except sh.InputError as error:
        print(error, flush=True)
"""
LIMITS = "1,000", "200,000", "5,000 new", "100", "200", "40", "10,000", "2,500", "5,000", "3,000,000,000"


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limits on a process")
def test_each_limit_is_refused_under_a_cap_on_memory_and_time(tmp_path):
    # Each thread's buffers count against the cap.
    environment = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    command = [sys.executable, "-c", PAST_THE_LIMITS]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, env=environment)
    assert done.returncode == 0, done.stderr
    for message, limit in zip(done.stdout.splitlines(), LIMITS, strict=True):
        assert limit in message
