"""The order in time of a table's rows, for folds that must never train on the future."""

import re
from typing import Any

import numpy as np
import polars as pl

from shrinkage.arrays import Array
from shrinkage.columns.cells import Cells
from shrinkage.columns.dates import is_date_type, read_dates, typed_days
from shrinkage.columns.frames import open_frame
from shrinkage.columns.names import find_position, list_names, match_names
from shrinkage.columns.numbers import typed_numbers
from shrinkage.errors import InputError

# The names of columns of numbers that count time.
_TIME_NAME = re.compile(r"year|yr|date|time|day|month|week|quarter|period", re.IGNORECASE)
_INDEX = "index"


def times_of(table: Any, rows: Array | None, column: str, day_first: bool | None) -> Array | None:
    """A number for each of the rows that rises with time; None if they are already in that order.

    `column` names the column of times, or is "rows" for the rows' own order, or "" to go by the dates.
    """
    frame = open_frame(table, rows)
    if column == "rows" and match_names([column], frame.names) == [None]:
        return None
    names_index = column == _INDEX and match_names([column], frame.names) == [None]
    if names_index and (index := _index_times(table, rows)):
        return index[_INDEX]
    if column:
        return _named_times(frame.cells(find_position(frame.names, column)), day_first)
    dates, counters = dict[str, Array](), list[Array]()
    for at, name in enumerate(frame.names):
        if frame.numeric[at] and _TIME_NAME.search(name):
            counters.append(frame.numbers(np.array([at]))[:, 0])
        elif not frame.numeric[at] and (days := _days(frame.cells(at), day_first)) is not None:
            dates[name] = days
    dates |= _index_times(table, rows)
    for columns in (dates.values(), counters):
        directions = set(map(_direction, columns))
        if 1 in directions:
            return None
        if -1 in directions:
            return -np.arange(frame.n_rows)
    if unsorted := [name for name, days in dates.items() if _direction(days) is None]:
        raise InputError(
            f"Folds in time order need the rows in that order, but the dates in {list_names(unsorted)} both "
            f"rise and fall. Name the column to go by, as in cv='time:{unsorted[0]}' (--folds on the command "
            "line), or give 'time:rows' if the rows are oldest first."
        )
    return None


def _index_times(table: Any, rows: Array | None) -> dict[str, Array]:
    """The times in a pandas table's index, if it has any, as a column named "index"."""
    index, found = getattr(table, "index", None), {}
    for level in range(getattr(index, "nlevels", 0)):
        values = table.index.get_level_values(level)
        if hasattr(values, "asi8") and values.dtype.kind != "i":  # Dates, periods and durations.
            times = np.where(values.isna(), np.nan, values.asi8)
            found[_INDEX] = times if rows is None else times[rows]
    return found


def _direction(times: Array) -> int | None:
    """1 if the times only rise, −1 if they only fall, 0 if they are constant, and else None."""
    steps = np.diff(times[~np.isnan(times)])
    rises, falls = bool((steps > 0).any()), bool((steps < 0).any())
    return None if rises and falls else rises - falls


def _days(cells: Cells, day_first: bool | None) -> Array | None:
    """Each row's date in days; None if the column holds no dates."""
    if is_date_type(cells.values):
        return cells.spread(typed_days(cells.values))
    if cells.values.dtype != pl.String:
        return None
    reading = read_dates(cells.distinct(), day_first)
    return reading.checked("Fix those cells, or leave them empty.") if reading.is_dates() else None


def _named_times(cells: Cells, day_first: bool | None) -> Array:
    times = _days(cells, day_first)
    if times is None and (numbers := typed_numbers(cells.values)) is not None:
        times = cells.spread(numbers)
    if times is None or np.isnan(times).any():
        raise InputError(
            f"Column {cells.name!r} orders the folds, so it needs a date or a number in every row. "
            "Fill its gaps, or name another column."
        )
    return times
