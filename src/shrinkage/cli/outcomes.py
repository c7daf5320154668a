"""Columns that are worked out from the file's: an exposure's logarithm, events, and shares of trials.

Each is named for its recipe, as `log(years)` or `status=2`. The model keeps the name, so `predict` and
`evaluate` read another file by the same rule.
"""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from shrinkage.arrays import Array
from shrinkage.columns.levels import level_text, loose_key
from shrinkage.columns.names import find_column, list_names, match_names
from shrinkage.columns.target import read_target
from shrinkage.errors import DataWarning, InputError
from shrinkage.model.model import Model
from shrinkage.targets.rows import refuse


def _numbers(series: pl.Series, decimal: str | None) -> Array:
    """NaN where a cell is missing."""
    return read_target(series, series.name, "numbers", decimal).values


def check_offset(model: Model, given: Mapping[str, Any]) -> None:
    if model.has_offset and not (given["offset"] or given["exposure"] or model.offset_column):
        raise InputError("This model was fitted with an offset. Name its column with --offset or --exposure.")


def offset_source(
    columns: Sequence[str], given: Mapping[str, Any], saved: str | None
) -> tuple[str | None, bool]:
    """The offset's column, and whether it is an exposure. `saved` is the name that a model keeps."""
    if given.get("exposure") and given["offset"]:
        raise InputError("--exposure is a kind of offset. Give one of them, or add them into one column.")
    if name := given.get("exposure") or given["offset"]:
        return find_column(columns, name), not given["offset"]
    if saved is None:
        return None, False
    if saved.startswith("log(") and saved.endswith(")") and match_names([saved], columns) == [None]:
        return find_column(columns, saved[4:-1]), True
    return find_column(columns, saved), False


def offset_of(
    table: pl.DataFrame, name: str | None, is_exposure: bool, decimal: str | None
) -> pl.Series | None:
    if name is None or not is_exposure:
        return None if name is None else table[name]
    exposure = _numbers(table[name], decimal)
    refuse(
        table[name], "exposure", "not positive", exposure <= 0, "Such a row can have no count, so drop it."
    )
    return pl.Series(f"log({name})", np.log(exposure), nan_to_null=True)


def event_source(columns: Sequence[str], event: str) -> tuple[str, str | None]:
    """The column, and the value that marks an event if one is named."""
    name, equals, value = event.rpartition("=")
    if equals and match_names([event], columns) == [None]:
        return find_column(columns, name), value
    return find_column(columns, event), None


def events_of(series: pl.Series, value: str | None, decimal: str | None, training: bool) -> pl.Series:
    """1 for an event and 0 for a censored time."""
    column = read_target(series, series.name, "auto", decimal)
    levels, codes = np.unique(column.values[~column.missing], return_inverse=True)
    texts = [level_text(level) for level in levels.tolist()]
    keys = [loose_key(text) for text in texts]
    if value is None and training and texts == ["1", "2"]:
        value = "2"
        warnings.warn(
            f"Column {series.name!r} holds 1 and 2, so 2 is read as the event and 1 as censored, as R does. "
            f"For the reverse, give --event '{series.name}=1'.",
            DataWarning,
            stacklevel=2,
        )
    mark = loose_key(value or "1")
    unclear = not set(keys) <= {0, 1} if value is None else training and mark not in keys
    if unclear:
        raise InputError(
            f"Column {series.name!r} holds {list_names(texts)}. Say which of them marks the event, "
            f"as in --event '{series.name}={texts[-1] if texts else 1}'."
        )
    events = np.full(len(series), np.nan)
    events[~column.missing] = np.array([key == mark for key in keys])[codes]
    return pl.Series(series.name if value is None else f"{series.name}={value}", events, nan_to_null=True)


def shares_of(target: pl.Series, trials: pl.Series, decimal: str | None) -> pl.Series:
    """Whole numbers count successes. Any others are shares already."""
    values, counts = _numbers(target, decimal), _numbers(trials, decimal)
    if (values[~np.isnan(values)] % 1).any():
        return target
    refuse(
        target,
        "successes",
        "more than the trials",
        values > counts,
        "Check that --trials counts all of them.",
    )
    return pl.Series(target.name, values / np.where(counts > 0, counts, 1), nan_to_null=True)
