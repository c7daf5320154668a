"""The one decoder of CSV and its kin, for a whole file or a chunk at a time."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, zip_longest
from typing import Any

import numpy as np
import polars as pl

from shrinkage.arrays import Array
from shrinkage.columns.cells import MISSING, PADDING, holds
from shrinkage.columns.numbers import CODE, evident_decimal
from shrinkage.errors import InputError
from shrinkage.io.formats import InputFile
from shrinkage.io.layout import (
    SAMPLE_ROWS,
    SNIFFED_BYTES,
    Layout,
    end_of_fenced,
    find_layout,
    is_comment,
    numbered_rows,
    sample_rows,
)
from shrinkage.io.options import ReadOptions
from shrinkage.io.separators import WHITESPACE
from shrinkage.io.text import TextBlock, text_blocks
from shrinkage.io.tidy import Tidier, empty_rows

# Short rows are filled with missing values, so a wide header could make a huge table of a small file.
_CELLS_IN_A_BYTE, _ALWAYS_FILLED = 10, 20_000_000
_SCANNED_BYTES = 1 << 18  # The scan's masks then stay in the CPU's cache.
_LONGEST_INTEGER = 20  # Digits. A longer cell has made its column text already.


def read_delimited(file: InputFile, options: ReadOptions, block_bytes: int | None) -> Iterator[pl.DataFrame]:
    """Yield a typed table for each block of text. If `block_bytes` is None, the file is one block."""
    blocks = text_blocks(file, options.encoding, block_bytes)
    first = next(blocks)
    if (layout := find_layout(first.data, file.name, options)) is None:
        return
    tidier = Tidier(layout.names, file.name, layout.separator, options)

    def earlier_cells() -> Iterator[pl.DataFrame]:
        """Read the blocks before the last again. It is a generator, so only a row of totals sets it off."""
        for cells, is_last in _cells(text_blocks(file, options.encoding, block_bytes), layout, tidier):
            if not is_last:
                yield cells

    is_whole, blocks = first.is_last, chain([first], blocks)
    del first
    for cells, is_last in _cells(blocks, layout, tidier):
        table = tidier.tidy(cells, is_last, earlier=() if is_whole else earlier_cells())
        if table.height:
            yield table


def _cells(
    blocks: Iterator[TextBlock], layout: Layout, tidier: Tidier
) -> Iterator[tuple[pl.DataFrame, bool]]:
    """Yield each block's cells, in columns named by position, and whether it is the last."""
    start, lines_above = layout.bytes_above, layout.lines_above
    # With this header no block starts with x^, which Polars would take for compressed data.
    header = (layout.separator.join(f'"{at}"' for at in range(len(layout.names))) + "\n").encode()
    for block in blocks:
        end = end_of_fenced(block.data, start) if layout.is_fenced else len(block.data)
        is_last = block.is_last or end < len(block.data)
        text = b"".join([header, memoryview(block.data)[start:end]])
        cells = _Parser(text, tidier.source, layout, lines_above - 1).parse(tidier.options)
        yield cells, is_last
        if is_last:
            return
        start, lines_above = 0, lines_above + cells.height


@dataclass(frozen=True)
class _SampledTypes:
    """What the first rows of a block suggest.

    Attributes:
        wider: Each column's type if fractions follow.
        markers: The texts that stand for missing values among the numbers.
    """

    dtypes: list[Any]
    wider: list[Any]
    markers: list[str]


@dataclass(frozen=True)
class _Parser:
    """Splits rows into cells. A column is numbers if all of it plainly is, and otherwise text as written.

    Attributes:
        data: Rows under a header that numbers the columns.
    """

    data: bytes
    source: str
    layout: Layout
    lines_above: int

    @property
    def width(self) -> int:
        return len(self.layout.names)

    def parse(self, options: ReadOptions) -> pl.DataFrame:
        self._check_size()
        separator, top = self.layout.separator, self.data[:SNIFFED_BYTES]
        # Polars knows neither runs of spaces, nor lines that end in CR alone, nor padding before a quote.
        is_plain = not (
            separator == WHITESPACE or re.search(rb"\r[^\n]", top) or f'{separator} "'.encode() in top
        )
        table = self._with_polars(self._sample_types(options)) if is_plain else None
        return self._row_by_row() if table is None else table

    def _check_size(self) -> None:
        if self.width <= _CELLS_IN_A_BYTE or self.width * len(self.data) <= _ALWAYS_FILLED:
            return
        lines = self.data.count(b"\n") or self.data.count(b"\r")
        if lines * self.width > max(_ALWAYS_FILLED, _CELLS_IN_A_BYTE * len(self.data)):
            raise InputError(
                f"{self.source} has a header of {self.width:,} names above {lines:,} lines that are nearly "
                "empty. Check the header, or use the svmlight format for sparse rows."
            )

    def _with_polars(self, sampled: _SampledTypes) -> pl.DataFrame | None:
        """The table, unless it has something that only a reader of one row at a time takes as meant."""

        def read(
            dtypes: list[Any], markers: list[str], columns: list[int] | None = None
        ) -> pl.DataFrame | None:
            with suppress(pl.exceptions.PolarsError):
                return pl.read_csv(
                    self.data,
                    separator=self.layout.separator,
                    columns=columns,
                    schema={str(at): dtype for at, dtype in enumerate(dtypes)},
                    null_values=markers or None,
                    truncate_ragged_lines=False,
                )
            return None

        # A type that changes after the sample costs another pass: whole numbers as floats, then all as text.
        all_text = [pl.String] * self.width
        table = read(sampled.dtypes, sampled.markers)
        if table is None and sampled.wider != sampled.dtypes:
            widened = read(sampled.wider, sampled.markers)
            table = None if widened is None else _whole_again(widened, sampled.dtypes)
        # A row of markers is a row, and here it could not be told from an empty one.
        if table is None or (sampled.markers and empty_rows(table).any()):
            return read(all_text, [])
        if not (altered := self._may_be_altered(table, sampled)):
            return table
        as_written = read(all_text, [], altered)
        return None if as_written is None else table.with_columns(as_written.get_columns())

    def _may_be_altered(self, table: pl.DataFrame, sampled: _SampledTypes) -> list[int]:
        """Columns in which Polars may have taken 02134 for a number, or the country NA for a marker."""
        whole = [at for at, dtype in enumerate(sampled.dtypes) if dtype == pl.Int64]
        if whole and not _has_leading_zero(self.data, self.layout.separator):
            whole = []
        if not sampled.markers:
            return whole
        gaps = table.null_count().row(0)
        return sorted(
            whole + [at for at, dtype in enumerate(sampled.dtypes) if dtype == pl.String and gaps[at]]
        )

    def _sample_types(self, options: ReadOptions) -> _SampledTypes:
        width, names = self.width, self.layout.names
        _, rows = sample_rows(self.data, self.layout.separator, self.source, self.lines_above)
        rows = rows[1:]
        cells = pl.Series([cell for row in rows for cell in (row + [""] * width)[:width]], dtype=pl.String)

        def by_column(condition: pl.Series) -> Array:
            return holds(condition).reshape(len(rows), width)

        missing = by_column(cells.is_in(list(MISSING)))
        kept = options.kept_as_text(names)
        may_convert = ~missing.all(axis=0) & np.array([name not in kept for name in names])

        def reads_as(dtype: type[pl.DataType]) -> Array:
            number = by_column(cells.cast(dtype, strict=False).is_not_null() & ~cells.str.contains(CODE))
            return may_convert & (number | missing).all(axis=0)

        whole, real = reads_as(pl.Int64), reads_as(pl.Float64)
        decimal = options.decimal or evident_decimal(cells.head(SAMPLE_ROWS * 10))
        # 1.234 and a later 2.500 may be thousands, which only their text can tell.
        may_group = decimal == "," or (decimal is None and self.layout.separator == ";")
        real = whole if may_group else real
        dtypes = [pl.Int64 if w else pl.Float64 if r else pl.String for w, r in zip(whole, real, strict=True)]
        wider = dtypes if may_group else [pl.Float64 if r else pl.String for r in real]
        markers = set(cells.filter((missing & real).ravel()).unique()) - {""}
        return _SampledTypes(dtypes, wider, sorted(markers))

    def _row_by_row(self) -> pl.DataFrame:
        width, separator = self.width, self.layout.separator
        rows = []
        for line, row in numbered_rows(self.data, separator, self.source, self.lines_above):
            if len(row) != width and is_comment(row):
                continue
            if extra := "".join(row[width:]).strip(PADDING):
                raise InputError(
                    f"{self.source} has {len(row)} cells in line {line:,}, under a header of {width} "
                    f"(left over: {extra[:40]!r}). Put quotes around cells that hold {separator!r}, "
                    "name every column, or pass --separator."
                )
            rows.append(row[:width])
        columns = zip_longest(*rows, fillvalue="")
        return pl.DataFrame([pl.Series(cells[0], cells[1:], dtype=pl.String) for cells in columns])


def _has_leading_zero(data: bytes, separator: str) -> bool:
    """Whether some cell is digits after a zero. A regular expression would take longer than the parsing."""
    is_edge = np.isin(np.arange(256), list(f'{separator}\r\n" '.encode()))
    for start in range(0, len(data), _SCANNED_BYTES):
        part = data[start : start + _SCANNED_BYTES + 2 * _LONGEST_INTEGER]
        is_end = start + len(part) == len(data)
        letters = np.frombuffer(part + (b"\n" if is_end else b"."), np.uint8)
        digits = letters - np.uint8(ord("0")) < 10
        ends = np.flatnonzero((letters[1:-1] == ord("0")) & digits[2:] & ~digits[:-2])
        ends = ends[is_edge[letters[ends]]] + 2
        for _ in range(_LONGEST_INTEGER if len(ends) else 0):
            if is_edge[letters[ends]].any():
                return True
            ends = ends[digits[ends]] + 1
    return False


def _whole_again(table: pl.DataFrame, sampled: list[Any]) -> pl.DataFrame | None:
    """The table with integers in the columns that have stayed whole; None if floats may have rounded some."""
    columns = table.get_columns()
    for at, column in enumerate(columns):
        if sampled[at] == pl.Int64:
            values = column.to_numpy()
            if (np.abs(values) >= 2**53).any():
                return None
            if np.count_nonzero(values != np.round(values)) == column.null_count():
                columns[at] = column.cast(pl.Int64)
    return pl.DataFrame(columns)
