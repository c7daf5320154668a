"""How far down the automatic grid cross-validation goes, so that the grid never decides the answer."""

from typing import NamedTuple

import numpy as np

from shrinkage.arrays import Array
from shrinkage.path.in_memory import InMemorySolver
from shrinkage.path.route import Route
from shrinkage.path.segment import Segment

# A stage of this many values fills the solvers' windows twice, the null model apart, and then once.
_FIRST_STAGE, _STAGE = 32, 16
# The error must fall by this share for each tenfold step to be worth following.
_WORTH_FOLLOWING = 0.01
# Nothing is left to gain once the error is this share of the null model's: for numbers because
# float64 has no more digits, and for classes because every row is then predicted with certainty.
_EXHAUSTED, _CERTAIN = 1e-20, 1e-4
_MOST_VALUES = 600
# A column whose penalty is this many times the lightest may enter long after the curve has gone flat.
_HEAVY = 3.0


class Tried(NamedTuple):
    """The curve so far, the null model's error, and the last solution on all of this many rows."""

    lams: Array
    mean: Array
    se: Array
    null: float
    last: Segment
    rows: int


def first_stage(whole: InMemorySolver, grid: Array) -> Array:
    """All of the grid where that is cheap, since the error can fall again after it has risen."""
    data, n, p = whole.data, len(whole.data.everything.rows), whole.data.matrix.shape[1]
    decomposed = data.smooth and whole.route in (Route.MOMENTS, Route.ROW_SPACE)
    exact = data.family.quadratic and data.groups is None
    # With so many rows for each coefficient the error seldom rises, and stages would only cost time.
    tall = n > 50 * p * len(data.y)
    return (
        grid
        if decomposed or tall or p <= (500 if exact else 30)
        else grid[: _FIRST_STAGE + (not data.smooth)]
    )


def _held_back(whole: InMemorySolver, tried: Tried) -> bool:
    """Whether heavily penalised columns, such as a category's rare levels, could still cut the loss."""
    penalty, last = whole.scaling.penalty, tried.last
    held = (penalty.l1 > 0) & (whole.scaling.scale > 0)
    waiting = held & (penalty.l1 > _HEAVY * penalty.l1.min(where=held, initial=np.inf))
    waiting[support := last.support()] = False
    # A column at zero has a gradient of at most its penalty, and gains about half the square of that.
    most = ((last.lams[0] * penalty.l1[waiting]) ** 2).sum() / (2 * penalty.unit)
    return bool(2 * len(support) < tried.rows and most > _WORTH_FOLLOWING * last.losses[0] * whole.null_loss)


def next_stage(whole: InMemorySolver, grid: Array, tried: Tried) -> Array:
    """The values to try next; none if the best has been passed."""
    mean, done, step = tried.mean, len(tried.lams), grid[1] / grid[0]
    best, decade = int(mean.argmin()), max(1, round(-1 / np.log10(step)))
    least = _EXHAUSTED * tried.null
    if whole.data.family.has_classes:  # Under one nat in all, more confidence has no evidence behind it.
        least = max(_CERTAIN * tried.null, min(1 / tried.rows, tried.null / 20))
    if 0 <= mean[best] <= least or done >= _MOST_VALUES:
        return grid[:0]
    falling = (
        done > 1
        and best >= done - 2
        and mean[max(0, done - 1 - decade // 2)] - mean[-1] > _WORTH_FOLLOWING / 2 * abs(mean[-1])
    )
    risen = mean[-1] > mean[best] + max(tried.se[best], 0.02 * mean[best]) and done - 1 - best >= decade / 2
    spent = done >= len(grid) or tried.last.losses[0] < 1e-3
    if risen or (spent and not falling and not _held_back(whole, tried)):
        return grid[:0]
    if done >= len(grid):
        return tried.lams[-1] * step ** np.arange(1, _STAGE + 1)
    # Ridge's deepest values are by far its dearest, so it looks less far past the best.
    size = _STAGE // 2 if whole.data.smooth and not falling else _STAGE
    return grid[done:] if len(grid) - done <= size + size // 4 else grid[done : done + size]
