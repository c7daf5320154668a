"""Which of a file's text columns are numbers, dates or true and false.

Typing a column hides how it was written, which a model must learn. So percentages stay text for the
encoder, and under `keep_notation` so does any other notation that the column's own cells settle.
"""

import re

import polars as pl

from shrinkage.columns.cells import MISSING, NO_VALUE, Cells, holds
from shrinkage.columns.dates import clock_of, days_as_datetimes, read_dates
from shrinkage.columns.numbers import (
    CODE,
    DECIMAL_REMEDY,
    THREE_DECIMALS,
    evident_decimal,
    is_word_unit,
    may_be_numbers,
    read_numbers,
)
from shrinkage.io.options import ReadOptions

TOP_ROWS = 200  # A word this near the top settles that a column stays text, without reading it all.


_MAY_BE_TYPED = re.compile(r"\d|inf|true|false", re.IGNORECASE)


def is_word(text: str | None) -> bool:
    """Whether one cell shows that its column stays text, which spares a dozen calls to Polars."""
    return text is not None and not _MAY_BE_TYPED.search(text) and text.lower() not in NO_VALUE


def file_decimal(table: pl.DataFrame, text_columns: list[str], separator: str) -> str | None:
    """The decimal mark that the file as a whole uses, if it shows one."""
    if pl.Float64 in set(table.dtypes):
        return "."
    top = table.head(TOP_ROWS)
    tops = [top.get_column(name) for name in text_columns[:TOP_ROWS]]
    numeric = [texts for texts in tops if may_be_numbers(texts)]
    evident = evident_decimal(pl.concat(numeric)) if numeric else None
    return evident or ("." if separator == "," else None)


def typed(
    texts: pl.Series, name: str, decimal: str | None, separator: str, options: ReadOptions
) -> pl.Series:
    """The column in the type that its cells have. `decimal` is the file's mark, given or found."""
    top = texts.head(TOP_ROWS)
    if _are_truths(top) and _are_truths(texts) and not texts.is_in(list(MISSING)).all():
        return _without_markers(texts).str.to_lowercase() == "true"
    if may_be_numbers(top):
        numbers = _as_numbers(texts, name, decimal, separator, options.keep_notation)
        if numbers is not None:
            return numbers
    if options.day_first is not None:
        cells = Cells(name, texts).distinct()
        dates = read_dates(cells, options.day_first)
        if dates.is_dates() and not dates.stray.any():
            moments = days_as_datetimes(cells.spread(dates.days))
            return moments if clock_of(cells) == "local" else moments.dt.replace_time_zone("UTC")
    return texts


def has_marks(texts: pl.Series) -> bool:
    """Whether a column starts as numbers in text, some with a mark for decimals or thousands."""
    top = texts.head(TOP_ROWS).alias("")  # Polars would take a name such as '^a$' for a pattern.
    return bool(top.str.contains("[.,]").any()) and may_be_numbers(top)


def _are_truths(texts: pl.Series) -> bool:
    return bool((texts.str.contains("^(?i:true|false)$") | texts.is_in(list(MISSING))).all())


def _as_numbers(
    texts: pl.Series, name: str, decimal: str | None, separator: str, keep_notation: bool
) -> pl.Series | None:
    """The column as numbers; None if it stays text."""
    present = _without_markers(texts)
    if present.null_count() == len(texts) or present.str.contains(CODE).any():
        return None
    if decimal is None and separator == ";":
        _refuse_points_that_may_group(Cells(name, present))
    for dtype in (pl.Int64, pl.UInt64) if decimal == "," else (pl.Int64, pl.UInt64, pl.Float64):
        numbers = present.cast(dtype, strict=False)
        if numbers.null_count() == present.null_count():
            return numbers
    if (keep_notation or present.str.ends_with("%").any()) and _settle_their_mark(present):
        return None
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


def _settle_their_mark(texts: pl.Series) -> bool:
    """Whether numbers in text can be read without knowing the rest of the file."""
    marked = texts.filter(texts.str.contains("[.,]"))
    return marked.is_empty() or any(evident_decimal(some) for some in (marked.head(TOP_ROWS), marked))


def _refuse_points_that_may_group(cells: Cells) -> None:
    """Semicolons come from countries where 1.234 may be a thousand and more."""
    doubtful = holds(cells.values.str.contains(THREE_DECIMALS))
    if (doubtful == holds(cells.values.str.contains("[.,]"))).all():
        cells.refuse(doubtful, "a point that may be for decimals or thousands", DECIMAL_REMEDY)


def _without_markers(texts: pl.Series) -> pl.Series:
    return texts.set(texts.is_in(list(MISSING)).fill_null(False), None)
