"""A block of rows as numbers, and its tiles on a device."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from shrinkage import threads
from shrinkage.arrays import Array
from shrinkage.devices import Device


@dataclass(frozen=True)
class RowBlock:
    """Rows of positive weight. `X` is (rows, columns) on the device; `y` is (outputs, rows).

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

    def by_fold(self) -> Iterator[tuple[int, Array]]:
        order = np.argsort(self.folds.astype(np.min_scalar_type(self.folds.max())), kind="stable")
        for fold, rows in enumerate(np.split(order, np.cumsum(np.bincount(self.folds))[:-1])):
            if len(rows):
                yield fold, rows

    def take(self, rows: Array) -> Any:
        """A float64 copy of some rows, as (columns, rows)."""
        xp, at = self.device.xp, self.device.put(rows)
        by_columns = isinstance(self.X, np.ndarray) and self.X.flags.f_contiguous
        taken = xp.take(self.X.T, at, axis=1) if by_columns else xp.take(self.X, at, axis=0).T
        return xp.astype(taken, xp.float64, copy=False)

    def tiles(self, centre: Array, length: int) -> Iterator["Tile"]:
        """The rows as tiles of up to `length`, each from one fold."""
        put, shift = self.device.put, self.device.put(centre[:, None])
        for fold, rows in self.by_fold():
            for run in threads.slices(len(rows), length):
                at = rows[run]
                z = self.device.xp.concat([self.take(at) - shift, self.device.zeros((1, len(at))) + 1])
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
