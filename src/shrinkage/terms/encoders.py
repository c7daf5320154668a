"""What is done to one input column: learnt from its training cells, then applied to any others."""

import sys
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Annotated, ClassVar, Literal, TypeAlias

import numpy as np
import polars as pl
from msgspec import Meta, Struct
from msgspec.structs import replace

from shrinkage.arrays import Array
from shrinkage.columns.cells import Cells
from shrinkage.columns.dates import days_as_datetimes, is_date_type, read_dates, typed_days
from shrinkage.columns.levels import in_order, level_text, loose_key, missing_markers, respellings
from shrinkage.columns.names import UNNAMED
from shrinkage.columns.numbers import are_codes, finite, read_numbers, typed_numbers
from shrinkage.errors import InputError

UNSEEN = -2
REFERENCE = -1
_NAMES_ROWS = "each row has its own text, so it only names rows"
_SAMPLED_VALUES = 1000
_MAY_BE_MEASURED = r"\d|(?i:inf)"
_FIX = "Fix those cells, or leave them empty."


Finite = Annotated[float, Meta(ge=-sys.float_info.max, le=sys.float_info.max)]


class _Column(Struct, frozen=True, forbid_unknown_fields=True, tag_field="kind"):
    """A column's basis. Its fields are its record in the model file."""

    name: str


class _Measured(_Column, frozen=True):
    """A column that gives one number, and an indicator if training rows lacked it."""

    mean: Finite
    n_missing: Annotated[int, Meta(ge=0, lt=2**62)] = 0

    @property
    def feature_names(self) -> list[str]:
        return [self.name, f"{self.name} is missing"] if self.n_missing else [self.name]

    def _describe_fill(self, mean: str) -> str:
        if not self.n_missing:
            return ""
        return (
            f" Missing in {_rows(self.n_missing)}: filled with the mean, {mean}, and marked by an indicator."
        )


class NumberColumn(_Measured, frozen=True, tag="number"):
    decimal: Literal[".", ","] | None = None
    unit: str = ""
    kind: ClassVar[str] = "number"

    def describe(self) -> str:
        notes = {"": "", "%": ", from a percentage (5% is 0.05)", "s": ", in seconds"}
        return (
            f"A number{notes.get(self.unit, f', in {self.unit}')}.{self._describe_fill(f'{self.mean:.6g}')}"
        )

    def read(self, cells: Cells) -> Array:
        numbers = typed_numbers(cells.values)
        if numbers is not None:
            return finite(cells, numbers)
        reading = read_numbers(cells.distinct(), self.decimal, self.unit)
        return reading.checked(f"The model reads it as numbers. {_FIX}")


class DateColumn(_Measured, frozen=True, tag="date"):
    day_first: bool | None = None
    kind: ClassVar[str] = "date"

    def describe(self) -> str:
        order = {None: "", True: " (day first)", False: " (month first)"}[self.day_first]
        mean = str(days_as_datetimes(np.array([self.mean])).dt.date().item())
        return f"A date{order}, counted in days since 1970-01-01.{self._describe_fill(mean)}"

    def read(self, cells: Cells) -> Array:
        if is_date_type(cells.values):
            return cells.spread(typed_days(cells.values))
        reading = read_dates(cells.distinct(), self.day_first)
        return reading.checked("The model reads it as dates. Write them as 2024-01-31, or leave them empty.")


class CategoryColumn(_Column, frozen=True, dict=True, tag="category"):
    """One indicator for each level. The missing level is ''; a reference level comes first and has none."""

    levels: tuple[str, ...]
    has_reference: bool
    # Each indicator's training mean, which gives an unseen level the average effect.
    shares: tuple[Annotated[float, Meta(ge=0, le=1)], ...] = ()
    # Spellings in the training rows that were read as one of the levels.
    merged: tuple[str, ...] = ()
    kind: ClassVar[str] = "category"

    def __post_init__(self) -> None:
        if not len(set(self.levels)) == len(self.levels) > 1:
            raise ValueError("a category needs two or more distinct levels")
        if self.shares and len(self.shares) != len(self.levels) - self.has_reference:
            raise ValueError("a category needs a share for each indicator")

    @property
    def feature_names(self) -> list[str]:
        levels = self.levels[self.has_reference :]
        return [f"{self.name}={level}" if level else f"{self.name} is missing" for level in levels]

    def describe(self) -> str:
        text = f"A category with {len(self.levels):,} levels"
        text += ", one of them for missing values: " if "" in self.levels else ": "
        if not self.has_reference:
            text += "one indicator for each."
        elif len(self.levels) == 2:
            text += f"one indicator, for {self.levels[1] or 'missing'!r} against {self.levels[0]!r}."
        else:
            text += f"one indicator for each but the reference, {self.levels[0]!r}."
        if self.merged:
            text += f" Rarer spellings, such as {self.merged[0]!r}, are read as the commonest."
        if twins := self.look_alikes():
            text += f" Levels that look alike, such as {twins[0]!r} and {twins[1]!r}, are kept apart."
        return text

    def look_alikes(self) -> list[str]:
        """Some levels that may be spellings of one; none if all are plainly different."""
        return next(
            (levels for key, levels in self._by_loose_key.items() if len(levels) > 1 and key != ""), []
        )

    def features(self, texts: list[str]) -> Array:
        """For each text, which of this column's indicators is 1; else REFERENCE or UNSEEN."""
        exact = self._feature_of_level
        found = [exact[text] if text in exact else self._loose_feature(text) for text in texts]
        # NumPy sorts short integers by radix, which a sparse matrix's rows need.
        return np.array(found, dtype=np.min_scalar_type(-len(self.levels) - 1))

    def _loose_feature(self, text: str) -> int:
        key = loose_key(text)
        near = self._by_loose_key.get(key, [])
        is_clear = len(near) == 1 or (near and key == "")
        return self._feature_of_level[near[-1]] if is_clear else UNSEEN

    @cached_property
    def _feature_of_level(self) -> dict[str, int]:
        return {level: index - self.has_reference for index, level in enumerate(self.levels)}

    @cached_property
    def _by_loose_key(self) -> dict[str | Decimal, list[str]]:
        groups: dict[str | Decimal, list[str]] = {}
        for level in self.levels:
            groups.setdefault(loose_key(level), []).append(level)
        return groups


class LeftOutColumn(_Column, frozen=True, tag="left out"):
    reason: str
    kind: ClassVar[str] = "left out"

    @property
    def feature_names(self) -> list[str]:
        return []

    def describe(self) -> str:
        return f"Left out: {self.reason}."


Column: TypeAlias = NumberColumn | DateColumn | CategoryColumn | LeftOutColumn
# A column with what it gives for each training row: numbers, or the output of `CategoryColumn.features`.
Learnt: TypeAlias = tuple[Column, Array | None]


@dataclass(frozen=True)
class Learner:
    """The options under which columns are learnt; see `learn_encoding`."""

    weights: Array | None
    drop_reference: bool
    decimal: str | None
    day_first: bool | None

    def learn(self, cells: Cells, as_category: bool) -> Learnt:
        name = cells.name
        if as_category or cells.declared_category or cells.values.dtype == pl.Boolean:
            return self._category(cells.distinct(), may_name_rows=not as_category)
        if is_date_type(cells.values):
            return self._measured(DateColumn, name, cells.spread(typed_days(cells.values)))
        if (numbers := typed_numbers(cells.values)) is not None:
            unit = "s" if cells.values.dtype.is_temporal() else ""
            return self._measured(NumberColumn, name, finite(cells, numbers), unit=unit)

        if _plainly_names_rows(cells):
            return LeftOutColumn(name, _NAMES_ROWS), None
        cells = cells.distinct()
        if not cells.texts.str.contains(_MAY_BE_MEASURED).any():
            return self._category(cells, may_name_rows=True)
        remedy = f"Fix those cells, or pass --categorical {name!r} (categorical= in Python)."
        dates = read_dates(cells, self.day_first)
        if dates.is_dates():
            return self._measured(DateColumn, name, dates.checked(remedy), day_first=dates.day_first)
        reading = read_numbers(cells, self.decimal)
        if reading.is_numeric() and not are_codes(cells):
            notation = {"decimal": reading.decimal or self.decimal, "unit": reading.unit}
            return self._measured(NumberColumn, name, reading.checked(remedy), **notation)
        return self._category(cells, may_name_rows=True)

    def _measured(self, kind: type, name: str, values: Array, **notation: object) -> Learnt:
        present = ~np.isnan(values)
        n_missing = len(values) - int(np.count_nonzero(present))
        if n_missing == len(values):
            return LeftOutColumn(name, "it has no values"), None
        if kind is NumberColumn and not n_missing and _is_saved_index(name, values):
            return LeftOutColumn(name, "it is a saved row index, with no name"), None
        observed = values[present]
        weights = None if self.weights is None else self.weights[present]
        # About the first value, so that a constant column is filled with exactly that constant.
        with np.errstate(over="ignore", invalid="ignore"):
            mean = float(observed[0] + np.average(observed - observed[0], weights=weights))
        if not np.isfinite(mean):
            raise InputError(f"Column {name!r} has numbers too large to add up. Divide it by a constant.")
        return kind(name, mean, n_missing, **notation), values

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
        column = replace(column, merged=tuple(sorted(usual)))
        features = cells.spread(column.features(texts))
        first = int(column.has_reference)
        totals = np.bincount(features.astype(np.intp) + first, self.weights, len(levels))
        return replace(column, shares=tuple((totals[first:] / totals.sum()).tolist())), features


def _is_saved_index(name: str, values: Array) -> bool:
    if not UNNAMED.fullmatch(name) or (values != np.round(values)).any():
        return False
    # The indices of tables that were stacked count up and start again.
    return len(np.unique(values)) == len(values) or bool(np.mean(np.diff(values) == 1) > 0.75)


def _names_rows(cells: Cells) -> bool:
    """Whether no text occurs twice. A mostly empty column still tells which rows have one."""
    if cells.values.dtype != pl.String:
        return False
    present = cells.texts.is_not_null().to_numpy()
    rows = cells.counts[present].sum()
    return rows > max(2, cells.n_rows / 2) and cells.texts.drop_nulls().n_unique() == rows


def _plainly_names_rows(cells: Cells) -> bool:
    """The same from a sample and a count, which spares reading a million names as numbers and dates."""
    values = cells.values
    if len(values) <= _SAMPLED_VALUES or len(values) < cells.n_rows:
        return False
    sample = Cells(cells.name, values.gather_every(len(values) // _SAMPLED_VALUES))
    if sample.values.n_unique() < sample.n_rows:
        return False
    if not _names_rows(sample) or read_dates(sample).is_dates() or read_numbers(sample).is_numeric():
        return False
    return values.n_unique() == len(values)


def _rows(count: int) -> str:
    return "1 row" if count == 1 else f"{count:,} rows"
