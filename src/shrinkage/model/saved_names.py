"""The columns that a model saved the names of, and whether those of a file are the same ones.

A series keeps its name through arithmetic: `np.log(df.price)` is still called price. So a model fitted on
a named series also saves its range, and a command uses that name unasked only if the values agree.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np

from shrinkage.columns.names import match_names
from shrinkage.errors import InputError
from shrinkage.targets.beside import read_numbers
from shrinkage.targets.observations import Observations, name_of
from shrinkage.targets.rows import Rows
from shrinkage.text import shell_quoted

if TYPE_CHECKING:
    from shrinkage.model.model import Model

# An end of a range may have been rounded when the file was written.
_ROUNDING = 1e-6


def offset_and_exposure(
    model: "Model", offset: str | None, exposure: str | float | None, columns: Sequence[str] = ()
) -> tuple[str | None, str | float | None]:
    """The columns that are named, or else the model's own. An exposure may be one number for every row."""

    def is_column(name: str) -> bool:
        return match_names([name], columns) != [None]

    if isinstance(exposure, str) and not is_column(exposure):
        with suppress(ValueError):
            exposure = float(exposure)
    if isinstance(exposure, int | float) and not 0 < exposure < np.inf:
        raise InputError(f"The exposure is {exposure:g}. Name a column, or give a positive number.")
    if (offset or exposure) and not (model.has_offset and model.has_exposure):
        return offset, exposure  # Either may stand for the other.
    offset, exposure = offset or model.offset_column, exposure or model.exposure_column
    if model.has_exposure and not exposure:
        raise InputError(
            "This model was fitted with an exposure. Name its column with --exposure (exposure= in Python), "
            "or give 1 for the rate."
        )
    if model.has_offset and not offset:
        raise InputError(
            "This model was fitted with an offset. Name its column with --offset (offset= in Python), or "
            "with --exposure if the offset is that column's logarithm."
        )
    if model.encoding and model.encoding.strict:
        return offset, exposure
    # A version 1 file saved an exposure as the offset log(name).
    logarithm = re.fullmatch(r"log\((.*)\)", offset or "", re.DOTALL)
    if logarithm and not exposure and not is_column(logarithm[0]):
        return None, logarithm[1]
    return offset, exposure


def value_ranges(given: Observations, rows: Rows, decimal: str | None) -> dict[str, tuple[float, float]]:
    """The least and greatest target and exposure, for those that were given as a series with a name."""
    ranges = {}
    for role in ("exposure",) if rows.classes else ("y", "exposure"):
        if role not in given.named and name_of(getattr(given, role)):
            values = read_numbers(given, role, rows.mask, decimal)[rows.mask]
            ranges[role] = float(np.nanmin(values)), float(np.nanmax(values))
    return ranges


def check_saved_name(
    model: "Model", given: Observations, role: str, option: str, decimal: str | None
) -> None:
    """Refuses an exposure with a value outside the saved range, or a target whose median is."""
    if role not in model.ranges:
        return
    from shrinkage.model.chunks import each_chunk

    (low, high), name = model.ranges[role], getattr(given, role)
    slack = _ROUNDING * max(abs(low), abs(high))
    for chunk in each_chunk(model, given, lambda chunk: chunk):
        values = read_numbers(chunk, role, np.zeros(chunk.n_rows, bool), decimal)
        values = values[~np.isnan(values)]
        values = np.median(values, keepdims=True) if role == "y" and len(values) else values
        if (outside := values[(values < low - slack) | (values > high + slack)]).size:
            raise InputError(
                f"The model was fitted on a series named {name!r} that ran from {low:g} to {high:g}, but "
                f"that column has {outside[0]:g}, so the series may have been worked out from it. If the "
                f"column is right as it is, confirm with --{option} {shell_quoted(name)}."
            )
