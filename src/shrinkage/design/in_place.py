"""A block that copies nothing, for columns whose copy would take too much memory."""

import numpy as np

from shrinkage import threads
from shrinkage.arrays import Array
from shrinkage.design.interfaces import ColumnBlock, Design
from shrinkage.design.tiles import gram_of_tiles
from shrinkage.kernels.sweep import Columns

_ALL = slice(None)
# Entries of X in a tile.
_TILE = 1 << 20


class InPlaceBlock(ColumnBlock):
    """Some columns of a dense design, read where they lie, in float64."""

    def __init__(self, design: Design, columns: Array) -> None:
        self.design, self.chosen, self.dtype = design, columns, np.dtype(np.float64)
        self.shape, self.entries = (design.shape[0], len(columns)), design.entries(columns)

    def tiles(self, problems: int) -> list[slice]:
        return threads.slices(self.shape[0], max(256, _TILE // (self.design.shape[1] + 8 * problems)))

    def dot(self, B: Array, tile: slice = _ALL) -> Array:
        return self.design.on(tile).dot(B, self.chosen)

    def tdot(self, R: Array, tile: slice = _ALL) -> Array:
        return self.design.on(tile).tdot(R).take(self.chosen, -1)

    def gram(self, weights: Array, rows: Array) -> Array:
        def fill(run: slice, tile: Array) -> None:
            np.multiply(self.rows(rows[run]), np.sqrt(weights[run, None]), out=tile)

        return gram_of_tiles(fill, len(rows), self.shape[1])

    def gram_cost(self, rows: int) -> float:
        return rows * self.shape[1] ** 2 / 60

    def rows(self, rows: Array | slice) -> Array:
        every = self.design.on(rows).rows_in(_ALL)
        return every if len(self.chosen) == every.shape[1] else every.take(self.chosen, 1)

    def columns(self, columns: Array) -> ColumnBlock:
        return InPlaceBlock(self.design, self.chosen[columns])

    def of_rows(self, rows: Array) -> ColumnBlock:
        return InPlaceBlock(self.design.on(rows), self.chosen)

    def stored_columns(self) -> tuple[Columns, Array]:
        return Columns.of_dense(self.rows(_ALL)), np.zeros(self.shape[1])

    @threads.lazy
    def row_sizes(self) -> Array:
        sizes = threads.each(lambda tile: np.square(self.rows(tile)).sum(1), self.tiles(1), 20 * self.entries)
        return np.concatenate(sizes) + 1e-6
