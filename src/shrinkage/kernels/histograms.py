"""Products with indicators that are stored as codes: look-ups one way, and histograms the other.

`codes` is (columns, rows), and row i of column c is in slot starts[c] + codes[c, i]. Each loop takes four
columns at once, because an addition to a slot must wait for the last one to that slot.
"""

from functools import cache
from typing import Any

import numpy as np
from numba import from_dtype, types

from shrinkage.arrays import Array
from shrinkage.kernels.jit import any_array, index, inner, kernel
from shrinkage.kernels.lanes import load, store

# Rows that stay in the first cache while every column visits them, even with sixteen problems.
_RUN = 128
# The same for the pairs of columns, whose sums need more of the cache than the rows do.
PAIR_RUN = 2048
# Rows of a square that stay in the first cache while it is read down its columns.
_STRIP = 8


def _add_lookups(codes: Array, starts: Array, tables: Array, out: Array, lane: int) -> None:
    """out[i] += Σ_c tables[slot of row i in column c], for one problem or the lanes from `lane` on."""
    count, n = codes.shape
    for first in range(0, n, _RUN):
        run = range(index(first), index(min(first + _RUN, n)))
        for c in range(0, count - 3, 4):
            k0, k1, k2, k3 = codes[c], codes[c + 1], codes[c + 2], codes[c + 3]
            s0, s1, s2, s3 = starts[c], starts[c + 1], starts[c + 2], starts[c + 3]
            for i in run:
                left = load(tables, s0 + k0[i], lane) + load(tables, s1 + k1[i], lane)
                right = load(tables, s2 + k2[i], lane) + load(tables, s3 + k3[i], lane)
                store(out, i, lane, load(out, i, lane) + (left + right))
        for c in range(count - count % 4, count):
            k0, s0 = codes[c], starts[c]
            for i in run:
                store(out, i, lane, load(out, i, lane) + load(tables, s0 + k0[i], lane))


@inner
def _add(sums: Array, slot: int, lane: int, value: Any) -> None:
    store(sums, slot, lane, load(sums, slot, lane) + value)


def _add_histograms(codes: Array, starts: Array, sums: Array, values: Array, lane: int) -> None:
    """sums[slot of row i in column c] += values[i], for every column."""
    count, n = codes.shape
    for first in range(0, n, _RUN):
        run = range(index(first), index(min(first + _RUN, n)))
        for c in range(0, count - 3, 4):
            k0, k1, k2, k3 = codes[c], codes[c + 1], codes[c + 2], codes[c + 3]
            s0, s1, s2, s3 = starts[c], starts[c + 1], starts[c + 2], starts[c + 3]
            for i in run:
                value = load(values, i, lane)
                _add(sums, s0 + k0[i], lane, value)
                _add(sums, s1 + k1[i], lane, value)
                _add(sums, s2 + k2[i], lane, value)
                _add(sums, s3 + k3[i], lane, value)
        for c in range(count - count % 4, count - 1, 2):
            k0, k1, s0, s1 = codes[c], codes[c + 1], starts[c], starts[c + 1]
            for i in run:
                value = load(values, i, lane)
                _add(sums, s0 + k0[i], lane, value)
                _add(sums, s1 + k1[i], lane, value)
        if count % 2:
            k0, s0 = codes[count - 1], starts[count - 1]
            for i in run:
                _add(sums, s0 + k0[i], lane, load(values, i, lane))


@cache
def product(transposed: bool, code_type: Any, dtype: Any, packed: bool) -> Any:
    """Compiles the look-ups, or the histograms if `transposed`. One problem's slots are always float64."""
    by_slot = any_array(dtype, 2) if packed else types.float64[::1]
    by_row = any_array(dtype, 2) if packed else any_array(dtype, 1).copy(layout="C")
    signature = types.void(any_array(code_type, 2), types.intp[::1], by_slot, by_row, types.intp)
    return kernel(_add_histograms if transposed else _add_lookups, signature)


def _add_pairs(
    codes: Array, starts: Array, places: Array, rows: Array, weights: Array, found: Array, out: Array
) -> None:
    """out[a, b] += w for the places a and b of each row's slots in a column and in an earlier one.

    `places` has the position in `out` of each slot, and `found` is scratch, (columns, PAIR_RUN).
    """
    for first in range(0, len(rows), PAIR_RUN):
        chosen, w = rows[first : first + PAIR_RUN], weights[first : first + PAIR_RUN]
        run = range(index(len(chosen)))
        for c in range(len(codes)):
            source, own, target = codes[c], places[starts[c] :], found[c]
            for i in run:
                target[i] = own[source[index(chosen[i])]]
        for a in range(1, len(codes)):
            down = found[a]
            for b in range(0, a - 3, 4):
                k0, k1, k2, k3 = found[b], found[b + 1], found[b + 2], found[b + 3]
                for i in run:
                    line, weight = out[down[i]], w[i]
                    line[k0[i]] += weight
                    line[k1[i]] += weight
                    line[k2[i]] += weight
                    line[k3[i]] += weight
            for b in range(a - a % 4, a - 1, 2):
                k0, k1 = found[b], found[b + 1]
                for i in run:
                    line, weight = out[down[i]], w[i]
                    line[k0[i]] += weight
                    line[k1[i]] += weight
            if a % 2:
                k0 = found[a - 1]
                for i in run:
                    out[down[i], k0[i]] += w[i]


@cache
def pair_adder(code_type: Any) -> Any:
    indices, numbers = (any_array(dtype, 1).copy(layout="C") for dtype in (np.intp, np.float64))
    places = from_dtype(np.dtype(np.uint32))
    signature = types.void(
        any_array(code_type, 2), indices, places[::1], indices, numbers, places[:, ::1], types.float64[:, ::1]
    )
    return kernel(_add_pairs, signature)


@kernel
def expand_pairs(half: Array, E: tuple, left: Array, right: Array, line: Array, out: Array) -> None:
    """out = M + Mᵀ, for M = Eᵀ·half·E − left·rightᵀ and a lower triangular `half`. `line` is scratch.

    E's entries are in the rising `slots` and in `columns`, and `ends` counts them up to each slot. Column a
    has the value heights[a], in the rising slots own[starts[a]:starts[a + 1]].
    """
    slots, columns, ends, starts, own, heights = E
    size = index(len(out))
    for a in range(size):
        target, entries = out[a], 0
        for j in range(index(len(line))):
            line[j] = 0.0
        for k in range(starts[a], starts[a + index(1)]):
            source, entries = half[own[k]], ends[own[k]]
            for j in range(index(own[k] + 1)):
                line[j] += source[j]
        for b in range(size):
            target[b] = 0.0
        for k in range(index(entries)):
            target[index(columns[k])] += line[index(slots[k])]
        height, shift = heights[a], left[a]
        for b in range(size):
            target[b] = target[b] * height * heights[b] - shift * right[b]
    for first in range(0, len(out), _STRIP):
        for a in range(index(first), size):
            for b in range(index(first), index(min(first + _STRIP, int(a) + 1))):
                out[a, b] = out[b, a] = out[a, b] + out[b, a]


@kernel
def sparse_pairs(
    places: Array,
    weights: Array,
    starts: Array,
    gap: int,
    scratch: tuple,
    offsets: Array,
    columns: Array,
    values: Array,
) -> int:
    """Sums the weight of each pair of places, in two columns, that some row has. Returns the entries used.

    `places` is (columns, rows). Column c's are from starts[c] up to starts[c + 1], or starts[-1] for none.
    Place a's pairs with column c begin at offsets[a, c]. They end with a `gap` for the caller to fill,
    from offsets[a, -2] on.
    """
    ends, order, sums = scratch
    count, size = len(places), index(0)
    for c in range(count):
        own = places[c]
        for place in range(len(ends)):
            ends[place] = 0
        for i in range(len(own)):
            ends[own[i] + 1] += 1
        for place in range(1, len(ends)):
            ends[place] += ends[place - 1]
        for i in range(len(own)):
            order[ends[own[i]]] = i
            ends[own[i]] += 1
        first = 0
        for a in range(starts[c], starts[c + 1]):
            for other in range(count):
                offsets[a, other], begun, partners = size, size, places[other]
                for at in range(index(first), index(ends[a] if other != c else first)):
                    row = order[at]
                    b = columns[size] = partners[row]
                    size += index((sums[b] == 0.0) & (weights[row] > 0.0) & (b != starts[-1]))
                    sums[b] += weights[row]
                for k in range(begun, size):
                    values[k], sums[columns[k]] = sums[columns[k]], 0.0
            offsets[a, count], offsets[a, count + 1] = size, size + index(gap)
            first, size = ends[a], size + index(gap)
    return size  # type: ignore[return-value]
