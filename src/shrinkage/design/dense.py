"""A dense matrix of any real type and either order. It is read in tiles and never copied whole."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp

from shrinkage import threads
from shrinkage.arrays import Array
from shrinkage.design.in_place import InPlaceBlock
from shrinkage.design.interfaces import ColumnBlock, Design, Matrix, by_output, has_outputs, has_repeats
from shrinkage.design.sparse import SparseMatrix
from shrinkage.design.tiles import add_tiles, gram_of_tiles
from shrinkage.kernels import dense_loops as kernels
from shrinkage.kernels import dense_products, one_problem, packing, rowwise
from shrinkage.kernels.lanes import WIDTH
from shrinkage.kernels.sweep import Columns

_ALL = slice(None)
# Entries in a tile: 2 MB of float64, enough to hide the cost of a call and still be cached.
TILE = 1 << 18
# Centring after the product, not before, loses this factor of precision at the most.
_LARGEST_LAZY_OFFSET = 1e3
# With no more problems than this, times columns, writing sixteen lanes for each row costs more than BLAS.
_FEW_PRODUCTS = 128
# With no more columns than this, so does packing residuals that have come unpacked.
_NARROW = 48
# A matrix is worth compressing if no more than this share of entries are unusual, in about this many rows.
_SPARSE_SHARE, _SAMPLED_ROWS = 0.2, 500
# A product with no more entries than this in its columns, and half as many in η, is mostly overhead.
_TINY = 1 << 14


def _dot_by_blas(B: Array) -> bool:
    """Whether BLAS should multiply these coefficients. Several outputs are never wanted packed."""
    return has_outputs(B) or (2 * len(B) <= WIDTH and B.size <= _FEW_PRODUCTS)


def _tdot_by_blas(R: Array, columns: int) -> bool:
    return has_outputs(R) or (columns <= _NARROW and R.flags.c_contiguous)


class DenseMatrix(Matrix):
    dense = True

    def __init__(self, X: Array) -> None:
        self.flip = X.flags.f_contiguous and not X.flags.c_contiguous
        if not (X.flags.c_contiguous or self.flip):
            X = np.ascontiguousarray(X)
        # Always read-only: it guards the caller's data, and the kernels compile once, not twice.
        self.X = X.view(np.uint8) if X.dtype == bool else X.view()
        self.X.flags.writeable = False
        self.shape, self.entries, self.nbytes = (X.shape[0], X.shape[1]), X.size, X.nbytes

    def empty(self, rows: int, columns: int, dtype: Any = np.float64) -> Array:
        """An array in the order of X, for `gather` to fill."""
        return np.empty((rows, columns), dtype, order="F" if self.flip else "C")

    def gather(
        self, rows: Array, columns: Array, shift: Array, scale: Array, row_scale: Array, out: Array
    ) -> None:
        """Fills the first columns of `out` with (X[rows, columns] − shift)·scale·row_scale."""
        if len(rows) and len(columns):
            gather = kernels.gatherer(self.X.dtype, out.dtype, self.flip)
            gather(self.X.T if self.flip else self.X, rows, columns, shift, scale, row_scale, out)

    def origin(self, row: int) -> Array:
        return self.X[row].astype(np.float64)

    def column_moments(self, rows: Array, weights: Array) -> tuple[Array, Array]:
        stored, origin = self.X.T if self.flip else self.X, self.origin(rows[weights.argmax()])
        spread_out, by_rows = np.zeros(self.shape[0]), self.shape[0] > self.shape[1]
        spread_out[rows] = weights

        def part(run: slice) -> Array:
            sums = np.zeros((2, self.shape[1]))
            kernels.power_sums(stored, spread_out, origin, run.start, run.stop, self.flip, sums)
            return sums

        runs = threads.slices(
            len(stored), max(len(stored) // (threads.PIECES if by_rows else 2) + 1, TILE // stored.shape[1])
        )
        first, second = sum(threads.each(part, runs, 20 * self.entries))  # type: ignore[misc]
        return origin + first, second - first * first

    def filler(
        self, rows: Array, weights: Array, extra: Array, origin: Array
    ) -> Callable[[slice, Array], None]:
        """A function that writes √w·(x − origin, extra), for a run of these rows, into a tile."""
        p = self.shape[1]
        columns, ones, roots = np.arange(p), np.ones(p), np.sqrt(weights)

        def fill(run: slice, tile: Array) -> None:
            self.gather(rows[run], columns, origin, ones, roots[run], tile)
            np.multiply(extra[:, run], roots[run], out=tile[:, p:].T)

        return fill

    def cross_products(self, rows: Array, weights: Array, origin: Array, extra: Array) -> Array:
        fill = self.filler(rows, weights, extra, origin)
        return gram_of_tiles(fill, len(rows), self.shape[1] + len(extra), order="F" if self.flip else "C")

    def cross_products_of_each(self, parts: list[tuple[Array, Array, Array]], origin: Array) -> list[Array]:
        """Sums each part's cross-products. In Fortran order they take turns on each cached band of rows."""
        width = self.shape[1] + len(parts[0][2])
        band = 4 * TILE // width
        if not self.flip or band < 256 * len(parts) or self.shape[0] < 8 * band:
            return super().cross_products_of_each(parts, origin)
        fills = [self.filler(*part, origin) for part in parts]

        def share(rows: slice) -> list[Array]:
            edges = np.append(np.arange(rows.start, rows.stop, band), rows.stop)
            cuts = np.array([np.searchsorted(part[0], edges) for part in parts])
            grams = [dense_products.Gram(width, int(cut[-1] - cut[0]), np.float64, "F") for cut in cuts]
            for at in range(len(edges) - 1):
                for gram, fill, cut in zip(grams, fills, cuts, strict=True):
                    add_tiles(gram, fill, slice(cut[at], cut[at + 1]))
            return [gram.result() for gram in grams]

        shares = threads.each(share, threads.slices(self.shape[0], self.shape[0] // 4 + 1))
        return [sum(sums[1:], sums[0]) for sums in zip(*shares, strict=True)]

    def cross_products_cost(self) -> float:
        return self.entries * (1 + self.shape[1] / 70)

    def design(self, rows: Array, centre: Array, scale: Array) -> Design:
        return DenseDesign(self, rows, centre, scale)

    def columns(self, columns: Array) -> Matrix:
        return DenseMatrix(self.X[:, columns])

    def column(self, column: int) -> Array:
        return self.X[:, column]

    def with_columns(self, rows: Array, extra: Array) -> Matrix:
        return DenseMatrix(np.hstack([self.X[rows], extra]))

    def compressed(self) -> Matrix:
        """The matrix as its departures from each column's usual value, if they are few; otherwise itself.

        Indicators are mostly alike even once they are standardised, and so are no longer zero.
        """
        sample = self.X[:: 1 + self.shape[0] // _SAMPLED_ROWS]
        usual = np.partition(sample, len(sample) // 2, 0)[len(sample) // 2]
        if self.shape[1] < _NARROW or np.mean(sample != usual) > _SPARSE_SHARE:
            return self

        def part(run: slice) -> Any:
            tile = self.X[run]
            rows, columns = np.divmod(np.flatnonzero(tile != usual), self.shape[1])
            values = np.subtract(tile[rows, columns], usual[columns], dtype=np.float64)
            starts = np.searchsorted(rows, np.arange(len(tile) + 1))
            return sp.csr_array((values, columns.astype(np.int32), starts.astype(np.int32)), tile.shape)

        parts = threads.each(part, threads.slices(self.shape[0], TILE // self.shape[1]), 20 * self.entries)
        return SparseMatrix(sp.vstack(parts, "csr"), usual.astype(np.float64))

    def refilled(self, fills: Array, moves: Array) -> Matrix:
        X = self.X.astype(np.float64)
        for (column, indicator), move in zip(fills, moves, strict=True):
            X[:, column] += move * X[:, indicator]
        return DenseMatrix(X)

    def first_not_finite(self) -> tuple[int, int, float] | None:
        for run in threads.slices(self.shape[0], TILE // self.shape[1]):
            if not np.isfinite(self.X[run]).all():
                row, column = np.argwhere(~np.isfinite(self.X[run]))[0]
                return run.start + row, column, self.X[run][row, column]
        return None


class DenseDesign(Design):
    matrix: DenseMatrix
    dense = True

    def __init__(self, matrix: DenseMatrix, rows: Array, centre: Array, scale: Array) -> None:
        self.matrix, self.rows, self.centre, self.scale = matrix, rows, centre, scale
        self.shape = len(rows), len(centre)
        # The part of the matrix in which the rows lie.
        self.span = slice(rows[0], rows[-1] + 1) if len(rows) else slice(0, 0)
        self.spanned = self.span.stop - self.span.start
        self.all_rows = len(rows) == self.spanned and not has_repeats(rows)
        self.in_place = 2 * len(rows) > self.spanned and np.abs(centre * scale).max() < _LARGEST_LAZY_OFFSET

    def on(self, rows: slice | Array) -> Design:
        return self.matrix.design(self.rows[rows], self.centre, self.scale)

    def _copy(self, run: slice, columns: Array, out: Array | None = None) -> Array:
        rows = self.rows[run]
        out = self.matrix.empty(len(rows), len(columns)) if out is None else out
        self.matrix.gather(rows, columns, self.centre[columns], self.scale[columns], np.ones(len(rows)), out)
        return out

    def _product(self, left: Array, columns: Array | None, transposed: bool, by_blas: bool) -> Array:
        """left·Xᵀ or left·X: of the raw matrix, or of standardised copies of the given columns."""
        n, p = (self.spanned, self.shape[1] - 1) if columns is None else (len(self.rows), len(columns))
        left = left.astype(np.float64, copy=False) if by_blas else dense_products.prepare(left, np.float64)
        by_rows = n >= p
        length, summed = n if transposed else p, by_rows != transposed

        def zeros() -> Array:
            shape = len(left), length
            return np.zeros(shape) if by_blas else dense_products.zeros(*shape, np.float64)

        def add(some: Array, A: Array, into: Array) -> None:
            if not by_blas:
                dense_products.add_product(some, A, into)
            elif summed:
                into += some @ A.T
            else:
                np.matmul(some, A.T, out=into)

        out = zeros()

        def part(share: slice) -> Array:
            into = zeros() if summed and share.start else out
            for run in runs[share]:
                down, across = (run, _ALL) if by_rows else (_ALL, run)
                tile = (
                    self.matrix.X[self.span][down, across]
                    if columns is None
                    else self._copy(down, columns[across])
                )
                if transposed:
                    add(left[:, across], tile, into[:, down])
                else:
                    add(left[:, down], tile.T, into[:, across])
            return into

        direct = columns is None and self.matrix.X.dtype == np.float64
        size = max(TILE * (4 if direct else 1) // max(min(n, p), 1) // 8 * 8, 64)
        runs = [slice(start, min(start + size, max(n, p))) for start in range(0, max(n, p), size)]
        parts = threads.each(part, threads.pieces(len(runs)), n * p * (20 + 2 * len(left)))
        for other in parts[1:] if summed else ():
            out += other
        return out

    def _is_tiny(self, problems: int, columns: int) -> bool:
        return len(self.rows) * max(2 * problems, columns) <= _TINY

    def dot(self, B: Array, columns: Array) -> Array:
        flat = B.reshape(-1, len(columns))
        if self._is_tiny(*flat.shape):
            return (flat @ self._with_intercept(_ALL, columns).T).reshape(*B.shape[:-1], -1)
        used = (flat[:, :-1] != 0).any(0).nonzero()[0]
        # A copy of a few rows or columns costs less than picking the rows out of the product.
        if self.in_place and 4 * len(used) > self.shape[1] and (self.all_rows or len(used) > len(flat)):
            raw = flat * self.scale[columns]
            constant = -(raw @ self.centre[columns])
            if len(columns) < self.shape[1]:
                raw, some = np.zeros((len(flat), self.shape[1])), raw
                raw[:, columns] = some
            eta = self._product(raw[:, :-1], None, True, _dot_by_blas(B))
            eta = eta if self.all_rows else packing.take_rows(eta, self.rows - self.span.start)
        else:
            constant = flat[:, -1] * self.scale[-1]
            eta = self._product(flat.take(used, 1), columns[used], True, _dot_by_blas(B))
        rowwise.add(eta, constant)
        return by_output(eta, B)

    def tdot(self, R: Array) -> Array:
        flat, by_blas = R.reshape(-1, self.shape[0]), _tdot_by_blas(R, self.shape[1])
        if self._is_tiny(len(flat), self.shape[1]):
            return (flat @ self.rows_in(_ALL)).reshape(*R.shape[:-1], -1)
        out, totals = np.empty((len(flat), self.shape[1])), rowwise.totals(flat)
        out[:, -1] = totals * self.scale[-1]
        if self.in_place and (self.all_rows or self.shape[1] > len(flat)):
            if not self.all_rows:
                flat = packing.spread_rows(flat, self.rows - self.span.start, self.spanned)
            packing.standardise(
                self._product(flat, None, False, by_blas), totals, self.centre, self.scale, out
            )
        else:
            out[:, :-1] = packing.unpack(self._product(flat, np.arange(self.shape[1] - 1), False, by_blas))
        return out.reshape(*R.shape[:-1], -1)

    def take(self, columns: Array, dtype: Any) -> ColumnBlock:
        n, m = len(self.rows), len(columns)
        # A float32 copy is read many times, and so is worth more of the memory.
        if n * m * (4 if dtype == np.float32 else 16) > self.matrix.memory_budget * 1.1 and n > m:
            return InPlaceBlock(self, columns)
        Z = self.matrix.empty(n, m, dtype)
        if self.matrix.flip:
            runs = threads.slices(m - 1, 1 + TILE // 2 // n)
            threads.each(lambda run: self._copy(_ALL, columns[run], Z[:, run]), runs, 100 * Z.size)
        else:
            runs = threads.slices(n, 1 + TILE // 2 // m)
            threads.each(lambda run: self._copy(run, columns[:-1], Z[run]), runs, 100 * Z.size)
        Z[:, -1] = self.scale[-1]
        return DenseBlock(Z)

    def for_one_problem(self, columns: Array) -> tuple[tuple, Array]:
        (n, m), size, matrix = (len(self.rows), len(columns)), one_problem.TILE, self.matrix
        packed = packing.rows_of_lanes(-(-n // size) * size * m // WIDTH, np.float32)
        tiles, features = packed.reshape(-1, m, size), columns[:-1]
        gather, band = kernels.tile_gatherer(matrix.X.dtype), 16 * size if matrix.flip else WIDTH
        given = features, self.centre[features], self.scale[features], band

        def part(run: slice) -> None:
            gather(matrix.X, self.rows[run.start * size : run.stop * size], *given, tiles[run])

        threads.each(part, threads.slices(len(tiles), 1 + TILE // 2 // (size * m)), 100 * tiles.size)
        tiles[:, -1] = self.scale[-1]
        return (tiles, packed), np.zeros(m)

    def entries(self, columns: Array) -> int:
        return len(self.rows) * len(columns)

    def restricted(self, columns: Array) -> Design:
        scale = np.append(np.ones(len(columns) - 1), self.scale[-1])
        centre = np.append(np.zeros(len(columns) - 1), -1)
        return DenseDesign(
            DenseMatrix(self._copy(_ALL, columns[:-1])), np.arange(len(self.rows)), centre, scale
        )

    def rows_in(self, run: slice) -> Array:
        return self._with_intercept(run, np.arange(self.shape[1]))

    def _with_intercept(self, run: slice, columns: Array) -> Array:
        Z = self.matrix.empty(len(self.rows[run]), len(columns))
        self._copy(run, columns[:-1], Z)
        Z[:, -1] = self.scale[-1]
        return Z

    def row_gram(self, weights: Array) -> Array:
        columns, ones = np.flatnonzero(weights[:-1]), np.ones(len(self.rows))
        centre, scale = self.centre[columns], (self.scale * np.sqrt(weights))[columns]

        def fill(run: slice, tile: Array) -> None:
            self.matrix.gather(self.rows, columns[run], centre[run], scale[run], ones, tile.T)

        return gram_of_tiles(fill, len(columns), len(self.rows), order="C" if self.matrix.flip else "F")


class DenseBlock(ColumnBlock):
    def __init__(self, Z: Array) -> None:
        self.Z, self.dtype = Z, Z.dtype
        self.shape, self.entries = (Z.shape[0], Z.shape[1]), Z.size

    def tiles(self, problems: int) -> list[slice]:
        n, m = self.shape
        return threads.slices(n, max(256, min(2 * TILE // m, TILE // 2 // problems)))

    def dot(self, B: Array, tile: slice = _ALL) -> Array:
        flat = B.reshape(-1, self.shape[1])
        if not _dot_by_blas(B):
            return by_output(dense_products.product(flat, self.Z[tile]), B)
        flat = flat.astype(self.dtype, copy=False)
        if tile != _ALL or self.entries < 4 * TILE:
            return by_output(flat @ self.Z[tile].T, B)
        eta, work = np.empty((len(flat), self.shape[0]), self.dtype), self.entries * (8 + len(flat))
        threads.each(lambda run: np.matmul(flat, self.Z[run].T, out=eta[:, run]), self.tiles(len(flat)), work)
        return by_output(eta, B)

    def tdot(self, R: Array, tile: slice = _ALL) -> Array:
        flat = R.reshape(-1, R.shape[-1])
        if _tdot_by_blas(R, self.shape[1]):
            return (flat.astype(self.dtype, copy=False) @ self.Z[tile]).reshape(*R.shape[:-1], -1)
        out = dense_products.product(flat, self.Z[tile].T)
        return packing.unpack(out).reshape(*R.shape[:-1], -1)

    def gram(self, weights: Array, rows: Array) -> Array:
        every = len(rows) == self.shape[0]

        def fill(run: slice, tile: Array) -> None:
            roots = np.sqrt(weights[run, None]).astype(self.dtype, copy=False)
            np.multiply(self.Z[run if every else rows[run]], roots, out=tile)

        return gram_of_tiles(
            fill, len(rows), self.shape[1], self.dtype, "C" if self.Z.flags.c_contiguous else "F"
        )

    def gram_cost(self, rows: int) -> float:
        return rows * self.shape[1] ** 2 * self.dtype.itemsize / 500

    def rows(self, rows: Array) -> Array:
        return self.Z[rows]

    def columns(self, columns: Array) -> ColumnBlock:
        return self if len(columns) == self.shape[1] else DenseBlock(self.Z.take(columns, 1))

    def of_rows(self, rows: Array) -> ColumnBlock:
        return DenseBlock(self.Z[rows])

    def stored_columns(self) -> tuple[Columns, Array]:
        return Columns.of_dense(self.Z), np.zeros(self.shape[1])

    @threads.lazy
    def row_sizes(self) -> Array:
        tiles = [self.Z[tile] for tile in self.tiles(1)]
        return np.concatenate(
            threads.each(lambda Z: np.einsum("ij,ij->i", Z, Z) + 1e-6, tiles, 10 * self.entries)
        )
