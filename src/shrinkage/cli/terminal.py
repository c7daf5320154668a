"""What the commands say. Results go to standard output and all else to standard error."""

import json
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from shrinkage.text import printable


def tell(message: str) -> None:
    print(printable(message), file=sys.stderr)


def show(text: str) -> None:
    """A character that the terminal's encoding lacks is spelled out, not an error."""
    encoding = sys.stdout.encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding))


def show_json(values: dict[str, Any]) -> None:
    print(json.dumps(values, indent=2))


@contextmanager
def progress() -> Iterator[Callable[[int, int], None] | None]:
    """On a terminal, a bar that vanishes when the fit ends, and the function that moves it."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeElapsedColumn

    columns = "Fitting", BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar, _compile_notice():
        task = bar.add_task("", total=None)
        yield lambda done, planned: bar.update(task, completed=done, total=planned)


def _compile_notice() -> Any:
    """Numba raises its event only for code that is not in its cache."""
    from numba.core import event

    said = threading.Lock()  # Several threads may start compiling at once.

    class Listener(event.Listener):
        def on_start(self, _: Any) -> None:
            if said.acquire(blocking=False):
                tell("Compiling the solver for this machine. This takes some seconds, the first time only.")

        def on_end(self, _: Any) -> None: ...

    return event.install_listener("numba:compile", Listener())
