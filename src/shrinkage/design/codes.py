"""Columns of integer codes, and their products with the matrix C of indicators that they stand for.

Each product costs the same for any number of levels: C·b and Cᵀr one step for each row and column, and
CᵀWC one for each row and pair of columns.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from operator import iadd
from typing import Any

import numpy as np

from shrinkage import threads
from shrinkage.arrays import Array
from shrinkage.kernels import histograms as kernels
from shrinkage.kernels import packing
from shrinkage.kernels.lanes import WIDTH

# Entries of η in a tile: 1 MB of float64. Sums in float32 lose digits over longer ones.
_TILE = 1 << 17
# One problem counts as this many. Shorter tiles would be mostly Python, which threads cannot share.
_ONE_PROBLEM_WIDTH = 2
# A tile has at least this many rows for each slot, so that adding up the tiles' sums costs little.
_ROWS_PER_SLOT = 4
# Up to this many problems are quicker one at a time than packed.
_FEW_PROBLEMS = 6
# Nanoseconds for one step of a histogram, and for each entry of the square that the pairs are summed in.
_STEP, _SQUARE_ENTRY = 0.8, 4.0
# The pairs are summed in at most this many parts, each of this many nanoseconds or more, and in these bytes.
_MOST_PARTS, _LEAST_PART, _MOST_BYTES = 16, 1e6, 1e8
# A part also takes at least this many times as long as its square does.
_PART_SQUARES = 1.5
# Floating-point operations that take as long as a nanosecond.
_OPERATIONS = 20


@dataclass(frozen=True, eq=False)
class Codes:
    """`codes` is (columns, rows), unsigned. Column c has the slots from starts[c] up to starts[c + 1]."""

    codes: Array
    starts: Array

    @property
    def slots(self) -> int:
        return int(self.starts[-1])

    def on(self, rows: slice | Array) -> "Codes":
        return Codes(
            self.codes[:, rows] if isinstance(rows, slice) else self.codes.take(rows, 1), self.starts
        )

    def tiles(self, problems: int) -> list[slice]:
        """Runs of rows whose values stay in the cache."""
        rows, width = self.codes.shape[1], _ONE_PROBLEM_WIDTH if problems == 1 else max(problems, WIDTH)
        count = -(-rows // max(_TILE // width, _ROWS_PER_SLOT * self.slots))
        # An even number of tiles keeps two threads equally busy.
        return threads.slices(rows, -(-rows // (count + count % 2)) if count > 1 else rows)

    def _work(self, problems: int) -> float:
        return _OPERATIONS * _STEP * self.codes.size * (1 + problems / 4)

    def _run(self, transposed: bool, by_slot: Array, by_row: Array, tile: slice) -> None:
        packed = len(by_row) > 1 and packing.is_packed(by_row)
        run = kernels.product(transposed, self.codes.dtype, by_row.dtype, packed)
        if packed:
            for lane in range(0, len(by_row), WIDTH):
                run(self.codes[:, tile], self.starts, by_slot, by_row[:, tile], lane)
        else:
            for slots, rows in zip(by_slot, by_row, strict=True):
                run(self.codes[:, tile], self.starts, slots, rows[tile], 0)

    def lookups(self, tables: Array, dtype: Any) -> Callable[[slice, Array], None]:
        """A function that adds tables·Cᵀ, in a tile of rows, to an array.

        `tables` is (problems, slots). With more than one problem the array must be packed.
        """
        count = len(tables)
        tables = packing.pack(tables, dtype) if count > 1 else np.require(tables, np.float64, ["C", "W"])

        def add(tile: slice, out: Array) -> None:
            own = self.on(tile)
            threads.each(lambda run: own._run(False, tables, out, run), own.tiles(count), own._work(count))

        return add

    def histograms(self, values: Array) -> Array:
        """values·C in float64, (problems, slots): the sum of each problem's values in each slot."""
        count = len(values)
        packed = count > 1 and (count > _FEW_PROBLEMS or packing.is_packed(values))
        values = packing.pack(values, values.dtype) if packed else np.ascontiguousarray(values)

        def part(tile: slice) -> Array:
            sums = packing.zeros(count, self.slots, values.dtype) if packed else np.zeros((count, self.slots))
            self._run(True, sums, values, tile)
            return sums.astype(np.float64, copy=False)

        return reduce(iadd, threads.each(part, self.tiles(count), self._work(count)))

    def pairs_cost(self, rows: int, size: int) -> float:
        """Roughly the nanoseconds that `pair_histograms` takes, for a result of this side."""
        columns = len(self.codes)
        return _STEP * rows * columns * (columns + 1) / 2 + _SQUARE_ENTRY * size**2

    def pair_histograms(self, weights: Array, rows: Array, wanted: Array) -> tuple[Array, Array, Array]:
        """CᵀWC below its diagonal, that diagonal, and the slot that each of their positions stands for.

        It is over some rows, with a weight for each. Slots that are not `wanted` are pooled, one pool in each
        column: additions to one position wait for each other.
        """
        rows, weights = np.ascontiguousarray(rows, np.intp), np.ascontiguousarray(weights, np.float64)
        columns, slots = len(self.codes), np.arange(self.slots)
        pools = np.maximum.reduceat(np.where(wanted, -1, slots), self.starts[:-1])
        standing_for = np.where(wanted, slots, np.repeat(pools, np.diff(self.starts)))
        is_kept = standing_for == slots
        places, kept = (is_kept.cumsum() - 1).astype(np.uint32).take(standing_for), slots[is_kept]
        size, add = len(kept), kernels.pair_adder(self.codes.dtype)

        def part(share: slice) -> Array:
            out, found = np.zeros((size, size)), np.empty((columns, kernels.PAIR_RUN), np.uint32)
            own_rows, own_weights = rows[share], weights[share]
            for run in threads.slices(len(own_rows), max(int(2e8 / columns**2), kernels.PAIR_RUN)):
                threads.checkpoint()
                add(self.codes, self.starts, places, own_rows[run], own_weights[run], found, out)
            return out

        if columns == 1:
            own = np.bincount(places.take(self.codes[0].take(rows)), weights, size)
            return np.zeros((size, size)), own, kept
        summing, squares = self.pairs_cost(len(rows), 0), self.pairs_cost(0, size)
        most = min(
            _MOST_PARTS, summing / max(_LEAST_PART, _PART_SQUARES * squares), _MOST_BYTES / 8 / size**2
        )
        shares = threads.slices(len(rows), len(rows) // max(int(most) // 2 * 2, 1) + 1)
        below = reduce(iadd, threads.each(part, shares, _OPERATIONS * summing))
        # A slot's own weight is the sum of its pairs with any one other column.
        second, third = np.searchsorted(kept, self.starts[1:3])
        own = below[:, :second].sum(1)
        own[:second] = below[second:third, :second].sum(0)
        return below, own, kept
