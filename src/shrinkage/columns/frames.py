"""One way into pandas, Polars and Arrow tables: blocks of numbers, or one column's cells."""

import re
import sys
from abc import ABC, abstractmethod
from collections import Counter
from dataclasses import replace
from typing import Any

import narwhals as nw
import numpy as np
import polars as pl

from shrinkage.arrays import Array
from shrinkage.columns.arrays import is_arrow_batch
from shrinkage.columns.cells import FEW_ROWS, Cells, renumbered
from shrinkage.columns.levels import level_text
from shrinkage.columns.names import list_names
from shrinkage.errors import InputError
from shrinkage.forking import require_working_polars

_ONE_VALUE_A_CELL = "Give each cell one number, text or date, or drop the column."
_SOME_ZONE = "Etc/GMT-1"  # A model asks only whether a zone is other than UTC.
_POLARS_NUMBERS = frozenset(
    [pl.Float64, pl.Float32, pl.Int64, pl.Int32, pl.Int16, pl.Int8, pl.UInt64, pl.UInt32, pl.UInt16, pl.UInt8]
)


class Frame(ABC):
    """A table's columns by position.

    Attributes:
        numeric: For each column, whether its type lets `numbers` read it.
        rows: Where each row stands in the user's table, if some were left out.
    """

    def __init__(self, native: Any, numeric: list[bool], names: list[str], rows: Array | None) -> None:
        if len(set(names)) < len(names):
            repeated = [name for name, count in Counter(names).items() if count > 1]
            raise InputError(f"More than one column is named {list_names(repeated)}. Rename or drop one.")
        self.native = native
        self.numeric = np.array(numeric, dtype=bool)
        self.names = tuple(names)
        self.n_rows: int = native.shape[0]
        self.rows = rows

    def numbers(self, positions: Array) -> Array:
        """Numeric columns as floats, NaN where missing; a view where the table allows one."""
        everything = np.array_equal(positions, np.arange(len(self.names)))
        block = self._to_numpy(None if everything else positions)
        return block if block.dtype in (np.float32, np.float64) else block.astype(np.float64)

    @abstractmethod
    def _to_numpy(self, positions: Array | None) -> Array: ...

    @abstractmethod
    def cells(self, position: int) -> Cells: ...


class _PolarsFrame(Frame):
    def __init__(self, native: pl.DataFrame, rows: Array | None) -> None:
        super().__init__(native, [type(t) in _POLARS_NUMBERS for t in native.dtypes], native.columns, rows)

    def _to_numpy(self, positions: Array | None) -> Array:
        if positions is not None and len(positions) == 1:
            return self.native.to_series(int(positions[0])).to_numpy()[:, None]
        return (self.native if positions is None else self.native[:, positions.tolist()]).to_numpy()

    def cells(self, position: int) -> Cells:
        return _polars_cells(self.native.to_series(position), self.names[position], self.rows)


class _PandasFrame(Frame):
    # Read through pandas' own methods: narwhals' schema costs 3 µs a column, and its Polars export
    # needs pyarrow.
    def __init__(self, native: Any, rows: Array | None) -> None:
        dtypes = native.dtypes.tolist()
        self._all_numpy = all(isinstance(dtype, np.dtype) for dtype in set(dtypes))
        self._labels = native.columns.tolist()
        super().__init__(
            native, [dtype.kind in "iuf" for dtype in dtypes], list(map(str, self._labels)), rows
        )

    def _to_numpy(self, positions: Array | None) -> Array:
        chosen = self.native if positions is None else self.native.iloc[:, positions]
        return chosen.to_numpy() if self._all_numpy else chosen.to_numpy(np.float64, na_value=np.nan)

    def cells(self, position: int) -> Cells:
        return _pandas_cells(self.native[self._labels[position]], self.names[position], self.rows)


def _polars_cells(series: pl.Series, name: str, rows: Array | None) -> Cells:
    dtype = series.dtype
    if dtype.is_nested() or dtype in (pl.Object, pl.Binary):
        raise InputError(f"Column {name!r} has the type {dtype}. {_ONE_VALUE_A_CELL}")
    if dtype in (pl.Categorical, pl.Enum):
        return _polars_category(series.alias(""), name, rows)
    if dtype in (pl.Null, pl.Decimal):
        series = series.cast(pl.String)
    zone = dtype.time_zone if isinstance(dtype, pl.Datetime) else None
    return Cells(name, series.alias(""), rows=rows, time_zone=zone, from_numbers=dtype == pl.Decimal)


def _polars_category(series: pl.Series, name: str, rows: Array | None) -> Cells:
    """Reads the column's own codes, so that each level's text is made once."""
    dtype = series.dtype
    first = dtype.categories[0] if isinstance(dtype, pl.Enum) and len(dtype.categories) else None
    if len(series) <= FEW_ROWS:
        return Cells(name, series.cast(pl.String), rows=rows, declared_category=True, first_level=first)
    require_working_polars()
    physical = series.to_physical()
    if physical.has_nulls():
        physical = physical.cast(pl.Int64).fill_null(-1)
    codes, occurring = renumbered(physical.to_numpy())
    examples = np.empty(len(occurring), np.intp)
    examples[codes] = np.arange(len(codes))
    values = series.gather(examples).cast(pl.String)
    return Cells(name, values, codes, rows, declared_category=True, first_level=first)


def _pandas_cells(series: Any, name: str, rows: Array | None) -> Cells:
    dtype = series.dtype
    if dtype.kind == "c":
        raise InputError(
            f"Column {name!r} holds complex numbers. Split it into its real and imaginary parts."
        )
    if isinstance(dtype, np.dtype) and dtype.kind in "iufb":
        return Cells(name, pl.Series(series.to_numpy()), rows=rows)
    if hasattr(dtype, "pyarrow_dtype"):
        return _polars_cells(nw.from_native(series, series_only=True).to_polars(), name, rows)
    if dtype.kind in "Mm":
        zone = str(dtype.tz) if hasattr(dtype, "tz") else None
        return Cells(name, pl.Series(series.to_numpy(f"{dtype.kind}8[us]")), rows=rows, time_zone=zone)
    declared, first = dtype.name == "category", None
    if declared:
        levels, (codes, occurring) = dtype.categories.tolist(), renumbered(series.array.codes)
        values = [levels[code] for code in occurring.tolist() if code >= 0]
        has_missing, first = len(values) < len(occurring), level_text(levels[0]) if levels else None
    else:
        codes, values = _factorized(series, name)
        if has_missing := codes.min(initial=0) < 0:
            codes[codes < 0] = len(values)
    from_numbers = not any(isinstance(value, str) for value in values)
    if set(map(type, values)) not in ({str}, {bool}, {int}, {float}):
        values = [str(value) for value in values]
    distinct = pl.Series([*values, None] if has_missing else values, dtype=None if values else pl.String)
    return Cells(name, distinct, codes, rows, declared, from_numbers=from_numbers, first_level=first)


def _factorized(series: Any, name: str) -> tuple[Array, list[Any]]:
    """Each row's position among the distinct values, or −1 if it is missing; and those values."""
    try:
        codes, found = series.array.factorize()
    except (TypeError, NotImplementedError) as error:
        raise InputError(f"Column {name!r} holds lists or other containers. {_ONE_VALUE_A_CELL}") from error
    return codes, found.tolist()


def is_table(data: Any) -> bool:
    return nw.dependencies.is_into_dataframe(data) or is_arrow_batch(data)


def is_series(data: Any) -> bool:
    return nw.dependencies.is_into_series(data)


def open_frame(table: Any, rows: Array | None = None) -> Frame:
    """Any eager table, or the rows of it that a mask or indices choose."""
    if rows is not None:
        rows = _indices(rows)
        table = take_rows(table, rows)
    if nw.dependencies.is_pandas_dataframe(table):
        return _PandasFrame(table, rows)
    require_working_polars()
    if isinstance(table, pl.DataFrame):
        return _PolarsFrame(table, rows)
    if is_arrow_batch(table):
        table = sys.modules["pyarrow"].Table.from_batches([table])
    if nw.dependencies.is_pyarrow_table(table):
        table = _with_named_zones(table)
    if not is_table(table):
        raise InputError(
            f"Expected a pandas, Polars or Arrow table with named columns, not {type(table).__name__}. "
            "Collect a lazy table first; give an array its column names."
        )
    try:
        return _PolarsFrame(nw.from_native(table, eager_only=True).to_polars(), rows)
    except nw.exceptions.DuplicateError as error:
        raise InputError(f"Some columns share a name. Rename or drop them. {error}") from error


def _with_named_zones(table: Any) -> Any:
    """An Arrow table without zones such as +05:30, which Polars refuses. The instants stay the same."""
    pyarrow = sys.modules["pyarrow"]
    for at, column_type in enumerate(table.schema.types):
        if re.fullmatch(r"[-+]\d\d:?[1-5]\d", getattr(column_type, "tz", None) or ""):
            named = table.column(at).cast(pyarrow.timestamp(column_type.unit, _SOME_ZONE))
            table = table.set_column(at, table.schema.names[at], named)
    return table


def open_column(values: Any, name: str) -> Cells:
    """A series, a table of one column, a one-dimensional array or a list."""
    if is_table(values):
        frame = open_frame(values)
        if len(frame.names) != 1:
            raise InputError(f"{name!r} must be one column, not {len(frame.names)}. Select one.")
        return replace(frame.cells(0), name=name)
    if nw.dependencies.is_pandas_series(values):
        return _pandas_cells(values, name, None)
    if is_series(values):
        return _polars_cells(nw.from_native(values, series_only=True).to_polars(), name, None)
    if hasattr(values, "__arrow_c_array__"):
        return _polars_cells(pl.Series(values), name, None)
    array = np.asarray(values)
    if array.ndim == 0 or array.size != len(array):
        raise InputError(f"{name!r} must be one column, not an array of shape {array.shape}. Select one.")
    array = array.reshape(-1)
    if array.dtype.kind != "O":
        return _polars_cells(pl.Series(array), name, None)
    present = [None if isinstance(value, float) and np.isnan(value) else value for value in array]
    return _polars_cells(pl.Series(present, strict=False), name, None)


def split_columns(table: Any) -> dict[str, Any]:
    """Each column by name, as its own library's series."""
    names = open_frame(table).names
    if nw.dependencies.is_pandas_dataframe(table):
        return {name: table.iloc[:, at] for at, name in enumerate(names)}
    return {name: table[name] for name in names}


def take_rows(table: Any, rows: Array) -> Any:
    """The rows of a table or series that a mask or indices choose, in the same kind of container."""
    indices = _indices(rows)
    if isinstance(table, pl.DataFrame | pl.Series):
        require_working_polars()
        is_run = (
            len(indices) and 0 <= indices[0] <= indices[-1] < len(table) and (np.diff(indices) == 1).all()
        )
        return table.slice(indices[0], len(indices)) if is_run else table[indices]
    if is_table(table) or is_series(table):
        # pandas and Arrow both have `take`, and it keeps names that are not text.
        return table.take(indices)
    return np.asarray(table)[indices]


def _indices(rows: Array) -> Array:
    rows = np.asarray(rows)
    return np.flatnonzero(rows) if rows.dtype == bool else rows
