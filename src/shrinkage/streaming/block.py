"""A block of rows as numbers, and its tiles on a device."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from shrinkage import threads
from shrinkage.arrays import Array
from shrinkage.design.coded import CodedMatrix
from shrinkage.design.coded_table import CodedTable
from shrinkage.devices import Device
from shrinkage.streaming.coded_columns import CodedColumns

# A tile of codes is at least this long, since its sums cost as much as its levels, or their square.
_FEWEST_CODED_ROWS = 16_384


@dataclass(frozen=True)
class RowBlock:
    """Rows of positive weight. `X` is an array on the device, or a `CodedTable`; `y` is (outputs, rows).

    `units` are what decides the rows' `folds`, and `positions` are where they stand in the source.
    """

    X: Any
    y: Array
    weights: Array
    offset: Array | None
    # The offset that was taken off y instead.
    removed_offset: Array | None
    units: Array
    folds: Array
    positions: Array
    device: Device
    # (2, columns): each column's least and greatest value, where there was no schema pass to find them.
    ends: Array | None = None

    def by_fold(self) -> Iterator[tuple[int, Array]]:
        order = np.argsort(self.folds.astype(np.min_scalar_type(self.folds.max())), kind="stable")
        for fold, rows in enumerate(np.split(order, np.cumsum(np.bincount(self.folds))[:-1])):
            if len(rows):
                yield fold, rows

    def take(self, rows: Array) -> Any:
        """A float64 copy of some rows, as (columns, rows)."""
        if isinstance(self.X, CodedTable):
            return self.X.on(rows).toarray().T
        xp, at = self.device.xp, self.device.put(rows)
        by_columns = isinstance(self.X, np.ndarray) and self.X.flags.f_contiguous
        taken = xp.take(self.X.T, at, axis=1) if by_columns else xp.take(self.X, at, axis=0).T
        return xp.astype(taken, xp.float64, copy=False)

    def _columns(self, rows: Array, centre: Array) -> Any:
        """z = (x − centre, 1) for some rows, as (columns, rows)."""
        if isinstance(self.X, CodedTable):
            matrix, width = CodedMatrix(self.X.on(rows)), len(centre) + 1
            design = matrix.design(np.arange(len(rows)), np.append(centre, -1), np.ones(width))
            return CodedColumns(design, np.arange(width))
        device = self.device
        return device.xp.concat(
            [self.take(rows) - device.put(centre[:, None]), device.zeros((1, len(rows))) + 1]
        )

    def tiles(self, centre: Array, length: int) -> Iterator["Tile"]:
        """The rows as tiles of about `length`, each from one fold."""
        put = self.device.put
        if isinstance(self.X, CodedTable):
            length = max(length, _FEWEST_CODED_ROWS)
        for fold, rows in self.by_fold():
            for run in threads.slices(len(rows), length):
                at = rows[run]
                z = self._columns(at, centre)
                offset = None if self.offset is None else put(self.offset[at])
                yield Tile(fold, z, put(self.y.take(at, 1)), put(self.weights[at]), offset)


@dataclass(frozen=True)
class Tile:
    """Rows of one fold, on the device. They run along the last axis of each array."""

    fold: int
    z: Any
    y: Any
    weights: Any
    offset: Any

    def part(self, rows: slice) -> "Tile":
        offset = None if self.offset is None else self.offset[rows]
        return Tile(self.fold, self.z[:, rows], self.y[:, rows], self.weights[rows], offset)

    def thinned(self, stride: int) -> "Tile":
        thin = self.part(slice(None, None, stride))
        return replace(thin, weights=thin.weights * (self.weights.shape[0] / thin.weights.shape[0]))
