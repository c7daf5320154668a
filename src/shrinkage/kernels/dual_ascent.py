"""Coordinate ascent on the dual of Σ w·loss(y, x·β + b + offset) + ‖β‖²/(2·gain), over compressed rows.

Each row has a multiplier α, and β = gain·Σ w·α·x. A visit makes α the residual at the η that it leads to:
it solves e = η + q·(residual(e) − α), where q = w·gain·‖x‖². The intercept is one more column, whose penalty
is centred on its value after the last epoch, so that it vanishes at the optimum.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from shrinkage.arrays import Array
from shrinkage.kernels.jit import inner, kernel
from shrinkage.kernels.lanes import prefetch
from shrinkage.kernels.rowwise import callable_in_kernels
from shrinkage.kernels.sparse_loops import VISIT, add_to, dot_with, prefetch_entries, shuffle

# One row. Its entries are start:stop, `point` is e, and `square` is ‖x‖².
ROW = np.dtype(
    [
        *[(name, np.intp) for name in ("start", "stop")],
        *[(name, np.float64) for name in ("y", "weight", "offset", "square", "alpha", "point")],
    ],
    align=True,
)
_ROW_BYTES = ROW.itemsize
# `gap` estimates the duality gap, `total` is Σ w·α, and `reach` limits one Newton step in e.
STATE = np.dtype(
    [(name, np.float64) for name in ("gain", "bias", "bias_gain", "total", "gap", "reach", "shape")],
    align=True,
)

_MOST_NEWTON_STEPS = 40
# As shares of the mean row's part in the last epoch's gap: a row under the first is left alone, and one
# over the second is visited again. Rows that conflict are few, and would otherwise set the pace.
_SETTLED, _UNSETTLED = 1e-3, 0.1


@kernel
def set_squares(values: Array, rows: Array) -> None:
    for row in rows:
        row.square = 0.0
        for value in values[row.start : row.stop]:
            row.square += value * value


@inner
def _look_ahead(columns: Array, values: Array, rows: Array, order: Array, at: int) -> None:
    """Asks for the rows that come next, which the processor cannot foresee."""
    if at + 2 < len(order):
        prefetch(rows, _ROW_BYTES * np.intp(order[at + 2]))
        prefetch_entries(columns, values, rows[order[at + 1]].start, rows[order[at + 1]].stop)


@cache
def compiled_epoch(terms: Callable[..., Any]) -> Any:
    callable_in_kernels(terms)

    def epoch(X: tuple, rows: Array, order: Array, beta: Array, states: Array, seed: Array) -> None:
        """Visits every row in random order, and then spends as long again on those furthest off."""
        (columns, values), state, count = X, states[0], len(order)
        typical, work, most_work = state.gap / count, 0.0, np.inf
        while count and work < most_work:
            shuffle(order, count, seed)
            gap, unsettled = 0.0, 0
            for at in range(count):
                _look_ahead(columns, values, rows, order, at)
                row = rows[order[at]]
                eta = dot_with(beta, columns, values, row.start, row.stop) + state.bias + row.offset
                q = row.weight * (state.gain * row.square + state.bias_gain)
                point, reach, last = row.point, state.reach, 0.0
                for _ in range(_MOST_NEWTON_STEPS):
                    _, residual, curvature = terms(row.y, point, state.shape)
                    move = (eta + q * (residual - row.alpha) - point) / (1 + q * curvature)
                    if abs(move) <= min(reach, state.reach / 2):
                        break
                    reach *= 0.5 if move * last < 0.0 else 1.0
                    last, move = max(min(move, reach), -reach), 0.0
                    point += last
                change = residual - curvature * move - row.alpha
                own = 0.5 * row.weight * abs(change * (eta - row.point))
                gap, work, row.point = gap + own, work + row.stop - row.start + VISIT, point
                if own >= _SETTLED * typical:
                    row.alpha, row.point, change = row.alpha + change, point + move, change * row.weight
                    add_to(beta, columns, values, row.start, row.stop, change * state.gain)
                    state.total, state.bias = state.total + change, state.bias + change * state.bias_gain
                if own > _UNSETTLED * typical:
                    order[at], order[unsettled] = order[unsettled], order[at]
                    unsettled += 1
            if most_work == np.inf:
                state.gap, most_work = gap, 2 * work * (typical > 0)
            count = unsettled
        state.bias += state.total * state.bias_gain

    return kernel(epoch)
