"""Keep BLAS to one thread while a fit runs, and leave the caller's limits as they were.

Some libraries keep one thread count for the process (OpenBLAS with its own threads). Others keep one for
each thread (OpenBLAS on OpenMP, and MKL under a recent threadpoolctl).
"""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple

from threadpoolctl import ThreadpoolController


class _Libraries(NamedTuple):
    shared: list[Any]
    per_thread: list[Any]


class _SharedLimit:
    """The limit on process-wide counts: the first caller in lowers them, and the last out restores them."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.callers = 0
        self.saved: list[int] = []

    def __enter__(self) -> list[int]:
        with self.lock:
            if not self.callers:
                self.saved = _lower(_libraries().shared)
            self.callers += 1
            return self.saved

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self.callers -= 1
            if not self.callers:
                _restore(_libraries().shared, self.saved)

    def unlock_in_child(self) -> None:
        self.lock = threading.Lock()


_shared_limit = _SharedLimit()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_shared_limit.unlock_in_child)


@contextmanager
def single_threaded() -> Iterator[list[int]]:
    """Run BLAS on one thread, and yield the thread counts that the caller had allowed its libraries."""
    with _shared_limit as shared:
        own = _lower(_libraries().per_thread)
        try:
            yield shared + own
        finally:
            _restore(_libraries().per_thread, own)


def limit_this_thread() -> None:
    """Run BLAS on one thread for good, in a worker thread that is started under `single_threaded`."""
    _lower(_libraries().per_thread)


def _lower(libraries: list[Any]) -> list[int]:
    """Set each library to one thread, and return the counts from before."""
    before = [library.get_num_threads() for library in libraries]
    _set_counts([(library, 1) for library, count in zip(libraries, before, strict=True) if count != 1])
    return before


def _restore(libraries: list[Any], before: list[int]) -> None:
    """Undo `_lower`."""
    _set_counts([(library, count) for library, count in zip(libraries, before, strict=True) if count != 1])


def _set_counts(changes: list[tuple[Any, int]]) -> None:
    if not changes:
        return
    # Since threadpoolctl 3.8, a thread that sets OpenBLAS's count shuts all others out until it leaves a
    # `with` block of limits. This one limits nothing, so leaving it restores nothing.
    with _no_libraries().limit(limits=None):
        for library, count in changes:
            library.set_num_threads(count)


@cache
def _controller() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  SciPy's BLAS must be loaded to be found.

    return ThreadpoolController().select(user_api="blas")


@cache
def _no_libraries() -> ThreadpoolController:
    return _controller().select(user_api=[])


@cache
def _libraries() -> _Libraries:
    """Sort the libraries by whether another thread sees a count that this one has lowered."""
    # One that was built without threads, as SCS's is, always reports 1, which is no wish of the caller's.
    libraries = [
        each for each in _controller().lib_controllers if getattr(each, "threading_layer", "") != "disabled"
    ]
    elsewhere: list[int] = []
    before = _lower(libraries)
    try:
        here = [library.get_num_threads() for library in libraries]
        reader = threading.Thread(
            target=elsewhere.extend, args=[(each.get_num_threads() for each in libraries)]
        )
        reader.start()
        reader.join()
    finally:
        _restore(libraries, before)
    found = _Libraries(shared=[], per_thread=[])
    for library, count_here, count_elsewhere in zip(libraries, here, elsewhere, strict=True):
        (found.shared if count_here == count_elsewhere else found.per_thread).append(library)
    return found
