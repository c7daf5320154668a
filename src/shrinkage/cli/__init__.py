"""The command line. Each command imports what it needs when it runs, so that `--help` is instant."""

import os
import sys
import warnings
from collections.abc import Sequence
from contextlib import redirect_stdout
from typing import Annotated, Any

import typer

from shrinkage import __version__
from shrinkage.cli.demo import demo
from shrinkage.cli.evaluate import evaluate
from shrinkage.cli.export import export
from shrinkage.cli.fit import fit
from shrinkage.cli.predict import predict
from shrinkage.cli.sections import Sectioned
from shrinkage.cli.select import select
from shrinkage.cli.terminal import tell
from shrinkage.errors import InputError
from shrinkage.io.atomic import STANDARD_OUTPUT, NamedStream

COMMANDS = (fit, predict, evaluate, export, select, demo)
INTERRUPTED, BROKEN_PIPE = 130, 141  # What a shell reports for those signals.


def overview(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Readable models of a table, linear or additive, with their freedom chosen on held-out rows."""
    if version or context.invoked_subcommand is None:
        print(f"shrinkage {__version__}" if version else context.get_help())
        raise typer.Exit


def _run(arguments: Sequence[str] | None) -> int:
    app = typer.Typer(add_completion=False, rich_markup_mode=None)
    app.callback(invoke_without_command=True, context_settings={"help_option_names": ["-h", "--help"]})(
        overview
    )
    # Building a command's options takes milliseconds, so the others are built only to be listed.
    first = list(sys.argv[1:] if arguments is None else arguments)[:1]
    for command in [command for command in COMMANDS if [command.__name__] == first] or COMMANDS:
        app.command(cls=Sectioned if command is fit else None)(command)
    output: Any = NamedStream(sys.stdout, STANDARD_OUTPUT)
    with warnings.catch_warnings(), redirect_stdout(output):
        warnings.showwarning = lambda message, *_, **__: tell(f"Warning: {message}")
        try:
            # On Windows Typer would expand globs, ~ and $NAME in every argument, column names included.
            status = typer.main.get_command(app).main(
                arguments, "shrinkage", standalone_mode=False, windows_expand_args=False
            )
        except SystemExit as stop:  # Typer turns any broken pipe, a socket's too, into a silent exit.
            raise stop.__context__ or stop from None
        sys.stdout.flush()
    return status or 0


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status. A failure is one line on standard error."""
    try:
        return _run(arguments)
    except KeyboardInterrupt:
        return INTERRUPTED
    except typer.TyperException as error:
        tell(f"Error: {error.format_message()} See --help.")
        return 2
    except Exception as error:
        if isinstance(error, OSError) and error.filename == STANDARD_OUTPUT:
            _discard_output()
        if isinstance(error, BrokenPipeError) and error.filename is not None:
            return BROKEN_PIPE
        if os.environ.get("SHRINKAGE_TRACEBACK"):
            raise
        tell(f"Error: {_explain(error)}")
        return 1


def _explain(error: Exception) -> str:
    if isinstance(error, InputError):
        return str(error)
    if isinstance(error, OSError) and error.filename is not None:
        place = "standard output" if error.filename == STANDARD_OUTPUT else repr(str(error.filename))
        causes = "" if isinstance(error, FileNotFoundError) else ", its permissions and the free space"
        return f"Cannot use {place}: {error.strerror}. Check the path{causes}."
    if isinstance(error, MemoryError):
        return "There is not enough memory for this table. Use fewer rows, or --drop some columns."
    kind, cause = type(error).__name__, str(error).partition("\n")[0]
    if isinstance(error, OSError):
        return f"The system reported: {cause}. Set SHRINKAGE_TRACEBACK=1 to see where."
    return f"An unexpected {kind}: {cause}. Set SHRINKAGE_TRACEBACK=1 to see where, and report it."


def _discard_output() -> None:
    """Drop what standard output still holds, or Python would try to flush it again at exit and complain."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
