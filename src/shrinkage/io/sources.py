"""The ways into any source of rows: pass by pass, or whole, and how large it would be in memory."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from shrinkage.columns import arrays
from shrinkage.columns.target import check_same_index
from shrinkage.devices import Device, on_device, to_host
from shrinkage.errors import InputError
from shrinkage.io import large
from shrinkage.io.backends import Backend, Cluster, Watch
from shrinkage.io.columnar import reading_columnar, scan_columnar, shape_of
from shrinkage.io.files import read_files
from shrinkage.io.folders import is_pipe, open_files
from shrinkage.io.formats import Format, InputFile
from shrinkage.io.large import is_lazy_frame, library_of
from shrinkage.io.options import ReadOptions
from shrinkage.io.pieces import LazyPiece, MemoryPiece, TextPiece, pieces_of, reads_in_pieces, running_query
from shrinkage.io.separators import SEPARATORS

_FLOAT_BYTES = 8
_TEXT_GROWTH = 2  # Reading text whole holds it and its table at once.
_PACKED_GROWTH = 4  # Of a workbook or a Feather file, which are compressed inside.


@dataclass(frozen=True)
class Files:
    """A path, folder or glob, or "-" for standard input, with what only the command can say about it.

    Attributes:
        on_cluster: Whether the active Dask client's workers read the files.
        streams: Whether they have already been found to be for streaming.
    """

    source: str | os.PathLike[str]
    options: ReadOptions = field(default_factory=ReadOptions)
    on_cluster: bool = False
    watch: Watch | None = None
    streams: bool = False


def open_source(
    X: Any, beside: Mapping[str, Any], as_text: Sequence[str] = (), device: Device | None = None
) -> Backend:
    """Open a source for passes over its chunks.

    Args:
        beside: What goes with each row, by the name of its argument: values, or the name of a column.
        as_text: Columns of text files that stay as written.
    """
    X = _resolved(X)
    names, values = _names_and_values(X, beside)
    if library_of(X) == "dask":
        from shrinkage.io.dask_pieces import open_dask

        return open_dask(_checked_dask(X), values)
    if is_lazy_frame(X):
        return Backend([LazyPiece(X)])
    if not isinstance(X, Files):
        may_change = isinstance(X, np.memmap)
        return Backend([MemoryPiece(_checked(X, values), values, "X", device, may_change)])
    if is_pipe(X.source):
        raise InputError("A pipe can be read only once, so it cannot be streamed. Save it as a file first.")
    options = _options_of(X, names, as_text)
    pieces = [
        piece for part in open_files(X.source, options) for piece in pieces_of(part, options, X.on_cluster)
    ]
    if not pieces:
        raise InputError(f"{os.fspath(X.source)!r} has no rows. Check how it was exported.")
    lengths = None if any(piece.rows is None for piece in pieces) else [piece.rows or 0 for piece in pieces]
    rows = None if lengths is None else sum(lengths)
    if X.on_cluster:
        return Cluster(pieces, X.watch, rows=rows, lengths=lengths)
    return Backend(pieces, X.watch, rows=rows)


def read_whole(X: Any, beside: Mapping[str, Any], as_text: Sequence[str] = ()) -> tuple[Any, dict[str, Any]]:
    """Read a source into memory, with the rows and columns that `open_source` gives.

    Returns a table, an array or a `SparseTable`; and `beside`, with its values in memory too.
    """
    X = _resolved(X)
    names, values = _names_and_values(X, beside)
    if library_of(X) == "dask":
        from shrinkage.io.dask_pieces import compute_dask

        X, values = compute_dask(_checked_dask(X), values)
    elif isinstance(X, Files):
        X = read_files(X.source, _options_of(X, names, as_text))
    elif is_lazy_frame(X):
        with running_query():
            X = X.collect()
    else:
        X, values = _in_memory(X), {role: _in_memory(given) for role, given in values.items()}
    return X, {**beside, **values}


def can_stream(X: Any, only_if_large: bool = False) -> bool:
    """Whether `open_source` takes it. Pipes, workbooks, svmlight and sparse matrices are only read whole."""
    X = _resolved(X)
    if not isinstance(X, Files):
        return not arrays.is_sparse(X) and (not only_if_large or large.too_large(size_in_memory(X) or 0))
    if X.streams or is_pipe(X.source):
        return X.streams
    files = [part.file for part in open_files(X.source, X.options)]
    if only_if_large and not large.too_large(sum(_size_of(file, X.options) for file in files)):
        return False
    return all(reads_in_pieces(file, X.options) for file in files)


def size_in_memory(X: Any) -> float | None:
    """Estimate the bytes that a source takes as float64 features. None if only reading it would tell."""
    X = _resolved(X)
    if isinstance(X, Files):
        if is_pipe(X.source):
            return None
        return sum(_size_of(part.file, X.options) for part in open_files(X.source, X.options))
    if is_lazy_frame(X) or (library_of(X) == "dask" and not hasattr(X, "chunks")):
        return None
    cells = X.nnz if arrays.is_sparse(X) else math.prod(X.shape if hasattr(X, "shape") else np.shape(X))
    return None if math.isnan(cells) else float(_FLOAT_BYTES * cells)


def keep_as_text(backend: Backend, columns: Sequence[str]) -> bool:
    """Make text files leave these columns as written from now on. False if a piece has types of its own."""
    if not all(isinstance(piece, TextPiece) for piece in backend.pieces):
        return False
    backend.reopen(
        [
            replace(piece, options=replace(piece.options, as_text=[*piece.options.as_text, *columns]))
            for piece in backend.pieces
        ]
    )
    return True


def _resolved(X: Any) -> Any:
    """The source with a path made into `Files`, or into a memory map if it is of a .npy file."""
    if isinstance(X, str | os.PathLike):
        X = Files(X)
    if not (isinstance(X, Files) and os.fspath(X.source).lower().endswith(".npy")):
        return X
    try:
        return np.load(Path(X.source), mmap_mode="r")
    except (OSError, ValueError, EOFError) as error:
        raise InputError(
            f"{os.fspath(X.source)!r} cannot be read as an array ({error}). Check or save it again."
        ) from None


def _names_and_values(X: Any, beside: Mapping[str, Any]) -> tuple[list[str], dict[str, Any]]:
    """Split `beside` into the columns that it names and the values that it gives."""
    names = [given for given in beside.values() if isinstance(given, str)]
    values = {role: given for role, given in beside.items() if not isinstance(given, str)}
    if values and (isinstance(X, Files) or is_lazy_frame(X)):
        raise InputError(
            f"{next(iter(values))} must be the name of a column when X is a file or a LazyFrame, "
            "so that it is read with its rows. Put it in the table and pass its name."
        )
    return names, values


def _options_of(files: Files, names: Sequence[str], as_text: Sequence[str]) -> ReadOptions:
    own = files.options
    return replace(own, expected=[*own.expected, *names], as_text=[*own.as_text, *as_text])


def _size_of(file: InputFile, options: ReadOptions) -> float:
    if file.format is Format.TEXT:
        cells = sum(file.top.count(mark.encode()) for mark in f"{SEPARATORS}\n")
        return file.expanded_bytes * max(_TEXT_GROWTH, _FLOAT_BYTES * cells / max(len(file.top), 1))
    if not reads_in_pieces(file, options):
        return _PACKED_GROWTH * file.expanded_bytes
    with reading_columnar(file):
        return float(max(_FLOAT_BYTES * math.prod(shape_of(scan_columnar(file, options))), file.stored_bytes))


def _in_memory(values: Any) -> Any:
    if on_device(values):
        return to_host(values)
    return values.compute() if library_of(values) == "dask" else values


def _checked(X: Any, values: Mapping[str, Any]) -> Any:
    if arrays.is_sparse(X):
        raise InputError("A sparse X is fitted on the CPU, in memory. Leave device out.")
    if arrays.is_table(X):
        for role, given in values.items():
            check_same_index(X, given, role)
        return X
    return _two_dimensional(X) if on_device(X) or isinstance(X, np.memmap) else arrays.as_features(X)


def _checked_dask(X: Any) -> Any:
    return X if hasattr(X, "columns") else _two_dimensional(X)


def _two_dimensional(X: Any) -> Any:
    if X.ndim != 2 or X.shape[1] == 0:
        raise InputError(f"X must have rows and columns, but its shape is {X.shape}. Reshape your data.")
    return X
