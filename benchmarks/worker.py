"""A contestant's process: `python -m benchmarks.worker NAME` answers each JSON line with one."""

import ctypes
import importlib
import json
import os
import re
import resource
import signal
import sys
import warnings
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
import scipy.sparse as sp

from benchmarks.contestants import Unsupported
from benchmarks.problem import Problem, to_dense

BUDGET = 0.25  # seconds of repeats: hundreds of calls for tiny problems
LONG_CALL = 2.0  # seconds; a call this long has little to gain from being warm, and is not repeated
MEMORY_SHARE = 0.6  # of the machine's, for one contestant


def run_within(entry, seconds: float) -> float:
    # SIGALRM is left to end the process, since no handler can interrupt compiled code.
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        return entry.run()
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def best_time(entry, limit: float, earlier: list[float]) -> float:
    times = [*earlier, run_within(entry, limit)]
    while min(times) < LONG_CALL and (len(times) < 2 or sum(times[1:]) < BUDGET):
        times.append(run_within(entry, 3 * limit))  # it has qualified; noise must not cut it off now
    return min(times)


def resident(field: str) -> int:
    return 1024 * int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1])


def reset_peak_memory() -> int:
    with suppress(AttributeError):
        ctypes.CDLL(None).malloc_trim(0)  # freed pages that glibc kept would hide their reuse
    Path("/proc/self/clear_refs").write_text("5")
    return resident("VmRSS")


def size_of(A) -> int:
    return A.data.nbytes + A.indices.nbytes if sp.issparse(A) else A.nbytes


def measure(contestant, folder, task, limit, options, path_limit=None, warm_up=None) -> dict:
    """Time one task, and leave the fit beside the problem for the judge."""
    problem = Problem.load(Path(folder, "problem.npz"))
    if path_limit:
        with closing(contestant.prepare(problem, "path", **options)) as entry:
            run_within(entry, path_limit)
        print(json.dumps("qualified"), file=REPLIES, flush=True)
    with closing(contestant.prepare(problem, task, **options)) as entry:
        earlier = [run_within(entry, warm_up)] if warm_up else []
        entry.output = None
        before = reset_peak_memory()
        result = {"seconds": best_time(entry, limit, earlier)}
        peak = resident("VmHWM") - before
        fit = entry.fit()
    if warm_up:
        result["extra_bytes"] = max(0, peak - (size_of(fit.coefs) if fit else 0))
    if fit:
        np.savez(Path(folder, "fit.npz"), *map(to_dense, fit))
    return result


def serve(name: str) -> None:
    memory = int(MEMORY_SHARE * os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    if (most := resource.getrlimit(resource.RLIMIT_DATA)[1]) != resource.RLIM_INFINITY:
        memory = min(memory, most)
    resource.setrlimit(resource.RLIMIT_DATA, (memory, memory))
    if name != "ours":
        warnings.simplefilter("ignore")  # the gap shows what a peer's convergence warning would
    for line in sys.stdin:
        try:
            reply = measure(importlib.import_module(f"benchmarks.contestants.{name}"), **json.loads(line))
        except Unsupported as reason:
            reply = {"status": "n/a", "reason": str(reason)}
        except Exception as error:
            reply = {"status": "failed", "reason": f"{type(error).__name__}: {error}"}
        print(json.dumps(reply), file=REPLIES, flush=True)


if __name__ == "__main__":
    # Keep standard output for replies, whatever the contestant prints.
    REPLIES = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    serve(sys.argv[1])
