"""Coordinate descent on δᵀHδ/2 − gᵀδ + Σ l1_j |θ_j| + l2_j θ_j²/2, for a sparse H of categories' levels.

Within one category H is diagonal, so its levels can all be minimised out in closed form. A column that
they nearly add up to, such as the intercept or the department of some lecturers, is their `parent`. Moved
alone it would crawl, so it moves with the levels minimised out, and they follow.
"""

from typing import NamedTuple

import numpy as np

from shrinkage.arrays import Array
from shrinkage.kernels.jit import index, inner, kernel

# The rows of `vectors`. GRADIENT is g − Hδ, and errors in it are multiplied by INVERSE_WEIGHT to be compared.
THETA, GRADIENT, DIAGONAL, L1, L2, LOWER, UPPER, INVERSE_WEIGHT, VECTORS = range(9)
# An update is skipped, and a parent's search ends, under this share of the error that is allowed.
_NEGLIGIBLE = 0.3
# A parent's curvature is taken as at least this share of its diagonal: with every level in use it is zero.
_LEAST_CURVATURE = 1e-4
_MOST_TRIALS = 30


class SparseHessian(NamedTuple):
    """H without its diagonal, by rows. Row j's entries in group c are offsets[j, c]:offsets[j, c + 1].

    Group c has the columns from starts[c] up to starts[c + 1]. Each is a category, except the last.
    """

    starts: Array
    offsets: Array
    columns: Array
    values: Array


@kernel
def explained_squares(H: SparseHessian, diagonal: Array, out: Array) -> None:
    """out[j, c] is the part of column j's sum of squares that the levels of category c explain."""
    for j in range(len(out)):
        for group in range(out.shape[1]):
            total = 0.0
            for k in range(index(H.offsets[j, group]), index(H.offsets[j, group + 1])):
                total += H.values[k] ** 2 / diagonal[H.columns[k]]
            out[j, group] = total


@inner
def _minimiser(vectors: Array, j: int, gradient: float, lam: float) -> float:
    """The best θ_j alone, if its gradient were this."""
    z, threshold = vectors[THETA, j] * vectors[DIAGONAL, j] + gradient, lam * vectors[L1, j]
    free = (z - max(min(z, threshold), -threshold)) / (vectors[DIAGONAL, j] + lam * vectors[L2, j])
    return max(min(free, vectors[UPPER, j]), vectors[LOWER, j])


@inner
def _update(vectors: Array, j: int, lam: float) -> tuple:
    """The best θ_j alone, and the error of its gradient that moving there would remove."""
    new = _minimiser(vectors, j, vectors[GRADIENT, j], lam)
    curvature = vectors[DIAGONAL, j] + lam * vectors[L2, j]
    return new, abs(new - vectors[THETA, j]) * curvature * vectors[INVERSE_WEIGHT, j]


@kernel
def worst_error(vectors: Array, lam: float) -> float:
    worst = 0.0
    for j in range(vectors.shape[1]):
        worst = max(worst, _update(vectors, j, lam)[1])
    return worst


@inner
def _move(H: SparseHessian, vectors: Array, j: int, new: float) -> None:
    gradient, step = vectors[GRADIENT], new - vectors[THETA, j]
    vectors[THETA, j] = new
    gradient[j] -= step * vectors[DIAGONAL, j]
    for k in range(index(H.offsets[j, 0]), index(H.offsets[j, -1])):
        gradient[H.columns[k]] -= step * H.values[k]


@inner
def _parent_model(H: SparseHessian, vectors: Array, j: int, group: int, at: float, lam: float) -> tuple:
    """Minus the slope, and the curvature, where θ_j is `at` and the group's levels are at their best."""
    step, ridge = at - vectors[THETA, j], lam * vectors[L2, j]
    descent = vectors[GRADIENT, j] - step * vectors[DIAGONAL, j] - ridge * at
    curvature = vectors[DIAGONAL, j]
    for k in range(index(H.offsets[j, group]), index(H.offsets[j, group + 1])):
        level, value = np.intp(H.columns[k]), H.values[k]
        best = _minimiser(vectors, level, vectors[GRADIENT, level] - step * value, lam)
        descent -= value * (best - vectors[THETA, level])
        follows = (best != 0.0) & (best > vectors[LOWER, level]) & (best < vectors[UPPER, level])
        curvature -= follows * value * value / (vectors[DIAGONAL, level] + lam * vectors[L2, level])
    return descent, max(curvature, _LEAST_CURVATURE * vectors[DIAGONAL, j]) + ridge


@inner
def _move_parent(H: SparseHessian, vectors: Array, j: int, group: int, lam: float, enough: float) -> None:
    """Newton's method on θ_j, with bisection wherever it would leave what is known to hold the minimum."""
    low, high, threshold = -np.inf, np.inf, lam * vectors[L1, j]
    at = max(min(vectors[THETA, j], vectors[UPPER, j]), vectors[LOWER, j])
    for _ in range(_MOST_TRIALS):
        descent, curvature = _parent_model(H, vectors, j, group, at, lam)
        z = at * curvature + descent
        new = (z - max(min(z, threshold), -threshold)) / curvature
        new = max(min(new, vectors[UPPER, j]), vectors[LOWER, j])
        if not abs(new - at) * curvature * vectors[INVERSE_WEIGHT, j] > _NEGLIGIBLE * enough:
            break
        low, high = (at, high) if new > at else (low, at)
        at = new if low < new < high else (low + high) / 2
    if at != vectors[THETA, j]:
        _move(H, vectors, j, at)


@kernel
def sweep(H: SparseHessian, parents: Array, vectors: Array, lam: float, enough: float, most: int) -> int:
    """Sweeps until no error is above `enough`. Returns the number made, or `most` if those were too few.

    `parents` has the rows (group, column), sorted.
    """
    for done in range(most):
        if done and not worst_error(vectors, lam) > enough:
            return done
        # The errors of the levels that are skipped add up in their parents, so ever fewer may be.
        parent, skipped = 0, _NEGLIGIBLE * enough * 0.5**done
        for group in range(len(H.starts) - 1):
            while parent < len(parents) and parents[parent, 0] == group:
                _move_parent(H, vectors, parents[parent, 1], group, lam, enough)
                parent += 1
            for j in range(H.starts[group], H.starts[group + 1]):
                new, error = _update(vectors, j, lam)
                on_edge = new == 0.0 or new == vectors[LOWER, j] or new == vectors[UPPER, j]
                if error > skipped or (on_edge and new != vectors[THETA, j]):
                    _move(H, vectors, j, new)
    return most
