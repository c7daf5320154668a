"""Packed arrays: (problems, rows) to NumPy, but stored so that each row's problems are whole vectors.

The lanes beyond the last problem are padding, which kernels read and write freely. So a packed
array may be sliced by rows, but not by problems.
"""

from functools import cache
from typing import Any

import numpy as np
from numba import types

from shrinkage.arrays import Array
from shrinkage.kernels.jit import any_array, index, kernel
from shrinkage.kernels.lanes import WIDTH

_CACHE_LINE = 64
# Below this many entries NumPy transposes in less time than a kernel takes to call.
_SMALL = 4096


def _padded(count: int) -> int:
    return -(-count // WIDTH) * WIDTH


def zeros(count: int, rows: int, dtype: Any) -> Array:
    """Makes a packed array of zeros, with eight spare rows for the kernels that take rows in eights."""
    size = _padded(count) * (rows + 8)
    raw = np.zeros(size + _CACHE_LINE, dtype)
    start = -raw.ctypes.data % _CACHE_LINE // raw.itemsize if size > _SMALL else 0
    return raw[start : start + size].reshape(rows + 8, -1).T[:count, :rows]


def rows_of_lanes(rows: int, dtype: Any) -> Array:
    """Makes zeros of shape (rows, 16), in C order."""
    return zeros(WIDTH, rows, dtype).T


def is_packed(values: Array) -> bool:
    return values.strides == (values.itemsize, _padded(len(values)) * values.itemsize)


def pack(values: Array, dtype: Any) -> Array:
    """The same values, packed; the array itself if it already is."""
    if values.dtype == dtype and is_packed(values):
        return values
    return copy(
        values.astype(dtype, copy=False),
        zeros(len(values), values.shape[1], dtype),
    )


def unpack(values: Array) -> Array:
    """The same values in C order."""
    return values if values.flags.c_contiguous else copy(values, np.empty(values.shape, values.dtype))


def copy(source: Array, target: Array) -> Array:
    """target[:] = source, which NumPy does slowly from one layout to the other."""
    count, rows = source.shape
    if source.size < _SMALL or (source.strides[0] < source.strides[1]) == (
        target.strides[0] < target.strides[1]
    ):
        target[:] = source
    else:
        nothing = np.zeros(max(count, rows), source.dtype)
        standardise(source, nothing[:count], nothing[:rows], nothing[:rows] + 1, target)
    return target


def standardise(source: Array, totals: Array, centre: Array, scale: Array, target: Array) -> None:
    """target = (source − totals·centreᵀ)·scale, over the columns of `source`, from one layout to another."""
    if source.size < _SMALL or (source.flags.c_contiguous and target.flags.c_contiguous):
        rows = source.shape[1]
        target[:, :rows] = (source - totals[:, None] * centre[:rows]) * scale[:rows]
    else:
        _compiled(target.dtype)(source, totals, centre, scale, target)


@cache
def _compiled(dtype: Any) -> Any:
    matrix, vector = any_array(dtype, 2), any_array(dtype, 1).copy(layout="C")
    return kernel(_in_strips, types.void(matrix, vector, vector, vector, matrix.copy(readonly=False)))


def _in_strips(source: Array, totals: Array, centre: Array, scale: Array, target: Array) -> None:
    count, rows = source.shape
    for start in range(0, rows, 64):  # 64 rows stay in the first cache.
        for lane in range(index(count)):
            total = totals[lane]
            for i in range(index(start), index(min(start + 64, rows))):
                target[lane, i] = (source[lane, i] - total * centre[i]) * scale[i]


def take_rows(values: Array, rows: Array) -> Array:
    if not is_packed(values):
        return values.take(rows, 1)
    taken = zeros(len(values), len(rows), values.dtype)
    np.take(values.T, rows, 0, out=taken.T, mode="clip")
    return taken


def spread_rows(values: Array, rows: Array, length: int) -> Array:
    """The opposite of `take_rows`, with zeros elsewhere."""
    shape = len(values), length
    spread = zeros(*shape, values.dtype) if is_packed(values) else np.zeros(shape, values.dtype)
    spread.T[rows] = values.T
    return spread
