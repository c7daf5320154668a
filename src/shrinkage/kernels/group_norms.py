"""‖weights_g·values_g‖ for each problem and group g, over the group's columns in every output."""

from functools import cache
from typing import Any

import numpy as np
from numba import types

from shrinkage.arrays import Array
from shrinkage.kernels.jit import any_array, index, kernel


def _add_squares(values: Array, weights: Array, order: Array, starts: Array, out: Array) -> None:
    for problem in range(len(values)):
        for output in range(values.shape[1]):
            row = values[problem, output]
            for g in range(index(len(starts) - 1)):
                total = 0.0
                for at in range(index(starts[g]), index(starts[g + index(1)])):
                    term = row[index(order[at])] * weights[index(order[at])]
                    total += term * term
                out[problem, g] += total


@cache
def _compiled(dtype: Any) -> Any:
    numbers, indices = any_array(float, 1).copy(layout="C"), any_array(np.intp, 1).copy(layout="C")
    signature = types.void(any_array(dtype, 3), numbers, indices, indices, types.float64[:, ::1])
    return kernel(_add_squares, signature)


def norms(values: Array, weights: Array, order: Array, starts: Array) -> Array:
    """`values` is (..., outputs, columns), and group g is the columns order[starts[g]:starts[g + 1]]."""
    stacked = values.reshape(-1, *values.shape[-2:])
    out = np.zeros((len(stacked), len(starts) - 1))
    _compiled(values.dtype)(stacked, weights, order, starts, out)
    return np.sqrt(out, out=out).reshape(*values.shape[:-2], len(starts) - 1)
