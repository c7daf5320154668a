"""The files that commands write: never over an input, and never in part."""

import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from shrinkage.cli import terminal
from shrinkage.errors import InputError
from shrinkage.io.atomic import write_together
from shrinkage.io.results_folder import MODEL, REPORT

if TYPE_CHECKING:
    from shrinkage.model.model import Model


def refuse_overwriting(out: Path, *inputs: str | Path) -> None:
    """Raise if `out` is one of the input files, under any name."""
    for source in inputs:
        with suppress(OSError):  # What does not exist is not overwritten.
            read = os.fstat(sys.stdin.fileno()) if source == "-" else os.stat(source)
            if out.is_file() and os.path.samestat(out.stat(), read):
                raise InputError(f"--out would overwrite the input file {str(out)!r}. Choose another place.")


def check_folder(out: Path | None, *inputs: str) -> None:
    """Raise if the results could not be written in `out`. This comes before the fit, which may be long."""
    if out is None:
        return
    existing = next(path for path in (out, *out.parents) if path.exists())
    if not existing.is_dir():
        raise InputError(f"--out needs a folder, but {str(existing)!r} is a file. Choose another place.")
    if not os.access(existing, os.W_OK):
        raise InputError(f"--out may not write in {str(existing)!r}. Choose another folder.")
    for name in (MODEL, REPORT):
        refuse_overwriting(out / name, *inputs)


def deliver(
    model: "Model",
    out: Path | None,
    as_json: bool,
    diagnosis: Any = None,
    inferred: Any = None,
    invocation: Any = None,
) -> None:
    """Write the files and then print the summary, so that a closed pipe does not lose them."""
    from shrinkage.analysis.diagnosis import account
    from shrinkage.report.summary import Summary

    summary = Summary(model)
    if out is not None:
        from shrinkage.model.saving import model_text
        from shrinkage.report.page import render

        page = render(model, diagnosis, invocation, inferred)
        _write_folder(out, {out / REPORT: page, out / MODEL: model_text(model)})
    if as_json:
        beside = {"diagnosis": diagnosis, "inference": inferred}
        terminal.show_json(summary.to_dict() | {key: own.to_dict() for key, own in beside.items() if own})
    else:
        wrote = None if out is None else f"Wrote {out / MODEL} and {out / REPORT}."
        found = diagnosis and account.describe(diagnosis, for_command=True)
        terminal.show("\n\n".join(str(part) for part in (summary, inferred, found, wrote) if part))


def _write_folder(out: Path, texts: dict[Path, str]) -> None:
    """Leaves no new folder behind if the files cannot be written."""
    new_folders = [path for path in (out, *out.parents) if not path.exists()]
    try:
        out.mkdir(parents=True, exist_ok=True)
        write_together(texts)
    except BaseException:
        for folder in new_folders:
            with suppress(OSError):
                folder.rmdir()
        raise
