"""Columns of integer codes, and their products with the matrix C of indicators that they stand for.

Each product costs the same for any number of levels: C·b and Cᵀr one step for each row and column, and
CᵀWC one for each row and pair of columns.
"""

from dataclasses import dataclass
from functools import reduce
from operator import iadd

import numpy as np

from shrinkage import threads
from shrinkage.arrays import Array
from shrinkage.kernels import histograms as kernels
from shrinkage.kernels import packing
from shrinkage.kernels.lanes import WIDTH

# Entries of η in a tile: 1 MB of float64. Sums in float32 lose digits over longer ones.
_TILE = 1 << 17
# A tile has at least this many rows for each slot, so that adding up the tiles' sums costs little.
_ROWS_PER_SLOT = 4
# Up to this many problems are quicker one at a time than packed.
_FEW_PROBLEMS = 6
# Nanoseconds for one step of a histogram, and for each entry of the square that the pairs are summed in.
_STEP, _SQUARE_ENTRY = 0.8, 4.0
# The pairs are summed in at most this many parts, each of this many nanoseconds or more, and in these bytes.
_MOST_PARTS, _LEAST_PART, _MOST_BYTES = 16, 2e6, 1e8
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
        width = 4 if problems == 1 else max(problems, WIDTH)
        return threads.slices(self.codes.shape[1], max(_TILE // width, _ROWS_PER_SLOT * self.slots))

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

    def add_lookups(self, tables: Array, out: Array) -> None:
        """out += tables·Cᵀ. `tables` is (problems, slots), and `out` is packed or in C order."""
        if len(out) > 1 and packing.is_packed(out):
            tables = packing.pack(tables, out.dtype)
        else:
            tables = np.require(tables, np.float64, ["C", "W"])
        threads.each(
            lambda tile: self._run(False, tables, out, tile), self.tiles(len(out)), self._work(len(out))
        )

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

    def pair_histograms(
        self, weights: Array, rows: Array | None = None, places: Array | None = None, size: int = 0
    ) -> Array:
        """CᵀWC in float64, over all the rows or some, with a weight for each of those.

        `places` gives each slot its position in a result of side `size`, or −1 to leave it out.
        """
        rows = np.arange(len(weights)) if rows is None else np.ascontiguousarray(rows, np.intp)
        weights, columns = np.ascontiguousarray(weights, np.float64), len(self.codes)
        if places is None:
            places, size = np.arange(self.slots), self.slots
        # Each column has a spare position of its own, since additions to one position wait for each other.
        spare = size + np.repeat(np.arange(columns), np.diff(self.starts))
        places, add = (
            np.where(places < 0, spare, places).astype(np.uint32),
            kernels.pair_adder(self.codes.dtype),
        )

        def part(share: slice) -> Array:
            out, found = np.zeros((size + columns,) * 2), np.empty((columns, kernels.PAIR_RUN), np.uint32)
            own_rows, own_weights = rows[share], weights[share]
            for run in threads.slices(len(own_rows), max(int(2e8 / columns**2), kernels.PAIR_RUN)):
                threads.checkpoint()
                add(self.codes, self.starts, places, own_rows[run], own_weights[run], found, out)
            return out

        summing, squares = self.pairs_cost(len(rows), 0), self.pairs_cost(0, size + columns)
        most = min(
            _MOST_PARTS, summing / max(_LEAST_PART, 4 * squares), _MOST_BYTES / 8 / (size + columns) ** 2
        )
        shares = threads.slices(len(rows), len(rows) // max(int(most) // 2 * 2, 1) + 1)
        half = reduce(iadd, threads.each(part, shares, _OPERATIONS * summing))
        full = half[:size, :size] + half[:size, :size].T
        if columns == 1:
            diagonal = np.bincount(places.take(self.codes[0].take(rows)), weights, size)
        else:  # A slot's own weight is the sum of its pairs with any one other column.
            first, second = (np.unique(places[self.starts[c] : self.starts[c + 1]]) for c in (0, 1))
            diagonal = half[:, first].sum(1)
            diagonal[first] = half[np.ix_(second, first)].sum(0)
        np.fill_diagonal(full, diagonal[:size])
        return full
