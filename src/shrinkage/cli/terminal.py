"""What the commands say. Results go to standard output and all else to standard error."""

import json
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

from shrinkage.text import printable


def tell(message: str) -> None:
    print(printable(message), file=sys.stderr)


def show(text: str) -> None:
    """Prints a result. A character that the terminal's encoding lacks is spelled out."""
    encoding = sys.stdout.encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding))


def show_json(values: dict[str, Any]) -> None:
    print(json.dumps(values, indent=2))


class ProgressBar:
    """Shows how far the fits have come, or, until they are counted, how far a pass over the data has."""

    def __init__(self, bar: Any) -> None:
        self.bar, self.task = bar, bar.add_task("Working", total=None)
        self._counts_fits, self._pass = False, ""

    def fits(self, done: int, planned: int) -> None:
        self._counts_fits = True
        self._update(description=f"Fitting{self._pass}", completed=done, total=planned)

    def rows(self, number: int, rows: int, total: int | None) -> None:
        self._pass = f": pass {number}, {rows:,} rows"
        if self._counts_fits:
            self._update(description=f"Fitting{self._pass}")
        else:
            self._update(description=f"Pass {number}, {rows:,} rows", completed=rows, total=total)

    def _update(self, **changes: Any) -> None:
        self.bar.update(self.task, **changes)
        self.bar.tasks[0].finished_time = None  # Or the clock would stop when the bar is first full.


@contextmanager
def progress(compiles: bool = True) -> Iterator[ProgressBar | None]:
    """On a terminal, a bar that vanishes when the work ends."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeElapsedColumn

    columns = "{task.description}", BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    bar = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
    with bar, _compile_notice() if compiles else nullcontext():
        yield ProgressBar(bar)


def _compile_notice() -> Any:
    """Says once that Numba is compiling. It raises its event only for code that is not in its cache."""
    from numba.core import event

    said = threading.Lock()  # Several threads may start compiling at once.

    class Listener(event.Listener):
        def on_start(self, _: Any) -> None:
            if said.acquire(blocking=False):
                tell("Compiling the solver for this machine. This takes some seconds, the first time only.")

        def on_end(self, _: Any) -> None: ...

    return event.install_listener("numba:compile", Listener())
