"""Parquet and CSV files, read a chunk of rows at a time."""

import codecs
import csv
import glob
import gzip
import io
import os
import warnings
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from shrinkage.errors import DataWarning, InputError
from shrinkage.io.delimited import read_delimited
from shrinkage.io.options import ReadOptions
from shrinkage.io.svmlight import is_svmlight
from shrinkage.io.tidy import empty_rows, tidy
from shrinkage.threads import slices

# A chunk is 16 MB, as float64 or as text, which hides its overheads.
CHUNK_CELLS, CHUNK_BYTES = 2_000_000, 1 << 24
# Parquet is read up to 128 MB at a time, which holds most writers' row groups, or a page of each column.
_CHUNKS_IN_A_READ = 8
# A piece of a Parquet file is short enough to read one column of, and on a cluster to balance the workers.
_ROWS_IN_A_PIECE, _CHUNKS_IN_A_TASK = 500_000, 16
_SUFFIXES = (".parquet", ".parq", ".pq", ".csv", ".tsv", ".csv.gz", ".tsv.gz")
_GZIP, _PARQUET, _WORKBOOKS = b"\x1f\x8b", b"PAR1", (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_TOTAL = r"^(?i:(?:grand )?totals?:?|sum:?|summe|gesamt)$"


@dataclass(frozen=True)
class Chunk:
    """Consecutive rows of a table or an array, from `first_row` of `source`, and what goes with them."""

    X: Any
    source: str
    first_row: int = 0
    beside: Mapping[str, Any] = field(default_factory=dict)

    def __len__(self) -> int:
        return self.X.shape[0]


@contextmanager
def blaming(source: str, first_row: int) -> Iterator[None]:
    """An error counts rows from the start of its chunk, so say where that is."""
    try:
        yield
    except InputError as error:
        skipped = f", after its first {first_row:,} rows" if first_row else ""
        raise InputError(f"In {source}{skipped}: {error}") from None


def rows_in_a_chunk(columns: int) -> int:
    return max(CHUNK_CELLS // max(columns, 1), 1)


def find_files(source: str | os.PathLike[str]) -> list[Path]:
    """A file, the tables in a folder and below it, or what a glob matches; in the order of their names."""
    path = Path(source)
    if path.is_dir():
        below = [file for file in path.rglob("*") if file.name.lower().endswith(_SUFFIXES) and file.is_file()]
        # Spark and others keep their bookkeeping under such names.
        files = [file for file in below if not any(part[0] in "._" for part in file.relative_to(path).parts)]
        remedy = f"It has no file that ends in {', '.join(_SUFFIXES)}. Name the files with a glob."
    else:
        matches = [path] if path.exists() else map(Path, glob.glob(os.fspath(source), recursive=True))
        files, remedy = [file for file in matches if file.is_file()], "Check the path."
    if not files:
        raise InputError(f"There is no table at {os.fspath(source)!r}. {remedy}")
    return sorted(files)


def kind_of(path: Path) -> str:
    """'parquet', 'text', 'gzip' for gzipped text, or 'other' for what can only be read whole."""
    with _reading(path), path.open("rb") as file:
        top = file.read(4096)
        if zipped := top.startswith(_GZIP):
            file.seek(0)
            top = gzip.GzipFile(fileobj=file).read(4096)
    if top.startswith(_PARQUET) and b"\0" in top[:100]:
        return "other" if zipped else "parquet"
    if top.startswith(_WORKBOOKS) or is_svmlight(top.rpartition(b"\n")[0] or top):
        return "other"
    return "parquet" if path.suffix.lower() in _SUFFIXES[:3] else "gzip" if zipped else "text"


def pieces_of(path: Path, options: ReadOptions, on_cluster: bool = False) -> list["ParquetPiece | TextPiece"]:
    kind = kind_of(path)
    if kind == "other":
        raise InputError(
            f"{str(path)!r} is neither Parquet nor CSV, so it cannot be read in parts. "
            "Convert it to one of them, or read it into memory."
        )
    if kind != "parquet":
        return [TextPiece(path.absolute(), repr(str(path)), kind == "gzip", options)]
    rows, columns = parquet_shape(path)
    step = min(_ROWS_IN_A_PIECE, _CHUNKS_IN_A_TASK * rows_in_a_chunk(columns) if on_cluster else rows + 1)
    return [
        ParquetPiece(path.absolute(), repr(str(path)), start, min(step, rows - start))
        for start in range(0, rows, step)
    ]


def parquet_shape(path: Path) -> tuple[int, int]:
    with _reading(path):
        table = _scan(path)
        return table.select(pl.len()).collect().item(), len(table.collect_schema())


def _scan(path: Path) -> pl.LazyFrame:
    return pl.scan_parquet(path, glob=False, hive_partitioning=False)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError, EOFError, zlib.error) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(
            f"{str(path)!r} is damaged or cannot be read ({cause}). Copy or export it again."
        ) from None


@dataclass(frozen=True)
class ParquetPiece:
    path: Path
    name: str
    start: int
    rows: int

    def chunks(self) -> Iterator[Chunk]:
        with _reading(self.path):
            table, start = _scan(self.path), self.start
            step = rows_in_a_chunk(len(table.collect_schema()))
            for length in self._reads(table, step):
                rows = table.slice(start, length).collect()
                for run in slices(length, step):
                    yield Chunk(rows[run], self.name, start + run.start)
                start += length

    def _reads(self, table: pl.LazyFrame, step: int) -> Iterator[int]:
        """Rows to read at once: whole row groups if they fit, as a cut page is decompressed twice."""
        # Polars shows the row groups only as the parts of a column that it has read.
        groups = table.slice(self.start, self.rows).select(pl.first()).collect().to_series().chunk_lengths()
        waiting = 0
        for number, length in enumerate(groups, 1):
            waiting += length
            if waiting >= step or number == len(groups):
                yield from (run.stop - run.start for run in slices(waiting, _CHUNKS_IN_A_READ * step))
                waiting = 0


@dataclass(frozen=True)
class LazyPiece:
    table: pl.LazyFrame
    rows: None = None

    def chunks(self) -> Iterator[Chunk]:
        start = 0
        try:
            for table in self.table.collect_batches(
                chunk_size=rows_in_a_chunk(len(self.table.collect_schema()))
            ):
                yield Chunk(table, "the LazyFrame", start)
                start += table.height
        except (pl.exceptions.PolarsError, OSError) as error:
            cause = str(error).partition("\n")[0]
            raise InputError(
                f"The LazyFrame failed after {start:,} rows ({cause}). Fix its query or its files."
            ) from None


@dataclass(frozen=True)
class TextPiece:
    """A whole file. Each chunk goes through the reader of small files, under a copy of the header."""

    path: Path
    name: str
    zipped: bool
    options: ReadOptions
    rows: None = None

    def chunks(self) -> Iterator[Chunk]:
        options, header, start = self.options, b"", 0
        for data, is_last in self._texts():
            with blaming(self.name, start):
                raw, separator = read_delimited(header + data, "the text", options)
                if not header:
                    header, options = _header(raw.columns, separator), replace(options, expected=raw.columns)
                if not raw.height or (raw.width > 1 and empty_rows(raw).all()):
                    continue
                table = tidy(raw, self.name, separator, options)
            if start and is_last:
                table = self._without_totals(table)
            # A column with a word in one chunk is text in all of them.
            words = [cells.name for cells in table if cells.dtype == pl.String and cells.count()]
            options = replace(options, separator=separator, as_text=list({*options.as_text, *words}))
            yield Chunk(table, self.name, start)
            start += table.height

    def _without_totals(self, table: pl.DataFrame) -> pl.DataFrame:
        """The sums of earlier chunks are gone, so go by a lone label and a number beyond this chunk's sum."""
        labels = (cells.str.contains(_TOTAL) for cells in table if cells.dtype == pl.String)
        if not any(found[-1] and found.sum() == 1 for found in labels):
            return table
        if not any((cells[-1] or 0) > cells[:-1].sum() >= 0 for cells in table if cells.dtype.is_numeric()):
            return table
        warnings.warn(
            f"The last row of {self.name} holds totals, and is left out.", DataWarning, stacklevel=2
        )
        return table.head(-1)

    def _texts(self) -> Iterator[tuple[bytes, bool]]:
        """Whole rows in UTF-8, and whether they are the last."""
        encoding = self.options.encoding
        decoder, rest = codecs.getincrementaldecoder(encoding)(), b""
        with _reading(self.path), (gzip.open if self.zipped else open)(self.path, "rb") as file:
            following = file.read(CHUNK_BYTES)
            while data := following:
                following = file.read(CHUNK_BYTES)
                try:
                    if encoding != "utf-8" or not data.isascii() or decoder.getstate()[0]:
                        data = decoder.decode(data, not following).encode()
                except UnicodeError:
                    raise InputError(
                        f"{self.name} is not {encoding} text. "
                        "Save it as CSV UTF-8, or name its encoding, as in --encoding cp1252."
                    ) from None
                data = (rest + data).removeprefix(codecs.BOM_UTF8)
                end = _last_row_end(data) if following else len(data)
                rest = data[end:]
                if data[:end].strip():
                    yield data[:end], not following


def _header(names: list[str], separator: str) -> bytes:
    line = io.StringIO()
    csv.writer(line, delimiter=separator, lineterminator="\n").writerow(names)
    return line.getvalue().encode()


def _last_row_end(data: bytes) -> int:
    """After the last line end that is outside quotes; if a lone quote such as 5" hides them all, the last."""
    mark = b"\n" if b"\n" in data else b"\r"
    if b'"' in data:
        letters = np.frombuffer(data, np.uint8)
        ends = np.flatnonzero(letters == mark[0])
        outside = ends[np.searchsorted(np.flatnonzero(letters == ord('"')), ends) % 2 == 0]
        if len(outside):
            return int(outside[-1]) + 1
    return data.rfind(mark) + 1
