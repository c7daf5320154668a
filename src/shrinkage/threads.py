"""The thread budget: BLAS runs on one thread, and our own threads share out fixed pieces of work.

The pieces never depend on the number of threads, so neither do the results.
"""

import _thread
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

# Starting a thread costs about as much as this many floating-point operations, times ten.
WORTH_A_THREAD = 2e7


class _Share(threading.local):
    threads = 1
    stops: tuple[threading.Event, ...] = ()


class _Stopped(Exception):
    """Ends a worker whose result is no longer wanted."""


class _BlasLimit:
    """BLAS thread counts belong to the process: the first caller in lowers them, the last out restores."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.callers = 0
        self.saved: list[int] = []

    def enter(self) -> None:
        with self.lock:
            if not self.callers:
                self.saved = [library.get_num_threads() for library in _blas_libraries()]
                for library in _blas_libraries():
                    library.set_num_threads(1)
            self.callers += 1

    def leave(self) -> None:
        with self.lock:
            self.callers -= 1
            if not self.callers:
                for library, count in zip(_blas_libraries(), self.saved, strict=True):
                    library.set_num_threads(count)

    def unlock_in_child(self) -> None:
        self.lock = threading.Lock()


_share = _Share()
_blas = _BlasLimit()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_blas.unlock_in_child)


@cache
def _blas_libraries() -> list[Any]:
    import scipy.linalg  # noqa: F401  SciPy's BLAS must be loaded to be found.

    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


@contextmanager
def budget(n_jobs: int | None) -> Iterator[None]:
    """Lets `each` use `n_jobs` threads. None takes as many as the caller allows BLAS; -1 every core."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    before = _share.threads
    _blas.enter()
    try:
        if n_jobs is None:
            n_jobs = min([cores, *_blas.saved])
        _share.threads = n_jobs if n_jobs > 0 else max(1, cores + 1 + n_jobs)
        yield
    finally:
        _share.threads = before
        _blas.leave()


def checkpoint() -> None:
    """Long loops call this, so that Ctrl-C or a failure in one thread ends the others."""
    if any(stop.is_set() for stop in _share.stops):
        raise _Stopped


def each(
    function: Callable[[Item], Result], items: Sequence[Item], work: float = np.inf, most: int = 1 << 30
) -> list[Result]:
    """`function` of each item, in order, on up to `most` threads if `work` operations are worth it."""
    before = _share.threads, _share.stops
    count = min(before[0], len(items), most) if work >= WORTH_A_THREAD else 1
    if count <= 1:
        checkpoint()
        return [function(item) for item in items]

    results: list[Any] = [None] * len(items)
    failures: list[BaseException] = []
    todo = list(reversed(range(len(items))))
    stop = threading.Event()
    errors: Any = np.geterr()

    def drain() -> None:
        _share.threads, _share.stops = before[0] // count, (*before[1], stop)
        try:
            with np.errstate(**errors):
                while (index := _pop(todo)) is not None:
                    checkpoint()
                    results[index] = function(items[index])
        except BaseException as failure:
            failures.append(failure)
            stop.set()

    def assist(busy: Any) -> None:
        with busy:
            drain()

    # `Thread.start` would wait until the thread runs. One that starts late just finds nothing to do.
    assistants = [threading.Lock() for _ in range(count - 1)]
    try:
        for busy in assistants:
            _thread.start_new_thread(assist, (busy,))
        drain()
        for busy in assistants:
            if not any(isinstance(failure, KeyboardInterrupt) for failure in failures):
                with busy:
                    pass
    finally:
        stop.set()
        _share.threads, _share.stops = before
    if failures:
        raise failures[0]
    return results


def _pop(todo: list[int]) -> int | None:
    try:
        return todo.pop()
    except IndexError:
        return None


def interruptible(function: Callable[[], Result], work: float) -> Result:
    """Runs one long library call aside, because Python cannot take Ctrl-C while it is inside one."""
    if work < 1e10 or threading.current_thread() is not threading.main_thread():
        return function()
    outcome: list[Any] = []

    def run() -> None:
        try:
            outcome.append(function())
        except BaseException as failure:
            outcome.append(failure)

    worker = threading.Thread(target=run, daemon=True)
    worker.start()
    worker.join()
    if isinstance(outcome[0], BaseException):
        raise outcome[0]
    return outcome[0]


def slices(length: int, size: int) -> list[slice]:
    """Near-equal consecutive slices of at most `size` items."""
    count = max(1, -(-length // max(size, 1)))
    return [slice(i * length // count, (i + 1) * length // count) for i in range(count)]
