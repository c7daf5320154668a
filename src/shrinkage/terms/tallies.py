"""Learning an encoding from chunks: tally each column, merge the tallies, and give them to `Learner`."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from msgspec import structs

from shrinkage.arrays import Array
from shrinkage.columns.cells import CHARACTERS_SHOWN, Cells
from shrinkage.columns.codes import CodeCounts
from shrinkage.columns.dates import is_date_type, read_dates, typed_days
from shrinkage.columns.missing import MissingValues
from shrinkage.columns.names import KEY_NAME, may_be_index
from shrinkage.columns.numbers import finite, may_be_numbers, read_numbers, typed_numbers
from shrinkage.errors import InputError
from shrinkage.terms.encoders import CategoryColumn, Column, DateColumn, NumberColumn
from shrinkage.terms.encoding import Encoding
from shrinkage.terms.learner import Learner
from shrinkage.terms.table_learner import learnt_encoding

# This many values settle what a column is. A category's levels are then counted up to a limit of their own.
MOST_VALUES, MOST_LEVELS = 20_000, 1_000_000
# Values of a column of numbers that give a first guess at its mean, and that show if it is a saved index.
_EXAMPLES, _INDEX_EXAMPLES = 50, 1000
# Texts that show whether a column may be numbers.
_SAMPLED_TEXTS = 1000


@dataclass(frozen=True)
class Tally:
    """What one column has held in the chunks so far. Tallies add up.

    Attributes:
        kinds: What it has held ("numbers", "text" and so on), and the first source that held each.
        values: For each distinct value, its count and first source. Once `full`, it stops counting.
        most: The number of values past which it is `full`.
        examples: The first few of typed numbers or dates, which are not counted.
        codes: Of its numbers or dates, for finding codes for "missing".
        repeats: For numbers under a key's name, whether one has been seen twice; otherwise None.
    """

    kinds: Mapping[str, str]
    missing: int
    values: Mapping[Any, tuple[int, str]] = field(default_factory=dict)
    examples: pl.Series | None = None
    declared_category: bool = False
    codes: CodeCounts = field(default_factory=CodeCounts)
    time_zone: str | None = None
    most: int = MOST_VALUES
    repeats: bool | None = None

    @property
    def full(self) -> bool:
        return len(self.values) > self.most

    @classmethod
    def of(
        cls,
        cells: Cells,
        source: str,
        as_category: bool,
        markers: MissingValues | None = None,
        most: int = MOST_VALUES,
        decimal: str | None = None,
    ) -> "Tally":
        """The tally of one chunk. `markers` and `decimal` are those that the `Learner` will have."""
        cells = markers.blank(cells) if markers else cells
        values, kind = cells.values, _kind(cells.values)
        if kind in ("numbers", "dates") and not (as_category or cells.declared_category):
            numbers = typed_days(values) if kind == "dates" else np.asarray(typed_numbers(values))
            if not (is_missing := np.isnan(numbers)).all():
                codes = CodeCounts.of(finite(cells, numbers), dates=kind == "dates")
                missing = np.count_nonzero(cells.spread(is_missing))
                count = _INDEX_EXAMPLES if may_be_index(cells.name) else _EXAMPLES
                # Gathering copies them, so that they do not keep their whole chunk alive.
                examples = values.gather(np.flatnonzero(~is_missing[: count + missing])[:count])
                tally = cls(
                    {kind: source}, int(missing), {}, examples, codes=codes, time_zone=cells.time_zone
                )
                if kind == "numbers" and KEY_NAME.search(cells.name):
                    return replace(tally, repeats=values.n_unique() < cells.n_rows)
                return tally
        if values.dtype.is_float():
            cells = replace(cells, values=values.fill_nan(None))
        if cells.values.null_count() == len(values):
            return cls({}, cells.n_rows, {None: (cells.n_rows, source)})
        cells = cells.distinct()
        seen: dict[Any, tuple[int, str]] = {}
        for value, count in zip(cells.values.head(most + 1), cells.counts.tolist(), strict=False):
            seen[value] = count + seen.get(value, (0,))[0], source
        missing = cells.counts[cells.texts.is_null().to_numpy()].sum()
        codes = _codes_in_text(cells, decimal) if kind == "text" and not as_category else CodeCounts()
        return cls({kind: source}, int(missing), seen, None, cells.declared_category, codes, most=most)

    def __add__(self, other: "Tally") -> "Tally":
        values = dict(self.values)
        for value, (count, source) in () if self.full else other.values.items():
            before, source = values.get(value, (0, source))
            values[value] = before + count, source
        return Tally(
            {**self.kinds, **other.kinds, **self.kinds},
            self.missing + other.missing,
            values,
            other.examples if self.examples is None else self.examples,
            self.declared_category or other.declared_category,
            self.codes + other.codes,
            self.time_zone or other.time_zone,
            max(self.most, other.most),
            self._repeats_with(other),
        )

    def _repeats_with(self, other: "Tally") -> bool | None:
        if self.repeats is False and other.repeats is False:
            assert self.examples is not None and other.examples is not None
            return not set(self.examples).isdisjoint(other.examples)
        return self.repeats or other.repeats

    def check_one_kind(self, name: str) -> None:
        if len(self.kinds) > 1:
            (first, here), (second, there), *_ = self.kinds.items()
            raise InputError(
                f"Column {name!r} holds {first} in {here}, but {second} in {there}. Give it one type."
            )

    def distinct(self) -> pl.Series:
        has_float = any(isinstance(value, float) for value in self.values)
        dtype = pl.Float64 if has_float else pl.String if not self.kinds else None
        return pl.Series(list(self.values), dtype=dtype, strict=False)

    def cells(self, name: str) -> Cells:
        if self.examples is None:
            return _Counted(name, self.distinct(), declared_category=self.declared_category, tally=self)
        examples = self.examples.extend_constant(None, 1) if self.missing else self.examples
        if self.repeats:  # Or its first few values alone would pass for a key.
            examples = pl.concat([examples, examples.head(1)])
        return Cells(name, examples, time_zone=self.time_zone)


def _codes_in_text(cells: Cells, decimal: str | None) -> CodeCounts:
    """The counts of codes among a chunk's distinct texts, if those may be numbers or dates."""
    if may_be_numbers(cells.texts.head(_SAMPLED_TEXTS)):
        return CodeCounts.of(
            read_numbers(cells, "." if cells.from_numbers else decimal).numbers, cells.counts
        )
    # A chunk may not settle the order of day and month, which moves the range by under a year.
    return CodeCounts.of(read_dates(cells, day_first=True).days, cells.counts, dates=True)


def _kind(values: pl.Series) -> str:
    if values.dtype == pl.Boolean:
        return "true and false"
    if is_date_type(values):
        return "dates"
    return "numbers" if values.dtype.is_numeric() or values.dtype.is_temporal() else "text"


@dataclass(frozen=True)
class _Counted(Cells):
    """Distinct values that know how many rows hold them, but not which."""

    tally: Tally = field(kw_only=True)

    @property
    def n_rows(self) -> int:
        return int(self.counts.sum())

    @cached_property
    def counts(self) -> Array:
        return np.array([count for count, _ in self.tally.values.values()])

    def distinct(self) -> Cells:
        return self

    def place(self, chosen: Array) -> str:
        value, (_, source) = list(self.tally.values.items())[int(chosen.argmax())]
        return f"{self.counts[chosen].sum():,} rows (in {source}: {str(value)[:CHARACTERS_SHOWN]!r})"


def encoding_from(tallies: Mapping[str, Tally], marked: set[str], learner: Learner) -> Encoding:
    """The encoding of the tallied columns.

    Its means and shares are guesses from a few values; `with_means` puts them right. A category whose
    tally is `full` lacks levels.
    """
    columns = [_learn(name, tally, name in marked, learner) for name, tally in tallies.items()]
    means, special, ends = np.full(len(columns), np.nan), {}, np.zeros((2, len(columns)))
    for position, (column, tally) in enumerate(zip(columns, tallies.values(), strict=True)):
        if isinstance(column, NumberColumn | DateColumn):
            ends[:, position] = np.nan_to_num(tally.codes.real_ends(column.codes), posinf=0, neginf=0)
        typed = tally.examples is not None and tally.examples.dtype.is_numeric()
        if isinstance(column, NumberColumn) and typed and not column.n_missing:
            means[position] = column.mean
        else:
            special[position] = column
    return learnt_encoding(tuple(tallies), means, special, learner, ends)


def categories_cut_short(tallies: Mapping[str, Tally], learner: Learner) -> frozenset[str]:
    """The columns that prove to be categories with more than `MOST_VALUES` levels."""
    return frozenset(
        name
        for name, tally in tallies.items()
        if tally.full
        and tally.most == MOST_VALUES
        and isinstance(_learn(name, tally, False, learner), CategoryColumn)
    )


def _learn(name: str, tally: Tally, as_category: bool, learner: Learner) -> Column:
    column, _ = learner.learn(tally.cells(name), as_category, find_codes=False)
    if not isinstance(column, NumberColumn | DateColumn):
        return column
    if not (learner.missing.detects_codes(name) and (codes := tally.codes.codes())):
        return structs.replace(column, n_missing=tally.missing)
    # The few values that gave the first guess at the mean may all have been codes.
    guess = (tally.codes.low + tally.codes.high) / 2
    return structs.replace(
        column, mean=guess, n_missing=tally.missing + tally.codes.coded_rows(), codes=codes
    )


def with_means(encoding: Encoding, means: Array) -> Encoding:
    """The encoding with true means and shares, from each feature's mean over the rows that have a value."""
    own = np.append(means, np.nan)[encoding.starts[:-1]]
    special = {
        position: structs.replace(column, mean=float(own[position]))
        if isinstance(column, NumberColumn | DateColumn)
        else column
        for position, column in encoding.special.items()
    }
    for position, column in special.items():
        if isinstance(column, CategoryColumn) and column.shares:
            first, stop = encoding.starts[position : position + 2]
            special[position] = structs.replace(column, shares=tuple(means[first:stop].clip(0, 1).tolist()))
    return replace(encoding, means=np.where(np.isnan(encoding.means), np.nan, own), special=special)
