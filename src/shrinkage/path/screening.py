"""Which coefficients a window of `lam` values may use. A wrong guess costs time, never accuracy."""

import numpy as np

from shrinkage.arrays import Array
from shrinkage.kernels.lanes import WIDTH
from shrinkage.path.position import Position
from shrinkage.penalties import Penalty
from shrinkage.problem.objective import Problem

# A column is a candidate if its predicted gradient falls short of its penalty by less than this
# share, for each whole step of the window's largest value over its smallest.
_MARGIN = 0.2


def room(problem: Problem, in_use: int) -> int:
    """How many candidates cost about as much as finding out that one was missed."""
    design = problem.design
    if design.dense:
        return max(300, in_use * 3 // 4, int(np.sqrt(7 * design.shape[1])) - in_use // 2)
    return max(300, in_use // 2, design.shape[1] // 4)


def crowded(problem: Problem, position: Position, lam: float) -> bool:
    """Whether more columns look like entering at `lam` than there is room for."""
    violations = np.count_nonzero(problem.penalty.entry(position.gradients[-1][1]) > lam)
    return bool(violations > position.in_use + room(problem, position.in_use))


def choose(
    problem: Problem, position: Position, lam: float, missed: Array | float = 0.0, kept: Array | None = None
) -> Array:
    """Those in use, those `kept` or `missed`, and the likeliest others to enter by `lam`."""
    penalty, trail = problem.penalty, position.trail
    chosen = np.zeros(position.null_gradient.shape, bool) if kept is None else kept.copy()
    chosen[:, trail.columns] |= trail.theta[1 if len(trail.lams) > 1 else 0 :].any(0)
    chosen |= penalty.free

    # Halfway between a gradient that goes on changing as it last did and one that shrinks with lam.
    (first_lam, first), (last_lam, last) = position.gradients[0], position.gradients[-1]
    ahead = min((last_lam - lam) / (first_lam - last_lam), WIDTH) if first_lam > last_lam else 0
    predicted = last * ((1 + lam / last_lam + ahead) / 2) - first * (ahead / 2) if ahead else last
    score = np.maximum(penalty.entry(predicted) / lam, missed * (1 + 1e3 * (missed > 1)))
    score[chosen] = 0
    candidates = np.flatnonzero(score > min(1 - _MARGIN * (last_lam / lam - 1) * bool(ahead), 0.95))
    if len(candidates) > (most := room(problem, position.in_use)):
        candidates = candidates[np.argpartition(score.flat[candidates], -most)[-most:]]
    chosen.flat[candidates] = True
    chosen = penalty.together(chosen)
    if chosen.mean() > 0.7:  # The rest cost less than copying the columns again for the next window.
        chosen[:] = True
    return chosen


def excess(penalty: Penalty, gradient: Array, lams: Array, chosen: Array) -> Array:
    """For each coefficient left out, its gradient over its penalty."""
    if chosen.all():
        return np.zeros((1, *chosen.shape))
    over = penalty.entry(gradient)
    over *= ~chosen
    over /= lams[:, None, None]
    return over
