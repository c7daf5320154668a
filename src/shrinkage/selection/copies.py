"""Whether a table has copied rows, which must stay in one fold or a model is scored on rows it has seen.

Rows that chance makes equal, as in a table of a few categories, are separate draws. Two signs tell copies
from them: there are far more equal rows than independent columns would give, and rows with equal features
have the same target too. Both are read from a sample that is drawn by a hash of the features, so that a
row's copies are in it or out of it together, however the rows are cut into blocks.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from shrinkage import threads
from shrinkage.arrays import Array, DenseOrSparse, to_dense
from shrinkage.design.coded_table import CodedTable
from shrinkage.families import Family
from shrinkage.selection.dealing import scramble

# Copies are found if they are more than about one row in a thousand.
_SAMPLE_ROWS = 4096
# Of the rows so far, this many times the sample's size stay in the draw.
_SPARE = 1.5
# The features are hashed in this many parts, whose coincidences give the chance of an equal row.
_PARTS = 4
# The columns of numbers whose hash draws the sample.
_KEY_COLUMNS = 4
# Chance must explain less than this share of the equal rows, or of the equal targets.
_BY_CHANCE = 0.01
# Rows with equal features may differ in their target this often, as a share of how often any two do.
_DISAGREEMENT = 0.25
# So many cells and their temporaries stay in the second cache.
_CELLS_AT_ONCE = 1 << 14
# NumPy is slow along rows of no more columns than this, so they are hashed a column at a time.
_SHORT_ROW = 32
# Whole numbers that do not repeat in this many first rows may be an ID, in which a row's copies differ.
TOP_ROWS = 64
# A table with more such columns than this holds measurements.
_MOST_IDS = 4


@dataclass(frozen=True)
class RowHasher:
    """Hashes rows of features alike whether they are dense, sparse or coded, and however gaps were filled.

    Attributes:
        fills: The columns whose missing values the next column marks.
        key_columns: Those that draw the sample; None for all of them.
        ids: The columns that may only number the rows. They are left out of every hash.
    """

    width: int
    fills: tuple[int, ...]
    key_columns: Array | None
    ids: tuple[int, ...] = ()

    @classmethod
    def of(cls, fills: Iterable[int], is_number: Array, top: DenseOrSparse) -> "RowHasher":
        """`is_number` marks the columns that are no indicators. `top` is the first `TOP_ROWS` rows."""
        complete = is_number.copy()
        complete[list(fills)] = False
        numbers = np.flatnonzero(complete)
        ids = numbers[_may_be_ids(to_dense(top[:, numbers]))]
        numbers = np.setdiff1d(numbers, ids, assume_unique=True)
        spread = numbers[:: max(len(numbers) // _KEY_COLUMNS, 1)][:_KEY_COLUMNS]
        return cls(len(is_number), tuple(fills), spread if len(spread) > 1 else None, tuple(ids.tolist()))

    def units(self, X: DenseOrSparse | CodedTable, y: Array) -> Array:
        """A number for each row that only its copies share. y is (columns, rows)."""
        return (self.parts(X).sum(0) + hash_rows(y.T, self.width)).view(np.int64)

    def keys(self, key_values: DenseOrSparse | CodedTable) -> Array:
        """The hash that draws the sample, from the `key_columns` of some rows."""
        if self.key_columns is None:
            return self.parts(key_values).sum(0)
        return hash_rows(to_dense(key_values))

    def parts(self, X: DenseOrSparse | CodedTable) -> Array:
        """(parts, rows): a hash of each run of columns."""
        edges = [self.width * part // _PARTS for part in range(_PARTS + 1)]
        parts = np.zeros((_PARTS, X.shape[0]), np.uint64)
        if isinstance(X, np.ndarray):
            for part, (first, stop) in enumerate(pairwise(edges)):
                parts[part] = hash_rows(X[:, first:stop], first)
        elif isinstance(X, CodedTable):
            _add_coded(X, edges, parts)
        else:
            entries = X.tocoo()
            places = np.searchsorted(edges, entries.col, "right") - 1, entries.row
            np.add.at(parts, places, _hash_cells(entries.data, entries.col))
        by_column = X if isinstance(X, np.ndarray | CodedTable) or not (self.fills or self.ids) else X.tocsc()
        for column in (*self.fills, *self.ids):
            values = _column(by_column, column)
            if column not in self.ids:
                values = values * _column(by_column, column + 1)
            parts[np.searchsorted(edges, column, "right") - 1] -= _hash_cells(values, np.array([column]))
        return parts

    def is_binary(self, X: DenseOrSparse) -> Array:
        """For each row, whether its features other than IDs are all 0 or 1."""
        others = np.ravel((X != 0).sum(1)) - np.ravel((X == 1).sum(1))
        return others == np.sum(~np.isin(to_dense(X[:, list(self.ids)]), (0, 1)), 1)


def _column(X: DenseOrSparse | CodedTable, column: int) -> Array:
    return X.column(column) if isinstance(X, CodedTable) else to_dense(X[:, [column]])[:, 0]


def _add_coded(table: CodedTable, edges: list[int], parts: Array) -> None:
    """Adds each cell's hash to its part. A category's hashes are looked up by their codes."""
    for feature, values in zip(table.number_features, table.numbers.T, strict=True):
        parts[np.searchsorted(edges, feature, "right") - 1] += _hash_cells(values, np.array([feature]))
    for codes, features in table.categories():
        hashes = _hash_cells(table.heights[features], np.maximum(features, 0))
        own_parts = np.searchsorted(edges, features, "right") - 1
        for part in np.unique(own_parts[features >= 0]):
            parts[part] += np.where(own_parts == part, hashes, 0).take(codes)


@np.errstate(invalid="ignore")  # Infinity is no ID, and is refused later.
def _may_be_ids(top: Array) -> Array:
    """The positions of the columns that hold distinct whole numbers, unless there are too many."""
    whole = np.flatnonzero((top[:1] % 1 == 0).any(0))
    ordered = np.sort(top[:, whole], 0)
    ids = whole[(ordered % 1 == 0).all(0) & (np.diff(ordered, axis=0) > 0).all(0)]
    return ids if len(ids) <= _MOST_IDS else ids[:0]


def _hash_cells(values: Array, columns: Array) -> Array:
    """A hash of each value in its column. It is 0 for a zero, which a sparse matrix does not store."""
    return _hash_with(values, _column_factors(columns))


def _column_factors(columns: Array) -> Array:
    return scramble(columns + 1) | np.uint64(1)


def _hash_with(values: Array, factors: Array) -> Array:
    bits = np.add(values, 0.0, dtype=np.float64, order="C").view(np.uint64)  # Adding zero turns -0 into 0.
    bits ^= bits >> np.uint64(32)
    bits *= factors
    return scramble(bits)


def hash_rows(values: Array, first_column: int = 0) -> Array:
    """A hash of each row of a dense array."""
    factors = _column_factors(first_column + np.arange(values.shape[1]))
    runs = threads.slices(len(values), _CELLS_AT_ONCE // max(len(factors), 1))
    if len(factors) > _SHORT_ROW:
        return np.concatenate([_hash_with(values[run], factors).sum(1) for run in runs])
    return np.concatenate([_hash_with(values[run].T, factors[:, None]).sum(0) for run in runs])


def target_key(family: Family, y: Array) -> Array:
    """The target to hash, (columns, rows): with several classes, each row's class."""
    return y.argmax(0)[None] if family.coupled else y


@dataclass(frozen=True)
class CopySample:
    """The rows with the smallest keys, as hashes. Samples of different rows add up.

    Attributes:
        hashes: (parts + 1, rows): the parts of the features, and then the target.
    """

    keys: Array
    positions: Array
    hashes: Array
    # For each row, whether its features are all 0 or 1.
    is_binary: Array

    @staticmethod
    def draw(keys: Array, positions: Array) -> Array:
        """Which of some rows may be in the sample of all the rows."""
        rows = np.flatnonzero(keys * 2.0**-64 * positions < _SPARE * _SAMPLE_ROWS)
        return rows[np.argsort(keys[rows], kind="stable")[:_SAMPLE_ROWS]]

    @classmethod
    def of(cls, hasher: RowHasher, keys: Array, positions: Array, X: Any, y: Array) -> "CopySample":
        """From the rows that `draw` chose."""
        return cls(keys, positions, np.vstack([hasher.parts(X), hash_rows(y.T)]), hasher.is_binary(X))

    def __add__(self, other: "CopySample") -> "CopySample":
        keys, positions = np.append(self.keys, other.keys), np.append(self.positions, other.positions)
        rows = np.lexsort((positions, keys))[:_SAMPLE_ROWS]
        hashes, is_binary = np.hstack([self.hashes, other.hashes]), np.append(self.is_binary, other.is_binary)
        return CopySample(keys[rows], positions[rows], hashes[:, rows], is_binary[rows])

    def has_copies(self) -> bool:
        *parts, target = self.hashes
        features = np.sum(parts, 0)
        if not (equal_rows := equal_pairs(features + scramble(target))):
            return False
        pairs, equal_features = len(target) * (len(target) - 1) / 2, equal_pairs(features)
        features_by_chance = pairs * np.prod([equal_pairs(part) / pairs for part in parts])
        if self.is_binary.all() and equal_rows == equal_features < features_by_chance / _BY_CHANCE:
            return False  # A table of categories that determine the target, such as a price list.
        same_target, disagreement = equal_pairs(target) / pairs, 1 - equal_rows / equal_features
        agree = same_target < _BY_CHANCE or disagreement <= _DISAGREEMENT * (1 - same_target)
        return bool(features_by_chance * same_target < _BY_CHANCE * equal_rows and agree)


def equal_pairs(values: Array) -> int:
    """The number of pairs of equal values."""
    ordered = np.sort(values)
    if (new := ordered[1:] != ordered[:-1]).all():
        return 0
    counts = np.diff(np.flatnonzero(np.concatenate([[True], new, [True]])))
    return int(counts @ (counts - 1)) // 2
