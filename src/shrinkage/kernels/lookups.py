"""Products with interpolated tables.

A row's place on an axis is its point plus its share of the way to the next. `layout` has a row for each
term, with the fields named below. Tables lie end to end, and are followed by padding, since a row on a
last point reads the one beyond it with a weight of 0.
"""

from typing import Any

import numpy as np

from shrinkage.arrays import Array
from shrinkage.kernels.jit import index, inlined, kernel

# The rows of `places` for the two axes (−1 for no second), and the second's number of points.
FIRST, SECOND, STRIDE = 0, 1, 2
# Where the term's table, coefficients and basis start (−1 for the identity), and their sizes.
TABLE, COEFFICIENTS, BASIS, POINTS, WIDTH = 3, 4, 5, 6, 7
# A value is compared with every so many knots, which vectorises, and is then placed by bisection.
_COARSE = 8


@inlined
def _find_intervals(values: Array, knots: Array, at: Array) -> None:
    """For each value, the last knot but one that it has reached, or else the first.

    Each step is taken for all the values, without a branch, since the processor could not predict one.
    """
    last = len(knots) - 1
    for i in range(len(values)):
        at[i] = 0
    for mark in range(_COARSE, last, _COARSE):
        knot, step = knots[mark], min(_COARSE, last - mark)
        for i in range(len(values)):
            at[i] += step * (values[i] >= knot)
    left = min(_COARSE, last)
    while left > 1:
        half = left // 2
        ahead, left = knots[half:], left - half
        for i in range(len(values)):
            at[i] += half & ~(np.float64(values[i] - ahead[index(at[i])]).view(np.int64) >> 63)


@kernel
def place_on_knots(values: Array, knots: Array, places: Array, work: Array) -> None:
    """Each value's place among two or more knots: at an end if it is beyond them, and one further if NaN."""
    for start in range(0, len(values), len(work)):
        own, out = values[start : start + len(work)], places[start : start + len(work)]
        _find_intervals(own, knots, work)
        for i in range(len(own)):
            at = index(work[i])
            share = (own[i] - knots[at]) / (knots[at + index(1)] - knots[at])
            out[i] = len(knots) if np.isnan(own[i]) else work[i] + min(max(share, 0.0), 1.0)


@inlined
def _split(place: float) -> tuple[Any, Any]:
    point = np.int32(place)
    return index(point), np.float64(place - np.float32(point))


@inlined
def _add_table(places: Array, term: Array, start: int, tables: Array, eta: Array) -> None:
    table, first, one = tables[term[TABLE] :], places[term[FIRST], start:], index(1)
    if term[SECOND] < 0:
        for i in range(len(eta)):
            at, a = _split(first[i])
            eta[i] += table[at] + a * (table[at + one] - table[at])
    else:
        second, stride = places[term[SECOND], start:], index(term[STRIDE])
        for i in range(len(eta)):
            row, a = _split(first[i])
            column, b = _split(second[i])
            at = row * stride + column
            low = table[at] + b * (table[at + one] - table[at])
            high = table[at + stride] + b * (table[at + stride + one] - table[at + stride])
            eta[i] += low + a * (high - low)


@kernel
def add_tables(places: Array, layout: Array, start: int, tables: Array, eta: Array) -> None:
    """Adds each table's interpolated value to η, which begins at row `start`."""
    for term in layout:
        _add_table(places, term, start, tables, eta)


@kernel
def each_table(places: Array, layout: Array, tables: Array, out: Array) -> None:
    """Adds each table's interpolated values to its own row of `out`."""
    for at in range(len(layout)):
        _add_table(places, layout[at], 0, tables, out[at])


@kernel
def add_histograms(places: Array, layout: Array, start: int, values: Array, tables: Array) -> None:
    """The transpose: shares each row's value among the points around it."""
    one = index(1)
    for term in layout:
        table, first = tables[term[TABLE] :], places[term[FIRST], start:]
        if term[SECOND] < 0:
            for i in range(len(values)):
                at, a = _split(first[i])
                value = values[i]
                table[at] += value - a * value
                table[at + one] += a * value
            continue
        second, stride = places[term[SECOND], start:], index(term[STRIDE])
        for i in range(len(values)):
            row, a = _split(first[i])
            column, b = _split(second[i])
            at, high = row * stride + column, a * values[i]
            low = values[i] - high
            table[at] += low - b * low
            table[at + one] += b * low
            table[at + stride] += high - b * high
            table[at + stride + one] += b * high


@kernel
def to_tables(layout: Array, bases: Array, theta: Array, tables: Array) -> None:
    """Adds each term's basis times its coefficients to its table. A basis is stored function by function."""
    for term in layout:
        table = tables[term[TABLE] : term[TABLE] + term[POINTS]]
        for j in range(term[WIDTH]):
            value = theta[term[COEFFICIENTS] + j]
            if term[BASIS] < 0:
                table[j] += value
            elif value != 0:
                function = bases[term[BASIS] + j * len(table) :]
                for point in range(len(table)):
                    table[point] += value * function[point]


@kernel
def from_tables(layout: Array, bases: Array, tables: Array, squared: bool, theta: Array) -> None:
    """The transpose, of the bases or of their squares."""
    for term in layout:
        table = tables[term[TABLE] : term[TABLE] + term[POINTS]]
        for j in range(term[WIDTH]):
            if term[BASIS] < 0:
                theta[term[COEFFICIENTS] + j] = table[j]
                continue
            function, total = bases[term[BASIS] + j * len(table) :], 0.0
            for point in range(len(table)):
                total += table[point] * function[point] * (function[point] if squared else 1.0)
            theta[term[COEFFICIENTS] + j] = total


@kernel
def cell_moments(first: Array, second: Array, stride: int, weights: Array, moments: Array) -> None:
    """For each cell, Σ w·u·vᵀ with u = ((1 − a)², a·(1 − a), a²) of the first share, and v of the second."""
    for i in range(len(weights)):
        row, a = _split(first[i])
        column, b = _split(second[i]) if stride > 1 else (index(0), 0.0)
        cell, w = row * index(stride) + column, weights[i]
        u = (w * (1 - a) * (1 - a), w * a * (1 - a), w * a * a)
        for k in range(3):
            moments[cell, k, 0] += u[k] * (1 - b) * (1 - b)
            moments[cell, k, 1] += u[k] * b * (1 - b)
            moments[cell, k, 2] += u[k] * b * b


@kernel
def gram_times(moments: Array, stride: int, functions: Array, out: Array) -> None:
    """Adds G·functions to `out`, for the Gram matrix G of the points' features that `moments` holds."""
    for cell in range(len(moments)):
        for corner in range(4):
            for other in range(4):
                moment = moments[cell, corner // 2 + other // 2, corner % 2 + other % 2]
                if moment != 0:
                    source = functions[cell + other // 2 * stride + other % 2]
                    target = out[cell + corner // 2 * stride + corner % 2]
                    for j in range(len(target)):
                        target[j] += moment * source[j]
