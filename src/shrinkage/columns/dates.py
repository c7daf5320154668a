"""Dates, typed or written as text, as days since 1970-01-01 (UTC, where they carry a zone)."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from shrinkage.arrays import Array
from shrinkage.columns.cells import Cells, holds

_MICROSECONDS_A_DAY = 86_400e6
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[A-Za-z]{0,6}\.?"
_YEAR = r"[12][0-9]{3}"
_N = r"[0-9]{1,2}"
# Each shape with its format, once the marks between its parts have become spaces.
_CLEAR_SHAPES = {
    rf"{_YEAR}[-/.]{_N}[-/.]{_N}": "%Y %m %d",
    rf"{_N}\.?[- /]{_MONTH}[-, /]+{_YEAR}": "%d %B %Y",
    rf"{_N}[- /]{_MONTH}[- /][0-9]{{2}}": "%d %B %y",
    rf"{_MONTH}[- /]{_N}[-, /]+{_YEAR}": "%B %d %Y",
}
_MONTH_SHAPES = {rf"{_YEAR}[-/][01][0-9]": "%Y %m", rf"{_MONTH}[- /]{_YEAR}": "%B %Y"}
# The day and month come in either order. 1.2.10 is a version, so short years need slashes or zeros.
_EITHER_ORDER = {
    rf"{_N}[-/.]{_N}[-/.]{_YEAR}": "%Y",
    rf"{_N}/{_N}/[0-9]{{2}}|[0-9]{{2}}[-.][0-9]{{2}}[-.][0-9]{{2}}": "%y",
}
_ANY_SHAPE = "^(?:" + "|".join([*_CLEAR_SHAPES, *_MONTH_SHAPES, *_EITHER_ORDER]) + ")(?:$|[T, ])"
_TIME = r"(?:T|,? +)([0-9]{1,2}:[0-9]{2}.*)$"
_TIME_FORMATS = ["%H:%M:%S%.f", "%H:%M", "%H:%M:%S%.f%#z", "%H:%M%#z", "%I:%M:%S%p", "%I:%M%p"]
_ISO_FORMATS = ["%Y-%m-%d", "%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%dT%H:%M:%S%.f"]
_ORDER_REMEDY = (
    "Say which with --day-first or --month-first (day_first= in read_table), or write dates as 2024-01-31."
)


@dataclass(frozen=True)
class DateReading:
    """What a column of text gives as dates. Each array has one entry for each of the cells' values.

    Attributes:
        days: NaN where missing or stray.
        ambiguous: Is another date with day and month swapped, and nothing says which is meant.
        day_first: The order, if the cells or the caller settled it.
    """

    cells: Cells
    days: Array
    ambiguous: Array
    day_first: bool | None = None

    @property
    def stray(self) -> Array:
        return self.cells.texts.is_not_null().to_numpy() & np.isnan(self.days)

    def is_dates(self) -> bool:
        """Whether the column is meant as dates, even if some cells are not."""
        counts, read = self.cells.counts, ~np.isnan(self.days)
        return bool(counts[read].sum() > 2 * counts[self.stray].sum() or read.sum() > 10 * self.stray.sum())

    def checked(self, remedy: str) -> Array:
        """The date in each row, or an error that names the first cell that has none."""
        self.cells.refuse(self.stray, "text that is not a date", remedy)
        self.cells.refuse(self.ambiguous, "dates that may have the day or the month first", _ORDER_REMEDY)
        return self.cells.spread(self.days)


def is_date_type(values: pl.Series) -> bool:
    return values.dtype in (pl.Date, pl.Datetime)


def typed_days(values: pl.Series) -> Array:
    return values.dt.epoch("us").to_numpy() / _MICROSECONDS_A_DAY


def days_as_datetimes(days: Array) -> pl.Series:
    microseconds = pl.Series(np.round(days * _MICROSECONDS_A_DAY), nan_to_null=True)
    return microseconds.cast(pl.Int64).cast(pl.Datetime("us"))


def read_dates(cells: Cells, day_first: bool | None = None) -> DateReading:
    """Read text as dates. `day_first` decides where the column's own cells do not."""
    texts = cells.texts
    nowhere = np.zeros(len(texts), dtype=bool)
    if not texts.str.contains(_ANY_SHAPE).any():
        return DateReading(cells, np.full(len(texts), np.nan), nowhere)
    if texts.str.contains(f"^{_YEAR}-").all():
        days = _parse(texts, _ISO_FORMATS)
        if np.isnan(days).sum() == texts.null_count():
            return DateReading(cells, days, nowhere, day_first)

    dates = texts.str.replace(_TIME, "")
    clock = texts.str.extract(_TIME).fill_null("0:00").str.replace("UTC|GMT", "Z").str.replace_all(" ", "")
    time_of_day = _parse("1970-01-01 " + clock, [f"%Y-%m-%d {form}" for form in _TIME_FORMATS])
    clear = np.fmax(_parse_shapes(dates, _CLEAR_SHAPES), _parse_shapes(dates, _MONTH_SHAPES, day="1 "))
    by_day, by_month = (
        _parse_shapes(dates, {shape: f"{order} {year}" for shape, year in _EITHER_ORDER.items()})
        for order in ("%d %m", "%m %d")
    )
    unread_by_day, unread_by_month = np.isnan(by_day).sum(), np.isnan(by_month).sum()
    if unread_by_day != unread_by_month:
        day_first = bool(unread_by_day < unread_by_month)
    # No country writes 01.02.2024 with the month first.
    dotted = holds(dates.str.contains(".", literal=True))
    ambiguous = (np.abs(by_day - by_month) > 0) & ~dotted if day_first is None else nowhere
    days = np.fmax(clear, by_month if day_first is False else by_day) + time_of_day
    return DateReading(cells, days, ambiguous, day_first)


def _parse_shapes(dates: pl.Series, shapes: dict[str, str], day: str = "") -> Array:
    days = np.full(len(dates), np.nan)
    for shape, form in shapes.items():
        fits = holds(dates.str.contains(f"^(?:{shape})$"))
        if fits.any():
            words = dates.filter(fits).str.replace_all(r"[-/., ]+", " ").str.replace(r"(?i)\bsept\b", "Sep")
            days[fits] = _parse(day + words, [f"%d {form}" if day else form])
    return days


def _parse(texts: pl.Series, formats: list[str]) -> Array:
    """Each text under the first format that reads it."""
    days = np.full(len(texts), np.nan)
    for form in formats:
        unread = np.isnan(days) & texts.is_not_null().to_numpy()
        if unread.any():
            days[unread] = typed_days(texts.filter(unread).str.to_datetime(form, strict=False, cache=False))
    return days
