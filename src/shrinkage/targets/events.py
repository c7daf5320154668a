"""The column that says whether a time ended in the event."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from shrinkage.arrays import Array
from shrinkage.columns.codes import ends_without_strays, stray_codes
from shrinkage.errors import DataWarning, InputError
from shrinkage.targets.coding import TargetCoding
from shrinkage.text import shell_quoted


def learn_events(coding: TargetCoding, column: Any, name: str, event: Any) -> TargetCoding:
    """The coding in which `event` marks an event. With None the column must be 0/1, true/false or 1/2."""
    if event is None and _is_indicator(column):
        return coding
    from shrinkage.columns.levels import level_text, loose_key
    from shrinkage.columns.names import list_names

    texts = _levels(column, name, coding)[0]
    keys = [loose_key(text) for text in texts]
    if event is None and set(keys) <= {0, 1}:
        return coding
    if event is None and texts == ["1", "2"]:
        event = 2
        warnings.warn(
            f"Column {name!r} holds 1 and 2, so 2 is read as the event and 1 as censored, as R does. "
            f"For the reverse, give event=1, or --event {_setting(name, '1')}.",
            DataWarning,
            stacklevel=2,
        )
    if event is None or (mark := loose_key(level_text(event))) not in keys:
        example = texts[-1] if texts else "1"
        raise InputError(
            f"The event column {name!r} holds {list_names(texts)}. Say which of them marks the event, "
            f"as in event={example!r} or --event {_setting(name, example)}."
        )
    censored = tuple(text for text, key in zip(texts, keys, strict=True) if key != mark)
    _refuse_codes(censored, texts, name)
    return replace(coding, event=level_text(event), censored=censored or None)


def _refuse_codes(censored: tuple[str, ...], texts: list[str], name: str) -> None:
    """A status such as -999 is unknown, and must not pass for a censored time."""
    from shrinkage.columns.missing import as_codes

    strays = stray_codes(*ends_without_strays(np.array(as_codes(texts))))
    if codes := [f"{value:g}" for value in as_codes(censored) if value in strays]:
        raise InputError(
            f"The event column {name!r} holds {codes[0]}, which looks like a code for missing. Leave those "
            f"rows out with missing={{{name!r}: [{codes[0]}]}} or --missing {_setting(name, codes[0])}."
        )


def read_events(coding: TargetCoding, column: Any, name: str) -> Array:
    """1 for an event, 0 for a censored time and NaN for a missing cell."""
    if (coding.event, coding.censored) == ("1", ("0",)) and _is_indicator(column):
        return column.astype(np.float64)
    from shrinkage.columns.levels import loose_key
    from shrinkage.columns.names import list_names

    texts, codes, missing = _levels(column, name, coding)
    meanings = dict.fromkeys(map(loose_key, coding.censored or ()), 0.0) | {loose_key(coding.event): 1.0}
    if coding.censored and (unknown := [text for text in texts if loose_key(text) not in meanings]):
        raise InputError(
            f"The event column {name!r} holds {unknown[0]!r}, but in training {coding.event!r} marked an "
            f"event and {list_names(coding.censored)} a censored time. Code these rows the same way, or "
            f"give --event {_setting(name, 'VALUE')}."
        )
    events = np.full(len(missing), np.nan)
    events[~missing] = np.array([meanings.get(loose_key(text), 0.0) for text in texts])[codes]
    return events


def _setting(name: str, value: str) -> str:
    """COL=VALUE, to paste into a command."""
    return shell_quoted(f"{name}={value}")


def _is_indicator(column: Any) -> bool:
    """Whether it is a NumPy array of 0 and 1, which needs no dataframe library."""
    plain = type(column) is np.ndarray and column.dtype.kind in "biuf"
    return plain and bool(((column == 0) | (column == 1)).all())


def _levels(column: Any, name: str, coding: TargetCoding) -> tuple[list[str], Array, Array]:
    """The distinct values as text, each known row's position among them, and which rows are missing."""
    from shrinkage.columns.levels import level_text
    from shrinkage.columns.target import read_target

    read = read_target(column, name, "auto", missing=coding.missing[-1] if coding.missing else ())
    levels, codes = np.unique(read.values[~read.missing], return_inverse=True)
    return [level_text(level) for level in levels.tolist()], codes, read.missing
