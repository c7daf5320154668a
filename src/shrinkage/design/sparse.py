"""A sparse matrix. Centring is applied to each product, never to the entries, so it stays sparse."""

from collections.abc import Callable
from functools import cached_property, partial, reduce
from itertools import pairwise
from operator import iadd
from typing import Any

import numpy as np
import scipy.sparse as sp

from shrinkage import threads
from shrinkage.arrays import Array, DenseOrSparse
from shrinkage.design.interfaces import ColumnBlock, Design, Matrix, by_output, has_repeats
from shrinkage.design.tiles import gram_of_tiles
from shrinkage.kernels import packing, rowwise
from shrinkage.kernels import sparse_loops as kernels
from shrinkage.kernels.lanes import WIDTH
from shrinkage.kernels.sweep import Columns
from shrinkage.threads import Result, lazy

_ALL = slice(None)
# Nanoseconds for a pair of entries in a sparse Gram product, and for one in a dense tile's.
_SPARSE_PAIR, _DENSE_PAIR = 0.5, 1 / 70
# A pass over the matrix is shared out in up to this many pieces, each of at least this many entries.
_MOST_PIECES, _PIECE_ENTRIES = 4, 150_000
# A variance under this share of the mean square loses too many digits in their difference.
_CANCELLED = 0.01


def _arrays(X: DenseOrSparse) -> tuple[Array, Array, Array]:
    """The three arrays of a compressed matrix, in the only types that the kernels are compiled for."""
    indices = X.indices.astype(np.int32, copy=False).view(np.uint32)
    return (
        X.indptr.astype(np.int64),
        np.require(indices, None, ["C", "W"]),
        np.require(X.data, None, ["C", "W"]),
    )


def _gram_costs(entries: int, n: int, m: int) -> tuple[float, float]:
    """The nanoseconds for a Gram product from the entries, and from dense tiles."""
    return _SPARSE_PAIR * entries**2 / n + 5 * entries + m * m, n * m * (2 + _DENSE_PAIR * m)


def _gram(by_rows: DenseOrSparse, rows: Array, weights: Array) -> Array:
    """Σ w·xxᵀ over some rows of a CSR matrix."""
    n, m = by_rows.shape
    if not len(rows):
        return np.zeros((m, m))
    from_entries, from_tiles = _gram_costs(by_rows.nnz, n, m)
    if from_tiles < from_entries:

        def fill(run: slice, tile: Array) -> None:
            np.multiply(by_rows[rows[run]].toarray(), np.sqrt(weights[run, None]), out=tile)

        return gram_of_tiles(fill, len(rows), m, by_rows.dtype)

    arrays, lower = _arrays(by_rows), np.zeros((m, m))
    for run in threads.slices(len(rows), int(2e8 * n / from_entries)):
        threads.checkpoint()
        kernels.add_gram(*arrays, rows[run], weights[run].astype(np.float64), lower)
    full = lower + lower.T
    full.flat[:: m + 1] = lower.diagonal()
    return full


def _moments_of_columns(columns: tuple[Array, Array, Array], weights: Array, used: int) -> Array:
    """The means and the variances of compressed columns, under weights of which `used` are positive."""
    kernels.column_moments(*columns, weights, used, moments := np.empty((2, len(columns[0]) - 1)))
    return moments


class SparseMatrix(Matrix):
    def __init__(self, X: DenseOrSparse, offset: Array | None = None) -> None:
        X = (sp.csr_array if X.format == "csr" else sp.csc_array)(X.astype(np.float64, copy=False))
        if not X.has_canonical_format:
            X = X.copy()
            X.sum_duplicates()
        self.X, self.shape, self.entries = X, X.shape, X.nnz
        self.nbytes = X.data.nbytes + X.indices.nbytes
        self.offset = self._remove_large_offsets() if offset is None else offset

    @lazy
    def _stored(self) -> tuple[Array, Array, Array]:
        return _arrays(self.X)

    def _in_pieces(self, function: Callable[[int, int], Result]) -> list[Result]:
        """Calls function(first, last) on runs of the compressed rows or columns, on threads."""
        starts, count = self.X.indptr, 1
        while 2 * count <= min(_MOST_PIECES, self.entries // max(_PIECE_ENTRIES, 4 * max(self.shape))):
            count *= 2
        inner = np.searchsorted(starts, [self.entries * k // count for k in range(1, count)]).tolist()
        return threads.each(lambda run: function(*run), list(pairwise([0, *inner, len(starts) - 1])))

    @lazy
    def _piece_counts(self) -> dict[int, Array]:
        """For each piece of compressed rows, by its first row: its entries in each column."""
        starts, columns, _ = self._stored

        def count(first: int, last: int) -> tuple[int, Array]:
            counts = np.zeros(self.shape[1], np.int64)
            kernels.count_columns(columns[starts[first] : starts[last]], counts)
            return first, counts

        return dict(self._in_pieces(count))

    @lazy
    def counts(self) -> Array:
        """The entries in each column."""
        if self.X.format == "csc":
            return np.diff(self.X.indptr)
        return np.sum(list(self._piece_counts.values()), 0)

    def used_columns(self) -> Array:
        return np.flatnonzero(self.counts)

    def _remove_large_offsets(self) -> Array:
        """Shifts the columns that are far from zero for their spread. Only one with no zeros can be."""
        offset, full = np.zeros(self.shape[1]), np.flatnonzero(self.counts == self.shape[0])
        if len(full):
            X, rows = self.X, slice(None, None, 1 + self.shape[0] // 200)
            sample = (X[:, full][rows] if X.format == "csc" else X[rows][:, full]).toarray()
            far = np.abs(sample[0]) > 30 * np.median(np.abs(sample - sample[0]), axis=0)
            far &= np.isfinite(sample[0])
            offset[full[far]] = sample[0, far]
        if offset.any():
            X = self.X
            shifts = np.repeat(offset, self.counts) if X.format == "csc" else offset[X.indices]
            self.X = type(X)((X.data - shifts, X.indices, X.indptr), shape=X.shape)
            vars(self).pop("_stored", None)
        return offset

    @cached_property
    def by_rows(self) -> DenseOrSparse:
        return self.X.tocsr()

    @cached_property
    def by_columns(self) -> tuple[Array, Array, Array]:
        """The compressed columns, with one more, empty, for the intercept."""
        starts = np.cumsum(np.concatenate([[0], self.counts, [0]]), dtype=np.int64)
        if self.X.format == "csc":
            return starts, *self._stored[1:]
        rows, values = np.empty(self.entries, np.uint32), np.empty(self.entries)

        def fill(first: int, last: int) -> None:
            before = sum(counts for row, counts in self._piece_counts.items() if row < first)
            kernels.transpose(self._stored, first, last, starts[:-2] + before, rows, values)

        self._in_pieces(fill)
        return starts, rows, values

    def times(self, vector: Array, transposed: bool = False) -> Array:
        """X·vector, or Xᵀ·vector, from the stored entries in the order that they have."""
        vector, length = np.require(vector, np.float64, ["C", "W"]), self.shape[transposed]

        def gathered(first: int, last: int) -> Array:
            kernels.column_products(vector, self._stored, first, out := np.empty(last - first))
            return out

        def scattered(first: int, last: int) -> Array:
            kernels.add_columns(
                out := np.zeros(length), self._stored, np.arange(first, last), vector[first:last]
            )
            return out

        if transposed == (self.X.format == "csc"):
            return np.concatenate(self._in_pieces(gathered))
        return reduce(iadd, self._in_pieces(scattered))

    def origin(self, row: int) -> Array:
        return self.offset

    def column_moments(self, rows: Array, weights: Array) -> tuple[Array, Array]:
        spread_out = np.zeros(self.shape[0])
        spread_out[rows] = weights
        if self.X.format == "csc":
            mean, variance = _moments_of_columns(self._stored, spread_out, len(rows))
            return mean + self.offset, variance

        def powers(first: int, last: int) -> Array:
            kernels.add_powers(self._stored, first, last, spread_out, sums := np.zeros(2 * self.shape[1]))
            return sums

        mean, square = reduce(iadd, self._in_pieces(powers)).reshape(-1, 2).T.copy()
        variance = square - mean * mean
        if len(lost := np.flatnonzero(~(variance >= _CANCELLED * square))):
            columns = _arrays(self.X[:, lost].tocsc())
            mean[lost], variance[lost] = _moments_of_columns(columns, spread_out, len(rows))
        return mean + self.offset, variance

    def cross_products(self, rows: Array, weights: Array, origin: Array, extra: Array) -> Array:
        X = self.by_rows if len(rows) == self.shape[0] and not has_repeats(rows) else self.by_rows[rows]
        weighted = extra * weights
        mixed = X.T @ weighted.T
        return np.block([[_gram(X, np.arange(len(rows)), weights), mixed], [mixed.T, weighted @ extra.T]])

    def cross_products_cost(self) -> float:
        return min(_gram_costs(self.entries, *self.shape))

    def design(self, rows: Array, centre: Array, scale: Array) -> Design:
        return self.shifted_design(rows, centre - np.append(self.offset, 0), scale)

    def shifted_design(self, rows: Array, centre: Array, scale: Array) -> Design:
        """Like `design`, but `centre` is that of the stored entries, which lack the `offset`."""
        # Products would spend most of their time on the other rows, and take each row only once.
        if 2 * len(rows) < self.shape[0] or has_repeats(rows):
            own = SparseMatrix(self.by_rows[rows], self.offset)
            return SparseDesign(own, np.arange(len(rows)), centre, scale, seldom_read=True)
        return SparseDesign(self, rows, centre, scale)

    def columns(self, columns: Array) -> Matrix:
        return SparseMatrix(self.X[:, columns], self.offset[columns])

    def column(self, column: int) -> Array:
        return self.X[:, [column]].toarray()[:, 0] + self.offset[column]

    def with_columns(self, rows: Array, extra: Array) -> Matrix:
        joined = sp.hstack([self.X[rows], sp.csr_array(extra)], format="csr")
        return SparseMatrix(joined, np.append(self.offset, np.zeros(extra.shape[1])))

    def refilled(self, fills: Array, moves: Array) -> Matrix:
        shear = sp.csc_array((moves, (fills[:, 1], fills[:, 0])), shape=(self.shape[1],) * 2)
        return SparseMatrix(self.X + self.X @ shear, self.offset + self.offset @ shear)

    def first_not_finite(self) -> tuple[int, int, float] | None:
        if np.isfinite(self.X.data).all():
            return None
        X = self.by_rows.tocoo()
        at = np.argmin(np.isfinite(X.data))
        return X.row[at], X.col[at], X.data[at]


class SparseBlock(ColumnBlock):
    """Sparse columns, stored scaled. `centre` is still to be subtracted."""

    def __init__(
        self, arrays: tuple[Array, Array, Array], n: int, centre: Array, stored_by_rows: bool = False
    ) -> None:
        """Stored by rows, it gives only products with several problems."""
        self.arrays, self.dtype, self.stored_by_rows = arrays, arrays[2].dtype, stored_by_rows
        self.centre = centre.astype(self.dtype)
        self.shape, self.entries = (n, len(centre)), len(arrays[2])

    def tiles(self, problems: int) -> list[slice]:
        return [_ALL]

    def product(self, left: Array, transposed: bool) -> Array:
        """left·Xᵀ, or left·X if `transposed`, before centring."""
        if len(left) == 1:
            X = self._by_columns
            return ((X.T if transposed else X) @ left[0].astype(self.dtype, copy=False))[None]
        left, out = (
            packing.pack(left, self.dtype),
            packing.zeros(len(left), self.shape[transposed], self.dtype),
        )
        kernel = kernels.product(transposed != self.stored_by_rows, self.dtype)
        run = partial(kernel, *self.arrays, left, out)
        threads.each(run, range(0, len(left), WIDTH), 10 * self.entries * len(left))
        return out

    def dot(self, B: Array, tile: slice = _ALL) -> Array:
        flat = B.reshape(-1, self.shape[1]).astype(self.dtype, copy=False)
        eta = self.product(flat, False)
        rowwise.add(eta, -(flat @ self.centre))
        return by_output(eta, B)

    def tdot(self, R: Array, tile: slice = _ALL, scale: Array | None = None) -> Array:
        flat = R.reshape(-1, self.shape[0])
        totals, out = rowwise.totals(flat), np.empty((len(flat), self.shape[1]), self.dtype)
        scale = np.ones(self.shape[1], self.dtype) if scale is None else scale
        packing.standardise(self.product(flat, True), totals, self.centre, scale, out)
        return out.reshape(*R.shape[:-1], -1)

    @lazy
    def _by_columns(self) -> DenseOrSparse:
        starts, rows, values = self.arrays
        starts = starts.astype(np.int32) if self.entries < 2**31 else starts
        return sp.csc_array((values, rows.view(np.int32), starts), shape=self.shape)

    @lazy
    def _by_rows(self) -> DenseOrSparse:
        return self._by_columns.tocsr()

    def gram(self, weights: Array, rows: Array) -> Array:
        spread_out = np.bincount(rows, weights, self.shape[0])
        centre = self.centre.astype(np.float64)
        cross = np.outer(self._by_columns.T @ spread_out - spread_out.sum() / 2 * centre, centre)
        return _gram(self._by_rows, rows, weights) - cross - cross.T

    def gram_cost(self, rows: int) -> float:
        return min(_gram_costs(self.entries, *self.shape)) + 3 * self.shape[1] ** 2

    def rows(self, rows: Array) -> Array:
        return self._by_rows[rows].toarray() - self.centre

    def columns(self, columns: Array) -> ColumnBlock:
        return SparseBlock(_arrays(self._by_columns[:, columns]), self.shape[0], self.centre[columns])

    def stored_columns(self) -> tuple[Columns, Array]:
        return Columns(self.arrays[0], *self.arrays), self.centre


class SparseDesign(Design):
    matrix: SparseMatrix

    def __init__(
        self, matrix: SparseMatrix, rows: Array, centre: Array, scale: Array, seldom_read: bool = False
    ) -> None:
        self.matrix, self.rows, self.centre, self.scale = matrix, rows, centre, scale
        self.shape, self.all_rows = (len(rows), len(centre)), len(rows) == matrix.shape[0]
        # A product jumps about in the side that is not compressed, which had better be the shorter.
        # Held-out rows come compressed by rows, and are read too seldom to be converted.
        self.along_rows = len(rows) > len(centre) or seldom_read

    def on(self, rows: slice | Array) -> Design:
        return self.matrix.shifted_design(self.rows[rows], self.centre, self.scale)

    @lazy
    def _all_rows(self) -> SparseBlock:
        return SparseBlock(self.matrix.by_columns, self.matrix.shape[0], self.centre)

    @lazy
    def _own_rows(self) -> SparseBlock:
        X = self.matrix.by_rows if self.all_rows else self.matrix.by_rows[self.rows]
        return SparseBlock(_arrays(X), len(self.rows), self.centre, stored_by_rows=True)

    @lazy
    def _new_row(self) -> Array:
        new_row = np.full(self.matrix.shape[0], -1, np.int32)
        new_row[self.rows] = np.arange(len(self.rows))
        return new_row

    def _times_one(self, raw: Array, columns: Array) -> Array:
        """The centred, unscaled `columns` times one vector."""
        if len(columns) == self.shape[1]:
            eta = self.matrix.times(raw[:-1])
        else:
            kernels.add_columns(eta := np.zeros(self.matrix.shape[0]), self.matrix.by_columns, columns, raw)
        return (eta if self.all_rows else eta[self.rows]) - raw @ self.centre[columns]

    def dot(self, B: Array, columns: Array) -> Array:
        flat, m = B.reshape(-1, len(columns)), self.shape[1]
        if len(flat) == 1:
            return self._times_one(flat[0] * self.scale[columns], columns).reshape(*B.shape[:-1], -1)
        along_rows = self.along_rows
        if len(columns) < m and not (along_rows and len(flat) * m < 20 * self.matrix.entries):
            return self.take(columns, np.float64).dot(B)
        raw = np.zeros((len(flat), m))
        raw[:, columns if len(columns) < m else _ALL] = flat * self.scale[columns]
        eta = (self._own_rows if along_rows else self._all_rows).dot(raw)
        return by_output(eta if along_rows or self.all_rows else packing.take_rows(eta, self.rows), B)

    def tdot(self, R: Array) -> Array:
        flat = R.reshape(-1, self.shape[0])
        along_rows = self.along_rows and len(flat) > 1
        if not (along_rows or self.all_rows):
            flat = packing.spread_rows(flat, self.rows, self.matrix.shape[0])
        if len(flat) == 1:
            products = np.append(self.matrix.times(flat[0], transposed=True), 0.0)
            return ((products - flat.sum() * self.centre) * self.scale).reshape(*R.shape[:-1], -1)
        block = self._own_rows if along_rows else self._all_rows
        return block.tdot(flat, scale=self.scale).reshape(*R.shape[:-1], -1)

    def take(self, columns: Array, dtype: Any) -> SparseBlock:
        scale, most = self.scale[columns], self.entries(columns) + 1
        out = np.empty(len(columns) + 1, np.int64), np.empty(most, np.uint32), np.empty(most, dtype)
        size = kernels.take(*self.matrix.by_columns, columns, scale, self._new_row, out)
        return SparseBlock(
            (out[0], out[1][:size], out[2][:size]), len(self.rows), self.centre[columns] * scale
        )

    def for_one_problem(self, columns: Array) -> tuple[tuple, Array]:
        block, n = self.take(columns, np.float32), len(self.rows)
        starts, rows, values = block.arrays
        # The intercept's column is empty, and has a centre. Here it is written out.
        rows, values = (
            np.append(rows, np.arange(n, dtype=np.uint32)),
            np.append(values, np.full(n, -block.centre[-1])),
        )
        return (np.append(starts[:-1], len(rows)), rows, values), np.append(block.centre[:-1], 0.0)

    def _uncentred(self, arrays: tuple[Array, Array, Array], by_rows: bool) -> tuple[Array, Array, Array]:
        """The matrix's arrays, with its offsets put back if there is no intercept to take them up."""
        starts, indices, values = arrays
        offset = self.matrix.offset
        if self.scale[-1] or not offset.any():
            return arrays
        return starts, indices, values + (offset[indices] if by_rows else offset.repeat(self.matrix.counts))

    def stored_columns(self) -> tuple[tuple[Array, Array, Array], Array]:
        """The unscaled compressed columns, with all the matrix's rows, and the centres that they lack."""
        return self._uncentred(self.matrix.by_columns, False), self.centre * self.scale[-1]

    def stored_rows(self) -> tuple[tuple[Array, Array, Array], Array]:
        """The same as compressed rows."""
        return self._uncentred(_arrays(self.matrix.by_rows), True), self.centre * self.scale[-1]

    def entries(self, columns: Array) -> int:
        return int(self.matrix.counts[columns[columns < self.matrix.shape[1]]].sum())

    def restricted(self, columns: Array) -> Design:
        block, n = self.take(columns, np.float64), len(self.rows)
        matrix = SparseMatrix(block._by_columns[:, :-1], np.zeros(len(columns) - 1))
        return SparseDesign(matrix, np.arange(n), block.centre, np.ones(len(columns)))

    def rows_in(self, run: slice) -> Array:
        return self._all_rows.rows(self.rows[run]) * self.scale

    def row_gram(self, weights: Array) -> Array:
        columns = np.flatnonzero(weights[:-1])
        block, weights = self.take(columns, np.float64), weights[columns]
        X, centre = block._by_columns, block.centre
        cross = X @ (weights * centre) - weights @ centre**2 / 2
        return _gram(X.T, np.arange(len(columns)), weights) - cross - cross[:, None]
