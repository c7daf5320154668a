"""The certificate of an elastic net on a small dense matrix, in one call that holds no lock.

The formulas are those of `problem.certificate`. It takes sixteen values at a time, so that their residuals
stay in the cache from the first pass to the last. X is read in place, and z_j = (x_j − centre_j)·scale_j.
A row of zero weight is held out: it gets its η, and has no part in the proof.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numba import types

from shrinkage.arrays import Array
from shrinkage.elementwise import maximum
from shrinkage.kernels.jit import any_array, inner, kernel
from shrinkage.kernels.lanes import WIDTH, load, store, zero
from shrinkage.kernels.rowwise import callable_in_kernels

# The entries of `sums` for each value, of which LAM is given. The η of each held-out row follow them.
LAM, LOSS, PENALTY, BOUND, HELD_OUT_LOSS, SUMS = range(6)
# The rows of `by_row`. HELD_OUT is a row's weight in HELD_OUT_LOSS.
Y, OFFSET, WEIGHT, HELD_OUT = range(4)
# The rows of `by_column`. INVERSE is 1/l1 for the lasso, or else 1/l2, and 0 for the intercept.
CENTRE, SCALE, L1, L2, INVERSE = range(5)
# The terms of a product that are added up in one run along a matrix's rows, and down its columns.
_ALONG, _DOWN = 256, 16


@inner
def _size(value: Any) -> Any:
    return maximum(value, 0.0 - value)


@inner
def _to_raw(theta: Array, columns: Array, by_column: Array, raw: Array, sums: Array) -> Any:
    """Writes θ as coefficients of X, and its penalty. Returns the constant term of η."""
    constant = penalty = zero(raw)
    for at in range(len(columns)):
        j, value = columns[at], load(theta, at, 0)
        penalty += _size(value) * by_column[L1, j] + value * value * (by_column[L2, j] / 2)
        store(raw, at, 0, value * by_column[SCALE, j])
        constant -= load(raw, at, 0) * by_column[CENTRE, j]
    store(sums, PENALTY, 0, penalty * load(sums, LAM, 0))
    return constant


@inner
def _to_dual_set(gradient: Array, total: Any, by_column: Array, lam: Any, lasso: bool) -> tuple:
    """Turns Xᵀu into Zᵀu, for a u with this total. Returns the two results of `Penalty.dual`."""
    largest = squares = zero(gradient)
    store(gradient, gradient.shape[1] - 1, 0, zero(gradient))
    for j in range(gradient.shape[1]):
        value = (load(gradient, j, 0) - total * by_column[CENTRE, j]) * by_column[SCALE, j]
        store(gradient, j, 0, value)
        if lasso:
            largest = maximum(_size(value) * by_column[INVERSE, j], largest)
        else:
            excess = maximum(0.0, _size(value) - lam * by_column[L1, j])
            squares += excess * excess * by_column[INVERSE, j]
    return lam / maximum(largest, lam), squares / (2.0 * lam)


@cache
def compiled_loop(terms: Callable[..., Any], dual: Callable[..., Any], accumulate: Any) -> Any:
    """Compiles the loop for a family's formulas and a kernel of `dense_products`."""
    callable_in_kernels(terms)
    callable_in_kernels(dual)

    def certify_lanes(
        X: Array,
        by_row: Array,
        by_column: Array,
        shape: float,
        lasso: bool,
        in_use: Array,
        columns: Array,
        theta: Array,
        gradient: Array,
        sums: Array,
        scratch: Array,
    ) -> None:
        """Fills `gradient` and `sums` for θ on `columns`, whose part of X is `in_use`."""
        n, along_rows = len(X), X.strides[1] < X.strides[0]
        u, curvatures, raw = scratch[:, :n], scratch[:, n : 2 * n], scratch[:, 2 * n + WIDTH :]
        for lane in range(0, len(theta), WIDTH):
            own, own_gradient = sums[lane : lane + WIDTH], gradient[lane : lane + WIDTH]
            constant = _to_raw(theta[lane : lane + WIDTH], columns, by_column, raw, own)
            for i in range(n):
                store(u, i, 0, constant + by_row[OFFSET, i])
            accumulate(in_use, raw, u, _ALONG if along_rows else _DOWN, False)

            losses = held_out = residual_sum = curvature_sum = zero(u)
            place = SUMS
            for i in range(n):
                weight, eta = by_row[WEIGHT, i], load(u, i, 0)
                loss, residual, curvature = terms(by_row[Y, i], eta, shape)
                if weight > 0:
                    residual, curvature = residual * weight, (zero(u) + curvature) * weight
                    store(curvatures, i, 0, curvature)
                    store(u, i, 0, residual)
                    losses += loss * weight
                    residual_sum, curvature_sum = residual_sum + residual, curvature_sum + curvature
                elif by_row[HELD_OUT, i] > 0:
                    store(own, place, 0, eta)
                    held_out, place = held_out + loss * by_row[HELD_OUT, i], place + 1

            # The intercept's scale is 1, or 0 if there is none.
            step, total = residual_sum / curvature_sum * by_column[SCALE, -1], zero(u)
            for i in range(n):
                projected = (
                    load(u, i, 0) - step * load(curvatures, i, 0) if by_row[WEIGHT, i] > 0 else zero(u)
                )
                store(u, i, 0, projected)
                total += projected
            accumulate(X.T, u, own_gradient, _DOWN if along_rows else _ALONG, False)

            shrink, conjugate = _to_dual_set(own_gradient, total, by_column, load(own, LAM, 0), lasso)
            bound = 0.0 - conjugate
            for i in range(n):
                weight, point = by_row[WEIGHT, i], load(u, i, 0) * shrink
                if weight > 0:
                    bound += (
                        dual(by_row[Y, i], point * (1 / weight), shape) * weight - point * by_row[OFFSET, i]
                    )
            store(own, LOSS, 0, losses)
            store(own, BOUND, 0, bound)
            store(own, HELD_OUT_LOSS, 0, held_out)

    matrix = any_array(float, 2)
    given = matrix, matrix, matrix, types.float64, types.boolean, matrix, any_array(np.intp, 1)
    return kernel(certify_lanes, types.void(*given, matrix, matrix, matrix, matrix))
