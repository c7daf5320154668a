"""Coordinate descent on a weighted least-squares model of the loss, for many problems at once.

The model of a step δ is −gᵀδ + Σ v_i (x_i·δ + t)²/2 + Σ l1_j |θ_j| + l2_j θ_j²/2. The intercept's
step t is kept at its optimum, which centres every column without making it dense.
"""

from typing import NamedTuple

import numpy as np

from shrinkage.arrays import Array
from shrinkage.elementwise import maximum, minimum
from shrinkage.kernels.jit import index, kernel
from shrinkage.kernels.lanes import any_nonzero, load, store, zero


class Columns(NamedTuple):
    """Column j has values[starts[j]:starts[j + 1]], in the rows from rows[row_starts[j]] on."""

    starts: Array
    row_starts: Array
    rows: Array
    values: Array

    @classmethod
    def of_dense(cls, Z: Array) -> "Columns":
        starts = np.arange(Z.shape[1] + 1) * len(Z)
        return cls(starts, np.zeros_like(starts), np.arange(len(Z), dtype=np.uint32), Z.ravel("F"))


# Each step goes this much further than its own minimum, which saves a third of the sweeps on text.
OVERSHOOT = 1.3
# The rows of a sweep's `state`.
SHIFT, INVERSE_TOTAL, LAM, MOVED = range(4)


@kernel
def weighted_sums(columns: tuple, v: Array, state: Array, sums: Array, curvature: Array) -> None:
    """For each column, Σ v·x, and the model's curvature along it while the intercept follows."""
    starts, row_starts, rows, values = columns
    for j in range(len(starts) - 1):
        total, squares = zero(v), zero(v)
        at, row_at = index(starts[j]), index(row_starts[j])
        for k in range(index(starts[j + 1] - starts[j])):
            term = load(v, rows[row_at + k], 0) * values[at + k]
            total += term
            squares += term * values[at + k]
        store(sums, j, 0, total)
        # The floors keep rounding, and lanes that hold no problem, from dividing by zero.
        centred = squares - total * total * load(state, INVERSE_TOTAL, 0)
        store(curvature, j, 0, maximum(maximum(centred, squares * 1e-5), 1e-30) * (1 / OVERSHOOT))


@kernel
def sweep(columns: tuple, visit: Array, model: tuple, theta: Array, u: Array, state: Array) -> None:
    """Updates each visited θ_j once, keeping u = v·(Xδ). Records the largest change of a gradient."""
    starts, row_starts, rows, values = columns
    v, gradient, sums, curvature, l1, l2, lower, upper = model
    shift, inverse_total, lam = load(state, SHIFT, 0), load(state, INVERSE_TOTAL, 0), load(state, LAM, 0)
    nothing = moved = zero(u)
    for j in visit:
        at, row_at, count = index(starts[j]), index(row_starts[j]), index(starts[j + 1] - starts[j])
        # Two running sums, because one would wait on its own last addition.
        even, odd = load(sums, j, 0) * shift, nothing
        for k in range(index(0), count & ~index(1), index(2)):
            even += load(u, rows[row_at + k], 0) * values[at + k]
            odd += load(u, rows[row_at + k + index(1)], 0) * values[at + k + index(1)]
        if count & index(1):
            even += load(u, rows[row_at + count - index(1)], 0) * values[at + count - index(1)]
        old, q, threshold = load(theta, j, 0), load(curvature, j, 0), lam * l1[j]
        z = old * q + load(gradient, j, 0) - (even + odd)
        new = (z - maximum(minimum(z, threshold), nothing - threshold)) / (q + lam * l2[j])
        new = maximum(minimum(new, upper[j]), lower[j])
        step = new - old
        if any_nonzero(step):
            store(theta, j, 0, new)
            shift -= step * load(sums, j, 0) * inverse_total
            moved = maximum(moved, maximum(step, nothing - step) * q)
            for k in range(count):
                i = rows[row_at + k]
                store(u, i, 0, load(u, i, 0) + load(v, i, 0) * (step * values[at + k]))
    store(state, SHIFT, 0, shift)
    store(state, MOVED, 0, moved)


@kernel
def before_class(parts: tuple, v: Array, u: Array, total: Array) -> None:
    """Sets u to a class's v·Δη less the effect of the others, w·μ·Σ μ_k·Δη_k, and total[0] to its sum."""
    share, step, mean_step, weights, before = parts
    summed = zero(u)
    for i in range(len(u)):
        mean, own = load(share, i, 0), load(step, i, 0)
        value = load(v, i, 0) * own - mean * weights[i] * (load(mean_step, i, 0) - mean * own)
        store(u, i, 0, value)
        store(before, i, 0, value)
        summed += value
    store(total, 0, 0, summed)


@kernel
def after_class(parts: tuple, v: Array, u: Array, state: Array) -> None:
    """Adds what a sweep did to the class's Δη, and to Σ μ_k·Δη_k."""
    share, step, mean_step, _, before = parts
    for i in range(len(u)):
        change = (load(u, i, 0) - load(before, i, 0)) / maximum(load(v, i, 0), 1e-35) + load(state, SHIFT, 0)
        store(step, i, 0, load(step, i, 0) + change)
        store(mean_step, i, 0, load(mean_step, i, 0) + load(share, i, 0) * change)
