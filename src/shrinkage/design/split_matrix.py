"""A `Split` as the engine's dense matrix. Least squares reads it in tiles, so only they join its arrays."""

from functools import cached_property

import numpy as np

from shrinkage.arrays import Array
from shrinkage.design.dense import DenseDesign, DenseMatrix
from shrinkage.design.interfaces import Design, Matrix
from shrinkage.design.split import Split


class SplitMatrix(DenseMatrix):
    flip = True

    def __init__(self, split: Split) -> None:
        self.split, self.shape = split, split.shape
        self.entries = split.numbers.size + split.indicators.size
        self.nbytes = split.numbers.nbytes + split.indicators.nbytes
        both = (split.numbers, ~split.is_indicator), (split.indicators, split.is_indicator)
        self._parts = [(DenseMatrix(X), own) for X, own in both if own.any()]

    @cached_property
    def X(self) -> Array:  # type: ignore[override]
        """The two arrays joined, for the routes that need the whole matrix."""
        return DenseMatrix(self.split.joined()).X

    def gather(
        self, rows: Array, columns: Array, shift: Array, scale: Array, row_scale: Array, out: Array
    ) -> None:
        for part, own in self._parts:
            at = np.flatnonzero(own[columns])
            tile = part.empty(len(rows), len(at), out.dtype)
            part.gather(rows, self.split.places[columns[at]], shift[at], scale[at], row_scale, tile)
            out[:, at] = tile

    def origin(self, row: int) -> Array:
        return self.split.joined(slice(row, row + 1))[0]

    def design(self, rows: Array, centre: Array, scale: Array) -> Design:
        design = DenseDesign(self, rows, centre, scale)
        design.in_place = False
        return design

    def columns(self, columns: Array) -> Matrix:
        return DenseMatrix(np.array([self.column(j) for j in columns], np.float64).T)

    def column(self, column: int) -> Array:
        split = self.split
        return (split.indicators if split.is_indicator[column] else split.numbers)[:, split.places[column]]

    def first_not_finite(self) -> tuple[int, int, float] | None:
        return None if np.isfinite(self.split.numbers).all() else super().first_not_finite()
