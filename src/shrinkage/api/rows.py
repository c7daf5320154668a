"""The target, weights and offset as checked arrays, and which of the user's rows they keep."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from shrinkage.api import arrays
from shrinkage.arrays import Array
from shrinkage.errors import InputError


@dataclass(frozen=True)
class Observations:
    """The arguments that have one entry for each row, as the user gave them."""

    X: Any
    y: Any
    sample_weight: Any = None
    offset: Any = None
    groups: Any = None


@dataclass(frozen=True)
class Rows:
    """`present` marks the user's rows that the arrays hold, where some were left out."""

    y: Array
    weights: Array
    offset: Array | None
    present: Array | None = None
    without_target: int = 0

    def original(self, rows: Array) -> Array:
        """Where rows stand in the user's data."""
        return rows if self.present is None else np.flatnonzero(self.present)[rows]


def name_of(values: Any) -> str | None:
    """The name of a series, or of a table's only column."""
    if arrays.is_table(values):
        from shrinkage.tables.frames import open_frame

        return open_frame(values).names[0] if values.shape[1] == 1 else None
    name = getattr(values, "name", None)
    return name if isinstance(name, str) and name else None


def read_rows(given: Observations, labelled: bool, log: bool = False, decimal: str | None = None) -> Rows:
    """With `log`, y comes back as its logarithm."""
    if given.y is None:
        raise InputError(
            "This fit requires y to be passed, but the target y is None. Give one value for each row."
        )
    table = arrays.is_table(given.X)
    rows = _of_table(given, labelled, decimal) if table else _of_array(given, labelled)
    if not rows.weights.any():
        raise InputError(
            "Every sample_weight is zero, which leaves no rows. Give some rows a positive weight."
        )
    if log and (wrong := np.flatnonzero((rows.y <= 0) & (rows.weights > 0))).size:
        first = rows.original(wrong)[0]
        place = f"row {first + 1:,}" if table else f"row {first}, counting from 0"
        raise InputError(
            f"The target {name_of(given.y) or 'y'!r} has no logarithm in {len(wrong):,} of its rows "
            f"({place}: {rows.y[wrong[0]]:g}). Fit it as it is, or leave out the rows that are not positive."
        )
    return replace(rows, y=np.log(np.where(rows.y > 0, rows.y, 1))) if log else rows


def _of_array(given: Observations, labelled: bool) -> Rows:
    n = given.X.shape[0]
    y = (
        arrays.one_per_row(np.asarray(given.y), "y", n)
        if labelled
        else arrays.finite_numbers(given.y, "y", n)
    )
    offset = None if given.offset is None else arrays.finite_numbers(given.offset, "offset", n)
    return Rows(y, arrays.checked_weights(given.sample_weight, n), offset)


def _of_table(given: Observations, labelled: bool, decimal: str | None) -> Rows:
    """Rows with no target or no weight are taken out, so that they shape no level and no mean."""
    from shrinkage.tables.frames import open_frame
    from shrinkage.tables.target import check_same_index, read_target

    for name in ("y", "groups"):
        check_same_index(given.X, getattr(given, name), name)
    n = given.X.shape[0] if hasattr(given.X, "shape") else open_frame(given.X).n_rows
    if n == 0:
        raise InputError("The table has no rows. Check the step that selected them.")
    name = name_of(given.y) or "y"
    target = read_target(given.y, name, "labels" if labelled else "numbers", decimal)
    y, present = arrays.one_per_row(target.values, "y", n), ~target.missing
    if not present.any():
        raise InputError(f"The target {name!r} is missing in every row. Check that it is the right column.")

    if given.sample_weight is None or np.isscalar(given.sample_weight):
        weights = arrays.checked_weights(given.sample_weight, n)
    else:
        weights = column_numbers(given.X, given.sample_weight, "sample_weight", present, decimal)
        remedy = "A weight counts copies of its row; use 0 to leave a row out."
        refuse(given.sample_weight, "sample_weight", "negative", present & (weights < 0), remedy)
    present &= weights > 0
    offset = (
        None if given.offset is None else column_numbers(given.X, given.offset, "offset", present, decimal)
    )
    if present.all():
        return Rows(y, weights, offset)
    offset = None if offset is None else offset[present]
    return Rows(y[present], weights[present], offset, present, int(target.missing.sum()))


def column_numbers(table: Any, values: Any, role: str, needed: Array, decimal: str | None = None) -> Array:
    """A column that goes with a table. It may have gaps only in rows that are not needed."""
    from shrinkage.tables.target import check_same_index, read_target

    check_same_index(table, values, role)
    column = read_target(values, name_of(values) or role, "numbers", decimal)
    numbers = arrays.one_per_row(column.values, role, len(needed))
    refuse(values, role, "missing (NaN)", needed & column.missing, "Fill those cells, or drop the rows.")
    return numbers


def refuse(values: Any, role: str, problem: str, wrong: Array, remedy: str) -> None:
    if wrong.any():
        name = name_of(values)
        raise InputError(
            f"{f'Column {name!r} ({role})' if name else role} is {problem} in {wrong.sum():,} of "
            f"{len(wrong):,} rows (first in row {wrong.argmax() + 1:,}, counting from 1). {remedy}"
        )
