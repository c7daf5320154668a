"""The options that `shrinkage fit` was given, so that its report can name them."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from shrinkage.report.refitting import Invocation

# These say nothing of the model, and an address may hold a password.
_NOT_SHOWN = ("file", "json", "scheduler")


def invocation(context: Any) -> "Invocation":
    """From Typer's context of the running command."""
    from shrinkage.report.refitting import Invocation

    values = context.params
    options = tuple(
        (own.name, tuple(_words(own, values[own.name])))
        for own in context.command.params
        if own.name not in _NOT_SHOWN and context.get_parameter_source(own.name).name == "COMMANDLINE"
    )
    return Invocation(values["file"], options, values["out"] and Path(values["out"]))


def _words(option: Any, value: Any) -> list[str]:
    if option.is_flag:
        return (option.opts if value else option.secondary_opts)[:1]
    name, texts = option.opts[0], map(str, value if option.multiple else [value])
    return [word for text in texts for word in ([f"{name}={text}"] if text.startswith("-") else [name, text])]
