"""The basis of one input column: what was learnt from its training cells, applied to any others.

`strict` is False for a model from a version 1 file, which lets each batch of rows settle its own notation.
"""

import sys
from collections.abc import Sequence
from decimal import Decimal
from functools import cached_property
from typing import Annotated, ClassVar, Literal, TypeAlias

import numpy as np
import polars as pl
from msgspec import Meta, Struct

from shrinkage.arrays import Array
from shrinkage.columns.cells import Cells, holds
from shrinkage.columns.codes import without_codes
from shrinkage.columns.dates import Clock, check_clock, is_date_type, read_dates, typed_days
from shrinkage.columns.levels import (
    Key,
    grouped,
    level_text,
    loose_key,
    spelling_key,
    truth_key,
    unpunctuated,
)
from shrinkage.columns.numbers import finite, read_as_learnt, read_numbers, typed_numbers, without_multiplier
from shrinkage.text import counted

UNSEEN = -2
REFERENCE = -1
_AS_NUMBERS = "The model reads it as numbers. Fix those cells, or leave them empty."
_NOT_A_WORD = r"^(?:[-+]?[0-9][-0-9.,/: eE+]*|(?i:true|false))$"

Finite = Annotated[float, Meta(ge=-sys.float_info.max, le=sys.float_info.max)]


class _Column(Struct, frozen=True, forbid_unknown_fields=True, tag_field="kind"):
    """A column's basis. Its fields are its record in the model file."""

    name: str


class _Measured(_Column, frozen=True):
    """A column that gives one number, and an indicator if training rows lacked it.

    Attributes:
        codes: Values such as -999 that were found to stand for "missing".
    """

    mean: Finite
    n_missing: Annotated[int, Meta(ge=0, lt=2**62)] = 0
    codes: tuple[Finite, ...] = ()

    @property
    def feature_names(self) -> list[str]:
        return [self.name, f"{self.name} is missing"] if self.n_missing else [self.name]

    def show(self, value: float) -> str:
        """A value of the column, as a person would write it."""
        return f"{value:.6g}" if value % 1 or abs(value) > 1e15 else f"{value:.0f}"

    def show_codes(self) -> str:
        return " and ".join(map(self.show, self.codes))

    def _describe_fill(self) -> str:
        if not self.n_missing:
            return ""
        coded = f", counting {self.show_codes()}, far outside the other values" if self.codes else ""
        filled = f"filled with the mean, {self.show(self.mean)}, and marked by an indicator"
        return f" Missing in {counted(self.n_missing, 'row')}{coded}: {filled}."


class NumberColumn(_Measured, frozen=True, tag="number"):
    decimal: Literal[".", ","] | None = None
    unit: str = ""
    kind: ClassVar[str] = "number"

    def describe(self) -> str:
        notes = {"": "", "%": ", from a percentage (5% is 0.05)", "s": ", in seconds"}
        return f"A number{notes.get(self.unit, f', in {self.unit}')}.{self._describe_fill()}"

    def read(self, cells: Cells, strict: bool, decimal: str | None = None) -> Array:
        """The number in each row, or NaN. `decimal` is the mark of the training table as a whole."""
        if (numbers := typed_numbers(cells.values)) is not None:
            if strict:
                self._check_type(cells, numbers)
            numbers = finite(cells, numbers)
        elif strict:
            mark = "." if cells.from_numbers else self.decimal
            numbers = read_as_learnt(cells.distinct(), mark, self.unit, _AS_NUMBERS, decimal)
        else:
            numbers = read_numbers(cells.distinct(), self.decimal, self.unit).checked(_AS_NUMBERS)
        return without_codes(numbers, self.codes)

    def _check_type(self, cells: Cells, numbers: Array) -> None:
        """Refuse typed values that may be on another scale than the training rows'."""
        dtype, remedy = cells.values.dtype, "Convert them to numbers like those that the model was fitted on."
        if dtype.is_temporal() and self.unit != "s":
            cells.refuse(~np.isnan(numbers), "times or durations", remedy)
        if dtype == pl.Boolean and not 0 <= self.mean <= 1:
            cells.refuse(~np.isnan(numbers), "true and false", remedy)
        without_multiplier(cells, numbers, self.unit)


class DateColumn(_Measured, frozen=True, tag="date"):
    day_first: bool | None = None
    clock: Clock = "utc"
    kind: ClassVar[str] = "date"

    def describe(self) -> str:
        order = {None: "", True: " (day first)", False: " (month first)"}[self.day_first]
        return f"A date{order}, counted in days since 1970-01-01.{self._describe_fill()}"

    def show(self, value: float) -> str:
        return str(np.floor([value]).astype("datetime64[D]")[0])

    def read(self, cells: Cells, strict: bool) -> Array:
        """The days since 1970-01-01 in each row, or NaN."""
        if is_date_type(cells.values):
            days = cells.spread(typed_days(cells.values))
        else:
            cells = cells.distinct()
            remedy = "The model reads it as dates. Write them as 2024-01-31, or leave them empty."
            days = read_dates(cells, self.day_first, learnt=strict).checked(remedy)
        check_clock(cells, self.clock)
        return without_codes(days, self.codes)


class CategoryColumn(_Column, frozen=True, dict=True, tag="category"):
    """One indicator for each level. The missing level is ''; a reference level comes first and has none."""

    levels: tuple[str, ...]
    has_reference: bool
    # Each indicator's training mean, which gives an unseen level the average effect.
    shares: tuple[Annotated[float, Meta(ge=0, le=1)], ...] = ()
    # Spellings in the training rows that were read as one of the levels.
    merged: tuple[str, ...] = ()
    # The first level that the column's own type lists, if it lists them.
    declared_first: str | None = None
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
        """Return some levels that may be spellings of one; none if all are plainly different."""
        groups = self._levels_by(spelling_key).items()
        return next((levels for key, levels in groups if len(levels) > 1 and key != ""), [])

    def read(self, cells: Cells, strict: bool) -> Array:
        """The `features` of each of the cells' values, which should be distinct."""
        features = self.features([level_text(value) for value in cells.values.to_list()], strict)
        if strict and (features == UNSEEN).any():
            self._refuse_another_type(cells, features == UNSEEN)
        return features

    def _refuse_another_type(self, cells: Cells, unseen: Array) -> None:
        """A column of only numbers, dates or truths, where training had only words, has no new levels."""
        present = cells.texts.is_not_null().to_numpy()
        drifted = unseen & holds(cells.texts.str.contains(_NOT_A_WORD))
        if (drifted == present).all() and not pl.Series(self.levels).str.contains("[0-9]").any():
            remedy = f"The model reads it as levels such as {self.levels[0]!r}. Write it as in training."
            cells.refuse(drifted, "values of another type", remedy)

    def features(self, texts: list[str], strict: bool = True) -> Array:
        """For each text, which of this column's indicators is 1; else REFERENCE or UNSEEN."""
        exact = self._feature_of_level
        keys: Sequence[Key] = (unpunctuated, loose_key, spelling_key, truth_key) if strict else (loose_key,)
        found = [exact[text] if text in exact else self._nearest_feature(text, keys) for text in texts]
        # NumPy sorts short integers by radix, which a sparse matrix's rows need.
        return np.array(found, dtype=np.min_scalar_type(-len(self.levels) - 1))

    def _nearest_feature(self, text: str, keys: Sequence[Key]) -> int:
        """The feature of the one level that shares a key with the text, under the first key that has one."""
        for key in keys:
            near = self._levels_by(key).get(key(text), [])
            if len(near) == 1 or (near and key(text) == ""):
                return self._feature_of_level[near[-1]]
        return UNSEEN

    @cached_property
    def _feature_of_level(self) -> dict[str, int]:
        return {level: index - self.has_reference for index, level in enumerate(self.levels)}

    def _levels_by(self, key: Key) -> dict[str | Decimal, list[str]]:
        if key not in self._groupings:
            self._groupings[key] = grouped(self.levels, key)
        return self._groupings[key]

    @cached_property
    def _groupings(self) -> dict[Key, dict[str | Decimal, list[str]]]:
        return {}


class LeftOutColumn(_Column, frozen=True, tag="left out"):
    reason: str
    kind: ClassVar[str] = "left out"

    @property
    def feature_names(self) -> list[str]:
        return []

    def describe(self) -> str:
        return f"Left out: {self.reason}."


Column: TypeAlias = NumberColumn | DateColumn | CategoryColumn | LeftOutColumn
