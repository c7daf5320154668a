"""A family's formulas, compiled into loops over the rows of packed arrays."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numba import types
from numba.extending import register_jitable

from shrinkage.arrays import Array
from shrinkage.kernels import transcendental  # noqa: F401  Gives lanes their exp and log.
from shrinkage.kernels.jit import any_array, kernel
from shrinkage.kernels.lanes import RUN, WIDTH, load, store, zero
from shrinkage.kernels.packing import is_packed, zeros

# Below this many entries NumPy is quick enough to spare a compilation.
_FEW = 1 << 15

callable_in_kernels = cache(register_jitable)


@cache
def evaluator(terms: Callable[..., Any], dtype: Any) -> Any:
    """Turns η into w·residual and fills `second` with w·curvature; `sums` gets Σ w·loss and their sums."""
    callable_in_kernels(terms)

    def evaluate(
        eta: Array, y: Array, weights: Array, offset: Array, shape: float, second: Array, sums: Array
    ) -> None:
        for start in range(0, len(y), RUN):
            for lane in range(0, len(eta), WIDTH):
                losses = residuals = curvatures = zero(eta)
                for i in range(start, min(start + RUN, len(y))):
                    loss, residual, curvature = terms(y[i], load(eta, i, lane) + offset[i], shape)
                    residual, curvature = residual * weights[i], (zero(eta) + curvature) * weights[i]
                    store(second, i, lane, curvature)
                    store(eta, i, lane, residual)
                    losses, residuals, curvatures = (
                        losses + loss * weights[i],
                        residuals + residual,
                        curvatures + curvature,
                    )
                store(sums, 0, lane, load(sums, 0, lane) + losses)
                store(sums, 1, lane, load(sums, 1, lane) + residuals)
                store(sums, 2, lane, load(sums, 2, lane) + curvatures)

    lanes, rows = any_array(dtype, 2), any_array(dtype, 1)
    return kernel(evaluate, types.void(lanes, rows, rows, rows, types.float64, lanes, lanes))


def _combine(values: Array, other: Array, factors: Array) -> None:
    for lane in range(0, len(values), WIDTH):
        factor, constant = load(factors, 0, lane), load(factors, 1, lane)
        for i in range(values.shape[1]):
            store(values, i, lane, load(values, i, lane) + load(other, i, lane) * factor + constant)


@cache
def _combiner(dtype: Any) -> Any:
    return kernel(_combine, types.void(*[any_array(dtype, 2)] * 3))


def add(values: Array, factor: Array, other: Array | None = None) -> None:
    """values += factor·other, with a factor for each problem. Without `other`, values += factor."""
    if values.size < _FEW or not is_packed(values):
        values += factor[:, None] if other is None else other * factor[:, None]
        return
    factors = zeros(len(values), 2, values.dtype)
    factors[:, int(other is None)] = factor
    _combiner(values.dtype)(values, values if other is None else other, factors)


def _add_up(values: Array, out: Array) -> None:
    for start in range(0, values.shape[1], RUN):
        for lane in range(0, len(values), WIDTH):
            part = zero(values)
            for i in range(start, min(start + RUN, values.shape[1])):
                part += load(values, i, lane)
            store(out, 0, lane, load(out, 0, lane) + part)


@cache
def _adder(dtype: Any) -> Any:
    return kernel(_add_up, types.void(*[any_array(dtype, 2)] * 2))


def totals(values: Array) -> Array:
    """The sum over rows, for each problem."""
    if not is_packed(values):
        return values.sum(1)
    if values.size < _FEW:
        return values @ np.ones(values.shape[1], values.dtype)
    out = zeros(len(values), 1, values.dtype)
    _adder(values.dtype)(values, out)
    return out[:, 0].copy()


@cache
def dual_sum(dual: Callable[..., Any]) -> Any:
    """Σ w·dual(y, shrink·u/w), written over `shrink`."""
    callable_in_kernels(dual)

    def total(u: Array, y: Array, weights: Array, shape: float, shrink: Array) -> None:
        for lane in range(0, len(u), WIDTH):
            factor, values = load(shrink, 0, lane), zero(u)
            for i in range(len(y)):
                values += dual(y[i], load(u, i, lane) * factor * (1 / weights[i]), shape) * weights[i]
            store(shrink, 0, lane, values)

    lanes, rows = any_array(float, 2), any_array(float, 1)
    return kernel(total, types.void(lanes, rows, rows, types.float64, lanes))
