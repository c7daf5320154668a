"""The `shrinkage` command, also as `python -m shrinkage`."""

import gc
import sys


def run() -> None:
    # The libraries make a million objects that live to the end. Searching them for garbage, while they
    # load and again at exit, would take a quarter of a small fit's time.
    gc.set_threshold(1_000_000)
    from shrinkage.cli import main

    status = main()
    gc.freeze()
    sys.exit(status)


if __name__ == "__main__":
    run()
