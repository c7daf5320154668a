"""Writing encoded columns into one matrix, dense or sparse, with no second copy of it."""

import numpy as np
from scipy import sparse

from shrinkage.arrays import Array, DenseOrSparse
from shrinkage.design.split import Split

SMALL_CELLS = 2_000_000  # Up to 16 MB, dense is quick unless it is wide and nearly empty:
WIDE_COLUMNS = 300  # from about this many columns,
WIDE_SPARSE_BELOW = 0.05  # and below this density, sparse is quicker at any size.
LARGE_CELLS = 250_000_000  # From 2 GB, memory counts for more than BLAS's speed.
SPARSE_BELOW = 0.2  # A sparse product costs about five times a dense one for each entry.
LARGE_SPARSE_BELOW = 0.5  # At 12 bytes an entry against 8, this saves a quarter or more.
SPLIT_SAVING = 100e6  # Bytes. Under this, writing indicators as floats is quicker than reading two arrays.


class DenseWriter:
    """Writes a matrix of floats."""

    def __init__(self, n_rows: int, n_features: int) -> None:
        self._matrix = np.zeros((n_rows, n_features), order="F")

    def numbers(self, features: Array, block: Array) -> None:
        self._matrix[:, features] = block

    def indicators(self, first: int, chosen: Array) -> None:
        """Set feature `first + chosen[i]` in each row i where that is not negative."""
        rows = np.flatnonzero(chosen >= 0)
        self._matrix[rows, chosen[rows].astype(np.intp) + first] = 1

    def finish(self) -> DenseOrSparse:
        return self._matrix


class SplitWriter:
    """Writes the numbers as floats and the indicators as bytes."""

    def __init__(self, n_rows: int, is_indicator: Array) -> None:
        count = np.count_nonzero(is_indicator)
        numbers = np.empty((n_rows, len(is_indicator) - count), order="F")
        self._split = Split(numbers, np.zeros((n_rows, count), np.uint8, order="F"), is_indicator)

    def numbers(self, features: Array, block: Array) -> None:
        self._split.numbers[:, self._split.places[features]] = block

    def indicators(self, first: int, chosen: Array) -> None:
        columns = self._split.indicators.view(bool)[:, self._split.places[first] :]
        for level in range(int(chosen.max()) + 1):
            np.equal(chosen, level, out=columns[:, level])

    def finish(self) -> Split:
        return self._split


class SparseWriter:
    """Writes a CSC matrix. A column of numbers stores every row."""

    def __init__(self, n_rows: int, entries: Array) -> None:
        total = int(entries.sum())
        index_type = np.int32 if max(total, n_rows) < 2**31 else np.int64
        self._shape = (n_rows, len(entries))
        self._starts = np.concatenate([[0], np.cumsum(entries)]).astype(index_type)
        self._rows = np.empty(total, dtype=index_type)
        self._every_row = np.arange(n_rows, dtype=index_type)
        self._values = np.empty(total)

    def numbers(self, features: Array, block: Array) -> None:
        for feature, values in zip(features, block.T, strict=True):
            span = slice(self._starts[feature], self._starts[feature + 1])
            self._rows[span] = self._every_row
            self._values[span] = values

    def indicators(self, first: int, chosen: Array) -> None:
        rows = np.argsort(chosen, kind="stable")[np.count_nonzero(chosen < 0) :]
        span = slice(self._starts[first], self._starts[first] + len(rows))
        self._rows[span] = rows
        self._values[span] = 1

    def finish(self) -> DenseOrSparse:
        return sparse.csc_array((self._values, self._rows, self._starts), shape=self._shape)


def writer_for(n_rows: int, entries: Array, as_bytes: Array) -> DenseWriter | SplitWriter | SparseWriter:
    """A writer for a matrix with this many stored entries in each column, of which some may be bytes."""
    cells = n_rows * len(entries)
    limit = LARGE_SPARSE_BELOW if cells > LARGE_CELLS else SPARSE_BELOW
    if cells <= SMALL_CELLS:
        limit = WIDE_SPARSE_BELOW if len(entries) >= WIDE_COLUMNS else 0
    if entries.sum() < limit * cells:
        return SparseWriter(n_rows, entries)
    if 7 * n_rows * np.count_nonzero(as_bytes) > SPLIT_SAVING:
        return SplitWriter(n_rows, as_bytes)
    return DenseWriter(n_rows, len(entries))
