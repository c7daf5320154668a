"""A table's features in little memory: its numbers as floats, and each category as one code a row."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from shrinkage.arrays import Array, DenseOrSparse

SMALL_CELLS = 2_000_000  # Up to 16 MB, dense is quick unless it is wide and nearly empty:
WIDE_COLUMNS = 300  # from about this many columns,
WIDE_SPARSE_BELOW = 0.05  # and below this density, sparse is quicker at any size.
LARGE_CELLS = 250_000_000  # From 2 GB, memory counts for more than BLAS's speed.
SPARSE_BELOW = 0.2  # A sparse product costs about five times a dense one for each entry.
LARGE_SPARSE_BELOW = 0.5  # At 12 bytes an entry against 8, this saves a quarter or more.


def dense_pays(rows: int, features: int, entries_in_a_row: int) -> bool:
    """Whether a matrix of floats is quicker than one that stores only this many entries in each row."""
    cells = rows * features
    limit = LARGE_SPARSE_BELOW if cells > LARGE_CELLS else SPARSE_BELOW
    if cells <= SMALL_CELLS:
        limit = WIDE_SPARSE_BELOW if features >= WIDE_COLUMNS else 0
    return entries_in_a_row >= limit * features


def code_type(slots: int) -> Any:
    """The type of the codes, if no category has more slots than this."""
    return np.uint16 if slots <= 2**16 else np.uint32


@dataclass(frozen=True, eq=False)
class CodedTable:
    """A matrix of features, of which some are numbers and the rest are indicators of categories.

    Attributes:
        numbers: (rows, numbers), in Fortran order.
        number_features: The feature that each of those is.
        codes: (categories, rows), unsigned. Row i of category c is in slot starts[c] + codes[c, i].
        slot_features: The feature that is 1 in each slot's rows, or −1 for none.
        heights: For each indicator feature, what it holds in place of 1; and 1 for each number.
    """

    numbers: Array
    number_features: Array
    codes: Array
    starts: Array
    slot_features: Array
    heights: Array

    @cached_property
    def shape(self) -> tuple[int, int]:
        return len(self.numbers), len(self.number_features) + len(self.used_slots)

    @cached_property
    def used_slots(self) -> Array:
        """The slots that have a feature."""
        return np.flatnonzero(self.slot_features >= 0)

    def categories(self) -> Iterator[tuple[Array, Array]]:
        """Each category's codes, and the feature of each code or −1."""
        return zip(self.codes, np.split(self.slot_features, self.starts[1:-1]), strict=False)

    def on(self, rows: slice | Array) -> "CodedTable":
        if isinstance(rows, slice):
            return replace(self, numbers=self.numbers[rows], codes=self.codes[:, rows])
        return replace(self, numbers=self.numbers.T.take(rows, 1).T, codes=self.codes.take(rows, 1))

    def columns(self, features: Array) -> "CodedTable":
        """The table of some distinct features. Categories that have none of them are dropped."""
        renumbered = np.full(self.shape[1] + 1, -1)
        renumbered[features] = np.arange(len(features))
        number_features, slot_features = renumbered[self.number_features], renumbered[self.slot_features]
        is_kept, sizes = number_features >= 0, np.diff(self.starts)
        has_features = np.maximum.reduceat(slot_features, self.starts[:-1]) >= 0
        return CodedTable(
            self.numbers if is_kept.all() else self.numbers.T[is_kept].T,
            number_features[is_kept],
            self.codes if has_features.all() else self.codes[has_features],
            np.append(0, sizes[has_features].cumsum()),
            slot_features[np.repeat(has_features, sizes)],
            self.heights[features],
        )

    def with_numbers(self, extra: Array) -> "CodedTable":
        """The table with these columns of numbers as its last features."""
        added = self.shape[1] + np.arange(extra.shape[1])
        return replace(
            self,
            numbers=np.asfortranarray(np.hstack([self.numbers, extra])),
            number_features=np.append(self.number_features, added),
            heights=np.append(self.heights, np.ones(len(added))),
        )

    def column(self, feature: int) -> Array:
        if len(at := np.flatnonzero(self.number_features == feature)):
            return self.numbers[:, at[0]]
        codes, code = self.codes_with(feature)
        return (codes == code) * self.heights[feature]

    def codes_with(self, feature: int) -> tuple[Array, int]:
        """The codes of the category that has this indicator, and the indicator's own code."""
        slot = int((self.slot_features == feature).argmax())
        category = np.searchsorted(self.starts, slot, "right") - 1
        return self.codes[category], int(slot - self.starts[category])

    def toarray(self) -> Array:
        """The features as floats, in Fortran order."""
        n, p = self.shape
        matrix, rows = np.zeros((n, p + 1), order="F"), np.arange(n)
        matrix[:, self.number_features] = self.numbers
        for codes, features in self.categories():
            own = features.take(codes)  # Rows with no feature mark the spare last column.
            matrix[rows, own] = self.heights.take(own) if p else 0
        return matrix[:, :p]

    def tocsc(self) -> Any:
        """The features as compressed columns. A column of numbers stores every row."""
        from scipy import sparse

        n, p = self.shape
        entries = np.full(p + 1, n)
        for codes, features in self.categories():
            entries[features] = np.bincount(codes, minlength=len(features))
        index_type = np.int32 if max(entries[:p].sum(), n) < 2**31 else np.int64
        starts = np.append(0, entries[:p].cumsum()).astype(index_type)
        rows, values = np.empty(starts[-1], index_type), np.repeat(self.heights, entries[:p])
        for feature, numbers in zip(self.number_features, self.numbers.T, strict=True):
            span = slice(starts[feature], starts[feature + 1])
            rows[span], values[span] = np.arange(n, dtype=index_type), numbers
        for codes, features in self.categories():
            if len(own := np.sort(features[features >= 0])):
                # Rows with no feature come first. NumPy sorts short integers by radix.
                ranks = np.searchsorted(own, features, "right").astype(np.min_scalar_type(len(own)))
                counts = entries[own]
                order = np.argsort(ranks.take(codes), kind="stable")[n - counts.sum() :]
                if own[-1] - own[0] < len(own):
                    rows[starts[own[0]] : starts[own[-1] + 1]] = order
                else:
                    rows[np.repeat(starts[own + 1] - counts.cumsum(), counts) + np.arange(len(order))] = order
        return sparse.csc_array((values, rows, starts), shape=self.shape)


def whole(matrix: DenseOrSparse | CodedTable) -> DenseOrSparse:
    """The matrix with its indicators written out, dense or sparse."""
    if not isinstance(matrix, CodedTable):
        return matrix
    stored = len(matrix.number_features) + len(matrix.codes)
    return matrix.toarray() if dense_pays(*matrix.shape, stored) else matrix.tocsc()
