"""CSV and its kin: find the separator and the header, then let Polars read the rest."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice, zip_longest
from typing import Any

import numpy as np
import polars as pl

from shrinkage.arrays import Array
from shrinkage.columns.cells import MISSING, PADDING, TWO_LETTER_CODE, holds
from shrinkage.columns.names import fold_name
from shrinkage.columns.numbers import CODE, evident_decimal
from shrinkage.errors import InputError
from shrinkage.io.header import CELLS_JUDGED, HEADER_WITHIN, NUMBER, column_names, find_header
from shrinkage.io.options import ReadOptions
from shrinkage.io.tidy import empty_rows

SEPARATORS = "\t;|,"  # In order of preference: a comma is the likeliest to be part of a value.
SAMPLE_ROWS = 300
SAMPLE_CELLS = 100_000  # Takes Python about 10 ms. A wide file's sample is short.
SNIFFED_BYTES = 100_000
FEWEST_SAMPLE_ROWS = 12
LONGEST_CELL = 2**31 - 1  # The csv module's default refuses a cell of 128 KB.


@dataclass(frozen=True)
class _Layout:
    """What the top of a file says about the rest."""

    separator: str
    names: list[str]
    lines_above: int
    rows_to_data: int
    sample: list[list[str]]


def read_delimited(data: bytes, source: str, options: ReadOptions) -> tuple[pl.DataFrame, str]:
    """The table in UTF-8 bytes, with text wherever a column is not plainly numbers; and its separator."""
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_CELL))
    separator = options.separator or _find_separator(data, options.expected)
    layout = _find_layout(data, source, separator, options.expected)
    table = _read_with_polars(data, layout, options)
    return _read_row_by_row(data, source, layout) if table is None else table, separator


def _rows(data: bytes, separator: str, source: str) -> Iterator[tuple[int, list[str]]]:
    """Each row, with the number of lines above it."""
    lines = io.TextIOWrapper(io.BytesIO(data), encoding="utf-8", newline="")
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    above = 0
    try:
        for row in reader:
            yield above, row
            above = reader.line_num
    except csv.Error as error:
        raise InputError(
            f"{source} has a quotation mark out of place at line {above + 1:,} ({error}). "
            'Put quotes around the whole cell, and write "" for each one inside it.'
        ) from error


def _find_separator(data: bytes, expected: Sequence[str]) -> str:
    # The cut may fall inside a character. Real faults in the text are met when the rows are read.
    lines = data[:SNIFFED_BYTES].decode(errors="ignore").splitlines()[: 2 * HEADER_WITHIN]
    if declared := re.fullmatch(r'"?sep=([ -~\t])"?\W*', lines[0] if lines else ""):
        return declared[1]
    lines = [line for line in lines if line.strip()]
    scores = {separator: _score(lines, separator) for separator in SEPARATORS}
    best = max(SEPARATORS, key=scores.__getitem__)
    is_one_name = len(lines) > 1 and fold_name(lines[0]) in map(fold_name, expected)
    if is_one_name and (NUMBER.fullmatch(lines[1]) or not any(scores[best])):
        return "\t"  # A single column, whose values may hold decimal commas or spaces.
    if not any(scores[best]):
        widths = {len(row) for row in csv.reader(map(str.strip, lines), delimiter=" ", skipinitialspace=True)}
        numbers, rows = _score(lines, " ")
        # Two words, of which one is a number, are more likely one cell: 5 kg.
        if len(widths) == 1 and numbers and (numbers > rows or widths.pop() > 2):
            return " "
    return best


def _score(lines: list[str], separator: str) -> tuple[int, int]:
    """How many numbers a separator sets free, and how many rows it splits into the usual width."""
    rows = list(csv.reader(lines, delimiter=separator, skipinitialspace=True))
    # The upper half may be titles.
    split = [row for row in rows[len(rows) // 2 :] if len(row) > 1]
    if not split or (len(rows[0]) == 1 and sum(len(row) > 1 for row in rows) == 1):
        return 0, 0
    numbers = sum(bool(NUMBER.fullmatch(cell)) for row in split for cell in row[:CELLS_JUDGED])
    usual = max(Counter(map(len, split)).values())
    return (numbers if 4 * len(split) > len(rows) else 0), usual


def _find_layout(data: bytes, source: str, separator: str, expected: Sequence[str]) -> _Layout:
    starts, rows, cells = [], [], 0
    for above, row in islice(_rows(data, separator, source), SAMPLE_ROWS):
        starts.append(above)
        rows.append([] if not above and row and row[0].startswith("sep=") else row)
        cells += len(row)
        if cells > SAMPLE_CELLS and len(rows) >= FEWEST_SAMPLE_ROWS:
            break
    header = find_header(rows, expected, source)
    return _Layout(separator, column_names(rows[header]), starts[header], header + 1, rows[header + 1 :])


def _read_with_polars(data: bytes, layout: _Layout, options: ReadOptions) -> pl.DataFrame | None:
    """The table, unless it has something that only a reader of one row at a time takes as meant."""
    top = data[:SNIFFED_BYTES]
    if layout.separator == " " or re.search(rb"\r[^\n]", top) or f'{layout.separator} "'.encode() in top:
        return None

    def read(dtypes: list[Any], markers: list[str]) -> pl.DataFrame | None:
        with suppress(pl.exceptions.PolarsError):
            return pl.read_csv(
                data,
                separator=layout.separator,
                skip_lines=layout.lines_above,
                new_columns=layout.names,
                schema_overrides=dtypes,
                infer_schema_length=0,
                null_values=markers or None,
                truncate_ragged_lines=False,
            )
        return None

    # A type that changes after the sample costs another pass: whole numbers as floats, then all as text.
    dtypes, wider, markers = _sample_types(layout, options)
    table = read(dtypes, markers)
    if table is None and wider != dtypes and (table := read(wider, markers)) is not None:
        table = _whole_again(table, dtypes)
    # A row of markers is a row, and here it could not be told from an empty one.
    if table is None or (markers and empty_rows(table).any()):
        return read([pl.String] * len(dtypes), [])
    return table


def _whole_again(table: pl.DataFrame, sampled: list[Any]) -> pl.DataFrame | None:
    """With integers in the columns that have stayed whole; None if floats may have rounded some."""
    columns = table.get_columns()
    for at, column in enumerate(columns):
        if sampled[at] == pl.Int64:
            values = column.to_numpy()
            if (np.abs(values) >= 2**53).any():
                return None
            if np.count_nonzero(values != np.round(values)) == column.null_count():
                columns[at] = column.cast(pl.Int64)
    return pl.DataFrame(columns)


def _sample_types(layout: _Layout, options: ReadOptions) -> tuple[list[Any], list[Any], list[str]]:
    """Each column's type in the sample, its type if fractions follow, and the markers among the numbers."""
    width = len(layout.names)
    padded = [(row + [""] * width)[:width] for row in layout.sample]
    cells = pl.Series([cell for row in padded for cell in row], dtype=pl.String)

    def by_column(condition: pl.Series) -> Array:
        return holds(condition).reshape(len(padded), width)

    # Polars would apply the marker NA to a column of country codes too.
    has_codes = (cells.str.contains(TWO_LETTER_CODE) & (cells != "NA")).any()
    markers = MISSING - {"NA"} if has_codes else MISSING
    missing = by_column(cells.is_in(list(markers)))
    kept = options.kept_as_text(layout.names)
    may_convert = ~missing.all(axis=0) & np.array([name not in kept for name in layout.names])

    def reads_as(dtype: type[pl.DataType]) -> Array:
        number = by_column(cells.cast(dtype, strict=False).is_not_null() & ~cells.str.contains(CODE))
        return may_convert & (number | missing).all(axis=0)

    whole, real = reads_as(pl.Int64), reads_as(pl.Float64)
    decimal = options.decimal or evident_decimal(cells.head(SAMPLE_ROWS * 10))
    # 1.234 and a later 2.500 may be thousands, which only their text can tell.
    may_group = decimal == "," or (decimal is None and layout.separator == ";")
    real = whole if may_group else real
    dtypes = [pl.Int64 if w else pl.Float64 if r else pl.String for w, r in zip(whole, real, strict=True)]
    wider = dtypes if may_group else [pl.Float64 if r else pl.String for r in real]
    return dtypes, wider, sorted(set(cells.filter((missing & real).ravel()).unique()) - {""})


def _read_row_by_row(data: bytes, source: str, layout: _Layout) -> pl.DataFrame:
    width = len(layout.names)
    rows = []
    for above, row in islice(_rows(data, layout.separator, source), layout.rows_to_data, None):
        if extra := "".join(row[width:]).strip(PADDING):
            raise InputError(
                f"{source} has {len(row)} cells in line {above + 1:,}, under a header of {width} "
                f"(left over: {extra[:40]!r}). Put quotes around cells that hold {layout.separator!r}, "
                "name every column, or pass --separator."
            )
        rows.append(row)
    columns = zip_longest(layout.names, *rows, fillvalue="")
    return pl.DataFrame([pl.Series(cells[0], cells[1:], dtype=pl.String) for cells in islice(columns, width)])
