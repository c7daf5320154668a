"""A matrix of numbers and coded categories. The numbers are a dense matrix; the rest are histograms.

Every row is in exactly one slot of the first category, so that category's table carries the intercept and
the centring of all the indicators, and its histogram gives the sum over rows.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from operator import iadd
from typing import Any

import numpy as np

from shrinkage import threads
from shrinkage.arrays import Array
from shrinkage.design.coded_table import CodedTable
from shrinkage.design.codes import Codes
from shrinkage.design.dense import DenseMatrix
from shrinkage.design.in_place import InPlaceBlock
from shrinkage.design.indicators import Indicators, JointCodes, join_codes
from shrinkage.design.interfaces import ColumnBlock, Design, Matrix, by_output, has_repeats
from shrinkage.design.sparse import SparseMatrix
from shrinkage.kernels import packing
from shrinkage.kernels.sweep import Columns

_ALL = slice(None)


def _is_run(rows: Array) -> bool:
    """Whether sorted rows are consecutive."""
    return len(rows) > 0 and rows[-1] - rows[0] + 1 == len(rows) and not has_repeats(rows)


def _codes_on(codes: Codes, rows: Array) -> Codes:
    return codes.on(slice(rows[0], rows[-1] + 1) if _is_run(rows) else rows)


def _with_values(codes: Codes, rows: Array, count: int, values: Callable[[slice], Array]) -> Array:
    """The histograms over some rows of `count` values, which `values` gives for a run of those rows."""
    own = _codes_on(codes, rows)
    parts = threads.each(
        lambda run: own.on(run).histograms(values(run)), own.tiles(count), 20 * count * own.codes.size
    )
    return reduce(iadd, parts)


def matrix_of(table: CodedTable) -> Matrix:
    return CodedMatrix(table) if len(table.codes) else DenseMatrix(table.toarray())


class CodedMatrix(Matrix):
    coded = True

    def __init__(self, table: CodedTable) -> None:
        self.table, self.shape = table, table.shape
        self.codes, self.numbers = Codes(table.codes, table.starts), DenseMatrix(table.numbers)
        self.entries = table.numbers.size + table.codes.size
        self.nbytes = table.numbers.nbytes + table.codes.nbytes
        self.number_features, self.slots = table.number_features, table.used_slots
        self.indicators = table.slot_features[self.slots]

    @threads.lazy
    def X(self) -> Any:
        """The matrix as compressed columns, for what must visit one level's rows at a time."""
        return self.table.tocsc()

    @threads.lazy
    def sparse(self) -> SparseMatrix:
        return SparseMatrix(self.X)

    def origin(self, row: int) -> Array:
        origin = np.zeros(self.shape[1])
        origin[self.number_features] = self.table.numbers[row]
        return origin

    def column_moments(self, rows: Array, weights: Array) -> tuple[Array, Array]:
        sums, starts = _codes_on(self.codes, rows).histograms(weights[None])[0], self.codes.starts
        # Over its own category's total, the share of a level that every row has is exactly 1.
        shares = (sums / np.repeat(np.add.reduceat(sums, starts[:-1]), np.diff(starts)))[self.slots]
        mean, variance = np.empty((2, self.shape[1]))
        mean[self.indicators], variance[self.indicators] = shares, shares * (1 - shares)
        if len(at := self.number_features):
            mean[at], variance[at] = self.numbers.column_moments(rows, weights)
        return mean * self.table.heights, variance * self.table.heights**2

    def cross_products(self, rows: Array, weights: Array, origin: Array, extra: Array) -> Array:
        p, numbers = self.shape[1], self.number_features
        others, shift = np.append(numbers, p + np.arange(len(extra))), origin[numbers, None]

        def weighted(run: slice) -> Array:
            return np.vstack([self.table.numbers.T.take(rows[run], 1) - shift, extra[:, run]]) * weights[run]

        heights, at = np.append(self.table.heights, np.ones(len(extra))), self.indicators
        indicators = Indicators.of(join_codes(_codes_on(self.codes, rows)), self.table.slot_features, heights)
        every = np.arange(len(rows))
        out = indicators.gram(weights, every, np.zeros(len(heights)))
        cross = indicators.products(_with_values(indicators.codes, every, len(others), weighted))[0][:, at]
        out[np.ix_(others, at)], out[np.ix_(at, others)] = cross, cross.T
        out[np.ix_(others, others)] = self.numbers.cross_products(rows, weights, origin[numbers], extra)
        return out

    def cross_products_cost(self) -> float:
        mixed = self.codes.codes.size * (len(self.number_features) + 2) / 2
        return self.codes.pairs_cost(*self.shape) + mixed + self.numbers.cross_products_cost()

    def design(self, rows: Array, centre: Array, scale: Array) -> Design:
        return CodedDesign(self, rows, centre, scale)

    def columns(self, columns: Array) -> Matrix:
        return matrix_of(self.table.columns(columns))

    def column(self, column: int) -> Array:
        return self.table.column(column)

    def with_columns(self, rows: Array, extra: Array) -> Matrix:
        return CodedMatrix(self.table.on(rows).with_numbers(extra))

    def refilled(self, fills: Array, moves: Array) -> Matrix:
        table = replace(self.table, numbers=self.table.numbers.copy("F"))
        for (column, indicator), move in zip(fills, moves, strict=True):
            table.column(column)[:] += move * table.column(indicator)
        return CodedMatrix(table)

    def first_not_finite(self) -> tuple[int, int, float] | None:
        found = self.numbers.first_not_finite() if len(self.number_features) else None
        return found and (found[0], self.number_features[found[1]], found[2])


class CodedDesign(Design):
    matrix: CodedMatrix

    def __init__(self, matrix: CodedMatrix, rows: Array, centre: Array, scale: Array) -> None:
        self.matrix, self.rows, self.centre, self.scale = matrix, rows, centre, scale
        self.shape = len(rows), len(centre)

    @threads.lazy
    def codes(self) -> Codes:
        return _codes_on(self.matrix.codes, self.rows)

    @threads.lazy
    def joined(self) -> JointCodes:
        return join_codes(self.codes)

    @threads.lazy
    def numbers(self) -> Design:
        """The design of the numbers and the intercept."""
        own = np.append(self.matrix.number_features, self.shape[1] - 1)
        return self.matrix.numbers.design(self.rows, self.centre[own], self.scale[own])

    @threads.lazy
    def sparse(self) -> Design:
        return self.matrix.sparse.design(self.rows, self.centre, self.scale)

    @threads.lazy
    def _every_column(self) -> "CodedBlock":
        return CodedBlock(self, np.arange(self.shape[1]), np.float64, copies=False)

    def on(self, rows: slice | Array) -> Design:
        design = CodedDesign(self.matrix, self.rows[rows], self.centre, self.scale)
        if isinstance(rows, slice) and "codes" in vars(self):
            design.codes = self.codes.on(rows)
            if "joined" in vars(self):
                design.joined = self.joined.on(rows)
        return design

    def dot(self, B: Array, columns: Array) -> Array:
        every = np.zeros((*B.shape[:-1], self.shape[1]))
        every[..., columns] = B
        return self._every_column.dot(every)

    def tdot(self, R: Array) -> Array:
        return self._every_column.tdot(R)

    def take(self, columns: Array, dtype: Any) -> ColumnBlock:
        return CodedBlock(self, columns, dtype)

    def for_one_problem(self, columns: Array) -> tuple[tuple, Array]:
        return self.sparse.for_one_problem(columns)

    def entries(self, columns: Array) -> int:
        chosen = self.matrix.table.on(slice(0)).columns(columns[columns < self.shape[1] - 1])
        return len(self.rows) * (len(chosen.number_features) + len(chosen.codes))

    def restricted(self, columns: Array) -> Design:
        return self.matrix.columns(columns[:-1]).design(self.rows, self.centre[columns], self.scale[columns])

    def rows_in(self, run: slice) -> Array:
        return self._every_column.rows(run)

    def row_gram(self, weights: Array) -> Array:
        return self.sparse.row_gram(weights)


class CodedBlock(ColumnBlock):
    """Some columns of a coded design. It shares the design's codes, and `copies` its numbers if asked to."""

    def __init__(self, design: CodedDesign, columns: Array, dtype: Any, copies: bool = True) -> None:
        self.design, self.chosen, self.dtype = design, columns, np.dtype(dtype)
        self.shape, self.copies = (design.shape[0], len(columns)), copies
        matrix, codes = design.matrix, design.codes
        # Each feature's position among the columns, or −1. The last entry serves the slots with no feature.
        position = np.full(design.shape[1] + 1, -1)
        position[columns] = np.arange(len(columns))
        places, numbers = position[matrix.table.slot_features], position[matrix.number_features]
        is_read = np.maximum.reduceat(places, codes.starts[:-1]) >= 0
        is_read[0] |= not is_read.any()
        sizes = np.diff(codes.starts)
        if not is_read.all():
            codes = Codes(codes.codes[is_read], np.append(0, sizes[is_read].cumsum()))
        self.codes, self.places = codes, places[np.repeat(is_read, sizes)]
        self.slots = np.flatnonzero(self.places >= 0)
        # The positions of the indicators, and of the numbers followed by the intercept.
        self.indicators, self.others = self.places[self.slots], np.append(numbers[numbers >= 0], -1)
        self._numbers = np.append(np.flatnonzero(numbers >= 0), len(numbers))
        self.has_intercept = bool(position[-2] >= 0)
        # An indicator's column is (0 or 1)·scale − shift, and so is the intercept's. Both are 0 for a number.
        features, (self.scale, self.shift) = columns[self.indicators], np.zeros((2, len(columns)))
        self.scale[self.indicators] = design.scale[features] * matrix.table.heights[features]
        self.shift[self.indicators] = design.scale[features] * design.centre[features]
        self.one = design.scale[-1] * self.has_intercept
        self.shift[-1] -= self.one
        self.entries = self.shape[0] * (len(codes.codes) + len(self.others) - 1)

    @threads.lazy
    def _joint(self) -> Indicators:
        joined = self.design.joined if self.codes is self.design.codes else join_codes(self.codes)
        return Indicators.of(joined, self.places, self.scale)

    @threads.lazy
    def numbers(self) -> ColumnBlock | None:
        """The block of the numbers and the intercept, if there are any numbers."""
        if len(self.others) == 1:
            return None
        design = self.design.numbers
        return design.take(self._numbers, self.dtype) if self.copies else InPlaceBlock(design, self._numbers)

    def tiles(self, problems: int) -> list[slice]:
        return self._joint.codes.tiles(problems)

    def dot(self, B: Array, tile: slice = _ALL) -> Array:
        return self.product_with(B)(tile)

    def product_with(self, B: Array) -> Callable[[slice], Array]:
        flat = B.reshape(-1, self.shape[1]).astype(np.float64, copy=False)
        add_lookups = self._joint.codes.lookups(self._joint.tables(flat, -flat @ self.shift), self.dtype)
        count, of_numbers = len(flat), flat.take(self.others, 1)
        of_numbers[:, -1] = 0

        def product(tile: slice) -> Array:
            if self.numbers is None:
                n = len(range(self.shape[0])[tile])
                eta = np.zeros((1, n), self.dtype) if count == 1 else packing.zeros(count, n, self.dtype)
            else:
                eta = self.numbers.dot(of_numbers, tile)
                eta = np.ascontiguousarray(eta) if count == 1 else packing.pack(eta, self.dtype)
            add_lookups(tile, eta)
            return by_output(eta, B)

        return product

    def _centred(self, histograms: Array) -> Array:
        """From some values' histograms, their products with the columns, but 0 for the numbers."""
        products, totals = self._joint.products(histograms)
        return np.subtract(products, totals[:, None] * self.shift, order="C")

    def tdot(self, R: Array, tile: slice = _ALL) -> Array:
        flat = R.reshape(-1, R.shape[-1])
        out = self._centred(self._joint.codes.on(tile).histograms(flat)).astype(self.dtype, copy=False)
        if self.numbers is not None:
            out[:, self.others[:-1]] = self.numbers.tdot(flat, tile)[:, :-1]
        return out.reshape(*R.shape[:-1], -1)

    def gram(self, weights: Array, rows: Array) -> Array:
        weights, at = weights.astype(np.float64, copy=False), self.others[:-1]
        out = self._joint.gram(weights, rows, self.shift)
        if len(at) and len(rows):
            by_slot, among_numbers = self.with_numbers(self._joint.codes, weights, rows)
            mixed = self._centred(by_slot)
            mixed[:, at] = among_numbers
            out[at], out[:, at] = mixed, mixed.T
        return out

    def with_numbers(self, codes: Codes, weights: Array, rows: Array) -> tuple[Array, Array]:
        """Σ w·z over some rows in each slot of the block's `codes`, and Σ w·zzᵀ, for the numbers z."""
        if (numbers := self.numbers) is None:
            return np.zeros((0, codes.slots)), np.zeros((0, 0))

        every = len(rows) == self.shape[0] and _is_run(rows)

        def weighted(run: slice) -> Array:
            chosen: Any = run if every else rows[run]
            return np.multiply(numbers.rows(chosen).T[:-1], weights[run], order="C")

        by_slot = _with_values(codes, rows, len(self.others) - 1, weighted)
        return by_slot, numbers.gram(weights, rows)[:-1, :-1]

    def gram_cost(self, rows: int) -> float:
        cost = self.codes.pairs_cost(rows, self.shape[1]) + 5 * self.shape[1] ** 2
        if self.numbers is None:
            return cost
        return cost + self.numbers.gram_cost(rows) + rows * len(self.others) * (2 + len(self.codes.codes) / 2)

    def rows(self, rows: Array | slice) -> Array:
        design, columns = self.design, self.chosen
        table = design.matrix.table.on(design.rows[rows]).columns(
            columns[: len(columns) - self.has_intercept]
        )
        raw = np.zeros((table.shape[0], len(columns)))
        raw[:, : table.shape[1]] = table.toarray()
        return ((raw - design.centre[columns]) * design.scale[columns]).astype(self.dtype, copy=False)

    def columns(self, columns: Array) -> ColumnBlock:
        return self if len(columns) == self.shape[1] else self.design.take(self.chosen[columns], self.dtype)

    @threads.lazy
    def sparse(self) -> ColumnBlock:
        return self.design.sparse.take(self.chosen, self.dtype)

    def stored_columns(self) -> tuple[Columns, Array]:
        return self.sparse.stored_columns()
