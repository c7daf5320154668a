"""Which coefficients a window of `lam` values may use. A wrong guess costs time, never accuracy."""

import numpy as np

from shrinkage.arrays import Array
from shrinkage.kernels.lanes import WIDTH
from shrinkage.path.warm_start import WarmStart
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


def crowded(problem: Problem, warm_start: WarmStart, lam: float) -> bool:
    """Whether more columns look like entering at `lam` than there is room for."""
    violations = np.count_nonzero(problem.penalty.entry_lam(warm_start.gradients[-1][1]) > lam)
    return bool(violations > warm_start.in_use + room(problem, warm_start.in_use))


def choose(
    problem: Problem,
    warm_start: WarmStart,
    lam: float,
    missed: Array | float = 0.0,
    kept: Array | None = None,
) -> Array:
    """Those in use, those `kept` or `missed`, and the likeliest others to enter by `lam`."""
    penalty, latest = problem.penalty, warm_start.latest
    working_set = np.zeros(warm_start.null_gradient.shape, bool) if kept is None else kept.copy()
    working_set[:, latest.columns] |= latest.theta[1 if len(latest.lams) > 1 else 0 :].any(0)
    working_set |= penalty.free

    # Halfway between a gradient that goes on changing as it last did and one that shrinks with lam.
    (first_lam, first), (last_lam, last) = warm_start.gradients[0], warm_start.gradients[-1]
    ahead = min((last_lam - lam) / (first_lam - last_lam), WIDTH) if first_lam > last_lam else 0
    predicted = last * ((1 + lam / last_lam + ahead) / 2) - first * (ahead / 2) if ahead else last
    score = np.maximum(penalty.entry_lam(predicted) / lam, missed * (1 + 1e3 * (missed > 1)))
    score[working_set] = 0
    candidates = np.flatnonzero(score > min(1 - _MARGIN * (last_lam / lam - 1) * bool(ahead), 0.95))
    if len(candidates) > (most := room(problem, warm_start.in_use)):
        candidates = candidates[np.argpartition(score.flat[candidates], -most)[-most:]]
    working_set.flat[candidates] = True
    working_set = penalty.whole_groups(working_set)
    if working_set.mean() > 0.7:  # The rest cost less than copying the columns again for the next window.
        working_set[:] = True
    return working_set


def violation(penalty: Penalty, gradient: Array, lams: Array, working_set: Array) -> Array:
    """For each coefficient left out, its gradient over its penalty."""
    if working_set.all():
        return np.zeros((1, *working_set.shape))
    over = penalty.entry_lam(gradient)
    over *= ~working_set
    over /= lams[:, None, None]
    return over
