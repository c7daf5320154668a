"""Reading a whole table from a file, a folder, a glob or standard input."""

import os
from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from shrinkage.columns.names import list_names, match_names
from shrinkage.errors import InputError
from shrinkage.io.columnar import read_columnar
from shrinkage.io.delimited import read_delimited
from shrinkage.io.folders import PathName, TableFile, open_files
from shrinkage.io.formats import Format, InputFile
from shrinkage.io.options import ReadOptions
from shrinkage.io.sheets import read_sheet
from shrinkage.io.svmlight import SparseTable, is_svmlight, read_svmlight
from shrinkage.io.text import text_blocks, text_top


def read_table(
    source: str | os.PathLike[str],
    *,
    expected: Sequence[str] = (),
    as_text: Sequence[str] = (),
    separator: str | None = None,
    decimal: str | None = None,
    day_first: bool | None = None,
    sheet: str | None = None,
    encoding: str = "utf-8",
    header: bool | None = None,
    keep_notation: bool = False,
) -> pl.DataFrame | SparseTable:
    """Read CSV, TSV, Parquet, Feather, xlsx or svmlight, compressed or not, as the command line does.

    Args:
        source: A file, a folder of files, a glob, or "-" for standard input.
        expected: Names that the header is likely to hold, such as a model's columns.
        as_text: Columns of categories, whose cells stay as written: 1.10 is not 1.1.
        separator: Between cells; a space means any run of spaces and tabs. By default it is found from
            the first rows.
        decimal: "." or ",", for numbers that could be read with either.
        day_first: The order in dates such as 01/02/2024. Without it, dates stay text for the encoder.
        sheet: The name of a workbook's sheet.
        encoding: Of a text file.
        header: Whether the first row names the columns; if not, they are x0, x1, ... By default it does
            unless it is like the rows below it.
        keep_notation: Leave numbers such as 1.234,5 and $12 as text, so that a model learns their notation.
    """
    options = ReadOptions(
        expected, as_text, separator, decimal, day_first, sheet, encoding, header, keep_notation
    )
    return read_files(source, options)


def read_files(source: PathName, options: ReadOptions) -> pl.DataFrame | SparseTable:
    """Read a source's files into one table."""
    parts = open_files(source, options)
    if len(parts) == 1 and holds_svmlight(parts[0].file, options):
        file = parts[0].file
        return read_svmlight(next(text_blocks(file, options.encoding, None)).data, file.name)
    tables = _read_each(parts, options)
    if not tables:
        name = parts[0].file.name if len(parts) == 1 else repr(os.fspath(source))
        raise InputError(f"{name} is empty: it has no rows of data. Check how it was exported.")
    if len(tables) == 1:
        return next(iter(tables.values()))
    # A column with a word in one file is text in all of them.
    if mixed := _mixed_columns(tables):
        tables = _read_each(parts, replace(options, as_text=[*options.as_text, *mixed]))
    if mixed := _mixed_columns(tables):
        name, kinds = next(iter(mixed.items()))
        places = " and ".join(f"{kind} in {file}" for kind, file in kinds.items())
        raise InputError(f"Column {name!r} holds {places}. Give it one type in every file.")
    return _stacked(list(tables.values()))


def holds_svmlight(file: InputFile, options: ReadOptions) -> bool:
    """Whether the file is svmlight. It is an error if it is neither text nor in a format that is read."""
    if file.format is not Format.TEXT:
        return False
    name = "" if isinstance(file.content, bytes) else file.content.name
    return is_svmlight(name, text_top(file, options.encoding, options.separator))


def _read_each(parts: list[TableFile], options: ReadOptions) -> dict[str, pl.DataFrame]:
    """The table in each file that has rows, by the file's name, with the first one's order of columns."""
    tables: dict[str, pl.DataFrame] = {}
    for part in parts:
        table = _read_one(part.file, options)
        if table is not None and table.height:
            table = part.with_partition(table)
            first = next(iter(tables.values()), None)
            tables[part.file.name] = (
                table if first is None else _in_order(table, first.columns, part.file.name)
            )
    return tables


def _read_one(file: InputFile, options: ReadOptions) -> pl.DataFrame | None:
    if holds_svmlight(file, options):
        raise InputError(f"{file.name} is an svmlight file, which is read only alone. Join the files first.")
    if file.format is Format.WORKBOOK:
        return read_sheet(file.read(), file.name, options)
    if file.format is Format.TEXT:
        return next(read_delimited(file, options, None), None)
    return read_columnar(file, options)


def _in_order(table: pl.DataFrame, names: list[str], source: str) -> pl.DataFrame:
    if table.columns == names:
        return table
    found = {
        name: at for name, at in zip(names, match_names(names, table.columns), strict=True) if at is not None
    }
    remedy = "Give every file the same columns."
    if lacking := [name for name in names if name not in found]:
        raise InputError(f"{source} lacks column {list_names(lacking)}, which the first file has. {remedy}")
    if new := [table.columns[at] for at in sorted(set(range(table.width)) - set(found.values()))]:
        raise InputError(f"{source} has the new column {list_names(new)}. {remedy}")
    return pl.DataFrame([table.to_series(at).alias(name) for name, at in found.items()])


def _kind_of(dtype: pl.DataType) -> str:
    if dtype.is_numeric():
        return "numbers"
    if dtype in (pl.String, pl.Categorical, pl.Enum):
        return "text"
    return "dates" if dtype in (pl.Date, pl.Datetime) else f"{dtype.base_type()} values"


def _mixed_columns(tables: dict[str, pl.DataFrame]) -> dict[str, dict[str, str]]:
    """The columns whose kind differs between files, each with its kinds and the first file that has each."""
    kinds: dict[str, dict[str, str]] = {}
    for file, table in tables.items():
        for column in table:
            if column.count():
                kinds.setdefault(column.name, {}).setdefault(_kind_of(column.dtype), file)
    return {name: own for name, own in kinds.items() if len(own) > 1}


def _stacked(tables: list[pl.DataFrame]) -> pl.DataFrame:
    """The tables one below the other. A column takes its type from the files in which it has values."""
    if all(table.schema == tables[0].schema for table in tables):
        return pl.concat(tables)
    columns = []
    for parts in zip(*tables, strict=True):
        frames = [(part if part.count() else pl.Series([None] * len(part))).to_frame("") for part in parts]
        try:
            columns.append(pl.concat(frames, how="vertical_relaxed").to_series().alias(parts[0].name))
        except pl.exceptions.PolarsError:
            types = " and ".join(sorted({str(part.dtype) for part in parts}))
            raise InputError(
                f"Column {parts[0].name!r} has the types {types}. Give it one type in every file."
            ) from None
    return pl.DataFrame(columns)
