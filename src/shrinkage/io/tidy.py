"""From the cells of a sheet or a delimited file to typed columns.

A column that cannot be read cleanly stays text. Only the encoder knows whether it is used, and whether
the user calls it a category, so the complaint is left to it.
"""

import re
import warnings

import numpy as np
import polars as pl

from shrinkage.arrays import Array
from shrinkage.columns.cells import PADDING, Cells
from shrinkage.columns.names import UNNAMED
from shrinkage.columns.numbers import (
    read_numbers,
)
from shrinkage.errors import DataWarning, InputError
from shrinkage.io.column_types import file_decimal, is_word, typed
from shrinkage.io.options import ReadOptions

_TOTAL = re.compile(r"(?:grand |sub)?totals?:?|sum:?|summe|gesamt", re.IGNORECASE)


def empty_rows(table: pl.DataFrame) -> Array:
    if not all(table.null_count().row(0)):
        return np.zeros(table.height, dtype=bool)
    return table.select(pl.all_horizontal(pl.all().is_null())).to_series().to_numpy()


def tidy(table: pl.DataFrame, source: str, separator: str, options: ReadOptions) -> pl.DataFrame:
    """The table without padding, empty rows or a row of totals, and with its numbers as numbers."""
    # Polars takes a name such as '^a$' for a pattern, so columns go by their positions until the end.
    names, table = table.columns, table.clone()
    table.columns = list(map(str, range(table.width)))
    text_columns = [
        name for name, dtype in zip(table.columns, table.dtypes, strict=True) if dtype == pl.String
    ]
    if text_columns:
        table = _unpadded(table, text_columns)
    empty = empty_rows(table)
    if table.width == 1:
        # In a single column an empty line is a missing value, and only those at the end are not rows.
        empty = np.logical_and.accumulate(empty[::-1])[::-1]
    if empty.any():
        table = table.filter(~empty)
    if not table.height:
        raise InputError(f"{source} has a header but no rows of data. Check how it was exported.")

    undecided = [name for name in text_columns if not is_word(table.get_column(name)[0])]
    decimal = options.decimal or file_decimal(table, undecided, separator)
    if _ends_with_totals(table, text_columns, decimal):
        warnings.warn(f"The last row of {source} holds totals, and is left out.", DataWarning, stacklevel=3)
        table = table.head(-1)
    kept = options.kept_as_text(names)
    for at in map(int, undecided):
        if names[at] not in kept:
            column = typed(table.to_series(at), names[at], decimal, options.day_first, separator)
            table.replace_column(at, column.alias(str(at)))
    table.columns = names
    blank = [name for name in filter(UNNAMED.fullmatch, names) if not table.get_column(name).count()]
    return table.drop(blank) if blank else table


def _unpadded(table: pl.DataFrame, text_columns: list[str]) -> pl.DataFrame:
    # Looking at the distinct values takes a fifth of the time of rewriting a column.
    is_padded = pl.all().unique().str.contains(f"^$|^[{PADDING}]|[{PADDING}]$").any()
    if not (padded := [flag.name for flag in table[text_columns].select(is_padded) if flag.item()]):
        return table
    stripped = pl.selectors.by_name(padded).str.strip_chars(PADDING)
    return table.with_columns(pl.when(stripped != "").then(stripped))


def _ends_with_totals(table: pl.DataFrame, text_columns: list[str], decimal: str | None) -> bool:
    """Whether the last row alone is labelled as a total, and holds the sum of a column."""
    last = table.row(-1, named=True)
    labelled = (name for name in text_columns if _TOTAL.fullmatch(last[name] or ""))
    if not any((table.get_column(name) == last[name]).sum() == 1 for name in labelled):
        return False
    cells = (Cells(column.name, column) for column in table.get_columns())
    columns = (read_numbers(column, decimal).numbers for column in cells)
    return any(column[-1] and np.isclose(np.nansum(column[:-1]), column[-1], rtol=1e-3) for column in columns)
