"""The guard against Polars in a forked process, where it waits for ever for its parent's threads."""

import os
import threading
from contextlib import suppress
from functools import cache
from pathlib import Path

from shrinkage.errors import InputError

_IMPORTED_BY = os.getpid()
# The trial query takes about a millisecond where Polars works.
_PATIENCE_SECONDS = 3.0
# Linux's PF_FORKNOEXEC, and the place of the flags among the fields that follow a process's name.
_FORKED_FLAG, _FLAGS_FIELD = 0x40, 6


def require_working_polars() -> None:
    """Raise if Polars' threads were lost in a fork. Call this before giving Polars any work."""
    if not _polars_answered(os.getpid()).is_set():
        raise InputError(
            "Tables cannot be read in this process: it was forked from one that had used Polars, whose "
            "threads do not survive a fork. Start workers with multiprocessing.get_context('spawn') or "
            "joblib's default backend, or fork before the first table is read."
        )


@cache
def _polars_answered(process: int) -> threading.Event:
    """Try a small query aside, once in each forked process. The event is set if it ends, however late."""
    answered = threading.Event()
    if process == _IMPORTED_BY and not _was_forked_before_import():
        answered.set()
        return answered
    import polars as pl

    def query() -> None:
        try:
            pl.read_csv(b"a,b\nx,y\n").select(pl.all().str.strip_chars())
        finally:
            answered.set()

    threading.Thread(target=query, daemon=True).start()
    answered.wait(_PATIENCE_SECONDS)
    return answered


def _was_forked_before_import() -> bool:
    with suppress(OSError):
        fields = Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()
        return bool(int(fields[_FLAGS_FIELD]) & _FORKED_FLAG)
    return False
