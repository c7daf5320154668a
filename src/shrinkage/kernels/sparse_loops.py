"""Loops over compressed columns (`starts`, `rows`, `values`), or compressed rows where said."""

from functools import cache
from typing import Any

from numba import from_dtype, types

from shrinkage.arrays import Array
from shrinkage.kernels.jit import any_array, index, inner, kernel
from shrinkage.kernels.lanes import RUN, any_nonzero, load, prefetch, store, zero

# A visit to a column or a row costs as much as this many of its entries.
VISIT = 30
_PREFETCHED = 64


@inner
def dot_with(vector: Array, rows: Array, values: Array, start: int, stop: int) -> float:
    """The product of `vector` with the entries start:stop, in their type."""
    # Four running sums, because one would wait on its own last addition.
    a = b = c = d = zero(values)
    k, one, two, three = index(start), index(1), index(2), index(3)
    while k + three < index(stop):
        a += vector[rows[k]] * values[k]
        b += vector[rows[k + one]] * values[k + one]
        c += vector[rows[k + two]] * values[k + two]
        d += vector[rows[k + three]] * values[k + three]
        k += index(4)
    while k < index(stop):
        a += vector[rows[k]] * values[k]
        k += one
    return (a + b) + (c + d)


@inner
def add_to(vector: Array, rows: Array, values: Array, start: int, stop: int, factor: float) -> None:
    """Adds `factor` times the entries start:stop to `vector`."""
    for k in range(index(start), index(stop)):
        vector[rows[k]] += factor * values[k]


@inner
def prefetch_entries(rows: Array, values: Array, start: int, stop: int) -> None:
    """Asks for the first of the entries start:stop. The processor foresees the rest of a long run."""
    for k in range(start, min(stop, start + _PREFETCHED), 8):
        prefetch(rows, k * rows.itemsize)
        prefetch(values, k * values.itemsize)


@inner
def total_of(values: Array) -> float:
    total = 0.0
    for i in range(index(len(values))):
        total += values[i]
    return total


@inner
def shuffle(order: Array, count: int, seed: Array) -> None:
    """Permutes order[:count] at random, by a linear congruential generator whose state is seed[0]."""
    state = seed[0]
    for at in range(index(1), index(count)):
        state = state * index(6364136223846793005) + index(1442695040888963407)
        other = ((state >> index(32)) * (at + index(1))) >> index(32)
        order[at], order[other] = order[other], order[at]
    seed[0] = state


@kernel
def add_columns(vector: Array, X: tuple, columns: Array, factors: Array) -> None:
    starts, rows, values = X
    for t in range(len(columns)):
        add_to(vector, rows, values, starts[columns[t]], starts[columns[t] + 1], factors[t])


@kernel
def column_products(vector: Array, X: tuple, first: int, out: Array) -> None:
    """Fills `out` with the products of `vector` and the columns from `first` on."""
    starts, rows, values = X
    for t in range(len(out)):
        out[t] = dot_with(vector, rows, values, starts[first + t], starts[first + t + 1])


@kernel
def count_columns(columns: Array, counts: Array) -> None:
    """Counts the entries of compressed rows in each column."""
    for j in columns:
        counts[j] += 1


@kernel
def transpose(X: tuple, first: int, last: int, places: Array, rows: Array, out: Array) -> None:
    """Writes the compressed rows first:last by columns. Column j's entries go from places[j] on."""
    starts, columns, values = X
    for i in range(first, last):
        for k in range(index(starts[i]), index(starts[i + 1])):
            at = index(places[columns[k]])
            rows[at], out[at], places[columns[k]] = i, values[k], at + index(1)


@kernel
def add_powers(X: tuple, first: int, last: int, weights: Array, sums: Array) -> None:
    """Adds Σ w·x and Σ w·x², over the compressed rows first:last, to each column's pair of `sums`."""
    starts, columns, values = X
    for i in range(first, last):
        weight = weights[i]
        for k in range(index(starts[i]), index(starts[i + 1])):
            at, value = index(2) * columns[k], values[k]
            sums[at] += weight * value
            sums[at + index(1)] += weight * value * value


def _times(starts: Array, rows: Array, values: Array, B: Array, out: Array, lane: int) -> None:
    """out += B·Xᵀ for the packed lanes from `lane` on."""
    for j in range(len(starts) - 1):
        b = load(B, j, lane)
        if any_nonzero(b):
            for k in range(index(starts[j]), index(starts[j + 1])):
                store(out, rows[k], lane, load(out, rows[k], lane) + b * values[k])


def _transposed_times(starts: Array, rows: Array, values: Array, R: Array, out: Array, lane: int) -> None:
    """out = R·X for the packed lanes from `lane` on."""
    for j in range(len(starts) - 1):
        total = zero(R)
        for start in range(starts[j], starts[j + 1], RUN):
            part = zero(R)
            for k in range(index(start), index(min(start + RUN, starts[j + 1]))):
                part += load(R, rows[k], lane) * values[k]
            total += part
        store(out, j, lane, total)


@cache
def product(transposed: bool, dtype: Any) -> Any:
    columns, lanes = (types.int64[::1], types.uint32[::1], from_dtype(dtype)[::1]), any_array(dtype, 2)
    return kernel(_transposed_times if transposed else _times, types.void(*columns, lanes, lanes, types.intp))


@kernel
def column_moments(starts: Array, rows: Array, values: Array, weights: Array, used: int, out: Array) -> None:
    """Each column's mean and variance under weights that sum to 1, of which `used` are positive."""
    for j in range(len(starts) - 1):
        mean = stored = squares = 0.0
        count = 0
        for k in range(index(starts[j]), index(starts[j + 1])):
            weight = weights[rows[k]]
            mean += weight * values[k]
            stored += weight
            count += weight > 0
        drift = 0.0
        for k in range(index(starts[j]), index(starts[j + 1])):
            weight, d = weights[rows[k]], values[k] - mean
            drift += weight * d
            squares += weight * d * d
        if count < used:
            squares += max(1.0 - stored, 0.0) * mean * mean
        else:  # The mean's rounding error would otherwise give a constant column some spread.
            squares -= drift * drift
        out[0, j], out[1, j] = mean, squares


@kernel
def take(
    starts: Array, rows: Array, values: Array, columns: Array, scale: Array, new_row: Array, out: tuple
) -> int:
    """Copies scaled columns, without the rows whose `new_row` is negative. Returns the entries written."""
    out_starts, out_rows, out_values = out
    size = 0
    for t in range(len(columns)):
        out_starts[t] = size
        for k in range(index(starts[columns[t]]), index(starts[columns[t] + 1])):
            row = new_row[rows[k]]
            out_rows[index(size)], out_values[index(size)] = row, values[k] * scale[t]
            size += row >= 0
    out_starts[len(columns)] = size
    return size


@kernel
def add_gram(starts: Array, columns: Array, values: Array, rows: Array, weights: Array, out: Array) -> None:
    """Adds Σ w·xxᵀ over chosen compressed rows, whose columns are sorted, to out's lower triangle."""
    for t in range(len(rows)):
        start = index(starts[rows[t]])
        for a in range(start, index(starts[rows[t] + 1])):
            target, value = out[columns[a]], weights[t] * values[a]
            for b in range(start, a + index(1)):
                target[columns[b]] += value * values[b]
