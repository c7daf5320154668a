"""Newton's method for an elastic net on sparse columns, in one compiled loop for each `lam`.

A value starts on the line through the last two solutions. Each step minimises the model of `sparse_model`,
only as far as that model can be trusted, on the columns in use or in violation. Until those look solved,
only the columns near their threshold are watched. Nothing is proved here: the caller certifies.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from shrinkage.arrays import Array
from shrinkage.kernels import sparse_model
from shrinkage.kernels.jit import index, inner, kernel
from shrinkage.kernels.lanes import WIDTH, load, store, zero
from shrinkage.kernels.rowwise import callable_in_kernels
from shrinkage.kernels.sparse_loops import VISIT, add_to, dot_with, total_of
from shrinkage.kernels.sparse_model import Model, error_of

# The rows of `vectors`, which has an entry for each column. LAST is the solution before the latest.
THETA, MOVE, LAST, GRADIENT, L1, L2, INVERSE_WEIGHT, SCALE, VECTORS = range(9)
# The rows of `rows`, which has an entry for each row of the data. STEP is MOVE's change in η, and
# STIFFNESS is the least curvature that the next model may give a row.
ETA, STEP, Y, WEIGHT, LOSSES, RESIDUAL, LAST_RESIDUAL, CURVATURE, STIFFNESS, ROWS = range(10)

# `bias` is the intercept of the uncentred columns. `error` is the worst gradient's, over its penalty.
# `stalls` counts the steps that failed to halve a small error. After `patience` of them it has `failed`.
STATE = np.dtype(
    [
        *[(name, np.intp) for name in ("watched", "steps", "stalls", "patience")],
        *[(name, np.bool_) for name in ("lasso", "quadratic", "intercept", "far", "failed")],
        *[(name, np.float64) for name in ("noise", "shape", "reach", "loss", "total_curvature")],
        *[(name, np.float64) for name in ("error", "mean_error")],
        *[(name, np.float64) for name in ("bias", "bias_move", "last_bias", "last_lam", "lam_before")],
    ],
    align=True,
)

# A goal that asks for one Newton step from a rough error, or for a few from a larger one.
ROUGH, _ROUGH_ERROR, _ROUGH_STEPS = np.inf, 20.0, 3
# An error of this many times the mean is an outlier.
_OUTLYING = 20.0
# A solution is exact at the first error, whose square is the objective's rounding. It is at the second if a
# step no longer halves it: what is left then lies along columns that are dependent to within rounding.
_EXACT_ERROR, _STALLED_ERROR = 1e-8, 1e-6
# Below this error Newton's method should converge quickly.
_NEAR = 0.02
# A gradient's rounding, as a share of the loss's `noise`.
_GRADIENT_NOISE = 0.01
_MOST_STEPS, _MOST_HALVINGS, _MOST_SWEEPS = 80, 25, 100
# A column is watched from this share of its threshold.
_WATCHED = 0.9
# A row that the model takes for flat can leap to the wrong side. So it keeps the first share of its last
# curvature, and far from the optimum has at least the second share of its residual.
_KEPT_CURVATURE, _RESIDUAL_CURVATURE = 0.5, 0.3
# A step aims this far under the goal, but cuts the error by no less than the next share, and no more than
# the model deserves: that is the root of the error times the last number, or float32's limit.
_AIM, _LEAST_CUT, _MODEL_ERROR, _FLOAT32_CUT = 0.35, 0.15, 0.3, 1e-4
_FIRST_CUT = 0.05


class Workspace(NamedTuple):
    """The loop's arrays. `lanes` is `rows` in rows of 16, and `roots` is √v in float32."""

    vectors: Array
    rows: Array
    lanes: Array
    roots: Array
    watched: Array
    states: Array


@inner
def _penalty(work: Workspace, lam: float, share: float) -> float:
    """The penalty after this share of the move."""
    vectors, total = work.vectors, 0.0
    for j in work.watched[: work.states[0].watched]:
        theta = vectors[THETA, j] + share * vectors[MOVE, j]
        total += vectors[L1, j] * abs(theta) + 0.5 * vectors[L2, j] * theta * theta
    return lam * total


@inner
def _begin_move(X: tuple, work: Workspace) -> None:
    """Fills STEP."""
    starts, rows, values = X
    vectors, step, state = work.vectors, work.rows[STEP], work.states[0]
    for i in range(index(len(step))):
        step[i] = state.bias_move
    for j in work.watched[: state.watched]:
        if vectors[MOVE, j] != 0.0:
            add_to(step, rows, values, starts[j], starts[j + 1], vectors[MOVE, j] * vectors[SCALE, j])


@inner
def _stiffen(rows: Array, share: float) -> None:
    """Gives each row at least the mean curvature that it met on a move that was too long."""
    for i in range(index(rows.shape[1])):
        met = abs(rows[RESIDUAL, i] - rows[LAST_RESIDUAL, i]) / (abs(share * rows[STEP, i]) + 1e-6)
        rows[STIFFNESS, i] = max(rows[STIFFNESS, i], met)


@inner
def _end_move(work: Workspace, share: float) -> None:
    """Takes this share of the move, and takes the intercept's next step out of the residual."""
    vectors, rows, state = work.vectors, work.rows, work.states[0]
    for j in work.watched[: state.watched]:
        vectors[THETA, j] += share * vectors[MOVE, j]
        vectors[MOVE, j] = 0.0
    state.bias += share * state.bias_move
    if not state.quadratic:
        floor = _RESIDUAL_CURVATURE * min(state.error, 1.0)
        for i in range(index(rows.shape[1])):
            rows[CURVATURE, i] = max(rows[CURVATURE, i], rows[STIFFNESS, i], floor * abs(rows[RESIDUAL, i]))
            rows[STIFFNESS, i], rows[LAST_RESIDUAL, i] = (
                _KEPT_CURVATURE * rows[CURVATURE, i],
                rows[RESIDUAL, i],
            )
    state.total_curvature = total_of(rows[CURVATURE])
    shift = state.bias_move = total_of(rows[RESIDUAL]) / state.total_curvature * state.intercept
    for i in range(index(rows.shape[1])):
        rows[ETA, i] += share * rows[STEP, i]
        rows[RESIDUAL, i] -= shift * rows[CURVATURE, i]


@inner
def _watch(work: Workspace, lam: float) -> None:
    """Lists the columns in use, now or for the last value, and those that would enter at this `lam`."""
    vectors, count = work.vectors, 0
    for j in range(vectors.shape[1]):
        work.watched[count] = j
        near = abs(vectors[GRADIENT, j]) >= lam * vectors[L1, j]
        count += (near | (vectors[THETA, j] != 0.0) | (vectors[LAST, j] != 0.0)) & (vectors[SCALE, j] != 0.0)
    work.states[0].watched = count


@inner
def _gradient(X: tuple, work: Workspace, watched: bool) -> None:
    """Renews the gradient of the watched columns, or of all the others."""
    starts, rows, values = X
    vectors, residual, count, passed = work.vectors, work.rows[RESIDUAL], work.states[0].watched, 0
    for t in range(count if watched else vectors.shape[1]):
        if not watched and passed < count and work.watched[passed] == t:
            passed += 1
            continue
        j = work.watched[t] if watched else t
        vectors[GRADIENT, j] = dot_with(residual, rows, values, starts[j], starts[j + 1]) * vectors[SCALE, j]


@inner
def _estimate_gap(work: Workspace, lam: float) -> float:
    """The certificate's gap to second order, if the watched columns were all. It also sets `error`."""
    vectors, state = work.vectors, work.states[0]
    worst = over = size = paired = squares = free = errors = count = 0.0
    for j in work.watched[: state.watched]:
        theta, threshold = vectors[THETA, j], lam * vectors[L1, j]
        descent = vectors[GRADIENT, j] - lam * vectors[L2, j] * theta
        error = max(error_of(theta, descent, threshold) - _GRADIENT_NOISE * state.noise, 0.0)
        weight = vectors[INVERSE_WEIGHT, j] / lam
        worst, over = max(worst, error * weight), max(over, (abs(descent) - threshold) * weight)
        size, paired = size + threshold * abs(theta), paired + descent * theta * (threshold > 0.0)
        squares, errors, count = (
            squares + error * error * weight,
            errors + error * weight,
            count + (error > 0),
        )
        free += error * error * (threshold == 0.0 and vectors[L2, j] == 0.0)
    # The intercept's own error counts too: the gradients above were taken as if it had moved.
    state.error, state.mean_error = max(worst, abs(state.bias_move)), errors / max(count, 1.0)
    unmet = state.bias_move**2 * state.total_curvature + free / state.total_curvature
    if not state.lasso:
        return (squares + unmet) / 2
    shrink = 1 / (1 + over)
    return size - shrink * paired + 2 * (1 - shrink) ** 2 * state.loss + unmet / 2


@inner
def _build_model(X: tuple, work: Workspace, model: Model, lam: float) -> int:
    """Copies the columns that may move, and returns their number."""
    starts, rows, values = X
    vectors, roots, state = work.vectors, work.roots, work.states[0]
    inverse_total = model.states[0].inverse_total = state.intercept / state.total_curvature
    for i in range(index(len(roots))):
        roots[i] = np.sqrt(work.rows[CURVATURE, i])
    count, size, movable = 0, index(0), max(1 - 2 * state.error, _WATCHED)
    for j in work.watched[: state.watched]:
        theta, threshold, scale = vectors[THETA, j], lam * vectors[L1, j], vectors[SCALE, j]
        if theta == 0.0 and abs(vectors[GRADIENT, j]) < movable * threshold:
            continue
        c, count = model.columns[count], count + 1
        c.column, c.theta, c.origin, c.gradient, c.start = j, theta, theta, vectors[GRADIENT, j], size
        c.threshold, c.ridge = threshold, lam * vectors[L2, j]
        total = squares = magnitude = 0.0
        for k in range(index(starts[j]), index(starts[j + 1])):
            root, z = roots[rows[k]], values[k] * scale
            model.rows[size], model.values[size] = rows[k], root * z
            size += index(root > 0.0)  # Rows outside the sample have no weight.
            total, squares = total + root * z * root, squares + (root * z) ** 2
            magnitude += abs(z) * (root > 0.0)
        c.stop, c.total, c.inverse_weight = size, total, vectors[INVERSE_WEIGHT, j] / lam
        # The first term keeps this column's move in η within about `reach`. The others cover rounding.
        error = error_of(theta, c.gradient - c.ridge * theta, threshold)
        c.damping = error * magnitude / max(c.stop - c.start, 1) / state.reach + 1e-6 * squares + 1e-30
        c.curvature = max(squares - total * total * inverse_total, 0.0) + c.damping
    return count


@inner
def _newton_move(X: tuple, work: Workspace, model: Model, lam: float, wanted: float) -> None:
    """Sets the move that cuts the error to the `wanted` share of itself, if the model is that good."""
    state, count = work.states[0], _build_model(X, work, model, lam)
    if not count:
        return
    trusted = min(_LEAST_CUT, _MODEL_ERROR * np.sqrt(state.error))
    if state.quadratic:  # The model is exact, but a value's first one often lacks a column.
        trusted = _FIRST_CUT * (state.steps == 1)
    # A few rows that have leapt can set the worst error, and must not excuse all the other columns.
    usual = min(state.error, _OUTLYING * state.mean_error)
    enough = max(state.error * min(wanted, 2 * _LEAST_CUT), usual * max(trusted, _FLOAT32_CUT))
    most_work = model.states[0].work + _MOST_SWEEPS * 2 * (model.columns[count - 1].stop + count * VISIT)
    sparse_model.minimise(model, count, state.error, enough, most_work)
    for c in model.columns[:count]:
        work.vectors[MOVE, c.column] = c.theta - c.origin
    state.bias_move += model.states[0].shift


@inner
def _begin_value(work: Workspace, lam: float) -> None:
    """Screens by the strong rule, and sets the move along the line through the last two solutions."""
    vectors, state = work.vectors, work.states[0]
    last, before, ahead = state.last_lam, state.lam_before, 0.0
    _watch(work, _WATCHED * lam - max(last - lam, 0.0))
    if before > last > lam:  # Least squares is linear in lam, and other losses nearer so in its logarithm.
        in_logs = np.log(last / lam) / np.log(before / last)
        ahead = min((last - lam) / (before - last) if state.quadratic else in_logs, 1.5)
    for j in work.watched[: state.watched]:
        theta = vectors[THETA, j]
        move = ahead * (theta - vectors[LAST, j])
        vectors[MOVE, j] = move if theta * (theta + move) > 0.0 or vectors[L1, j] == 0.0 else -theta
        vectors[LAST, j] = theta
    state.bias_move, state.last_bias = ahead * (state.bias - state.last_bias), state.bias
    state.lam_before, state.last_lam, state.steps, state.stalls = last, lam, 0, 0


@inner
def _review(X: tuple, work: Workspace, lam: float, goal: float) -> float:
    """The share of its error that θ may keep: 1 or more if it is solved, in all the columns."""
    state, share = work.states[0], 0.0
    before = state.error if state.steps else np.inf
    for watched in (True, False):
        _gradient(X, work, watched)
        _watch(work, _WATCHED * lam)
        share = goal / max(_estimate_gap(work, lam), 1e-300)
        stalled = before / 2 < state.error < _NEAR
        if not goal:
            share = (_STALLED_ERROR if stalled else _EXACT_ERROR) / state.error
        elif not state.lasso:  # The lasso's gap is linear in the gradient's error, and others' quadratic.
            share = np.sqrt(share)
        state.stalls += stalled and watched
        # After a long way, look for missed columns before the dear last digits, and not only after them.
        arrived, state.far = state.far and state.error < _NEAR, state.error > (_NEAR if state.far else 1.0)
        if not (share >= 1.0 or arrived):
            break
    return share


@cache
def compiled_loop(terms: Callable[..., Any]) -> Any:
    callable_in_kernels(terms)

    def solve(X: tuple, work: Workspace, model: Model, lam: float, goal: float, most_work: float) -> bool:
        """Moves THETA to the solution at `lam`. False if it paused at `most_work`, to be called again.

        `goal` is a gap, or ROUGH, or 0 for an exact solution.
        """
        lanes, state, length = work.lanes, work.states[0], work.rows.shape[1] // WIDTH
        if lam != state.last_lam:
            _begin_value(work, lam)
        while True:
            _begin_move(X, work)
            best, share = state.loss + _penalty(work, lam, 0.0), 1.0
            for halvings in range(_MOST_HALVINGS + 1):
                share = 0.5**halvings * (halvings < _MOST_HALVINGS)
                for t in range(length):
                    eta = load(lanes, ETA * length + t, 0) + load(lanes, STEP * length + t, 0) * share
                    weight = load(lanes, WEIGHT * length + t, 0)
                    loss, residual, curvature = terms(load(lanes, Y * length + t, 0), eta, state.shape)
                    store(lanes, LOSSES * length + t, 0, loss * weight)
                    store(lanes, RESIDUAL * length + t, 0, residual * weight)
                    store(lanes, CURVATURE * length + t, 0, (zero(lanes) + curvature) * weight)
                state.loss = total_of(work.rows[LOSSES])
                if state.loss + _penalty(work, lam, share) <= best + state.noise:
                    break
                _stiffen(work.rows, share)
            _end_move(work, share)
            if state.steps:
                state.reach = state.reach * (1.5 if share == 1 else max(share, 1e-3)) + 1e-3
                if goal == ROUGH and (state.error < _ROUGH_ERROR or state.steps > _ROUGH_STEPS):
                    return True
            kept = _review(X, work, lam, goal)
            if kept >= 1.0 and goal != ROUGH:
                return True
            state.steps += 1
            state.failed = state.steps > _MOST_STEPS or state.stalls > state.patience or not kept >= 0.0
            if state.failed:
                return True
            _newton_move(X, work, model, lam, _AIM * kept)
            if model.states[0].work > most_work:
                return False

    return kernel(solve)
