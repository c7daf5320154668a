"""Sums of products over a long side, cut into tiles and shared among threads."""

from collections.abc import Callable

from shrinkage import threads
from shrinkage.arrays import Array

# Entries in a tile: 2 MB of float64, enough to hide the cost of a call and still be cached.
TILE = 1 << 18


def summed_products(product: Callable[[slice], Array], length: int, width: int) -> Array:
    """The sum of `product`, a width × width matrix, over runs of `length` items, on several threads."""
    # Long enough that adding up results costs little beside making them, and short enough for Ctrl-C.
    runs = threads.slices(length, max(TILE // width, min(4 * width, 2048), 256))
    if len(runs) == 1:
        return product(runs[0])

    def part(share: slice) -> Array:
        total = product(runs[share.start])
        for run in runs[share][1:]:
            threads.checkpoint()
            total += product(run)
        return total

    parts = min(16, max(2, (4 << 20) // width**2))
    if len(runs) < 4 * parts and len(runs) % 2:
        runs = threads.slices(length, -(-length // (len(runs) + 1)))
    total, *others = threads.each(part, threads.slices(len(runs), -(-len(runs) // parts)), length * width**2)
    for other in others:
        total += other
    return total
