"""The thread budget: BLAS runs on one thread, and our own threads share out fixed pieces of work.

The pieces never depend on the number of threads, so neither do the results.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from functools import cache, cached_property
from typing import Any, TypeVar

import numpy as np

from shrinkage import blas
from shrinkage.arrays import Array
from shrinkage.resources import usable_cores

Item = TypeVar("Item")
Result = TypeVar("Result")

# Handing work to a thread costs about a tenth of this many floating-point operations.
WORTH_A_THREAD = 2e7
# Work that must add up its parts is cut into this many, whatever the number of threads.
PIECES = 16
# A call of fewer operations than this ends soon enough for Ctrl-C to wait.
_WORTH_INTERRUPTING = 1e10
# Workers beyond one for each core, so that a small machine can still honour a larger `n_jobs`.
_SPARE_WORKERS = 8


class lazy(cached_property[Result]):
    """A `cached_property` that several folds can compute at once.

    Python 3.11's holds one lock for all the instances of a class, so their threads would take turns.
    """

    def __init__(self, function: Callable[[Any], Result]) -> None:
        super().__init__(function)
        self.lock = nullcontext()


class _Budget(threading.local):
    """How many threads the current thread may use, and the events that cancel its work."""

    threads = 1
    stops: tuple[threading.Event, ...] = ()


class _Stopped(Exception):
    """Ends a worker whose result is no longer wanted."""


_budget = _Budget()


@cache
def _pool() -> ThreadPoolExecutor:
    """The workers of all callers. They start on demand and are kept."""
    workers = (os.cpu_count() or 1) + _SPARE_WORKERS
    return ThreadPoolExecutor(workers, "shrinkage", initializer=blas.limit_this_thread)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # A child has none of its parent's threads.


@contextmanager
def budget(n_jobs: int | None) -> Iterator[None]:
    """Let `each` use `n_jobs` threads. None takes as many as the caller allows BLAS, and -1 every core."""
    cores, before = usable_cores(), _budget.threads
    with blas.single_threaded() as allowed:
        if n_jobs is None:
            n_jobs = min([cores, *allowed])
        _budget.threads = n_jobs if n_jobs > 0 else max(1, cores + 1 + n_jobs)
        try:
            yield
        finally:
            _budget.threads = before


def checkpoint() -> None:
    """End this worker after Ctrl-C or a failure in another. Long loops call this."""
    if any(stop.is_set() for stop in _budget.stops):
        raise _Stopped


def each(
    function: Callable[[Item], Result], items: Sequence[Item], work: float = np.inf, most: int = 1 << 30
) -> list[Result]:
    """Return `function` of each item, in order, on up to `most` threads if `work` operations are worth it."""
    threads, stops = _budget.threads, _budget.stops
    count = min(threads, len(items), most) if work >= WORTH_A_THREAD else 1
    if count <= 1:
        checkpoint()
        return [function(item) for item in items]

    results: list[Any] = [None] * len(items)
    failures: list[BaseException] = []
    todo = deque(range(len(items)))
    stop = threading.Event()
    errors: Any = np.geterr()

    def drain() -> None:
        _budget.threads, _budget.stops = threads // count, (*stops, stop)
        try:
            with np.errstate(**errors):
                while (index := _pop(todo)) is not None:
                    checkpoint()
                    results[index] = function(items[index])
        except BaseException as failure:
            failures.append(failure)
            stop.set()

    # The caller works too, and waits only for workers that have begun. So a full pool cannot block it.
    try:
        helpers = _submit(drain, count - 1)
        drain()
        for helper in helpers:
            if not helper.cancel() and not any(
                isinstance(failure, KeyboardInterrupt) for failure in failures
            ):
                helper.result()
    finally:
        stop.set()
        _budget.threads, _budget.stops = threads, stops
    if failures:
        raise failures[0]
    return results


def add_up(function: Callable[[Item], Sequence[Array]], items: Sequence[Item], work: float) -> list[Array]:
    """Sums in float64 each of the arrays that `function` gives for each item, in `PIECES` parts at most."""

    return _totals(iter(each(lambda own: _totals(map(function, items[own])), pieces(len(items)), work)))


def _totals(parts: Iterator[Sequence[Array]]) -> list[Array]:
    totals = [np.asarray(first, np.float64) for first in next(parts)]
    for part in parts:
        for total, term in zip(totals, part, strict=True):
            total += term
    return totals


def _submit(task: Callable[[], None], copies: int) -> list[Future[None]]:
    """Queue copies of a task, or none if the main thread has ended and so closed the pool."""
    futures = []
    try:
        for _ in range(copies):
            futures.append(_pool().submit(task))
    except RuntimeError as error:
        if "shutdown" not in str(error):
            raise
    return futures


def _pop(todo: deque[int]) -> int | None:
    try:
        return todo.popleft()
    except IndexError:
        return None


def interruptible(function: Callable[[], Result], work: float) -> Result:
    """Run one long library call aside, because Python cannot take Ctrl-C while it is inside one."""
    if work < _WORTH_INTERRUPTING or threading.current_thread() is not threading.main_thread():
        return function()
    outcome: Future[Result] = Future()

    def run() -> None:
        try:
            blas.limit_this_thread()
            outcome.set_result(function())
        except BaseException as failure:
            outcome.set_exception(failure)

    # Not in the pool, whose workers Python waits for when it exits.
    threading.Thread(target=run, daemon=True).start()
    return outcome.result()


def pieces(length: int) -> list[slice]:
    """Split a length into `PIECES` near-equal consecutive slices, or into single items if it has fewer."""
    return _cut(length, max(1, min(length, PIECES)))


def slices(length: int, size: int) -> list[slice]:
    """Split a length into near-equal consecutive slices of at most `size` items."""
    return _cut(length, max(1, -(-length // max(size, 1))))


def _cut(length: int, count: int) -> list[slice]:
    return [slice(i * length // count, (i + 1) * length // count) for i in range(count)]
