"""The `shrinkage` command, also as `python -m shrinkage`."""

import faulthandler
import gc
import os
import sys


def run() -> None:
    """Run the command that the process was started with, and exit with its status."""
    # The libraries make a million objects that live to the end. Searching them for garbage, while they
    # load and again at exit, would take a quarter of a small fit's time.
    gc.set_threshold(1_000_000)
    if sys.stderr and not os.environ.get("SHRINKAGE_TRACEBACK"):
        _mute_native_messages()
    from shrinkage.cli import INTERRUPTED, main

    status = main()
    if status == INTERRUPTED:
        os._exit(status)  # Python would wait for any worker that is inside a long library call.
    gc.freeze()
    sys.exit(status)


def _mute_native_messages() -> None:
    """Discard what libraries write to descriptor 2, where Polars puts a backtrace for some damaged files."""
    sys.stderr = sys.__stderr__ = os.fdopen(  # type: ignore[misc]
        os.dup(2), "w", buffering=1, encoding=sys.stderr.encoding, errors="backslashreplace"
    )
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    faulthandler.enable(sys.stderr, all_threads=False)  # A crash must still say so.


if __name__ == "__main__":
    run()
