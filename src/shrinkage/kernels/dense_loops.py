"""Loops over a dense matrix. Each reads along the rows in memory; Fortran order comes transposed."""

from functools import cache
from typing import Any

import numpy as np
from numba import types

from shrinkage.arrays import Array
from shrinkage.kernels.jit import any_array, index, kernel
from shrinkage.kernels.lanes import prefetch
from shrinkage.kernels.one_problem import TILE


def _gather(
    X: Array, outer: Array, inner: Array, shift: Array, scale: Array, row_scale: Array, out: Array
) -> None:
    """out[a, b] = (X[outer[a], inner[b]] − shift[b])·scale[b]·row_scale[a]."""
    count, first = index(len(inner)), index(inner[0])
    consecutive = inner[-1] - inner[0] == len(inner) - 1
    for a in range(len(outer)):
        source, factor = X[outer[a]], row_scale[a]
        following = outer[min(a + 2, len(outer) - 1)] * X.strides[0]
        if consecutive:
            for b in range(0, min(len(inner) * X.itemsize, 2048), 64):
                prefetch(X, following + inner[0] * X.itemsize + b)
            for b in range(count):
                out[a, b] = (source[first + b] - shift[b]) * scale[b] * factor
        else:
            for b in range(count):
                prefetch(X, following + inner[b] * X.itemsize)
                out[a, b] = (source[index(inner[b])] - shift[b]) * scale[b] * factor


def _gather_flipped(
    X: Array, outer: Array, inner: Array, shift: Array, scale: Array, row_scale: Array, out: Array
) -> None:
    """The same from the transpose of X, for which `outer` is the inner loop."""
    count, first = index(len(outer)), index(outer[0])
    consecutive = True
    for a in range(len(outer)):  # Held-out rows can repeat, so the first and the last do not tell.
        consecutive &= outer[a] == outer[0] + a
    for b in range(len(inner)):
        source, centre, factor = X[inner[b]], shift[b], scale[b]
        following = inner[min(b + 4, len(inner) - 1)] * X.strides[0]
        if consecutive:
            for a in range(0, min(len(outer) * X.itemsize, 4096), 64):
                prefetch(X, following + outer[0] * X.itemsize + a)
            for a in range(count):
                out[a, b] = (source[first + a] - centre) * factor * row_scale[a]
        else:
            for a in range(count):
                prefetch(X, following + outer[a] * X.itemsize)
                out[a, b] = (source[index(outer[a])] - centre) * factor * row_scale[a]


@cache
def gatherer(stored: Any, wanted: Any, flip: bool) -> Any:
    """Compiles the gather, for sorted rows and sorted, distinct columns, with at least one of each."""
    indices, numbers = any_array(np.intp, 1).copy(layout="C"), any_array(float, 1).copy(layout="C")
    X, out = any_array(stored, 2).copy(layout="C"), any_array(wanted, 2).copy(readonly=False)
    return kernel(
        _gather_flipped if flip else _gather, types.void(X, indices, indices, numbers, numbers, numbers, out)
    )


def _gather_tiles(
    X: Array, rows: Array, columns: Array, shift: Array, scale: Array, band: int, out: Array
) -> None:
    """out[i // 64, b, i % 64] = (X[rows[i], columns[b]] − shift[b])·scale[b], `band` rows at a time."""
    down, across = X.strides
    for start in range(0, len(rows), band):
        stop = min(start + band, len(rows))
        for b in range(len(columns)):
            j, centre, factor = index(columns[b]), shift[b], scale[b]
            # Where rows lie in memory, each of the band's is a stream, and there are too many to be followed.
            if across < down and (b == 0 or (columns[b] * across) >> 6 != (columns[b - 1] * across) >> 6):
                for i in range(stop, min(stop + band, len(rows))):
                    prefetch(X, rows[index(i)] * down + columns[b] * across)
            for first in range(start, stop, TILE):
                target, run = out[first // TILE, b, first % TILE :], rows[first : min(first + TILE, stop)]
                for i in range(index(len(run))):
                    target[i] = (X[index(run[i]), j] - centre) * factor


@cache
def tile_gatherer(stored: Any) -> Any:
    indices, numbers = any_array(np.intp, 1).copy(layout="C"), any_array(float, 1).copy(layout="C")
    arguments = any_array(stored, 2), indices, indices, numbers, numbers, types.intp, types.float32[:, :, ::1]
    return kernel(_gather_tiles, types.void(*arguments))


@kernel
def power_sums(X: Array, weights: Array, shift: Array, start: int, stop: int, flip: bool, out: Array) -> None:
    """Adds Σ w·d and Σ w·d², d = x − shift, to out's two rows, over X[start:stop] as it lies in memory."""
    first, second = out[0], out[1]
    if flip:
        for a in range(start, stop):
            source, total, squares = X[a], 0.0, 0.0
            for b in range(index(len(source))):
                d = source[b] - shift[a]
                total += weights[b] * d
                squares += weights[b] * d * d
            first[a], second[a] = total, squares
        return
    for a in range(start, stop, 4):  # Four rows for each visit to the sums.
        r1, r2, r3 = min(a + 1, stop - 1), min(a + 2, stop - 1), min(a + 3, stop - 1)
        w0, w1, w2, w3 = weights[a], weights[r1] * (r1 > a), weights[r2] * (r2 > r1), weights[r3] * (r3 > r2)
        x0, x1, x2, x3 = X[a], X[r1], X[r2], X[r3]
        for b in range(index(len(x0))):
            d0, d1, d2, d3 = x0[b] - shift[b], x1[b] - shift[b], x2[b] - shift[b], x3[b] - shift[b]
            first[b] += w0 * d0 + w1 * d1 + w2 * d2 + w3 * d3
            second[b] += w0 * d0 * d0 + w1 * d1 * d1 + w2 * d2 * d2 + w3 * d3 * d3
