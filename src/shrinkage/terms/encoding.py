"""From a table to a matrix of features: learnt on training rows, then applied to any table."""

import warnings
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from typing import Any, TypeGuard

import numpy as np
from msgspec import structs

from shrinkage import threads
from shrinkage.arrays import Array, DenseOrSparse
from shrinkage.columns.codes import (
    column_ends,
    columns_with_strays,
    may_hold_codes,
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
    may_be_index,
)
from shrinkage.columns.numbers import check_decimal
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
from shrinkage.terms.learner import Learner, Learnt
from shrinkage.terms.matrix import MatrixWriter

BLOCK_CELLS = 1_000_000  # Numeric columns are copied 8 MB at a time, which bounds the extra memory.
_TILE_CELLS = 100_000  # Under 1 MB, so that a tile stays in the cache between its sum and its ends.
_WORK_PER_ROW = (
    200  # Operations to learn a cell. Short columns are mostly Python, which threads cannot share.
)
_TILE_ROWS = 100  # At least, so that merging the tiles' results costs little beside finding them.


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
            if _is_plain(column):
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
        as_block[_named_in(self.missing, self.names)] = False
        read, has_unseen = self._read(frame, sources, self._used[~as_block[self._used]])
        matrix = self._assemble(frame, sources, read)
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

    def _assemble(
        self, frame: Frame, sources: Array, read: dict[int, Array], few_passes: bool = False
    ) -> Any:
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
            list(_blocks(np.setdiff1d(self._used, list(read)), frame.n_rows)),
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


def learn_encoding(
    table: Any,
    *,
    weights: Array | None = None,
    categorical: Sequence[str] = (),
    drop_reference: bool = False,
    rows: Array | None = None,
    decimal: str | None = None,
    day_first: bool | None = None,
    missing: MissingValues | None = None,
    few_passes: bool = False,
) -> Encoded:
    """Learn how to encode a pandas, Polars or Arrow table, and encode it.

    Args:
        weights: A positive weight for each training row, for the means.
        categorical: Columns to treat as categories, whatever they hold.
        drop_reference: Give the first level of each category no indicator, as an unpenalised fit needs.
        rows: A mask or indices of the training rows. Errors still count rows in the whole table.
        decimal: The decimal mark, for text columns whose own cells do not settle it.
        day_first: The order of day and month, likewise.
        missing: Values that mean "missing", beside the usual markers and the codes that are found.
        few_passes: The features will be read too seldom to be worth writing many indicators out.
    """
    check_decimal(decimal)
    frame = open_frame(table, rows)
    if not frame.n_rows or not frame.names:
        raise InputError(f"The table has {frame.n_rows} rows and {len(frame.names)} columns. It needs both.")
    categorical = [categorical] if isinstance(categorical, str) else categorical
    marked = {find_position(frame.names, str(name)) for name in categorical}
    plain = frame.numeric.copy()
    plain[list(marked)] = False
    plain[[j for j, name in enumerate(frame.names) if may_be_index(name)]] = False

    learner = Learner(weights, drop_reference, decimal, day_first, missing or MissingValues())
    plain[_named_in(learner.missing, frame.names)] = False

    means, ends = np.full(len(frame.names), np.nan), np.zeros((2, len(frame.names)))
    everything = np.arange(len(frame.names))
    for block in [everything] if plain.all() else _blocks(everything[plain], frame.n_rows):
        numbers = frame.numbers(block)
        known = without_codes(numbers, as_codes(learner.missing.everywhere))
        means[block], ends[:, block] = _means_if_plain(known, weights)
    others = np.flatnonzero(~np.isfinite(means)).tolist()
    if not others:
        return Encoded(learnt_encoding(frame.names, means, {}, learner, ends), numbers)
    numbers = known = np.empty(0)  # Frees the copy of an all-numeric table before the matrix is made.

    learnt = _learn_each(learner, frame, others, marked)
    means[others], special = np.nan, {}
    for position, (column, values) in learnt.items():
        ends[:, position] = 0
        if values is not None and not isinstance(column, CategoryColumn):
            ends[:, position] = np.nanmin(values), np.nanmax(values)
        if plain[position] and _is_plain(column):  # It was only suspected of having codes.
            means[position] = column.mean
        else:
            special[position] = column
    encoding = learnt_encoding(frame.names, means, special, learner, ends)
    read = {position: values for position, (_, values) in learnt.items() if values is not None}
    return Encoded(encoding, encoding._assemble(frame, everything, read, few_passes))


def _learn_each(learner: Learner, frame: Frame, positions: list[int], marked: set[int]) -> dict[int, Learnt]:
    """Learns long columns on several threads. Of several faults, the first column's is raised."""

    def learn(position: int) -> Learnt | InputError:
        try:
            return learner.learn(frame.cells(position), position in marked)
        except InputError as fault:
            return fault

    learnt = {}
    for position, found in zip(
        positions, threads.each(learn, positions, _WORK_PER_ROW * frame.n_rows), strict=True
    ):
        if isinstance(found, InputError):
            raise found
        learnt[position] = found
    return learnt


def learnt_encoding(
    names: tuple[str, ...], means: Array, special: dict[int, Column], learner: Learner, ends: Array
) -> Encoding:
    """The encoding of columns that have just been learnt, with a warning of any codes for "missing"."""
    marks = {column.decimal for column in special.values() if isinstance(column, NumberColumn)} - {None}
    decimal = learner.decimal or (marks.pop() if len(marks) == 1 else None)
    ends[:, [j for j in _named_in(learner.missing, names) if not learner.missing.detects_codes(names[j])]] = 0
    encoding = Encoding(names, means, special, decimal=decimal, missing=learner.missing, ends=ends)
    if not np.diff(encoding.starts).any():
        first = encoding.column(0)
        raise InputError(
            f"No column can be a feature. Add one that varies. {first.name!r}: {first.describe()}"
        )
    columns_of = defaultdict(list)
    for name, codes in encoding.missing_codes.items():
        columns_of[codes].append(name)
    if columns_of:
        places = "; ".join(f"{codes} in {list_names(columns)}" for codes, columns in columns_of.items())
        warnings.warn(
            f"Read as missing, being repeated and far outside the other values: {places}.",
            DataWarning,
            stacklevel=3,
        )
    return encoding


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


def _is_plain(column: Column) -> TypeGuard[NumberColumn]:
    return isinstance(column, NumberColumn) and column == NumberColumn(column.name, column.mean)


def _named_in(missing: MissingValues, names: Sequence[str]) -> list[int]:
    """The positions of the columns that have markers of their own."""
    return [j for j, name in enumerate(names) if name in missing.by_column] if missing.by_column else []


def _blocks(positions: Array, n_rows: int) -> Iterator[Array]:
    step = max(1, BLOCK_CELLS // max(1, n_rows))
    return (positions[start : start + step] for start in range(0, len(positions), step))


def _means_if_plain(block: Array, weights: Array | None) -> tuple[Array, Array]:
    """Each column's mean and its ends. The mean is not finite if it has a gap or may have a code for one."""
    n, width = block.shape
    shares = None if weights is None else weights / weights.sum()
    height = min(n, _TILE_CELLS) if block.flags.f_contiguous else max(_TILE_CELLS // width, _TILE_ROWS)
    tiles = list(product(threads.slices(n, height), threads.slices(width, max(_TILE_CELLS // height, 1))))

    def summarise(at: tuple[slice, slice]) -> tuple[Array, Array, Array]:
        tile = block[at]
        with np.errstate(over="ignore", invalid="ignore"):
            if shares is None:
                part = tile.sum(axis=0, dtype=np.float64) / n
            else:
                part = np.einsum("i,ij->j", shares[at[0]], tile, dtype=np.float64)
        return part, *column_ends(tile)

    means, lowest, highest = np.zeros(width), np.full(width, np.inf), np.full(width, -np.inf)
    parts = threads.each(summarise, tiles, 10 * block.size)
    with np.errstate(over="ignore", invalid="ignore"):
        for (_, columns), (part, low, high) in zip(tiles, parts, strict=True):
            means[columns] += part
            lowest[columns], highest[columns] = np.fmin(lowest[columns], low), np.fmax(highest[columns], high)
    means[may_hold_codes(lowest, highest, block)] = np.nan
    return means, np.array([lowest, highest])


def warn_of_look_alikes(encoding: Encoding) -> None:
    for column in encoding.special.values():
        if isinstance(column, CategoryColumn) and (twins := column.look_alikes()):
            warnings.warn(
                f"Column {column.name!r} has levels that look alike, such as {twins[0]!r} and {twins[1]!r}. "
                "They are kept apart; if they mean the same, spell them one way.",
                DataWarning,
                stacklevel=2,
            )
