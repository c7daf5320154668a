"""The predictor-corrector's loop: one `lam` at a time, in a single call that holds no lock.

Each step minimises the penalty plus the model of `quadratic_model`. A value's first step takes (θ̄, g)
from the parabola through the last three values', which costs no pass over the rows and foresees the
columns that enter. One pass and one more step then usually finish it. H is made afresh once the
passes that its age has cost would have paid for that. Nothing is proved here: the caller certifies.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from shrinkage.arrays import Array
from shrinkage.kernels import quadratic_model as model
from shrinkage.kernels.jit import index, inlined, inner, kernel
from shrinkage.kernels.lanes import WIDTH, load, store, zero
from shrinkage.kernels.one_problem import add_times, add_transposed
from shrinkage.kernels.quadratic_model import (
    BEFORE,
    BEST,
    GRADIENT,
    L1,
    L2,
    LAST,
    OLDEST,
    POINT,
    SOLUTION,
    InnerSolver,
    Workspace,
)
from shrinkage.kernels.rowwise import callable_in_kernels
from shrinkage.kernels.sparse_loops import total_of

_MOST_PASSES = 40
# A step is taken to leave at least this share of its error, and this factor more with each step that
# goes unmeasured. With these, about one path in five has a value that fails its certificate.
_BEST_CONTRACTION, _AGEING = 0.2, 1.15
# A value needs no pass if its first step is expected within this share of the goal, and is no
# further than this in log lam from the last value that had one.
_SURE, _LONGEST_GUESS = 0.05, 0.4
# Tiles whose float32 sums are kept before they join the float64 total.
_SUMMED_TILES = 64


class Buffers(NamedTuple):
    """`Workspace.rows` as lanes; and for a pass, the columns in use and θ in float32."""

    lanes: Array
    used: Array
    theta: Array


@inner
def _penalty(vectors: Array, row: int, lam: float) -> float:
    total = 0.0
    for j in range(index(vectors.shape[1])):
        theta = vectors[row, j]
        total += vectors[L1, j] * abs(theta) + 0.5 * vectors[L2, j] * theta * theta
    return lam * total


@inner
def _estimate_gap(vectors: Array, state: Any, lam: float) -> tuple:
    """Estimates the gap at POINT, in two terms: one linear in the gradient's error, and one quadratic."""
    worst = paired = squares = free = size = 0.0
    for j in range(index(vectors.shape[1])):
        theta, threshold = vectors[POINT, j], lam * vectors[L1, j]
        descent = vectors[GRADIENT, j] - lam * vectors[L2, j] * theta
        error = (
            max(abs(descent) - threshold, 0.0)
            if theta == 0.0
            else abs(descent - (threshold if theta > 0.0 else -threshold))
        )
        relative = error * vectors[model.INVERSE_WEIGHT, j]
        worst, squares, paired = max(worst, relative), squares + error * relative, paired + error * abs(theta)
        free, size = free + error * error * (vectors[L2, j] == 0.0), size + threshold * abs(theta)
    if state.lasso:
        return worst / lam * size + paired, 2 * (worst / lam) ** 2 * state.loss
    return 0.0, (squares / lam + free / state.total_curvature) / 2


@inner
def _extrapolate(vectors: Array, state: Any, stride: float) -> float:
    """POINT and GRADIENT a `stride` further in log lam; the last ones, if that is too far to say.

    Returns what the error of a parabola is proportional to, or NaN if it used none.
    """
    near, far, slope, quadratic_term = state.last_stride, state.stride_before, 0.0, 0.0
    if stride < min(3.5 * near, 0.7):
        slope = stride / near
        if stride < 3.5 * min(near, far):
            quadratic_term = stride * (stride + near) / (near + far)
    for row in range(2):
        for j in range(index(vectors.shape[1])):
            last, before = vectors[LAST + row, j], vectors[BEFORE + row, j]
            point = last + slope * (last - before)
            if quadratic_term:
                point += quadratic_term * ((last - before) / near - (before - vectors[OLDEST + row, j]) / far)
            vectors[POINT + row, j] = point
    return stride * (stride + near) * (stride + near + far) if quadratic_term else np.nan


@inner
def _copy_pair(vectors: Array, source: int, target: int) -> None:
    for row in range(2):
        for j in range(index(vectors.shape[1])):
            vectors[target + row, j] = vectors[source + row, j]


@inner
def _begin_pass(work: Workspace, used: Array, theta: Array) -> int:
    """Moves to SOLUTION, and lists its columns in use."""
    vectors, rows, sums = work.vectors, work.rows, work.sums
    count = 0
    for j in range(vectors.shape[1]):
        vectors[POINT, j] = theta[j] = vectors[SOLUTION, j]
        vectors[GRADIENT, j], used[count] = 0.0, j
        count += theta[j] != 0.0
        store(sums, j, 0, zero(sums))
    for i in range(index(rows.shape[1])):
        rows[model.ETA, i] = rows[model.OFFSET, i]
    return count


@inner
def _add_up(sums: Array, gradient: Array) -> None:
    for j in range(len(gradient)):
        total = 0.0
        for lane in range(WIDTH):
            total += sums[j, lane]
        gradient[j] += total
        store(sums, j, 0, zero(sums))


@inlined
def _review(work: Workspace, lam: float, passes: int, before: float) -> tuple:
    """Whether one more step will finish, whether it needs a fresh H, and the size of the error."""
    state = work.states[0]
    linear, quadratic = _estimate_gap(work.vectors, state, lam)
    # The contraction is taken to worsen until it is measured again.
    if not passes:
        state.linear, state.quadratic = linear, quadratic
    else:
        state.contraction = max(2 * np.sqrt(quadratic / before), _BEST_CONTRACTION)
        state.stale_cost += state.pass_time / 2 + state.in_use**2 / 4
    contraction = state.contraction = min(state.contraction * _AGEING, 1.0)
    renewal = state.in_use**2 * state.pair_time + model.factor_time(state.in_use)
    afresh = state.stale_cost >= renewal or (passes > 2 and quadratic > before)
    return contraction * (linear + contraction * quadratic) <= state.goal, afresh, quadratic


@cache
def compiled_loop(terms: Callable[..., Any]) -> Any:
    callable_in_kernels(terms)

    def continue_path(
        Z: tuple, work: Workspace, solver: InnerSolver, buffers: Buffers, lams: Array, out: Array
    ) -> int:
        """Fills `out` with θ for each value, going on from the last call. Returns how many it finished."""
        vectors, rows, state, sums = work.vectors, work.rows, work.states[0], work.sums
        lanes, used, theta = buffers
        m, length = vectors.shape[1], rows.shape[1] // WIDTH
        one = m // m  # Numba compiles a function again for each constant that it is given.
        for i in range(len(lams)):
            lam, best, error, reach, stride, passes = lams[i], np.inf, np.inf, np.nan, 0.0, one - one
            stepping, finishing, afresh = state.last_lam > 0, False, False
            if stepping:
                stride = np.log(state.last_lam / lam)
                reach = _extrapolate(vectors, state, stride)
                best = state.loss + _penalty(vectors, BEST * one, lam)
                growth = reach / state.reach
                expected = growth * (state.linear + growth * state.quadratic)
                finishing = expected < _SURE * state.goal and stride < _LONGEST_GUESS
            for _ in range(_MOST_PASSES):
                if stepping and model.step(Z, work, solver, lam, afresh) and finishing:
                    break
                count = _begin_pass(work, used, theta)
                for first in range(0, length // 4, state.run):
                    last = min(first + state.run, length // 4)
                    add_times(Z, first, last, used[:count], theta, rows[model.ETA], lanes)
                    for t in range(4 * first, 4 * last):
                        y = load(lanes, model.Y * length + t, 0)
                        weight = load(lanes, model.WEIGHT * length + t, 0)
                        loss, residual, curvature = terms(y, load(lanes, t, 0), state.shape)
                        store(lanes, t, 0, residual * weight)
                        store(lanes, model.LOSSES * length + t, 0, loss * weight)
                        store(lanes, model.CURVATURE * length + t, 0, (zero(lanes) + curvature) * weight)
                    add_transposed(Z, first, last, rows[model.ETA], lanes, sums)
                    if last % _SUMMED_TILES < state.run or last == length // 4:
                        _add_up(sums, vectors[GRADIENT])
                summed = total_of(rows[model.LOSSES])
                value = summed + _penalty(vectors, POINT * one, lam)
                stepping = value <= best + state.noise
                if not stepping:
                    for j in range(m):
                        vectors[SOLUTION, j] = (vectors[POINT, j] + vectors[BEST, j]) / 2
                    state.stale_cost = np.inf
                    continue
                best, state.loss, state.total_curvature = value, summed, total_of(rows[model.CURVATURE])
                if passes:
                    model.update_hessian(work, solver)
                _copy_pair(vectors, POINT * one, BEST * one)
                finishing, afresh, error = _review(work, lam, passes, error)
                passes += 1
            else:
                return i
            for j in range(m):
                out[i, j] = vectors[SOLUTION, j]
            if passes:
                _copy_pair(vectors, BEFORE * one, OLDEST * one)
                _copy_pair(vectors, LAST * one, BEFORE * one)
                _copy_pair(vectors, POINT * one, LAST * one)
                state.stride_before, state.last_stride = state.last_stride, stride
                state.last_lam, state.reach = lam, reach
        return len(lams)

    return kernel(continue_path)
