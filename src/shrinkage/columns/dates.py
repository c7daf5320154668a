"""Dates, typed or written as text, as days since 1970-01-01 (UTC, where they carry a zone)."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np
import polars as pl

from shrinkage.arrays import Array
from shrinkage.columns.cells import Cells, holds

# A column's times: with no zone, with offsets from UTC, or in UTC itself, which goes with either.
Clock: TypeAlias = Literal["local", "zoned", "utc"]

_UTC_NAMES = ("UTC", "ETC/UTC", "GMT", "ETC/GMT", "Z", "+00:00", "UTC+00:00")
_ZONE = r"[T ][0-9]{1,2}(?::[0-9]{2}){1,2}(?:\.[0-9]+)? ?(Z|UTC|GMT|[-+][0-9]{2}(?::?[0-9]{2})?)$"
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


def read_dates(cells: Cells, day_first: bool | None = None, learnt: bool = False) -> DateReading:
    """Read text as dates.

    Args:
        day_first: The order of day and month, where the column's own cells do not settle it.
        learnt: Whether `day_first` is a model's, so that no cell may settle the order for another.
    """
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
    if not learnt and unread_by_day != unread_by_month:
        day_first = bool(unread_by_day < unread_by_month)
    days, swapped = (by_month, by_day) if day_first is False else (by_day, by_month)
    only_swapped = np.isnan(days) & ~np.isnan(swapped)
    # No country writes 01.02.2024 with the month first, unless a cell such as 01.25.2024 shows it.
    dotted = holds(dates.str.contains(".", literal=True)) & (not (learnt and only_swapped.any()))
    ambiguous = (np.abs(by_day - by_month) > 0) & ~dotted if day_first is None else nowhere
    if learnt and day_first is None:
        days = np.where(only_swapped, swapped, days)
    elif learnt:
        trained = f"The training rows had the {'day' if day_first else 'month'} first."
        cells.refuse(only_swapped, "day and month in the other order", f"{trained} {_ORDER_REMEDY}")
    return DateReading(cells, np.fmax(clear, days) + time_of_day, ambiguous, day_first)


def clock_of(cells: Cells) -> Clock:
    """Whether a column of dates has time zones."""
    no_zone, has_offset = _zones(cells)
    if has_offset.any():
        return "utc" if no_zone.any() else "zoned"
    return "local" if (no_zone == _present(cells)).all() else "utc"


def check_clock(cells: Cells, trained: Clock) -> None:
    """Refuse times that have a zone where the training rows had none, or the reverse."""
    no_zone, has_offset = _zones(cells)
    if trained == "zoned":
        cells.refuse(no_zone, "dates with no time zone", "The training rows had one. Give these theirs.")
    elif trained == "local":
        remedy = "The training rows had none. Convert these to the zone that those were in, and drop it."
        cells.refuse(has_offset, "dates with a time zone", remedy)


def _zones(cells: Cells) -> tuple[Array, Array]:
    """For each value, whether it has no time zone, and whether it has one other than UTC."""
    present = _present(cells)
    if is_date_type(cells.values):
        zone = cells.time_zone
        return present & (zone is None), present & (zone is not None and zone.upper() not in _UTC_NAMES)
    zones = cells.texts.str.extract(_ZONE)
    return present & zones.is_null().to_numpy(), holds(zones.str.contains("[1-9]"))


def _present(cells: Cells) -> Array:
    return (cells.values if is_date_type(cells.values) else cells.texts).is_not_null().to_numpy()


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
