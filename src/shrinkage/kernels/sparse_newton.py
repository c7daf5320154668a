"""Newton's method for an elastic net on sparse columns, in one compiled loop for each `lam`.

A value starts on the line through the last two solutions. A step is a descent of `sparse_model`, extended by
`sparse_span`, and after each the loss is evaluated afresh. When the steps meet only small errors, a review
finds the gradient in float64 and looks for missed columns. Nothing is proved here: the caller certifies.
"""

from typing import Any

import numpy as np

from shrinkage.arrays import Array
from shrinkage.kernels import row_terms, sparse_screen, sparse_span
from shrinkage.kernels.jit import index, inlined, inner, kernel
from shrinkage.kernels.sparse_loops import total_of
from shrinkage.kernels.sparse_model import (
    ANCHOR,
    CURVATURE,
    ETA,
    EXCESS,
    INVERSE_ROOT,
    LOSSES,
    OFFSET,
    RESIDUAL,
    ROOT,
    STEP,
    STIFFNESS,
    WEIGHT,
    Model,
    add_column,
    descend,
    error_of,
)
from shrinkage.kernels.sparse_screen import Screen
from shrinkage.kernels.sparse_span import Span

# `terms` is the family's address in `row_terms`, and `moves` counts those that the span has been given.
# `bias` is the intercept of the uncentred columns. `error` is the worst gradient's, over its penalty, and
# should meet the goal once a step finds it under `enough`. It was `reviewed` at the last review, `steps` ago,
# and `stalls` counts the reviews at which it had hardly fallen. After `patience` of them the loop has
# `failed`. All the columns were last scanned near a solution at `scanned_lam`. A `leap` calls for a new scan.
STATE = np.dtype(
    [
        *[(name, np.intp) for name in ("terms", "moves", "steps", "reviews", "stalls", "patience")],
        *[(name, np.bool_) for name in ("lasso", "quadratic", "intercept", "review_due", "leap", "failed")],
        *[(name, np.float64) for name in ("noise", "shape", "loss", "error", "enough", "reviewed")],
        *[(name, np.float64) for name in ("bias", "last_bias", "lam_before", "scanned_lam")],
    ],
    align=True,
)

# A goal that asks only for a few steps.
ROUGH, _ROUGH_STEPS = np.inf, 3
# A solution is exact at the first error, whose square is the objective's rounding. It is at the second if
# steps no longer cut it: what is left then lies along columns that are dependent to within rounding.
_EXACT_ERROR, _STALLED_ERROR = 1e-8, 1e-6
# The error at which to look for missed columns, and the one that shows that too many had been missed.
_NEAR, _FAR = 0.05, 0.3
# A gradient's rounding, as a share of the loss's `noise`. Below a gap of the second, η's rounding matters.
_GRADIENT_NOISE, _FINE_GAP = 0.01, 1e6
# A review is due after this many steps, or once float32 has had to cut the error to this share.
_MOST_STEPS, _FLOAT32_CUT = 50, 3e-3
_MOST_REVIEWS, _MOST_HALVINGS = 150, 10
# A column joins the working set from this share of its threshold, or less if `lam` has just fallen.
_JOINING = 0.93
# After `lam` falls by this factor, the gradients from before are no guide to which columns are nearby.
_LEAP = 1.25
# How far one column may move η at most.
REACH = 5.0
# A row that the model takes for flat can leap to the wrong side. So it keeps the first share of its last
# curvature, and far from the optimum has at least the second share of its residual. The third share, of its
# excess over the anchor's, limits what float32 loses of its move.
_KEPT_CURVATURE, _RESIDUAL_CURVATURE, _EXCESS_CURVATURE = 0.2, 0.3, 1e-3
# The copies' curvature is renewed when this share of the rows is outside the next two factors of it, or any
# row is above the last.
_DRIFTED_ROWS, _FLATTER, _STIFFER, _MUCH_STIFFER = 0.002, 0.5, 1.5, 3.0


@inner
def _penalty(model: Model, share: float) -> float:
    """The penalty after this share of the move."""
    total = 0.0
    for c in model.columns[: model.states[0].size]:
        theta = c.origin + share * (c.theta - c.origin)
        total += c.l1 * abs(theta) + 0.5 * c.l2 * theta * theta
    return model.states[0].lam * total


@inner
def _exact_step(X: tuple, model: Model, bias: float) -> None:
    """Sets STEP from θ itself, which also clears the rounding that η has gathered."""
    step, bias = model.rows[STEP], bias + model.states[0].bias_move
    for i in range(index(len(step))):
        step[i] = bias + model.rows[OFFSET, i] - model.rows[ETA, i]
    for c in model.columns[: model.states[0].size]:
        if c.theta != 0.0:
            add_column(step, X, c, c.theta)


@inner
def _stiffen(rows: Array, share: float) -> None:
    """Gives each row at least the mean curvature that it met on a move that was too long."""
    for i in range(index(rows.shape[1])):
        change = rows[RESIDUAL, i] - rows[ANCHOR, i] - rows[EXCESS, i]
        rows[STIFFNESS, i] = max(rows[STIFFNESS, i], abs(change) / (abs(share * rows[STEP, i]) + 1e-6))


@inner
def _take_move(model: Model, state: Any, share: float) -> None:
    """Takes this share of the move, and makes the next model."""
    rows, singles, own = model.rows, model.singles, model.states[0]
    for c in model.columns[: own.size]:
        c.theta = c.origin = c.theta if share == 1.0 else c.origin + share * (c.theta - c.origin)
    state.bias += share * own.bias_move
    for i in range(index(rows.shape[1])):
        rows[ETA, i] += share * rows[STEP, i]
        rows[EXCESS, i] = rows[RESIDUAL, i] - rows[ANCHOR, i]
    stale, drifted, floor = own.renewals == 0, 0, _RESIDUAL_CURVATURE * min(state.error, 1.0)
    for i in range(index(0 if state.quadratic else rows.shape[1])):
        least = floor * abs(rows[RESIDUAL, i]) + _EXCESS_CURVATURE * abs(rows[EXCESS, i])
        v = rows[CURVATURE, i] = max(rows[CURVATURE, i], rows[STIFFNESS, i], least + 1e-15 * rows[WEIGHT, i])
        rows[STIFFNESS, i], copied = _KEPT_CURVATURE * v, singles[ROOT, i] * singles[ROOT, i]
        drifted += (v > _STIFFER * copied) | (v < _FLATTER * copied)
        stale |= v > _MUCH_STIFFER * copied
    if stale or drifted > _DRIFTED_ROWS * rows.shape[1]:
        for i in range(index(rows.shape[1])):
            root = singles[ROOT, i] = np.sqrt(np.float32(rows[CURVATURE, i]))
            singles[INVERSE_ROOT, i] = np.float32(root > 0) / max(root, np.float32(1e-30))
        own.renewals, own.inverse_total = own.renewals + 1, state.intercept / total_of(rows[CURVATURE])


@inner
def _set_anchor(X: tuple, model: Model, state: Any) -> tuple:
    """Anchors at the residual less the intercept's next step. Returns that step, and Σv."""
    rows, total = model.rows, total_of(model.rows[CURVATURE])
    shift = total_of(rows[RESIDUAL]) / total * state.intercept
    for i in range(index(rows.shape[1])):
        rows[EXCESS, i] = shift * rows[CURVATURE, i]
        rows[ANCHOR, i] = rows[RESIDUAL, i] - rows[EXCESS, i]
    for c in model.columns[: model.states[0].size]:
        c.gradient = sparse_screen.anchor_gradient(X, rows[ANCHOR], c.column, c.scale)
    return shift, total


@inner
def _estimate_gap(model: Model, state: Any, shift: float, total_curvature: float) -> float:
    """The certificate's gap to second order, if the working set were all. It also sets `error`."""
    lam, worst = model.states[0].lam, 0.0
    over = size = paired = squares = free = 0.0
    for c in model.columns[: model.states[0].size]:
        threshold, descent = lam * c.l1, c.gradient - lam * c.l2 * c.theta
        error = max(error_of(c.theta, descent, threshold) - _GRADIENT_NOISE * state.noise, 0.0)
        worst = max(worst, error * c.inverse_weight)
        over = max(over, (abs(descent) - threshold) * c.inverse_weight)
        size, paired = size + threshold * abs(c.theta), paired + descent * c.theta * (threshold > 0.0)
        squares += error * error * c.inverse_weight
        free += error * error * (c.l1 == 0.0 and c.l2 == 0.0)
    # The intercept's own error counts too: the gradients above were taken as if it had moved.
    state.error = max(worst, abs(shift))
    unmet = shift**2 * total_curvature + free / total_curvature
    if not state.lasso:
        return (squares + unmet) / 2
    shrink = 1 / (1 + over)
    return size - shrink * paired + 2 * (1 - shrink) ** 2 * state.loss + unmet / 2


@inlined
def _review(X: tuple, model: Model, span: Span, screen: Screen, state: Any, goal: float) -> bool:
    """Whether θ is solved. It also renews the working set, and sets the error for the next review."""
    lam, met, before = model.states[0].lam, state.error, state.reviewed
    shift, total_curvature = _set_anchor(X, model, state)
    share, stalled = 0.0, False  # The share of its error that θ may keep.
    for scanned in (False, True):
        share = goal / max(_estimate_gap(model, state, shift, total_curvature), 1e-300)
        stalled = before / 2 < state.error and state.steps >= _MOST_STEPS
        stalled |= before / 1.1 < state.error < _STALLED_ERROR
        if not goal:
            share = (_STALLED_ERROR if stalled else _EXACT_ERROR) / state.error
        elif not state.lasso:  # The lasso's gap is linear in the gradient's error, and others' quadratic.
            share = np.sqrt(share)
        # After a long way, look for missed columns before the dear last digits, and not only after them.
        near = share >= 1.0 or state.error < _NEAR
        everything = state.leap or (near and _LEAP * lam < state.scanned_lam)
        if scanned or not (everything or share >= 1.0):
            break
        sparse_screen.scan(X, model, screen, everything)
        sparse_screen.renew(X, model, span, screen, _JOINING)
        if everything:
            state.scanned_lam = lam if near and goal != ROUGH else np.inf
    if state.error > _FAR and share < 1.0:
        state.scanned_lam = np.inf
    sparse_screen.wake_all(model)
    state.enough = min(share * (met if state.steps and met else state.error), _NEAR)
    state.reviews, state.stalls = state.reviews + 1, state.stalls + stalled
    state.failed = state.reviews > _MOST_REVIEWS or state.stalls > state.patience or not share >= 0.0
    state.reviewed, state.steps, state.leap = state.error, 0, False
    return share >= 1.0 and goal != ROUGH


@inlined
def _begin_value(X: tuple, model: Model, span: Span, screen: Screen, state: Any, lam: float) -> None:
    """Sets the move along the line through the last two solutions, and screens by a strong rule."""
    own = model.states[0]
    last, before, ahead = own.lam, state.lam_before, 0.0
    if before > last > lam:  # Least squares is linear in lam, and other losses nearer so in its logarithm.
        in_logs = np.log(last / lam) / np.log(before / last)
        ahead = min((last - lam) / (before - last) if state.quadratic else in_logs, 1.5)
    for c in model.columns[: own.size]:
        theta = c.theta + ahead * (c.theta - c.last)
        c.last, c.inverse_weight = c.theta, screen.inverse_weight[c.column] / lam
        c.theta = theta if theta * c.theta > 0.0 or c.l1 == 0.0 else 0.0
    own.bias_move, state.last_bias = ahead * (state.bias - state.last_bias), state.bias
    own.lam, state.lam_before, fall = lam, last, max(last / lam - 1, 0.0)
    state.reviews, state.stalls, state.reviewed, state.error = 0, 0, np.inf, fall
    first = before == 0.0  # Its start is where the gradients were found, and needs an anchor.
    state.leap = last > _LEAP * lam and not first
    state.review_due = first or state.leap
    if not state.leap:
        sparse_screen.renew(X, model, span, screen, _JOINING - (0.0 if first else fall / 3))
    _exact_step(X, model, state.bias)


@inlined
def _step(X: tuple, model: Model, span: Span, state: Any, goal: float) -> None:
    """Sets the next move, and whether a review should follow it."""
    error = state.error = descend(model, state.error, state.enough)
    if error > state.enough:  # Otherwise it would only roughen what the sweep has smoothed.
        sparse_span.extend(X, model, span, state.moves % sparse_span.MEMORY)
        state.moves += 1
    state.steps += 1
    due = max(state.enough, _FLOAT32_CUT * min(state.reviewed, 1.0), _NEAR * (state.scanned_lam == np.inf))
    state.review_due = goal != ROUGH and (not error > due or state.steps >= _MOST_STEPS)
    if state.review_due and goal < _FINE_GAP * state.noise:
        _exact_step(X, model, state.bias)


@kernel
def solve(X: tuple, work: tuple, start: Array, lam: float, goal: float, most_work: float) -> bool:
    """Moves θ to the solution at `lam`. False if it paused at `most_work`, to be called again.

    `goal` is a gap, or ROUGH, or 0 for an exact solution. Only the first call reads `start`.
    """
    model, span, screen, lanes, states = work  # `lanes` is the model's rows, in rows of 16.
    state, own = states[0], model.states[0]
    for j in range(0 if state.lam_before else len(start)):
        if start[j] != 0.0:
            sparse_screen.join(X, model, span, screen, j, start[j])
    if lam != own.lam:
        _begin_value(X, model, span, screen, state, lam)
    while True:
        best, share = state.loss + _penalty(model, 0.0), 1.0
        for halvings in range(_MOST_HALVINGS + 1):
            share = 0.5**halvings * (halvings < _MOST_HALVINGS)
            row_terms.evaluate(state.terms, lanes, share, state.shape)
            state.loss = total_of(model.rows[LOSSES])
            if state.loss + _penalty(model, share) <= best + state.noise:
                break
            _stiffen(model.rows, share)
        _take_move(model, state, share)
        if state.steps and not state.quadratic:
            own.reach = min(own.reach * (1.5 if share == 1 else share) + 1e-3, REACH)
        if not share and best < np.inf:  # Rounding has parted η from θ, or spoilt the old moves.
            sparse_span.forget_all(model, span)
            own.bias_move, state.loss = 0.0, np.inf
            _exact_step(X, model, state.bias)
            continue
        if goal == ROUGH and state.steps >= (_ROUGH_STEPS if state.error > _NEAR else 1):
            state.steps = 0
            return True
        if state.review_due and (_review(X, model, span, screen, state, goal) or state.failed):
            return True
        _step(X, model, span, state, goal)
        if own.work > most_work:
            return False
