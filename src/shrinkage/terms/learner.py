"""Learning one column's basis from its training cells: number, date, category or left out."""

import re
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
import polars as pl
from msgspec.structs import replace

from shrinkage.arrays import Array
from shrinkage.columns.cells import Cells
from shrinkage.columns.codes import CodeCounts, without_codes
from shrinkage.columns.dates import clock_of, is_date_type, read_dates, typed_days
from shrinkage.columns.levels import in_order, level_text, missing_markers, respellings
from shrinkage.columns.missing import MissingValues
from shrinkage.columns.names import INDEX_NAMES, KEY_NAME, UNNAMED
from shrinkage.columns.numbers import are_codes, finite, read_numbers, typed_numbers
from shrinkage.errors import InputError
from shrinkage.terms.encoders import CategoryColumn, Column, DateColumn, LeftOutColumn, NumberColumn
from shrinkage.text import shell_quoted

_NAMES_ROWS = "each row has its own text, so it only names rows"
_SAMPLED_VALUES = 1000
_MAY_BE_MEASURED = r"\d|(?i:inf)"

# A column with what it gives for each training row: numbers, or the output of `CategoryColumn.features`.
Learnt: TypeAlias = tuple[Column, Array | None]


@dataclass(frozen=True)
class Learner:
    """The options under which columns are learnt; see `learn_encoding`."""

    weights: Array | None
    drop_reference: bool
    decimal: str | None
    day_first: bool | None
    missing: MissingValues = field(default_factory=MissingValues)

    def learn(self, cells: Cells, as_category: bool, find_codes: bool = True) -> Learnt:
        """`find_codes` is False where the cells are not all of the column's."""
        name, cells = cells.name, self.missing.blank(cells)
        if as_category or cells.declared_category or cells.values.dtype == pl.Boolean:
            return self._category(cells.distinct(), may_name_rows=not as_category)
        if is_date_type(cells.values):
            column = DateColumn(name, 0.0, day_first=self.day_first, clock=clock_of(cells))
            return self._measured(column, cells.spread(typed_days(cells.values)), find_codes)
        if (numbers := typed_numbers(cells.values)) is not None:
            unit = "s" if cells.values.dtype.is_temporal() else ""
            return self._measured(NumberColumn(name, 0.0, unit=unit), finite(cells, numbers), find_codes)

        if _plainly_names_rows(cells):
            return LeftOutColumn(name, _NAMES_ROWS), None
        cells = cells.distinct()
        if not _may_be_measured(cells):
            return self._category(cells, may_name_rows=True)
        remedy = f"Fix those cells, or pass --categorical {shell_quoted(name)} (categorical= in Python)."
        dates = read_dates(cells, self.day_first)
        if dates.is_dates():
            column = DateColumn(name, 0.0, day_first=dates.day_first, clock=clock_of(cells))
            return self._measured(column, dates.checked(remedy), find_codes)
        reading = read_numbers(cells, "." if cells.from_numbers else self.decimal)
        if reading.is_numeric() and not are_codes(cells):
            decimal: Any = reading.decimal or self.decimal
            number = NumberColumn(name, 0.0, decimal=decimal, unit=reading.unit)
            return self._measured(number, reading.checked(remedy), find_codes)
        return self._category(cells, may_name_rows=True)

    def _measured(self, column: NumberColumn | DateColumn, values: Array, find_codes: bool) -> Learnt:
        """The column with its codes, its mean and its count of missing values."""
        name, codes = column.name, column.codes
        if find_codes and self.missing.detects_codes(name):
            codes = CodeCounts.of(values, dates=isinstance(column, DateColumn)).codes()
        values = without_codes(values, codes)
        present = ~np.isnan(values)
        n_missing = len(values) - int(np.count_nonzero(present))
        if n_missing == len(values):
            return LeftOutColumn(name, "it has no values"), None
        if isinstance(column, NumberColumn) and not n_missing and _is_saved_index(name, values):
            unnamed = "" if name in INDEX_NAMES else ", with no name"
            return LeftOutColumn(name, f"it is a saved row index{unnamed}"), None
        if isinstance(column, NumberColumn) and not n_missing and _is_key(name, values):
            return LeftOutColumn(name, "each row has its own number, so it only names rows"), None
        observed = values[present]
        weights = None if self.weights is None else self.weights[present]
        # About the first value, so that a constant column is filled with exactly that constant.
        with np.errstate(over="ignore", invalid="ignore"):
            mean = float(observed[0] + np.average(observed - observed[0], weights=weights))
        if not np.isfinite(mean):
            raise InputError(f"Column {name!r} has numbers too large to add up. Divide it by a constant.")
        return replace(column, mean=mean, n_missing=n_missing, codes=codes), values

    def _category(self, cells: Cells, may_name_rows: bool) -> Learnt:
        if may_name_rows and _names_rows(cells):
            return LeftOutColumn(cells.name, _NAMES_ROWS), None
        texts = [level_text(value) for value in cells.values.to_list()]
        markers = missing_markers(texts)
        texts = ["" if text in markers else text for text in texts]
        usual = respellings(texts, cells.counts.tolist())
        texts = [usual.get(text, text) for text in texts]
        levels = in_order(texts)
        if len(levels) == 1:
            reason = f"every row has the same value, {levels[0]!r}" if levels[0] else "it has no values"
            return LeftOutColumn(cells.name, reason), None
        column = CategoryColumn(cells.name, tuple(levels), self.drop_reference or len(levels) == 2)
        declared = usual.get(cells.first_level or "", cells.first_level)
        column = replace(
            column, merged=tuple(sorted(usual)), declared_first=declared if declared in levels else None
        )
        features, first = column.features(texts), int(column.has_reference)
        totals = np.bincount(features.astype(np.intp) + first, cells.totals(self.weights), len(levels))
        return replace(column, shares=tuple((totals[first:] / totals.sum()).tolist())), cells.spread(features)


def _is_saved_index(name: str, values: Array) -> bool:
    if name in INDEX_NAMES:  # A real feature may be called that too, so it must count from the start.
        return len(values) > 2 and values[0] in (0, 1) and bool((np.diff(values) == 1).all())
    if not UNNAMED.fullmatch(name) or (values != np.round(values)).any():
        return False
    # The indices of tables that were stacked count up and start again.
    return len(np.unique(values)) == len(values) or bool(np.mean(np.diff(values) == 1) > 0.75)


def _is_key(name: str, values: Array) -> bool:
    """Whether it is named as a key, and holds whole numbers that never repeat."""
    if not KEY_NAME.search(name) or (values != np.round(values)).any():
        return False
    return len(np.unique(values)) == len(values) > 2


def _may_be_measured(cells: Cells) -> bool:
    """Whether some of these distinct values could be a number or a date."""
    if len(cells.values) <= _SAMPLED_VALUES:  # Python is then quicker than Polars' fixed cost for each step.
        joined = " ".join(str(value) for value in cells.values.to_list())
        if joined.isascii() and not re.search(_MAY_BE_MEASURED, joined):
            return False
    return bool(cells.texts.str.contains(_MAY_BE_MEASURED).any())


def _names_rows(cells: Cells) -> bool:
    """Whether no text occurs twice. A mostly empty column still tells which rows have one."""
    if cells.values.dtype != pl.String or len(cells.values) <= cells.n_rows / 2:
        return False
    present = cells.texts.is_not_null().to_numpy()
    rows = cells.counts[present].sum()
    return rows > max(2, cells.n_rows / 2) and cells.texts.drop_nulls().n_unique() == rows


def _plainly_names_rows(cells: Cells) -> bool:
    """Whether no text occurs twice, from a sample and a count.

    That spares reading a million names as numbers and dates.
    """
    values = cells.values
    if len(values) <= _SAMPLED_VALUES or len(values) < cells.n_rows:
        return False
    sample = Cells(cells.name, values.gather_every(len(values) // _SAMPLED_VALUES))
    if sample.values.n_unique() < sample.n_rows:
        return False
    if not _names_rows(sample) or read_dates(sample).is_dates() or read_numbers(sample).is_numeric():
        return False
    return values.n_unique() == len(values)
