"""`fit` and `predict` on files that are read a block at a time."""

import os
import shutil
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from operator import add
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

from shrinkage.errors import DataWarning, InputError
from shrinkage.io.folders import find_files, open_files
from shrinkage.io.large import too_large
from shrinkage.io.options import ReadOptions
from shrinkage.io.pieces import Chunk, blaming, pieces_of
from shrinkage.io.sources import can_stream, size_in_memory

if TYPE_CHECKING:
    from shrinkage.arrays import Array
    from shrinkage.io.backends import Watch
    from shrinkage.io.sources import Files
    from shrinkage.model.model import Model


def is_wanted(given: Mapping[str, Any]) -> bool:
    """Whether the command streams: when asked to, for several files, or for one that is too large."""
    file, asked = (
        given["file"],
        given["stream"] or given.get("scheduler") or given.get("device", "cpu") != "cpu",
    )
    path = Path(file)
    several = path.is_dir() or (not path.exists() and any(mark in file for mark in "*?["))
    if file == "-" or (path.exists() and not (path.is_file() or several)):
        if asked:
            raise InputError(
                "A pipe can be read only once, so it cannot be streamed. Save it as a file first."
            )
        return False
    if given["stream"] is False:
        if asked or several:
            raise InputError("A folder, a glob, --scheduler and --device all stream. Leave out --no-stream.")
        return False
    return bool(asked or several or (os.access(path, os.R_OK) and _is_large(path)))


def _is_large(path: Path) -> bool:
    return can_stream(path) and too_large(size_in_memory(path) or 0)


def _read_options(given: Mapping[str, Any], expected: Any, as_text: Any) -> ReadOptions:
    separator = "\t" if given["separator"] in (r"\t", "tab") else given["separator"]
    names = [name for name in expected if name]
    return ReadOptions(
        names, as_text, separator, given["decimal"], given["day_first"], None, given["encoding"]
    )


@contextmanager
def _progress() -> Iterator["Watch | None"]:
    """On a terminal, the pass and its rows, which vanish at the end."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TimeElapsedColumn

    columns = "Pass {task.fields[number]}", BarColumn(), "{task.completed:,} rows", TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("", total=None, number=1)
        # Never quite complete, or the clock would stop after the first pass.
        yield lambda number, rows, total: bar.update(
            task, completed=rows, total=total and total + 1, number=number
        )


@contextmanager
def _connected(address: str | None) -> Iterator[None]:
    if address is None:
        yield
        return
    try:
        from distributed import Client
    except ImportError:
        raise InputError("--scheduler needs Dask. Install it with pip install 'dask[distributed]'.") from None
    try:
        client = Client(address)
    except (OSError, ValueError) as error:
        raise InputError(
            f"There is no Dask scheduler at {address!r} ({error}). Check that address."
        ) from None
    with client:
        yield


def fit(given: Mapping[str, Any], settings: dict[str, Any]) -> "Model":
    """`given` is the command's arguments, and `settings` the fields of `ModelSpec` that they name."""
    from shrinkage.api import streamed
    from shrinkage.api.survey import shape_of
    from shrinkage.cli import training
    from shrinkage.columns.names import find_column, list_names
    from shrinkage.io.sources import Files, open_source
    from shrinkage.spec.model_spec import ModelSpec
    from shrinkage.targets.rows import Observations

    if given.get("diagnose"):
        raise InputError(
            "--diagnose needs the rows in memory. Leave it out, or run it on a sample of the file."
        )
    cv = training._without_column(given["folds"] or "10")
    given = {**given, "folds": given["folds"] if cv is None else None}
    options = _read_options(
        given, [given[role] for role in training.ROLES], training._spellings(given["categorical"])
    )
    files = Files(given["file"], options)
    columns = list(open_source(files, {}).first(shape_of)[0] or ())
    if given["target"] is None:
        raise InputError(f"Name the column to predict with --target: one of {list_names(columns)}.")
    if len(training._listed(columns, [given["target"]])) > 1:
        raise InputError("Several targets need the rows in memory. Use --no-stream, or fit each alone.")
    roles = {role: find_column(columns, given[role]) for role in training.ROLES if given[role] is not None}
    lists = {option: training._listed(columns, given.get(option)) for option in training.LISTS}
    training._refuse_clashes(roles, lists)
    settings = settings | {option: names or None for option, names in lists.items()}
    settings["penalty_factor"] = dict.fromkeys(lists["unpenalised"], 0.0) or None
    settings["cv"] = roles["folds"] if cv is None else cv

    with _connected(given["scheduler"]), _progress() as watch:
        files = replace(files, drop=lists["drop"], on_cluster=given["scheduler"] is not None, watch=watch)
        rows = Observations(files, *map(roles.get, ("target", "weight", "offset", "group")))
        if given["family"] == "auto":
            streamed.check_supported(rows, ModelSpec.pick(settings | {"family": "gaussian"}))
            settings["family"] = training._family(
                given, _known_targets(files, roles["target"], given["decimal"])
            )
        chosen = ModelSpec.pick(settings)
        return replace(streamed.fit_model(rows, chosen), settings=chosen.remembered())


def _known_targets(files: "Files", target: str, decimal: str | None) -> "Array":
    """Enough of the target's values to tell classes from numbers. Only two or fewer need a pass."""
    import numpy as np

    from shrinkage.columns.target import read_target
    from shrinkage.io.sources import open_source

    def few(chunk: Chunk, _: int = 0) -> list[Any]:
        if target not in chunk.X.columns:
            return []
        with blaming(chunk.source, chunk.first_row):
            found = read_target(chunk.X[target], target, "auto", decimal)
        return np.unique(found.values[~found.missing])[:3].tolist()

    backend = open_source(files, {})
    values = backend.first(few)
    if len(values) < 3 and not any(isinstance(value, str | bool) for value in values):
        values = backend.run(few, add) or []
    return np.array(values)


def predict(model: "Model", given: Mapping[str, Any], to_csv: Callable[["Array"], str]) -> None:
    """Nothing is written until the last row has been read, so a damaged file leaves no partial output."""
    from shrinkage.cli import outcomes
    from shrinkage.cli.outputs import refuse_overwriting

    if model.first_index is not None:
        raise InputError(
            "This model was fitted on an svmlight file, which cannot be streamed. Split the file."
        )
    outcomes.check_offset(model, given)
    paths, encoding = find_files(given["file"]), model.encoding
    if given["out"] is not None:
        refuse_overwriting(given["out"], *paths)
    options = _read_options(given, *((encoding.needed, encoding.categories) if encoding else ((), ())))
    chunks = (
        chunk
        for part in open_files(given["file"], options)
        for piece in pieces_of(part, options)
        for chunk in piece.chunks()
    )
    rows = 0
    with (
        _spooled(given["out"]) as spool,
        _progress() as watch,
        warnings.catch_warnings(record=True) as caught,
    ):
        for chunk in chunks:
            with blaming(chunk.source, chunk.first_row):
                source, is_exposure = outcomes.offset_source(chunk.X.columns, given, model.offset_column)
                own = outcomes.offset_of(chunk.X, source, is_exposure, given["decimal"])
                text = to_csv(
                    model.linear_predictor(
                        chunk.X if encoding or source is None else chunk.X.drop(source), own
                    )
                )
            if not rows:
                header = to_csv(model.intercept[None][:0])
                spool.write(header.encode())
            spool.write(text.removeprefix(header).encode())
            rows += len(chunk)
            if watch:
                watch(1, rows, None)
        if not rows:
            raise InputError(f"{given['file']!r} has no rows. Check how it was exported.")
    if caught:
        more = f" The same holds in {len(caught) - 1:,} more parts of the data." * (len(caught) > 1)
        warnings.warn(f"{caught[0].message}{more}", DataWarning, stacklevel=2)


@contextmanager
def _spooled(out: Path | None) -> Iterator[BinaryIO]:
    """A file to write in. It takes the place of `out`, or goes to standard output, if all goes well."""
    is_file = out is not None and (out.is_file() or not out.exists())
    with tempfile.TemporaryDirectory(
        prefix=".shrinkage-", dir=out.resolve().parent if out and is_file else None
    ) as folder:
        draft = Path(folder, "draft")
        with draft.open("wb") as spool:
            yield spool
        if out and is_file:
            if out.exists():
                shutil.copymode(out, draft)
            draft.replace(out.resolve())
            return
        with draft.open("rb") as spool, out.open("wb") if out else nullcontext(sys.stdout.buffer) as target:
            shutil.copyfileobj(spool, target)
