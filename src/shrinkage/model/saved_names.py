"""Whether a column of a file is the one that a model saved the name of.

A series keeps its name through arithmetic: `np.log(df.price)` is still called price. So a model fitted on
a named series also saves its range, and a command uses that name unasked only if the values agree.
"""

from typing import TYPE_CHECKING

import numpy as np

from shrinkage.errors import InputError
from shrinkage.targets.beside import read_numbers
from shrinkage.targets.observations import Observations, name_of
from shrinkage.targets.rows import Rows

if TYPE_CHECKING:
    from shrinkage.model.model import Model

# An end of a range may have been rounded when the file was written.
_ROUNDING = 1e-6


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
                f"column is right as it is, confirm with --{option} {name!r}."
            )
