"""The arguments that have one entry for each row, as the user gave them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from shrinkage.columns import arrays
from shrinkage.errors import InputError

# What may go with X. With a table, each may be the name of one of its columns.
ROLES = ("y", "sample_weight", "offset", "groups", "trials", "strata", "exposure")


@dataclass(frozen=True)
class Observations:
    """The features, and what goes with each of their rows.

    Attributes:
        drop: Columns of X that are no features.
        from_file: Whether a file's reader, and not the user, chose the columns' types.
        stream: Whether to read a source a block at a time. None goes by its size.
        first_index: The index of the first feature, if X came from an svmlight file.
        named: For each role that was given by name, its columns. `by_name` fills it in.
        table: X as it was before `by_name` took those columns out.
    """

    X: Any
    y: Any
    sample_weight: Any = None
    offset: Any = None
    groups: Any = None
    trials: Any = None
    strata: Any = None
    exposure: Any = None
    drop: Sequence[str] = ()
    from_file: bool = False
    stream: bool | None = None
    first_index: int | None = None
    named: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    table: Any = None

    @property
    def roles(self) -> dict[str, Any]:
        """What is given beside X, by the name of its argument."""
        return {role: values for role in ROLES if (values := getattr(self, role)) is not None}

    @property
    def n_rows(self) -> int:
        if hasattr(self.X, "shape"):
            return self.X.shape[0]
        from shrinkage.columns.frames import open_frame

        return open_frame(self.X).n_rows

    def by_name(self, keep_columns: bool = False) -> "Observations":
        """Replaces each name by that column of X, which is then no feature unless `keep_columns`."""
        named = {role: names for role, values in self.roles.items() if (names := self._names(role, values))}
        if not named and not self.drop:
            return self
        if not arrays.is_table(self.X):
            role = next(iter(named), "drop")
            raise InputError(
                f"{role} names a column, but X is an array. Pass a table, or the values themselves."
            )
        from shrinkage.columns.frames import open_frame
        from shrinkage.columns.names import find_position

        columns = open_frame(self.X).names
        positions = {role: [find_position(columns, name) for name in names] for role, names in named.items()}
        values = {role: _take_columns(self.X, at if len(at) > 1 else at[0]) for role, at in positions.items()}
        taken = {find_position(columns, name) for name in self.drop}.union(*positions.values())
        features = [at for at in range(len(columns)) if at not in taken]
        if not features and not keep_columns:
            raise InputError("No column is left to predict from. Add one, or drop fewer.")
        X = self.X if keep_columns else _take_columns(self.X, features)
        named = {role: tuple(columns[j] for j in at) for role, at in positions.items()}
        return replace(self, X=X, drop=(), named={**self.named, **named}, table=self.X, **values)

    def _names(self, role: str, values: Any) -> tuple[str, ...]:
        if isinstance(values, str):
            return (values,)
        return tuple(values) if role == "y" and isinstance(values, ColumnNames) else ()

    def with_target_names(self) -> "Observations":
        """Reads distinct texts in y as the names of columns, unless there is one for each row."""
        y, shape = self.y, getattr(self.X, "shape", (None,))
        if type(y) not in (list, tuple) or isinstance(self.X, np.ndarray) or arrays.is_sparse(self.X):
            return self
        is_labels = not y or (isinstance(shape[0], int) and shape[0] == len(y)) or isinstance(self.X, list)
        if is_labels or not all(isinstance(name, str) for name in y) or len(set(y)) < len(y):
            return self
        return replace(self, y=y[0] if len(y) == 1 else ColumnNames(y))

    def with_fold_column(self, name: str | None) -> "Observations":
        """With the column of fold labels that `cv` names, if it does, as the groups."""
        if name is None or "groups" in self.named:
            return self
        if self.groups is not None:
            raise InputError(
                "cv names a column, which already says which rows stay together. Leave out groups."
            )
        return replace(self, groups=name)


class ColumnNames(tuple[str, ...]):
    """The names of several target columns, which a plain list would confuse with labels."""


def _take_columns(table: Any, positions: int | list[int]) -> Any:
    """One column as a series, or several as a table of the same library."""
    if hasattr(table, "iloc"):
        return table.iloc[:, positions]
    if hasattr(table, "to_series"):
        return table.to_series(positions) if isinstance(positions, int) else table[:, positions]
    return table.select([positions] if isinstance(positions, int) else positions)


def name_of(values: Any) -> str | None:
    """The name of a series, or of a table's only column."""
    if values is None or type(values) is np.ndarray:
        return None
    if arrays.is_table(values):
        from shrinkage.columns.frames import open_frame

        return open_frame(values).names[0] if values.shape[1] == 1 else None
    # A Dask array's `name` is its key in the graph.
    name = None if hasattr(values, "chunksize") else getattr(values, "name", None)
    return name if isinstance(name, str) and name else None


def target_columns(y: Any) -> dict[str, Any]:
    """y's columns by name, if it has several. A structured array's boolean field, the event, is last."""
    if arrays.is_table(y):
        from shrinkage.columns.frames import split_columns

        return split_columns(y) if y.shape[1] > 1 else {}
    if isinstance(y, np.ndarray) and y.dtype.names:
        return {name: y[name] for name in sorted(y.dtype.names, key=lambda name: y[name].dtype == bool)}
    if isinstance(y, list | tuple) and len(y) and np.ndim(y[0]) == 1:
        has_text = any(isinstance(cell, str) for cell in y[0])
        y = np.array(y, object) if has_text else arrays.as_numbers(y, "y")
    elif not hasattr(y, "shape"):
        y = np.asarray(y) if hasattr(y, "__array__") else None
    if y is None or len(y.shape) != 2 or y.shape[1] < 2 or arrays.is_sparse(y):
        return {}
    return {f"y{k}": np.asanyarray(y)[:, k] for k in range(y.shape[1])}
