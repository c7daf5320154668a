"""From a file, a lazy table or an array to pieces of rows, and the back end that reads them."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from shrinkage.columns import arrays
from shrinkage.columns.frames import take_rows
from shrinkage.devices import Device, on_device, to_host
from shrinkage.errors import InputError
from shrinkage.io.backends import Backend, Cluster, Watch
from shrinkage.io.files import read_table
from shrinkage.io.large import is_lazy_frame, library_of
from shrinkage.io.options import ReadOptions
from shrinkage.io.pieces import Chunk, LazyPiece, TextPiece, find_files, kind_of, parquet_shape, pieces_of, rows_in_a_chunk


@dataclass(frozen=True)
class Files:
    """A path, folder or glob with what only the command can say about it.

    Attributes:
        drop: Columns that are no features.
        on_cluster: Whether the active Dask client's workers read the files.
    """

    source: str | os.PathLike[str]
    options: ReadOptions = field(default_factory=ReadOptions)
    drop: Sequence[str] = ()
    on_cluster: bool = False
    watch: Watch | None = None


@dataclass(frozen=True)
class HeldPiece:
    """Rows that are at hand: an array, a memory map, a table, or one partition of a Dask collection."""

    X: Any
    beside: Mapping[str, Any]
    source: str
    device: Device | None = None

    @property
    def rows(self) -> int:
        return self.X.shape[0]

    def chunks(self) -> Iterator[Chunk]:
        table, step = arrays.is_table(self.X), rows_in_a_chunk(self.X.shape[1])
        if self.device and not table:
            step = max(step, self.device.rows_in_a_block(self.X.shape[1]))
        beside = {
            role: arrays.one_per_row(
                to_host(values) if on_device(values) else _sliceable(values), role, self.rows
            )
            for role, values in self.beside.items()
        }
        for start in range(0, self.rows, step):
            run = slice(start, min(start + step, self.rows))
            if table:
                X = self.X if self.rows <= step else take_rows(self.X, np.arange(run.start, run.stop))
            else:
                X = self.X[run, ...]
            own = {role: getattr(values, "iloc", values)[run] for role, values in beside.items()}
            yield Chunk(X, self.source, start, own)


def _sliceable(values: Any) -> Any:
    """A pandas series keeps its own kinds of missing value."""
    return values if hasattr(values, "iloc") and values.ndim == 1 else np.asarray(values)


def open_source(
    X: Any, beside: Mapping[str, Any], as_text: Sequence[str] = (), device: Device | None = None
) -> Backend:
    """`beside` has what goes with each row, by the name of its argument: a column's name, or values."""
    names = [name for name in beside.values() if isinstance(name, str)]
    values = {role: given for role, given in beside.items() if not isinstance(given, str)}
    if library_of(X) == "dask":
        return _of_dask(X, values)
    if isinstance(X, str | os.PathLike):
        X = _mapped(Path(X)) if os.fspath(X).lower().endswith(".npy") else Files(X)
    if not (isinstance(X, Files) or is_lazy_frame(X)):
        return Backend([HeldPiece(_held(X, values), values, "X", device)])
    if values:
        raise InputError(
            f"{next(iter(values))} must be the name of a column when X is a file or a LazyFrame, "
            "so that it is read with its rows. Put it in the table and pass its name."
        )
    if not isinstance(X, Files):
        return Backend([LazyPiece(X)])
    options = replace(
        X.options, expected=[*X.options.expected, *names], as_text=[*X.options.as_text, *as_text]
    )
    pieces = [piece for path in find_files(X.source) for piece in pieces_of(path, options, X.on_cluster)]
    if not pieces:
        raise InputError(f"{os.fspath(X.source)!r} has no rows. Check how it was exported.")
    lengths = None if any(piece.rows is None for piece in pieces) else [piece.rows or 0 for piece in pieces]
    rows = None if lengths is None else sum(lengths)
    return (
        Cluster(pieces, X.watch, rows=rows, lengths=lengths)
        if X.on_cluster
        else Backend(pieces, X.watch, rows=rows)
    )


def read_whole(X: Any, beside: Mapping[str, Any], as_text: Sequence[str] = ()) -> tuple[Any, dict[str, Any]]:
    """Read any source into memory, with what goes with its rows. Names of columns stay names."""
    names = {role: name for role, name in beside.items() if isinstance(name, str)}
    if isinstance(X, str | os.PathLike):
        X = _mapped(Path(X)) if os.fspath(X).lower().endswith(".npy") else Files(X)
    if isinstance(X, Files):
        more = {"expected": [*X.options.expected, *names.values()], "as_text": [*X.options.as_text, *as_text]}
        paths = [X.source] if X.source == "-" else find_files(X.source)
        tables: Any = [read_table(path, **vars(X.options) | more) for path in paths]
        return tables[0] if len(tables) == 1 else pl.concat(tables, how="diagonal_relaxed"), dict(beside)
    if is_lazy_frame(X):
        return X.collect(), dict(beside)
    if library_of(X) == "dask":
        import dask

        return dask.compute(X, dict(beside))
    hosted = {role: to_host(given) if on_device(given) else given for role, given in beside.items()}
    return to_host(X) if on_device(X) else X, hosted


def can_stream(X: Any) -> bool:
    """Whether the source can be read in chunks, pass after pass."""
    source = X.source if isinstance(X, Files) else X
    if not isinstance(source, str | os.PathLike):
        return not arrays.is_sparse(X)
    return source != "-" and all(kind_of(path) != "other" for path in find_files(source))


def size_in_memory(X: Any) -> float | None:
    """Estimate the bytes that the source takes as float64 features. None if only reading it tells."""
    source = X.source if isinstance(X, Files) else X
    if isinstance(source, str | os.PathLike):
        if source == "-":
            return None
        return sum(
            8.0 * np.prod(parquet_shape(path)) if kind_of(path) == "parquet" else 2.0 * path.stat().st_size
            for path in find_files(source)
        )
    if is_lazy_frame(X) or not all(isinstance(length, int) for length in X.shape):
        return None
    return 8.0 * float(np.prod(X.shape))


def keep_as_text(backend: Backend, columns: Sequence[str]) -> bool:
    """Has CSV files leave these columns as written. False if some piece has types of its own."""
    if not all(isinstance(piece, TextPiece) for piece in backend.pieces):
        return False
    backend.pieces = [
        replace(piece, options=replace(piece.options, as_text=[*piece.options.as_text, *columns]))
        for piece in backend.pieces
    ]
    return True


def _mapped(path: Path) -> Any:
    try:
        return np.load(path, mmap_mode="r")
    except (OSError, ValueError, EOFError) as error:
        raise InputError(
            f"{str(path)!r} cannot be read as an array ({error}). Check or save it again."
        ) from None


def _held(X: Any, values: Mapping[str, Any]) -> Any:
    if arrays.is_sparse(X):
        raise InputError("A sparse X is fitted on the CPU, in memory. Leave device out.")
    if arrays.is_table(X):
        from shrinkage.columns.target import check_same_index

        for role, given in values.items():
            check_same_index(X, given, role)
        return X
    return _two_dimensional(X) if on_device(X) or isinstance(X, np.memmap) else arrays.as_features(X)


def _two_dimensional(X: Any) -> Any:
    if X.ndim != 2 or X.shape[1] == 0:
        raise InputError(f"X must have rows and columns, but its shape is {X.shape}. Reshape your data.")
    return X


def _of_dask(X: Any, values: Mapping[str, Any]) -> Cluster:
    import dask

    lengths = None
    if hasattr(X, "chunks"):
        X = _two_dimensional(X)
        X = X if X.numblocks[1] == 1 else X.rechunk({1: -1})
        lengths = None if np.isnan(X.shape[0]) else list(X.chunks[0])
    parts = _partitions(X)
    beside = {role: _partitions(_aligned(given, role, lengths, len(parts))) for role, given in values.items()}
    pieces = [
        dask.delayed(HeldPiece)(part, {role: own[i] for role, own in beside.items()}, f"partition {i} of X")
        for i, part in enumerate(parts)
    ]
    return Cluster(pieces, lengths=lengths)


def _partitions(collection: Any) -> list[Any]:
    parts = collection.to_delayed()
    return parts if isinstance(parts, list) else parts.ravel().tolist()


def _aligned(values: Any, role: str, lengths: list[int] | None, count: int) -> Any:
    """As a Dask collection that is cut where X is."""
    import dask.array as da

    lazy = library_of(values) == "dask"
    if lengths is not None and (not lazy or (hasattr(values, "chunks") and not np.isnan(values.shape[0]))):
        values = arrays.one_per_row(values if lazy else np.asarray(values), role, sum(lengths))
        return values.rechunk((tuple(lengths),)) if lazy else da.from_array(values, (tuple(lengths),))
    if not lazy or values.npartitions != count:
        raise InputError(
            f"{role} must be partitioned as X is. Pass the name of a column, "
            "or a Dask series from the same dataframe."
        )
    return values
