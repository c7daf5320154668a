"""The target, weights and offset as checked arrays, and which of the user's rows they keep."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from shrinkage.arrays import Array
from shrinkage.columns import arrays
from shrinkage.errors import InputError


@dataclass(frozen=True)
class Observations:
    """The arguments that have one entry for each row, as the user gave them."""

    X: Any
    y: Any
    sample_weight: Any = None
    offset: Any = None
    groups: Any = None
    trials: Any = None
    strata: Any = None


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
        from shrinkage.columns.frames import open_frame

        return open_frame(values).names[0] if values.shape[1] == 1 else None
    name = getattr(values, "name", None)
    return name if isinstance(name, str) and name else None


def read_rows(given: Observations, labelled: bool, log: bool = False, decimal: str | None = None) -> Rows:
    """Numbers in several columns give a y of (rows, columns). With `log`, y comes back as its logarithm."""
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
    least = rows.y.reshape(len(rows.y), -1).min(1) if log else rows.y
    if log and (wrong := np.flatnonzero((least <= 0) & (rows.weights > 0))).size:
        raise InputError(
            f"The target {name_of(given.y) or 'y'!r} has no logarithm in {len(wrong):,} of its rows "
            f"({_place(given, rows, wrong[0])}: {least[wrong[0]]:g}). "
            "Fit it as it is, or leave out the rows that are not positive."
        )
    return replace(rows, y=np.log(np.where(rows.y > 0, rows.y, 1))) if log else rows


def _place(given: Observations, rows: Rows, row: Any) -> str:
    first = rows.original(row)
    return f"row {first + 1:,}" if arrays.is_table(given.X) else f"row {first}, counting from 0"


def refuse_values(
    given: Observations, rows: Rows, values: Array, wrong: Array, problem: str, remedy: str
) -> None:
    """Rows of zero weight may be wrong."""
    if (at := np.flatnonzero(wrong & (rows.weights > 0))).size:
        raise InputError(
            f"{problem} in {len(at):,} of {len(wrong):,} rows "
            f"({_place(given, rows, at[0])}: {values[at[0]]:g}). {remedy}"
        )


def target_columns(y: Any) -> dict[str, Any]:
    """By name, if y has more than one. A structured array's true-or-false field, the event, goes last."""
    if arrays.is_table(y):
        from shrinkage.columns.frames import split_columns

        return split_columns(y) if y.shape[1] > 1 else {}
    if isinstance(y, np.ndarray) and y.dtype.names:
        return {name: y[name] for name in sorted(y.dtype.names, key=lambda name: y[name].dtype == bool)}
    if isinstance(y, list | tuple) and len(y) and np.ndim(y[0]) == 1:
        y = arrays.as_numbers(y, "y")
    elif not hasattr(y, "shape"):
        y = np.asarray(y) if hasattr(y, "__array__") else None
    if y is None or len(y.shape) != 2 or y.shape[1] < 2 or arrays.is_sparse(y):
        return {}
    return {f"y{k}": np.asanyarray(y)[:, k] for k in range(y.shape[1])}


def _with_trials(given: Observations, weights: Array, needed: Array, decimal: str | None = None) -> Array:
    if given.trials is None:
        return weights
    n = len(weights)
    values = np.full(n, given.trials) if np.isscalar(given.trials) else given.trials
    if arrays.is_table(given.X):
        trials = column_numbers(given.X, values, "trials", needed, decimal)
    else:
        trials = arrays.finite_numbers(values, "trials", n)
    refuse(values, "trials", "negative", needed & (trials < 0), "Give each row's number of trials.")
    if needed.any() and not (trials[needed] > 0).any():
        raise InputError("trials is zero in every row. Give each row's number of trials.")
    return weights * trials


def _of_array(given: Observations, labelled: bool) -> Rows:
    n = given.X.shape[0]
    if labelled:
        y = arrays.one_per_row(np.asarray(given.y), "y", n)
    elif columns := target_columns(given.y):
        y = np.column_stack([arrays.finite_numbers(column, "y", n) for column in columns.values()])
    else:
        y = arrays.finite_numbers(given.y, "y", n)
    offset = None if given.offset is None else arrays.finite_numbers(given.offset, "offset", n)
    weights = arrays.checked_weights(given.sample_weight, n)
    return Rows(y, _with_trials(given, weights, weights > 0), offset)


def _of_table(given: Observations, labelled: bool, decimal: str | None) -> Rows:
    """Rows with no target or no weight are taken out, so that they shape no level and no mean."""
    from shrinkage.columns.frames import open_frame
    from shrinkage.columns.target import check_same_index, read_target

    for name in ("y", "groups"):
        check_same_index(given.X, getattr(given, name), name)
    n = given.X.shape[0] if hasattr(given.X, "shape") else open_frame(given.X).n_rows
    if n == 0:
        raise InputError("The table has no rows. Check the step that selected them.")
    name = name_of(given.y) or "y"
    columns = (not labelled and target_columns(given.y)) or {name: given.y}
    kind: Any = "labels" if labelled else "numbers"
    targets = [read_target(column, own, kind, decimal) for own, column in columns.items()]
    values = [arrays.one_per_row(target.values, "y", n) for target in targets]
    missing = np.any([target.missing for target in targets], 0)
    y, present = values[0] if len(values) == 1 else np.column_stack(values), ~missing
    if not present.any():
        raise InputError(f"The target {name!r} is missing in every row. Check that it is the right column.")

    if given.sample_weight is None or np.isscalar(given.sample_weight):
        weights = arrays.checked_weights(given.sample_weight, n)
    else:
        weights = column_numbers(given.X, given.sample_weight, "sample_weight", present, decimal)
        remedy = "A weight counts copies of its row; use 0 to leave a row out."
        refuse(given.sample_weight, "sample_weight", "negative", present & (weights < 0), remedy)
    weights = _with_trials(given, weights, present & (weights > 0), decimal)
    present &= weights > 0
    offset = (
        None if given.offset is None else column_numbers(given.X, given.offset, "offset", present, decimal)
    )
    if present.all():
        return Rows(y, weights, offset)
    offset = None if offset is None else offset[present]
    return Rows(y[present], weights[present], offset, present, int(missing.sum()))


def column_numbers(table: Any, values: Any, role: str, needed: Array, decimal: str | None = None) -> Array:
    """A column that goes with a table. It may have gaps only in rows that are not needed."""
    from shrinkage.columns.target import check_same_index, read_target

    check_same_index(table, values, role)
    column = read_target(values, name_of(values) or role, "numbers", decimal)
    numbers = arrays.one_per_row(column.values, role, len(needed))
    refuse(values, role, "missing (NaN)", needed & column.missing, "Fill those cells, or drop the rows.")
    return numbers


def label_codes(X: Any, values: Any, role: str, present: Array) -> tuple[Array, Array]:
    """The distinct labels of a column that goes with X, and each present row's position among them."""
    from shrinkage.columns.target import check_same_index, read_target

    check_same_index(X, values, role)
    column = read_target(values, name_of(values) or role, "labels")
    labels = arrays.one_per_row(column.values, role, len(present))
    refuse(values, role, "missing", present & column.missing, "Give those rows a group, or drop them.")
    return arrays.distinct(labels[present])


def refuse(values: Any, role: str, problem: str, wrong: Array, remedy: str) -> None:
    if wrong.any():
        name = name_of(values)
        raise InputError(
            f"{f'Column {name!r} ({role})' if name else role} is {problem} in {wrong.sum():,} of "
            f"{len(wrong):,} rows (first in row {wrong.argmax() + 1:,}, counting from 1). {remedy}"
        )
