"""Gram products over a long side, cut into tiles and shared among threads."""

from collections.abc import Callable
from typing import Any

import numpy as np

from shrinkage import threads
from shrinkage.arrays import Array
from shrinkage.kernels.dense_products import Gram

# Weighting and copying an entry takes as long as this many of the product's operations.
_COPY_COST = 100
# A pair of parts has at least this many operations, and this many rows for each column.
_PAIR_WORK, _ROWS_PER_COLUMN = 1e8, 16
# Entries of the sums of one part from each pair.
_SUM_ENTRIES = 2e6


def add_tiles(gram: Gram, fill: Callable[[slice, Array], Any], rows: slice) -> None:
    for run in threads.slices(rows.stop - rows.start, gram.rows):
        threads.checkpoint()
        fill(slice(rows.start + run.start, rows.start + run.stop), gram.tile[: run.stop - run.start])
        gram.add(run.stop - run.start)


def gram_of_tiles(
    fill: Callable[[slice, Array], Any], length: int, width: int, dtype: Any = np.float64, order: str = "C"
) -> Array:
    """AᵀA in float64, where `fill(run, tile)` writes A[run] into the tile, quickest in this order."""

    def part(share: slice) -> Gram:
        gram = Gram(width, size, dtype, order)
        add_tiles(gram, fill, share)
        del gram.tile
        return gram

    # An even number of parts, each long enough that adding up their results costs little.
    work = length * width * (width + _COPY_COST)
    pairs = min(work / _PAIR_WORK, length / _ROWS_PER_COLUMN / width, _SUM_ENTRIES / width**2)
    parts = 1 if work < _PAIR_WORK / 2 else 2 * int(np.clip(pairs, 1, threads.PIECES // 2))
    size = -(-length // parts)
    total, *others = threads.each(part, threads.slices(length, size), work)
    for other in others:
        total.merge(other)
    return total.result()
