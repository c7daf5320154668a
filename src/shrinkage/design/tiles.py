"""Gram products over a long side, cut into tiles and shared among threads."""

from collections.abc import Callable
from typing import Any

import numpy as np

from shrinkage import threads
from shrinkage.arrays import Array
from shrinkage.kernels.dense_products import Gram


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
    work = length * width**2
    parts = 1 if work < 5e7 else 2 * int(np.clip(min(work / 4e8, length / 16 / width, 2e6 / width**2), 1, 8))
    size = -(-length // parts)
    total, *others = threads.each(part, threads.slices(length, size), work)
    for other in others:
        total.merge(other)
    return total.result()
