"""What was learnt about a table's columns, and how it turns any such table into a matrix of features."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeGuard

import numpy as np
from msgspec import structs

from shrinkage import threads
from shrinkage.arrays import Array, DenseOrSparse
from shrinkage.columns.codes import (
    column_ends,
    columns_with_strays,
    stray_codes,
    without_codes,
)
from shrinkage.columns.frames import Frame, open_frame
from shrinkage.columns.missing import MissingValues, as_codes
from shrinkage.columns.names import (
    NAMES_SHOWN,
    find_position,
    list_names,
    make_unique,
    match_names,
)
from shrinkage.design.coded_table import CodedTable, whole
from shrinkage.errors import DataWarning, InputError, did_you_mean
from shrinkage.terms.encoders import (
    REFERENCE,
    UNSEEN,
    CategoryColumn,
    Column,
    DateColumn,
    LeftOutColumn,
    NumberColumn,
)
from shrinkage.terms.matrix import MatrixWriter

BLOCK_CELLS = 1_000_000  # Numeric columns are copied 8 MB at a time, which bounds the extra memory.


@dataclass(frozen=True, eq=False)
class Encoding:
    """What was learnt about each column of a table.

    A complete column of numbers needs only its name and mean, so a wide table makes no object for each.

    Attributes:
        names: The input columns.
        means: For each, its training mean if it is a plain number, else NaN.
        special: The other columns, by position.
        strict: Whether cells must be in the training rows' notation. False for a version 1 model file.
        decimal: The training table's decimal mark, if it was given or some column showed it.
        missing: The values that the user said mean "missing".
        ends: (2, columns): the least and greatest training value of each number or date in which codes for
            "missing" are sought, and 0 for other columns.
    """

    names: tuple[str, ...]
    means: Array
    special: dict[int, Column]
    strict: bool = True
    decimal: str | None = None
    missing: MissingValues = field(default_factory=MissingValues)
    ends: Array | None = None

    @classmethod
    def of(cls, columns: Sequence[Column]) -> "Encoding":
        means, special = np.full(len(columns), np.nan), {}
        for position, column in enumerate(columns):
            if is_plain(column):
                means[position] = column.mean
            else:
                special[position] = column
        return cls(tuple(column.name for column in columns), means, special)

    @cached_property
    def columns(self) -> tuple[Column, ...]:
        """A record for each input column, with `.name`, `.kind` and `.describe()`."""
        return tuple(self.column(position) for position in range(len(self.names)))

    def column(self, position: int) -> Column:
        return self.special.get(position) or NumberColumn(self.names[position], float(self.means[position]))

    @cached_property
    def starts(self) -> Array:
        """Input column j gives the features from `starts[j]` up to `starts[j + 1]`."""
        widths = np.ones(len(self.names), dtype=np.intp)
        for position, column in self.special.items():
            widths[position] = len(column.feature_names)
        return np.concatenate([[0], np.cumsum(widths)])

    @cached_property
    def feature_names(self) -> tuple[str, ...]:
        if not self.special:
            return self.names
        return tuple(make_unique(name for column in self.columns for name in column.feature_names))

    @cached_property
    def needed(self) -> tuple[str, ...]:
        """The columns that `transform` reads: all but those left out."""
        return tuple(self.names[position] for position in self._used.tolist())

    @property
    def categories(self) -> tuple[str, ...]:
        """The columns that are read as categories."""
        return tuple(column.name for column in self.special.values() if isinstance(column, CategoryColumn))

    def text_columns(self, decimal: str | None = None) -> tuple[str, ...]:
        """The columns that a file's reader must leave as text, for this encoding to read as it learnt to.

        Args:
            decimal: The mark that the user gives for that file, which then takes the learnt one's place.
        """
        if not self.strict or decimal is not None:
            return self.categories
        if self.decimal == ",":
            return self.needed
        marked = (c.name for c in self.special.values() if isinstance(c, NumberColumn) and c.decimal)
        return (*self.categories, *marked)

    @property
    def missing_codes(self) -> dict[str, str]:
        """For each column in which codes for "missing" were found, those codes as text."""
        measured = (c for c in self.special.values() if isinstance(c, NumberColumn | DateColumn))
        return {column.name: column.show_codes() for column in measured if column.codes}

    def stray_codes(self, position: int) -> Array:
        """The codes such as -999 that training lacked, and that are far enough to be read as missing."""
        low, high = (0.0, 0.0) if self.ends is None else self.ends[:, position]
        return stray_codes(low, high, isinstance(self.special.get(position), DateColumn))

    @cached_property
    def _used(self) -> Array:
        return np.flatnonzero(np.diff(self.starts))

    @cached_property
    def _spans(self) -> dict[str, range]:
        starts = self.starts.tolist()
        features = {name: range(j, j + 1) for j, name in enumerate(self.feature_names)}
        return features | {name: range(starts[j], starts[j + 1]) for j, name in enumerate(self.names)}

    def features_of(self, name: Any) -> Array:
        """The indices of an input column's features (none if it was left out), or of one feature."""
        name = str(name)
        if name not in self._spans:
            known = list(self._spans)
            name = known[find_position(known, name)]
        return np.array(self._spans[name], dtype=np.intp)

    def transform(self, table: Any) -> DenseOrSparse:
        """The features of a table that has the training columns, in any order and among any others."""
        return whole(self.stored(table))

    def stored(self, table: Any) -> DenseOrSparse | CodedTable:
        """The same features, with the categories as codes where that pays."""
        frame = open_frame(table)
        sources = self._locate(frame)
        # A typed column of numbers needs no reading, unless it stands for dates or levels.
        as_block = (sources >= 0) & frame.numeric[sources]
        as_block[list(self.special)] = False
        as_block[with_own_markers(self.missing, self.names)] = False
        read, has_unseen = self._read(frame, sources, self._used[~as_block[self._used]])
        matrix = self.assemble(frame, sources, read)
        return self._unseen_at_means(whole(matrix), read) if has_unseen else matrix

    def read(self, table: Any, rows: Array | None = None) -> dict[int, Array]:
        """Each used column by position: numbers with NaN, or positions among the levels with −1 if unseen."""
        frame = open_frame(table, rows)
        read, _ = self._read(frame, self._locate(frame), self._used)
        for position, values in read.items():
            if isinstance(column := self.column(position), CategoryColumn):
                read[position] = np.where(values == UNSEEN, -1, values + column.has_reference)
        return read

    def _read(self, frame: Frame, sources: Array, positions: Array) -> tuple[dict[int, Array], bool]:
        """What each of these columns gives for each row, and whether it warned of unseen levels."""
        read, unseen, strays = {}, [], list[str]()
        for position in positions.tolist():
            column = self.column(position)
            cells = self.missing.blank(replace(frame.cells(int(sources[position])), name=column.name))
            if isinstance(column, CategoryColumn):
                cells = cells.distinct()
                features = column.read(cells, self.strict)
                if (features == UNSEEN).any():
                    unseen.append(f"{column.name!r} in {cells.place(features == UNSEEN)}")
                read[position] = cells.spread(features)
            elif isinstance(column, NumberColumn):
                numbers = column.read(cells, self.strict, self.decimal)
                read[position] = self._without_strays(position, numbers, strays)
            elif isinstance(column, DateColumn):
                read[position] = self._without_strays(position, column.read(cells, self.strict), strays)
        _warn_of_strays(strays)
        if unseen:
            effect = "get their column's average effect" if self.strict else "contribute nothing"
            warnings.warn(
                f"Levels unseen in training {effect}: {_places(unseen)}.", DataWarning, stacklevel=3
            )
        return read, bool(unseen)

    def _without_strays(self, position: int, values: Array, found: list[str]) -> Array:
        """The values with NaN for each of `stray_codes`. Where they were is added to `found`."""
        codes = self.stray_codes(position)
        low, high = np.fmin.reduce(values, initial=np.inf), np.fmax.reduce(values, initial=-np.inf)
        if not (rows := np.flatnonzero(np.isin(values, codes[(low <= codes) & (codes <= high)]))).size:
            return values
        column: Any = self.column(position)
        first = f"row {rows[0] + 1:,}: {column.show(float(values[rows[0]]))}"
        found.append(f"{column.name!r} in {len(rows):,} of {len(values):,} rows ({first})")
        values = values.copy()
        values[rows] = np.nan
        return values

    def _unseen_at_means(self, matrix: Any, read: dict[int, Array]) -> DenseOrSparse:
        """Give each unseen level its indicators' training means, and so the average effect."""
        from scipy import sparse  # Predicting seldom needs it, and it is slow to import.

        for position, features in read.items():
            if isinstance(column := self.column(position), CategoryColumn) and column.shares:
                first, stop = self.starts[position : position + 2]
                is_unseen = features == UNSEEN
                if isinstance(matrix, np.ndarray):
                    matrix[is_unseen, first:stop] = column.shares
                elif is_unseen.any():
                    shares = np.zeros((1, matrix.shape[1]))
                    shares[0, first:stop] = column.shares
                    matrix = matrix + sparse.csc_array(1.0 * is_unseen[:, None]) @ sparse.csc_array(shares)
        return matrix

    def _locate(self, frame: Frame) -> Array:
        """For each input column, its position in the frame; -1 if it was left out."""
        sources = np.full(len(self.names), -1)
        if frame.names == self.names:
            sources[self._used] = self._used
            return sources
        found = match_names(self.needed, frame.names)
        absent = [name for name, position in zip(self.needed, found, strict=True) if position is None]
        if absent:
            hint = did_you_mean(absent[0], set(frame.names) - set(self.names))
            raise InputError(
                f"The table lacks {len(absent):,} of the model's columns: {list_names(absent)}.{hint} "
                "Add or rename them; an empty column counts as missing values."
            )
        sources[self._used] = found
        return sources

    def assemble(self, frame: Frame, sources: Array, read: dict[int, Array], few_passes: bool = False) -> Any:
        """The matrix, from the columns already read and the frame's typed numbers for the rest."""
        if not self.special and not read:
            return self._filled(frame, sources, self._used)
        indicators = {}
        for position, values in read.items():
            column, first, stop = self.column(position), self.starts[position], self.starts[position + 1]
            if isinstance(column, CategoryColumn):
                indicators[first] = values
            elif stop - first == 2:
                indicators[first + 1] = np.isnan(values).astype(np.int8) + REFERENCE

        writer = MatrixWriter(frame.n_rows, self.is_indicator, indicators, few_passes)
        for position, values in read.items():
            if isinstance(column := self.column(position), NumberColumn | DateColumn):
                filled = np.where(np.isnan(values), column.mean, values)
                writer.numbers(self.starts[[position]], filled[:, None])
        threads.each(
            lambda block: writer.numbers(self.starts[block], self._filled(frame, sources, block)),
            list(column_blocks(np.setdiff1d(self._used, list(read)), frame.n_rows)),
        )
        return writer.matrix

    def _filled(self, frame: Frame, sources: Array, positions: Array) -> Array:
        block = without_codes(frame.numbers(sources[positions]), as_codes(self.missing.everywhere))
        if not block.size:
            return block
        lowest, highest = column_ends(block)
        is_complete, strays = bool(np.isfinite(lowest).all() and np.isfinite(highest).all()), list[str]()
        if self.ends is not None:
            if not is_complete:
                lowest, highest = np.fmin.reduce(block), np.fmax.reduce(block)
            for at in columns_with_strays(lowest, highest, self.ends[:, positions]).tolist():
                own = block[:, at]
                if (values := self._without_strays(int(positions[at]), own, strays)) is not own:
                    block = block.copy("K") if len(strays) == 1 else block  # It may be the user's memory.
                    block[:, at] = values
            _warn_of_strays(strays)
        if is_complete and not strays:
            return block
        for position in positions[np.isinf(block).any(axis=0)].tolist():
            # Reading the column names the row.
            NumberColumn(self.names[position], 0.0).read(frame.cells(int(sources[position])), self.strict)
        return np.where(np.isnan(block), self.means[positions], block)

    @cached_property
    def is_indicator(self) -> Array:
        """Whether each feature is an indicator. A number's second feature marks its missing values."""
        indicators = np.zeros(self.starts[-1], dtype=bool)
        for position, column in self.special.items():
            first, stop = self.starts[position : position + 2].tolist()
            indicators[first + (not isinstance(column, CategoryColumn)) : stop] = True
        return indicators

    @cached_property
    def fills(self) -> dict[int, float]:
        """For each number that the next feature marks as missing in some rows, the value that it gets."""
        return {
            int(self.starts[position]): column.mean
            for position, column in self.special.items()
            if isinstance(column, NumberColumn | DateColumn) and column.n_missing
        }

    def with_fills(self, fills: Mapping[int, float]) -> "Encoding":
        """The same encoding, with other values for some of `fills`."""
        special = dict(self.special)
        for position, column in self.special.items():
            if isinstance(column, NumberColumn | DateColumn) and self.starts[position] in fills:
                special[position] = structs.replace(column, mean=fills[self.starts[position]])
        return replace(self, special=special)

    def only(self, positions: set[int], reason: str) -> "Encoding":
        """The same encoding, with every other column left out for this reason."""
        unused = {j: LeftOutColumn(self.names[j], reason) for j in self._used.tolist() if j not in positions}
        return replace(self, special=self.special | unused)

    @property
    def full_categories(self) -> tuple[tuple[int, int], ...]:
        """The (first, stop) features of each category that has an indicator for every level."""
        return tuple(
            (int(self.starts[position]), int(self.starts[position + 1]))
            for position, column in self.special.items()
            if isinstance(column, CategoryColumn) and not column.has_reference
        )


@dataclass(frozen=True, eq=False)
class Encoded:
    """A training table's encoding, and its features. The matrix may be a read-only view of the table."""

    encoding: Encoding
    stored: DenseOrSparse | CodedTable

    @property
    def matrix(self) -> DenseOrSparse:
        return whole(self.stored)


def _places(found: list[str]) -> str:
    more = f"; and {len(found) - NAMES_SHOWN} more columns" if len(found) > NAMES_SHOWN else ""
    return "; ".join(found[:NAMES_SHOWN]) + more


def _warn_of_strays(found: list[str]) -> None:
    if found:
        warnings.warn(
            f"Codes far outside the training values are read as missing: {_places(found)}.",
            DataWarning,
            stacklevel=4,
        )


def is_plain(column: Column) -> TypeGuard[NumberColumn]:
    """Whether its name and mean say all that there is to know about it."""
    return isinstance(column, NumberColumn) and column == NumberColumn(column.name, column.mean)


def with_own_markers(missing: MissingValues, names: Sequence[str]) -> list[int]:
    """The positions of the columns that have markers of their own."""
    return [j for j, name in enumerate(names) if name in missing.by_column] if missing.by_column else []


def column_blocks(positions: Array, n_rows: int) -> Iterator[Array]:
    """Runs of these positions whose columns are small enough to copy together."""
    step = max(1, BLOCK_CELLS // max(1, n_rows))
    return (positions[start : start + step] for start in range(0, len(positions), step))
