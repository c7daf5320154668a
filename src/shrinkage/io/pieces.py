"""Chunks of rows, and the pieces of a source that give them: parts of files, lazy frames and arrays."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from shrinkage.columns import arrays
from shrinkage.columns.frames import take_rows
from shrinkage.devices import Device, to_host
from shrinkage.errors import InputError
from shrinkage.forking import require_working_polars
from shrinkage.io.columnar import reading_columnar, scan_columnar, shape_of
from shrinkage.io.delimited import read_delimited
from shrinkage.io.files import holds_svmlight
from shrinkage.io.folders import TableFile
from shrinkage.io.formats import Format, InputFile
from shrinkage.io.options import ReadOptions
from shrinkage.threads import slices

# A chunk is 16 MB, as float64 or as text, which hides its overheads.
CHUNK_CELLS, CHUNK_BYTES = 2_000_000, 1 << 24
# Parquet is read up to 128 MB at a time, which holds most writers' row groups, or a page of each column.
_CHUNKS_IN_A_READ = 8
# A piece of a Parquet file is short enough to read one column of, and on a cluster to balance the workers.
_ROWS_IN_A_PIECE, _CHUNKS_IN_A_TASK = 500_000, 16
# Enough of a file to show its columns and what they hold.
_GLANCE_BYTES, _GLANCE_ROWS = 1 << 20, 5000


@dataclass(frozen=True)
class Chunk:
    """Consecutive rows of a table or an array, from `first_row` of `source`, and what goes with them.

    Attributes:
        may_change: Whether only a checksum can tell that another pass reads the same rows.
    """

    X: Any
    source: str
    first_row: int = 0
    beside: Mapping[str, Any] = field(default_factory=dict)
    may_change: bool = False

    def __len__(self) -> int:
        return self.X.shape[0]


@contextmanager
def blaming(source: str, first_row: int) -> Iterator[None]:
    """Add to an error the place of its chunk, from whose start it counts rows."""
    try:
        yield
    except InputError as error:
        skipped = f", after its first {first_row:,} rows" if first_row else ""
        raise InputError(f"In {source}{skipped}: {error}") from None


def rows_in_a_chunk(columns: int) -> int:
    return max(CHUNK_CELLS // max(columns, 1), 1)


def reads_in_pieces(file: InputFile, options: ReadOptions) -> bool:
    if file.format is Format.TEXT:
        return not holds_svmlight(file, options)
    return file.format is Format.PARQUET and not file.is_compressed


def pieces_of(
    part: TableFile, options: ReadOptions, on_cluster: bool = False
) -> list["ParquetPiece | TextPiece"]:
    file = part.file
    if not reads_in_pieces(file, options):
        raise InputError(
            f"{file.name} is neither Parquet nor CSV, so it cannot be read in parts. "
            "Convert it to one of them, or read it into memory."
        )
    # Workers may each have a copy of the file, written at a time of its own.
    stamp = None if on_cluster else _Stamp.of(file)
    # Thousands of files should not each keep their first bytes.
    part = TableFile(InputFile(file.name, file.content), part.partition)
    if file.format is Format.TEXT:
        return [TextPiece(part, options, stamp)]
    with reading_columnar(file):
        rows, columns = shape_of(scan_columnar(file, options))
    step = min(_ROWS_IN_A_PIECE, _CHUNKS_IN_A_TASK * rows_in_a_chunk(columns) if on_cluster else rows + 1)
    return [
        ParquetPiece(part, options, stamp, start, min(step, rows - start)) for start in range(0, rows, step)
    ]


@dataclass(frozen=True)
class _Stamp:
    """What the file system records of a file's last change."""

    size: int
    modified: int
    changed: int

    @classmethod
    def of(cls, file: InputFile) -> "_Stamp | None":
        assert isinstance(file.content, Path)
        try:
            status = file.content.stat()
        except OSError:
            return None
        return cls(status.st_size, status.st_mtime_ns, status.st_ctime_ns)


@dataclass(frozen=True)
class _FilePiece:
    """Rows of a file, which must still have the `stamp` that it had when it was opened."""

    part: TableFile
    options: ReadOptions
    stamp: _Stamp | None

    def _open(self) -> InputFile:
        self._check_unchanged()
        return InputFile(self.part.file.name, self.part.file.content)

    def _chunk(self, table: pl.DataFrame, first_row: int) -> Chunk:
        self._check_unchanged()
        return Chunk(
            self.part.with_partition(table), self.part.file.name, first_row, may_change=not self.stamp
        )

    def _check_unchanged(self) -> None:
        if self.stamp and self.stamp != _Stamp.of(self.part.file):
            raise InputError(
                f"{self.part.file.name} changed while it was being read. "
                "Keep it unchanged until the fit ends."
            )


@dataclass(frozen=True)
class ParquetPiece(_FilePiece):
    start: int
    rows: int

    def chunks(self) -> Iterator[Chunk]:
        file = self._open()
        with reading_columnar(file):
            table, start = scan_columnar(file, self.options), self.start
            step = rows_in_a_chunk(len(table.collect_schema()))
            for length in self._reads(table, step):
                rows = table.slice(start, length).collect()
                for run in slices(length, step):
                    yield self._chunk(rows[run], start + run.start)
                start += length

    def _reads(self, table: pl.LazyFrame, step: int) -> Iterator[int]:
        """Yield how many rows to read at once: whole row groups, as a cut page is decompressed twice."""
        # Polars shows the row groups only as the parts of a column that it has read.
        groups = table.slice(self.start, self.rows).select(pl.first()).collect().to_series().chunk_lengths()
        waiting = 0
        for number, length in enumerate(groups, 1):
            waiting += length
            if waiting >= step or number == len(groups):
                yield from (run.stop - run.start for run in slices(waiting, _CHUNKS_IN_A_READ * step))
                waiting = 0


@dataclass(frozen=True)
class TextPiece(_FilePiece):
    """A whole delimited file."""

    rows: None = None
    chunk_bytes: int | None = None

    def chunks(self) -> Iterator[Chunk]:
        file, start = self._open(), 0
        tables = read_delimited(file, self.options, self.chunk_bytes or CHUNK_BYTES)
        while True:
            with blaming(file.name, start) if start else nullcontext():
                table = next(tables, None)
            if table is None:
                return
            yield self._chunk(table, start)
            start += table.height


def shortened(piece: Any) -> Any:
    """A piece whose first chunk is quick to read, and still shows its columns and what they hold."""
    if isinstance(piece, TextPiece):
        return replace(piece, chunk_bytes=min(_GLANCE_BYTES, CHUNK_BYTES))
    return replace(piece, rows=min(_GLANCE_ROWS, piece.rows)) if isinstance(piece, ParquetPiece) else piece


@dataclass(frozen=True)
class LazyPiece:
    table: pl.LazyFrame
    rows: None = None

    def chunks(self) -> Iterator[Chunk]:
        start = 0
        with running_query():
            step = rows_in_a_chunk(len(self.table.collect_schema()))
            for table in self.table.collect_batches(chunk_size=step):
                yield Chunk(table, "the LazyFrame", start, may_change=True)
                start += table.height


@contextmanager
def running_query() -> Iterator[None]:
    require_working_polars()
    try:
        yield
    except (pl.exceptions.PolarsError, OSError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"The LazyFrame failed ({cause}). Fix its query or its files.") from None


@dataclass(frozen=True)
class MemoryPiece:
    """Rows that are at hand: an array, a memory map, a table, or one partition of a Dask collection."""

    X: Any
    beside: Mapping[str, Any]
    source: str
    device: Device | None = None
    may_change: bool = False

    @property
    def rows(self) -> int:
        return self.X.shape[0]

    def values_beside(self) -> dict[str, Any]:
        """What goes with the rows, on the host, after a check that each has an entry for every row."""
        return {
            role: arrays.one_per_row(_sliceable(values), role, self.rows)
            for role, values in self.beside.items()
        }

    def chunks(self) -> Iterator[Chunk]:
        is_table, step = arrays.is_table(self.X), rows_in_a_chunk(self.X.shape[1])
        if self.device and not is_table:
            step = max(step, self.device.rows_in_a_block(self.X.shape[1]))
        beside = self.values_beside()
        for start in range(0, self.rows, step):
            run = slice(start, min(start + step, self.rows))
            if is_table:
                X = self.X if self.rows <= step else take_rows(self.X, np.arange(run.start, run.stop))
            else:
                X = self.X[run, ...]
            own = {role: getattr(values, "iloc", values)[run] for role, values in beside.items()}
            yield Chunk(X, self.source, run.start, own, self.may_change)


def _sliceable(values: Any) -> Any:
    """The values on the host. A pandas series stays one, since it has its own kinds of missing value."""
    return values if hasattr(values, "iloc") and values.ndim == 1 else to_host(values)
