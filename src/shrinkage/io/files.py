"""Reading a table from a file or standard input."""

import codecs
import gzip
import io
import sys
import zlib
from collections.abc import Sequence
from pathlib import Path

import polars as pl

from shrinkage.columns.names import find_column
from shrinkage.errors import InputError, did_you_mean
from shrinkage.io.delimited import read_delimited
from shrinkage.io.options import ReadOptions
from shrinkage.io.sheets import read_sheet
from shrinkage.io.svmlight import SparseTable, is_svmlight, read_svmlight
from shrinkage.io.tidy import tidy

__all__ = ["SparseTable", "find_column", "read_table"]

_SVMLIGHT_SUFFIXES = {".svm", ".svmlight", ".libsvm"}
_GZIP, _PARQUET, _WORKBOOKS = b"\x1f\x8b", b"PAR1", (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def read_table(
    source: str | Path,
    *,
    expected: Sequence[str] = (),
    as_text: Sequence[str] = (),
    separator: str | None = None,
    decimal: str | None = None,
    day_first: bool | None = None,
    sheet: str | None = None,
    encoding: str = "utf-8",
    header: bool | None = None,
) -> pl.DataFrame | SparseTable:
    """Read CSV, TSV, Parquet, xlsx or svmlight, gzipped or not. The source "-" is standard input.

    Args:
        expected: Names that the header is likely to hold, such as a model's columns.
        as_text: Columns of categories, whose cells stay as written: 1.10 is not 1.1.
        separator: Between cells. By default it is found from the first rows.
        decimal: "." or ",", for numbers that could be read with either.
        day_first: The order in dates such as 01/02/2024. Without it, dates stay text for the encoder.
        sheet: The name of a workbook's sheet.
        encoding: Of a text file.
    """
    options = ReadOptions(expected, as_text, separator, decimal, day_first, sheet, encoding, header)
    name = "Standard input" if str(source) == "-" else repr(str(source))
    data = _read_bytes(source, name)
    if data.startswith(_PARQUET) and (data.endswith(_PARQUET) or b"\0" in data[:100]):
        return _read_parquet(data, name)
    if data.startswith(_WORKBOOKS):
        return tidy(read_sheet(data, name, sheet, expected), name, "", options)
    try:
        # Polars checks UTF-8 as it parses, which saves a large file two copies.
        data = (data if encoding == "utf-8" else data.decode(encoding).encode()).removeprefix(codecs.BOM_UTF8)
        suffix = Path(str(source).lower().removesuffix(".gz")).suffix
        if suffix in _SVMLIGHT_SUFFIXES or is_svmlight(data):
            return read_svmlight(data, name)
        table, separator = read_delimited(data, name, options)
    except UnicodeError as error:
        raise InputError(
            f"{name} is not {encoding} text{_place(data, encoding)}. "
            "Save it as CSV UTF-8, or name its encoding, as in --encoding cp1252."
        ) from error
    return tidy(table, name, separator, options)


def _place(data: bytes, encoding: str) -> str:
    before, found, _ = data.decode(encoding, errors="replace").partition("\ufffd")
    line = before.count("\n") + 1
    return f" (line {line:,})" if found else ""


def _read_bytes(source: str | Path, name: str) -> bytes:
    path = Path(source)
    try:
        data = sys.stdin.buffer.read() if str(source) == "-" else path.read_bytes()
    except FileNotFoundError as error:
        hint = did_you_mean(path.name, (other.name for other in path.parent.glob("*"))) or " Check the path."
        raise InputError(f"There is no file {name}.{hint}") from error
    except OSError as error:
        raise InputError(
            f"{name} cannot be read: {error.strerror}. Name a file that you may read."
        ) from error
    try:
        return gzip.decompress(data) if data.startswith(_GZIP) else data
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{name} is a damaged gzip file ({error}). Copy or export it again.") from error


def _read_parquet(data: bytes, name: str) -> pl.DataFrame:
    try:
        return pl.read_parquet(io.BytesIO(data))
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"{name} is a damaged Parquet file ({cause}). Copy or export it again.") from error
