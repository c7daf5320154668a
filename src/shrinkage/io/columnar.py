"""Parquet and Feather files, whose columns have types of their own."""

import base64
import io
import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import polars as pl

from shrinkage.errors import InputError
from shrinkage.io.formats import Format, InputFile
from shrinkage.io.options import ReadOptions
from shrinkage.resources import free_memory

_UNNAMED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")
_FIXED_OFFSET = re.compile(r"[-+]\d\d:\d\d")
_FEWEST_BYTES_IN_A_CELL = 4


def read_columnar(file: InputFile, options: ReadOptions) -> pl.DataFrame:
    with reading_columnar(file):
        table = scan_columnar(file, options)
        rows, columns = shape_of(table)
        # A constant column takes next to no room in the file, however long it is.
        if _FEWEST_BYTES_IN_A_CELL * rows * columns > free_memory():
            raise InputError(
                f"{file.name} has {rows:,} rows of {columns:,} columns, which do not fit in memory. "
                "Stream it: pass its path to fit, or use --stream."
            )
        return table.collect()


def scan_columnar(file: InputFile, options: ReadOptions) -> pl.LazyFrame:
    """The file's columns, without the index that pandas or Dask saved unless `options` names it."""
    on_disk = isinstance(file.content, Path) and not file.is_compressed
    content = file.content if on_disk else file.read()

    def source() -> Path | io.BytesIO:
        return content if isinstance(content, Path) else io.BytesIO(content)

    if file.format is Format.FEATHER:
        table, index = pl.scan_ipc(source(), glob=False, hive_partitioning=False), []
    else:
        metadata = pl.read_parquet_metadata(source())
        _allow_fixed_offsets(metadata)
        table, index = pl.scan_parquet(source(), glob=False, hive_partitioning=False), _index_of(metadata)
    schema = table.collect_schema()
    saved = [name for name in schema if name in index or _UNNAMED_INDEX.fullmatch(name)]
    dropped = [name for name in saved if not options.names_column(name)]
    plain = [column for at, dtype in enumerate(schema.dtypes()) if (column := _plain(at, dtype)) is not None]
    if plain:
        table = table.with_columns(plain)
    return table.drop(dropped) if dropped else table


def shape_of(table: pl.LazyFrame) -> tuple[int, int]:
    return table.select(pl.len()).collect().item(), len(table.collect_schema())


@contextmanager
def reading_columnar(file: InputFile) -> Iterator[None]:
    """Turn Polars' errors into ones that name the file, and say whether it is damaged."""
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        cause, kind = str(error).partition("\n")[0], file.format.value
        if isinstance(error, pl.exceptions.DuplicateError) or re.search(
            "precision must|not (yet )?supp", cause
        ):
            raise InputError(
                f"{file.name} has a {kind} column that Polars cannot read ({cause}). "
                "Rename, convert or drop that column."
            ) from None
        raise InputError(
            f"{file.name} is a damaged {kind} file ({cause}). Copy or export it again."
        ) from None


def _plain(position: int, dtype: pl.DataType) -> pl.Expr | None:
    """The column in a type that Polars can compute with; None if it has one already."""
    if isinstance(dtype, pl.Datetime) and _FIXED_OFFSET.fullmatch(dtype.time_zone or ""):
        return pl.nth(position).cast(pl.Int64).cast(pl.Datetime(dtype.time_unit, "UTC"))
    # A pandas period, for one, is stored as a count of periods. Older versions of Polars give only that.
    if hasattr(dtype, "ext_storage"):
        return pl.nth(position).ext.storage()
    return None


def _index_of(metadata: dict[str, str]) -> list[str]:
    """The columns that hold a pandas index. A plain range is described in the metadata, and has none."""
    with suppress(ValueError, KeyError, TypeError):
        return [name for name in json.loads(metadata["pandas"])["index_columns"] if isinstance(name, str)]
    return []


def _allow_fixed_offsets(metadata: dict[str, str]) -> None:
    """Polars panics at a time zone such as +05:30, and its only switch for that is in the environment."""
    with suppress(ValueError):
        if re.search(rb"[-+]\d\d:(?!00)\d\d\0", base64.b64decode(metadata.get("ARROW:schema", ""))):
            os.environ.setdefault("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "1")
