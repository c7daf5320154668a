"""A family's formulas, compiled for arrays in C order: here the lanes are sixteen consecutive rows.

A kernel takes each (problems·outputs, rows) array transposed, so that `load(a, k, i)` is rows i to i + 15
of line k. The last sixteen rows overlap those before them, so there must be sixteen at least.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numba import types

from shrinkage.arrays import Array
from shrinkage.elementwise import exp, log, maximum
from shrinkage.families.base import LARGEST_EXPONENT, Family
from shrinkage.families.classes import curvature_margin
from shrinkage.kernels.jit import any_array, kernel
from shrinkage.kernels.lanes import WIDTH, load, store, zero
from shrinkage.kernels.rowwise import callable_in_kernels


def suits(*arrays: Array) -> bool:
    """Whether these arrays have enough rows, one after another in memory, and the same type."""
    first = arrays[0]
    in_order = all(each.strides[-1] == each.itemsize and each.dtype == first.dtype for each in arrays)
    return in_order and first.flags.c_contiguous and first.shape[-1] >= WIDTH


def _lines(values: Array, tile: slice) -> Array:
    return values.reshape(-1, values.shape[-1])[:, tile].T


@cache
def _evaluator(terms: Callable[..., Any], dtype: Any) -> Any:
    callable_in_kernels(terms)

    def evaluate(eta: Array, y: Array, weights: Array, shape: float, second: Array, losses: Array) -> None:
        n = len(eta)
        for k in range(eta.shape[1]):
            last = load(eta, k, n - WIDTH)
            for start in range(0, n, WIDTH):
                i = min(start, n - WIDTH)
                loss, residual, curvature = terms(
                    load(y, 0, i), load(eta, k, i) if i == start else last, shape
                )
                weight = load(weights, 0, i)
                store(second, k, i, (zero(eta) + curvature) * weight)
                store(eta, k, i, residual * weight)
                store(losses, k, i, loss * weight)

    lanes = any_array(dtype, 2)
    return kernel(evaluate, types.void(lanes, lanes, lanes, types.float64, lanes, lanes))


def evaluate(family: Family, eta: Array, y: Array, weights: Array, second: Array, tile: slice) -> Array:
    """For one output, turns a tile of η into w·residual, fills `second` with w·curvature, and sums w·loss."""
    lines = _lines(eta, tile)
    losses = np.empty(lines.shape, eta.dtype, "F")
    given = _lines(y, tile), _lines(weights, tile), family.shape, _lines(second, tile)
    _evaluator(family.terms, eta.dtype)(lines, *given, losses)
    return losses.sum(0)


def _softmax(
    eta: Array,
    y: Array,
    weights: Array,
    margin: float,
    shares: Array,
    diagonal: Array,
    losses: Array,
    scratch: Array,
) -> None:
    n, classes = y.shape
    for problem in range(losses.shape[1]):
        first = problem * classes
        for k in range(classes):
            store(scratch, classes + k, 0, load(eta, first + k, n - WIDTH))
        for start in range(0, n, WIDTH):
            i = min(start, n - WIDTH)
            if i < start:
                for k in range(classes):
                    store(eta, first + k, i, load(scratch, classes + k, 0))
            top, total, fitted = load(eta, first, i), zero(eta), zero(eta)
            for k in range(1, classes):
                top = maximum(top, load(eta, first + k, i))
            for k in range(classes):
                shifted = load(eta, first + k, i) - top
                odds = exp(maximum(shifted, -LARGEST_EXPONENT))
                total, fitted = total + odds, fitted + shifted * load(y, k, i)
                store(scratch, k, 0, odds)
            weight, factor = load(weights, problem % weights.shape[1], i), 1 / total
            store(losses, problem, i, (log(total) - fitted) * weight)
            for k in range(classes):
                mean = load(scratch, k, 0) * factor
                store(eta, first + k, i, (load(y, k, i) - mean) * weight)
                if len(shares):
                    store(shares, first + k, i, mean)
                if len(diagonal):
                    store(diagonal, first + k, i, (mean - mean * mean + margin) * weight)


@cache
def _compiled_softmax(dtype: Any) -> Any:
    lanes = any_array(dtype, 2)
    return kernel(_softmax, types.void(lanes, lanes, lanes, types.float64, *[lanes] * 4))


def softmax(
    eta: Array,
    y: Array,
    weights: Array,
    tile: slice = slice(None),
    shares: Array | None = None,
    diagonal: Array | None = None,
) -> Array:
    """`Multinomial.terms` in place: turns a tile of η into w·residual, and sums each problem's w·loss.

    `weights` may have a row for each problem. `shares` gets the probabilities, and `diagonal` w·curvature.
    """
    lines, scratch = _lines(eta, tile), np.empty((WIDTH, 2 * len(y)), eta.dtype, "F")
    losses = np.empty((len(lines), len(eta)), eta.dtype, "F")
    wanted = (lines[:0] if each is None else _lines(each, tile) for each in (shares, diagonal))
    margin = curvature_margin(float(np.finfo(eta.dtype).eps))
    _compiled_softmax(eta.dtype)(
        lines, _lines(y, tile), _lines(weights, tile), margin, *wanted, losses, scratch
    )
    return losses.sum(0)


@cache
def _dual_sum(dual: Callable[..., Any]) -> Any:
    callable_in_kernels(dual)

    def total(u: Array, y: Array, weights: Array, shape: float, shrink: Array, values: Array) -> None:
        n, outputs = y.shape
        for problem in range(len(shrink)):
            for start in range(0, n, WIDTH):
                i, summed = min(start, n - WIDTH), zero(u)
                weight = load(weights, 0, i)
                factor = shrink[problem] / weight
                for k in range(outputs):
                    summed += dual(load(y, k, i), load(u, problem * outputs + k, i) * factor, shape)
                store(values, problem, i, summed * weight)

    lanes = any_array(float, 2)
    return kernel(total, types.void(lanes, lanes, lanes, types.float64, any_array(float, 1), lanes))


def dual_sum(family: Family, u: Array, y: Array, weights: Array, shrink: Array, tile: slice) -> Array:
    """Σ w·dual(y, shrink·u/w) over a tile, for each problem."""
    lines = _lines(u, tile)
    values = np.empty((len(lines), len(u)), order="F")
    _dual_sum(family.dual)(lines, _lines(y, tile), _lines(weights, tile), family.shape, shrink, values)
    return values.sum(0)
