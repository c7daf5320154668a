"""From a path, a folder or a glob to its files in order, with the columns that their folders' names hold."""

import glob
import os
import re
import sys
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from urllib.parse import unquote

import polars as pl

from shrinkage.errors import InputError, did_you_mean
from shrinkage.forking import require_working_polars
from shrinkage.io.formats import InputFile, unreadable
from shrinkage.io.options import ReadOptions
from shrinkage.io.tidy import Tidier

PathName = str | os.PathLike[str]

_TABLE = re.compile(r"\.(?:parquet|parq|pq|part|[ct]sv(?:\.(?:gz|bz2|xz|zst|zip))?)$", re.IGNORECASE)
_WILDCARD = re.compile(r"[*?[]")
_PARTITION = re.compile(r"([^=]+)=(.*)")
_NO_PARTITION_VALUE = "__HIVE_DEFAULT_PARTITION__"
# These formats keep deleted and replaced rows on disk, and only their log says which files are live.
_VERSIONED_TABLES = {
    "a Delta table": ("_delta_log", "polars.scan_delta(path)"),
    "an Iceberg table": ("metadata/*.metadata.json", "polars.scan_iceberg(path)"),
    "a Hudi table": (".hoodie", "a dataframe of its live rows"),
}


@dataclass(frozen=True)
class TableFile:
    """One file of a table. `partition` has one row: the values that folders such as year=2024 give it."""

    file: InputFile
    partition: pl.DataFrame | None = None

    def with_partition(self, table: pl.DataFrame) -> pl.DataFrame:
        if self.partition is None:
            return table
        absent = [column for column in self.partition if column.name not in table.columns]
        return table.hstack([column.new_from_index(0, table.height) for column in absent])


def is_pipe(source: PathName) -> bool:
    """Whether the source can be read only once."""
    path = Path(source)
    return os.fspath(source) == "-" or (os.path.exists(path) and not (path.is_file() or path.is_dir()))


def open_files(source: PathName, options: ReadOptions) -> list[TableFile]:
    """The files of a source. A pipe is read to its end."""
    require_working_polars()
    if os.fspath(source) == "-":
        return [TableFile(InputFile("Standard input", sys.stdin.buffer.read()))]
    if is_pipe(source):
        name = repr(os.fspath(source))
        try:
            return [TableFile(InputFile(name, Path(source).read_bytes()))]
        except OSError as error:
            raise unreadable(name, error) from error
    paths = find_files(source)
    files = [InputFile(repr(str(path)), path.absolute()) for path in paths]
    partitions = _partitions(paths, _root_of(source), options)
    return [
        TableFile(file, None if partitions is None else partitions.slice(at, 1))
        for at, file in enumerate(files)
    ]


def find_files(source: PathName) -> list[Path]:
    """A file, the tables in a folder and below it, or what a glob matches, with part.2 before part.10."""
    path, name = Path(source), os.fspath(source)
    if os.path.isfile(path):
        return [path]
    if os.path.isdir(path):
        matches = [path]
    elif _WILDCARD.search(name):
        matches = [Path(match) for match in glob.glob(name, recursive=True)]
    else:
        try:
            path.stat()
        except PermissionError as error:
            raise unreadable(repr(name), error) from error
        except OSError:
            pass
        hint = did_you_mean(path.name, (other.name for other in path.parent.glob("*"))) or " Check the path."
        raise InputError(f"There is no file {name!r}.{hint}")

    found = {match for match in matches if match.is_file()}
    # A recursive glob matches the folders as well as the files that it means.
    for folder in [] if found and "**" in name else filter(Path.is_dir, matches):
        found.update(file for file in folder.rglob("*") if _TABLE.search(file.name) and file.is_file())
    root = _root_of(source)
    files = [file for file in found if not any(map(_is_bookkeeping, file.relative_to(root).parts))]
    _refuse_versioned({root.absolute(), *(file.absolute().parent for file in files)})
    if not files:
        remedy = (
            "It has no Parquet or CSV file. Name the files with a glob." if matches else "Check the path."
        )
        raise InputError(f"There is no table at {name!r}. {remedy}")
    return sorted(files, key=_natural_order)


def _root_of(source: PathName) -> Path:
    """The folder below which the source's files lie."""
    path = Path(source)
    if path.exists():
        return path if path.is_dir() else path.parent
    return Path(*takewhile(lambda part: not _WILDCARD.search(part), path.parts))


def _is_bookkeeping(part: str) -> bool:
    """Whether Spark and others would skip a file or folder of this name."""
    return part.startswith((".", "_")) and part != ".." and not _PARTITION.fullmatch(part)


def _natural_order(path: Path) -> tuple[list[list[str | int]], str]:
    parts = [re.split(r"([0-9]+)", part) for part in path.parts]
    # Splitting puts the numbers at the odd positions.
    return [[int(run) if at % 2 else run for at, run in enumerate(runs)] for runs in parts], str(path)


def _refuse_versioned(folders: set[Path]) -> None:
    above = {parent for folder in folders for parent in _table_folders(folder)}
    for folder in sorted(above):
        for nature, (marker, remedy) in _VERSIONED_TABLES.items():
            if glob.glob(marker, root_dir=folder):
                raise InputError(
                    f"{str(folder)!r} is {nature}, whose files include rows that were deleted or replaced. "
                    f"In Python pass {remedy}, or export the table as Parquet."
                )


def _table_folders(folder: Path) -> list[Path]:
    """The folder, and those above it of which it is a partition or, as Iceberg has it, the data."""
    is_inner = _PARTITION.fullmatch(folder.name) or folder.name == "data"
    return [folder, *_table_folders(folder.parent)] if is_inner else [folder]


def _partitions(paths: list[Path], root: Path, options: ReadOptions) -> pl.DataFrame | None:
    """A row for each file, with a typed column for each key in the names of its folders.

    A key at or above `root` is the same for every file, and counts only if `options` names it.
    """
    shared = {key: value for key, value in _keys_in(root.absolute()).items() if options.names_column(key)}
    rows = [shared | _keys_in(path.parent.relative_to(root)) for path in paths]
    if not (keys := list(dict.fromkeys(key for row in rows for key in row))):
        return None
    cells = [pl.Series(str(at), [row.get(key) for row in rows], pl.String) for at, key in enumerate(keys)]
    return Tidier(keys, repr(str(root)), ",", ReadOptions(as_text=options.as_text)).with_types(
        pl.DataFrame(cells)
    )


def _keys_in(folder: Path) -> dict[str, str | None]:
    pairs = (found.groups() for part in folder.parts if (found := _PARTITION.fullmatch(part)))
    return {
        unquote(key): None if value in ("", _NO_PARTITION_VALUE) else unquote(value) for key, value in pairs
    }
