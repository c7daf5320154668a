"""The certificate of an elastic net on a small dense matrix, in one call that holds no lock.

The formulas are those of `problem.certificate`. It takes sixteen values at a time, so that their residuals
stay in the cache from the first pass to the last. X is read in place, and z_j = (x_j − centre_j)·scale_j.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numba import types

from shrinkage.arrays import Array
from shrinkage.elementwise import maximum
from shrinkage.kernels import rowwise
from shrinkage.kernels.jit import any_array, inner, kernel
from shrinkage.kernels.lanes import WIDTH, load, store, zero

# The entries of `sums` for each value. LAM is given, and the first three are `rowwise.evaluator`'s.
LOSS, RESIDUALS, CURVATURES, LAM, PENALTY, BOUND, SUMS = range(7)
# The rows of `by_column`. INVERSE is 1/l1 for the lasso, or else 1/l2, and 0 for the intercept.
CENTRE, SCALE, L1, L2, INVERSE = range(5)
# The terms of a product that are added up in one run along a matrix's rows, and down its columns.
_ALONG, _DOWN = 256, 24


@inner
def _size(value: Any) -> Any:
    return maximum(value, 0.0 - value)


@inner
def _clear(values: Array) -> None:
    for i in range(values.shape[1]):
        store(values, i, 0, zero(values))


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
    evaluate, dual_sum = rowwise.evaluator(terms, np.dtype(float)), rowwise.dual_sum(dual)

    def certify_lanes(
        X: Array,
        rows: Array,
        by_column: Array,
        lasso: bool,
        y: Array,
        weights: Array,
        offset: Array,
        shape: float,
        on_all: Array,
        u: Array,
        curvature: Array,
        raw: Array,
        in_use: Array,
        columns: Array,
        theta: Array,
        gradient: Array,
        sums: Array,
    ) -> None:
        """Fills `gradient` and `sums` for θ on `columns`, whose part of X is `in_use`.

        `on_all`, `u`, `curvature` and `raw` are scratch, for all of X's rows, for `rows` and for columns.
        """
        by_rows = X.strides[1] < X.strides[0]
        for lane in range(0, len(theta), WIDTH):
            own, own_gradient = sums[lane : lane + WIDTH], gradient[lane : lane + WIDTH]
            constant = _to_raw(theta[lane : lane + WIDTH], columns, by_column, raw, own)
            _clear(on_all)
            accumulate(in_use, raw, on_all, _ALONG if by_rows else _DOWN, False)
            for i in range(len(rows)):
                store(u, i, 0, load(on_all, rows[i], 0) + constant)
            evaluate(u, y, weights, offset, shape, curvature, own)

            # The intercept's scale is 1, or 0 if there is none.
            step = load(own, RESIDUALS, 0) / load(own, CURVATURES, 0) * by_column[SCALE, -1]
            total = with_offset = zero(u)
            _clear(on_all)
            for i in range(len(rows)):
                projected = load(u, i, 0) - step * load(curvature, i, 0)
                store(u, i, 0, projected)
                store(on_all, rows[i], 0, projected)
                total, with_offset = total + projected, with_offset + projected * offset[i]
            accumulate(X.T, on_all, own_gradient, _DOWN if by_rows else _ALONG, False)

            shrink, conjugate = _to_dual_set(own_gradient, total, by_column, load(own, LAM, 0), lasso)
            store(own, BOUND, 0, shrink)
            dual_sum(u, y, weights, shape, own[:, BOUND:])
            store(own, BOUND, 0, load(own, BOUND, 0) - shrink * with_offset - conjugate)

    matrix, vector, indices = any_array(float, 2), any_array(float, 1), any_array(np.intp, 1)
    problem = matrix, indices, matrix, types.boolean, vector, vector, vector, types.float64
    return kernel(certify_lanes, types.void(*problem, *[matrix] * 5, indices, *[matrix] * 3))
