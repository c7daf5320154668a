"""From the cells of a sheet or a delimited file to typed columns.

A column that cannot be read cleanly stays text. Only the encoder knows whether it is used, and whether
the user calls it a category, so the complaint is left to it.
"""

import re
import warnings

import numpy as np
import polars as pl

from shrinkage.arrays import Array
from shrinkage.errors import DataWarning, InputError
from shrinkage.tables.cells import MISSING, NO_VALUE, PADDING, Cells, holds
from shrinkage.tables.columns import UNNAMED
from shrinkage.tables.dates import days_as_datetimes, read_dates
from shrinkage.tables.numbers import (
    CODE,
    DECIMAL_REMEDY,
    THREE_DECIMALS,
    evident_decimal,
    is_word_unit,
    may_be_numbers,
    read_numbers,
)
from shrinkage.tables.options import ReadOptions

TOP_ROWS = 200  # A word this near the top settles that a column stays text, without reading it all.
_TOTAL = re.compile(r"(?:grand |sub)?totals?:?|sum:?|summe|gesamt", re.IGNORECASE)
_MAY_BE_TYPED = re.compile(r"\d|inf|true|false", re.IGNORECASE)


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

    undecided = [name for name in text_columns if not _is_word(table.get_column(name)[0])]
    decimal = options.decimal or _file_decimal(table, undecided, separator)
    if _ends_with_totals(table, text_columns, decimal):
        warnings.warn(f"The last row of {source} holds totals, and is left out.", DataWarning, stacklevel=3)
        table = table.head(-1)
    kept = options.kept_as_text(names)
    for at in map(int, undecided):
        if names[at] not in kept:
            column = _typed(table.to_series(at), names[at], decimal, options.day_first, separator)
            table.replace_column(at, column.alias(str(at)))
    table.columns = names
    blank = [name for name in filter(UNNAMED.fullmatch, names) if not table.get_column(name).count()]
    return table.drop(blank) if blank else table


def _is_word(text: str | None) -> bool:
    """Whether one cell shows that its column stays text, which spares a dozen calls to Polars."""
    return text is not None and not _MAY_BE_TYPED.search(text) and text.lower() not in NO_VALUE


def _unpadded(table: pl.DataFrame, text_columns: list[str]) -> pl.DataFrame:
    # Looking at the distinct values takes a fifth of the time of rewriting a column.
    is_padded = pl.all().unique().str.contains(f"^$|^[{PADDING}]|[{PADDING}]$").any()
    if not (padded := [flag.name for flag in table[text_columns].select(is_padded) if flag.item()]):
        return table
    stripped = pl.selectors.by_name(padded).str.strip_chars(PADDING)
    return table.with_columns(pl.when(stripped != "").then(stripped))


def _file_decimal(table: pl.DataFrame, text_columns: list[str], separator: str) -> str | None:
    """The decimal mark that the file as a whole uses, if it shows one."""
    if pl.Float64 in set(table.dtypes):
        return "."
    top = table.head(TOP_ROWS)
    tops = [top.get_column(name) for name in text_columns[:TOP_ROWS]]
    numeric = [texts for texts in tops if may_be_numbers(texts)]
    evident = evident_decimal(pl.concat(numeric)) if numeric else None
    return evident or ("." if separator == "," else None)


def _ends_with_totals(table: pl.DataFrame, text_columns: list[str], decimal: str | None) -> bool:
    """Whether the last row alone is labelled as a total, and holds the sum of a column."""
    last = table.row(-1, named=True)
    labelled = (name for name in text_columns if _TOTAL.fullmatch(last[name] or ""))
    if not any((table.get_column(name) == last[name]).sum() == 1 for name in labelled):
        return False
    cells = (Cells(column.name, column) for column in table.get_columns())
    columns = (read_numbers(column, decimal).numbers for column in cells)
    return any(column[-1] and np.isclose(np.nansum(column[:-1]), column[-1], rtol=1e-3) for column in columns)


def _typed(
    texts: pl.Series, name: str, decimal: str | None, day_first: bool | None, separator: str
) -> pl.Series:
    top = texts.head(TOP_ROWS)
    if _are_truths(top) and _are_truths(texts) and not texts.is_in(list(MISSING)).all():
        return _without_markers(texts).str.to_lowercase() == "true"
    if may_be_numbers(top) and (numbers := _as_numbers(texts, name, decimal, separator)) is not None:
        return numbers
    if day_first is not None:
        cells = Cells(name, texts).distinct()
        dates = read_dates(cells, day_first)
        if dates.is_dates() and not dates.stray.any():
            return days_as_datetimes(cells.spread(dates.days))
    return texts


def _are_truths(texts: pl.Series) -> bool:
    return bool((texts.str.contains("^(?i:true|false)$") | texts.is_in(list(MISSING))).all())


def _as_numbers(texts: pl.Series, name: str, decimal: str | None, separator: str) -> pl.Series | None:
    present = _without_markers(texts)
    if present.null_count() == len(texts) or present.str.contains(CODE).any():
        return None
    if decimal is None and separator == ";":
        _refuse_points_that_may_group(Cells(name, present))
    for dtype in (pl.Int64, pl.UInt64) if decimal == "," else (pl.Int64, pl.UInt64, pl.Float64):
        numbers = present.cast(dtype, strict=False)
        if numbers.null_count() == present.null_count():
            return numbers
    cells = Cells(name, present).distinct()
    reading = read_numbers(cells, decimal)
    if (
        reading.stray.any()
        or reading.ambiguous.any()
        or is_word_unit(reading.unit)
        or not reading.is_numeric()
    ):
        return None
    return pl.Series(cells.spread(reading.numbers), nan_to_null=True)


def _refuse_points_that_may_group(cells: Cells) -> None:
    """Semicolons come from countries where 1.234 may be a thousand and more."""
    doubtful = holds(cells.values.str.contains(THREE_DECIMALS))
    if (doubtful == holds(cells.values.str.contains("[.,]"))).all():
        cells.refuse(doubtful, "a point that may be for decimals or thousands", DECIMAL_REMEDY)


def _without_markers(texts: pl.Series) -> pl.Series:
    return texts.set(texts.is_in(list(MISSING)).fill_null(False), None)
