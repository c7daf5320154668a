"""Keeps the working set of `sparse_model`: the columns in use, and those about to enter.

A scan of all the columns lists those that are nearby, and only they are looked at until the next one.
"""

from typing import Any, NamedTuple

import numpy as np

from shrinkage.arrays import Array
from shrinkage.kernels.jit import index, inlined, inner
from shrinkage.kernels.sparse_loops import dot_with
from shrinkage.kernels.sparse_model import ANCHOR, PADDING, WEIGHT, Model
from shrinkage.kernels.sparse_span import MEMORY, Span, forget

# A column is nearby from this share of its threshold.
_NEARBY = 0.6


class Screen(NamedTuple):
    """For each column of X: its penalty, its `gradient` when last seen, and the `place` of its copy, or 0.

    The first nearby_count[0] of `nearby` are in use.
    """

    scale: Array
    l1: Array
    l2: Array
    inverse_weight: Array
    gradient: Array
    is_working: Array
    place: Array
    nearby: Array
    nearby_count: Array


@inner
def anchor_gradient(X: tuple, anchor: Array, j: int, scale: float) -> float:
    starts, rows, values = X
    return scale * dot_with(anchor, rows, values, starts[j], starts[j + 1])


@inlined
def _copy(X: tuple, model: Model, c: Any) -> None:
    """Copies a column to float32, without the rows that have no weight."""
    (starts, rows, values), (own_rows, _, plain), weights = X, model.entries, model.rows[WEIGHT]
    first, at, size = index(c.first), index(c.first), 0.0
    for k in range(index(starts[c.column]), index(starts[c.column + 1])):
        own_rows[at], plain[at], used = rows[k], values[k] * c.scale, weights[rows[k]] > 0.0
        at, size = at + index(used), size + abs(values[k]) * used
    c.unit = (at - first + 1e-30) / (size * c.scale + 1e-30)
    while (at - first) % index(PADDING):
        own_rows[at], plain[at], at = len(weights) - 1, 0.0, at + index(1)
    c.length, c.weighed = at - first, 0


@inner
def join(X: tuple, model: Model, span: Span, screen: Screen, j: int, theta: float) -> None:
    """Adds a column to the working set."""
    state = model.states[0]
    if not screen.place[j]:
        screen.place[j] = state.copied + PADDING
        state.copied += (X[0][j + 1] - X[0][j]) // PADDING * PADDING + PADDING
    c, screen.is_working[j] = model.columns[state.size], True
    c.column, c.first, c.scale, c.gradient = j, screen.place[j], screen.scale[j], screen.gradient[j]
    c.l1, c.l2, c.inverse_weight = screen.l1[j], screen.l2[j], screen.inverse_weight[j] / state.lam
    c.theta = c.origin = c.last = theta
    _copy(X, model, c)
    for k in range(MEMORY):
        span.columns[state.size, k] = 0.0
    state.size += 1


@inner
def wake_all(model: Model) -> None:
    """Has the next sweep visit the whole working set."""
    state = model.states[0]
    state.active = state.size
    for at in range(state.size):
        model.order[at] = at


@inner
def renew(X: tuple, model: Model, span: Span, screen: Screen, share: float) -> None:
    """Keeps the columns in use, and those nearby whose gradient is at least this `share` of its threshold."""
    state, columns, size = model.states[0], model.columns, 0
    level = share * state.lam
    for at in range(state.size):
        c = columns[at]
        if c.theta != 0.0 or c.origin != 0.0 or c.last != 0.0 or abs(c.gradient) >= level * c.l1:
            columns[size] = c
            for k in range(MEMORY):
                span.columns[size, k] = span.columns[at, k]
            size += 1
        else:
            screen.is_working[c.column], screen.gradient[c.column] = False, c.gradient
            forget(X, model, span, at)
    state.size = size
    for j in screen.nearby[: screen.nearby_count[0]]:
        if abs(screen.gradient[j]) >= level * screen.l1[j] and not screen.is_working[j]:
            join(X, model, span, screen, np.intp(j), 0.0)
    wake_all(model)


@inner
def scan(X: tuple, model: Model, screen: Screen, everything: bool) -> None:
    """Finds the gradient outside the working set: of the nearby columns, or of all, to list those afresh."""
    anchor, level, count = model.rows[ANCHOR], _NEARBY * model.states[0].lam, 0
    for at in range(len(screen.scale) if everything else screen.nearby_count[0]):
        j = at if everything else np.intp(screen.nearby[at])
        if not screen.is_working[j]:
            screen.gradient[j] = anchor_gradient(X, anchor, j, screen.scale[j])
        if everything:
            screen.nearby[count] = j
            near = screen.is_working[j] | (abs(screen.gradient[j]) >= level * screen.l1[j])
            count += near & (screen.scale[j] != 0.0)
    if everything:
        screen.nearby_count[0] = count
