"""Which coefficients a window of `lam` values may use. A wrong guess costs time, never accuracy."""

import numpy as np

from shrinkage.arrays import Array
from shrinkage.kernels.lanes import WIDTH
from shrinkage.path.warm_start import WarmStart
from shrinkage.penalties import Penalty
from shrinkage.problem.objective import Problem
from shrinkage.solvers.policy import NEARLY_ALL, screening_room

# A column is a candidate if its predicted gradient falls short of its penalty by less than this
# share, for each whole step of the window's largest value over its smallest.
_MARGIN = 0.2


def crowded(problem: Problem, warm_start: WarmStart, lam: float) -> bool:
    """Whether more columns look like entering at `lam` than there is room for."""
    violations = np.count_nonzero(problem.penalty.entry_lam(warm_start.gradients[-1][1]) > lam)
    return bool(violations > warm_start.in_use + screening_room(problem, warm_start.in_use))


def choose_working_set(
    problem: Problem,
    warm_start: WarmStart,
    lam: float,
    missed: Array | float = 0.0,
    kept: Array | None = None,
) -> Array:
    """Marks the coefficients in use, those `kept` or `missed`, and the likeliest others to enter by `lam`."""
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
    if len(candidates) > (most := screening_room(problem, warm_start.in_use)):
        candidates = candidates[np.argpartition(score.flat[candidates], -most)[-most:]]
    working_set.flat[candidates] = True
    working_set = penalty.whole_groups(working_set)
    if working_set.mean() > NEARLY_ALL:
        working_set[:] = True
    return working_set


def violation(penalty: Penalty, gradient: Array, lams: Array, working_set: Array) -> Array:
    """The KKT violation of each coefficient outside the working set: its gradient over its penalty."""
    if working_set.all():
        return np.zeros((1, *working_set.shape))
    over = penalty.entry_lam(gradient)
    over *= ~working_set
    over /= lams[:, None, None]
    return over
