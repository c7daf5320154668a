"""Products of a dense matrix with a few rows of coefficients or residuals.

BLAS copies both operands into its own layout first, which for so few rows takes longer than the
arithmetic. With AVX-512 or AVX2, a kernel reads the matrix where it lies, and keeps a tile of sums in
the vector registers. On other processors BLAS does the work.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum
from functools import cache
from typing import Any

import numba
import numpy as np
from llvmlite import binding
from numba import types

from shrinkage.arrays import Array
from shrinkage.kernels import packing
from shrinkage.kernels.jit import any_array, index, kernel
from shrinkage.kernels.lanes import WIDTH, load, prefetch, store

# One problem is quicker as a matrix-vector product.
FEWEST = 2
# Up to this width a tile of the matrix stays in the second cache while its Gram product is made.
_WIDEST_GRAM = 1100
_WORTH_COMPILING = 2e7


class Tile(IntEnum):
    """The register tiles, each as the bytes in all of its processor's vector registers."""

    NONE = 0
    AVX2 = 16 * 32
    AVX512 = 32 * 64


def _tile_of_this_processor() -> Tile:
    features = {} if numba.config.CPU_NAME else binding.get_host_cpu_features()  # type: ignore[attr-defined]
    if features.get("avx512f"):
        return Tile.AVX512
    return Tile.AVX2 if features.get("avx2") and features.get("fma") else Tile.NONE


_tile = _tile_of_this_processor()


@contextmanager
def forced(tile: Tile) -> Iterator[None]:
    """Has the whole process use this tile, or BLAS, whatever the processor. No fit may be running."""
    global _tile
    before, _tile = _tile, tile
    try:
        yield
    finally:
        _tile = before


@cache
def _compiled(stored: Any, summed: Any, register_bytes: int) -> Any:
    # The rows of the register tile, whose sums fill at most half of the registers.
    height = min(8, register_bytes // 2 // (WIDTH * np.dtype(summed).itemsize))

    def accumulate(A: Array, B: Array, out: Array, depth: int, triangle: bool) -> None:
        """out += B·Aᵀ for packed B and out, `depth` terms at a time; if `triangle`, to the diagonal."""
        rows, terms = A.shape
        across, along = A.strides
        ahead, pace = (8 * across, height * along) if along < across else (depth * along, along)
        last = index(rows - 1)
        for first in range(0, rows, 512):
            for start in range(0, terms, depth):
                for lane in range(0, len(B), WIDTH):
                    for i in range(first, min(first + 512, rows, lane + WIDTH if triangle else rows), height):
                        i0, i1 = index(i), min(index(i + 1), last)
                        i2, i3 = min(index(i + 2), last), min(index(i + 3), last)
                        i4, i5 = min(index(i + 4), last), min(index(i + 5), last)
                        i6, i7 = min(index(i + 6), last), min(index(i + 7), last)
                        s0, s1, s2 = load(out, i, lane), load(out, i + 1, lane), load(out, i + 2, lane)
                        s3, s4, s5 = load(out, i + 3, lane), load(out, i + 4, lane), load(out, i + 5, lane)
                        s6, s7 = load(out, i + 6, lane), load(out, i + 7, lane)
                        for term in range(start, min(start + depth, terms)):
                            prefetch(A, i * across + ahead + term * pace)
                            b, k = load(B, term, lane), index(term)
                            s0, s1 = s0 + b * A[i0, k], s1 + b * A[i1, k]
                            s2, s3 = s2 + b * A[i2, k], s3 + b * A[i3, k]
                            s4, s5 = s4 + b * A[i4, k], s5 + b * A[i5, k]
                            s6, s7 = s6 + b * A[i6, k], s7 + b * A[i7, k]
                        # The compiler drops the sums that are not stored.
                        store(out, i, lane, s0)
                        store(out, i + 1, lane, s1)
                        if height > 2:
                            store(out, i + 2, lane, s2)
                            store(out, i + 3, lane, s3)
                        if height > 4:
                            store(out, i + 4, lane, s4)
                            store(out, i + 5, lane, s5)
                            store(out, i + 6, lane, s6)
                            store(out, i + 7, lane, s7)

    lanes = any_array(summed, 2)
    return kernel(accumulate, types.void(any_array(stored, 2), lanes, lanes, types.intp, types.boolean))


def accumulator() -> Any:
    """The float64 kernel, for other kernels to call. They have no BLAS, so it has a tile on any processor."""
    return _compiled(np.dtype(float), np.dtype(float), int(_tile or Tile.AVX2))


def in_lanes(count: int) -> bool:
    """Whether products with this many problems take and give packed arrays."""
    return _tile is not Tile.NONE and count >= FEWEST


def prepare(left: Array, dtype: Any) -> Array:
    """Converts `left` to the type and layout that `add_product` takes."""
    return packing.pack(left, dtype) if in_lanes(len(left)) else left.astype(dtype, copy=False)


def zeros(count: int, rows: int, dtype: Any) -> Array:
    return packing.zeros(count, rows, dtype) if in_lanes(count) else np.zeros((count, rows), dtype)


def add_product(left: Array, A: Array, out: Array) -> None:
    """out += left·Aᵀ. Where `out` is a slice, it starts and ends at a multiple of 8 rows, or at the end."""
    if not in_lanes(len(left)):
        out += left @ A.T
        return
    # Read down its columns, a wide matrix has a stream in memory for each term, and few can be followed.
    depth = 256 if A.strides[1] < A.strides[0] else 64 if A.strides[1] < 2048 else 16
    _compiled(A.dtype, left.dtype, int(_tile))(A, left, out, depth, False)


def product(left: Array, A: Array) -> Array:
    """left·Aᵀ, in A's type."""
    out = zeros(len(left), len(A), A.dtype)
    add_product(prepare(left, A.dtype), A, out)
    return out


class Gram:
    """Adds up AᵀA over tiles of rows, which the caller writes into `tile`."""

    def __init__(self, width: int, rows: int, dtype: Any, order: Any = "C") -> None:
        self.compiled = _tile is Tile.AVX512 and dtype == np.float64 and 2 * WIDTH < width <= _WIDEST_GRAM
        self.compiled &= rows * width**2 > _WORTH_COMPILING
        if self.compiled:
            # Rows a multiple of 512 bytes apart would compete for the same few places in the cache.
            stored = width + WIDTH * (-width % 64 < WIDTH)
            self.rows = min(rows, max(128, 65536 // width // 128 * 128))
            self.tile = packing.zeros(stored, self.rows, dtype).T[:, :width]
            self.total = packing.zeros(stored, width, dtype)[:width]
        else:
            self.rows = max(1, min(rows, max((1 << 18) // width, min(4 * width, 1280))))
            self.tile, self.total = np.empty((self.rows, width), dtype, order), np.zeros((width, width))

    def add(self, rows: int) -> None:
        tile = self.tile[:rows]
        if self.compiled:
            _compiled(tile.dtype, tile.dtype, int(_tile))(tile.T, tile.T, self.total, 128, True)
        else:
            self.total += tile.T @ tile

    def merge(self, other: "Gram") -> None:
        self.total += other.total

    def result(self) -> Array:
        if not self.compiled:
            return self.total
        full = self.total.T.copy()
        for start in range(0, len(full), WIDTH):
            full[start + WIDTH :, start : start + WIDTH] = full[start : start + WIDTH, start + WIDTH :].T
        return full
