"""Minimises Newton's model of a loss, plus an elastic net, on a working set of sparse columns.

The model of a step δ is −gᵀδ + ‖Aδ + t·√v‖²/2 + Σ damping_j·δ_j²/2, where A is the columns times the
root of each row's curvature v. The intercept's step t is kept at its optimum, which centres every column
without making it dense. A is in float32, since it only sets the direction of a step.

Sweeps of coordinate descent go in random order, without which words that all grow with a text's length
converge very slowly. What then holds them back is rare words that nearly depend on each other. Those are
cheap to read, so after each sweep conjugate gradients run on just the columns that were furthest off.
"""

from typing import Any, NamedTuple

import numpy as np

from shrinkage.arrays import Array
from shrinkage.kernels.jit import index, inner
from shrinkage.kernels.lanes import prefetch
from shrinkage.kernels.sparse_loops import VISIT, add_to, dot_with, prefetch_entries, shuffle

# One column of the working set. Its entries are start:stop of A. `total` is Σ v·z, `curvature` has the
# intercept following, and errors in its gradient are multiplied by `inverse_weight` to be compared.
COLUMN = np.dtype(
    [
        *[(name, np.intp) for name in ("column", "start", "stop")],
        *[(name, np.float64) for name in ("theta", "origin", "gradient", "total", "curvature", "damping")],
        *[(name, np.float64) for name in ("threshold", "ridge", "inverse_weight", "residual", "direction")],
    ],
    align=True,
)
_COLUMN_BYTES = COLUMN.itemsize
# `shift` is t, and `inverse_total` is 1/Σv, or 0 with no intercept. `work` counts the entries read.
STATE = np.dtype([(name, np.float64) for name in ("shift", "inverse_total", "work")], align=True)

# These were fitted on newsgroups and text messages. Half or twice any of the last five costs under a fifth.
# Each step goes this much further than its own minimum.
_OVERSHOOT = 1.4
# An error under this share of the goal is not worth a step.
_SETTLED = 0.1
# A column is unsettled above this share of the worst error, and twice that share at this length.
_UNSETTLED, _LONG = 0.3, 300
# Conjugate gradients stop at this share of the sweep's worst error, or after the work of this many sweeps.
_CONJUGATE_GOAL, _CONJUGATE_WORK = 0.1, 1.5


class Model(NamedTuple):
    """A's rows and values, u = Aδ, and scratch: `w` as long as u, and `order` as `columns`."""

    columns: Array
    rows: Array
    values: Array
    u: Array
    w: Array
    order: Array
    states: Array
    seed: Array


@inner
def error_of(theta: float, descent: float, threshold: float) -> float:
    """How far a gradient is from the conditions for an optimum."""
    if theta == 0.0:
        return max(abs(descent) - threshold, 0.0)
    return abs(descent - (threshold if theta > 0.0 else -threshold))


@inner
def _descent(rows: Array, values: Array, u: Array, shift: float, c: Any) -> float:
    """Minus the gradient of the model and of the L2 term."""
    product = dot_with(u, rows, values, c.start, c.stop) + c.total * shift
    return c.gradient - product - c.damping * (c.theta - c.origin) - c.ridge * c.theta


@inner
def _sweep(model: Model, count: int, settled: float, unsettled: float) -> tuple:
    """Updates each column once. Returns the worst error, and how many unsettled ones now begin `order`."""
    columns, rows, values, u, _, order, states, seed = model
    state, worst, listed = states[0], 0.0, 0
    shuffle(order, count, seed)
    for at in range(count):
        if at + 2 < count:
            prefetch(columns, _COLUMN_BYTES * np.intp(order[at + 2]))
            prefetch(columns, _COLUMN_BYTES * np.intp(order[at + 2]) + 64)
            prefetch_entries(rows, values, columns[order[at + 1]].start, columns[order[at + 1]].stop)
        c = columns[order[at]]
        descent, length = _descent(rows, values, u, state.shift, c), c.stop - c.start
        error = error_of(c.theta, descent, c.threshold) * c.inverse_weight
        state.work += length + VISIT
        if error > settled:
            curvature = (c.curvature + c.ridge) / _OVERSHOOT
            z = c.theta * curvature + descent
            new = (z - max(min(z, c.threshold), -c.threshold)) / curvature
            add_to(u, rows, values, c.start, c.stop, np.float32(new - c.theta))
            state.shift -= (new - c.theta) * c.total * state.inverse_total
            state.work += length + VISIT
            worst, c.theta = max(worst, error), new
            if error > unsettled * (1 + length / _LONG):
                order[at], order[listed] = order[listed], order[at]
                listed += 1
    return worst, listed


@inner
def _line_minimum(model: Model, count: int) -> tuple:
    """The best length of the direction, whose product is in w, and the intercept's move for each unit."""
    slope = curved = total = 0.0
    for at in range(count):
        c = model.columns[model.order[at]]
        slope, total = slope + c.residual * c.direction, total + c.total * c.direction
        curved += (c.damping + c.ridge) * c.direction * c.direction
    for i in range(index(len(model.w))):
        curved += np.float64(model.w[i]) * model.w[i]
    shift = -total * model.states[0].inverse_total
    curved += shift * total
    return slope / curved if curved > 0.0 else 0.0, shift


@inner
def _conjugate(model: Model, count: int, enough: float, most_work: float) -> None:
    """Conjugate gradients on the first `count` columns of `order`. One that reaches zero stays there."""
    columns, rows, values, u, w, order, states, _ = model
    state, size = states[0], np.inf
    for at in range(count):
        columns[order[at]].residual, columns[order[at]].direction = 0.0, 0.0
    while state.work < most_work:
        kept, worst, before, size, overlap = 0, 0.0, size, 0.0, 0.0
        for at in range(count):
            c = columns[order[at]]
            if c.theta != 0.0 or c.threshold == 0.0:
                residual = _descent(rows, values, u, state.shift, c) - np.copysign(c.threshold, c.theta)
                scaled = residual / (c.curvature + c.ridge)
                size, overlap = size + scaled * residual, overlap + scaled * c.residual
                c.residual, worst = residual, max(worst, abs(residual) * c.inverse_weight)
                order[kept], order[at], kept = order[at], order[kept], kept + 1
                state.work += 2 * (c.stop - c.start + VISIT)
        count = kept
        if not worst > enough:
            return
        # Polak and Ribière's rule, which restarts by itself when the columns change.
        memory = max(size - overlap, 0.0) / before
        for i in range(index(len(w))):
            w[i] = 0.0
        for at in range(count):
            c = columns[order[at]]
            c.direction = c.residual / (c.curvature + c.ridge) + memory * c.direction
            add_to(w, rows, values, c.start, c.stop, np.float32(c.direction))
        length, shift = _line_minimum(model, count)
        crossed = False
        for at in range(count if length > 0.0 else 0):  # One that would cross zero is slowed to end there.
            c = columns[order[at]]
            if c.threshold > 0.0 and c.theta * (c.theta + length * c.direction) < 0.0:
                add_to(w, rows, values, c.start, c.stop, np.float32(-c.theta / length - c.direction))
                c.direction, crossed = -c.theta / length, True
        if crossed:  # Up to twice the best length still goes downhill.
            best, shift = _line_minimum(model, count)
            length = length if length < 1.9 * best else best
        if not length > 0.0:
            return
        for at in range(count):
            c = columns[order[at]]
            new = c.theta + length * c.direction
            c.theta = 0.0 if abs(new) < 1e-12 * abs(c.theta) else new
        for i in range(index(len(w))):
            u[i] += np.float32(length) * w[i]
        state.shift += length * shift
        state.work += len(w) / 2


@inner
def minimise(model: Model, count: int, error: float, enough: float, most_work: float) -> None:
    """Moves the first `count` columns' θ, from a worst `error` to one of about `enough`."""
    state = model.states[0]
    state.shift = 0.0
    for i in range(index(len(model.u))):
        model.u[i] = 0.0
    for at in range(count):
        model.order[at] = at
    while state.work < most_work:
        start = state.work
        error, unsettled = _sweep(model, count, _SETTLED * enough, max(enough / 2, _UNSETTLED * error))
        if not error > 1.5 * enough:  # The errors were met before their steps, which have cut them.
            return
        most = state.work + _CONJUGATE_WORK * (state.work - start)
        _conjugate(model, unsettled, max(enough / 3, _CONJUGATE_GOAL * error), most)
