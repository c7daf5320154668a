"""The columns that go with a table's features: the target, weights and groups."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

import narwhals as nw
import numpy as np
import polars as pl

from shrinkage.arrays import Array
from shrinkage.columns.cells import PADDING, Cells
from shrinkage.columns.codes import without_codes
from shrinkage.columns.frames import open_column
from shrinkage.columns.levels import missing_markers
from shrinkage.columns.missing import MissingValues, as_codes
from shrinkage.columns.numbers import finite, read_numbers, typed_numbers
from shrinkage.errors import InputError
from shrinkage.forking import require_working_polars


@dataclass(frozen=True, eq=False)
class Target:
    """One value for each row, and where it is missing. Missing rows hold an arbitrary value."""

    values: Array
    missing: Array


def read_target(
    values: Any,
    name: str,
    kind: Literal["auto", "numbers", "labels"] = "auto",
    decimal: str | None = None,
    missing: Iterable[Any] = (),
) -> Target:
    """Read a series, a table of one column, an array or a list.

    Args:
        name: What messages call the column.
        kind: "numbers" gives float64, and an error for a cell that is not one. "labels" keeps the
            column's type. "auto" does too, except that text that is meant as numbers becomes numbers.
        decimal: The decimal mark, for text whose own cells do not settle it.
        missing: Further values that mean "missing": `MissingValues.markers` and `CodeCounts.codes`.
    """
    markers = MissingValues.of(list(missing), ())
    target = _read(markers.blank(open_column(values, name)), kind, decimal)
    if target.values.dtype.kind != "f" or not markers.everywhere:
        return target
    numbers = without_codes(target.values, as_codes(markers.everywhere))  # Such as '-$999'.
    return Target(numbers, target.missing | np.isnan(numbers))


def _read(cells: Cells, kind: str, decimal: str | None) -> Target:
    numbers = typed_numbers(cells.values)
    if numbers is not None:
        numbers = finite(cells, numbers)
        is_float = kind == "numbers" or cells.values.dtype.is_float() or cells.values.dtype.is_temporal()
        return Target(numbers if is_float else _labels(cells), np.isnan(numbers))

    if cells.values.dtype == pl.String or kind == "numbers":
        cells = cells.distinct()
        if kind == "numbers" or (kind == "auto" and not cells.declared_category):
            reading = read_numbers(cells, decimal)
            if kind == "numbers" or reading.is_numeric():
                numbers = reading.checked("Fix those cells, or leave them empty.")
                return Target(numbers, np.isnan(numbers))
        require_working_polars()
        texts = cells.values.str.strip_chars(PADDING).str.normalize("NFC").fill_null("")
        missing = texts.is_in(list(missing_markers(texts.to_list()))).to_numpy()
        if kind == "auto":
            _refuse_recased(cells, texts, missing)
        return Target(cells.spread(texts.to_numpy()), cells.spread(missing))
    return Target(_labels(cells), cells.spread(cells.values.is_null().to_numpy()))


def _refuse_recased(cells: Cells, texts: pl.Series, missing: Array) -> None:
    """Refuse 'Yes' beside 'yes' or 'Yes.', which would become two classes. 'A' and 'a' may be two."""
    rows = pl.DataFrame({"text": texts, "rows": cells.counts})
    rows = rows.with_columns(pl.col("rows").sum().over("text"))
    text = pl.col("text")
    usual = text.sort_by("rows", "text").last().over(text.str.to_lowercase().str.replace(r"(\w)\.$", "$1"))
    recased = rows.select((text != usual) & (text.str.len_chars() > 1)).to_series().to_numpy()
    remedy = "Spell each class one way, or rename classes that are meant to differ."
    cells.refuse(recased & ~missing, "a class in another spelling or letter case", remedy)


def _labels(cells: Cells) -> Array:
    # With a null among them, NumPy would turn integers into floats and booleans into objects.
    return cells.spread(cells.values.fill_null(strategy="forward").fill_null(strategy="backward").to_numpy())


def check_same_index(table: Any, values: Any, name: str = "y") -> None:
    """Refuse pandas objects whose indices say that their rows do not pair up by position."""
    indexed = nw.dependencies.is_pandas_dataframe, nw.dependencies.is_pandas_series
    if not all(any(check(data) for check in indexed) for data in (table, values)):
        return
    ours, theirs = table.index, values.index
    if len(ours) != len(theirs) or ours.equals(theirs):
        return
    reordered = ours.nlevels == theirs.nlevels and ours.isin(theirs).all() and theirs.isin(ours).all()
    # Beside other labels, a plain 0, 1, 2, … comes from an array or a reset, and says nothing.
    if not reordered and any(index.tolist() == list(range(len(index))) for index in (ours, theirs)):
        return
    row = int(np.argmax(ours.to_numpy() != theirs.to_numpy()))
    problem = "the same index in a different order" if reordered else "different indices"
    raise InputError(
        f"X and {name} have {problem} (row {row + 1:,}: {ours[row]} and {theirs[row]}). "
        f"Pass {name}.loc[X.index] to pair the rows by index, or {name}.to_numpy() to pair them by position."
    )
