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
from shrinkage.columns.dates import is_date_type
from shrinkage.columns.names import UNNAMED
from shrinkage.columns.numbers import finite, typed_numbers
from shrinkage.errors import InputError
from shrinkage.terms.encoders import CategoryColumn, Column, DateColumn, Learner, NumberColumn
from shrinkage.terms.encoding import Encoding

# More levels than this would not fit a Gram matrix, and this many values settle what else a column is.
MOST_VALUES = 20_000
# Of a column of numbers, which give it a first guess at its mean, and show whether it is a saved index.
_EXAMPLES = 1000


@dataclass(frozen=True)
class Tally:
    """One column so far.

    Attributes:
        kinds: What it has held ("numbers", "text" and so on), and the first source that held each.
        values: For each distinct value, its count and first source. Once `full`, it stops counting.
        examples: The first few of typed numbers or dates, which are not counted.
    """

    kinds: Mapping[str, str]
    missing: int
    values: Mapping[Any, tuple[int, str]] = field(default_factory=dict)
    examples: pl.Series | None = None
    declared_category: bool = False

    @property
    def full(self) -> bool:
        return len(self.values) > MOST_VALUES

    @classmethod
    def of(cls, cells: Cells, source: str, as_category: bool) -> "Tally":
        values = cells.values.fill_nan(None) if cells.values.dtype.is_float() else cells.values
        cells, kind = replace(cells, values=values), _kind(values)
        if values.null_count() == len(values):
            return cls({}, cells.n_rows, {None: (cells.n_rows, source)})
        if kind in ("numbers", "dates") and not (as_category or cells.declared_category):
            if values.dtype.is_float() and values.is_infinite().any():
                finite(cells, np.asarray(typed_numbers(values)))
            missing = cells.counts[values.is_null().to_numpy()].sum() if values.has_nulls() else 0
            examples = values.drop_nulls().head(_EXAMPLES if UNNAMED.fullmatch(cells.name) else 50)
            # A copy, or it would keep its whole chunk alive.
            return cls({kind: source}, int(missing), examples=examples.gather(np.arange(len(examples))))
        cells = cells.distinct()
        seen: dict[Any, tuple[int, str]] = {}
        for value, count in zip(cells.values.head(MOST_VALUES + 1), cells.counts.tolist(), strict=False):
            seen[value] = count + seen.get(value, (0,))[0], source
        missing = cells.counts[cells.texts.is_null().to_numpy()].sum()
        return cls({kind: source}, int(missing), seen, None, cells.declared_category)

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
        )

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
        return Cells(name, self.examples.extend_constant(None, 1) if self.missing else self.examples)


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
    """Its means are guesses from a few values; `with_means` puts them right."""
    columns = [_learn(name, tally, name in marked, learner) for name, tally in tallies.items()]
    if not any(column.feature_names for column in columns):
        raise InputError(
            f"No column can be a feature. Add one that varies. {columns[0].name!r}: {columns[0].describe()}"
        )
    means, special = np.full(len(columns), np.nan), {}
    for position, (column, tally) in enumerate(zip(columns, tallies.values(), strict=True)):
        typed = tally.examples is not None and tally.examples.dtype.is_numeric()
        if isinstance(column, NumberColumn) and typed and not column.n_missing:
            means[position] = column.mean
        else:
            special[position] = column
    return Encoding(tuple(tallies), means, special)


def _learn(name: str, tally: Tally, as_category: bool, learner: Learner) -> Column:
    column, _ = learner.learn(tally.cells(name), as_category)
    if isinstance(column, CategoryColumn) and tally.full:
        raise InputError(
            f"Column {name!r} has over {MOST_VALUES:,} levels, too many for the Gram matrix that streaming "
            "needs. Drop the column, merge its rare levels, or fit a sample of the rows in memory."
        )
    return (
        structs.replace(column, n_missing=tally.missing)
        if isinstance(column, NumberColumn | DateColumn)
        else column
    )


def with_means(encoding: Encoding, means: Array) -> Encoding:
    """From each feature's mean over the rows that have a value."""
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
    return Encoding(encoding.names, np.where(np.isnan(encoding.means), np.nan, own), special)
