"""Norms of each group of columns, over every output, for each problem."""

from functools import cache
from typing import Any

import numpy as np
from numba import types

from shrinkage.arrays import Array
from shrinkage.kernels.group_sweep import BISECTIONS
from shrinkage.kernels.jit import any_array, index, inner, kernel

# A root k is sought between the least k that clips nothing, and this share of it.
_LEAST_SHARE = 1e-20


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
    """‖weights_g·values_g‖₂ of (..., outputs, columns). Group g is order[starts[g]:starts[g + 1]]."""
    stacked = values.reshape(-1, *values.shape[-2:])
    out = np.zeros((len(stacked), len(starts) - 1))
    _compiled(values.dtype)(stacked, weights, order, starts, out)
    return np.sqrt(out, out=out).reshape(*values.shape[:-2], len(starts) - 1)


@kernel
def _find_roots(
    values: Array, order: Array, starts: Array, weight: float, singles: Array, out: Array
) -> None:
    """Newton's method from 0, which rises to the root because the function is convex and falling."""
    for problem in range(len(values)):
        for g in range(len(singles)):
            lam = 0.0
            for _ in range(100):
                total = squares = 0.0
                for output in range(values.shape[1]):
                    for at in range(starts[g], starts[g + 1]):
                        over = max(abs(values[problem, output, order[at]]) - lam * singles[g], 0.0)
                        total, squares = total + over, squares + over * over
                if squares == 0.0:
                    break
                norm = np.sqrt(squares)
                step = (norm - lam * weight) / (singles[g] * total / norm + weight)
                lam += step
                if not step > 1e-15 * lam:
                    break
            out[problem, g] = lam


def dual_norms(values: Array, order: Array, starts: Array, weight: float, singles: Array) -> Array:
    """The sparse-group dual norm: the t at which ‖soft(values_g, t·singles_g)‖₂ = t·weight."""
    stacked = np.ascontiguousarray(values, np.float64).reshape(-1, *values.shape[-2:])
    out = np.empty((len(stacked), len(singles)))
    _find_roots(stacked, order, starts, float(weight), singles, out)
    return out.reshape(*values.shape[:-2], len(singles))


@inner
def _is_below_root(sizes: Array, reach: Array, group: Array, k: float, D: float, T: float) -> bool:
    squares = 0.0
    for output in range(len(sizes)):
        for j in group:
            squares += min(sizes[output, j], k * reach[output, j]) ** 2
    return np.sqrt(squares) * (1 - D / k) <= T


@kernel
def clip_at_roots(sizes: Array, reach: Array, order: Array, starts: Array, D: Array, T: Array) -> None:
    """Cuts `sizes` to k·reach, for each group's k just below the root of ‖the result‖·(1 − D/k) = T.

    `sizes` and the positive `reach` are (problems, outputs, columns), and D and T are (problems, groups).
    """
    for problem in range(len(sizes)):
        own, limits = sizes[problem], reach[problem]
        for g in range(len(starts) - 1):
            group, high = order[starts[g] : starts[g + 1]], 0.0
            for output in range(len(own)):
                for j in group:
                    high = max(high, own[output, j] / limits[output, j])
            if not high > 0.0 or _is_below_root(own, limits, group, high, D[problem, g], T[problem, g]):
                continue
            low = high * _LEAST_SHARE
            for _ in range(BISECTIONS):
                middle = np.sqrt(low) * np.sqrt(high)
                below = _is_below_root(own, limits, group, middle, D[problem, g], T[problem, g])
                low, high = (middle, high) if below else (low, middle)
            for output in range(len(own)):
                for j in group:
                    own[output, j] = min(own[output, j], low * limits[output, j])
