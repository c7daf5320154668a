"""Descent on Newton's model of a loss, plus an elastic net, over a working set of sparse columns.

The model of a move δ is −rᵀΔ + Σ v·Δ²/2, where Δ = Zδ + t is the change in η, and r and v are the rows'
residual and curvature. The intercept's move t is kept at its optimum, which centres every column without
making it dense. The columns are copied as √v·z in float32. That keeps the digits of even the last moves,
because r is measured from an anchor, whose gradient is known in float64.

Sweeps of coordinate descent go in random order, without which words that all grow with a text's length
converge very slowly. What then holds them back is rare words that nearly depend on each other. Those are
cheap to read, so after the sweeps conjugate gradients run on just the columns that were furthest off.
"""

from typing import Any, NamedTuple

import numpy as np

from shrinkage.arrays import Array
from shrinkage.kernels.jit import index, inlined, inner
from shrinkage.kernels.lanes import prefetch
from shrinkage.kernels.sparse_loops import VISIT, add_to, shuffle, total_of

# One column of the working set: X's `column` times `scale`, whose copy has `length` entries from `first` on.
# A step moves `theta` from `origin`, and `last` is the solution before the latest. `gradient` is the
# anchor's, and errors in it are multiplied by `inverse_weight` to be compared. A move of `unit` changes η by
# about 1. `total` is Σ v·z and `curvature` has the intercept following, for the v of renewal `weighed`.
COLUMN = np.dtype(
    [
        ("first", np.intp),
        *[(name, np.uint32) for name in ("length", "weighed")],
        *[(name, np.float64) for name in ("theta", "origin", "gradient", "l1", "l2", "inverse_weight")],
        *[(name, np.float64) for name in ("total", "curvature", "unit", "direction", "residual")],
        *[(name, np.float64) for name in ("scale", "last")],
        ("column", np.intp),
    ],
    align=True,
)
_COLUMN_BYTES = COLUMN.itemsize
# A copy's length is a multiple of this. It is filled up with zeros in the last row, which has no weight.
PADDING = 4

# The working set has `size` columns, whose copies lie within the first `copied` entries, and the first
# `active` of `order` are swept. `renewals` counts the changes of the v in the copies, and `inverse_total` is
# 1/Σv, or 0 with no intercept. One column may move η by `reach`. `work` counts the entries read.
STATE = np.dtype(
    [
        *[(name, np.intp) for name in ("size", "copied", "active", "renewals")],
        *[(name, np.float64) for name in ("lam", "bias_move", "inverse_total", "reach", "work")],
    ],
    align=True,
)

# The rows of `rows`. STEP is Δ, EXCESS is r less the anchor's, and STIFFNESS is the next model's least v.
STEP, EXCESS, CURVATURE, ETA, OFFSET, Y, WEIGHT, LOSSES, RESIDUAL, ANCHOR, STIFFNESS, ROWS = range(12)
# The rows of `singles`, in float32. ROOT is √v. START is EXCESS/√v, and LEFT is that less √v·Zδ.
ROOT, INVERSE_ROOT, START, LEFT, PRODUCT, SINGLES = range(6)

# These were fitted on three sets of texts. Half or twice any of them costs under a fifth.
# An error under this share of the goal is not worth an update.
_SETTLED = 0.1
# A step's work on the rows costs as much as this many entries each, so cheaper sweeps are repeated. They
# cut the error to this share at most, because the model is no better.
_ROW_WORK, _MODEL_ERROR = 10, 0.05
# A column is unsettled above this share of the worst error, and twice that share at this length.
_UNSETTLED, _LONG = 0.3, 300
# Conjugate gradients stop at this share of the worst error, or after the work of this many sweeps.
_CONJUGATE_GOAL, _CONJUGATE_WORK = 0.03, 1.5


class Model(NamedTuple):
    """`entries` are the copies' rows, their values √v·z, and z alone. `listed` is scratch."""

    columns: Array
    entries: tuple
    rows: Array
    singles: Array
    order: Array
    listed: Array
    states: Array
    seed: Array


@inner
def error_of(theta: float, descent: float, threshold: float) -> float:
    """How far a gradient is from the conditions for an optimum."""
    if theta == 0.0:
        return max(abs(descent) - threshold, 0.0)
    return abs(descent - (threshold if theta > 0.0 else -threshold))


@inner
def add_column(vector: Array, X: tuple, c: Any, factor: float) -> None:
    """Adds `factor` times a column z to `vector`, in float64."""
    starts, rows, values = X
    add_to(vector, rows, values, starts[c.column], starts[c.column + 1], factor * c.scale)


@inner
def _add_copy(vector: Array, entries: tuple, c: Any, factor: float) -> None:
    """Adds `factor` times a column's √v·z to `vector`."""
    rows, values, _ = entries
    k, end, times = index(c.first), index(c.first) + c.length, np.float32(factor)
    while k < end:
        for part in range(index(PADDING)):
            vector[rows[k + part]] += times * values[k + part]
        k += index(PADDING)


@inner
def _descent(left: Array, entries: tuple, c: Any, shift: float, lam: float) -> float:
    """Minus the gradient of the model and of the L2 term."""
    rows, values, _ = entries
    s0 = s1 = s2 = s3 = np.float32(0)
    k, end = index(c.first), index(c.first) + c.length
    while k < end:
        s0 += left[rows[k]] * values[k]
        s1 += left[rows[k + index(1)]] * values[k + index(1)]
        s2 += left[rows[k + index(2)]] * values[k + index(2)]
        s3 += left[rows[k + index(3)]] * values[k + index(3)]
        k += index(PADDING)
    return ((s0 + s1) + (s2 + s3)) + (c.gradient - c.total * shift - lam * c.l2 * c.theta)


@inner
def _weigh(roots: Array, entries: tuple, c: Any, inverse_total: float) -> None:
    """Multiplies a column's copy by √v, and sets its sums."""
    rows, values, plain = entries
    total = squares = other_total = other_squares = np.float32(0)
    k, end = index(c.first), index(c.first) + c.length
    while k < end:
        root, other_root = roots[rows[k]], roots[rows[k + index(1)]]
        value, other = root * plain[k], other_root * plain[k + index(1)]
        values[k], values[k + index(1)] = value, other
        total, squares = total + root * value, squares + value * value
        other_total, other_squares = other_total + other_root * other, other_squares + other * other
        k += index(2)
    c.total, squares = total + other_total, squares + other_squares
    c.curvature = max(squares - c.total * c.total * inverse_total, 1e-5 * squares) + 1e-60


@inner
def _sweep(model: Model, settled: float, slack: float) -> tuple:
    """Updates each active column once. Returns the worst error met, and how many are `listed` as moved.

    An error under `settled` gets no update. A column at zero rests if its gradient is `slack` from entering.
    """
    columns, entries, order, state = model.columns, model.entries, model.order, model.states[0]
    count, lam, shift, left = state.active, state.lam, state.bias_move, model.singles[LEFT]
    worst, kept, listed, work = 0.0, 0, 0, 0
    shuffle(order, count, model.seed)
    for at in range(count):
        if at + 3 < count:
            prefetch(columns, _COLUMN_BYTES * np.intp(order[at + 3]))
            prefetch(columns, _COLUMN_BYTES * np.intp(order[at + 3]) + 64)
            for line in range(3):
                prefetch(entries[0], 4 * columns[order[at + 1]].first + 64 * line)
                prefetch(entries[1], 4 * columns[order[at + 1]].first + 64 * line)
        place = order[at]
        c = columns[place]
        if c.weighed != state.renewals:
            c.weighed = state.renewals
            _weigh(model.singles[ROOT], entries, c, state.inverse_total)
        threshold, inverse = lam * c.l1, 1 / (c.curvature + lam * c.l2)
        descent = _descent(left, entries, c, shift, lam)
        error = error_of(c.theta, descent, threshold) * c.inverse_weight
        work, worst, order[kept] = work + c.length + VISIT, max(worst, error), place
        kept += (c.theta != 0.0) | ((threshold - abs(descent)) * c.inverse_weight < slack)
        if error > settled:
            z, reach = c.theta + descent * inverse, state.reach * c.unit
            new = z - max(min(z, threshold * inverse), -threshold * inverse)
            new = max(min(new, c.theta + reach), c.theta - reach)
            _add_copy(left, entries, c, c.theta - new)
            shift -= (new - c.theta) * c.total * state.inverse_total
            work, c.theta, c.residual = work + c.length + VISIT, new, error
            model.listed[listed], listed = place, listed + 1
    state.active, state.bias_move, state.work = kept, shift, state.work + work
    return worst, listed


@inner
def _line_minimum(model: Model, count: int) -> tuple:
    """The best length of the direction, whose product is PRODUCT, and the intercept's move for each unit."""
    state, product = model.states[0], model.singles[PRODUCT]
    slope = curved = total = 0.0
    for at in model.listed[:count]:
        c = model.columns[at]
        slope, total = slope + c.residual * c.direction, total + c.total * c.direction
        curved += (1e-7 * c.curvature + state.lam * c.l2) * c.direction**2  # The first term covers rounding.
    squares = np.float32(0)
    for i in range(index(len(product))):
        squares += product[i] * product[i]
    shift = -total * state.inverse_total
    curved += squares + shift * total
    return slope / curved if curved > 0.0 else 0.0, shift


@inner
def _conjugate(model: Model, count: int, enough: float, most_work: float) -> None:
    """Conjugate gradients on the first `count` listed columns. One that reaches zero stays there."""
    columns, entries, listed, state = model.columns, model.entries, model.listed, model.states[0]
    left, product, lam, size = model.singles[LEFT], model.singles[PRODUCT], state.lam, np.inf
    while state.work < most_work:
        kept, worst, before, size, overlap = 0, 0.0, size, 0.0, 0.0
        for at in listed[:count]:
            c = columns[at]
            if c.theta != 0.0 or c.l1 == 0.0:
                residual = _descent(left, entries, c, state.bias_move, lam) - lam * np.copysign(c.l1, c.theta)
                scaled = residual / (c.curvature + lam * c.l2)
                size, overlap = size + scaled * residual, overlap + scaled * c.residual
                c.residual, worst = residual, max(worst, abs(residual) * c.inverse_weight)
                listed[kept], kept = at, kept + 1
                state.work += 2 * (c.length + VISIT)
        count = kept
        if not worst > enough:
            return
        # Polak and Ribière's rule, which restarts by itself when the columns change.
        memory = max(size - overlap, 0.0) / before
        for i in range(index(len(product))):
            product[i] = 0.0
        for at in listed[:count]:
            c = columns[at]
            c.direction = c.residual / (c.curvature + lam * c.l2) + memory * c.direction
            _add_copy(product, entries, c, c.direction)
        length, shift = _line_minimum(model, count)
        crossed = False
        for at in listed[: count if length > 0.0 else 0]:  # One that would cross zero is slowed to end there.
            c = columns[at]
            if c.l1 > 0.0 and c.theta * (c.theta + length * c.direction) < 0.0:
                _add_copy(product, entries, c, -c.theta / length - c.direction)
                c.direction, crossed = -c.theta / length, True
        if crossed:  # Up to twice the best length still goes downhill.
            best, shift = _line_minimum(model, count)
            length = length if length < 1.9 * best else best
        if not length > 0.0:
            return
        for at in listed[:count]:
            c = columns[at]
            new = c.theta + length * c.direction
            c.theta = 0.0 if abs(new) < 1e-12 * abs(c.theta) else new
        for i in range(index(len(product))):
            left[i] -= np.float32(length) * product[i]
        state.bias_move += length * shift
        state.work += len(product) / 2


@inlined
def descend(model: Model, error: float, enough: float) -> float:
    """Moves θ, whose worst error is about `error`, and sets STEP. Returns the worst in its last sweep."""
    state, rows, singles = model.states[0], model.rows, model.singles
    for i in range(index(rows.shape[1])):
        singles[START, i] = singles[LEFT, i] = np.float32(rows[EXCESS, i]) * singles[INVERSE_ROOT, i]
    state.bias_move, start, floor = total_of(rows[EXCESS]) * state.inverse_total, state.work, 0.0
    while True:
        error, moved = _sweep(model, _SETTLED * enough, error)
        floor = max(floor, _MODEL_ERROR * error, enough)
        if not (error > floor and state.work - start < _ROW_WORK * rows.shape[1]):
            break

    if error > enough:
        count, unsettled = 0, max(_UNSETTLED * error, enough / 2)
        for at in model.listed[:moved]:
            c, model.listed[count] = model.columns[at], at
            count += c.residual > unsettled * (1 + c.length * (1 / _LONG))
            c.direction = 0.0
        most_work = state.work + _CONJUGATE_WORK * (state.work - start)
        _conjugate(model, count, max(_CONJUGATE_GOAL * error, enough / 3), most_work)
    for i in range(index(rows.shape[1])):
        rows[STEP, i] = (singles[START, i] - singles[LEFT, i]) * singles[INVERSE_ROOT, i] + state.bias_move
    return error
