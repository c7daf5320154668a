"""Extends a move of `sparse_model` to the model's minimum over the span of that move and the last few.

This does for sweeps what conjugate gradients do for gradient descent, and takes no pass over the columns,
since each move is remembered with its change in η. So the moves also stay useful when v or `lam` changes.
Signs are held fixed: a column at zero is taken out of every move, and one that reaches zero stays there.
"""

from typing import Any, NamedTuple

import numpy as np

from shrinkage.arrays import Array
from shrinkage.kernels.jit import index, inlined, inner
from shrinkage.kernels.sparse_model import CURVATURE, EXCESS, START, STEP, Model, add_column

# The moves in the span. On text, two take half as many sweeps again.
MEMORY = 4
# The rows of `Span.rows` after the moves': the residual that the model has left, and the direction.
_LEFT, _DIRECTION, ROWS = range(MEMORY, MEMORY + 3)
# Each move's part in the intercept, its Σ v·Δ² when it was made, and its share in the direction.
MOVE = np.dtype([(name, np.float64) for name in ("bias", "size", "share")])

# Moves are rounded to float32, and the loss falls along that error though no θ leads there. So each one's
# curvature is raised by the first share of itself, and by the second share of Σ EXCESS²/v over √rows.
_DEPENDENT, _ROUNDING = 1e-4, 1e-6
# Columns that reach zero within this factor of each other are stopped together.
_TOGETHER = 1.1


class Span(NamedTuple):
    """The moves, in the model's `columns` and in the `rows` of η. `system` is their normal equations."""

    moves: Array
    columns: Array
    rows: Array
    system: Array


@inner
def forget(X: tuple, model: Model, span: Span, at: int) -> None:
    """Takes a column out of the moves."""
    for k in range(MEMORY):
        if span.columns[at, k] != 0.0:
            add_column(span.rows[k], X, model.columns[at], -span.columns[at, k])
            span.columns[at, k] = 0.0


@inner
def forget_all(model: Model, span: Span) -> None:
    for k in range(MEMORY):
        span.moves[k].bias = 0.0
        for at in range(model.states[0].size):
            span.columns[at, k] = 0.0
        for i in range(span.rows.shape[1]):
            span.rows[k, i] = 0.0


@inner
def _remember_rows(model: Model, span: Span, newest: int) -> None:
    """Keeps the change in η so far as the `newest` move."""
    step, v, past, size = model.rows[STEP], model.rows[CURVATURE], span.rows[newest], 0.0
    for i in range(index(len(past))):
        past[i] = step[i]
        size += v[i] * step[i] * step[i]
    span.moves[newest].bias, span.moves[newest].size = model.states[0].bias_move, size


@inner
def _slope(c: Any, lam: float) -> float:
    """Minus the gradient of the penalty, and of the loss at the anchor."""
    return c.gradient - lam * (np.copysign(c.l1, c.theta) + c.l2 * c.theta)


@inner
def _dot(a: Array, b: Array) -> float:
    total = 0.0
    for i in range(index(len(a))):
        total += a[i] * b[i]
    return total


@inner
def _set_equations(X: tuple, model: Model, span: Span, newest: int) -> None:
    """Fills the upper triangle of `system` with the moves' Hessian, and its last column with their slopes."""
    lam, system, parts = model.states[0].lam, span.system, span.columns
    for a in range(MEMORY):
        for b in range(MEMORY + 1):
            system[a, b] = 0.0
    for at in range(model.states[0].size):
        c, moved = model.columns[at], 0.0
        parts[at, newest] = c.theta - c.origin
        slope, ridge = _slope(c, lam) * (c.theta != 0.0), lam * c.l2
        for a in range(MEMORY):
            system[a, MEMORY] += slope * parts[at, a]
            moved += abs(parts[at, a])
        if (c.theta == 0.0) & (moved != 0.0):
            forget(X, model, span, at)
        for a in range(MEMORY if ridge else 0):
            for b in range(a, MEMORY):
                system[a, b] += ridge * parts[at, a] * parts[at, b]

    v, left, weighted = model.rows[CURVATURE], span.rows[_LEFT], span.rows[_DIRECTION]
    for i in range(index(len(v))):
        left[i] = model.rows[EXCESS, i] - v[i] * model.rows[STEP, i]
    rounding = _ROUNDING * _dot(model.singles[START], model.singles[START]) / np.sqrt(len(v)) + 1e-300
    for a in range(MEMORY):
        for i in range(index(len(v))):
            weighted[i] = v[i] * span.rows[a, i]
        for b in range(a, MEMORY):
            system[a, b] += _dot(weighted, span.rows[b])
        system[a, MEMORY] += _dot(left, span.rows[a])
        system[a, a] += _DEPENDENT * max(system[a, a], span.moves[a].size) + rounding


@inner
def _solve(system: Array, moves: Array) -> float:
    """Sets each move's share by elimination. Returns the slope along them, which is also the curvature."""
    slope = 0.0
    for a in range(MEMORY):
        slope += system[a, MEMORY] ** 2 / system[a, a]
        for b in range(a + 1, MEMORY):
            for k in range(b, MEMORY + 1):
                system[b, k] -= system[a, b] / system[a, a] * system[a, k]
    for a in range(MEMORY - 1, -1, -1):
        moves[a].share = system[a, MEMORY] / system[a, a]
        for b in range(a):
            system[b, MEMORY] -= system[b, a] * moves[a].share
    return slope


@inlined
def _stop_at_zero(X: tuple, model: Model, span: Span, c: Any) -> tuple:
    """Moves a column to zero and out of the direction. Returns the changes in slope and in curvature."""
    (starts, rows, values), lam = X, model.states[0].lam
    step, v, left, line = model.rows[STEP], model.rows[CURVATURE], span.rows[_LEFT], span.rows[_DIRECTION]
    slope, curvature = -_slope(c, lam) * c.direction, -lam * c.l2 * c.direction**2
    for k in range(index(starts[c.column]), index(starts[c.column + 1])):
        i, z = rows[k], values[k] * c.scale
        slope, curvature = slope - left[i] * line[i], curvature - v[i] * line[i] * line[i]
        step[i] -= c.theta * z
        left[i] += v[i] * c.theta * z
        line[i] -= c.direction * z
        slope, curvature = slope + left[i] * line[i], curvature + v[i] * line[i] * line[i]
    c.theta = c.direction = 0.0
    return slope, curvature


@inner
def _search(X: tuple, model: Model, span: Span, slope: float) -> float:
    """Sets the columns' direction, and returns its best length up to 1, stopping each that reaches zero."""
    columns, crossing, count, first = model.columns, model.listed, 0, np.inf
    for at in range(model.states[0].size):
        c, direction = columns[at], 0.0
        for k in range(MEMORY):
            direction += span.moves[k].share * span.columns[at, k]
        c.direction = direction
        if c.theta * (c.theta + direction) < 0.0 and c.l1 > 0.0:
            crossing[count], count, first = at, count + 1, min(first, -c.theta / direction)
    length, curvature = 0.0, slope
    while True:
        best = min(max(slope / max(curvature, 1e-300), length), 1.0)
        if not best > first:
            return best
        limit, first, kept = _TOGETHER * first, np.inf, 0
        for place in crossing[:count]:
            reached = -columns[place].theta / columns[place].direction
            if reached <= limit:
                change = _stop_at_zero(X, model, span, columns[place])
                slope, curvature, length = slope + change[0], curvature + change[1], max(length, reached)
            else:
                crossing[kept], kept, first = place, kept + 1, min(first, reached)
        count = kept


@inlined
def extend(X: tuple, model: Model, span: Span, newest: int) -> None:
    """Extends the model's move, and remembers it in place of move `newest`."""
    state, moves, line = model.states[0], span.moves, span.rows[_DIRECTION]
    _remember_rows(model, span, newest)
    _set_equations(X, model, span, newest)
    slope = _solve(span.system, moves)
    if not 0.0 < slope < np.inf:
        return
    for i in range(index(len(line))):
        total = 0.0
        for k in range(MEMORY):
            total += moves[k].share * span.rows[k, i]
        line[i] = total
    length = _search(X, model, span, slope)
    for at in range(state.size):
        c = model.columns[at]
        c.theta += length * c.direction
        span.columns[at, newest] = c.theta - c.origin
    for i in range(index(len(line))):
        model.rows[STEP, i] += length * line[i]
    for k in range(MEMORY):
        state.bias_move += length * moves[k].share * moves[k].bias
    _remember_rows(model, span, newest)
