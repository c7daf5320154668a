"""The sum that bounds how far a loss's quadratic model is from the loss."""

from functools import cache
from typing import Any

from numba import types

from shrinkage.arrays import Array
from shrinkage.elementwise import maximum, minimum
from shrinkage.kernels.jit import any_array, kernel
from shrinkage.kernels.lanes import WIDTH, any_nonzero, load, store, zero

# A move counts in full up to the reach, and not at all from 1% further. Lanes have no comparison.
_STEEPNESS = 50.0


def _fourth_powers(moves: Array, curvature: Array, reach: float, beyond: Array, sums: Array) -> None:
    """Adds Σ curvature·move⁴ over the packed moves within reach, and marks the rows with one `beyond`."""
    slope = _STEEPNESS / (reach * reach)
    for lane in range(0, len(moves), WIDTH):
        total = zero(moves)
        for i in range(len(curvature)):
            move = load(moves, i, lane)
            square = move * move
            excess = minimum(maximum((square - reach * reach) * slope, 0.0), 1.0)
            beyond[i] |= any_nonzero(excess)
            total += square * square * (1.0 - excess) * curvature[i]
        store(sums, 0, lane, load(sums, 0, lane) + total)


@cache
def fourth_powers() -> Any:
    """The kernel. Left to itself, Numba would take the one column of `sums` for an array in C order."""
    lanes = any_array(float, 2)
    return kernel(
        _fourth_powers, types.void(lanes, any_array(float, 1), types.float64, types.boolean[:], lanes)
    )
